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

from dither.mechanisms import Bounded, Norm, Scores
from dither.relational.vectors import Floats, Indices, totals

_RADIUS = 256  # grid points in the longest feature vector of a row
_CHUNK = 1 << 16


class Guess(NamedTuple):
    """Public counts for a marginal."""

    variables: tuple[int, ...]
    counts: Floats
    discount: float = 0  # taken off its error
    weight: int = 1  # multiplies what is left


def tally(codes: Sequence[Indices], shape: Sequence[int], weights: Floats | None = None) -> Floats:
    """Rows by cell, flattened."""
    cell = codes[0].astype(np.intp)
    for column, size in zip(codes[1:], shape[1:], strict=True):
        cell *= size
        cell += column
    return totals(cell, weights, math.prod(shape))


@dataclass(frozen=True, eq=False)
class Coded:
    """An opaque handle."""

    _codes: Sequence[Indices] = field(repr=False)
    _weights: Floats | None = field(repr=False)
    sizes: tuple[int, ...]
    row: int  # grid points in a whole row
    cap: int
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
        z z' then have L2 norm at most radius^2, and L1 norm at most its dimension times that.
        """
        tables = [
            np.clip(np.rint(table / radius * _RADIUS), -(2**16), 2**16).astype(np.int64) for table in features
        ]
        width = tables[0].shape[1]
        sensitivity = self.row * self.cap * _RADIUS**2 * (width if norm == 1 else 1)
        upper = self._products(tables)[np.triu_indices(width)]
        return Bounded(upper, sensitivity, norm, radius**2 / (self.row * _RADIUS**2))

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
