"""The design matrix of a regression with intervals, chosen from noisy distributions. It is all post-processing.

Its first column is the constant 1. A number then has one column, which is its exact value, shifted and scaled. A
category has an indicator for each level but its commonest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.core.bounding import Cells
from dither._internal.kinds.fit.features import spread_values
from dither._internal.kinds.fit.saved import OTHER, spelled_value
from dither._internal.spec import ColumnSpec

LEFT_OUT = -1
_SPARED = (0.04, 0.002)  # of the values on each side, which do not count for a number's spread
_FINEST = 4e-9  # about the narrowest bin; all in one count as one value
_CLEAR = 4  # deviations of noise by which pooled values must stand out


@dataclass(frozen=True, eq=False)
class Number:
    name: str
    column: ColumnSpec
    centre: float
    spread: float

    @classmethod
    def of(cls, name: str, leaves: Leaves) -> "Number":
        """The ends of its distribution are least well known, so they count only if all the rest is one value."""
        values = spread_values(leaves)
        for spared in _SPARED:
            inner = values.clip(*np.quantile(values, [spared, 1 - spared]))
            if np.ptp(inner) > _FINEST * max(np.abs(inner).max(), 1):
                return cls(name, leaves.column, float(inner.mean()), float(inner.std()))
        return cls(name, leaves.column, float(np.median(values)), 1)

    @property
    def means(self) -> Floats:
        return np.zeros(1)

    @property
    def covariance(self) -> Floats:
        return np.eye(1)


@dataclass(frozen=True, eq=False)
class Category:
    """Its levels are the listed values, and then all the others together if those are common enough."""

    name: str
    column: ColumnSpec
    cells: Cells
    units: Floats  # the noisy number in each level

    @classmethod
    def of(cls, name: str, leaves: Leaves, least: float, most: int, pool: bool = True) -> "Category":
        """Up to `most` levels of `least` units each. The commonest value is one however rare it is."""
        listed, mass = leaves.cells.listed, leaves.mass[:-1]
        common = np.argsort(-mass[:-1], kind="stable")[:most]
        common = common[: max(1, np.count_nonzero(mass[common] >= least))]
        kept = np.sort(common) if leaves.column.listed else common[np.argsort(listed[common])]
        rare = np.setdiff1d(np.flatnonzero(mass), kept)
        others, noise = mass[rare].sum(), np.sqrt(leaves.variance[rare].sum())
        pooled = not kept.size or (pool and others >= max(least, _CLEAR * noise))
        units = np.append(mass[kept], others) if pooled else mass[kept]
        return cls(name, leaves.column, Cells(listed[kept]), np.maximum(units, 1))

    @property
    def names(self) -> list[str]:
        listed = [spelled_value(value, self.column.type) for value in self.cells.listed.tolist()]
        return [*listed, OTHER][: self.units.size]

    @property
    def shares(self) -> Floats:
        return np.asarray(self.units / self.units.sum())

    @property
    def indicators(self) -> Floats:
        """For each level, its columns of the design."""
        return np.delete(np.eye(self.units.size), np.argmax(self.units), axis=1)

    @property
    def means(self) -> Floats:
        return self.shares @ self.indicators

    @property
    def covariance(self) -> Floats:
        return np.diag(self.means) - np.outer(self.means, self.means)

    def levels(self, values: np.ndarray) -> Indices:
        """The level of each value, or LEFT_OUT."""
        places = self.cells.place(values)[:-1]
        return np.where(places < self.units.size, places, LEFT_OUT)


Variable = Number | Category


@dataclass(frozen=True, eq=False)
class Encoding:
    """A model has an equation for each class but the commonest, or one for a number. Each has the design's width."""

    features: Sequence[Variable]
    target: Variable

    @classmethod
    def of(cls, leaves: Mapping[str, Leaves], target: Variable, least: float, most: int) -> "Encoding":
        """A level needs `least` units, and there are about `most` weights at most."""
        categories = {name: each for name, each in leaves.items() if is_categorical(each.column)}
        masses = np.sort(np.concatenate([[0], *(each.mass[:-2] for each in categories.values())]))[::-1]
        room = max(most // cls([], target).equations - len(leaves), 0)
        if room < masses.size:
            least = max(least, masses[room])
        features = [
            Category.of(name, each, least, room + 1) if name in categories else Number.of(name, each)
            for name, each in leaves.items()
        ]
        return cls(features, target)

    @property
    def equations(self) -> int:
        return 1 if isinstance(self.target, Number) else max(self.target.units.size - 1, 1)

    @cached_property
    def spans(self) -> list[slice]:
        """Each feature's columns of the design."""
        ends = np.cumsum([1, *(each.means.size for each in self.features)])
        return list(map(slice, ends[:-1], ends[1:]))

    @cached_property
    def mean_row(self) -> Floats:
        return np.concatenate([[1], *(each.means for each in self.features)])

    @property
    def number_places(self) -> list[int]:
        """The design's columns that are numbers."""
        return [
            span.start
            for span, each in zip(self.spans, self.features, strict=True)
            if isinstance(each, Number)
        ]

    @property
    def numbers(self) -> int:
        """How many there are: those of the design, and then the target if it is one."""
        return len(self.number_places) + isinstance(self.target, Number)

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.equations * self.mean_row.size

    def membership(self, place: int | None = None) -> Floats:
        """For each level of the category in this place, the sum of the design's columns that is 1 just in its rows.

        With no place, it is the one for all rows.
        """
        constant = np.eye(1, self.mean_row.size)
        if place is None:
            return constant
        feature = self.features[place]
        assert isinstance(feature, Category)
        sums = np.zeros((feature.units.size, self.mean_row.size))
        sums[:, self.spans[place]] = feature.indicators
        sums[np.argmax(feature.units)] = constant - sums.sum(axis=0)
        return sums

    @cached_property
    def memberships(self) -> Floats:
        """That for all rows, and then those of every level."""
        places = [place for place, each in enumerate(self.features) if isinstance(each, Category)]
        return np.vstack([self.membership(), *map(self.membership, places)])

    def blocks(self, hessian: Floats) -> list[Floats]:
        """Each equation's own part of it."""
        width = self.mean_row.size
        return [hessian[start : start + width, start : start + width] for start in range(0, self.size, width)]

    def placed(self, rows: Sequence[Floats]) -> Floats:
        """Each equation's rows, in its place among all the weights."""
        return np.vstack([np.kron(unit, own) for unit, own in zip(np.eye(self.equations), rows, strict=True)])

    def mean_rows(self, hessian: Floats, memberships: Floats) -> Floats:
        """For each equation, the mean row of each of these groups, with rows weighted as they are in the Hessian."""
        sums = [memberships @ block for block in self.blocks(hessian)]
        return self.placed([each / (each * memberships).sum(axis=1, keepdims=True) for each in sums])

    def first_weights(self) -> Floats:
        """Those of the model that knows only the target's distribution."""
        weights = np.zeros((self.equations, self.mean_row.size))
        if isinstance(self.target, Category):
            weights[:, 0] = np.log(self.target.means / self.target.shares.max())
        return weights.ravel()

    def first_curvature(self, variances: Floats) -> Floats:
        """What one row would add to the Hessian at those weights, if the columns were independent.

        `variances` are those of the numbers, in spreads squared.
        """
        products = np.outer(self.mean_row, self.mean_row)
        for span, each in zip(self.spans, self.features, strict=True):
            products[span, span] += each.covariance
        products[self.number_places, self.number_places] = variances
        return np.asarray(np.kron(self.target.covariance, products), np.float64)
