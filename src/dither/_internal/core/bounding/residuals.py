"""The residual of a table: what is left of it once its mean along every axis is taken out."""

import math
from collections.abc import Sequence

from dither._internal.core.mechanisms import Bounded

_FINE = 1 << 20  # the least sensitivity, in grid points, so that rounding it up costs next to nothing


def residual(tables: Bounded, shape: Sequence[int]) -> Bounded:
    """Of each of one or more tables of this shape, which together have a bound in L1.

    Privacy. Along an axis of n cells, the integer matrix n I - 1 1' is applied. Each of its columns has the squared
    length n (n - 1), so each column of the whole map has the product of those. A change of L1 length d is a sum of
    d columns with signs, and so becomes one of L2 length at most d times a column's.
    """
    assert tables.norm == 1 and min(shape, default=2) > 1
    squared = tables.sensitivity**2 * math.prod(n * (n - 1) for n in shape)
    finer = -(-_FINE // math.isqrt(squared))
    values = tables._values.reshape(-1, *shape).astype(object) * finer  # Python's integers cannot overflow
    for axis, n in enumerate(shape, start=1):
        values = n * values - values.sum(axis=axis, keepdims=True)
    sensitivity = math.isqrt(squared * finer**2 - 1) + 1
    return Bounded(values.ravel(), sensitivity, 2, tables.step / (finer * math.prod(shape)))
