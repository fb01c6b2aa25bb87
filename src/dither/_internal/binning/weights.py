"""Choosing the cap on survey weights.

Noise grows with the heaviest weight that a row may have, and a survey's weights have a long tail. A low cap leaves
little noise, but makes the result more like the unweighted sample. The choice balances the two.

Privacy. In the histogram of weights each unit has one vote. The cap is post-processing of that, and a poor choice
costs accuracy and never privacy.
"""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Records
from dither._internal.core.mechanisms import Meter
from dither._internal.postprocess import magnitudes
from dither._internal.postprocess.magnitudes import MAGNITUDES
from dither._internal.spec import ColumnSpec

_SHARES = (0.02, 0.1)  # of the budget; the second is spent only if the first shows nothing
_CELLS = 20  # in a typical marginal
_SHOWING = 0.3  # of the weight that a cap moves between rows, the part that shows in a marginal


@dataclass(frozen=True)
class WeightCap:
    cap: float
    edges: Floats  # the upper ends of bins of weight
    counts: Floats  # noisy units in each bin; all zero if there were too few to see


def choose_weight_cap(records: Records, meter: Meter, column: ColumnSpec, columns: int) -> WeightCap:
    """The cap for `Records.weighted`, in a plan that goes on to measure so many columns.

    If noise hides the weights, the cap is so low that all rows count alike.
    """
    edges = _edges(column)
    histogram = records.weight_histogram(edges)
    for share in _SHARES:
        noisy = meter.add_noise(histogram, meter.share(share), "see how heavy the weights are")
        counts = magnitudes.occupied(noisy)
        if counts.any():
            break
    else:
        return WeightCap(float(edges[0]), edges, counts)
    weights = np.append(edges[0], (edges[:-1] + edges[1:]) / 2)
    capped = np.minimum(weights, edges[:, None]) * counts  # the weight in each bin, under each cap
    shares = capped / capped.sum(axis=1, keepdims=True)
    moved = np.abs(shares - shares[-1]).sum(axis=1) / 2
    noise = _CELLS * meter.multiplier(meter.share(1 / (3 * columns))) * edges / capped.sum(axis=1)
    error = noise + _SHOWING * moved
    # All caps below the lightest weight are equally good. The highest of them is nearest to the true scale.
    best = np.flatnonzero(error <= error.min() * (1 + 1e-9))[-1]
    return WeightCap(float(edges[best]), edges, counts)


def _edges(column: ColumnSpec) -> Floats:
    """Declared bounds leave fewer bins in which noise could pass for weights, and offer one more cap."""
    edges = MAGNITUDES[MAGNITUDES >= 1] if column.type == "integer" else MAGNITUDES
    if not column.bounds:
        return edges
    low, high = np.clip(np.array(column.bounds, np.float64), edges[0], edges[-1])
    return np.unique([low, *edges[(edges > low) & (edges < high)], high])
