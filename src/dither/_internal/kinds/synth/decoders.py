"""From a model's cells back to values of a column's own type. All post-processing."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from dither._internal.arrays import Floats, Indices
from dither._internal.binning.codes import nearest
from dither._internal.binning.density import Heap, multiples
from dither._internal.binning.leaves import STEPS, Leaves
from dither._internal.binning.support import NARROW
from dither._internal.files import Column, column_of
from dither._internal.graphical.row_sampler import Codes, allot
from dither._internal.kinds.synth.identifiers import made_distinct, stand_ins
from dither._internal.kinds.synth.numbers import as_column, ends_of, in_steps
from dither._internal.postprocess.saved_model import Stored, require
from dither._internal.spec import ColumnSpec

OTHER = "(other)"


class Decoder(Stored):
    """Leaves are the listed values, then the intervals between the edges, then any other value, then missing."""

    name: str
    declared: ColumnSpec
    listed: list[str] | list[bool] | list[float]
    edges: list[float] = Field(min_length=1)
    mass: list[NonNegativeFloat]
    cell: list[NonNegativeInt]  # of each leaf
    step: NonNegativeFloat = 0
    heaps: list[tuple[PositiveFloat, NonNegativeFloat]] = Field(default_factory=list)  # as in `density.Heap`
    fixed: bool = False  # whether all rows of a unit share one value
    existing: list[float] = Field(default_factory=list)  # if any, the only numbers to draw, in order
    clock: Literal[0, 4, 6] = 0  # the digits of a time of day, if the numbers are HHMM or HHMMSS
    unique: bool = False  # whether no two rows, or units if it is fixed, share a number
    once: bool = False  # whether no two rows of a unit share a value
    # Made-up texts for each row of another value; 0 writes OTHER.
    stand_ins: float = Field(default=0, ge=0, le=1)

    @classmethod
    def of(cls, name: str, leaves: Leaves, cell: Indices, fixed: bool, **settings: Any) -> Self:
        return cls(
            name=name,
            declared=leaves.column,
            listed=leaves.cells.listed.tolist(),
            edges=leaves.cells.edges.tolist(),
            mass=leaves.mass.round(3).tolist(),
            cell=cell.tolist(),
            step=leaves.step,
            heaps=list(leaves.heaps),
            fixed=fixed,
            **settings,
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
        steps = {self.step, *(step for step, _ in self.heaps)}
        require(steps <= {0, *STEPS.get(self.declared.type, ())}, "an unknown step")
        require(sum(share for _, share in self.heaps) <= 1, "heaps hold more than all values")
        require(self.existing == sorted(self.existing), "values out of order")
        require(wanted is str or not self.stand_ins, "only text has stand-ins")
        require(wanted is float or not self.unique, "only numbers and times are made distinct")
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
        values = (self._times_within if self.clock else self._within)(low, high, generator)
        if self.existing:
            values = np.array(self.existing)[nearest(np.array(self.existing), values)]
        return as_column(np.where(missing, np.nan, values), self.declared)

    def _within(self, low: Floats, high: Floats, generator: np.random.Generator) -> Floats:
        """A value in each interval, in the column's form."""
        share = generator.random(low.size)
        if self.declared.type == "number":
            # With no common step, digits far below an interval's width would still be false precision.
            places = np.clip(2 - np.floor(np.log10(np.where(high > low, high - low, 1))), 0, 200)
            scale = 1 / in_steps(np.ones(1), self.step) if self.step else 10.0**places
            exact = (high == low) | ((high == 0) & (low > -NARROW))
            points = _multiple_within(
                np.where(exact, 0, low) * scale, np.where(exact, 0, high) * scale, share
            )
            values = np.where(exact, high, in_steps(points, self.step) if self.step else points / scale)
        else:
            values = self._whole_within(low, high, share, self.step or 1, ends_of(self.declared))
        return self._heaped(values, low, high, [] if self.unique else self.heaps, generator)

    def _times_within(self, low: Floats, high: Floats, generator: np.random.Generator) -> Floats:
        """The same for times of day, which are drawn as minutes or seconds since midnight."""
        places = self.clock // 2
        day, steps = 24 * 60 ** (places - 1), {5: 5, 10: 10, 100: 60, 1000: 600, 10_000: 3600}
        first, last = (
            np.minimum(_rebased(np.maximum(end, 0), 100, 60, places), day - 1) for end in (low, high)
        )
        step = min(steps.get(int(self.step), 1), 60)
        times = self._whole_within(first, last, generator.random(low.size), step, (0, day - 1))
        heaps = [(steps[int(coarse)], share) for coarse, share in self.heaps if coarse in steps]
        times = _rebased(self._heaped(times, first, last, heaps, generator), 60, 100, places)
        midnight = 24 * 100 ** (places - 1)  # as some tables write it
        return np.where((high == midnight) & (high - low <= 1), high, times)

    def _heaped(
        self, values: Floats, low: Floats, high: Floats, heaps: Sequence[Heap], generator: np.random.Generator
    ) -> Floats:
        """Some values move to a round number in their interval, as often as such numbers make up its rows."""
        if not heaps:
            return values
        room = [share * step * multiples(low, high, step) for step, share in heaps]
        plain = (1 - sum(share for _, share in heaps)) * (high - low)
        left = generator.random(values.size) * (plain + sum(room))
        for (step, _), own in zip(heaps, room, strict=True):
            rounded = _multiple_within(low / step, high / step, generator.random(values.size))
            rounded = in_steps(rounded, step)
            values = np.where((left >= 0) & (left < own) & ~np.isin(rounded, self.listed), rounded, values)
            left -= own
        return values

    @staticmethod
    def _whole_within(
        low: Floats, high: Floats, share: Floats, step: float, ends: tuple[float, float]
    ) -> Floats:
        steps = _multiple_within(low / step, high / step, share)
        stepped = np.clip(steps, np.ceil(ends[0] / step), np.floor(ends[1] / step)) * step
        return np.where(high - low > 1, stepped, np.clip(np.ceil(high), *ends))

    def identified(self, column: Column, unit: Indices | None, generator: np.random.Generator) -> Column:
        """With distinct keys, or stand-ins for other text. Rows are in order of `unit`, if they have one."""
        if not (self.unique or self.stand_ins):
            return column
        if self.fixed and unit is not None:
            _, firsts, holder = np.unique(unit, return_index=True, return_inverse=True)
            return self.identified(column[firsts], None, generator)[holder]
        if self.unique:
            step = self.step or (1e-6 if self.declared.type == "number" else 1)
            return made_distinct(column, step, ends_of(self.declared))
        rows = np.flatnonzero((column.data == OTHER) & ~column.mask)
        new = generator.random(rows.size) < self.stand_ins
        new[:1] = True
        if unit is not None:  # as with an invoice's number, a repeat is within one unit
            new[1:] |= np.diff(unit[rows]) != 0
        numbers = np.cumsum(new) - 1
        column[rows] = stand_ins(self.name, generator.permutation(numbers) if unit is None else numbers)
        return column


def _multiple_within(low: Floats, high: Floats, share: Floats) -> Floats:
    """The whole number that is this share of the way down those in (low, high], or else the nearest."""
    first, last = np.floor(low + 1e-6), np.floor(high + 1e-6)
    return np.where(last > first, last - np.floor((last - first) * share), np.rint((low + high) / 2))


def _rebased(values: Floats, base: int, new_base: int, places: int) -> Floats:
    """A time of day with its minutes and seconds in another base. Those past 59 count as 59."""
    result = values // base ** (places - 1)
    for place in reversed(range(places - 1)):
        result = result * new_base + np.minimum(values // base**place % base, 59)
    return np.asarray(result)
