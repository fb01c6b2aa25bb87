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
_CLEAR = 2.5  # deviations
_CELLS = 12  # deviations of noise by which a typical marginal is off in all
_SHOWING = 0.5  # of the weight that a cap moves between rows, the part that shows in a marginal


@dataclass(frozen=True)
class WeightCap:
    cap: float
    heaviest: float | None  # of the weights that could be seen; None if noise hid them all
    moved: float  # the share of all weight that the cap gives to the wrong rows, which bounds the bias of a share


def choose_weight_cap(records: Records, meter: Meter, column: ColumnSpec, columns: int) -> WeightCap:
    """The cap for `Records.weighted`, in a plan that goes on to measure so many columns.

    If noise hides the weights, the cap is so low that all rows count alike.
    """
    edges = weight_edges(column)
    histogram = records.weight_histogram(edges)
    for share in _SHARES:
        noisy = meter.add_noise(histogram, meter.share(share), "see how heavy the weights are")
        counts = magnitudes.occupied(noisy)
        counts[counts < _CLEAR * noisy.deviation] = 0  # noise in a heavy bin would pass for much weight
        if counts.any():
            break
    else:
        return WeightCap(float(edges[0]), None, 1)
    weights = np.append(edges[0], (edges[:-1] + edges[1:]) / 2)
    capped = np.minimum(weights, edges[:, None]) * counts  # the weight in each bin, under each cap
    shares = capped / capped.sum(axis=1, keepdims=True)
    moved = np.abs(shares - shares[-1]).sum(axis=1) / 2
    noise = _CELLS * meter.multiplier(meter.share(1 / (3 * columns))) * edges / capped.sum(axis=1)
    error = noise + _SHOWING * moved
    # All caps below the lightest weight are equally good. The highest of them is nearest to the true scale.
    best = np.flatnonzero(error <= error.min() * (1 + 1e-9))[-1]
    return WeightCap(float(edges[best]), float(edges[counts > 0][-1]), float(moved[best]))


def weight_edges(column: ColumnSpec) -> Floats:
    """The upper ends of bins. Declared bounds leave fewer in which noise could pass for weights."""
    edges = MAGNITUDES[MAGNITUDES >= 1] if column.type == "integer" else MAGNITUDES
    if not column.bounds:
        return edges
    low, high = np.clip(np.array(column.bounds, np.float64), edges[0], edges[-1])
    return np.unique([low, *edges[(edges > low) & (edges < high)], high])
