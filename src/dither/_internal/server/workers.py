"""The processes that plan and measure. Each takes one job at a time, and is killed if that goes past a limit.

Privacy. How long measuring takes, and whether it fits, depend on the data, and noise does not cover that. So the
time is rounded up to a few values before anything is stored or sent, every failure after the charge looks the
same, and failures are counted against the token.

A worker sends (event, value) pairs: "charged" and then "measured" if it measures, "trying" and then "tried" if it
runs on a synthetic copy, and last "done", "refused" or "failed". Any other event is why it must be stopped, in
words for the steward's log.
"""

import asyncio
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import duckdb
import psutil

from dither._internal.core.ledger import Charge
from dither._internal.errors import DitherError, ReleaseError
from dither._internal.files import start_ahead
from dither._internal.server.downloads import Download
from dither._internal.server.handlers import Handler
from dither._internal.server.jobs import Job, Try
from dither._internal.server.limits import Limits
from dither._internal.server.refusals import UNAVAILABLE, Refusal, log_failure

_GB = 10**9
_LOOK_SECONDS = 0.25  # between looks at a worker's disk
_WATCH_MEMORY = sys.platform != "linux"  # which refuses a worker more memory by itself
_UNMEASURED_SECONDS = 20  # the least time that is given to planning, and to storing an answer


def _confine(memory: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the service lets a paid answer finish
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.SIG_IGN)
    os.environ.setdefault("DITHER_MEMORY", f"{memory * 250:.0f}MB")  # past this, the engine spills to disk
    if sys.platform == "linux":
        import resource

        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold raw rows
        with suppress(ValueError):  # a lower limit is in force
            resource.setrlimit(resource.RLIMIT_DATA, (used + int(memory * _GB),) * 2)

    def end_with_the_service() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_the_service, daemon=True).start()


def _work(pipe: "Connection[Any, Any]", folder: Path, work: Path, limits: Limits) -> None:
    _confine(limits.memory)

    @contextmanager
    def measuring(charge: Charge, shortest: float) -> Iterator[None]:
        start = time.monotonic()
        pipe.send(("charged", (charge.release, shortest)))
        try:
            yield
        except BaseException as error:
            pipe.send((f"--memory, or a fault: {type(error).__name__}", None))
            threading.Event().wait()  # to be killed; until then it holds its locks, whose release would show
        pipe.send(("measured", None))
        limits.keep_pace(start, shortest)

    @contextmanager
    def trying() -> Iterator[None]:
        """A copy's rows are public, so the time need not be hidden."""
        pipe.send(("trying", None))
        try:
            yield
        except (duckdb.Error, MemoryError):
            pipe.send(("--memory", None))
            threading.Event().wait()  # to be killed
        finally:
            pipe.send(("tried", None))

    handler = Handler(folder, work, limits, measuring, trying)
    with suppress(EOFError, ConnectionError):
        while job := pipe.recv():
            try:
                pipe.send(("done", handler.do(job)))
            except Refusal as refusal:
                pipe.send(("refused", refusal))
            except Exception as error:
                log_failure(error)
                pipe.send(("failed", None))
            start_ahead(2)  # one to measure in, and one to store the answer with


