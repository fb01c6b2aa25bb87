"""Sums without clipping, for per-record DP by unit splitting.

Privacy. Take a unit whose values have absolute sum at most k thresholds. Its amounts are cut towards zero onto a
grid, so they move the sums by at most k times the declared sensitivity, in L1 and so in L2. Gaussian noise that costs
rho for one sensitivity then costs k^2 rho, just as if the unit were k pieces. No piece needs to be made.
"""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import totals
from dither._internal.core.bounding import Vectors
from dither._internal.core.mechanisms import Bounded
from dither._internal.core.ownership import PrivateData
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.errors import ReleaseError
from dither._internal.spec import ProjectSpec

_BITS = 32  # of grid in a threshold, so that what is cut off a billion units stays below one threshold
_DIGIT = 2**20
_MOST = 1e280  # grid points in one amount, so that any sum still fits a float


@dataclass(frozen=True, eq=False, kw_only=True)
class Split(Bounded):
    """Sums that a unit of k pieces moves by at most k times `sensitivity`."""

    _vectors: Vectors = field(repr=False)
    threshold: float

    def _reading(self) -> NDArray[Any]:
        """The sums, and last the number of pieces."""
        pieces = self._vectors._total(partial(_pieces, threshold=self.threshold))
        return np.array([*self._values, *pieces], object)

    def _moved(self, before: NDArray[Any], after: NDArray[Any]) -> float:
        return super()._moved(before[:-1], after[:-1]) / max(abs(int(after[-1] - before[-1])), 1)


def split_sums(vectors: Vectors, threshold: float) -> Split:
    """Amounts are added digit by digit into Python integers, so sums are exact at any size and in any order.

    The sensitivity has one point to spare for each piece, which covers the rounding of a unit's own amounts.
    """
    step = 2.0 ** (math.frexp(threshold)[1] - 1 - _BITS)
    total = vectors._total(partial(_points, step=step))
    return Split(total, math.ceil(threshold / step) + 1, 1, step, _vectors=vectors, threshold=threshold)


def _points(vectors: Vectors, step: float) -> NDArray[Any]:
    total = np.zeros(vectors.size, object)
    for block in vectors._blocks():
        rest, worth = np.trunc(np.clip(block.amount / step, -_MOST, _MOST)), 1
        while rest.any():
            digits = np.fmod(rest, _DIGIT)
            total += totals(block.index, digits, vectors.size).astype(np.int64).astype(object) * worth
            rest, worth = (rest - digits) / _DIGIT, worth * _DIGIT
    return total


def _pieces(vectors: Vectors, threshold: float) -> NDArray[Any]:
    sizes = (size for block in vectors._blocks() for size in block.norms(1).tolist())
    return np.array([sum(math.ceil(size / threshold) for size in sizes)], object)


@dataclass(frozen=True)
class Lookup:
    """A join to a public table, which repeats no private row as long as its key is unique."""

    table: str
    key: tuple[str, ...]

    def repeats(self, spec: ProjectSpec) -> str:
        """SQL that gives a row if the key is not unique."""
        fields = [column_sql(spec.tables[self.table], name) for name in self.key]
        return f"""
            SELECT true AS repeated FROM {table_sql(self.table)} WHERE {" AND ".join(f"{f} NOTNULL" for f in fields)}
            GROUP BY {", ".join(fields)} HAVING count(*) > 1 LIMIT 1
        """

    def confirm(self, data: PrivateData) -> None:
        """The public file may have changed since the plan was made."""
        if data._public.execute(self.repeats(data.spec)).fetchall():
            raise ReleaseError(
                f"{self.table} has changed since the plan was made, and now repeats a key. Nothing was measured, "
                "but the charge stays. Correct the file."
            )
