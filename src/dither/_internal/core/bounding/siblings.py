"""What a row's siblings say of it, such as the value before its own. Siblings are the rows of one parent, in order.

Privacy. All siblings belong to one unit. Each feature gives a row's result from its siblings' values and from public
settings, and raises no error. Sums are of whole numbers, so they are exact whatever other rows come before.

Values are doubles, and a missing one is NaN. Synthetic rows get their features from the same code.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices

_LAST_OF_TURN = np.array([0, 1, 2, 3, 5, 7, 11, 31])
POSITIONS, TURNS = 5, _LAST_OF_TURN.size + 1
_LEVELS = np.array([-800, -250, 250, 800])  # of a mean score, in thousandths of one row's deviation


@dataclass(frozen=True)
class Siblings:
    first: NDArray[np.bool_]  # for each row, whether it starts a group

    @cached_property
    def starts(self) -> Indices:
        return np.flatnonzero(self.first)

    @cached_property
    def group(self) -> Indices:
        return np.cumsum(self.first) - 1

    @cached_property
    def place(self) -> Indices:
        return np.arange(self.first.size) - self.starts[self.group]

    @cached_property
    def size(self) -> Indices:
        """Of each row's group."""
        return np.bincount(self.group)[self.group]

    def each(self, function: np.ufunc, values: Floats) -> Floats:
        """For each row, its group's values reduced to one."""
        return np.asarray(function.reduceat(values, self.starts)[self.group])

    def running(self, values: Floats) -> Floats:
        """For each row, the sum of its own value and those of its earlier siblings."""
        sums = np.cumsum(values, axis=0)
        return np.asarray(sums - (sums - values)[self.starts][self.group])


@dataclass(frozen=True)
class Feature(ABC):
    source: str

    @abstractmethod
    def of(self, values: Floats, siblings: Siblings) -> Floats: ...


@dataclass(frozen=True)
class Shifted(Feature):
    """The value of the row before, or with `ahead` of the row after, and `none` where there is no such sibling."""

    none: float
    ahead: bool = False

    def of(self, values: Floats, siblings: Siblings) -> Floats:
        if self.ahead:
            return np.where(np.roll(siblings.first, -1), self.none, np.roll(values, -1))
        return np.where(siblings.first, self.none, np.roll(values, 1))


class First(Feature):
    """A first row's own value. Other rows have none."""

    def of(self, values: Floats, siblings: Siblings) -> Floats:
        return np.where(siblings.first, values, np.nan)


class Repeated(Feature):
    """1 where the row before has the same value, and 0 where it has another. Only equality is used."""

    def of(self, values: Floats, siblings: Siblings) -> Floats:
        return np.where(siblings.first, np.nan, values == np.roll(values, 1))


@dataclass(frozen=True)
class Gap(Feature):
    """The steps by which the value has risen since the row before."""

    step: float

    def of(self, values: Floats, siblings: Siblings) -> Floats:
        return np.where(siblings.first, np.nan, np.rint((values - np.roll(values, 1)) / self.step))


@dataclass(frozen=True)
class Pace(Feature):
    """The group's mean gap, in steps, rounded up."""

    step: float

    def of(self, values: Floats, siblings: Siblings) -> Floats:
        span = siblings.each(np.fmax, values) - siblings.each(np.fmin, values)
        gaps = siblings.each(np.add, (~np.isnan(values)).astype(np.float64)) - 1
        return np.where(gaps > 0, np.ceil(np.rint(span / self.step) / np.maximum(gaps, 1)), np.nan)


class Position(Feature):
    """0 for a group's first row, 4 for its last, and between those the third that the row is in."""

    def of(self, values: Floats, siblings: Siblings) -> Floats:
        place, last = siblings.place, siblings.size - 1
        third = 1 + 3 * place // np.maximum(last, 1)
        return np.select([place == 0, place == last], [0, POSITIONS - 1], third).astype(np.float64)


class Turn(Feature):
    """A class for each of a group's first rows, and for ever longer runs of the later ones."""

    def of(self, values: Floats, siblings: Siblings) -> Floats:
        return np.searchsorted(_LAST_OF_TURN, siblings.place).astype(np.float64)


class Numbering(Feature):
    """0 or 1 where the group's values run from that number up to as many as it has rows, and otherwise 2."""

    def of(self, values: Floats, siblings: Siblings) -> Floats:
        low, high = siblings.each(np.minimum, values), siblings.each(np.maximum, values)
        return np.where(((low == 0) | (low == 1)) & (high - low + 1 == siblings.size), low, 2)


@dataclass(frozen=True, eq=False)
class Habit(Feature):
    """What the earlier siblings usually had: the level of a quantity, or the commonest category.

    The values are numbers of cells. `scores` has whole numbers for each cell: one score of a quantity, or else one
    for each category, and last a 1 if the cell counts.
    """

    scores: Floats

    @property
    def size(self) -> int:
        """Of the classes. A row with no earlier sibling that counts gets this number."""
        width = self.scores.shape[1] - 1
        return _LEVELS.size + 1 if width == 1 else int(width)

    def of(self, values: Floats, siblings: Siblings) -> Floats:
        own = self.scores[values.astype(np.intp)]
        return self.classes(siblings.running(own) - own).astype(np.float64)

    def classes(self, sums: Floats) -> Indices:
        counted = sums[:, -1]
        if sums.shape[1] == 2:
            classes = np.searchsorted(_LEVELS, sums[:, 0] / np.maximum(counted, 1))
        else:
            classes = sums[:, :-1].argmax(axis=1)
        return np.where(counted > 0, classes, self.size)