class _Worker:
    def __init__(self, context: Any, folder: Path, scratch: Path, limits: Limits) -> None:
        self._context, self._folder, self._scratch, self._limits = context, folder, scratch, limits
        self._start()

    def _start(self) -> None:
        self._home = Path(tempfile.mkdtemp(prefix="worker-", dir=self._scratch))
        self._pipe, theirs = self._context.Pipe()
        self._process = self._context.Process(
            target=_work, args=(theirs, self._folder, self._home / "work", self._limits)
        )
        self._process.start()
        theirs.close()

    def close(self) -> threading.Thread:
        """Nothing need wait for the clearing up, which takes longer the more the process held."""
        process, home = self._process, self._home
        process.kill()
        self._pipe.close()

        def clear_up() -> None:
            process.join()
            shutil.rmtree(home, ignore_errors=True)

        (clearing := threading.Thread(target=clear_up)).start()
        return clearing

    def _replace(self) -> None:
        self.close()
        self._start()

    def run(self, job: Job, record_stop: Callable[[int], None]) -> str | Download:
        if not self._process.is_alive():
            self._replace()
        self._pipe.send(job)
        patience = max(self._limits.seconds, _UNMEASURED_SECONDS)
        event, value = self._next(patience)
        if event == "trying":
            if self._next(self._limits.seconds)[0] != "tried":
                self._replace()
                raise Refusal(
                    "stopped",
                    "This ran too long or grew too large on the synthetic copy, and was stopped. Nothing was spent, "
                    "but a real query that is stopped keeps its charge. Ask something simpler.",
                )
            event, value = self._next(patience)
        if event == "charged":
            (release, shortest), start = value, time.monotonic()
            if (event := self._next(self._limits.seconds)[0]) != "measured":
                raise self._stop(release, start, shortest, event, record_stop)
            event, value = self._next(self._limits.seconds + patience)
        if event == "done":
            return value if isinstance(value, Download) else str(value)
        if event == "refused":
            raise value
        if event != "failed":
            self._replace()
            log_failure(ReleaseError(f"{job.analyst}'s request ended outside measuring, by {event}."))
            raise Refusal(
                "size", "The request is too large to handle. Simplify it. Your history shows any charge."
            )
        raise Refusal("unavailable", f"{UNAVAILABLE} Your history shows any charge.")

    def _stop(
        self, release: int, start: float, shortest: float, cause: str, record_stop: Callable[[int], None]
    ) -> Refusal:
        if self._process.is_alive():
            with suppress(psutil.Error):
                psutil.Process(self._process.pid).suspend()
        self._limits.keep_pace(start, shortest)
        log_failure(ReleaseError(f"Release {release} was stopped ({cause}), and its charge stays."))
        try:
            record_stop(release)
        except DitherError as error:
            log_failure(error)
        finally:
            self._replace()
        return Refusal(
            "stopped",
            f"Release {release} ran too long or grew too large, and was stopped. Its charge stays, since that "
            "alone says something about the data. Ask something simpler, such as with fewer joins.",
        )

    def _next(self, seconds: float) -> tuple[str, Any]:
        deadline = time.monotonic() + seconds
        try:
            while not self._pipe.poll(min(_LOOK_SECONDS, max(0, deadline - time.monotonic()))):
                if time.monotonic() >= deadline:
                    return "--time-limit", None
                if _size(self._home) > self._limits.disk * _GB:
                    return "--disk", None
                if (
                    _WATCH_MEMORY
                    and psutil.Process(self._process.pid).memory_info().rss > self._limits.memory * _GB
                ):
                    return "--memory", None
            event: tuple[str, Any] = self._pipe.recv()
        except (EOFError, OSError, psutil.Error):
            return "--memory, or a crash", None
        return event


def _size(folder: Path) -> int:
    total = 0
    for within, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(within, name).stat().st_size
    return total


class Pool:
    """Jobs take their turn, and one analyst never has more in line than there are workers.

    Trials cost nothing, so an analyst has only one under way, which leaves the other workers free.
    """

    def __init__(
        self, folder: Path, scratch: Path, limits: Limits, record_stop: Callable[[int], None]
    ) -> None:
        # Windows cannot fork, and macOS's own libraries may crash in a forked process.
        context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
        context.set_forkserver_preload([__name__])
        self._workers = [_Worker(context, folder, scratch, limits) for _ in range(limits.workers)]
        self._idle: asyncio.Queue[_Worker] = asyncio.Queue()
        for worker in self._workers:
            self._idle.put_nowait(worker)
        self._lines: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(limits.workers))
        self._trials: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._threads, self._record_stop = ThreadPoolExecutor(limits.workers), record_stop

    async def run(self, job: Job) -> str | Download:
        turn = self._trials[job.analyst] if isinstance(job.task, Try) else nullcontext()
        async with turn, self._lines[job.analyst]:
            worker = await self._idle.get()
            running = asyncio.wrap_future(self._threads.submit(worker.run, job, self._record_stop))
            running.add_done_callback(lambda _: self._idle.put_nowait(worker))
            return await asyncio.shield(running)

    def close(self) -> None:
        try:
            self._threads.shutdown()
        finally:
            for worker in self._workers:
                worker.close().join()
