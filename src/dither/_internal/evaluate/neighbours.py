"""Rows as an attacker compares them: numbers by their percentile among the real ones, and categories by equality."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices
from dither._internal.evaluate.column_values import as_numbers, in_type
from dither._internal.evaluate.reading import Side, distinct
from dither._internal.spec import NUMERIC, ColumnSpec

Distances = NDArray[np.int32]

FAR = 100  # between two categories, and between the two ends of a range
EMPTY = -FAR
_CLOSE = 0.05  # a guess at a number is right to within this share of it


@dataclass(frozen=True)
class Feature:
    """What one column's codes mean."""

    ordered: bool
    numbers: Floats | None  # by exact code, for a column of numbers

    def right(self, guess: int, truth: int) -> bool:
        """Of two exact codes."""
        if guess == truth or self.numbers is None:
            return bool(guess == truth)
        return bool(abs(self.numbers[guess] - self.numbers[truth]) <= _CLOSE * abs(self.numbers[truth]))


@dataclass(frozen=True)
class Rows:
    features: Sequence[Feature]
    coarse: Sequence[Indices]  # by column: a percentile, with `EMPTY` for an empty cell, or a category's code
    exact: Sequence[Indices]
    owners: Indices

    def __len__(self) -> int:
        return self.owners.size

    def take(self, rows: Indices) -> "Rows":
        coarse, exact = ([column[rows] for column in each] for each in (self.coarse, self.exact))
        return Rows(self.features, coarse, exact, self.owners[rows])

    def distances(self, targets: "Rows", row: int, columns: Sequence[int]) -> Distances:
        """From one target to each of these rows: the sum of the distances in each column."""
        gaps, unequal = np.zeros(len(self), np.uint16), np.zeros(len(self), np.uint16)
        for i in columns:
            column, value = self.coarse[i], targets.coarse[i][row]
            if self.features[i].ordered and value != EMPTY:
                # Read as unsigned, the larger less the smaller is right even where it overflows 8 bits.
                gap = (np.maximum(column, value) - np.minimum(column, value)).view(np.uint8)
                gaps += np.minimum(gap, FAR)
            else:
                unequal += column != value
        return gaps + unequal.astype(np.int32) * FAR


def coded(columns: dict[str, ColumnSpec], sides: Sequence[Side]) -> list[Rows]:
    """The sampled rows of each table, in the same codes. The first is the real one."""
    features, coarse, exact = [], [], []
    ends = np.cumsum([side.sample.size for side in sides])[:-1]
    for name, spec in columns.items():
        kind = "text" if any(side.types[name] == "text" for side in sides) else spec.type
        values, codes = distinct(*(in_type(side.column(name), kind)[side.sample] for side in sides))
        ordered = kind not in ("text", "boolean") and not spec.category
        numbers = np.append(as_numbers(values), np.nan) if ordered and kind in NUMERIC else None
        features.append(Feature(ordered, numbers))
        exact.append(np.split(codes.astype(np.int32), ends))
        if ordered:
            counts = np.bincount(exact[-1][0], minlength=values.size + 1)[:-1]
            middles = (np.cumsum(counts) - counts / 2) * FAR / max(1, counts.sum())
            coarse.append(np.split(np.append(middles.round(), EMPTY).astype(np.int8)[codes], ends))
        else:
            coarse.append(np.split(codes.astype(np.min_scalar_type(values.size)), ends))
    return [
        Rows(features, [each[i] for each in coarse], [each[i] for each in exact], side.owners[side.sample])
        for i, side in enumerate(sides)
    ]
