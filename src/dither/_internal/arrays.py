"""Names for NumPy arrays, and small operations on them that see no difference between private and public values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.integer[Any]]


def totals(index: Indices, amounts: Any, size: int = 0) -> Floats:
    """Sums by index. `bincount` adds strictly in order, so a sum depends on its own terms alone."""
    return np.bincount(index, amounts, size).astype(np.float64, copy=False)


def run_starts(*columns: NDArray[Any]) -> NDArray[np.bool_]:
    """True where any column differs from the row before."""
    first = np.zeros(columns[0].size, np.bool_)
    first[:1] = True
    for column in columns:
        first[1:] |= column[1:] != column[:-1]
    return first


def tally(codes: Sequence[Indices], shape: Sequence[int], weights: Floats | None = None) -> Floats:
    """Rows by cell, flattened."""
    cell = codes[0].astype(np.intp)
    for column, size in zip(codes[1:], shape[1:], strict=True):
        cell *= size
        cell += column
    return totals(cell, weights, math.prod(shape))


Integers = NDArray[Any]
"""An int64 array, or an object array of Python integers where int64 could overflow."""
