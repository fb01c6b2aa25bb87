"""From noisy tables at every level to whole, non-negative ones that add up. All of this is post-processing.

Tables are handled as their cosine transforms. The first cosine along an axis is constant, so a total or a marginal
measures some coefficients and says nothing of the others. Least squares then splits into one problem for each
coefficient, which a pass up the tree and a pass down it solve exactly.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.kinds.hierarchy.design import Columns
from dither._internal.kinds.hierarchy.rounding import Counts, apportion, round_tables
from dither._internal.kinds.hierarchy.tree import Families, Tree

_LEAST_VARIANCE = 1e-6
_STIFFNESS, _OVERSHOOT = 3, 1.6  # of the alternating steps; they set the speed, and not the solution
_TOLERANCE = 1e-3
_WORK, _ROUNDS = 3e8, (30, 600)  # cells times rounds for one level, and the fewest and most rounds


@dataclass(frozen=True, eq=False)
class Measurement:
    level: int
    columns: Columns
    values: Floats  # by area, then an axis for every column, of length 1 where it is summed over
    deviation: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """The coefficients of each area of a level, from its own measurements and all those below it."""

    shape: tuple[int, ...]
    values: Floats  # by area and coefficient
    variance: Floats

    @property
    def total(self) -> tuple[float, float]:
        """Over all areas and cells, with its deviation."""
        cells = math.prod(self.shape)
        return float(self.values[:, 0].sum() * cells**0.5), math.sqrt(self.variance[:, 0].sum() * cells)

    def times(self, factor: float) -> "Estimate":
        return self if factor == 1 else Estimate(self.shape, self.values * factor, self.variance * factor**2)

    def holding(self, tables: Floats) -> "Estimate":
        """With other values, which are laid out as `unbiased` gives them."""
        values = _transform(tables[:, :-1], self.shape)
        values[:, 0] = tables[:, -1] / math.sqrt(values.shape[1])
        return Estimate(self.shape, values, self.variance)


def _transform(tables: Floats, shape: Sequence[int], *, back: bool = False) -> Floats:
    from scipy.fft import dctn, idctn

    axes = range(1, len(shape) + 1)
    result: Floats = (idctn if back else dctn)(tables.reshape(-1, *shape), axes=axes, norm="ortho")
    return result.reshape(len(tables), -1)


def tables_of(coefficients: Floats, shape: Sequence[int]) -> Floats:
    return _transform(coefficients, shape, back=True)


def upwards(tree: Tree, shape: tuple[int, ...], measurements: Sequence[Measurement]) -> list[Estimate]:
    """The estimate of each level, from the top down."""
    estimates: list[Estimate] = []
    for level in reversed(range(len(tree))):
        areas = tree[level].parent.size
        weighted, precision = np.zeros((2, areas, *shape))
        for one in measurements:
            if one.level == level:
                own = one.values.shape[1:]
                merged, variance = math.prod(shape) / math.prod(own), max(one.deviation**2, _LEAST_VARIANCE)
                seen = (slice(None), *map(slice, own))
                weighted[seen] += _transform(one.values, own).reshape(-1, *own) * (merged**0.5 / variance)
                precision[seen] += merged / variance
        weighted, precision = weighted.reshape(areas, -1), precision.reshape(areas, -1)
        if estimates:
            below = 1 / tree[level + 1].sums(estimates[0].variance)
            weighted += below * tree[level + 1].sums(estimates[0].values)
            precision += below
        estimates.insert(0, Estimate(shape, weighted / precision, 1 / precision))
    return estimates


def unbiased(
    tree: Tree, estimates: Sequence[Estimate], exact: Sequence[Counts]
) -> Iterator[tuple[Floats, Floats]]:
    """For each level, the estimates from all measurements and their deviations, by area.

    There is a column for each cell, and a last one for the area's total.
    """
    values, variance = estimates[0].values.copy(), estimates[0].variance.copy()
    root = math.sqrt(values.shape[1])
    for level, (families, own) in enumerate(zip(tree, estimates, strict=True)):
        if level:
            part = own.variance / families.sums(own.variance)[families.parent]
            values = own.values + part * (values - families.sums(own.values))[families.parent]
            variance = own.variance * (1 - part) + part**2 * variance[families.parent]
        if level < len(exact):
            values[:, 0], variance[:, 0] = exact[level] / root, 0
        deviations = np.empty((len(values), values.shape[1] + 1))
        deviations[:, :-1] = np.sqrt(
            variance.mean(axis=1, keepdims=True)
        )  # as all of an area's cells are alike
        deviations[:, -1] = np.sqrt(variance[:, 0]) * root
        yield np.column_stack([tables_of(values, own.shape), values[:, 0] * root]), deviations


def downwards(
    tree: Tree, estimates: Sequence[Estimate], exact: Sequence[Counts], generator: np.random.Generator
) -> Iterator[Counts]:
    """Each level's counts, by area and cell. `exact` holds the invariant totals of the top levels.

    Totals are settled first, so that they do not gather the upward bias of many small cells. Children's totals
    then add up to the parent's, as its cells do, and a table with given row and column sums always exists.
    """
    above = None
    for level, (families, estimate) in enumerate(zip(tree, estimates, strict=True)):
        totals = estimate.values[:, 0] * math.prod(estimate.shape) ** 0.5
        if level < len(exact):
            whole = exact[level]
        elif above is None:
            whole = np.maximum(np.rint(totals), 0).astype(np.int64)
        else:
            sums = above.sum(axis=1)
            whole = apportion(
                nearest_totals(totals, estimate.variance[:, 0], families, sums), families, sums, generator
            )
        tables = nearest_tables(estimate, families, whole, above)
        above = round_tables(tables, families, whole, above, generator)
        yield above


def nearest_totals(values: Floats, variance: Floats, families: Families, sums: Counts) -> Floats:
    """Weighted least squares, with no total below zero and each family adding up to its sum.

    What a family is short of is shared by variance. A total that this leaves negative is zero in the solution, so
    it is set aside and the rest share again.
    """
    free = np.ones(values.size, np.bool_)
    while True:
        rate = (sums - families.sums(values * free)) / np.maximum(families.sums(variance * free), 1e-300)
        fitted: Floats = np.where(free, values + variance * free * rate[families.parent], 0)
        if fitted.min() >= 0:
            return fitted
        free &= fitted > 0


def nearest_tables(estimate: Estimate, families: Families, totals: Counts, above: Counts | None) -> Floats:
    """Weighted least squares, with no cell below zero, these totals, and siblings adding up to their parent.

    The alternating direction method of multipliers switches between the sums, which are simple in coefficients,
    and the signs, which are simple in cells. If it stops short of the solution, rounding still makes the sums hold.
    """
    shape = estimate.shape
    parents = None if above is None else _transform(above.astype(np.float64), shape)

    def summing(values: Floats, part: Floats) -> Floats:
        """The tables, once each child takes its `part` of what the family is short of."""
        if parents is not None:
            values += part * (parents - families.sums(values))[families.parent]
        values[:, 0] = totals / math.prod(shape) ** 0.5
        return tables_of(values, shape)

    def parts(variance: Floats) -> Floats:
        result: Floats = variance / families.sums(variance)[families.parent]
        return result

    possible = (totals > 0)[:, None] & (True if above is None else (above > 0)[families.parent])
    tables: Floats = np.maximum(summing(estimate.values.copy(), parts(estimate.variance)), 0) * possible
    pull = _STIFFNESS * estimate.variance / estimate.variance.max(axis=1, keepdims=True)
    part, anchor = parts(estimate.variance / (1 + pull)), estimate.values / (1 + pull)
    pull /= 1 + pull
    strain = np.zeros_like(tables)
    for _ in range(int(np.clip(_WORK / tables.size, *_ROUNDS))):
        step = summing(anchor + pull * _transform(tables - strain, shape), part) - tables
        if max(step.max(), -step.min()) < _TOLERANCE:
            break
        strain += tables + _OVERSHOOT * step
        tables = np.maximum(strain, 0) * possible
        strain -= tables
    return tables
