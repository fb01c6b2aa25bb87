"""Quantiles: noisy histograms narrow each group's down, and noisy ranks at a few points settle it.

Privacy. Each round is one ordinary bounded sum. Its bins or points depend on earlier rounds' outputs alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Series, Vectors
from dither._internal.core.mechanisms import StepBudget
from dither._internal.kinds.query.estimates import MISS, Ends, Estimate
from dither._internal.kinds.query.scales import Amounts, Crowd, Location
from dither._internal.kinds.query.sums import measure_sum
from dither._internal.postprocess import magnitudes
from dither._internal.postprocess.totals import Totals, multiplier

_MAX_CELLS = 2_000_000
_POINTS = 5
_ZERO = 1e-9  # a bin this narrow below zero holds a spike at zero


@dataclass(frozen=True)
class _Evidence:
    """At each of a group's rising points: the rows up to it less a fraction of all rows, with noise."""

    points: Floats
    excess: Floats
    deviation: Floats
    laplace: bool
    hidden: Callable[[float], Floats]  # how far units too large to measure may have moved the excess

    @classmethod
    def from_histogram(cls, edges: Floats, bins: Totals, fraction: float) -> "_Evidence":
        possible = np.ones((len(edges), edges.shape[1] + 1), bool)
        possible[:, 1:-1] = np.diff(edges, axis=1) > 0  # a bin of no width is known to be empty

        def sides(amounts: Floats) -> Ends:
            running = np.cumsum(np.where(possible, amounts.reshape(possible.shape), 0), axis=1)
            return running[:, :-1], running[:, -1:] - running[:, :-1]

        def hidden(miss: float) -> Floats:
            up_to, after = sides(np.minimum(np.maximum(*bins.hidden(miss)), 1e100))
            return np.maximum((1 - fraction) * up_to, fraction * after)

        up_to, after = sides(bins.values)
        variance_up_to, variance_after = sides(bins.deviation**2)
        deviation = np.sqrt((1 - fraction) ** 2 * variance_up_to + fraction**2 * variance_after)
        return cls(edges, (1 - fraction) * up_to - fraction * after, deviation, bins.laplace, hidden)

    @classmethod
    def from_ranks(cls, points: Floats, ranks: Totals, columns: slice) -> "_Evidence":
        def own(cells: Floats) -> Floats:
            return cells.reshape(points.shape)[:, columns]

        def hidden(miss: float) -> Floats:
            return own(np.maximum(*ranks.hidden(miss)))

        return cls(own(points), own(ranks.values), own(ranks.deviation), ranks.laplace, hidden)

    def bracket(self, miss: float, noise_alone: bool = False) -> Ends:
        """Points that the quantile lies above, and at or below.

        Walking in from each end and stopping at the first doubt, a miss needs one particular point to mislead,
        so there is nothing to pay for having looked at many.
        """
        margin = np.hypot(
            multiplier(self.laplace, miss) * self.deviation, 0 if noise_alone else self.hidden(miss)
        )
        padded = np.pad(self.points, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        under = np.cumprod(self.excess < -margin, axis=1).sum(axis=1)
        over = np.cumprod((self.excess > margin)[:, ::-1], axis=1).sum(axis=1)
        groups = np.arange(len(padded))
        return padded[groups, under], padded[groups, -1 - over]

    def crossing(self) -> Floats:
        """Where the excess passes zero. It is pulled onto its straight-line fit as far as noise explains."""
        x, y = self.points - self.points.mean(axis=1, keepdims=True), self.excess
        slope = (x * y).sum(axis=1, keepdims=True) / np.maximum((x * x).sum(axis=1, keepdims=True), 1e-300)
        line = y.mean(axis=1, keepdims=True) + np.maximum(slope, 0) * x
        misfit = (((y - line) / self.deviation) ** 2).sum(axis=1, keepdims=True)
        y = line + (y - line) * np.maximum(0, 1 - _POINTS / np.maximum(misfit, 1e-9))
        y = (np.maximum.accumulate(y, axis=1) + np.minimum.accumulate(y[:, ::-1], axis=1)[:, ::-1]) / 2
        groups, first = np.arange(len(y)), (y < 0).sum(axis=1)
        before, after = np.maximum(first - 1, 0), np.minimum(first, y.shape[1] - 1)
        rise = y[groups, after] - y[groups, before]
        along = np.divide(-y[groups, before], rise, out=np.ones(len(rise)), where=rise > 0)
        low, high = self.points[groups, before], self.points[groups, after]
        result: Floats = low + along * (high - low)
        return result


def measure_quantiles(
    series: Series,
    crowd: Crowd,
    single: bool,
    where: Location,
    fractions: Sequence[float],
    integer: bool,
    step_budget: StepBudget,
) -> dict[float, Estimate]:
    meter, groups = step_budget.meter, crowd.sizes.size
    # More bins resolve finer and add more noise; the balance is near this power of signal over noise.
    signal = float(np.median(crowd.sizes)) / meter.multiplier(step_budget.left / 3)
    bins = int(np.clip(1.3 * signal**0.4, 4, max(4, min(128, _MAX_CELLS // (groups * len(fractions))))))
    lowest, highest = where.range
    lowest -= integer
    evidence: dict[float, list[_Evidence]] = {fraction: [] for fraction in fractions}

    def measure(vectors: Vectors, share: float, one_row: float, signed: bool) -> Totals | None:
        own, purpose = StepBudget(meter, step_budget.take(share)), "measure quantiles"
        if single:
            return Totals.of(meter.add_noise(vectors.bounded(one_row, meter.norm), own.take(), purpose))
        return measure_sum(vectors, crowd, own, Amounts(signed, centred=signed), purpose)

    def histogram(edges: Floats, share: float) -> None:
        edges = np.sort(np.floor(edges) if integer else edges, axis=1)
        if counts := measure(series.binned(edges), share, 1, signed=False):
            for fraction in fractions:
                evidence[fraction].append(_Evidence.from_histogram(edges, counts, fraction))

    def around(fraction: float, count: int, miss: float) -> Floats:
        far = np.full(groups, np.inf)
        low, high = _narrowest(
            [(-far, far), *(seen.bracket(miss, noise_alone=True) for seen in evidence[fraction])]
        )
        # A group may lie beyond what the pooled histogram showed, so an open end reaches well past it.
        span = highest - lowest
        low = np.where(np.isfinite(low), low, np.where(high <= lowest, high - span, lowest))
        high = np.where(np.isfinite(high), high, np.where(low >= highest, low + 3 * span, highest))
        return np.linspace(low, high, count, axis=1)

    inner = magnitudes.quantiles(where.edges, where.counts, np.linspace(0, 1, bins + 1)[1:-1])
    at_zero = np.abs(inner) < _ZERO
    first = np.unique([*inner[~at_zero], lowest, highest, *([-_ZERO, 0.0] if at_zero.any() else [])])
    histogram(np.tile(first, (groups, 1)), 0.2 if signal > 500 else 0.35)
    if signal > 500:
        histogram(np.hstack([around(fraction, bins + 1, 0.01) for fraction in fractions]), 0.25)

    points = np.hstack([around(fraction, _POINTS, 0.1) for fraction in fractions])
    points, wanted = np.floor(points) if integer else points, np.repeat(fractions, _POINTS)
    one_row = float(np.linalg.norm(np.maximum(wanted, 1 - wanted), meter.norm))
    if ranks := measure(series.ranks(points, wanted), 1, one_row, signed=True):
        for i, fraction in enumerate(fractions):
            evidence[fraction].append(
                _Evidence.from_ranks(points, ranks, slice(i * _POINTS, (i + 1) * _POINTS))
            )
    return {
        fraction: _estimate(seen, integer) if seen else Estimate.unknown(groups)
        for fraction, seen in evidence.items()
    }


def _narrowest(brackets: Sequence[Ends]) -> Ends:
    """Where brackets contradict each other, one has missed, and nothing says which."""
    lows, highs = np.array([low for low, _ in brackets]), np.array([high for _, high in brackets])
    agree = lows.max(axis=0) < highs.min(axis=0)
    widest_low = np.where(np.isfinite(lows), lows, lows.max(axis=0)).min(axis=0)
    widest_high = np.where(np.isfinite(highs), highs, highs.min(axis=0)).max(axis=0)
    low, high = np.where(agree, lows.max(axis=0), widest_low), np.where(agree, highs.min(axis=0), widest_high)
    return np.where(low < high, low, -np.inf), np.where(low < high, high, np.inf)


def _estimate(evidence: Sequence[_Evidence], integer: bool) -> Estimate:
    def interval(miss: float) -> Ends:
        shares = [0.3 / max(len(evidence) - 1, 1)] * (len(evidence) - 1) + [0.7]
        low, high = _narrowest(
            [seen.bracket(miss * share) for seen, share in zip(evidence, shares, strict=True)]
        )
        return np.minimum(low + integer, high), high

    values = evidence[-1].crossing()
    values = np.ceil(values - 1e-9) if integer else np.where(np.abs(values) <= _ZERO, 0.0, values)
    # A group too small to stand clear of the noise has no figure, as any number would mislead.
    is_lost = np.isinf(_narrowest([seen.bracket(MISS, noise_alone=True) for seen in evidence])).all(axis=0)
    return Estimate(np.where(is_lost, np.nan, values + 0.0), interval)
