"""The rows of a regression with intervals, and each unit's part in the loss's gradient and Hessian.

Privacy. A row is kept and encoded by its own values and a public `Encoding`. A unit's rows are put in an order that
follows from their values. Every step from there works within one row or one unit, in a fixed order: the design is
multiplied as a sparse matrix, a row at a time, and `exp2` is no vector routine. So a unit's terms have the same bits
whoever else is in the data. `UnitTerms` bounds them.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import exp2

from dither._internal.arrays import Floats, Indices
from dither._internal.core.bounding import Records
from dither._internal.core.mechanisms import Bounded
from dither._internal.kinds.fit.encoding import LEFT_OUT, Encoding, Number, Variable
from dither._internal.kinds.fit.trusted.unit_terms import UnitTerms

_FARTHEST = 1e20  # spreads from a number's centre, so that nothing overflows
_BLOCK_CELLS = 1 << 19
_UNIT_CELLS = 1 << 22


class _Block(NamedTuple):
    """Units that have equally many rows, one after another."""

    units: int
    features: csr_array
    targets: Floats  # by row and equation
    weights: Floats


@dataclass(frozen=True, eq=False)
class Design:
    """An opaque handle. Weights are those of `Encoding`, and a `basis` is a square matrix as wide as they are."""

    _blocks: Collection[_Block] = field(repr=False)
    encoding: Encoding

    @classmethod
    def of(cls, records: Records, encoding: Encoding, mean_weight: float = 1) -> "Design":
        """`records` has no missing value. Rows with a value that has no level are left out."""
        variables = [*encoding.features, encoding.target]
        values = [_values(records, each) for each in variables]
        kept = np.ones(records._unit.size, np.bool_)
        for variable, column in zip(variables, values, strict=True):
            if not isinstance(variable, Number):
                kept &= column != LEFT_OUT
        unit, weights = records._unit[kept], records._survey()[kept] / mean_weight
        values = [column[kept] for column in values]
        sizes = np.bincount(unit)[unit]
        order = np.lexsort([weights, *values, unit])
        # A unit that is too large for memory is stood for by every so-manyth of its rows, in the order of their values.
        strides = -(-sizes // max(_UNIT_CELLS // (encoding.size * encoding.equations), 1))
        places = np.arange(unit.size) - np.searchsorted(unit[order], unit[order])
        order = order[places % strides[order] == 0]
        rows_kept = -(-sizes // strides)
        weights, sizes = weights * (sizes / rows_kept), rows_kept
        order = order[np.argsort(sizes[order], kind="stable")]
        blocks = []
        for units, rows in _equal_units(sizes[order], encoding.size * encoding.equations):
            *features, targets = (
                _encoded(variable, column[order[rows]])
                for variable, column in zip(variables, values, strict=True)
            )
            matrix = csr_array(np.column_stack([np.ones(len(targets)), *features]))
            blocks.append(_Block(units, matrix, targets, weights[order[rows]]))
        return cls(blocks, encoding)

    def scores(self, weights: Floats, basis: Floats) -> UnitTerms:
        """One term for each unit: the sum over its rows of features times residuals, times the basis.

        Their sum is minus the loss's gradient, and the sum of their products is the middle of the sandwich.
        """

        def terms() -> Iterator[Floats]:
            for block in self._blocks:
                residuals = (block.targets - self._fitted(block, weights)) * block.weights[:, None]
                rows = _combined(residuals, self._in_basis(block, basis))
                yield rows.reshape(block.units, -1, len(basis)).sum(axis=1, keepdims=True)

        return UnitTerms(terms, len(basis))

    def curvatures(self, weights: Floats, basis: Floats) -> UnitTerms:
        """A term for each row and equation. The sum of their products is the loss's Hessian, in the basis."""

        def terms() -> Iterator[Floats]:
            for block in self._blocks:
                rows, roots = self._in_basis(block, basis), np.sqrt(block.weights)[:, None]
                if isinstance(self.encoding.target, Number):
                    factors = [roots]
                else:
                    factors = [roots * each for each in _cholesky(self._fitted(block, weights))]
                stacked = np.stack([_combined(each, rows) for each in factors], axis=1)
                yield stacked.reshape(block.units, -1, len(basis))

        return UnitTerms(terms, len(basis))

    def extremes(self, edges: Floats) -> Bounded:
        """Units by the number in which they lie farthest from its centre, by the side, and by that distance.

        The numbers are `Encoding.numbers`. A distance is the root mean square of a unit's rows, and bin i ends at
        edges[i]. Each unit has one vote.
        """
        places, numbers = self.encoding.number_places, self.encoding.numbers
        counts = np.zeros(numbers * 2 * edges.size, np.int64)
        for block in self._blocks:
            columns = np.hstack([block.features[:, places].toarray(), block.targets])[:, :numbers]
            values = columns.reshape(block.units, -1, numbers)
            halves = np.stack([np.minimum(values, 0), np.maximum(values, 0)], axis=3)
            sides = np.sqrt(np.cumsum(halves * halves, axis=1)[:, -1] / values.shape[1]).reshape(
                block.units, -1
            )
            bins = np.searchsorted(edges[:-1], sides.max(axis=1))
            counts += np.bincount(sides.argmax(axis=1) * edges.size + bins, minlength=counts.size)
        return Bounded(counts, 1, 1)

    def _in_basis(self, block: _Block, basis: Floats) -> list[Floats]:
        return [block.features @ part for part in basis.reshape(self.encoding.equations, -1, len(basis))]

    def _fitted(self, block: _Block, weights: Floats) -> Floats:
        """For each row, the target's fitted value, or the chance of each class that has an equation."""
        scores = np.asarray(block.features @ weights.reshape(self.encoding.equations, -1).T)
        return scores if isinstance(self.encoding.target, Number) else chances(scores)


