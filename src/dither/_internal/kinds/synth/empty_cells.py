"""Cells that are empty together, such as the times and delays of a cancelled flight.

Privacy. Which of a row's cells are empty is one number that follows from that row alone. Its common values are found
and counted as a category's are, by `binning.discovery`. The rest is post-processing.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from dither._internal.binning.discovery import Discovery
from dither._internal.binning.leaves import Leaves
from dither._internal.core.bounding import Records
from dither._internal.core.bounding.formulas import EmptyCells
from dither._internal.files import Column
from dither._internal.graphical.row_sampler import allot
from dither._internal.postprocess.saved_model import Stored, require
from dither._internal.spec import ColumnSpec

_MOST_COLUMNS, _MOST_PATTERNS = 52, 64
_LEFT_OVER = 0.03  # the share of rows that may have a pattern too rare to show
_COST_OF_A_CELL = 4  # changing one more cell of a row is e to this power less likely
_ROUNDS = 100
_PATTERN = "\0empty"  # no real column can have this name


class EmptyPatterns(Stored):
    """The only ways in which these columns are empty, and how many rows have each."""

    columns: list[str] = Field(min_length=2, max_length=_MOST_COLUMNS)
    patterns: list[list[bool]] = Field(min_length=1, max_length=_MOST_PATTERNS)
    rows: list[PositiveFloat]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        shape = len(self.patterns), {len(pattern) for pattern in self.patterns}
        require(shape == (len(self.rows), {len(self.columns)}), "patterns of empty cells are malformed")
        return self

    def twins(self, name: str) -> list[str]:
        """The columns that are empty exactly when this one is, and itself."""
        gaps = dict(zip(self.columns, zip(*self.patterns, strict=True), strict=True))
        return [other for other in gaps if gaps[other] == gaps[name]] if name in gaps else [name]

    def impose(self, made: dict[str, Column], generator: np.random.Generator) -> None:
        """Give each pattern its share of the rows, changing few cells. A cell is filled from a row of its pattern."""
        empty, patterns = np.column_stack([made[name].mask for name in self.columns]), np.array(self.patterns)
        _, firsts, kind, counts = np.unique(
            empty @ 2 ** np.arange(len(self.columns)),
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        drawn = empty[firsts].astype(float)
        chances = np.exp(-_COST_OF_A_CELL * (drawn @ ~patterns.T + (1 - drawn) @ patterns.T))
        for _ in range(_ROUNDS):  # iterative proportional fitting
            chances *= self.rows / (counts @ chances)
            chances /= chances.sum(axis=1, keepdims=True)
        chosen = allot(chances, kind, generator)
        for i, name in enumerate(self.columns):
            column, filled = made[name], ~empty[:, i]
            for number in np.flatnonzero(~patterns[:, i]) if filled.any() else ():
                rows = chosen == number
                donors = np.flatnonzero(rows & filled if (rows & filled).any() else filled)
                column[rows & ~filled] = column[generator.choice(donors, np.count_nonzero(rows & ~filled))]
            column[patterns[chosen, i]] = np.ma.masked

    @property
    def note(self) -> str:
        return (
            f"{', '.join(self.columns)} are empty only in the {len(self.rows)} combinations that were found."
        )


def find_patterns(
    records: Records, leaves: Mapping[str, Leaves], discovery: Discovery
) -> EmptyPatterns | None:
    """None unless a few patterns, in which columns are empty together, account for nearly all rows.

    A pattern that many units have in a few of their rows can be found even where no single column shows a gap.
    """
    emptied = {name: each.mass[-1] for name, each in leaves.items() if each.mass[:-1].any()}
    names = [name for name in emptied if emptied[name] or records.cap > 2]
    names = sorted(sorted(names, key=lambda name: -emptied[name])[:_MOST_COLUMNS], key=names.index)
    if len(names) < 2 or not discovery.delta:
        return None
    derived = records.derived(_PATTERN, EmptyCells(tuple(names)))
    found = discovery.leaves(derived, _PATTERN, ColumnSpec(type="integer", category=True))
    mass = found.mass[:-2]
    # The two commonest are kept whatever their counts, since they are sure to exist.
    order = np.argsort(-mass)[:_MOST_PATTERNS]
    kept = order[(mass[order] > 2 * np.sqrt(found.variance[order])) | (np.arange(order.size) < 2)]
    patterns = (found.cells.listed[kept].astype(np.int64)[:, None] >> np.arange(len(names))) % 2 == 1
    varied = patterns.any(axis=0) & ~patterns.all(axis=0)
    is_free = kept.size == 2 ** int(varied.sum())  # every combination occurs
    if varied.sum() < 2 or is_free or found.mass[-2] > _LEFT_OVER * found.mass.sum():
        return None
    return EmptyPatterns(
        columns=[name for name, varies in zip(names, varied, strict=True) if varies],
        patterns=patterns[:, varied].tolist(),
        rows=mass[kept].tolist(),
    )
