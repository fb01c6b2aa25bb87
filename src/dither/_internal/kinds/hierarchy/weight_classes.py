"""Weighted counts, from tables that were measured by class of weight. All of this is post-processing.

Each table has a layer for each class, and the classes double in weight (`Vectors.by_size`). All layers have the same
noise, counted in units, so adding them up would give every cell the noise of the heaviest class. Instead the first
layer is taken as it is, and each later one is guessed first: a cell gets its share of the lighter classes, scaled to
match its area's total and its parent's cell in this class. The guess is moved towards the cell's own measurement as
far as the noise allows. So a large cell is measured in every class, and a small one has little more than the noise of
the first. Classes that noise hides even over all areas are judged by `tails`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Norm
from dither._internal.kinds.hierarchy import estimates
from dither._internal.kinds.hierarchy.estimates import Estimate, Measurement
from dither._internal.kinds.hierarchy.intervals import Removed
from dither._internal.kinds.hierarchy.tree import Families, Tree
from dither._internal.postprocess import tails
from dither._internal.postprocess.totals import multiplier

_DRIFTS = np.array([0.15, 0.25, 0.4, 0.65, 1.0, 1.6])  # by how much of itself a guess may be wrong
_FALSE_ALARMS = 0.05  # guesses in a table that noise alone makes us give up
_DOUBTED = 0.05  # the share of guesses whose intervals noise alone stretches
_CLUSTERED = 2  # times the variance of independent units, as members of a household tend to weigh alike
_FLOOR = 0.05  # deviations of the first layer that every cell is taken to hold, so that any can be scaled up
_RAKINGS = 3
_HEAVIEST_TAIL = 2  # the Pareto index expected of survey weights at worst
_FEW = 15  # deviations; with fewer units than this no tail can be seen


@dataclass(frozen=True, eq=False)
class Weighted:
    """The weight in the classes that stand clear of the noise, and what the others hold."""

    levels: list[tuple[Floats, Floats]]  # values and deviations, by area and cell, and last the area's total
    estimates: list[Estimate]  # the same values, for making the tables add up
    measurements: list[Measurement]  # plain sums over those classes, which have no bias
    hidden: Removed

    @property
    def total(self) -> float:
        return float(self.levels[0][0][0, -1])


def combined(
    tree: Tree, shape: tuple[int, ...], layers: Sequence[Sequence[Measurement]], sizes: Floats, norm: Norm
) -> Weighted:
    """`layers` has the measurements of each class, and `sizes` what one unit of it weighs."""
    pooled = [estimates.upwards(tree, shape, layer) for layer in layers]
    units, deviations = np.transpose([layer[0].total for layer in pooled])
    counts = tails.Counts(units, deviations, laplace=norm == 1, heavy=_HEAVIEST_TAIL)
    clear = counts.last_clear + 1
    first = list(estimates.unbiased(tree, pooled[0], []))
    sums = [sizes[0] * values for values, _ in first]
    variances = [(sizes[0] * deviation) ** 2 for _, deviation in first]
    noises = [sizes[0] * deviation for _, deviation in first]
    for size, layer in zip(sizes[1:clear], pooled[1:], strict=False):
        above = None
        for level, (measured, deviation) in enumerate(estimates.unbiased(tree, layer, [])):
            lighter = _Lighter(sums[level], noises[level])
            above, variance = _level(measured, deviation, lighter, tree[level], above, norm)
            sums[level] += size * above
            variances[level] += size**2 * variance
    hidden, lumps = _hidden(counts, sizes)
    for values, variance in zip(sums, variances, strict=True):
        shares = np.clip(values / max(sums[0][0, -1], sizes[0]), 0, 1)
        variance += _CLUSTERED * lumps * shares * (1 - shares)
    return Weighted(
        [(values, np.sqrt(variance)) for values, variance in zip(sums, variances, strict=True)],
        [own.times(sizes[0]).holding(values) for own, values in zip(pooled[0], sums, strict=True)],
        [_summed(same, sizes[:clear]) for same in zip(*layers[:clear], strict=True)],
        hidden,
    )


@dataclass(frozen=True)
class _Lighter:
    """What the classes before this one weigh, and the noise in the first of them."""

    weight: Floats
    noise: Floats

    def guess(self, columns: slice) -> tuple[Floats, Floats]:
        """Positive numbers in proportion to the weight, and how many times larger noise lets each one be."""
        weight, noise = self.weight[:, columns], self.noise[:, columns]
        likely = np.maximum(weight - noise / 2, 0) + _FLOOR * noise
        return likely, 1 + noise / likely


def _level(
    measured: Floats,
    deviation: Floats,
    lighter: _Lighter,
    families: Families,
    above: Floats | None,
    norm: Norm,
) -> tuple[Floats, Floats]:
    """The units of one class in a level's cells and totals, and their variances. `above` is that for the parents."""
    cells, total = slice(-1), slice(-1, None)
    if above is None:
        totals, of_totals = np.maximum(measured[:, total], 0), deviation[:, total] ** 2
    else:
        guess, room = lighter.guess(total)
        guess = _matching_parents(guess, families, above[:, total])
        totals, of_totals = _updated(guess, guess * room, 0, measured[:, total], deviation[:, total], norm)
    if measured.shape[1] == 2:  # the only cell is the total
        return np.repeat(totals, 2, axis=1), np.repeat(of_totals, 2, axis=1)
    guess, room = lighter.guess(cells)
    for _ in range(_RAKINGS):
        if above is not None:
            guess = _matching_parents(guess, families, above[:, cells])
        shares = guess / guess.sum(axis=1, keepdims=True)
        guess = shares * np.maximum(totals, 1e-9)
    values, variances = _updated(
        guess, guess * room, shares**2 * of_totals, measured[:, cells], deviation[:, cells], norm
    )
    return np.hstack([values, totals]), np.hstack([variances, of_totals])


