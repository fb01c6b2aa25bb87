"""A graph model with given degrees and mixing, and the search for settings that give it its triangles."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dither._internal.kinds.graph.adjacency import Adjacency, Places
from dither._internal.kinds.graph.circles import circles
from dither._internal.kinds.graph.degrees import MAX_EDGES, end_moments
from dither._internal.kinds.graph.stub_matching import Partition, wire
from dither._internal.postprocess.saved_model import Wholes, require

_TRIALS = 8
_TRIED_EDGES = 5_000_000  # in all trials together, beyond the first two
_DENSEST = 0.97  # full circles would have no ends left to reach the rest of the graph


class Targets(NamedTuple):
    """Noisy figures of the real graph."""

    clustering: float
    triangles: float
    assortativity: float


@dataclass(frozen=True, eq=False)
class Shape:
    degrees: Wholes
    attribute: Partition | None = None
    groups: Partition | None = None  # communities, or classes of degree
    density: float = 0  # these three are for `circles`, of which a density of 0 makes none
    seat: float = 2
    core: float = 0
    likeness: float = 0

    def __post_init__(self) -> None:
        degrees = self.degrees
        possible = degrees.ndim == 1 and ((degrees >= 0) & (degrees < self.nodes)).all()
        require(possible and degrees.sum() <= 2 * MAX_EDGES, "the degrees are impossible")
        parts = filter(None, (self.attribute, self.groups))
        require(
            all(part.labels.shape == degrees.shape for part in parts), "the labels and the nodes disagree"
        )
        shares = (self.density, self.core, abs(self.likeness), 1 / max(self.seat, 0.5))
        require(all(0 <= share <= 1 for share in shares), "a setting is out of range")

    @property
    def nodes(self) -> int:
        return self.degrees.size

    def draw(self, generator: np.random.Generator) -> Adjacency:
        graph = Adjacency.empty(self.nodes)
        if self.density:
            graph = circles(
                self.degrees, self._homes(generator), self.density, self.seat, self.core, generator
            )
        partitions = [part for part in (self.groups, self.attribute) if part]
        return wire(graph, self.degrees, partitions, self.likeness, generator)

    def _homes(self, generator: np.random.Generator) -> Places:
        """Circles keep to a community, and to a value of the attribute as often as edges do."""
        homes = self.groups.labels if self.groups else np.zeros(self.degrees.size, np.int64)
        if not self.attribute:
            return homes
        loyal = generator.random(homes.size) < self.attribute.loyalty() / max(self.density, self.core)
        return homes * (self.attribute.count + 1) + loyal * (self.attribute.labels + 1)


def fitted(shape: Shape, wanted: Targets, seed: int) -> Shape:
    """Draw, compare and adjust a few times. With this seed, the result draws the trial that came closest."""
    degrees = shape.degrees
    eligible, top = max(float(np.mean(degrees > 1)), 1e-9), max(float(degrees.max()), 2)
    density = float(np.clip((max(wanted.clustering, 0) / eligible) ** (1 / 3), 0.01, _DENSEST))
    shape = replace(shape, density=density, seat=min(max(2 * end_moments(degrees)[0], 2), top))
    best, least = shape, math.inf
    for _ in range(min(2 + 2 * _TRIED_EDGES // max(degrees.sum(), 1), _TRIALS)):
        graph = shape.draw(np.random.default_rng(seed))
        found = Targets(float(graph.clustering().mean()), graph.triangles_at.sum() / 3, graph.assortativity())
        short = (max(wanted.triangles, 0) + 10) / (found.triangles + 10)
        error = (
            abs(found.clustering - wanted.clustering)
            + abs(found.assortativity - wanted.assortativity)
            + abs(math.log(short)) / 2
        )
        if error < least:
            best, least = shape, error
        shape = _adjusted(shape, found, wanted, short, top)
    return best


def _adjusted(shape: Shape, found: Targets, wanted: Targets, short: float, top: float) -> Shape:
    """`short` is the wanted triangles over the found ones. They grow with a circle's density cubed."""
    denser = ((max(wanted.clustering, 0) + 1e-3) / (found.clustering + 1e-3)) ** (1 / 3)
    density = float(np.clip(shape.density * denser, 0.01, _DENSEST))
    seat, core = shape.seat, shape.core
    if core > shape.density or (short > 1 and seat >= top):
        core = min(max(core, shape.density) * short ** (1 / 3), _DENSEST)
    else:
        short /= (density / shape.density) ** 3
        seat, core = float(np.clip(seat * min(short, 4) ** 1.5, 2, top)), 0
    likeness = float(np.clip(shape.likeness + 2 * (wanted.assortativity - found.assortativity), -0.95, 0.95))
    return replace(shape, density=density, seat=seat, core=core, likeness=likeness)
