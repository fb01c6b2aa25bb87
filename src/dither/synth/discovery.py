"""Finding each column's categories and bins privately.

Privacy. An undeclared value is listed only if it passes the meter's key selection, so a value that one unit holds
alone appears with probability at most delta. Intervals start from a fixed logarithmic grid, or from declared
bounds, and are split according to noisy counts. No edge is ever a value from the data.
"""

from collections.abc import Mapping
from datetime import date, datetime
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither.mechanisms import Meter, Noisy, magnitudes
from dither.relational import Cells, Floats, Records
from dither.spec import ColumnSpec
from dither.synth.leaves import Leaves

# Shares of the whole charge. A later pass spends only on the columns that need it.
FIRST_VALUES = 0.09
_FIRST_COUNTS = 0.06
_MORE_VALUES = 0.10
_SPLITS = 0.035
_SPLIT_PASSES = 4
_MOST_FOR_ONE = 2.5  # times an even split between all columns
VALUES_PER_UNIT = 20

_DAY = 86_400
_CALENDAR = (-719_162, 2_932_896)  # the years 1 to 9999, in days since 1970


def needs_values(column: ColumnSpec) -> bool:
    return column.type == "text" and not column.values


def _number(value: Any) -> Any:
    if isinstance(value, datetime):
        return (value - datetime(1970, 1, 1)).total_seconds() // 1
    return (value - date(1970, 1, 1)).days if isinstance(value, date) else value


def _declared(column: ColumnSpec) -> NDArray[Any]:
    if column.type == "boolean":
        return np.array(column.values or (False, True))
    return np.array([_number(v) for v in column.values or ()], object if column.type == "text" else float)


def _first_edges(column: ColumnSpec) -> Floats:
    if column.values or column.type in ("text", "boolean"):
        return np.zeros(1)
    whole, edges = column.type != "number", magnitudes.SIGNED
    if column.bounds:
        low, high = (float(_number(end)) for end in column.bounds)
        edges = np.linspace(low - whole, high, 33)
    elif column.type in ("date", "timestamp"):
        edges = np.clip(edges, *np.array(_CALENDAR) * (_DAY if column.type == "timestamp" else 1))
    return np.unique(np.floor(edges) if whole else edges)


class _Discovery:
    def __init__(
        self, records: Records, columns: Mapping[str, ColumnSpec], meter: Meter, single: bool
    ) -> None:
        self.records, self.columns, self.meter = records, columns, meter
        self.values_cap = 1 if single else VALUES_PER_UNIT
        self.whole = meter.left.amount
        self.listed = {name: _declared(column) for name, column in columns.items()}
        self.leaves: dict[str, Leaves] = {}

    def each(self, share: float, takers: float) -> Fraction:
        return self.whole * Fraction(
            share * min(1 / takers, _MOST_FOR_ONE / len(self.columns))
        ).limit_denominator(10**9)

    def find_values(self, weights: Mapping[str, float], share: float, delta: Fraction) -> None:
        for name, weight in weights.items():
            candidates = self.records.candidates(name, self.listed[name], self.values_cap, self.meter.norm)
            amount = self.each(share, sum(weights.values())) * Fraction(weight)
            found, _ = self.meter.select_keys(candidates, amount, delta / len(weights), "find common values")
            self.listed[name] = np.concatenate([self.listed[name], found])

    def count(self, name: str, cells: Cells, amount: Fraction) -> Noisy:
        marginal = self.records.coded({name: cells}).marginal((name,))
        return self.meter.add_noise(marginal, amount, "measure single columns")

    def first_counts(self, name: str, amount: Fraction) -> None:
        column = self.columns[name]
        cells = Cells(self.listed[name], _first_edges(column))
        noisy = self.count(name, cells, amount)
        deviation, listed = float(noisy.deviation[0]), cells.listed.size
        mass = np.where(noisy.values > 2.5 * deviation, noisy.values, 0)
        mass[:listed] = np.maximum(
            noisy.values[:listed], 0 if column.values or column.type == "boolean" else deviation
        )
        if cells.rest > listed:
            mass[listed : cells.rest] = magnitudes.occupied(
                Noisy(noisy.values[listed : cells.rest], noisy.noise, noisy.step)
            )
            mass[cells.rest] = 0
        if not mass.any():  # nothing stands out, but what is declared is still better than nothing
            mass[: cells.rest] = bool(column.values or column.bounds or column.type == "boolean")
        self.leaves[name] = Leaves(column.type, cells, mass, closed=bool(column.values))

    def pieces(self, name: str, amount: Fraction) -> NDArray[np.intp]:
        """Into how many parts each interval can be split with each part still clear of the noise."""
        leaves = self.leaves[name]
        mass = leaves.mass[leaves.cells.listed.size : leaves.cells.rest]
        part = max(5 * self.meter.multiplier(amount) * self.records.cap, leaves.mass.sum() / 400)
        width = np.diff(leaves.cells.edges)
        room = (
            width
            if leaves.whole
            else np.where(width > 1e-9 * np.maximum(np.abs(leaves.cells.edges[1:]), 1), 32, 1)
        )
        return np.clip(np.minimum(mass / part, room), 1, 32).astype(np.intp)

    def split(self, name: str, amount: Fraction) -> None:
        leaves, pieces = self.leaves[name], self.pieces(name, amount)
        old, listed = leaves.cells.edges, leaves.cells.listed
        cuts = np.concatenate(
            [old[:1], *(np.linspace(a, b, n + 1)[1:] for a, b, n in zip(old, old[1:], pieces, strict=False))]
        )
        cells = Cells(listed, np.unique(np.floor(cuts) if leaves.whole else cuts))
        noisy = self.count(name, cells, amount)
        parent = np.searchsorted(old, cells.edges[1:]) - 1
        seen = noisy.values[listed.size : cells.rest]
        # A part that noise could explain is probably outside the data's range. The others share the parent.
        share = np.where(seen > 2 * noisy.deviation[0], seen, 1e-9)
        inner = leaves.mass[listed.size + parent] * share / np.bincount(parent, share)[parent]
        mass = np.concatenate(
            [leaves.mass[: listed.size], np.where(inner > 1e-3, inner, 0), leaves.mass[-2:]]
        )
        self.leaves[name] = Leaves(leaves.kind, cells, mass, leaves.closed)


def discover(
    records: Records, columns: Mapping[str, ColumnSpec], meter: Meter, single: bool
) -> dict[str, Leaves]:
    search = _Discovery(records, columns, meter, single)
    # Numbers can do without listed values, which only add their spikes, so they get less.
    open_columns = {
        name: 1.0 if column.type == "text" else 0.5
        for name, column in columns.items()
        if not column.values and column.type != "boolean" and meter.left.delta
    }
    search.find_values(open_columns, FIRST_VALUES, meter.left.delta / 2)
    for name in columns:
        search.first_counts(name, search.each(_FIRST_COUNTS, len(columns)))

    unfinished = {
        name: 1.0 for name in open_columns if columns[name].type == "text" and search.leaves[name].mass[-2]
    }
    search.find_values(unfinished, _MORE_VALUES, meter.left.delta)
    for name in unfinished:
        if search.listed[name].size > search.leaves[name].cells.listed.size:
            search.first_counts(name, search.each(_FIRST_COUNTS, len(unfinished)))

    for _ in range(_SPLIT_PASSES):
        even = search.each(_SPLITS, len(columns))
        coarse = [name for name in columns if (search.pieces(name, even) > 1).any()]
        for name in coarse:
            search.split(name, search.each(_SPLITS, len(coarse)))
    return search.leaves
