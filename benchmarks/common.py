"""What the benchmarks share: where things are, and how a whole process is timed."""

import importlib.util
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource

HERE = Path(__file__).resolve().parent
SHARED = Path(os.environ.get("DITHER_SHARED", HERE.parent.parent / "shared"))
DATA = SHARED / "data"
WORK = HERE / "work"
PEER_PYTHON = WORK / "query-peers" / "bin" / "python"
DITHER = (sys.executable, "-m", "dither")
RELEASED = "419c0ee"  # version 0.1.0
EPSILONS = (0.5, 1, 4)
NOISELESS = 10**6  # an epsilon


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

    @property
    def cells(self) -> list[str]:
        return [f"{self.cpu:.1f}", f"{self.wall:.1f}", f"{self.peak_gb:.2f}"]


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


def released_source(folder: Path) -> Path:
    """Unpack the last release's source into `folder`."""
    timed("git", "-C", HERE.parent, "archive", "--output", folder / "src.tar", RELEASED, "src")
    timed("tar", "-xf", folder / "src.tar", "-C", folder)
    return folder / "src"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, a row as soon as it is known."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def on_every_core(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """As `map`, for work that is not timed."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(function, items)


def outcome(plan: Any, seed: int) -> Any:
    """A seeded run of a plan, outside the ledger."""
    with plan._gate.warehouse.check(plan._plan.reads) as checked, np.errstate(all="ignore"):
        return plan._plan.run(checked.data, Meter(plan.cost, SeededSource(seed)), lambda *_: None)


def standings(scores: Mapping[tuple[str, str, float], Any], default: str) -> None:
    """Print series of distances, keyed by data set, method and epsilon: in summary, and in full at epsilon 1."""
    epsilons, cases = (
        (*EPSILONS, NOISELESS),
        list(dict.fromkeys((name, method) for name, method, _ in scores)),
    )

    def cell(name: str, method: str, epsilon: float) -> str:
        own, baseline = scores[name, method, epsilon], scores[name, "baseline", epsilon]
        wins = f" ({(own < baseline).sum()}/{own.size})" * (method != "baseline")
        return f"{own.clip(upper=1).mean():.3f}{wins}"

    header = ["Data", "Method", *(f"Epsilon {epsilon}" for epsilon in EPSILONS), "No noise"]
    table(header, ([*case, *(cell(*case, epsilon) for epsilon in epsilons)] for case in cases))
    names = list(dict.fromkeys(name for name, _ in cases))
    measures = dict.fromkeys(measure for each in scores.values() for measure in each.index)

    def pair(name: str, measure: str) -> str:
        both = (scores[name, method, 1] for method in (default, "baseline"))
        return " / ".join(f"{each[measure]:.2f}" for each in both if measure in each)

    table(["", *names], ([measure, *(pair(name, measure) for name in names)] for measure in measures))
