"""What a sample of whole units says about keys.

Privacy. Keys go into the project file, which is public, with no noise. So every figure here counts each unit once,
however many rows it has, and a rule is broken only if many units break it. One unit then changes nothing unless nearly
that many others already agree with it, as for the types that `dither init` proposes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.files import Table
from dither._internal.files.read.support import units_needed

Codes = NDArray[np.int64]
Flags = NDArray[np.bool_]

_FEWEST_UNITS = 50
_STRAY_REPEATS = 0.001  # the share of units that may repeat a key


@dataclass(frozen=True)
class Match:
    """Shares of a table's rows, with each unit weighing the same."""

    filled: float  # of all rows
    found: float  # of the filled ones, those that the other table has
    same_owner: float  # of the filled ones, those that it has under the same unit


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of a share of the units, or all those of a public table."""

    rows: Table
    owners: Codes
    share: float
    is_public: bool = False
    _coded: dict[tuple[str, ...], tuple[Codes, dict[Any, int]]] = field(default_factory=dict)

    @cached_property
    def _unit_of_row(self) -> Codes:
        return np.unique(self.owners, return_inverse=True)[1]

    @cached_property
    def units(self) -> int:
        return int(self._unit_of_row.max(initial=-1)) + 1

    @property
    def is_large_enough(self) -> bool:
        return self.units >= _FEWEST_UNITS

    def coded(self, columns: tuple[str, ...]) -> tuple[Codes, dict[Any, int]]:
        """A number for each row's value, which is -1 if a cell is empty, and the number of each value."""
        if columns not in self._coded:
            cells = [self.rows[column].tolist() for column in columns]
            values = cells[0]
            if len(cells) > 1:
                values = [None if None in row else row for row in zip(*cells, strict=True)]
            numbers = {value: number for number, value in enumerate(dict.fromkeys([None, *values]), -1)}
            codes = np.fromiter(map(numbers.__getitem__, values), np.int64, len(values))
            del numbers[None]
            self._coded[columns] = codes, numbers
        return self._coded[columns]

    def is_exactly_unique(self, columns: tuple[str, ...]) -> bool:
        """For a public table, which allows no exception."""
        return len(self.coded(columns)[1]) == len(self.rows) > 0

    def is_unique(self, column: str) -> bool:
        codes = self.coded((column,))[0]
        if not self._is_rare(self._units_with((codes < 0) | _repeated(self._unit_of_row, codes))):
            return False
        # One test account may share a value with everybody, so the few units with the most repeats are set aside.
        nothing = np.zeros_like(codes)
        codes = np.where(self._of_the_few_with_most((codes >= 0) & _repeated(nothing, codes)), -1, codes)
        # A repeat between two units shows only if both are in the sample, so fewer of those are allowed.
        return self._is_rare(self._units_with((codes >= 0) & _repeated(nothing, codes)), self.share)

    def has_one_row_each(self) -> bool:
        return self._is_rare(int((np.bincount(self._unit_of_row) > 1).sum()))

    def distinct_by_design(self, group: str, columns: tuple[str, ...]) -> float:
        """If no two rows of a group agree on `columns`, the share of units in which chance would have some agree.

        Units with one row in each group do not count. It is 0 if rows do agree, or if luck could explain why not.
        """
        groups = np.unique(_paired(self._unit_of_row, self.coded((group,))[0]), return_inverse=True)[1]
        codes = self.coded(columns)[0]
        repeating = self._units_with((codes < 0) | _repeated(groups, codes))
        if not self._is_rare(repeating):
            return 0
        weights = 1 / np.bincount(self._unit_of_row)[self._unit_of_row]
        dealt = np.random.default_rng(0).choice(codes, codes.size, p=weights / weights.sum())
        by_chance = self._units_with(_repeated(groups, dealt))
        if by_chance < units_needed(self.units) + 5 * repeating:
            return 0
        return by_chance / self._units_with(_repeated(groups, np.zeros_like(groups)))

    def has_units_of(self, other: "Sample") -> bool:
        """Whether it has nearly all of them."""
        missing = np.setdiff1d(other.owners, self.owners).size
        return missing < max(units_needed(other.units), 0.02 * other.units)

    def is_varied(self, column: str) -> bool:
        """Whether many units have another value than the two commonest. Flags match other tables by accident."""
        codes = self.coded((column,))[0]
        weights = 1 / np.bincount(self._unit_of_row)[self._unit_of_row]
        commonest = np.argsort(-np.bincount(codes[codes >= 0], weights[codes >= 0]))[:2]
        return self._units_with((codes >= 0) & ~np.isin(codes, commonest)) >= units_needed(self.units)

    def match(self, columns: tuple[str, ...], other: "Sample", key: Sequence[str]) -> Match:
        codes, numbers = self.coded(columns)
        their_codes, their_numbers = other.coded(tuple(key))
        filled = codes >= 0
        if self._units_with(filled) < units_needed(self.units) or not their_numbers:
            return Match(0, 0, 0)
        theirs = np.array([*(their_numbers.get(value, -1) for value in numbers), -1])[codes]
        # So that no unit can supply by itself what everybody else refers to.
        weights = 1 / np.bincount(self._unit_of_row)[self._unit_of_row]
        referring = np.bincount(theirs + 1, weights, len(their_numbers) + 1)[1:]
        usual = ~other._of_the_few_with_most(np.append(referring, 0)[their_codes])
        owners = np.unique(np.concatenate([self.owners, other.owners]), return_inverse=True)[1]
        pairs = _paired(owners, np.concatenate([theirs, their_codes]))
        same_owner = (theirs >= 0) & np.isin(pairs[: theirs.size], pairs[theirs.size :])
        found = (theirs >= 0) & np.isin(theirs, their_codes[usual])
        everywhere = np.ones_like(filled)
        return Match(
            self._mean(filled, everywhere), self._mean(found, filled), self._mean(same_owner, filled)
        )

    def _mean(self, flags: Flags, among: Flags) -> float:
        """The mean over units of the share of their rows. Too few exceptions to count are none."""
        if self._units_with(among & ~flags) < units_needed(self._units_with(among)):
            return 1
        sizes = np.bincount(self._unit_of_row, among)
        return float(np.mean(np.bincount(self._unit_of_row, flags)[sizes > 0] / sizes[sizes > 0]))

    def _of_the_few_with_most(self, amounts: NDArray[Any]) -> Flags:
        """All the rows of the few units that have most of these. A public table has no such units."""
        counts = np.bincount(self._unit_of_row, amounts)
        few = np.argsort(-counts, kind="stable")[
            : 0 if self.is_public else max(units_needed(self.units) // 4, 2)
        ]
        return np.isin(self._unit_of_row, few)

    def _units_with(self, flags: Flags) -> int:
        return int(np.count_nonzero(np.bincount(self._unit_of_row[flags])))

    def _is_rare(self, units: int, visible: float = 1) -> bool:
        return units < max(units_needed(self.units), _STRAY_REPEATS * visible * self.units)


def _paired(first: Codes, second: Codes) -> Codes:
    """One number for each pair."""
    return np.asarray((first + 1) * (second.max(initial=0) + 2) + second + 1)


def _repeated(groups: Codes, codes: Codes) -> Flags:
    """The rows that share both their group and their value with another."""
    _, place, counts = np.unique(_paired(groups, codes), return_inverse=True, return_counts=True)
    return np.asarray(counts[place] > 1)