def _matching_parents(guess: Floats, families: Families, above: Floats) -> Floats:
    scaled: Floats = guess * (np.maximum(above, 1e-9) / families.sums(guess))[families.parent]
    return scaled


def _updated(
    guess: Floats, most: Floats, doubt: Floats | float, measured: Floats, deviation: Floats, norm: Norm
) -> tuple[Floats, Floats]:
    """The guess and the measurement, each weighed by its precision, and the variance of that.

    A guess errs because units come in whole numbers, because noise leaves room for as many as `most`, by any further
    `doubt`, and because shares drift from class to class, by as much as this table shows. One that is plainly wrong
    gives way to the measurement. One that is merely doubtful gets an interval that reaches the measurement.
    """
    noise, surprise = deviation**2, measured - guess
    errors = _CLUSTERED * most + (most - guess) ** 2 + doubt
    drifting = errors + _DRIFTS[:, None, None] ** 2 * guess**2
    misfit = (surprise**2 / (drifting + noise) + np.log(drifting + noise)).sum(axis=(1, 2))
    own = errors + np.average(_DRIFTS**2, weights=np.exp((misfit.min() - misfit) / 2)) * guess**2
    clearness = np.abs(surprise) / np.sqrt(own + noise)
    is_wrong = clearness > multiplier(norm == 1, _FALSE_ALARMS / guess.size)
    own = np.where(is_wrong, surprise**2, own)
    gain = own / (own + noise)
    unexplained = ((1 - gain) * surprise / 2) ** 2 * (clearness > multiplier(norm == 1, _DOUBTED))
    return np.maximum(guess + gain * surprise, 0), gain * noise + unexplained


def _summed(same: Sequence[Measurement], sizes: Floats) -> Measurement:
    values = np.tensordot(sizes, [one.values for one in same], 1)
    return Measurement(
        same[0].level, same[0].columns, values, same[0].deviation * float(np.linalg.norm(sizes))
    )


def _hidden(counts: tails.Counts, sizes: Floats) -> tuple[Removed, float]:
    """The weight in the classes after the last clear one, and the likely sum of its units' squared weights.

    The last class of all also holds any heavier units, so if that is clear there is no upper end.
    """
    clear = counts.last_clear + 1
    if clear == sizes.size or counts.values[:clear].sum() < _FEW * counts.deviations[0]:
        return Removed(high=math.inf), 0
    draws = tails.plausible(counts)[:, clear:]
    low, median, high = np.quantile(draws @ sizes[clear:], [0.025, 0.5, 0.975]).tolist()
    is_open = high - median > tails.UNBOUNDED * counts.seen(sizes)
    squares = np.median(draws, axis=0) @ sizes[clear:] ** 2
    return Removed(median, low, math.inf if is_open else high), float(squares)
