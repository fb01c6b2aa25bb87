"""Dividing a budget between levels and kinds of table, for the least expected error. All of it is public.

Errors are those of the least-squares estimate on a tree in which the areas of a level have equally many children.
Non-negativity is left out of account; where counts are small, it lowers the error.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Norm

Columns = tuple[int, ...]
"""The columns that a table is broken down by: none for a total, one for a marginal, or all for the detail."""

_IMPORTANCE = np.array([0.25, 0.15, 0.6])  # of totals, marginals and detail
_PORTIONS = (0, 0.1, 0.15, 0.2, 0.25, 0.3)  # of a level's share, that totals or marginals might get
_EVEN = 0.1  # of the budget is spread evenly, so that every level is measured


@dataclass(frozen=True)
class Design:
    sizes: Sequence[int]  # the number of areas at each level
    shape: Sequence[int]  # the number of categories in each column
    norm: Norm  # 1 for Laplace noise, 2 for Gaussian
    exact: int = 0  # how many levels, from the top, have invariant totals
    given: Sequence[float] | None = None  # the levels' shares, if the user chose them

    @cached_property
    def shares(self) -> list[dict[Columns, float]]:
        """For each level, the share of the whole budget that each of its tables gets."""
        levels = self._best_levels() if self.given is None else np.array(self.given)
        mixes = itertools.product(*(_PORTIONS if len(self.shape) > n else (0,) for n in (0, 1)))
        return min((self._divided(levels, *mix) for mix in mixes), key=self._score)

    @property
    def errors(self) -> Floats:
        """By level, the deviation of a total, a marginal and a cell, where the whole budget would buy 1."""
        return np.sqrt(self._variances(self.shares))

    @property
    def error(self) -> float:
        """One figure by which designs compare, in the same unit."""
        return math.exp(self._score(self.shares) / 2)

    def _best_levels(self) -> Floats:
        from scipy.optimize import minimize

        def spread(free: Floats) -> Floats:
            weights: Floats = np.exp(free)
            return _EVEN / free.size + (1 - _EVEN) * weights / float(weights.sum())

        count = len(self.sizes)
        best = minimize(
            lambda free: self._score(self._divided(spread(free), 0, 0)),
            np.linspace(0, 0.1, count),  # levels with the same areas would otherwise stay tied
            bounds=[(-8, 8)] * count,
            options={"ftol": 1e-6},
        )
        return np.round(spread(best.x), 3)

    def _divided(self, levels: Floats, totals: float, marginals: float) -> list[dict[Columns, float]]:
        columns, result = tuple(range(len(self.shape))), []
        for level, share in enumerate(levels / levels.sum()):
            parts: dict[Columns, float] = {(): totals} if totals and level >= self.exact else {}
            parts |= {(column,): marginals / len(columns) for column in columns if marginals}
            parts = {columns: 1 - sum(parts.values())} | parts
            result.append({table: float(share * part) for table, part in parts.items()})
        return result

    def _score(self, shares: Sequence[dict[Columns, float]]) -> float:
        """Each kind of table counts by its squared error over all levels, and relative to itself."""
        summed = self._variances(shares).sum(axis=0)
        return float(
            np.average(np.log(np.maximum(summed, 1e-300)), weights=_IMPORTANCE * (summed > 0) + 1e-15)
        )

    def _variances(self, shares: Sequence[dict[Columns, float]]) -> Floats:
        """A table splits into its mean, each column's effect, and the rest, whose errors are independent."""
        shape, cells = np.array(self.shape, int), math.prod(self.shape)
        precision = np.zeros((len(shares), shape.size + 2))
        for level, tables in enumerate(shares):
            for columns, share in tables.items():
                seen = slice(None) if len(columns) == shape.size else [0, *(1 + c for c in columns)]
                precision[level, seen] += share ** (2 / self.norm) * cells / shape[list(columns)].prod()
        children = np.divide(self.sizes[1:], self.sizes[:-1])
        variance = 1 / precision
        for level in reversed(range(children.size)):
            variance[level] = 1 / (precision[level] + 1 / (children[level] * variance[level + 1]))
        variance[: self.exact, 0] = 0
        for level, count in enumerate(children):
            variance[level + 1] = variance[level + 1] * (1 - 1 / count) + variance[level] / count**2
        total = cells * variance[:, 0]
        marginals = cells / shape**2 * (variance[:, :1] + (shape - 1) * variance[:, 1:-1])
        detail = variance @ [1, *(shape - 1), cells - 1 - (shape - 1).sum()] / cells
        return np.column_stack([total, marginals.mean(axis=1) if shape.size else total, detail])
