"""Noisy counts of the edges between labels, made fit to draw from. All of it is post-processing."""

import numpy as np

from dither._internal.core.mechanisms import Noisy
from dither._internal.kinds.graph.adjacency import Places
from dither._internal.kinds.graph.stub_matching import Partition
from dither._internal.postprocess.shrinkage import scaled_to, shrunk


def denoised(noisy: Noisy, labels: Places, count: int, degrees: Places) -> Partition:
    """Each cell moves towards what its labels' volumes predict, as far as noise outweighs the cells' spread."""
    rows, columns = np.triu_indices(count)
    volumes = np.bincount(labels, degrees, count)
    chance = volumes[rows] * volumes[columns] / max(volumes.sum(), 1) / (1 + (rows == columns))
    edges = np.zeros((count, count))
    for cells in (rows == columns, rows != columns):
        seen = noisy.values[cells]
        edges[rows[cells], columns[cells]] = shrunk(seen, scaled_to(seen, chance[cells]), noisy.deviation[0])
    edges[rows, columns] += 0.01 * chance
    ends = edges + edges.T
    return Partition(labels, ends * (volumes.sum() / max(ends.sum(), 1e-9)))


def with_share_within(share: float, labels: Places, count: int, degrees: Places) -> Partition:
    """That share of the edges stays within a label, and the rest fall between labels by chance."""
    volumes = np.bincount(labels, degrees, count).astype(float)
    between = np.outer(volumes, volumes) * (1 - np.eye(count))
    between *= volumes.sum() / max(between.sum(), 1e-9)
    return Partition(labels, share * np.diag(volumes) + (1 - share) * between)
