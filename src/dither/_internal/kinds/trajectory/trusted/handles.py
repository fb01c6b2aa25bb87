"""Opaque handles on private trips.

Privacy. Each method gives every unit one vector, made from that unit's own trips and public arguments, with its terms
in an order that those trips fix. `Vectors.bounded` then clips each unit's vector as a whole. So a unit is protected
with all its trips, however many and long they are.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices
from dither._internal.core.bounding import GRID, Block, Vectors, weigh_keys
from dither._internal.core.mechanisms import Candidates, Norm
from dither._internal.core.mechanisms.privtree import Histories
from dither._internal.kinds.trajectory.partitions import Contexts, Region, Span, bins
from dither._internal.kinds.trajectory.tracks import Feature, Tracks


def _gathered(unit: Indices, index: Indices, amount: Floats, size: int) -> Block:
    order = np.argsort(unit.astype(np.int64) * size + index, kind="stable")
    return Block(unit[order], index[order], amount[order]).merged()


@dataclass(frozen=True, eq=False)
class _Counted:
    _tracks: Tracks = field(repr=False)

    def _events(self, trip: Indices, index: Indices, size: int, norm: Norm | None = None) -> Vectors:
        """Events in the cells `index`, without those at -1. With a norm, each trip's counts have length 1."""
        trip, index = trip[index >= 0], index[index >= 0]
        each = _gathered(trip, index, np.ones(trip.size), size)
        amount = each.amount / each.norms(norm)[each.unit] if norm else each.amount
        block = _gathered(self._tracks.unit[self._tracks.starts][each.unit], each.index, amount, size)
        return Vectors(lambda: [block], size)

    def _trips(self, index: Indices, size: int) -> Vectors:
        return self._events(np.arange(index.size), index, size)

    def _by_value(self, values: NDArray[Any], edges: Floats) -> Vectors:
        """Trips by one value each. The outer bins take in whatever lies beyond them."""
        return self._trips(bins(np.clip(values, edges[0], edges[-1]), edges), edges.size - 1)

    def sizes(self, edges: Floats) -> Vectors:
        """Trips by their number of points or symbols."""
        return self._by_value(self._tracks.sizes, edges)


@dataclass(frozen=True, eq=False)
class Trips(_Counted):
    def count(self) -> Vectors:
        """Each unit's number of trips, as a single cell."""
        return self._trips(np.zeros_like(self._tracks.starts), 1)

    def within(self, region: Region) -> "Trips":
        """Without the points outside it."""
        return Trips(self._tracks.where(region.holds(self._tracks.lon, self._tracks.lat)))

    def histogram(self, feature: Feature, edges: Floats) -> Vectors:
        return self._by_value(self._tracks.geometry.feature(feature), edges)

    def longitudes(self, edges: Floats, norm: Norm) -> Vectors:
        """The edges may run on past the antimeridian."""
        return self._points((self._tracks.lon - edges[0]) % 360 + edges[0], edges, norm)

    def latitudes(self, edges: Floats, norm: Norm) -> Vectors:
        return self._points(self._tracks.lat, edges, norm)

    def density(self, region: Region, edges: Floats, norm: Norm) -> Vectors:
        """Points by their cell of a grid."""
        return self._points(region.keys(self._tracks.lon, self._tracks.lat), edges, norm)

    def _points(self, values: Floats, edges: Floats, norm: Norm) -> Vectors:
        return self._events(self._tracks.trip, bins(values, edges), edges.size - 1, norm)

    def departures(self, span: Span, edges: Floats) -> Vectors:
        """Trips by the key of the time at which they start."""
        return self._trips(bins(span.keys(self._tracks.time[self._tracks.starts]), edges), edges.size - 1)

    def hours(self, edges: Floats) -> Vectors:
        """Trips by the second of the day at which they start."""
        return self._by_value(self._tracks.time[self._tracks.starts] % 86_400, edges)

    def paces(self, edges: Floats) -> Vectors:
        """Trips of several points, by the mean time between those."""
        tracks = self._tracks
        steps = np.where(tracks.sizes > 1, tracks.sizes - 1, np.nan)
        return self._by_value((tracks.time[tracks.ends] - tracks.time[tracks.starts]) / steps, edges)

    def through(self, region: Region, zones: Floats) -> "Walks":
        """The zones that each trip visits in turn. `zones` has their edges."""
        tracks = self._tracks
        return Walks(tracks.coded(bins(region.keys(tracks.lon, tracks.lat), zones)).visits(), zones.size - 1)

    def symbols(self, cap: int, norm: Norm) -> Candidates[NDArray[Any]]:
        """Weights on the symbols that occur, of at most `cap` symbols for each unit."""
        tracks = self._tracks
        hashes = np.array([zlib.crc32(symbol.encode()) for symbol in tracks.symbols], np.uint64)
        block = _gathered(tracks.unit, tracks.code, np.ones(tracks.code.size), tracks.symbols.size)
        return weigh_keys([block], hashes, tracks.symbols.__getitem__, cap, norm)

    def spelled(self, alphabet: Sequence[str]) -> "Walks":
        """Each symbol as its place in the alphabet. The others are left out."""
        return Walks(self._tracks.spelled(alphabet), len(alphabet))


