"""Sums of real values that do not depend on row order and cannot overflow."""

import math

LARGEST = 1e18
"""Without declared bounds, larger values count as this, and values are rounded to nine decimal places."""


def clamped(value: str, low: float = -LARGEST, high: float = LARGEST) -> str:
    """`least` and `greatest` skip NULL, and so would turn it into a bound."""
    return f"CASE WHEN {value} NOTNULL THEN greatest({low!r}::DOUBLE, least({high!r}::DOUBLE, {value})) END"


def exact_sum(value: str, magnitude: float | None = None, condition: str = "") -> str:
    """SQL for the sum of finite doubles, each first put on a decimal fixed-point grid.

    A term is at most 1e27 grid points, so the 128-bit total has room for 1e11 rows.
    """
    limit = magnitude or LARGEST
    scale = 10.0 ** (15 - math.ceil(math.log10(max(limit, 1e-100))) if magnitude else 9)
    points = f"CAST(({clamped(value, -limit, limit)}) * {scale!r}::DOUBLE AS HUGEINT)"
    return f"(CAST(sum({points}){condition} AS DOUBLE) / {scale!r}::DOUBLE)"
