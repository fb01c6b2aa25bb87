"""A private region, and a grid over it that is fine where the points are. `measurements` has the privacy argument."""

import heapq
from functools import partial

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.kinds.trajectory.curves import Curve
from dither._internal.kinds.trajectory.measurements import TripMeasurer
from dither._internal.kinds.trajectory.partitions import Region, bins
from dither._internal.kinds.trajectory.tracks import wrapped
from dither._internal.kinds.trajectory.trusted.handles import Trips
from dither._internal.postprocess.shrinkage import scaled_to, shrunk

DENSITY = "density"
PIECES = 4  # of each measured cell, which lean towards their denser neighbours

_ZOOM_SHARE = 0.05
_MOST_CELLS = 40_000
_ROUNDS, _PROBES = 3, 12
_FINEST = 2.0**-36  # of the region's area


def find_region(measurer: TripMeasurer, trips: Trips) -> Region | None:
    norm, purpose = measurer.meter.norm, "find the region"
    across = measurer.zoom(partial(trips.longitudes, norm=norm), -180, 180, _ZOOM_SHARE, purpose, circle=True)
    up = across and measurer.zoom(partial(trips.latitudes, norm=norm), -90, 90, _ZOOM_SHARE, purpose)
    if not (across and up):
        return None
    west, east = map(wrapped, across) if across[1] - across[0] < 359 else (-180, 180)
    return Region(float(west), float(up[0]), float(east), float(up[1]))


def adaptive_grid(measurer: TripMeasurer, trips: Trips, region: Region) -> Curve:
    """The density over the region's keys. Each round splits every cell as far as its count should stay visible.

    A trip's counts are scaled to length 1 on each round's own grid, so rounds agree only up to a factor.
    """
    edges, shares, doubts = np.array([0.0, 1.0]), np.ones(1), np.zeros(1)
    visible = measurer.clarity(DENSITY, 1 / _ROUNDS)  # in so many equal cells, each would have one deviation
    for _ in range(_ROUNDS):
        wanted = np.minimum(shares * min(visible, _MOST_CELLS / 2), np.diff(edges) / _FINEST)
        pieces = 2 ** np.clip(np.rint(np.log2(wanted + 1e-9)), 0, 8).astype(int)
        parent, edges, even = _divided(region, edges, shares, pieces)
        noisy = measurer.measure(trips.density(region, edges, measurer.meter.norm), DENSITY, 1 / _ROUNDS)
        deviation = float(noisy.deviation[0])
        total = max(scaled_to(noisy.values, even).sum(), deviation)
        counts = shrunk(noisy.values, total * even, deviation) + 1e-9 * total * even
        sums, doubt = np.bincount(parent, counts), pieces * (deviation / total) ** 2
        shares += (sums / sums.sum() - shares) * doubts / (doubts + doubt)
        doubts = np.where(pieces > 1, doubt / pieces, doubts * doubt / (doubts + doubt))[parent]
        shares = (shares / shares.sum() / sums)[parent] * counts + 1e-12
        visible = total / deviation
    pieces = np.where(np.diff(edges) > _FINEST, PIECES, 1)
    return Curve.of(*_divided(region, edges, shares, pieces)[1:])


def _divided(
    region: Region, edges: Floats, shares: Floats, pieces: Indices
) -> tuple[Indices, Floats, Floats]:
    """Each piece's cell, the edges, and its part of the cell's share, which leans towards denser neighbours."""
    parent = np.repeat(np.arange(pieces.size), pieces)
    offset = np.arange(parent.size) - (np.cumsum(pieces) - pieces)[parent]
    finer = np.append(edges[parent] + offset * (np.diff(edges) / pieces)[parent], 1)
    # A piece's first and last keys are opposite corners.
    corners = (region.fractions(*region.places(keys)) for keys in (finer[:-1], finer[1:] - _FINEST / 2**12))
    middle = np.mean(list(corners), axis=0)
    reach = np.sqrt(np.diff(edges)[parent] * np.prod(region.km)) / np.array(region.km)[:, None]
    logs, around = np.log(shares / np.diff(edges) + 1e-9), np.zeros(parent.size)
    for angle in np.arange(_PROBES) * 2 * np.pi / _PROBES:
        probe = np.clip(middle + reach / 2 * np.array([[np.cos(angle)], [np.sin(angle)]]), 0, 1)
        around += np.clip(logs[bins(region.keys(*region.degrees(*probe)), edges)] - logs[parent], -3, 3)
    weights = np.exp(around / _PROBES)
    return parent, finer, weights * (shares / np.bincount(parent, weights))[parent]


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


def keys_in(density: Curve, zones: Floats, zone: Indices, generator: np.random.Generator) -> Floats:
    """A key within each of these zones, drawn by the density."""
    below = density.below(zones)
    return density.at(below[zone] + generator.random(zone.size) * np.diff(below)[zone])
