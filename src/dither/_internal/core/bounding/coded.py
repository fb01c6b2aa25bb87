"""Records whose variables have public, finite domains, and the statistics that synthesis takes from them.

Privacy. A unit's row weights are integers that sum to at most `row * cap` (see `Records`). Each statistic here is
a weighted sum over rows of something bounded, or is no more sensitive than one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, tally, totals
from dither._internal.core.bounding.vectors import Block, Vectors
from dither._internal.core.mechanisms import Bounded, Norm, Scores
from dither._internal.core.mechanisms.waves import WAVE, WAVES

_RADIUS = 256  # grid points in the longest feature vector of a row
_CHUNK = 1 << 16
_PER_LOGIT = 64  # grid points in a log-odds of 1
_DECAY = np.rint(2**20 * np.exp(-np.arange(16 * _PER_LOGIT) / _PER_LOGIT))


class Guess(NamedTuple):
    """Public counts for a marginal."""

    variables: tuple[int, ...]
    counts: Floats
    discount: float = 0  # taken off its error
    weight: int = 1  # multiplies what is left


def _added(tables: Sequence[Floats], codes: Sequence[Indices]) -> Floats:
    return np.asarray(sum(table[code] for table, code in zip(tables, codes, strict=True)))


def _softmax(scores: Floats) -> Floats:
    """From log-odds on their grid to chances on that of a row. One column is the second of two classes."""
    both = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores
    odds = _DECAY[np.minimum(both.max(axis=1, keepdims=True) - both, _DECAY.size - 1).astype(np.intp)]
    return np.asarray(np.rint(odds * _RADIUS / odds.sum(axis=1, keepdims=True))[:, -scores.shape[1] :])


@dataclass(frozen=True, eq=False)
class Coded:
    """An opaque handle."""

    _codes: Sequence[Indices] = field(repr=False)
    _weights: Floats | None = field(repr=False)
    sizes: tuple[int, ...]
    row: int  # grid points in a whole row
    cap: int
    _unit: Indices | None = field(default=None, repr=False)  # None if each row is one
    _known: dict[tuple[int, ...], NDArray[np.int64]] = field(default_factory=dict, repr=False)

    def _tallies(self, cliques: Sequence[tuple[int, ...]]) -> list[NDArray[np.int64]]:
        return [
            tally([self._codes[v] for v in each], [self.sizes[v] for v in each], self._weights).astype(
                np.int64
            )
            for each in cliques
        ]

    def _counts(self, cliques: Sequence[tuple[int, ...]]) -> list[NDArray[np.int64]]:
        """Those not yet known are counted together, which on a cluster is one pass over the rows."""
        new = [each for each in dict.fromkeys(cliques) if each not in self._known]
        self._known.update(zip(new, self._tallies(new), strict=True))
        return [self._known[each] for each in cliques]

    def _errors(self, guesses: Sequence[Guess]) -> list[int]:
        return list(map(self._error, guesses, self._counts([guess.variables for guess in guesses])))

    def _error(self, guess: Guess, counts: NDArray[np.int64]) -> int:
        """The guess is rounded to the grid before it meets the data. By the triangle inequality, one unit then
        moves the L1 error by no more than it moves the marginal."""
        points = np.rint(
            np.clip(np.nan_to_num(guess.counts.ravel()) * self.row, 0, 2**48 / guess.counts.size)
        )
        return int(np.abs(counts - points.astype(np.int64)).sum())

    def marginal(self, variables: tuple[int, ...]) -> Bounded:
        """Counts of rows, flattened. Each row falls in one cell."""
        return Bounded(self._counts([variables])[0], self.row * self.cap, 1, 1 / self.row)

    def unit_marginals(self, variables: tuple[int, ...]) -> Vectors:
        """Each unit's own counts of rows, flattened. They add up to `marginal`.

        Privacy. A unit's counts are exact sums of its own rows' weights, and are listed in the order of the cells.
        """
        shape = [self.sizes[v] for v in variables]
        size, cell = math.prod(shape), np.ravel_multi_index([self._codes[v] for v in variables], shape)
        return self._by_unit(np.arange(cell.size), cell, size)

    def unit_cells(self, counted: Sequence[NDArray[np.bool_]]) -> Vectors:
        """Each unit's own counts of rows in the `counted` cells of every variable, one variable after another.

        Privacy. As for `unit_marginals`. A row can be in a cell of each variable, so the cap is no bound on these.
        """
        rows = [np.flatnonzero(wanted[codes]) for wanted, codes in zip(counted, self._codes, strict=True)]
        starts = np.cumsum([0, *(np.count_nonzero(wanted) for wanted in counted)])
        cells = [
            start + np.cumsum(wanted)[codes[own]] - 1
            for start, wanted, codes, own in zip(starts, counted, self._codes, rows, strict=False)
        ]
        return self._by_unit(np.concatenate(rows), np.concatenate(cells), int(starts[-1]))

    def _by_unit(self, rows: Indices, cell: Indices, size: int) -> Vectors:
        owner = rows if self._unit is None else self._unit[rows].astype(np.int64)
        pairs, place = np.unique(owner * size + cell, return_inverse=True)
        weights = None if self._weights is None else self._weights[rows]
        block = Block(*np.divmod(pairs, max(size, 1)), totals(place, weights) / self.row)
        return Vectors(lambda: [block], size)

    def scores(self, guesses: Sequence[Guess]) -> Scores:
        """For choosing the guess that is most wrong."""
        scores = [
            g.weight * (error - round(min(g.discount * self.row, 2**56)))
            for g, error in zip(guesses, self._errors(guesses), strict=True)
        ]
        return Scores(np.array(scores, np.int64), self.row * self.cap * max(g.weight for g in guesses))

    def errors(self, guesses: Sequence[Guess], norm: Norm) -> Bounded:
        """Every guess's L1 error. One unit can move all of them."""
        moved = len(guesses) if norm == 1 else math.isqrt(len(guesses) - 1) + 1
        return Bounded(
            np.array(self._errors(guesses), np.int64),
            self.row * self.cap * moved,
            norm,
            1 / self.row,
        )

    def mean_error(self, guesses: Sequence[Guess]) -> Bounded:
        """The mean of their L1 errors."""
        total = np.array([sum(self._errors(guesses))], np.int64)
        return Bounded(total, self.row * self.cap * len(guesses), 1, 1 / (self.row * len(guesses)))

    def moments(self, features: Sequence[Floats], radius: float, norm: Norm) -> Bounded:
        """The upper triangle of the sum of z z', where a row's z adds up features[v][its code] over variables.

        Privacy. Features are put on a grid first, and z is cut to length `radius` in integers. The entries of
        z z' then have L2 norm at most radius^2, and if k of z's are not zero, the triangle's L1 norm, which is
        (|z|_1^2 + |z|_2^2) / 2, is at most (k + 1) / 2 times that.
        """
        tables = [
            np.clip(np.rint(table / radius * _RADIUS), -(2**16), 2**16).astype(np.int64) for table in features
        ]
        width = tables[0].shape[1]
        filled = min(width, sum(int(np.count_nonzero(table, axis=1).max()) for table in tables))
        sensitivity = self.row * self.cap * _RADIUS**2 * (filled // 2 + 1 if norm == 1 else 1)
        upper = self._products(tables)[np.triu_indices(width)]
        return Bounded(upper, sensitivity, norm, radius**2 / (self.row * _RADIUS**2))

    def waves(
        self, cliques: Sequence[tuple[int, ...]], phases: Sequence[Sequence[Indices]], norm: Norm
    ) -> Bounded:
        """Sums of the cosine and sine of a row's phase, which adds up phases[clique][variable][feature, its code].

        Privacy. Each pair has length at most WAVE, and so an L1 norm under 1.5 times that.
        """
        sums = []
        for clique, tables, counts in zip(cliques, phases, self._counts(cliques), strict=True):
            cells = np.flatnonzero(counts)
            codes = np.unravel_index(cells, [self.sizes[variable] for variable in clique])
            angles = np.sum([table[:, code] for table, code in zip(tables, codes, strict=True)], axis=0)
            sums.append(counts[cells] @ WAVES[angles % len(WAVES)])
        total = np.concatenate(sums)
        length = WAVE * len(total) * 3 // 2 if norm == 1 else WAVE * (math.isqrt(len(total) - 1) + 1)
        return Bounded(total.ravel(), self.row * self.cap * length, norm, 1 / (self.row * WAVE))

    def without_last(self, cells: int) -> "Coded":
        """Only the rows whose last variable is in one of its first so many cells."""
        kept = self._codes[-1] < cells
        weights = None if self._weights is None else self._weights[kept]
        unit = None if self._unit is None else self._unit[kept]
        return Coded([codes[kept] for codes in self._codes], weights, self.sizes, self.row, self.cap, unit)

    def residuals(
        self, features: Sequence[Floats], weights: Floats, wanted: Floats, length: float, norm: Norm
    ) -> Bounded:
        """A logistic model's gradient: the sum of z (wanted[the last variable's code] - softmax(z @ weights))'.

        One column of weights is the log-odds of the second of two classes.

        Privacy. z is as in `moments`, but no two variables share a feature, so its norm is a sum over them. Everything
        is put on a grid, and exp is a table. Each row's residuals are scaled, and rounded towards zero, until
        their norm times that of z is at most `length`.
        """
        tables = [np.clip(np.rint(table * _RADIUS), -(2**13), 2**13) for table in features]
        if (np.sum([table.any(axis=0) for table in tables], axis=0) > 1).any():
            raise ValueError("two variables share a feature")
        parts = [
            np.rint(np.clip(np.nan_to_num(table @ weights) * _PER_LOGIT, -(2**30), 2**30))
            for table in features
        ]
        powers, limit = [(np.abs(table) ** norm).sum(axis=1) for table in tables], int(length * _RADIUS**2)
        total = np.zeros(weights.shape, np.int64)
        for start in range(0, self._codes[0].size, _CHUNK):
            rows = slice(start, start + _CHUNK)
            *codes, classes = (each[rows] for each in self._codes)
            residuals = wanted[classes] * _RADIUS - _softmax(_added(parts, codes))
            sizes = _added(powers, codes) * (np.abs(residuals) ** norm).sum(axis=1)
            sizes = np.sqrt(sizes) if norm == 2 else sizes
            shrink = np.where(sizes < limit, 1, limit * (1 - 1e-9) / np.maximum(sizes, 1))
            residuals = np.trunc(residuals * shrink[:, None]) * (
                1 if self._weights is None else self._weights[rows, None]
            )
            for table, code in zip(tables, codes, strict=True):
                sums = np.column_stack([totals(code, column, len(table)) for column in residuals.T])
                total += table.astype(np.int64).T @ sums.astype(np.int64)
        return Bounded(total.ravel(), self.row * self.cap * limit, norm, 1 / (self.row * _RADIUS**2))

    def _products(self, tables: Sequence[NDArray[np.int64]]) -> NDArray[np.int64]:
        width = tables[0].shape[1]
        total = np.zeros((width, width), np.int64)
        for start in range(0, self._codes[0].size, _CHUNK):
            rows = slice(start, start + _CHUNK)
            z = np.zeros((self._codes[0][rows].size, width), np.int64)
            for table, codes in zip(tables, self._codes, strict=False):
                z += table[codes[rows]]
            length = np.maximum(np.floor(np.sqrt((z**2).sum(axis=1, keepdims=True))) + 2, _RADIUS).astype(
                np.int64
            )
            cut = (np.sign(z) * (np.abs(z) * _RADIUS // length)).astype(np.float64)
            weighted = cut if self._weights is None else cut * self._weights[rows, None]
            total += (weighted.T @ cut).astype(np.int64)  # whole numbers below 2^53, so exact in any order
        return total
