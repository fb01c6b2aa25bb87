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
PEER_PYTHON = WORK / "query-peers" / "bin" / "python"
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


# A child inherits its parent's peak memory, so commands are started from this small program.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}", end="")
sys.exit(status)
"""


def timed(*command: object) -> Usage:
    """Run a command to its end, counting the CPU time of all its threads."""
    start = time.perf_counter()
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    result = subprocess.run(launch, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if result.returncode:
        raise RuntimeError(f"{command} failed:\n{result.stderr[-2000:]}")
    output, _, figures = result.stdout.rpartition("\n")
    cpu, peak = map(float, figures.split())
    return Usage(
        cpu, time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, output
    )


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
