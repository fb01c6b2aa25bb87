"""Sums of real values that do not depend on row order and cannot overflow."""

import math

import numpy as np
from numpy.typing import NDArray

LARGEST = 1e18
"""Without declared bounds, larger values count as this."""


def clamped(value: str, low: float = -LARGEST, high: float = LARGEST) -> str:
    """`least` and `greatest` skip NULL, and so would turn it into a bound."""
    return f"CASE WHEN {value} NOTNULL THEN greatest({low!r}::DOUBLE, least({high!r}::DOUBLE, {value})) END"


def exact_sum(value: str, condition: str = "") -> str:
    """SQL for the sum of finite doubles, each first rounded to nine decimal places.

    A term is at most 1e27 grid points, so the 128-bit total has room for 1e11 rows.
    """
    points = f"CAST(({clamped(value)}) * 1e9::DOUBLE AS HUGEINT)"
    return f"(CAST(sum({points}){condition} AS DOUBLE) / 1e9::DOUBLE)"


def exact_sums(
    values: NDArray[np.float64], starts: NDArray[np.intp], magnitude: float | None
) -> NDArray[np.float64]:
    """Sums of the runs that begin at `starts`, of values no larger than `magnitude`.

    Each value is cut into four 30-bit integer digits, a grid of 2^-120 of the magnitude, and digits are summed
    as integers with room for 2^33 rows.
    """
    worth = 2.0 ** math.ceil(math.log2(max(magnitude or LARGEST, 1e-200)))
    rest, sums = values / worth, np.zeros(starts.size)
    lasts = np.append(starts, values.size)[1:] - 1
    for _ in range(4):
        rest, worth = rest * 2.0**30, worth / 2.0**30
        digits = rest.astype(np.int64)
        rest -= digits
        sums += np.diff(np.cumsum(digits).take(lasts), prepend=0) * worth
    return sums
