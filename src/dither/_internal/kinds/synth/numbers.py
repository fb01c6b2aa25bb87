"""Columns of numbers and times as doubles, as `Records` holds them, and back."""

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.files import Column, column_of
from dither._internal.spec import ColumnSpec, as_number

_UNITS = {"date": "datetime64[D]", "timestamp": "datetime64[s]"}


def ends_of(declared: ColumnSpec) -> tuple[float, float]:
    low, high = (float(as_number(end)) for end in declared.bounds or (-np.inf, np.inf))
    return low, high


def in_steps(counts: Floats, step: float) -> Floats:
    """So many steps, as the nearest doubles: three steps of 0.1 are 0.3, and not 0.30000000000000004."""
    return np.asarray(counts * step if step >= 1 else counts / np.rint(1 / step), np.float64)


def as_doubles(column: Column) -> Floats:
    """Dates are days, timestamps are seconds, any text is 0, and a missing value is NaN."""
    data = column.data
    if data.dtype == object:
        data = np.zeros(data.size)
    elif data.dtype.kind == "M" and data.dtype != _UNITS["date"]:
        data = data.astype(_UNITS["timestamp"])
    return np.where(np.ma.getmaskarray(column), np.nan, data.astype(np.float64))


def as_column(values: Floats, declared: ColumnSpec) -> Column:
    """Within the declared bounds. A value that is not among the declared ones is missing."""
    missing = np.isnan(values)
    values = np.clip(np.nan_to_num(values), *ends_of(declared))
    if declared.values:
        missing |= ~np.isin(values, [as_number(value) for value in declared.values])
    if declared.type == "number":
        return column_of(values + 0.0, declared.type, missing)
    whole = np.clip(values, -(2.0**63), np.nextafter(2.0**63, 0)).astype(np.int64)
    return column_of(whole.astype(_UNITS.get(declared.type, "int64")), declared.type, missing)
