"""The public edges from which a search for a column's bins starts, and how an interval is cut further."""

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding.formulas import DAY
from dither._internal.postprocess.magnitudes import MAGNITUDES
from dither._internal.spec import ColumnSpec, as_number
from dither._internal.spec.columns import TEMPORAL

SMALL_CODES = np.arange(-9.0, 13)
"""Whole numbers that are often codes or points of a scale."""

COMMON_CODES = np.arange(-1.0, 6)
"""Those of them that are always counted by themselves."""

SENTINELS = np.array([-9999.0, -999, -99, 99, 999, 9999, 99_999])
"""Whole numbers that often stand for "none" or "not known"."""

WHOLE_ENDS, REAL_ENDS = np.array([-1.0, 0, 12, 23, 24, 31, 59, 100]), np.array([0.0, 1, 100])
"""Edges at which many columns end: those of counts, months, hours, days, minutes, shares and percentages."""

_CALENDAR = (-719_163, 2_932_896)  # the years 1 to 9999, in days since 1970
_YEAR = 365.25


def first_edges(column: ColumnSpec, signal: float) -> Floats:
    """`signal` is rows over noise. With less of it the grid is coarser, so that its bins still stand out."""
    whole = column.type != "number"
    coarseness = 1 if signal > 120 else 2 if signal > 25 else 4
    if column.bounds:
        low, high = (float(as_number(end)) for end in column.bounds)
        edges = np.linspace(low - whole, high, int(np.clip(signal / 4, 4, 32)) + 1)
    elif column.type in TEMPORAL:
        years = np.concatenate([np.arange(1900, 2100, 4 * coarseness), np.arange(100, 10_000, 100)])
        days = np.append(np.floor((years - 1970) * _YEAR), _CALENDAR)
        edges = (days + 1) * DAY - 1 if column.type == "timestamp" else days
    else:
        positive = MAGNITUDES[::coarseness]
        edges = np.concatenate([-positive[::-1], positive, WHOLE_ENDS if whole else REAL_ENDS])
        if whole:
            codes = np.concatenate([SMALL_CODES, SENTINELS])
            edges = np.concatenate([edges, codes, codes - 1])
    return np.unique(np.floor(edges) if whole else edges)


def spans_magnitudes(low: float, high: float) -> bool:
    """Whether one end is several times the other, so that equal parts of it are unlikely to be equally full."""
    near, far = sorted((abs(low), abs(high)))
    return low * high > 0 and far > 2.5 * near


def cut(low: float, high: float, pieces: int, by_magnitude: bool) -> Floats:
    """The upper edge of each piece."""
    space = np.geomspace if by_magnitude and spans_magnitudes(low, high) else np.linspace
    return np.append(space(low, high, pieces + 1)[1:-1], high)
