"""From walks between zones to points, such that trips have the measured sizes and shapes.

Zones are as large as the noise forces them to be, which may be far larger than a trip. So each trip is laid through
its zones, bent until it winds as much as real ones do, and scaled about one of its ends to a real diameter. Trips
keep their rank in each of these, so where the zones are fine enough, little changes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.kinds.trajectory.curves import Curve
from dither._internal.kinds.trajectory.tracks import KM_PER_DEGREE, Geometry, Tracks, km_east, wrapped
from dither._internal.kinds.trajectory.trusted.trip_rows import MAX_POINTS

Plane = np.ndarray  # points as complex numbers, in kilometres from their trip's start
Places = Callable[[Indices], tuple[Floats, Floats]]
"""Draws a longitude and a latitude within each of these zones."""

_LOOSENESS = 0.7  # how much of a trip's rank in points is chance, beside 1 for its rank in length


@dataclass(frozen=True, eq=False)
class Figures:
    points: Curve
    diameters: Curve  # in kilometres, of trips with several points
    winding: Curve  # length over diameter
    hopping: bool  # points are far apart, as check-ins are, and not samples along a path


class _Runs:
    """Consecutive runs of these sizes, none of which is 0."""

    def __init__(self, sizes: Indices) -> None:
        self.sizes, self.starts = sizes, np.cumsum(sizes) - sizes
        self.ends, self.owner = self.starts + sizes - 1, np.repeat(np.arange(sizes.size), sizes)
        self.turn = np.arange(self.owner.size) - self.starts[self.owner]
        self.progress = self.turn / np.maximum(sizes - 1, 1)[self.owner]

    def geometry(self, points: Plane) -> Geometry:
        return Geometry.of(points.real, points.imag, self.starts)

    def running(self, values: Plane) -> Plane:
        """Sums so far within each run, without its first value."""
        sums = np.cumsum(values)
        return np.asarray(sums - sums[self.starts][self.owner])


def shaped(
    visits: Indices, zones: Indices, places: Places, figures: Figures, generator: np.random.Generator
) -> Tracks:
    stops = _Runs(np.maximum(visits, 2))  # a trip within one zone still goes from one place to another
    zones = zones.repeat(np.where(visits > 1, 1, 2).repeat(visits))
    lon, lat = places(zones)
    lon0, lat0 = lon[stops.starts], lat[stops.starts]

    def plane(lon: Floats, lat: Floats, trip: Indices) -> Plane:
        return np.asarray(
            wrapped(lon - lon0[trip]) * km_east(lat0)[trip] + 1j * KM_PER_DEGREE * (lat - lat0[trip])
        )

    skeleton = plane(lon, lat, stops.owner)
    ranks = np.argsort(np.argsort(stops.geometry(skeleton).length)) / visits.size
    sizes = figures.points.ranked(ranks + _LOOSENESS * generator.random(visits.size), generator)
    points = _Runs(np.clip(np.rint(sizes), 1, MAX_POINTS).astype(int))
    if figures.hopping:
        passed = np.rint(points.progress * (stops.sizes - 1)[points.owner]).astype(int)
        stop = stops.starts[points.owner] + passed
        forms = _hops(skeleton[stop], plane(*places(zones[stop]), points.owner), generator)
    else:
        forms = _glides(skeleton, stops, points, generator)
    path, trip = _wound(forms, points, figures.winding, generator), points.owner
    lon, lat = lon0[trip] + path.real / km_east(lat0)[trip], lat0[trip] + path.imag / KM_PER_DEGREE
    return Tracks.of(points.sizes, lon=lon, lat=lat)


def _hops(stops: Plane, others: Plane, generator: np.random.Generator) -> Iterator[Plane]:
    """Points stay at their stop, but for a share that go elsewhere in its zone."""
    chance = generator.random(stops.size)
    return (np.where(chance < share, others, stops) for share in (0.4, 0, 0.1, 0.2, 0.7, 1))


def _glides(skeleton: Plane, stops: _Runs, points: _Runs, generator: np.random.Generator) -> Iterator[Plane]:
    """Points at even distances along the stops, then smoother paths, and then rougher ones."""
    along = stops.running(np.abs(np.diff(skeleton, prepend=0)) + 1e-9)
    along = 2 * stops.owner + along / along[stops.ends][stops.owner]
    path = np.interp(2 * points.owner + points.progress, along, skeleton)
    yield path
    trip, place, sums = points.owner, np.arange(path.size), np.append(0, np.cumsum(path))
    room = np.minimum(points.turn, points.sizes[trip] - 1 - points.turn)
    for width in (0.04, 0.1, 0.2, 0.5):
        reach = np.minimum(np.ceil(width * points.sizes[trip]).astype(int), room)
        yield (sums[place + reach + 1] - sums[place - reach]) / (2 * reach + 1)
    yield path[points.ends][trip] * points.progress
    drift = points.running(generator.standard_normal(path.size) + 1j * generator.standard_normal(path.size))
    drift -= drift[points.ends][trip] * points.progress
    drift *= (points.geometry(path).diameter / points.sizes)[trip]
    for roughness in (0.4, 0.8, 1.5, 3, 8):
        yield path + roughness * drift


def _wound(forms: Iterator[Plane], points: _Runs, winding: Curve, generator: np.random.Generator) -> Plane:
    """For each trip, the form that winds most nearly as much as its rank in the first form calls for."""
    best = next(forms)
    found = np.nan_to_num(points.geometry(best).feature("winding"))
    wanted = winding.ranked(found, generator)
    least = np.abs(np.log((found + 1e-9) / wanted))
    for form in forms:
        error = np.abs(np.log(points.geometry(form).feature("winding") / wanted))
        best, least = np.where((error < least)[points.owner], form, best), np.fmin(error, least)
    return best


def rescaled(tracks: Tracks, diameters: Curve, slack: float, generator: np.random.Generator) -> Tracks:
    """Each trip, scaled about one of its ends to within the factor `slack` of the diameter of its rank."""
    found = tracks.geometry.diameter
    moving, factors = found > 1e-9, np.ones(found.size)
    factors[moving] = diameters.ranked(found[moving], generator) / found[moving]
    factors = (factors / np.clip(factors, 1 / slack, slack))[tracks.trip]
    anchor = np.where(generator.random(found.size) < 0.5, tracks.starts, tracks.ends)[tracks.trip]
    lon, lat = tracks.lon[anchor], tracks.lat[anchor]
    return replace(
        tracks, lon=lon + factors * wrapped(tracks.lon - lon), lat=lat + factors * (tracks.lat - lat)
    )
