"""The values of one expression, by unit and public group, and the per-unit vectors made from them.

As in `vectors`, every method uses one unit's entries and public parameters, and nothing else. Distinct counts then
bring units' weights together by value, and each has its own argument for that.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from dither._internal.arrays import Floats, Indices, Integers, run_starts, totals
from dither._internal.core.bounding.blocks import BLOCK_ROWS
from dither._internal.core.bounding.vectors import Block, Vectors
from dither._internal.core.mechanisms import Bounded, Norm

WHOLE = 1 << 16
"""Grid points in one distinct value."""

_FINE = 1 << 30  # grid points in a weight that a unit spreads over its values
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


Weigh = Callable[[Entries], Floats | Integers]
"""A whole weight for each entry, from its own unit's entries alone."""


@dataclass(frozen=True)
class Held:
    """For each distinct value of a group: the sum of the weights that its units gave it, and the greatest."""

    group: Integers
    total: Integers
    most: Integers


@dataclass(frozen=True, eq=False)
class Series:
    """An opaque handle. `size` is the public number of groups."""

    _source: Callable[[], Iterable[Entries]] = field(repr=False)
    size: int

    def _vectors(self, make: Callable[[Entries], Block], size: int | None = None) -> Vectors:
        return Vectors(lambda: map(make, self._source()), self.size if size is None else size)

    def _map(self, change: Callable[[Entries], Entries], size: int) -> "Series":
        return Series(lambda: map(change, self._source()), size)

    def regrouped(self, places: Sequence[Indices], size: int) -> "Series":
        """Each entry once for each of `places`, in the group to which that sends its own. For counts and sums only.

        Privacy. A unit's entries for one new group are made adjacent, as `Block` needs to take its length. They keep
        the order that they had, which follows from the unit's own keys.
        """

        def entries() -> Iterator[Entries]:
            for whole in self._source():
                starts = np.flatnonzero(run_starts(whole.unit))
                cuts = starts[run_starts(starts * len(places) // BLOCK_ROWS)]
                for first, last in pairwise([*cuts, whole.unit.size]):
                    unit = np.tile(whole.unit[first:last] - whole.unit[first], len(places))
                    group = np.concatenate([each[whole.group[first:last]] for each in places])
                    order = np.argsort(unit * size + group, kind="stable")
                    rows = first + order % (last - first)
                    yield Entries(unit[order], group[order], whole.weight[rows], whole.value[rows])

        return Series(entries, size)

    def counts(self) -> Vectors:
        return self._vectors(lambda e: e.block(e.weight))

    def varieties(self) -> Vectors:
        """Each unit's own number of distinct values."""
        return self._vectors(lambda e: e.block(np.ones(e.unit.size)))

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
        """The values of all groups together, each unit counting for 1 in all.

        One bin can occur twice for a unit, which is harmless: the amounts are positive and the bound is L1.
        """

        def place(entries: Entries) -> Block:
            light = np.minimum(totals(entries.unit, entries.weight), 1)[entries.unit]  # under survey weights
            return Block(entries.unit, np.searchsorted(edges[:-1], entries.value), entries.weight / light)

        return self._vectors(place, edges.size).bounded(1, 1)

    def distinct(self, limit: float, norm: Norm) -> Bounded:
        """Distinct values in each group, for a series whose values number the (group, value) pairs.

        Privacy. A unit holds d_g values in group g, and gives each the weight w <= 1 that brings w * d to
        length `limit`. A value counts for its total weight, up to 1. The cap only lessens a change, so adding
        the unit raises group g by between 0 and w * d_g. With w = 1 for all, the count is exact.
        """
        sensitivity, size = max(1, int(limit * WHOLE)), self.size

        def weigh(entries: Entries) -> Floats:
            length = _lengths(entries, np.ones(size), norm)
            # Integer L1 lengths divide exactly; a square root needs a margin for its rounding.
            return np.minimum(WHOLE, np.floor(sensitivity / length * (1 - 1e-12 * (length % 1 > 0))))

        def tally(held: Held) -> Integers:
            return totals(held.group, np.minimum(held.total, WHOLE), size).astype(np.int64)

        return Bounded(self._by_value(weigh, tally), sensitivity, norm, 1 / WHOLE)

    def repeats(self) -> Bounded:
        """How far units share their values: the weight of each value's heaviest holder, and that of its other holders.

        Each unit spreads a weight of 1 evenly over its values, so the second cell is 0 only if none is shared.

        Privacy. If a unit gives w to a value whose heaviest holder gave m, the first cell rises by max(w - m, 0) and
        the second by min(w, m). That is w in all, and the unit's weights sum to 1 at most.
        """

        def weigh(entries: Entries) -> Integers:
            return _FINE // np.bincount(entries.unit)[entries.unit]

        def tally(held: Held) -> Integers:
            return np.array([held.most.sum(), (held.total - held.most).sum()], np.int64)

        return Bounded(self._by_value(weigh, tally), _FINE, 1, 1 / _FINE)

    def distinct_by_size(self, scales: Floats, sizes: Floats, norm: Norm) -> Bounded:
        """Distinct values in layers like those of `Vectors.by_size`. Each lies in the class of its shortest holder.

        A unit with d_g values in group g is in the first class k whose size reaches the length of d / scales. A value
        in that class counts for 1 / (sizes[k] * scales[g]), rounded down. Units beyond the last class are left out.

        Privacy. A unit's class follows from its own values. Adding it moves some of them into layer k, a change of
        length 1 at most, and takes some of those out of later layers, where each counted for at most `fall` times as
        much. No other value moves, so the whole change is no longer than the vector (1, fall).
        """
        size, classes = self.size, sizes.size
        points = np.floor(_FINE / np.outer(sizes, scales)).astype(np.int64).ravel()
        fall = float(np.max(sizes[:-1] / sizes[1:], initial=0))

        def weigh(entries: Entries) -> Integers:
            return classes - np.searchsorted(sizes, _lengths(entries, scales, norm) * (1 - 1e-9))

        def tally(held: Held) -> Integers:
            return np.bincount((classes - held.most) * size + held.group, minlength=points.size) * points

        # The margin covers the rounding of lengths and points.
        sensitivity = math.ceil(_FINE * (1 + fall**norm) ** (1 / norm) * (1 + 1e-6))
        return Bounded(self._by_value(weigh, tally), sensitivity, norm, 1 / _FINE)

    def _by_value(self, weigh: Weigh, tally: Callable[[Held], Integers]) -> Integers:
        """An integer sum over values. An engine may take it over parts of them, and add those."""
        return tally(self._held(weigh)[1])

    def _held(self, weigh: Weigh) -> tuple[Indices, Held]:
        """The numbers of the pairs that have any weight, and those weights."""
        table = np.zeros((3, 0), np.int64)
        for entries in self._source():
            pair, weight = entries.value.astype(np.int64), weigh(entries).astype(np.int64)
            if (missing := pair.max(initial=-1) + 1 - table.shape[1]) > 0:
                table = np.pad(table, ((0, 0), (0, missing)))
            table[0, pair] = entries.group
            np.add.at(table[1], pair, weight)
            np.maximum.at(table[2], pair, weight)
        pairs = np.flatnonzero(table[1])
        return pairs, Held(*table[:, pairs])


def _lengths(entries: Entries, scales: Floats, norm: Norm) -> Floats:
    """For each entry, the length of its unit's numbers of entries by group, divided by `scales`."""
    counts = entries.block(np.ones(entries.unit.size)).merged()
    return replace(counts, amount=counts.amount / scales[counts.index]).norms(norm)[entries.unit]
