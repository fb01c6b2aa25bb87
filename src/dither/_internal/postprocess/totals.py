"""Noisy totals, with their own errors and those that they have in common. All of this is post-processing."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.core.accounting import Gaussian
from dither._internal.core.mechanisms import Noisy


def multiplier(laplace: bool, miss: float) -> float:
    """Standard deviations that a weighted sum of noises exceeds with probability about `miss` at most.

    That is exact for Gaussian noise. Sums of Laplace noises have lighter tails than a single one.
    """
    return math.log(1 / miss) / math.sqrt(2) if laplace else -NormalDist().inv_cdf(miss / 2)


@dataclass(frozen=True)
class Tail:
    """An error that cells have in common: how far a pooled estimate may be from the truth, and their parts of that."""

    draws: Floats
    parts: Floats
    most: float  # if the truth could be further out than this, that end is open
    sign: int = 1  # which way is out
    cell: int | None = None  # the only one that has a part, if it was judged by itself

    @property
    def cells(self) -> slice:
        return slice(None) if self.cell is None else slice(self.cell, self.cell + 1)


@dataclass(frozen=True)
class Totals:
    values: Floats
    deviation: Floats  # of each cell's own error
    laplace: bool
    tails: tuple[Tail, ...] = ()
    added: Floats | None = None  # what was estimated for classes that noise hides, in absolute terms

    @staticmethod
    def of(noisy: Noisy) -> "Totals":
        """For sums from which nothing can have been clipped."""
        return Totals(noisy.values, noisy.deviation, not isinstance(noisy.noise, Gaussian))

    def scaled(self, factor: float | Floats) -> "Totals":
        """`factor` may be negative only if it is one number."""
        sign, size = -1 if np.all(factor < 0) else 1, np.broadcast_to(np.abs(factor), self.values.shape)
        tails = tuple(
            replace(tail, parts=tail.parts * size[tail.cells], sign=sign * tail.sign) for tail in self.tails
        )
        added = None if self.added is None else self.added * size
        return Totals(self.values * factor, self.deviation * size, self.laplace, tails, added)

    def take(self, cells: Indices) -> "Totals":
        """Some of the cells, each at most once."""
        places = {int(cell): place for place, cell in enumerate(cells)}
        tails = tuple(
            replace(tail, parts=tail.parts[cells])
            if tail.cell is None
            else replace(tail, cell=places[tail.cell])
            for tail in self.tails
            if tail.cell is None or tail.cell in places
        )
        added = None if self.added is None else self.added[cells]
        return Totals(self.values[cells], self.deviation[cells], self.laplace, tails, added)

    def hidden(self, miss: float) -> tuple[Floats, Floats]:
        """How far below and above the values the common errors may put the truth."""
        reach = np.zeros((2, self.values.size))
        for tail in self.tails:
            inwards, outwards = np.abs(np.quantile(tail.draws, [miss / 2, 1 - miss / 2]))
            far = np.array([inwards, outwards if outwards <= tail.most else np.inf])[:: tail.sign, None]
            own = np.multiply(far, tail.parts, np.zeros((2, tail.parts.size)), where=tail.parts > 0)
            reach[:, tail.cells] = np.hypot(reach[:, tail.cells], own)
        return reach[0], reach[1]

    def reach(self, miss: float) -> tuple[Floats, Floats]:
        """How far below and above the values the truth may lie."""
        own, (below, above) = multiplier(self.laplace, miss) * self.deviation, self.hidden(miss)
        return np.hypot(own, below), np.hypot(own, above)
