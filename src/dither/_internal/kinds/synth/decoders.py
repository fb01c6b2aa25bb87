"""From a model's cells back to values of a column's own type. All post-processing."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from dither._internal.arrays import Indices
from dither._internal.binning.leaves import STEPS, Leaves
from dither._internal.files import Column, column_of
from dither._internal.graphical.row_sampler import Codes, allot
from dither._internal.postprocess.saved_model import Stored, require
from dither._internal.spec import ColumnSpec, as_number

OTHER = "(other)"
_NARROW = 1e-9  # an interval this narrow that ends at zero is the spike at zero


class Decoder(Stored):
    """Leaves are the listed values, then the intervals between the edges, then any other value, then missing."""

    name: str
    declared: ColumnSpec
    listed: list[str] | list[bool] | list[float]
    edges: list[float] = Field(min_length=1)
    mass: list[NonNegativeFloat]
    cell: list[NonNegativeInt]  # of each leaf
    step: NonNegativeFloat = 0
    fixed: bool = False  # whether all rows of a unit share one value

    @classmethod
    def of(cls, name: str, leaves: Leaves, cell: Indices, fixed: bool) -> Self:
        return cls(
            name=name,
            declared=leaves.column,
            listed=leaves.cells.listed.tolist(),
            edges=leaves.cells.edges.tolist(),
            mass=leaves.mass.round(3).tolist(),
            cell=cell.tolist(),
            step=leaves.step,
            fixed=fixed,
        )

    @model_validator(mode="after")
    def _whole(self) -> Self:
        require(
            len(self.mass) == len(self.cell) == len(self.listed) + len(self.edges) + 1, "leaves do not add up"
        )
        wanted = {"text": str, "boolean": bool}.get(self.declared.type, float)
        require(all(isinstance(value, wanted) for value in self.listed), "values of the wrong type")
        require(wanted is float or len(self.edges) == 1, "only numbers and times have intervals")
        require(
            max(self.cell) < len(self.cell) and self.edges == sorted(self.edges),
            "cells or edges out of order",
        )
        require(not self.step or self.step in STEPS.get(self.declared.type, ()), "an unknown step")
        return self

    def leaves(self, codes: Codes, others: Sequence[Indices], generator: np.random.Generator) -> Indices:
        """A leaf within each row's cell."""
        cell = np.array(self.cell)
        mass = np.array(self.mass) + 1e-9 * (np.arange(cell.size) < len(self.listed))
        mass[-1] += 1e-6  # with nothing else to go on, a cell is missing
        return allot((cell == np.arange(cell.max() + 1)[:, None]) * mass, codes, generator, others)

    def values(self, leaf: Indices, generator: np.random.Generator) -> Column:
        kind, edges = self.declared.type, np.array(self.edges)
        spells_other = kind == "text" and not self.declared.values  # elsewhere, any other value is left empty
        missing = leaf >= len(self.cell) - (1 if spells_other else 2)
        if kind == "text":
            return column_of(np.array([*self.listed, OTHER, ""], object)[leaf], kind, missing)
        if kind == "boolean":
            return column_of(np.array([*self.listed, False, False])[leaf], kind, missing)
        low = np.concatenate([self.listed, edges[:-1], [0, 0]])[leaf]
        high = np.concatenate([self.listed, edges[1:], [0, 0]])[leaf]
        values = high - (high - low) * generator.random(leaf.size)
        ends = [float(as_number(end)) for end in self.declared.bounds or (-np.inf, np.inf)]
        if kind == "number":
            # With no common step, digits far below an interval's width would still be false precision.
            places = np.clip(2 - np.floor(np.log10(np.where(high > low, high - low, 1))), 0, 200)
            scale = np.rint(1 / self.step) if self.step else 10.0**places
            exact = (high == low) | ((high == 0) & (low > -_NARROW))
            values = np.where(exact, high, np.rint(np.where(exact, 0, values) * scale) / scale)
            return column_of(np.clip(values, ends[0], ends[1]) + 0.0, kind, missing)
        values = np.ceil(values)
        if step := self.step:
            stepped = (
                np.clip(np.rint(values / step), np.ceil(ends[0] / step), np.floor(ends[1] / step)) * step
            )
            values = np.where(high - low > 1, stepped, values)
        least, most = max(ends[0], -(2.0**63)), min(ends[1], np.nextafter(2.0**63, 0))
        whole = np.clip(values, least, most).astype(np.int64)
        unit = {"date": "datetime64[D]", "timestamp": "datetime64[s]"}.get(kind, "int64")
        return column_of(whole.astype(unit), kind, missing)
