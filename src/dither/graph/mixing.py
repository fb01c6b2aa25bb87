"""Noisy counts of the edges between labels, made fit to draw from. All of it is post-processing."""

import numpy as np

from dither.graph.wiring import Partition
from dither.mechanisms import Noisy
from dither.relational import Floats
from dither.relational.adjacency import Places


def denoised(noisy: Noisy, labels: Places, count: int, degrees: Places) -> Partition:
    """Each cell moves towards what its labels' volumes predict, as far as its noise outweighs the cells' spread.

    Clipping at zero alone would fill the many empty cells with noise, and wash the structure out.
    """
    rows, columns = np.triu_indices(count)
    volumes = np.bincount(labels, degrees, count)
    chance = volumes[rows] * volumes[columns] / max(volumes.sum(), 1) / (1 + (rows == columns))
    edges, noise = np.zeros((count, count)), float(noisy.deviation[0]) ** 2
    for cells in (rows == columns, rows != columns):
        edges[rows[cells], columns[cells]] = _shrunk(noisy.values[cells], chance[cells], noise)
    ends = edges + edges.T
    return Partition(labels, ends * (volumes.sum() / max(ends.sum(), 1e-9)))


def _shrunk(seen: Floats, chance: Floats, noise: float) -> Floats:
    expected = chance * max(seen @ chance, 0) / max(chance @ chance, 1e-9)
    spread = expected * max(((seen - expected) ** 2 - noise).sum(), 0) / max(expected.sum(), 1e-9)
    trust = np.where(
        np.abs(seen - expected) > 4 * np.sqrt(noise), 1, spread / np.maximum(spread + noise, 1e-9)
    )
    return np.maximum(expected + trust * (seen - expected), 0.01 * chance)


def with_share_within(share: float, labels: Places, count: int, degrees: Places) -> Partition:
    """That share of the edges stays within a label, and the rest fall between labels by chance."""
    volumes = np.bincount(labels, degrees, count).astype(float)
    between = np.outer(volumes, volumes) * (1 - np.eye(count))
    between *= volumes.sum() / max(between.sum(), 1e-9)
    return Partition(labels, share * np.diag(volumes) + (1 - share) * between)
