"""Testing whether a rule holds in nearly all rows.

Privacy. The test is one noisy marginal of the weighted records.
"""

from fractions import Fraction

import numpy as np

from dither._internal.core.bounding import Cells, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.graphical.least_squares import deviation_of

TESTED = "\0tested"

_NOISE, _STRAY = 1 / 200, 0.02  # shares of the rows
_DEAREST = 0.012  # of the budget that is left


def usual_class(records: Records, classes: int, rows: float, meter: Meter) -> int:
    """The number below `classes` that nearly all rows with such a number have in `TESTED`, or -1.

    `rows` is a noisy count of the records' weight.
    """
    most = meter.share(_DEAREST)
    needed = (meter.multiplier(most) * records.cap / (_NOISE * rows)) ** meter.norm
    amount = most * Fraction(float(np.clip(needed, 0.01, 1))).limit_denominator(1000)
    marginal = records.coded([(TESTED, Cells(np.arange(float(classes))))]).marginal((0,))
    noisy = meter.add_noise(marginal, amount, "see which columns follow from other tables")
    counts, deviation = noisy.values[:classes], deviation_of(noisy)
    others = counts.sum() - counts.max()
    is_usual = counts.max() > 12 * deviation and others < max(_STRAY * counts.max(), 3 * deviation)
    return int(counts.argmax()) if is_usual else -1