@dataclass(frozen=True, eq=False)
class Walks(_Counted):
    """Trips as sequences over a public alphabet. An event is a symbol, or the end of a trip, with what came before."""

    symbols: int

    def ends(self, norm: Norm) -> Vectors:
        """Trips by their first symbol, and again by their last."""
        tracks, trips = self._tracks, np.arange(self._tracks.starts.size)
        index = np.append(tracks.code[tracks.starts], self.symbols + tracks.code[tracks.ends])
        return self._events(np.tile(trips, 2), index, 2 * self.symbols, norm)

    def pairs(self) -> Vectors:
        """Trips by their first and last symbol together."""
        tracks = self._tracks
        return self._trips(
            tracks.code[tracks.starts] * self.symbols + tracks.code[tracks.ends], self.symbols**2
        )

    def varieties(self, edges: Floats) -> Vectors:
        """Trips by their number of different symbols."""
        return self._by_value(self._tracks.varieties(), edges)

    def returns(self, norm: Norm) -> Vectors:
        """The moves after a trip's first that go on, and those that go straight back."""
        trip, before, following = self._tracks.events(self.symbols, 2)
        inner = (before[:, 1] < self.symbols) & (following < self.symbols)
        return self._events(trip, np.where(inner, before[:, 1] == following, -1), 2, norm)

    def frequencies(self) -> Vectors:
        """Events by their symbol, with the ends of trips last."""
        trip, _, following = self._tracks.events(self.symbols, 0)
        return self._events(trip, following, self.symbols + 1)

    def grams(self, contexts: Contexts, moves: Norm | None = None) -> Vectors:
        """Events by their longest context, and within that by their symbol.

        With a norm as `moves`, starts and ends of trips are not counted, and each trip's counts have length 1.
        """
        symbols = self.symbols
        trip, before, following = self._tracks.events(symbols, contexts.depth)
        index = contexts.longest(before) * (symbols + 1) + following
        if moves:
            index[(before[:, 0] == symbols) | (following == symbols)] = -1
        return self._events(trip, index, len(contexts.nodes) * (symbols + 1), moves)

    def histories(self, depth: int, limit: int) -> Histories:
        """The events, with integer weights that add up to at most GRID for a unit, as `limit` whole events do."""
        trip, before, following = self._tracks.events(self.symbols, depth)
        unit = self._tracks.unit[self._tracks.starts][trip]
        weights = GRID // np.maximum(np.bincount(unit), limit)[unit]
        return Histories(before, following, weights.astype(np.int64), self.symbols + 1, GRID)
