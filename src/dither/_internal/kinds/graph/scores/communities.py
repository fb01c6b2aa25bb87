"""Finding communities by the Leiden method, and comparing two sets of them."""

import numpy as np
from graspologic_native import leiden_csr

from dither._internal.kinds.graph.adjacency import Adjacency, Places


def leiden(graph: Adjacency, generator: np.random.Generator) -> Places:
    if not len(graph):
        return np.arange(graph.size)
    matrix = graph.matrix.tocsr()
    parts = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data.astype(np.float64)
    _, found = leiden_csr(*parts, graph.size, iterations=2, seed=int(generator.integers(2**32)))
    return np.array([found[node] for node in range(graph.size)])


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
