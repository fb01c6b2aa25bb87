"""The black-box audit of Laplace noise at epsilon 1 on inputs 0 and 1, with a million runs."""

import time
from collections.abc import Callable, Iterator

import numpy as np
from common import HERE, PEER_PYTHON, scratch, table, timed

from dither.experimental import Laplace, audit_mechanism, declare

RUNS = 1_000_000


def _audited(name: str, function: Callable[[int], float], drawing: float = 0) -> list[str]:
    start = time.perf_counter()
    bound = audit_mechanism(function, [0, 1], epsilon=1, runs=RUNS)
    seconds = time.perf_counter() - start + drawing
    return [name, f"{bound.lower_bound:.3f}", "yes" if bound.violated else "no", f"{seconds:.0f}"]


def _rows() -> Iterator[list[str]]:
    correct, short, generator = Laplace(1), Laplace(1 / 0.9), np.random.default_rng()
    yield _audited("Dither's", lambda x: correct.apply(declare.reals(x, 1)))
    yield _audited("Dither's, with the scale 10% short", lambda x: short.apply(declare.reals(x, 1)))
    yield _audited("NumPy's, in floating point", lambda x: x + generator.laplace())
    if not PEER_PYTHON.exists():
        return
    with scratch() as folder:
        usage = timed(PEER_PYTHON, HERE / "peers" / "opendp_laplace.py", RUNS // 2, folder / "draws.npy")
        draws = np.load(folder / "draws.npy").tolist()
    yield _audited("OpenDP's, drawn as two vectors", lambda x: draws[x].pop(), usage.wall)


def main() -> None:
    table(["Laplace noise", "Lower bound on epsilon (95%)", "Violation", "Seconds"], _rows())