def chances(log_odds: Floats) -> Floats:
    """By row and equation, from log-odds against the class that has none."""
    odds = exp2(log_odds.clip(-300, 300) / math.log(2))
    return np.asarray(odds / (1 + np.cumsum(odds, axis=1)[:, -1:]))


def _values(records: Records, variable: Variable) -> np.ndarray:
    """For each row, a number in spreads from its centre, or a category's level."""
    column = records._columns[variable.name]
    if isinstance(variable, Number):
        scaled = np.nan_to_num((column.values - variable.centre) / variable.spread)
        return np.asarray(scaled.clip(-_FARTHEST, _FARTHEST)[column.codes])
    return variable.levels(column.values)[column.codes]


def _encoded(variable: Variable, values: np.ndarray) -> Floats:
    return values[:, None] if isinstance(variable, Number) else variable.indicators[values]


def _equal_units(sizes: Indices, width: int) -> Iterator[tuple[int, slice]]:
    """Runs of units of one size, as their number and their rows. `sizes` has each row's unit's, in rising order."""
    for size, first, rows in zip(*np.unique(sizes, return_index=True, return_counts=True), strict=True):
        step = size * max(_BLOCK_CELLS // (size * width), 1)
        for start in range(first, first + rows, step):
            end = min(start + step, first + rows)
            yield (end - start) // size, slice(start, end)


def _combined(factors: Floats, rows: list[Floats]) -> Floats:
    """The sum over equations of each row's factor times its vector."""
    total = factors[:, :1] * rows[0]
    for factor, vectors in zip(factors.T[1:], rows[1:], strict=True):
        total += factor[:, None] * vectors
    return total


def _cholesky(fitted: Floats) -> Iterator[Floats]:
    """For each row's chances p, vectors whose products with themselves add up to diag(p) - p p'."""
    left = np.ones(len(fitted))
    for place, chance in enumerate(fitted.T):
        later = np.maximum(left - chance, 1e-15)
        vectors = np.where(np.arange(fitted.shape[1]) > place, -fitted / later[:, None], 0)
        vectors[:, place] = 1
        yield vectors * np.sqrt(chance * later / left)[:, None]
        left = later
