"""What the benchmarks share: where things are, and how a whole process is timed."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

HERE = Path(__file__).resolve().parent
SHARED = Path(os.environ.get("DITHER_SHARED", HERE.parent.parent / "shared"))
DATA = SHARED / "data"
WORK = HERE / "work"
PEER_PYTHON = WORK / "peers" / "bin" / "python"
DITHER = (sys.executable, "-m", "dither")


class Skip(Exception):
    """Something that the benchmark needs is absent."""


def need(path: Path) -> Path:
    if not path.exists():
        raise Skip(f"{path} is absent")
    return path


def tool(name: str) -> ModuleType:
    """A generator or scorer from the shared tools."""
    spec = importlib.util.spec_from_file_location(name, need(SHARED / "tools" / f"{name}.py"))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@dataclass(frozen=True)
class Usage:
    cpu: float
    wall: float
    peak_gb: float
    output: str


def timed(*command: object) -> Usage:
    """Run a command to its end, counting the CPU time of all its threads."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(part) for part in command], stdout=out, stderr=err, stdin=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed:\n{err.read()[-2000:]}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        return Usage(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak, out.read())


@contextmanager
def scratch() -> Iterator[Path]:
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, a row as soon as it is known."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
