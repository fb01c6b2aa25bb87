"""The running-sum matrix as a product B C, where C is an integer matrix and noise is added to C x.

C is lower-triangular and Toeplitz. Its first column is the series of (1 - z)^-a, rounded to a grid. An exponent a of
1/2 gives the square root of the running-sum matrix, and 0 gives independent noise at each step, which is better
when one unit may add to nearly every step. B is solved from the rounded C, so rounding biases nothing.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

SCALE = 1 << 12
"""The diagonal of C."""

_PARTS = 32  # the exponent is a multiple of one over this
_GUARD = 64  # bits kept below the grid while the series is computed


@dataclass(frozen=True)
class Factorisation:
    steps: int
    exponent: int  # in 32nds

    @cached_property
    def encoder(self) -> NDArray[np.int64]:
        """The first column of C. It never rises and is never negative, and every machine gets the same."""
        term, column = SCALE << _GUARD, []
        for k in range(self.steps):
            column.append((term + (1 << _GUARD - 1)) >> _GUARD)
            term = term * (k * _PARTS + self.exponent) // ((k + 1) * _PARTS)
        return np.array(column, np.int64)

    @cached_property
    def decoder(self) -> NDArray[np.float64]:
        """The first column of B."""
        backwards, column = self.encoder[:0:-1].astype(np.float64), np.zeros(self.steps)
        for k in range(self.steps):
            column[k] = (1 - backwards[backwards.size - k :] @ column[:k]) / SCALE
        return column

    @cached_property
    def gains(self) -> NDArray[np.float64]:
        """The deviation of the running sum at each step, where the noise on C x has a deviation of 1."""
        return np.sqrt(np.cumsum(self.decoder**2))

    def squared_sensitivity(self, in_all: int, at_once: int) -> int:
        """A bound on |C x|^2, where the sizes of x's entries are at most `at_once` and add up to at most `in_all`.

        Privacy. The first column is the longest, so |C x| is at most `in_all` times its length. For the second
        bound take x >= 0, as C >= 0. |C x| is convex and rises with x, so it is largest where k entries are
        `at_once`, for k = in_all / at_once rounded up. The product of two columns only grows as they move earlier
        or closer together, so those entries are the first k.
        """
        k, summed = -(-in_all // at_once), np.cumsum(self.encoder)
        first_columns = summed - np.concatenate([np.zeros(min(k, self.steps), np.int64), summed[:-k]])
        return min(in_all**2 * _squared(self.encoder), at_once**2 * _squared(first_columns))

    def decoded(self, noisy: NDArray[np.float64]) -> NDArray[np.float64]:
        """The latest running sums, from a row for each step so far. No column affects another's rounding."""
        sums = np.zeros(noisy.shape[1])
        for weight, row in zip(self.decoder, noisy[::-1], strict=False):
            sums += weight * row
        return sums


def _squared(vector: NDArray[np.int64]) -> int:
    return sum(entry * entry for entry in vector.tolist())


@lru_cache
def best_factorisation(steps: int, in_all: int, at_once: int) -> Factorisation:
    """The one with the least mean squared error over the steps, under these limits on a unit."""
    return min(
        (Factorisation(steps, exponent) for exponent in range(_PARTS // 2 + 1)),
        key=lambda one: one.squared_sensitivity(in_all, at_once) * float(np.mean(one.gains**2)),
    )
