"""Per-unit vectors, and the bounding that gives their sum a sensitivity.

Privacy. Every method here maps one unit's vector to a new vector using only that vector and public
parameters, in an order fixed by the unit's own entries. So a unit's bounded contribution is the same whoever
else is in the data, and adding a unit adds exactly one bounded vector to an integer sum.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, run_starts, totals
from dither._internal.core.mechanisms import Bounded, Candidates, Norm

Keys = TypeVar("Keys")

GRID = 1 << 20
"""Grid points in one unit's bound. Sums stay exact up to 2^33 units a block and 2^42 in all."""


@dataclass(frozen=True)
class Block:
    """Entries of whole units. `unit` never falls, and a unit's entries for one index are adjacent."""

    unit: Indices
    index: Indices
    amount: Floats

    def where(self, kept: NDArray[np.bool_]) -> "Block":
        if kept.all():
            return self
        places = np.flatnonzero(kept)
        return Block(self.unit.take(places), self.index.take(places), self.amount.take(places))

    def merged(self) -> "Block":
        """One entry for each unit and index."""
        first = run_starts(self.unit, self.index)
        if first.all():
            return self
        return Block(self.unit[first], self.index[first], totals(np.cumsum(first) - 1, self.amount))

    def norms(self, norm: Norm) -> Floats:
        """The length of each unit's vector, by unit number."""
        if norm == 1:
            return totals(self.unit, np.abs(self.amount))
        return np.sqrt(totals(self.unit, self.amount**2))


@dataclass(frozen=True, eq=False)
class Vectors:
    """An opaque handle on one sparse vector of `size` cells for each unit."""

    _source: Callable[[], Iterable[Block]] = field(repr=False)
    size: int

    def _blocks(self) -> Iterator[Block]:
        return (block.merged() for block in self._source())

    def _map(self, change: Callable[[Block], Block], size: int | None = None) -> "Vectors":
        return Vectors(lambda: map(change, self._blocks()), self.size if size is None else size)

    def _total(self, of_units: Callable[["Vectors"], NDArray[Any]]) -> NDArray[Any]:
        """An integer sum over units. An engine may take it over parts of them, and add those."""
        return of_units(self)

    def presence(self) -> "Vectors":
        """1 wherever the unit has anything."""
        return self._map(lambda b: Block(b.unit, b.index, (b.amount != 0).astype(np.float64)))

    def pooled(self) -> "Vectors":
        """Each unit's total, as a single cell."""
        return self._map(lambda b: Block(b.unit, np.zeros_like(b.index), b.amount), 1)

    def length_ranks(self, lengths: Floats) -> "Vectors":
        """Each unit's L1 norm, times the place of its L2 norm among these rising lengths, from -1 to 1. One cell."""
        ranks = np.linspace(-1, 1, lengths.size)

        def rank(block: Block) -> Block:
            amounts = block.norms(1) * ranks[np.searchsorted(lengths[:-1], block.norms(2))]
            return Block(np.arange(amounts.size), np.zeros(amounts.size, np.intp), amounts)

        return self._map(rank, 1)

    def bounded(self, limit: float, norm: Norm, grid: int = GRID) -> Bounded:
        """The sum over units, after each is scaled until its vector is no longer than `limit`.

        Amounts are cut towards zero onto a grid of `grid` points to the limit, which only shortens a vector.
        The length is then checked again in integers, so no floating-point error can pass the sensitivity.
        """
        total = self._total(partial(Vectors._points, limit=limit, norm=norm, grid=grid))
        return Bounded(total, grid, norm, limit / grid)

    def _points(self, limit: float, norm: Norm, grid: int) -> NDArray[np.int64]:
        total = np.zeros(self.size, np.int64)
        for block in self._blocks():
            scaled = block.amount / np.maximum(block.norms(norm), limit)[block.unit]
            points = np.trunc(np.clip(np.nan_to_num(scaled), -1, 1) * grid)
            too_long = totals(block.unit, np.abs(points) ** norm) > grid**norm  # exact up to 2^53
            if too_long.any():
                points[too_long[block.unit]] = 0
            total += totals(block.index, points, self.size).astype(np.int64)
        return total

    def by_size(self, scales: Floats, sizes: Floats, norm: Norm, signed: bool) -> Bounded:
        """The sum over units, in a layer of cells for each size class. Nothing up to the last size is clipped.

        Layer k, times sizes[k] and `scales`, is what class k holds. A unit whose vector / scales is no longer than
        sizes[0] lies in layer 0. A longer one shares its direction between the classes on either side of its length,
        so that the two add up to its vector. If `signed`, the negative amounts of those have further layers.

        Privacy. A direction has length 1, and its two shares sum to 1, so all layers together have the sensitivity
        of one. `bounded` enforces that.
        """
        cells, last = self.size, sizes.size - 1
        gaps = np.diff(sizes, append=np.inf)

        def share_out(block: Block) -> Block:
            scaled = block.amount / scales[block.index]
            length = np.maximum(Block(block.unit, block.index, scaled).norms(norm), sizes[0])
            lower = np.searchsorted(sizes, length, "right") - 1
            upper_share = (length - sizes[lower]) / gaps[lower]
            direction = scaled / length[block.unit]
            large = np.flatnonzero((upper_share > 0)[block.unit])
            unit, moved = block.unit[large], direction[large] * upper_share[block.unit[large]]
            direction[large] -= moved
            layer = np.insert(lower[block.unit], large + 1, lower[unit] + 1)
            amount = np.insert(direction, large + 1, moved)
            if signed:
                negative = (amount < 0) & (layer > 0)
                layer[negative] += last
                amount[negative] *= -1
            index = np.insert(block.index, large + 1, block.index[large])
            return Block(np.insert(block.unit, large + 1, unit), layer * cells + index, amount)

        return self._map(share_out, cells * (1 + last * (1 + signed))).bounded(1, norm)

    def lengths(self, scales: Floats, norm: Norm, edges: Floats, spread_cap: float) -> Bounded:
        """A histogram of the lengths of vector / scales; bin i ends at edges[i], and includes it.

        A unit counts for the ratio of its L1 norm to its length, up to `spread_cap`: that is how much is lost
        in all when its length is cut by one. Units with nothing are not counted.
        """

        def vote(block: Block) -> Block:
            scaled = Block(block.unit, block.index, block.amount / scales[block.index])
            length = scaled.norms(norm)
            units = np.flatnonzero(length > 0)
            spread = np.minimum(scaled.norms(1)[units] / length[units], spread_cap)
            return Block(units, np.searchsorted(edges[:-1], length[units] * (1 - 1e-9)), spread)

        return self._map(vote, edges.size).bounded(spread_cap, 1)

    def spreads(self, edges: Floats) -> Bounded:
        """A histogram of (L1 / L2)^2, which is the number of cells for a unit spread evenly over them."""

        def vote(block: Block) -> Block:
            length = block.norms(2)
            units = np.flatnonzero(length > 0)
            spread = (block.norms(1)[units] / length[units]) ** 2
            return Block(units, np.searchsorted(edges[:-1], spread), np.ones(units.size))

        return self._map(vote, edges.size).bounded(1, 1)


