"""A private region, and a grid over it that is fine where the points are. `measuring` has the privacy argument."""

import heapq
from functools import partial

import numpy as np

from dither.mechanisms.shrinking import scaled_to, shrunk
from dither.relational import Floats
from dither.relational.trips.handles import Trips
from dither.relational.trips.partitions import Region
from dither.relational.trips.tracks import wrapped
from dither.trajectory.curves import Curve
from dither.trajectory.measuring import Survey

DENSITY = "density"
TUNE = dict(rounds=3, first=2, child=1.5, zones=4)

_ZOOM_SHARE = 0.05
_MOST_CELLS = 100_000
_FINEST = 2.0**-36  # of the region's area


def find_region(survey: Survey, trips: Trips) -> Region | None:
    norm, purpose = survey.meter.norm, "find the region"
    across = survey.zoom(partial(trips.longitudes, norm=norm), -180, 180, _ZOOM_SHARE, purpose, circle=True)
    up = across and survey.zoom(partial(trips.latitudes, norm=norm), -90, 90, _ZOOM_SHARE, purpose)
    if not (across and up):
        return None
    west, east = map(wrapped, across) if across[1] - across[0] < 359 else (-180, 180)
    return Region(float(west), float(up[0]), float(east), float(up[1]))


def adaptive_grid(survey: Survey, trips: Trips, region: Region) -> Curve:
    """The density over the region's keys. Each round splits every cell as far as its count should stay visible.

    A trip's counts are scaled to length 1 on each round's own grid, so rounds agree only up to a factor.
    """
    edges, shares, doubts = np.array([0.0, 1.0]), np.ones(1), np.zeros(1)
    rounds = TUNE["rounds"]
    visible = survey.clarity(DENSITY, 1 / rounds) / TUNE["first"]  # the number of equal cells that would be
    for _ in range(rounds):
        wanted = np.minimum(shares * min(visible, _MOST_CELLS / 2), np.diff(edges) / _FINEST)
        pieces = 2 ** np.clip(np.rint(np.log2(wanted + 1e-9)), 0, 8).astype(int)
        parent = np.repeat(np.arange(pieces.size), pieces)
        offset = np.arange(parent.size) - (np.cumsum(pieces) - pieces)[parent]
        edges = np.append(edges[parent] + offset * (np.diff(edges) / pieces)[parent], 1)
        noisy = survey.measure(trips.density(region, edges, survey.meter.norm), DENSITY, 1 / rounds)
        deviation, even = float(noisy.deviation[0]), (shares / pieces)[parent]
        total = max(scaled_to(noisy.values, even).sum(), deviation)
        counts = shrunk(noisy.values, total * even, deviation) + 1e-9 * total * even
        sums, doubt = np.bincount(parent, counts), pieces * (deviation / total) ** 2
        shares += (sums / sums.sum() - shares) * doubts / (doubts + doubt)
        doubts = np.where(pieces > 1, doubt / pieces, doubts * doubt / (doubts + doubt))[parent]
        shares = (shares / shares.sum() / sums)[parent] * counts + 1e-12
        visible = total / deviation / TUNE["child"]
    return Curve.of(edges, shares)


def zones_of(density: Curve, count: int) -> Floats:
    """The edges of so many zones, by halving the fullest. A half with next to nothing joins the zone before it."""
    heap = [(-1.0, 0.0, 1.0)]
    while len(heap) < count and heap[0][2] > _FINEST:
        _, start, width = heapq.heappop(heap)
        cuts = start + width * np.array([0, 0.5, 1])
        shares = np.diff(density.below(cuts))
        for cut, share in zip(cuts.tolist(), shares.tolist(), strict=False):
            if share >= min(0.05 / count, shares.max()):
                heapq.heappush(heap, (-share, cut, width / 2))
    return np.array([0, *sorted(start for _, start, _ in heap)[1:], 1])


def keys_in(density: Curve, zones: Floats, zone: np.ndarray, generator: np.random.Generator) -> Floats:
    """A key within each of these zones, drawn by the density."""
    below = density.below(zones)
    return density.at(below[zone] + generator.random(zone.size) * np.diff(below)[zone])
