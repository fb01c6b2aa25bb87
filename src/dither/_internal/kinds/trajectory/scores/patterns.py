"""Scores of trips as sequences of codes, which are symbols or the cells of a grid."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Indices
from dither._internal.kinds.trajectory.tracks import Tracks

TOP = 100  # patterns
_LONGEST = 4

Supports = dict[tuple[int, ...], float]


def variation(real: NDArray[Any], made: NDArray[Any]) -> float:
    """The total variation distance between two samples of codes."""
    if not (real.size and made.size):
        return float(bool(real.size or made.size))
    codes = np.unique(np.concatenate([real, made]), return_inverse=True)[1]
    first, second = (
        np.bincount(part, minlength=codes.max() + 1) / part.size for part in np.split(codes, [real.size])
    )
    return float(np.abs(first - second).sum() / 2)


def largest_gap(real: NDArray[Any], made: NDArray[Any]) -> float:
    """The Kolmogorov-Smirnov distance between two samples."""
    both = np.concatenate([real, made])
    first, second = (np.searchsorted(np.sort(each), both, side="right") / each.size for each in (real, made))
    return float(np.abs(first - second).max())


def grams(tracks: Tracks, length: int, codes: int) -> tuple[Indices, Indices]:
    """Every run of so many codes within a trip, as one number, and its trip."""
    at = np.flatnonzero(np.arange(tracks.trip.size) + length - 1 <= tracks.ends[tracks.trip])
    number = np.zeros(at.size, np.int64)
    for offset in range(length):
        number = number * codes + tracks.code[at + offset]
    return number, tracks.trip[at]


def supports(tracks: Tracks, codes: int) -> Supports:
    """The share of trips that have each of the commoner runs of two to four codes."""
    found = Counter[tuple[int, ...]]()
    for length in range(2, _LONGEST + 1):
        number, trip = grams(tracks, length, codes)
        runs, run = np.unique(number, return_inverse=True)
        once = np.unique(run * tracks.starts.size + trip, return_counts=True)[0]
        counts = np.bincount(once // tracks.starts.size)
        best = np.argsort(-counts, kind="stable")[: 200 * TOP]
        spelled = np.transpose(np.unravel_index(runs[best], (codes,) * length)).tolist()
        found.update(dict(zip(map(tuple, spelled), counts[best].tolist(), strict=True)))
    return {pattern: count / tracks.starts.size for pattern, count in found.most_common()}


def pattern_errors(real: Supports, made: Supports) -> tuple[float, float]:
    """The share of the commonest real patterns that are not among the synthetic ones, and the error in support."""
    top = list(real)[:TOP]
    if not top:
        return float(bool(made)), float(bool(made))
    missed = len(set(top) - set(list(made)[: len(top)])) / len(top)
    return missed, sum(abs(real[each] - made.get(each, 0)) for each in top) / sum(real[each] for each in top)


def predicted(taught: Tracks, tested: Tracks, codes: int, depth: int = 2) -> float:
    """The share of next codes that are guessed right from up to `depth` before them, by the commonest to follow."""
    _, before, following = taught.events(codes, 2)
    _, asked, answers = tested.events(codes, 2)
    before, following = before[following < codes], following[following < codes]
    inner = (asked[:, 0] < codes) & (answers < codes)
    guesses = np.full(int(inner.sum()), -1)
    for used, least in ((0, 1), (1, 1), (2, 5))[: depth + 1]:
        weights = (codes + 1) ** np.arange(used)
        cells, counts = np.unique(before[:, :used] @ weights * codes + following, return_counts=True)
        order = np.lexsort((-counts, cells // codes))
        contexts, first = np.unique(cells[order] // codes, return_index=True)
        best, wanted = order[first], asked[inner, :used] @ weights
        place = np.searchsorted(contexts, wanted)
        known = np.append(np.where(counts[best] >= least, contexts, -1), -1)[place] == wanted
        guesses[known] = cells[best][place[known]] % codes
    return float(np.mean(guesses == answers[inner])) if guesses.size else 0.0
