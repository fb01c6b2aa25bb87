"""Commands run in forked processes that are raced, killed, or denied the disk.

Forks come from one server that has imported Dither already, which makes each of them quick. Other systems than Linux
start each process afresh, and have few of the hardships.
"""

import ctypes
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

if sys.platform != "win32":
    import resource

FORKS = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
FORKS.set_forkserver_preload(
    [
        "dither._internal.cli",
        "dither._internal.cli.delivery",
        "dither._internal.advice.registry",
        "dither._internal.report.plots",
        "pandas",
        "hardship",
    ]
)

_CHANGES = ("os.rename", "os.mkdir", "os.remove", "os.rmdir")


@dataclass
class Done:
    status: int
    stdout: str
    stderr: str
    peak: int  # bytes of memory beyond those it began with


class Running:
    def __init__(self, folder, arguments, hardship=None):
        self._results, writer = FORKS.Pipe(duplex=False)
        self._process = FORKS.Process(
            target=_child, args=(folder, list(map(str, arguments)), hardship, writer, dict(os.environ))
        )
        self._process.start()
        writer.close()

    def wait(self):
        parts = {"stdout": "", "stderr": "", "peak": 0}
        with self._results:
            while True:
                try:
                    kind, part = self._results.recv()
                except EOFError:
                    break
                parts[kind] += part
        self._process.join()
        return Done(self._process.exitcode, **parts)


def command(folder, *arguments, hardship=None):
    return Running(folder, arguments, hardship).wait()


class _Stream:
    def __init__(self, kind, pipe):
        self.write = lambda text: pipe.send((kind, text + "")) or len(text)
        self.flush = self.isatty = lambda: False
        self.encoding = "utf-8"


def _peak():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss if sys.platform == "linux" else 0


def _child(folder, arguments, hardship, pipe, environment):
    from dither._internal.cli import main

    os.environ.update(environment)
    os.chdir(folder)
    tempfile.tempdir = str(folder)
    sys.argv, sys.stdout, sys.stderr = (
        ["dither", *arguments],
        _Stream("stdout", pipe),
        _Stream("stderr", pipe),
    )
    before = _peak()
    if hardship:
        hardship()
    try:
        main()
    finally:
        pipe.send(("peak", _peak() - before))


def redirected(folder, arguments, environment, files):
    """The command, with its standard output and error sent to these files."""
    from dither._internal.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for stream, file in zip((sys.stdout, sys.stderr), files, strict=True):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), stream.fileno())
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.argv = ["dither", *arguments]
    main()


def signal_at(number, step):
    """Send this process a signal just before its `step`th change to a file, or statement to the ledger that writes."""
    steps = iter(range(1, step + 1))

    def count():
        if next(steps, None) == step:
            os.kill(os.getpid(), number)

    def watch(event, details):
        if event in _CHANGES or (event == "open" and details[2] & os.O_CREAT):
            path = Path(str(details[0]))
            if path.is_absolute() and path.suffix != ".lock" and not (event == "os.mkdir" and path.exists()):
                count()
        elif event == "sqlite3.connect/handle":
            connections.append(details[0])

    def trace(frame, event, function):
        if event == "c_call" and function.__name__ in ("execute", "executescript") and connections:
            database = connections[-1]
            if function.__self__ is database and database.total_changes:
                count()

    connections = []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(watch)
    sys.setprofile(trace)


def interrupt_the_engine():
    """Ctrl-C, while DuckDB is at work. It may finish the task in hand before it notices."""
    from dither._internal.core.gate import gate

    def measure(plan, checked, *_):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        for _ in range(100):
            checked.connection.execute("SELECT sum(hash(i)) FROM range(100000000) t(i)").fetchall()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    gate.measure = measure


def limit_files(size):
    """No file may grow past this many bytes, which fails a write as a full disk does."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def fill_disk_after_measuring():
    from dither._internal.core.gate import gate

    measure = gate.measure
    gate.measure = lambda *arguments: (measure(*arguments), limit_files(0))[0]


def obey_permissions():
    """Give up the capabilities by which root writes to read-only files."""
    if os.geteuid() == 0:
        header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, nothing) == 0


def cap_memory():
    os.environ["DITHER_MEMORY"] = "256MB"
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + 1_000_000_000, resource.RLIM_INFINITY))
