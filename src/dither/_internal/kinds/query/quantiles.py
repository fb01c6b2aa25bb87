"""Quantiles: noisy histograms narrow each group's down, and noisy ranks at a few points settle it.

Privacy. Each round is one ordinary bounded sum. Its bins or points depend on earlier rounds' outputs alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Series, Vectors
from dither._internal.core.mechanisms import Noisy, StepBudget
from dither._internal.kinds.query.clip_bounds import Clip, Crowd, Location, choose_clip
from dither._internal.kinds.query.estimates import Ends, Estimate, multiplier
from dither._internal.postprocess import magnitudes

_MAX_CELLS = 4_000_000
_POINTS = 5
_ZERO = 1e-9  # a bin this narrow below zero holds a spike at zero
_BIAS_MATTERS = 0.6  # weighting large units down moves a quantile less than it moves a total


@dataclass(frozen=True)
class _Evidence:
    """At each of a group's rising points: the rows up to it less a fraction of all rows, with noise."""

    points: Floats
    excess: Floats
    deviation: Floats
    noisy: Noisy

    @classmethod
    def from_histogram(cls, edges: Floats, noisy: Noisy, fraction: float) -> "_Evidence":
        possible = np.ones((len(edges), edges.shape[1] + 1))
        possible[:, 1:-1] = np.diff(edges, axis=1) > 0  # a bin of no width is known to be empty
        counts = np.cumsum(noisy.values.reshape(possible.shape) * possible, axis=1)
        spread = np.cumsum(noisy.deviation.reshape(possible.shape) ** 2 * possible, axis=1)
        deviation = np.sqrt(
            (1 - fraction) ** 2 * spread[:, :-1] + fraction**2 * (spread[:, -1:] - spread[:, :-1])
        )
        return cls(edges, counts[:, :-1] - fraction * counts[:, -1:], deviation, noisy)

    def bracket(self, miss: float) -> Ends:
        """Points that the quantile lies above, and at or below.

        Walking in from each end and stopping at the first doubt, a miss needs one particular point to mislead,
        so there is nothing to pay for having looked at many.
        """
        margin = multiplier(self.noisy, miss) * self.deviation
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

    def measure(vectors: Vectors, share: float, one_row: float) -> tuple[Noisy, Clip]:
        own = StepBudget(meter, step_budget.take(share))
        clip = (
            Clip(np.full(vectors.size, one_row))
            if single
            else choose_clip(vectors, crowd, own, _BIAS_MATTERS)
        )
        bounded = vectors.bounded(clip.limits, meter.norm)
        return meter.add_noise(bounded, own.take(), "measure quantiles"), clip

    def histogram(edges: Floats, share: float) -> None:
        edges = np.sort(np.floor(edges) if integer else edges, axis=1)
        noisy, _ = measure(series.binned(edges), share, 1)
        for fraction in fractions:
            evidence[fraction].append(_Evidence.from_histogram(edges, noisy, fraction))

    def around(fraction: float, count: int, miss: float) -> Floats:
        low, high = _narrowest([seen.bracket(miss) for seen in evidence[fraction]])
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
    noisy, clip = measure(series.ranks(points, wanted), 1, one_row)
    parts = (
        np.split(a.reshape(points.shape), len(fractions), axis=1)
        for a in (points, noisy.values, noisy.deviation)
    )
    for fraction, at, excess, deviation in zip(fractions, *parts, strict=True):
        evidence[fraction].append(_Evidence(at, excess, deviation, noisy))
    return {fraction: _estimate(evidence[fraction], integer, clip) for fraction in fractions}


def _narrowest(brackets: Sequence[Ends]) -> Ends:
    low, high = np.max([low for low, _ in brackets], axis=0), np.min([high for _, high in brackets], axis=0)
    return np.minimum(low, high), np.maximum(low, high)


def _estimate(evidence: Sequence[_Evidence], integer: bool, clip: Clip) -> Estimate:
    def interval(miss: float) -> Ends:
        shares = [0.3 / (len(evidence) - 1)] * (len(evidence) - 1) + [0.7]
        low, high = _narrowest(
            [seen.bracket(miss * share) for seen, share in zip(evidence, shares, strict=True)]
        )
        return np.minimum(low + integer, high), high

    values = evidence[-1].crossing()
    values = np.ceil(values - 1e-9) if integer else np.where(np.abs(values) <= _ZERO, 0.0, values)
    return Estimate(values + 0.0, interval, clip.removed)
