"""The scale of a linear model's target that is nearly always one value, as rainfall is nearly always 0.

The other values are too scattered to show in a fine histogram, yet they alone decide the weights.

Privacy. One more marginal of the weighted records is measured, in cells that follow from earlier noisy counts.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dither._internal.binning.leaves import Leaves
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.kinds.fit.encoding import Number

_USUAL = 0.7  # of the rows, in one leaf
_SHARE = 0.1  # of the budget
_RATIO, _BINS = 4.0, 40  # on each side of the usual value
_CLEAR, _FAINT = 1e-4, 0.02  # chances that noise passes for units: in any bin, and next to one that is clear


class Scaled(NamedTuple):
    target: Number
    # In spreads, how far its rarer values lie. It is 0 with no usual value, and None if noise hides them.
    reach: float | None


def scaled_target(target: Number, leaves: Leaves, records: Records, meter: Meter) -> Scaled:
    listed, edges, top = leaves.cells.listed, leaves.cells.edges, int(np.argmax(leaves.mass[:-2]))
    if leaves.mass[top] <= _USUAL * leaves.mass.sum():
        return Scaled(target, 0)
    low, usual = (listed[top],) * 2 if top < listed.size else edges[top - listed.size : top - listed.size + 2]
    if target.column.type != "number" and usual - low <= 1:
        nearest = 1 / _RATIO
    else:
        nearest = max(usual - low, 1e-6 * max(abs(usual), 1))
    distances = nearest * _RATIO ** np.arange(_BINS + 1)
    offsets = np.concatenate([-distances[::-1], distances])
    if not np.isfinite(distances[-1] ** 2):  # a sentinel such as 1e300, beside which nothing has a scale
        return Scaled(target, 0)
    marginal = records.coded([(target.name, Cells(np.zeros(0), usual + offsets))]).marginal((0,))
    noisy = meter.add_noise(marginal, meter.share(_SHARE), "see how far the target's rarer values lie")
    counts = noisy.values[: offsets.size - 1]
    clear = counts > noisy.margin(_CLEAR)[0]
    clear[_BINS] = False
    if not clear.any():
        return Scaled(target, None)
    seen = clear | ((np.convolve(clear, [1, 1, 1], "same") > 0) & (counts > noisy.margin(_FAINT)[0]))
    seen[_BINS] = True
    middles = np.sign(offsets[1:] + offsets[:-1]) * np.sqrt(np.abs(offsets[1:] * offsets[:-1]))
    shares = np.where(seen, np.maximum(counts, 1), 0) / np.maximum(counts, 1)[seen].sum()
    mean = float(shares @ middles)
    spread = float(np.sqrt(shares @ (middles - mean) ** 2))
    farthest = float(np.abs(middles[seen]).max() * np.sqrt(_RATIO))
    return Scaled(replace(target, centre=float(usual) + mean, spread=spread), farthest / spread)
