"""Tables as sums of residuals (Xiao, He, Zhang and Kifer, 2023). All of this is post-processing.

The residual of a set of variables is their table with its mean along every axis taken out. A table is the sum of the
residuals of all its subsets, each spread evenly over the other axes, and residuals are orthogonal. So tables agree
exactly if they have the same residuals, and least squares is a weighted mean of each residual's measurements.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from dither._internal.arrays import Floats, Indices

Axes = tuple[int, ...]
"""The variables of a table, in rising order."""


def subsets(axes: Axes) -> Iterator[Axes]:
    return (part for length in range(len(axes) + 1) for part in combinations(axes, length))


def closure(tables: Iterable[Axes]) -> list[Axes]:
    """These tables and all their margins, the smallest first."""
    return sorted({part for table in tables for part in subsets(table)}, key=lambda part: (len(part), part))


def spread_over(margin: Floats, axes: Axes, table: Axes) -> Floats:
    """A margin, shaped so that it broadcasts against a table that has its axes."""
    return np.expand_dims(margin, tuple(place for place, axis in enumerate(table) if axis not in axes))


def summed(values: Floats, table: Axes, axes: Axes) -> Floats:
    return np.asarray(values.sum(axis=tuple(place for place, axis in enumerate(table) if axis not in axes)))


def _reflected(values: Floats, count: int) -> Floats:
    """Along each of the last axes, the reflection that swaps the first cell with the mean. It is its own inverse."""
    for axis in range(-count, 0):
        if (n := values.shape[axis]) > 1:
            normal = np.full(n, n**-0.5)
            normal[0] -= 1
            normal = (normal / np.linalg.norm(normal)).reshape(-1, *[1] * (-axis - 1))
            values = values - 2 * normal * (normal * values).sum(axis=axis, keepdims=True)
    return values


class Basis:
    """One vector of orthonormal coefficients for the residuals of some tables. Arrays may have further leading axes."""

    def __init__(self, sizes: Sequence[int], tables: Iterable[Axes]) -> None:
        self.sizes, self.tables = sizes, closure(tables)
        blocks: dict[Axes, Indices] = {}
        self.length = 0
        for axes in self.tables:
            shape = [sizes[axis] - 1 for axis in axes]
            blocks[axes] = self.length + np.arange(math.prod(shape)).reshape(shape)
            self.length += math.prod(shape)
        # A reflected table holds each of its subsets' coefficients at these places, times these gains.
        self._places = {table: np.zeros(self.shape(table), np.intp) for table in self.tables}
        self._gains = {table: np.zeros(self.shape(table)) for table in self.tables}
        for table in self.tables:
            for axes in subsets(table):
                block = tuple(slice(1, None) if axis in axes else 0 for axis in table)
                self._places[table][block] = blocks[axes]
                self._gains[table][block] = math.prod(sizes[a] for a in table if a not in axes) ** -0.5

    def shape(self, table: Axes) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in table)

    def combined(
        self, tables: Mapping[Axes, Floats], precisions: Mapping[Axes, float], residuals_only: bool = False
    ) -> tuple[Floats, Floats]:
        """The coefficients that fit these tables best, and their variances. A precision is that of each cell."""
        first = next(iter(tables))
        leading = tables[first].shape[: tables[first].ndim - len(first)]
        sums, weights = np.zeros((*leading, self.length)), np.zeros(self.length)
        for table, values in tables.items():
            places, gains = self._places[table], self._gains[table]
            if residuals_only:
                gains = np.zeros(gains.shape)
                gains[(slice(1, None),) * len(table)] = 1
            sums[..., places] += precisions[table] * gains * _reflected(values, len(table))
            weights[places] += precisions[table] * gains**2
        return sums / weights, 1 / weights

    def table(self, coefficients: Floats, table: Axes) -> Floats:
        return _reflected(coefficients[..., self._places[table]] * self._gains[table], len(table))

    def deviation(self, variances: Floats, table: Axes) -> float:
        """Of each cell of a table."""
        return float(np.sqrt(np.mean(variances[self._places[table]] * self._gains[table] ** 2)))
