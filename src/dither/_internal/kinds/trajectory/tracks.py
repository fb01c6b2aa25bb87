"""Trips as plain arrays, real or synthetic, and their geometry.

Whatever is computed for a trip uses its own points alone, in operations that IEEE 754 rounds exactly. So it does not
change, even in its last bit, with the trips that lie beside it in the arrays.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, run_starts, totals

Feature = Literal["diameter", "winding", "leap"]

KM_PER_DEGREE = 111.195
_COSINES = np.maximum(np.cos(np.radians(np.arange(9001) / 100)), 1e-3)
_BEARINGS = [(np.cos(angle), np.sin(angle)) for angle in np.arange(6) * np.pi / 6]


def wrapped(degrees: Any) -> Any:
    """The same longitude, or difference of longitudes, from -180 up to 180."""
    return (degrees + 180) % 360 - 180


def km_east(lat: Any) -> Any:
    """The length of a degree of longitude."""
    return KM_PER_DEGREE * _COSINES[np.rint(np.minimum(np.abs(lat), 90) * 100).astype(np.intp)]


def widths(x: Floats, y: Floats, starts: Indices) -> Floats:
    """The diameter of each run of points in a plane, to within 4%: its greatest width on six bearings."""
    widest = np.zeros(starts.size)
    for east, north in _BEARINGS:
        along = x * east + y * north
        widest = np.maximum(widest, np.maximum.reduceat(along, starts) - np.minimum.reduceat(along, starts))
    return widest


class Geometry(NamedTuple):
    """One entry for each trip. Distances are in kilometres."""

    points: Indices
    diameter: Floats
    length: Floats
    longest: Floats  # of its steps

    @classmethod
    def of(cls, x: Floats, y: Floats, starts: Indices) -> "Geometry":
        """Of runs of points in a plane."""
        sizes = np.diff(starts, append=x.size)
        steps = np.sqrt(np.diff(x, prepend=0) ** 2 + np.diff(y, prepend=0) ** 2)
        steps[starts] = 0
        return cls(
            sizes,
            widths(x, y, starts),
            totals(np.repeat(np.arange(starts.size), sizes), steps),
            np.maximum.reduceat(steps, starts),
        )

    def feature(self, name: Feature) -> Floats:
        """NaN where it has no meaning: the diameter of one point, or the shape of a trip that stays put."""
        if name == "diameter":
            return np.where(self.points > 1, self.diameter, np.nan)
        moving = np.where(self.diameter > 0, self.diameter, np.nan)
        return np.divide(self.length if name == "winding" else self.longest, moving)


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """One entry for each point. Units and trips are numbered upwards from 0, and a trip's points are in order."""

    unit: Indices
    trip: Indices
    time: Floats  # in seconds, or NaN
    lon: Floats  # 0 where points are symbols
    lat: Floats
    code: Indices  # 0 where points are coordinates, and otherwise a place in `symbols`
    symbols: NDArray[Any] = field(default_factory=lambda: np.zeros(0, object))

    @classmethod
    def of(cls, sizes: Indices, **given: Any) -> "Tracks":
        """Trips of these sizes, each a unit of its own. What is not given is blank."""
        trip = np.repeat(np.arange(sizes.size), sizes)
        zeros = np.zeros(trip.size)
        blank = cls(trip, trip, zeros + np.nan, zeros, zeros, np.zeros_like(trip))
        return replace(blank, **given)

    @classmethod
    def joined(cls, parts: Sequence["Tracks"]) -> "Tracks":
        """Parts that have the same symbols, with each trip a unit of its own."""
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("sizes", "lon", "lat", "code")
        }
        return cls.of(**arrays, symbols=parts[0].symbols)

    @cached_property
    def starts(self) -> Indices:
        return np.flatnonzero(run_starts(self.trip))

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts, append=self.trip.size)

    @property
    def ends(self) -> Indices:
        return self.starts + self.sizes - 1

    def where(self, kept: NDArray[np.bool_]) -> "Tracks":
        """These points only. Trips and units that have none left are gone."""
        unit, trip = (np.cumsum(run_starts(number[kept])) - 1 for number in (self.unit, self.trip))
        return Tracks(
            unit, trip, self.time[kept], self.lon[kept], self.lat[kept], self.code[kept], self.symbols
        )

    def coded(self, code: Indices) -> "Tracks":
        """With these codes, and without the points whose code is negative."""
        return replace(self, code=code).where(code >= 0)

    def spelled(self, alphabet: Sequence[str], other: int = -1) -> "Tracks":
        """Each symbol's code is its place in the alphabet, or else `other`."""
        places = {symbol: place for place, symbol in enumerate(alphabet)}
        return self.coded(
            np.array([places.get(symbol, other) for symbol in self.symbols], np.intp)[self.code]
        )

    def varieties(self) -> Indices:
        """The number of different codes in each trip."""
        order = np.lexsort((self.code, self.trip))
        return np.bincount(self.trip[run_starts(self.trip, self.code[order])], minlength=self.starts.size)

    def visits(self) -> "Tracks":
        """Only the first point of each stay at one code."""
        return self.where(run_starts(self.trip, self.code))

    @cached_property
    def geometry(self) -> Geometry:
        """Each trip is measured on a flat map of its own surroundings."""
        first = self.starts[self.trip]
        middle = (self.lat[self.starts] + self.lat[self.ends]) / 2
        east = wrapped(self.lon - self.lon[first]) * km_east(middle)[self.trip]
        return Geometry.of(east, (self.lat - self.lat[first]) * KM_PER_DEGREE, self.starts)

    def events(self, symbols: int, depth: int) -> tuple[Indices, Indices, Indices]:
        """For each code, and each end of a trip: the trip, the codes before it from the latest back, and its own.

        The code `symbols` stands for the end, and for whatever lies before the start.
        """
        following = np.insert(self.code, self.ends + 1, symbols)
        trip = np.repeat(np.arange(self.sizes.size), self.sizes + 1)
        turn = np.arange(trip.size) - self.starts[trip] - trip
        before = np.empty((trip.size, depth), np.int32)
        for back in range(1, depth + 1):
            before[:, back - 1] = np.where(turn >= back, np.roll(following, back), symbols)
        return trip, before, following
