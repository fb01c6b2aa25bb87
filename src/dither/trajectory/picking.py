"""Drawing from rows of weights."""

import numpy as np

from dither.relational import Floats, Indices


def normalised(weights: Floats) -> Floats:
    """Each row adds up to 1, unless it has nothing."""
    return np.divide(weights, np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300))


def pick(weights: Floats, generator: np.random.Generator) -> Indices:
    """A column for each row. A row with nothing gives the first."""
    running = np.cumsum(weights, axis=1)
    return np.argmax(running > generator.random((len(weights), 1)) * running[:, -1:], axis=1)
