"""Public ways to sort points into cells: a region, a span of time, and a tree of contexts.

A region or a span gives each point a key from 0 up to 1, whose binary digits say which half it is in, which half of
that, and so on. Every cell of an adaptive grid is then an interval of keys, and a grid is a list of edges.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices
from dither._internal.kinds.trajectory.tracks import KM_PER_DEGREE, km_east, wrapped

_SIDE_BITS, _MOST_LEAD = 22, 6
_MASKS = (
    0x5555555555555555,
    0x3333333333333333,
    0x0F0F0F0F0F0F0F0F,
    0x00FF00FF00FF00FF,
    0x0000FFFF0000FFFF,
    2**32 - 1,
)
_OCTAVES = 64


def bins(values: NDArray[Any], edges: Floats) -> Indices:
    """Bin i runs from edges[i] up to the next, and the last includes its end. Other values, and NaN, get -1."""
    inside = (values >= edges[0]) & (values <= edges[-1])
    return np.where(inside, np.searchsorted(edges[1:-1], values, side="right"), -1)


def _spaced(bits: Indices) -> Indices:
    """With a 0 put before each binary digit."""
    for step in reversed(range(5)):
        bits = (bits | bits << 2**step) & _MASKS[step]
    return bits


def _packed(bits: Indices) -> Indices:
    """The reverse of `_spaced`, whatever lies in the spaces."""
    bits = bits & _MASKS[0]
    for step in range(5):
        bits = (bits | bits >> 2**step) & _MASKS[step + 1]
    return bits


def _digits(fractions: Floats, bits: int) -> Indices:
    return np.clip(fractions * 2.0**bits, 0, 2**bits - 1).astype(np.int64)


class Region(NamedTuple):
    """In degrees. If `east` is below `west`, it lies across the antimeridian."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def around(cls, lon: Floats, lat: Floats, spared: float = 0) -> "Region":
        """The smallest one that holds these points, but for the share `spared` on each side."""
        ordered = np.sort(lon)
        first = ordered[(np.argmax(np.diff(ordered, append=ordered[0] + 360)) + 1) % lon.size]
        west, east = first + np.quantile((lon - first) % 360, [spared, 1 - spared]) + [-1e-6, 1e-6]
        south, north = np.clip(np.quantile(lat, [spared, 1 - spared]) + np.array([-1e-6, 1e-6]), -90, 90)
        return cls(float(wrapped(west)), float(south), float(wrapped(east)), float(north))

    @property
    def is_valid(self) -> bool:
        sides = abs(self.west) <= 180 and abs(self.east) <= 180 and -90 <= self.south < self.north <= 90
        return sides and self.width > 0

    @property
    def width(self) -> float:
        return self.east - self.west + 360 * (self.east < self.west)

    @property
    def height(self) -> float:
        return self.north - self.south

    @property
    def km(self) -> tuple[float, float]:
        """Its width and height."""
        return self.width * float(km_east(self.south + self.height / 2)), self.height * KM_PER_DEGREE

    def fractions(self, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
        """From 0 to 1 inside it. Outside, they run on from the nearer side."""
        spare = (360 - self.width) / 2
        return ((lon - self.west + spare) % 360 - spare) / self.width, (lat - self.south) / self.height

    def degrees(self, across: Floats, up: Floats) -> tuple[Floats, Floats]:
        return wrapped(self.west + across * self.width), self.south + up * self.height

    def folded(self, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
        """Points outside it are mirrored back in."""
        across, up = (1 - np.abs(part % 2 - 1) for part in self.fractions(lon, lat))
        return self.degrees(across, up)

    def holds(self, lon: Floats, lat: Floats) -> NDArray[np.bool_]:
        across, up = self.fractions(lon, lat)
        return (np.abs(across - 0.5) <= 0.5 + 1e-9) & (np.abs(up - 0.5) <= 0.5 + 1e-9)

    @property
    def _lead(self) -> int:
        """How often its width is halved before its cells are about square; negative for its height."""
        width, height = self.km
        return max(-_MOST_LEAD, min(round(math.log2(width / height)), _MOST_LEAD))

    def keys(self, lon: Floats, lat: Floats) -> Floats:
        """A point outside gets the key of the nearest one inside."""
        long, short = self.fractions(lon, lat)[:: 1 if self._lead >= 0 else -1]
        lead = abs(self._lead)
        digits = _spaced(_digits(long, _SIDE_BITS + lead) % 2**_SIDE_BITS) << 1 | _spaced(
            _digits(short, _SIDE_BITS)
        )
        return (_digits(long, lead) + digits / 4.0**_SIDE_BITS) / 2.0**lead

    def places(self, keys: Floats) -> tuple[Floats, Floats]:
        """The longitudes and latitudes of keys."""
        lead = abs(self._lead)
        top, digits = np.divmod(_digits(keys, 2 * _SIDE_BITS + lead), 4**_SIDE_BITS)
        long = (top + (_packed(digits >> 1) + 0.5) / 2**_SIDE_BITS) / 2**lead
        short = (_packed(digits) + 0.5) / 2**_SIDE_BITS
        return self.degrees(long, short) if self._lead >= 0 else self.degrees(short, long)

    def __str__(self) -> str:
        return ",".join(f"{round(edge, 4):.10g}" for edge in self)


WORLD = Region(-180, -90, 180, 90)


class Span(NamedTuple):
    """Times from `first` up to `last`. With no last, each doubling of the time since the first has equal room."""

    first: float
    last: float | None

    def keys(self, times: Floats) -> Floats:
        """Times outside it have keys outside 0 to 1, or NaN."""
        if self.last is not None:
            return (times - self.first) / (self.last - self.first)
        fraction, octave = np.frexp(np.where(times >= self.first, times - self.first + 1, np.nan))
        return np.asarray((octave + 2 * fraction - 2) / _OCTAVES)

    def times(self, keys: Floats) -> Floats:
        if self.last is not None:
            return self.first + keys * (self.last - self.first)
        octave, fraction = np.divmod(keys * _OCTAVES, 1)
        return np.asarray(self.first + (1 + fraction) * 2**octave - 1)


CENTURIES = Span(-2_208_988_800, -2_208_988_800 + 2**33)  # from 1900 into 2172, in seconds since 1970


@dataclass(frozen=True, eq=False)
class Contexts:
    """A tree of what may come before a point, the latest symbol first.

    Symbols run from 0 to `symbols` - 1. `symbols` itself stands for the start of a trip in a context, and for its
    end as what comes next. Node i, up to `symbols`, is the context (i,); `longer` lists the other nodes, each after
    the context that it extends.
    """

    symbols: int
    longer: Sequence[tuple[int, ...]] = ()

    @cached_property
    def nodes(self) -> dict[tuple[int, ...], int]:
        listed = [*((symbol,) for symbol in range(self.symbols + 1)), *self.longer]
        return {context: node for node, context in enumerate(listed)}

    @cached_property
    def parents(self) -> Indices:
        """The node of each context without its earliest symbol, or -1."""
        return np.array([self.nodes.get(context[:-1], -1) for context in self.nodes])

    @cached_property
    def depths(self) -> Indices:
        return np.array(list(map(len, self.nodes)))

    @cached_property
    def depth(self) -> int:
        return int(self.depths.max())

    @cached_property
    def _children(self) -> Indices:
        children = np.full((len(self.nodes), self.symbols + 1), -1)
        for context in self.longer:
            children[self.nodes[context[:-1]], context[-1]] = self.nodes[context]
        return children

    def longest(self, histories: Indices) -> Indices:
        """The node of the longest context that begins each row, which must be as long as the tree is deep."""
        node, going = histories[:, 0].astype(np.intp), np.arange(len(histories))
        for back in range(1, self.depth):
            child = self._children[node[going], histories[going, back]]
            going = going[child >= 0]
            node[going] = child[child >= 0]
        return node
