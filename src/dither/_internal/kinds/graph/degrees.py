"""From noisy counts of edge ends to a degree for each node. All of it is post-processing."""

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Noisy
from dither._internal.kinds.graph.adjacency import Places

MAX_EDGES = 20_000_000

_GROWTH = 0.2  # a band's width, as a share of its level
_NOISE = 0.03  # that a band may have, as a share of the nodes
_CLEAR = 20  # the nodes must be so many deviations, or no noisy degree can stand out


def band_levels(top: int, nodes: int, deviation: float) -> Places:
    """From 0 to `top`. A band's count over its width is the nodes that reach it, so wider bands have less noise."""
    least, levels = max(min(deviation / (_NOISE * nodes), top / 4), 1), [0]
    while levels[-1] < top:
        levels.append(min(levels[-1] + round(max(least, _GROWTH * levels[-1])), top))
    return np.array(levels)


def descending_degrees(bands: Noisy, levels: Places, nodes: int) -> Places:
    """A degree sequence whose bands are near the noisy ones."""
    from scipy.optimize import isotonic_regression

    # Most bands are above every degree. They end where the counts stop standing out from the noise.
    used = int(np.argmax(np.append(0, np.cumsum(bands.values - bands.deviation / 2))))
    if not used:
        return np.zeros(nodes, np.int64)
    counts, widths = bands.values[:used], np.diff(levels)[:used]
    reaching = np.clip(
        isotonic_regression(counts / widths, weights=widths**2.0, increasing=False).x, 0, nodes
    )
    middles = levels[:used] + (widths + 1) / 2
    curve = np.exp(np.interp(np.arange(1, levels[used] + 1), middles, np.log(reaching + 1))) - 1
    band = np.repeat(np.arange(used), widths)
    curve *= (reaching * widths / np.maximum(np.bincount(band, curve), 1e-9))[band]
    degrees = np.searchsorted(np.sort(-curve), -(np.arange(nodes) + 0.5))
    # A count that is itself mostly noise should not decide to write millions of edges.
    most = MAX_EDGES if counts.sum() > bands.margin(1e-9)[0] else nodes
    return within(degrees, most)


def assigned(descending: Places, own: Noisy, generator: np.random.Generator) -> Places:
    """The sequence, dealt to the nodes in the order of their own noisy degrees."""
    nodes = descending.size
    degrees = np.empty(nodes, np.int64)
    degrees[np.lexsort((generator.random(nodes), -own.values))] = descending
    clear = (own.values > own.margin(0.01 / nodes)) & (own.deviation * _CLEAR < nodes)
    degrees[clear] = np.minimum(np.rint(own.values[clear]), nodes - 1)
    return within(degrees, MAX_EDGES)


def within(degrees: Places, edges: int) -> Places:
    """Scaled down, if they make more than so many edges."""
    return degrees if degrees.sum() <= 2 * edges else (degrees * (2 * edges / degrees.sum())).astype(np.int64)


def end_moments(degrees: Places) -> tuple[float, float]:
    """The mean and the variance of the degree at an edge's end."""
    weights: Floats = degrees / max(degrees.sum(), 1)
    mean = float(weights @ degrees)
    return mean, float(weights @ (degrees - mean) ** 2)
