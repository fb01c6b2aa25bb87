"""The rows of one synthetic table while they are being drawn."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dither._internal.arrays import Floats, Indices, run_starts
from dither._internal.core.bounding.siblings import Feature, Siblings
from dither._internal.files import Column
from dither._internal.kinds.synth.database.names import UNITS

_MOST_STRATA = 30  # cells of one variable


@dataclass
class Rows:
    """Siblings are adjacent. A cell's number is one past the variable's last where it does not apply."""

    group: Indices  # equal for siblings
    lineage: dict[str, Indices]  # each row's own in every table above, and its unit
    weights: Floats  # as the cap on a unit's rows would give them
    cells: dict[str, Indices] = field(default_factory=dict)  # of its own variables, and of those above
    values: dict[str, Column] = field(default_factory=dict)  # those that are shared with tables below

    strata: list[str] = field(default_factory=list)  # the variable above it that has the most cells, if any

    @classmethod
    def units(cls, count: int) -> "Rows":
        return cls(np.arange(count), {UNITS: np.arange(count)}, np.ones(count))

    def __len__(self) -> int:
        return self.group.size

    @cached_property
    def siblings(self) -> Siblings:
        return Siblings(run_starts(self.group))

    def seen(self, feature: Feature) -> Indices:
        """A feature of some cells, which is a number of a cell again."""
        return feature.of(self.cells[feature.source].astype(np.float64), self.siblings).astype(np.int16)

    def take(self, rows: Indices) -> "Rows":
        return Rows(
            self.group[rows],
            {name: own[rows] for name, own in self.lineage.items()},
            self.weights[rows],
            {name: cells[rows] for name, cells in self.cells.items()},
            {name: values[rows] for name, values in self.values.items()},
            self.strata,
        )

    def children(self, table: str, counts: Indices) -> "Rows":
        """So many for each of these rows, which are those of `table`."""
        parents = np.repeat(np.arange(len(self)), counts)
        rows = self.take(parents)
        rows.group = rows.lineage[table] = parents
        sizes = {name: int(cells.max()) for name, cells in self.cells.items()}
        rows.strata = sorted(
            (name for name in sizes if sizes[name] < _MOST_STRATA), key=lambda name: -sizes[name]
        )[:1]
        return rows
