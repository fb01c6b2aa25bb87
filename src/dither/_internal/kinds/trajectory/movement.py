"""The model of movement, and measuring it. `measurements` has the privacy argument."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.release import Progress
from dither._internal.kinds.trajectory import transitions
from dither._internal.kinds.trajectory.curves import Curve, octaves, whole_octaves
from dither._internal.kinds.trajectory.grid import DENSITY, adaptive_grid, keys_in, zones_of
from dither._internal.kinds.trajectory.measurements import TripMeasurer
from dither._internal.kinds.trajectory.partitions import Region, bins
from dither._internal.kinds.trajectory.raking import POOL, Goal, chosen
from dither._internal.kinds.trajectory.routes import MAX_ZONES, Routes
from dither._internal.kinds.trajectory.shapes import Figures, rescaled, shaped
from dither._internal.kinds.trajectory.tracks import Tracks
from dither._internal.kinds.trajectory.trusted.handles import Trips
from dither._internal.kinds.trajectory.trusted.trip_rows import MAX_POINTS
from dither._internal.postprocess.saved_model import Reals, require

POINTS, DIAMETERS, WINDING, LEAPS = "points in a trip", "diameters", "length over diameter", "longest steps"
WEIGHTS: dict[str, float] = {
    DENSITY: 36,
    POINTS: 4,
    DIAMETERS: 7,
    WINDING: 3,
    LEAPS: 1.5,
    transitions.ENDS: 6,
    transitions.PAIRS: 8,
    transitions.VISITS: 4,
    transitions.RETURNS: 1.5,
    transitions.MOVES: 24,
}
_MOST_CELLS = 2048  # of the density, in choosing from the pool
# The factor in diameter that is left to choosing from the pool, since scaling moves points off their places.
_SLACK = 1.5
_LAST_SLACK = 1.05  # diameters are measured no more finely
# Deviations of noise that the units would make, if each had one move and they were shared evenly.
_ZONE_CLARITY = 3
_SAMPLES = 1536  # points that stand for all the zones together


@dataclass(frozen=True, eq=False)
class Movement:
    region: Region
    density: Curve  # over the region's keys
    zones: Reals  # their edges
    routes: Routes
    figures: Figures

    def __post_init__(self) -> None:
        require(self.region.is_valid, "the region is impossible")
        require(self.zones.shape == (len(self.routes.pairs) + 1,), "the zones and the routes disagree")

    @property
    def points(self) -> Curve:
        return self.figures.points

    def draw(self, count: int, generator: np.random.Generator) -> Tracks:
        def places(zone: np.ndarray) -> tuple[Floats, Floats]:
            return self.region.places(keys_in(self.density, self.zones, zone, generator))

        pool = shaped(*self.routes.walks(POOL * count, generator), places, self.figures, generator)
        pool = rescaled(pool, self.figures.diameters, _SLACK, generator)
        tracks = pool.where(chosen(pool.starts.size, count, self._goals(pool, count), generator)[pool.trip])
        tracks = rescaled(tracks, self.figures.diameters, _LAST_SLACK, generator)
        lon, lat = self.region.folded(tracks.lon, tracks.lat)
        return replace(tracks, lon=lon, lat=lat)

    def _goals(self, pool: Tracks, count: int) -> list[Goal]:
        keys, trips = self.region.keys(*self.region.folded(pool.lon, pool.lat)), np.arange(pool.starts.size)
        cells = zones_of(self.density, int(np.clip(count / 4, 4, _MOST_CELLS)))
        goals = [Goal(pool.trip, bins(keys, cells), np.diff(self.density.below(cells)), 2)]
        for axis, points in ((1, pool.starts), (0, pool.ends)):
            goals.append(
                Goal(trips, bins(keys[points], self.zones), self.routes.pairs.sum(axis=axis) + 1e-12, 0.5)
            )
        walks = pool.coded(bins(keys, self.zones)).visits()
        moved = np.flatnonzero(walks.trip[1:] == walks.trip[:-1])
        moves = walks.code[moved] * len(self.routes.moves) + walks.code[moved + 1]
        goals.append(Goal(walks.trip[moved], moves, self.routes.moves.ravel() + 1e-12, 1.5))
        figures, geometry = self.figures, pool.geometry
        return [
            *goals,
            Goal.along(figures.points, pool.sizes),
            Goal.along(figures.diameters, geometry.feature("diameter")),
            Goal.along(figures.winding, geometry.feature("winding")),
        ]


def measure_movement(
    measurer: TripMeasurer, trips: Trips, region: Region, second: bool, progress: Progress
) -> Movement:
    progress("Finding the grid", 0.2)
    density = adaptive_grid(measurer, trips, region)
    progress("Measuring trips", 0.5)
    figures = _figures(measurer, trips, region)
    count = int(np.clip(measurer.clarity(transitions.MOVES) / _ZONE_CLARITY, 4, MAX_ZONES))
    zones = zones_of(density, count)
    count, samples = zones.size - 1, min(_SAMPLES // count, 64)
    keys = keys_in(density, zones, np.arange(count).repeat(samples), measurer.generator)
    across, up = region.fractions(*region.places(keys))
    x, y = (side * part.reshape(count, samples) for side, part in zip(region.km, (across, up), strict=True))
    weights = np.diff(density.below(zones)) + 1e-9
    routes = transitions.measure_routes(
        measurer, trips.through(region, zones), weights, transitions.nearness(x, y), figures.hopping, second
    )
    return Movement(region, density, zones, routes, figures)


def _figures(measurer: TripMeasurer, trips: Trips, region: Region) -> Figures:
    across = math.hypot(*region.km) + 1e-3
    points = measurer.curve(trips.sizes, partial(whole_octaves, MAX_POINTS), POINTS, Curve.between(1.5, 30.5))
    diameters = measurer.curve(
        partial(trips.histogram, "diameter"),
        lambda steps: np.append(0, octaves(across / 2**16, across, steps)),
        DIAMETERS,
        Curve.between(0, across / 4),
    )
    winding = measurer.curve(
        partial(trips.histogram, "winding"),
        lambda steps: octaves(1, 256, 2 * steps),
        WINDING,
        Curve.between(1, 3),
    )
    short, long = measurer.measure(trips.histogram("leap", np.array([0, 0.5, 1])), LEAPS).values
    return Figures(points, diameters, winding, hopping=bool(long > short))
