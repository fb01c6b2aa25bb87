"""Finding communities by the Louvain method, and comparing two sets of them."""

from typing import Any

import numpy as np

from dither._internal.relational.adjacency import Adjacency, Places

_SWEEPS = 30
_LEVELS = 12
_MOVING = 0.6  # of the nodes in a sweep; if all moved at once, neighbours would swap places for ever


def louvain(graph: Adjacency, generator: np.random.Generator) -> Places:
    from scipy.sparse import coo_array

    labels, weights = np.arange(graph.size), graph.matrix.astype(float).tocoo()
    if not len(graph):
        return labels
    for _ in range(_LEVELS):
        found, moved = np.unique(_settled(weights, generator), return_inverse=True)
        if found.size == moved.size:
            break
        labels = moved[labels]
        merged = coo_array((weights.data, (moved[weights.row], moved[weights.col])), (found.size, found.size))
        weights = merged.tocsr().tocoo()
    return labels


def _settled(weights: Any, generator: np.random.Generator) -> Places:
    """Move nodes to the neighbouring community that gains most modularity, until few want to move."""
    from scipy.sparse import csr_array

    size = weights.shape[0]
    labels, strengths = np.arange(size), np.bincount(weights.row, weights.data, size)
    # Each node gets a link of no weight to itself, so that staying is always on offer.
    links = np.append(weights.data * (weights.row != weights.col), np.full(size, 1e-9))
    ends = np.append(weights.row, labels), np.append(weights.col, labels)
    adjacent = csr_array((links + 1e-12, ends), (size, size))
    for _ in range(_SWEEPS):
        offers = adjacent @ csr_array((np.ones(size), labels, np.arange(size + 1)), (size, size))
        nodes = np.repeat(np.arange(size), np.diff(offers.indptr))
        volumes = np.bincount(labels, strengths, size)[offers.indices]
        volumes -= strengths[nodes] * (offers.indices == labels[nodes])
        gains = offers.data - strengths[nodes] * volumes / strengths.sum()
        best, top = labels.copy(), gains == np.maximum.reduceat(gains, offers.indptr[:-1])[nodes]
        best[nodes[top]] = offers.indices[top]
        if np.sum(best != labels) <= size / 500:
            break
        labels = np.where(generator.random(size) < _MOVING, best, labels)
    return labels


def modularity(graph: Adjacency, labels: Places) -> float:
    if not len(graph):
        return 0
    a, b = (labels[end] for end in graph.ends)
    return float(np.mean(a == b) - ((np.bincount(labels, graph.degrees) / (2 * len(graph))) ** 2).sum())


def agreement(first: Places, second: Places, generator: np.random.Generator) -> float:
    """Adjusted mutual information: 1 for the same communities, and 0 for what shuffled nodes would share."""
    alone = _entropy(first) + _entropy(second)
    shared, chance = (
        alone - _entropy(first * (second.max(initial=0) + 1) + other)
        for other in (second, generator.permutation(second))
    )
    room = alone / 2 - chance
    return (shared - chance) / room if room > 1e-9 else 0.0


def _entropy(labels: Places) -> float:
    shares = np.unique(labels, return_counts=True)[1] / max(labels.size, 1)
    return float(-(shares @ np.log(shares)))
