"""Joining loose edge ends into edges, so that nodes reach their degrees and groups mix as measured."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, totals
from dither._internal.kinds.graph.adjacency import Adjacency, Places
from dither._internal.kinds.graph.attribute import MAX_LABELS
from dither._internal.postprocess.saved_model import Reals, Wholes, require

_ROUNDS = 6  # of joining the ends that made a loop or a repeat the last time
_SCALINGS = 12
_FLOOR = 0.02  # of a measured cell stays open, however many edges it has already


@dataclass(frozen=True, eq=False)
class Partition:
    """A label for each node, and the edge ends that lead from each label to each other."""

    labels: Wholes
    ends: Reals  # symmetric

    def __post_init__(self) -> None:
        square = self.ends.shape == (self.count, self.count) and self.count <= MAX_LABELS
        known = ((self.labels >= 0) & (self.labels < self.count)).all()
        require(square and known and (self.ends >= 0).all(), "a table of mixing is malformed")

    @property
    def count(self) -> int:
        return len(self.ends)

    def ends_in(self, graph: Adjacency) -> Floats:
        upper = graph.mixing(self.labels, self.count).astype(float)
        return np.asarray(upper + upper.T)

    def loyalty(self) -> float:
        """The share of ends that stay within their label, beyond those that chance would keep there."""
        shares = self.ends / max(self.ends.sum(), 1e-9)
        chance = (shares.sum(axis=0) ** 2).sum()
        return float((shares.trace() - chance) / max(1 - chance, 1e-9))


def wire(
    graph: Adjacency,
    degrees: Places,
    partitions: Sequence[Partition],
    likeness: float,
    generator: np.random.Generator,
) -> Adjacency:
    """The graph with edges added up to these degrees. `likeness` correlates the degrees of their two ends."""
    cells = np.zeros(graph.size, np.int64)
    for partition in partitions:
        cells = cells * partition.count + partition.labels
    _, member, groups = np.unique(cells, return_index=True, return_inverse=True)
    loose = np.maximum(degrees - graph.degrees, 0)
    flows = _flows(graph, totals(groups, loose), member, partitions)
    for attempt in range(_ROUNDS):
        loose = np.maximum(degrees - graph.degrees, 0)
        if loose.sum() < 2:
            break
        flows = _balanced(flows, totals(groups, loose))
        a, b = _pairs(loose, degrees, groups, flows, likeness / (1 + attempt), generator)
        graph = graph.joined(Adjacency.of(graph.size, a, b))
    return graph


def _flows(graph: Adjacency, volumes: Floats, member: Places, partitions: Sequence[Partition]) -> Floats:
    """Loose ends between each two groups, by proportional fitting to what every partition still lacks."""
    flows = np.outer(volumes, volumes) / max(volumes.sum(), 1)
    margins = [
        (part.labels[member], np.maximum(part.ends - part.ends_in(graph), _FLOOR * part.ends))
        for part in partitions
    ]
    for _ in range(_SCALINGS):
        for labels, wanted in margins:
            cells = labels[:, None] * len(wanted) + labels
            found = np.bincount(cells.ravel(), flows.ravel(), wanted.size)
            flows = flows * ((wanted.ravel() + 1e-6) / (found + 1e-6))[cells]
        flows = _balanced(flows, volumes)
    return flows


def _balanced(flows: Floats, volumes: Floats) -> Floats:
    """Scaled alike in rows and columns, until each group has about its volume."""
    flows, scales = flows + 1e-9, np.ones(volumes.size)
    for _ in range(4 * _SCALINGS):
        scales = np.sqrt(scales * volumes / np.maximum(flows @ scales, 1e-12))
    return flows * np.outer(scales, scales)


def _pairs(
    loose: Places,
    degrees: Places,
    groups: Places,
    flows: Floats,
    likeness: float,
    generator: np.random.Generator,
) -> tuple[Places, Places]:
    """Lay out edges between groups, and deal each group's loose ends to its places. An unfilled place is -1."""
    count = len(flows)
    counts = np.floor(flows / 2 + generator.random(flows.shape)).astype(np.int64)
    places = np.concatenate(np.divmod(np.repeat(np.arange(count * count), counts.ravel()), count))
    ends = np.repeat(np.arange(loose.size), loose)
    filled = np.minimum(np.bincount(places, minlength=count), np.bincount(groups[ends], minlength=count))
    first, other = generator.standard_normal((2, places.size // 2))
    heights = np.concatenate([first, likeness * first + np.sqrt(1 - likeness**2) * other])
    ends = ends[_lined_up(groups[ends], degrees[ends] + generator.random(ends.size), filled, generator)]
    dealt = np.full(places.size, -1)
    dealt[_lined_up(places, heights, filled, generator)] = ends
    return dealt[: first.size], dealt[first.size :]


def _lined_up(
    groups: Places, heights: Floats, kept: Places, generator: np.random.Generator
) -> NDArray[np.intp]:
    """So many members of each group, picked at random, in order of group and then of height."""
    order = np.argsort(groups * (np.abs(heights).max(initial=0) * 2 + 1) + heights)
    sizes = np.bincount(groups, minlength=kept.size)
    starts = np.cumsum(sizes) - sizes
    dropped = [
        starts[group] + generator.choice(sizes[group], sizes[group] - kept[group], replace=False)
        for group in np.flatnonzero(sizes > kept)
    ]
    return np.delete(order, np.concatenate(dropped)) if dropped else order
