"""Synthetic rows that have their values, but no ids or distinct keys yet."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.files import Column


@dataclass(frozen=True)
class Draft:
    """Rows are in order of `unit`, if they have one. Units are numbered from 0."""

    columns: dict[str, Column]
    unit: Indices | None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def take(self, rows: Indices) -> "Draft":
        unit = None if self.unit is None else np.unique(self.unit[rows], return_inverse=True)[1]
        return Draft({name: column[rows] for name, column in self.columns.items()}, unit)

    @staticmethod
    def joined(drafts: Sequence["Draft"]) -> "Draft":
        columns = {name: _stacked([each.columns[name] for each in drafts]) for name in drafts[0].columns}
        starts = np.cumsum([0, *map(len, drafts)])
        units = [
            each.unit + start for each, start in zip(drafts, starts, strict=False) if each.unit is not None
        ]
        return Draft(columns, np.concatenate(units) if units else None)


def _stacked(columns: Sequence[Column]) -> Column:
    mask = np.concatenate([np.ma.getmaskarray(column) for column in columns])
    return np.ma.MaskedArray(np.concatenate([column.data for column in columns]), mask)
