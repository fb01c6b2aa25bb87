"""From a tally to unbiased estimates and their variances."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.kinds.collect.trusted.methods.listed import Hadamard, LocalHashing, Supporting
from dither._internal.kinds.collect.trusted.methods.numeric import Histogram, Mean
from dither._internal.kinds.collect.trusted.methods.sketches import CountMeanSketch, Sketch
from dither._internal.kinds.collect.trusted.payloads import Counts
from dither._internal.kinds.collect.trusted.values import Keys

_CACHED = 1 << 14  # keys hashed at once


class Guess(NamedTuple):
    estimate: Floats
    variance: Floats


def walsh(values: NDArray[Any]) -> NDArray[Any]:
    """The Walsh-Hadamard transform along the last axis, unnormalised."""
    result, half = values.copy(), 1
    while half < values.shape[-1]:
        pairs = result.reshape(-1, 2, half)
        pairs[:, 0], pairs[:, 1] = pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]
        half *= 2
    return result


def supported(method: Supporting, tally: Counts, reports: int) -> Guess:
    support = walsh(tally)[: method.size] / method.buckets if isinstance(method, LocalHashing) else tally
    counts = (support - reports * method.stray) / method.gap
    # The variance that a holder of the value adds, beyond what anyone else does.
    for_own = (1 - method.own - method.stray) / method.gap
    return Guess(counts, reports * method.noise + np.clip(counts, 0, reports) * for_own)


def hadamard(method: Hadamard, tally: Counts, reports: int) -> Guess:
    """Each report in a value's block adds 1 or -1, with mean `signal` if its client has the value and otherwise 0."""
    transformed, signal = walsh(tally.reshape(method.blocks, -1)), float(method.signal)
    block, row = method.places(np.arange(method.size))
    counts = transformed[block, row] / signal
    in_block = np.maximum(transformed[block, 0], reports * (1 - signal) / method.blocks)
    return Guess(counts, np.maximum(in_block / signal**2 - np.clip(counts, 0, reports), 0))


def sketched(method: Sketch, tally: Counts, reports: int, keys: Keys) -> Guess:
    """Apple's estimator. Other values that share a bucket add to the variance, by as much as the buckets vary."""
    flip, size = float(method.flip), method.buckets
    sums, spread = np.zeros(keys.size), 0.0
    for number, line in enumerate(tally.reshape(method.hashes, -1)):
        if not line.any():
            continue
        unflipped = line[:-1] - flip * line[-1] if isinstance(method, CountMeanSketch) else walsh(line)
        cells = unflipped / (1 - 2 * flip)
        spread += cells.var(ddof=1)
        for start in range(0, keys.size, _CACHED):
            sums[start : start + _CACHED] += cells.take(method.bucket(keys[start : start + _CACHED], number))
    scale = size / (size - 1)
    counts = scale * (sums - reports / size)
    own = np.clip(counts, 0, reports)
    others = np.maximum(spread - own / size - own**2 / (method.hashes * size), reports * method.noise)
    return Guess(counts, scale**2 * np.maximum(others - own * (not isinstance(method, CountMeanSketch)), 0))


def mean(method: Mean, tally: Counts, reports: int) -> Guess:
    """The variance is that for clients who all hold the mean, which is the most that it can be."""
    ones, span = tally / reports, method.high - method.low
    steadied = np.clip((tally + 2) / (reports + 4), method.wrong, 1 - method.wrong)
    variance = (span / method.gap) ** 2 * steadied * (1 - steadied) / reports
    return Guess(method.low + span * (ones - method.wrong) / method.gap, variance)


def histogram(method: Histogram, tally: Counts, reports: int) -> Guess:
    asked, ones = tally.reshape(2, -1)
    scale = method.buckets / method.bits
    counts = scale * (ones - asked * method.wrong) / method.gap
    return Guess(counts, reports * method.noise + np.clip(counts, 0, reports) * (scale - 1))


def discoveries(scores: Floats, rate: float, tests: int | None = None) -> NDArray[np.intp]:
    """Which standard scores are too high for chance, with this share of them false (Benjamini and Hochberg)."""
    from scipy.special import ndtr

    order = np.argsort(-scores)
    passing = ndtr(-scores[order]) <= rate * np.arange(1, scores.size + 1) / max(tests or scores.size, 1)
    return order[: 1 + np.flatnonzero(passing).max(initial=-1)]


def consistent(counts: Floats, reports: int, complete: bool) -> Floats:
    """The nearest counts that are not negative and add up to the reports, or to no more if some are left out."""
    if not complete and np.maximum(counts, 0).sum() <= reports:
        return np.maximum(counts, 0)
    falling = np.sort(counts)[::-1]
    cuts = (np.cumsum(falling) - reports) / np.arange(1, counts.size + 1)
    nearest: Floats = np.maximum(counts - cuts[falling > cuts][-1], 0)
    return nearest
