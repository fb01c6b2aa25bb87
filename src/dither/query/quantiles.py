"""Quantiles, from two rounds of noisy histograms in each group.

Privacy. Units are first weighted so that their counts by group have bounded length. Splitting a count between
bins keeps the L1 length and can only shorten the L2 length, so each round is one ordinary bounded sum. The
second round's bins depend on the first round's output alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dither.mechanisms import Noisy, magnitudes
from dither.query.clipping import Location
from dither.query.estimates import Ends, Estimate, multiplier
from dither.relational import Floats, Series
from dither.release import Purse

_MAX_CELLS = 4_000_000


@dataclass(frozen=True)
class _Round:
    edges: Floats  # by group
    noisy: Noisy

    def excess(self, fraction: float) -> tuple[Floats, Floats]:
        """At each edge, the rows up to it less `fraction` of all rows, and the noise's deviation in that."""
        groups = self.edges.shape[0]
        possible = np.ones((groups, self.edges.shape[1] + 1))
        possible[:, 1:-1] = np.diff(self.edges, axis=1) > 0  # a bin of no width is known to be empty
        counts = np.cumsum(self.noisy.values.reshape(groups, -1) * possible, axis=1)
        spread = np.cumsum(self.noisy.deviation.reshape(groups, -1) ** 2 * possible, axis=1)
        below, above = spread[:, :-1], spread[:, -1:] - spread[:, :-1]
        return counts[:, :-1] - fraction * counts[:, -1:], np.sqrt(
            (1 - fraction) ** 2 * below + fraction**2 * above
        )

    def bracket(self, fraction: float, miss: float) -> Ends:
        """Edges that the quantile lies above, and at or below.

        Walking in from each end and stopping at the first doubt, a miss needs one particular edge to mislead,
        so there is nothing to pay for having looked at many.
        """
        excess, deviation = self.excess(fraction)
        margin = multiplier(self.noisy, miss) * deviation
        padded = np.pad(self.edges, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        under = np.cumprod(excess < -margin, axis=1).sum(axis=1)
        over = np.cumprod((excess > margin)[:, ::-1], axis=1).sum(axis=1)
        groups = np.arange(len(padded))
        return padded[groups, under], padded[groups, -1 - over]

    def crossing(self, fraction: float) -> Floats:
        excess, _ = self.excess(fraction)
        excess = (
            np.maximum.accumulate(excess, axis=1) + np.minimum.accumulate(excess[:, ::-1], axis=1)[:, ::-1]
        ) / 2
        groups, first = np.arange(len(excess)), (excess < 0).sum(axis=1)
        before, after = np.maximum(first - 1, 0), np.minimum(first, excess.shape[1] - 1)
        rise = excess[groups, after] - excess[groups, before]
        along = np.divide(-excess[groups, before], rise, out=np.ones(len(rise)), where=rise > 0)
        low, high = self.edges[groups, before], self.edges[groups, after]
        result: Floats = low + along * (high - low)
        return result


def measure_quantiles(
    series: Series,
    limits: Floats,
    sizes: Floats,
    where: Location,
    fractions: Sequence[float],
    integer: bool,
    purse: Purse,
) -> dict[float, Estimate]:
    meter = purse.meter
    series = series.capped(limits, meter.norm)
    # More bins resolve finer and add more noise; the balance is near this power of signal over noise.
    signal = float(np.median(sizes)) / meter.multiplier(purse.left / 2)
    bins = int(
        np.clip(1.5 * signal**0.4, 4, max(4, min(128, _MAX_CELLS // (sizes.size * (len(fractions) + 1)))))
    )
    lowest, highest = where.range

    def measure(edges: Floats, share: float) -> _Round:
        edges = np.sort(np.floor(edges) if integer else edges, axis=1)
        vector = series.binned(edges).bounded(np.repeat(limits, edges.shape[1] + 1), meter.norm)
        return _Round(edges, meter.add_noise(vector, purse.take(share), "measure quantiles"))

    inner = magnitudes.quantiles(where.edges, where.counts, np.linspace(0, 1, bins + 1)[1:-1])
    reach = [lowest - integer, highest]
    spike = [-1e-9, 0.0] if not integer and np.any(np.abs(inner) < 1e-9) else []
    first = measure(
        np.tile(np.unique([*inner[np.abs(inner) >= 1e-9 * (not integer)], *reach, *spike]), (sizes.size, 1)),
        0.4,
    )
    finer = []
    for fraction in fractions:
        low, high = first.bracket(fraction, 0.02)
        # A group may lie beyond what the pooled histogram showed, so an open end reaches well past it.
        low = np.where(
            np.isfinite(low), low, np.where(high <= reach[0], 2 * lowest - highest - integer, reach[0])
        )
        high = np.where(np.isfinite(high), high, np.where(low >= highest, 4 * highest - 3 * lowest, highest))
        finer.append(np.linspace(low, high, bins + 1, axis=1))
    second = measure(np.hstack(finer), 1)

    def estimate(fraction: float) -> Estimate:
        def interval(miss: float) -> Ends:
            (a, b), (c, d) = first.bracket(fraction, miss * 0.3), second.bracket(fraction, miss * 0.7)
            ends = np.maximum(a, c) + integer, np.minimum(b, d)
            return np.minimum(*ends), np.maximum(*ends)

        values = second.crossing(fraction)
        values = np.ceil(values - 1e-9) if integer else np.where(np.abs(values) <= 1e-9, 0.0, values)
        return Estimate(values + 0.0, interval)

    return {fraction: estimate(fraction) for fraction in fractions}