def key_shares(cap: int, norm: Norm) -> tuple[int, ...]:
    """What a unit with t keys gives each, for t up to `cap`: 1/t (L1) or 1/sqrt(t) (L2), rounded down."""
    return tuple(GRID // t if norm == 1 else math.isqrt(GRID**2 // t) for t in range(1, cap + 1))


def weigh_keys(
    blocks: Iterable[Block],
    hashes: NDArray[np.uint64],
    keys_at: Callable[[NDArray[np.intp]], Keys],
    cap: int,
    norm: Norm,
) -> Candidates[Keys]:
    """Weights for key selection, of length at most 1 for each unit.

    `index` is a key's rank in key order and `hashes` depend on the key alone. A unit with more than `cap`
    keys keeps those that come first under a hash of its own set of keys, so the choice differs between units
    and depends on nobody else.
    """
    shares = key_shares(cap, norm)
    share_for = np.array((0, *shares), np.float64)
    weights = np.zeros(hashes.size, np.int64)
    for unmerged in blocks:
        block = unmerged.merged()
        held = np.bincount(block.unit)[block.unit]
        share = share_for[np.minimum(held, cap)]
        crowded = np.flatnonzero(held > cap)
        if crowded.size:
            _, starts, counts = np.unique(block.unit[crowded], return_index=True, return_counts=True)
            own = hashes[block.index[crowded]]
            mixed = (own ^ np.repeat(np.add.reduceat(own, starts), counts)) * np.uint64(0x9E3779B97F4A7C15)
            order = np.lexsort((mixed, block.unit[crowded]))
            share[crowded[order[np.arange(order.size) - np.repeat(starts, counts) >= cap]]] = 0
        weights += totals(block.index, share, weights.size).astype(np.int64)
    present = np.flatnonzero(weights)
    return Candidates(weights[present], lambda passed: keys_at(present[passed]), shares, norm)
