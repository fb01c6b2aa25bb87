"""Estimates with intervals, from noisy measurements. All of this is post-processing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dither._internal.arrays import Floats, Indices, totals
from dither._internal.core.mechanisms import Noisy
from dither._internal.postprocess.totals import Totals, multiplier

MISS = 0.05

Ends = tuple[Floats, Floats]


class Unseen(NamedTuple):
    """The share of a total that lies with units too large and rare to measure."""

    likely: float
    at_most: float


@dataclass(frozen=True)
class Estimate:
    values: Floats
    interval: Callable[[float], Ends]  # given the chance of missing that is allowed
    unseen: Unseen | None = None
    note: str = ""
    deviation: Floats | None = None  # of a total: the part of its error that it shares with no other group

    @staticmethod
    def unknown(groups: int) -> "Estimate":
        """For a figure whose scale could not be found. Any number would mislead, so there is none."""
        far = np.full(groups, np.inf)
        note = "Too few units have these values to tell how large they are, so there is no figure."
        return Estimate(np.full(groups, np.nan), lambda _: (-far, far), note=note)

    def within(self, low: float, high: float) -> "Estimate":
        return self.through(lambda values: np.clip(values, low, high))

    def without_guesses(self) -> "Estimate":
        """With no figure for a group of which nothing at all is known, as any number would mislead."""
        low, high = self.interval(MISS)
        return replace(self, values=np.where(np.isinf(low) & np.isinf(high), np.nan, self.values))

    def take(self, groups: Indices) -> "Estimate":
        taken = self.through(lambda values: values[groups])
        return replace(taken, deviation=None if self.deviation is None else self.deviation[groups])

    def placed(self, places: Indices) -> "Estimate":
        """Like `take`, but a place of -1 gives a group of which nothing is known."""

        def at(values: Floats, unknown: float) -> Floats:
            return np.append(values, unknown)[places]

        def interval(miss: float) -> Ends:
            low, high = self.interval(miss)
            return at(low, -np.inf), at(high, np.inf)

        deviation = None if self.deviation is None else at(self.deviation, np.inf)
        return replace(self, values=at(self.values, np.nan), interval=interval, deviation=deviation)

    def through(self, rising: Callable[[Floats], Floats]) -> "Estimate":
        def interval(miss: float) -> Ends:
            low, high = self.interval(miss)
            return rising(low), rising(high)

        return replace(self, values=rising(self.values), interval=interval)


def measured(noisy: Noisy) -> Estimate:
    """For sums from which nothing can have been clipped."""
    return Estimate(
        noisy.values,
        lambda miss: (noisy.values - noisy.margin(miss), noisy.values + noisy.margin(miss)),
        deviation=noisy.deviation,
    )


def thresholded(noisy: Noisy, threshold: float | Floats, least: float | Floats = 1.0) -> Estimate:
    """Counts that are seen only because they passed a threshold.

    Passing at most doubles the chance of a large error for a count above the threshold. A count below it may
    have passed by luck, so an interval that reaches the threshold reaches all the way down, to the `least`
    that such a group can have.
    """

    def interval(miss: float) -> Ends:
        low = noisy.values - noisy.margin(miss / 2)
        return np.where(low > threshold, low, least), noisy.values + noisy.margin(miss)

    return Estimate(noisy.values, interval, deviation=noisy.deviation)


def _unseen(*parts: Totals) -> Unseen | None:
    shares = []
    for part in parts:
        if part.added is not None:
            added, above = part.added.sum(), np.maximum(*part.hidden(MISS)).sum()
            seen = max(np.abs(part.values).sum() + part.deviation.sum() - added, part.deviation.sum(), 1e-300)
            shares.append((1 - seen / (seen + added), 1 - seen / (seen + added + above)))
    return Unseen(*map(float, np.max(shares, axis=0))) if shares else None


def total(*parts: Totals) -> Estimate:
    """Of parts with noise of their own. The same unseen units are behind them all, so those errors add in full."""
    values = np.sum([part.values for part in parts], axis=0)
    deviation = np.linalg.norm([part.deviation for part in parts], axis=0)

    def interval(miss: float) -> Ends:
        hidden = np.sum([part.hidden(miss) for part in parts], axis=0)
        below, above = np.hypot(multiplier(parts[0].laplace, miss) * deviation, hidden)
        return values - below, values + above

    return Estimate(values, interval, _unseen(*parts), deviation=deviation)


def added(cells: Estimate, factors: Floats, group: Indices, size: int) -> Estimate:
    """For each of so many groups, its cells' totals times their factors. A cell of no group has the number `size`.

    Cells' own errors add as variances, and those from units that no cell could see add in full.
    """
    assert cells.deviation is not None
    deviation = cells.deviation

    def by_group(amounts: Floats) -> Floats:
        return totals(group, np.where(factors != 0, amounts, 0), size + 1)[:-1]

    values = by_group(factors * cells.values)

    def interval(miss: float) -> Ends:
        (low, high), noise = cells.interval(miss), multiplier(False, miss) * deviation
        below, above = np.maximum(cells.values - low, 0), np.maximum(high - cells.values, 0)
        reaches = []
        with np.errstate(invalid="ignore"):  # an open end of a cell that is not used
            for reach in np.where(factors < 0, [above, below], [below, above]):
                shared = np.sqrt(np.maximum(reach**2 - noise**2, 0)) if cells.unseen else 0 * noise
                own = noise if cells.unseen else np.maximum(noise, reach)
                reaches.append(
                    np.hypot(np.sqrt(by_group((factors * own) ** 2)), by_group(np.abs(factors) * shared))
                )
        return values - reaches[0], values + reaches[1]

    return Estimate(values, interval, cells.unseen, cells.note, np.sqrt(by_group((factors * deviation) ** 2)))


def ratio(top: Totals, count: Totals, less: float = 0) -> Estimate:
    """top / (count - less), with Fieller's interval: all r for which top - r * count could be error alone.

    A count that noise could explain is not divided by as it stands, and its interval has no ends.
    """
    a, b = top.values, count.values - less
    return Estimate(
        a / np.maximum(b, np.maximum(2 * count.deviation, 1e-9)),
        lambda miss: _fieller(a, top.reach(miss), b, count.reach(miss)),
        _unseen(count) if top.added is None else _unseen(count, top),
    )


def mean_of(centred: Estimate, count: Estimate, centre: Floats | float, has_bounds: bool = False) -> Estimate:
    """The same for totals that are known only by their intervals."""
    a, b = centred.values, count.values

    def interval(miss: float) -> Ends:
        (least, most), (fewest, fullest) = centred.interval(miss), count.interval(miss)
        low, high = _fieller(a, (a - least, most - a), b, (b - fewest, fullest - b))
        return centre + low, centre + high

    found = Estimate(centre + a / np.maximum(b, 1e-300), interval, centred.unseen, centred.note)
    return found if has_bounds else found.without_guesses()


def _fieller(a: Floats, reach_of_a: Ends, b: Floats, reach_of_b: Ends) -> Ends:
    (below, above), (fewer, more) = reach_of_a, reach_of_b
    low, high = _least_ratio(a, below, b, fewer, more), -_least_ratio(-a, above, b, fewer, more)
    return np.where(b > fewer, low, -np.inf), np.where(b > fewer, high, np.inf)


def mean(centred: Totals, count: Totals, centre: float, bounds: tuple[float, float] | None) -> Estimate:
    found = ratio(centred, count).through(lambda values: values + centre)
    return found.within(*bounds) if bounds else found


def _least_ratio(a: Floats, below: Floats, b: Floats, fewer: Floats, more: Floats) -> Floats:
    """The lower r at which (a - r b)^2 = below^2 + (r * the count's error)^2."""
    with np.errstate(all="ignore"):
        room = (a - below) * (a + below)
        positive = room / (a * b + np.sqrt((b * below) ** 2 + more**2 * room))
        negative = (a * b - np.sqrt((a * fewer) ** 2 + below**2 * (b**2 - fewer**2))) / (b**2 - fewer**2)
    return np.where(a > below, positive, negative)


def variance(squares: Totals, count: Totals, mean: Estimate, sample: bool) -> Estimate:
    """From squares about the noisy mean, which exceed those about the true mean by its squared error."""
    about = ratio(squares, count, less=sample)

    def interval(miss: float) -> Ends:
        low, high = about.interval(miss * 0.8)
        below, above = mean.interval(miss * 0.2)
        off = np.maximum(mean.values - below, above - mean.values)
        # A mean with an open end is far off only through units that would add far more to the variance.
        off = np.where(np.isinf(off), np.minimum(mean.values - below, above - mean.values), off)
        return low - off**2, high

    return replace(about, interval=interval)
