"""The values of one expression, by unit and public group, and the per-unit vectors made from them.

As in `vectors`, every method uses one unit's entries and public parameters, and nothing else.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, run_starts, totals
from dither._internal.core.bounding.vectors import Block, Vectors
from dither._internal.core.mechanisms import Bounded, Norm

WHOLE = 1 << 16
"""Grid points in one distinct value."""

_FARTHEST = 1e30  # scales from a centre, which is beyond every size class and leaves room to take powers


@dataclass(frozen=True)
class Entries:
    """`weight` rows of a unit in a group, with this value (or mean). Sorted by their values within each group."""

    unit: Indices
    group: Indices
    weight: Floats
    value: Floats
    partner: Floats = field(default_factory=lambda: np.zeros(0))  # for pairs: the x that goes with each value

    def block(self, amount: Floats) -> Block:
        return Block(self.unit, self.group, amount)


@dataclass(frozen=True, eq=False)
class Series:
    """An opaque handle. `size` is the public number of groups."""

    _source: Callable[[], Iterable[Entries]] = field(repr=False)
    size: int

    def _vectors(self, make: Callable[[Entries], Block], size: int | None = None) -> Vectors:
        return Vectors(lambda: map(make, self._source()), self.size if size is None else size)

    def _map(self, change: Callable[[Entries], Entries], size: int) -> "Series":
        return Series(lambda: map(change, self._source()), size)

    def counts(self) -> Vectors:
        return self._vectors(lambda e: e.block(e.weight))

    def sums(self, centre: float = 0) -> Vectors:
        return self._vectors(lambda e: e.block(e.weight * (e.value - centre)))

    def squares(self, centres: Floats, scale: float) -> Vectors:
        return self._vectors(lambda e: e.block(e.weight * ((e.value - centres[e.group]) / scale) ** 2))

    def standardised(self, centres: tuple[Floats, Floats], scales: tuple[float, float]) -> "Series":
        """Pairs as distances from their group's centres, in units of the scales. Values come first, then partners."""

        def move(entries: Entries) -> Entries:
            y, x = (
                np.clip((values - centre[entries.group]) / scale, -_FARTHEST, _FARTHEST)
                for values, centre, scale in zip(
                    (entries.value, entries.partner), centres, scales, strict=True
                )
            )
            return replace(entries, value=y, partner=x)

        return self._map(move, self.size)

    def residuals(self, slope: float) -> "Series":
        """Pairs whose values are what a line through the origin leaves unexplained."""
        return self._map(lambda e: replace(e, value=e.value - slope * e.partner), self.size)

    def products(self) -> Vectors:
        return self._vectors(lambda e: e.block(e.weight * e.value * e.partner))

    def unit_slopes(self) -> "Series":
        """One entry for each unit: the slope of the line through the origin that fits its own pairs best."""

        def fit(entries: Entries) -> Entries:
            squares = totals(entries.unit, entries.weight * entries.partner**2)
            units = np.flatnonzero(squares > 1 / _FARTHEST)
            products = totals(entries.unit, entries.weight * entries.value * entries.partner)
            return Entries(units, np.zeros_like(units), np.ones(units.size), products[units] / squares[units])

        return self._map(fit, 1)

    def binned(self, edges: Floats) -> Vectors:
        """Rows by group and bin. Row g of `edges` holds group g's upper edges; one more bin lies above."""
        width = edges.shape[1]
        flat = edges.ravel()

        def place(entries: Entries) -> Block:
            start = entries.group.astype(np.int64) * width
            below = np.zeros_like(start)  # a binary search, each entry in its own group's edges
            for power in reversed(range(width.bit_length())):
                probe = np.minimum(below + (1 << power), width)
                below = np.where(flat[start + probe - 1] < entries.value, probe, below)
            return Block(entries.unit, start + entries.group + below, entries.weight)

        return self._vectors(place, self.size * (width + 1))

    def ranks(self, thresholds: Floats, fractions: Floats) -> Vectors:
        """By group and threshold k: the rows up to it, less fractions[k] of all rows.

        Summed over units, this crosses zero at the quantile. Within a unit of many rows it largely cancels.
        """
        width = fractions.size

        def rank(entries: Entries) -> Block:
            cells = entries.block(entries.weight).merged()
            cell = np.cumsum(run_starts(entries.unit, entries.group)) - 1
            amounts = np.empty((cells.unit.size, width))
            for k, fraction in enumerate(fractions):
                below = entries.weight * (entries.value <= thresholds[entries.group, k])
                amounts[:, k] = totals(cell, below) - fraction * cells.amount
            index = cells.index[:, None] * width + np.arange(width)
            return Block(np.repeat(cells.unit, width), index.ravel(), amounts.ravel())

        return self._vectors(rank, self.size * width)

    def unit_means(self) -> "Series":
        """One entry for each unit: the mean of all its values."""

        def mean(entries: Entries) -> Entries:
            rows = totals(entries.unit, entries.weight)
            units = np.flatnonzero(rows)
            means = totals(entries.unit, entries.weight * entries.value)[units] / rows[units]
            return Entries(units, np.zeros_like(units), np.ones(units.size), means)

        return self._map(mean, 1)

    def histogram(self, edges: Floats) -> Bounded:
        """The values of all groups together, each unit counting for one row at most.

        One bin can occur twice for a unit, which is harmless: the amounts are positive and the bound is L1.
        """

        def place(entries: Entries) -> Block:
            return Block(entries.unit, np.searchsorted(edges[:-1], entries.value), entries.weight)

        return self._vectors(place, edges.size).bounded(1, 1)

    def distinct(self, limit: float, norm: Norm) -> Bounded:
        """Distinct values in each group, for a series whose values number the (group, value) pairs.

        Privacy. A unit holds d_g values in group g, and gives each the weight w <= 1 that brings w * d to
        length `limit`. A value counts for its total weight, up to 1. The cap only lessens a change, so adding
        the unit raises group g by between 0 and w * d_g. With w = 1 for all, the count is exact.
        """
        sensitivity = max(1, int(limit * WHOLE))
        return Bounded(self._distinct(sensitivity, norm), sensitivity, norm, 1 / WHOLE)

    def _distinct(self, sensitivity: int, norm: Norm) -> NDArray[np.int64]:
        return whole_values(*self._pair_weights(sensitivity, norm), self.size)

    def _pair_weights(self, sensitivity: int, norm: Norm) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The group and the total weight of each pair, by its number."""
        weights, groups = np.zeros(0, np.int64), np.zeros(0, np.int64)
        for entries in self._source():
            pair = entries.value.astype(np.int64)
            length = entries.block(np.ones(pair.size)).merged().norms(norm)[entries.unit]
            # Integer L1 lengths divide exactly; a square root needs a margin for its rounding.
            share = np.minimum(WHOLE, np.floor(sensitivity / length * (1 - 1e-12 * (length % 1 > 0))))
            added = totals(pair, share, weights.size).astype(np.int64)
            weights, groups = (np.pad(array, (0, added.size - array.size)) for array in (weights, groups))
            weights += added
            groups[pair] = entries.group
        return groups, weights


def whole_values(groups: Indices, weights: Indices, size: int) -> NDArray[np.int64]:
    """By group, with each value counting for its weight, up to a whole one."""
    return totals(groups, np.minimum(weights, WHOLE), size).astype(np.int64)
