"""Drawing from rows of weights."""

import numpy as np

from dither._internal.arrays import Floats, Indices


def normalised(weights: Floats) -> Floats:
    """Each row adds up to 1, unless it has nothing."""
    return np.asarray(weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300))


def pick(weights: Floats, ranks: Floats) -> Indices:
    """A column for each row, at that row's rank from 0 up to 1. A row with nothing gives the first."""
    running = np.cumsum(weights, axis=1)
    return np.asarray(np.argmax(running > ranks[:, None] * running[:, -1:], axis=1))


def spread(groups: Indices, generator: np.random.Generator) -> Floats:
    """Random ranks that are evenly spread within each group, so that drawing adds little noise of its own."""
    order = np.lexsort((generator.random(groups.size), groups))
    _, first, group, sizes = np.unique(
        groups[order], return_index=True, return_inverse=True, return_counts=True
    )
    ranks = np.empty(groups.size)
    turns = np.arange(groups.size) - first[group]
    ranks[order] = (turns + generator.random(first.size)[group]) / sizes[group]
    return ranks
