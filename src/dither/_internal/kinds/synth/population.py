"""The population that a weighted copy stands for, and the weights that say so.

Privacy. The total is read off noisy numbers of units by the size of their summed weights. Each unit has one vote there,
shared between two classes (`Vectors.by_size`). The rest is post-processing.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from dither._internal.binning.weights import WeightCap
from dither._internal.core.bounding import Records
from dither._internal.core.mechanisms import Meter
from dither._internal.files import Table, column_of
from dither._internal.postprocess import size_classes
from dither._internal.postprocess.saved_model import Stored

_SHARE = 0.06
_USUAL_TAIL = (
    3  # the Pareto index of survey weights, which are mostly trimmed; the interval allows for heavier tails
)
_CLASSES = 2.0 ** np.arange(-2, 22)  # as multiples of the cap on weights


class Population(Stored):
    column: str
    whole: bool  # whether the real weights are integers
    total: float | None = Field(gt=0)  # None if noise hid it

    def weights(self, rows: int, share: float = 1) -> Table:
        """Equal weights that add up to this share of the total. Whole ones are used while none is 0."""
        total = (self.total or 0) * share
        if self.whole and (rows <= total < 2**53 or not total):
            each, spare = divmod(round(total), rows)
            column = column_of(each + (np.arange(rows) < spare), "integer", np.full(rows, not total))
            return Table((self.column,), ("integer",), (column,))
        column = column_of(np.full(rows, total / rows), "number", np.full(rows, not total))
        return Table((self.column,), ("number",), (column,))


@dataclass(frozen=True)
class Total:
    """A sum of weights, with a 95% interval."""

    value: float
    low: float
    high: float  # infinite if the heaviest units could weigh anything


def measure_total(records: Records, meter: Meter, cap: WeightCap) -> Total | None:
    """The sum of all weights, with no cap. None if noise hides it."""
    if cap.heaviest is None:
        return None
    sizes = cap.cap * _CLASSES
    classes = records.total_weights().by_size(np.ones(1), sizes, 1, signed=False)
    noisy = meter.add_noise(classes, meter.share(_SHARE), "add up the weights")
    layers = size_classes.Layers.of(noisy, sizes, signed=False)
    value = float(size_classes.corrected(replace(layers, heavy=_USUAL_TAIL), np.ones(1)).values[0])
    if not 0 < value < math.inf:
        return None
    cautious = size_classes.corrected(layers, np.ones(1))
    below, above = cautious.reach(0.05)
    low, high = float((cautious.values - below)[0]), float((cautious.values + above)[0])
    return Total(value, min(max(low, 0), value), max(high, value))
