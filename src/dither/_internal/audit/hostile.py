"""Replaying a plan on neighbours that are made to break it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dither._internal.audit import STEWARD_ONLY
from dither._internal.audit.copies import Copy
from dither._internal.audit.replay import Comparison, Recording
from dither._internal.core.release import Plan, Progress
from dither._internal.files import Column, Table, column_of
from dither._internal.spec import ColumnSpec, ColumnType

Change = Callable[[Column, ColumnSpec], Column]

_ROWS = 100  # in each table, for a hostile unit
_EXTREMES: dict[ColumnType, tuple[Any, Any]] = {
    "integer": (-(2**63), 2**63 - 1),
    "number": (-1.7e308, 1.7e308),
    "date": ("0001-01-01", "9999-12-31"),
    "timestamp": ("0001-01-01T00:00:00", "9999-12-31T23:59:59"),
}


@dataclass(frozen=True, repr=False)
class Replay:
    """The result of a replay audit: a comparison for each neighbour."""

    request: str
    neighbours: dict[str, Comparison]
    warning: str = STEWARD_ONLY

    @property
    def violated(self) -> bool:
        return any(comparison.findings for comparison in self.neighbours.values())

    @property
    def verdict(self) -> str:
        failed = sum(bool(comparison.findings) for comparison in self.neighbours.values())
        if failed:
            return f"Violation found, on {failed} of {len(self.neighbours)} neighbours."
        return f"No violation found on {len(self.neighbours)} neighbours."

    @property
    def findings(self) -> list[str]:
        return [f"{name}: {found.message}" for name, one in self.neighbours.items() for found in one.findings]

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.findings, self.warning])


def _extreme(end: int) -> Change:
    def change(column: Column, spec: ColumnSpec) -> Column:
        """Categories stay as they are, so that the rows still pass filters and land in released groups."""
        if spec.type not in _EXTREMES or spec.values or spec.category:
            return column
        return column_of([_EXTREMES[spec.type][end]] * column.size, spec.type)

    return change


def _missing(column: Column, spec: ColumnSpec) -> Column:
    if spec.type == "number":
        return column_of(np.resize([np.nan, np.inf, -np.inf], column.size), "number")
    return column_of(column.data, spec.type, True)


def _unseen(column: Column, spec: ColumnSpec) -> Column:
    if spec.type == "text":
        return column_of([f"unseen\0 {i} %_'\\é" for i in range(column.size)], "text")
    if spec.type == "boolean":
        return column
    start = {"integer": 7 * 10**8, "number": 0.123456789, "date": 10**6, "timestamp": 10**17}[spec.type]
    return column_of(start + np.arange(column.size), spec.type)


_CHANGES: dict[str, Change] = {
    "ordinary values": lambda column, spec: column,
    "huge values": _extreme(1),
    "hugely negative values": _extreme(0),
    "NULL, NaN and infinity": _missing,
    "values that no one else has": _unseen,
}


def made_up_unit(copy: Copy, change: Change, rows: int, generator: np.random.Generator) -> dict[str, Table]:
    """Rows for each private table: real ones drawn at random, with every column changed."""
    unit, size = {}, 1 if copy.spec.row_unit else rows
    for name in copy.owners:
        table = copy.tables[name]
        if len(table):
            drawn = table.take(generator.integers(len(table), size=size))
        else:
            drawn = replace(
                table, columns=tuple(column_of(np.zeros(size, int), kind, True) for kind in table.types)
            )
        declared = copy.spec.tables[name].columns
        unit[name] = replace(
            drawn, columns=tuple(change(drawn[title], declared[title]) for title in drawn.names)
        )
    return unit


def unit_neighbours(copy: Copy, generator: np.random.Generator) -> Iterator[tuple[Copy, Mapping[str, Copy]]]:
    """Data sets, each with its neighbours. Rows are shuffled too, as their order must not matter."""
    added = {
        f"one added, with {title}": copy.with_unit(made_up_unit(copy, change, _ROWS, generator))
        for title, change in _CHANGES.items()
    }
    ordinary = made_up_unit(copy, _CHANGES["ordinary values"], _ROWS, generator)
    added["one added, with the lowest id"] = copy.with_unit(ordinary, lowest_id=True)
    owners, rows = np.unique(np.concatenate(list(copy.owners.values())), return_counts=True)
    if owners.size:
        added["the largest removed"] = copy.select(lambda owner: owner != owners[np.argmax(rows)])
    yield (
        copy,
        {
            title: other.select(lambda owner: generator.permutation(owner.size))
            for title, other in added.items()
        },
    )
    empty = copy.select(lambda owner: np.arange(0))
    first = made_up_unit(copy, _CHANGES["ordinary values"], _ROWS, generator)
    yield empty, {"one added to empty tables": empty.with_unit(first)}


def replay_on_hostile(
    plan: Plan,
    pairs: Iterable[tuple[Copy, Mapping[str, Copy]]],
    generator: np.random.Generator,
    progress: Progress,
) -> Replay:
    comparisons: dict[str, Comparison] = {}
    for data, neighbours in pairs:
        with data.written() as warehouse:
            recording = Recording.of(plan, warehouse, int(generator.integers(2**63)))
        for title, neighbour in neighbours.items():
            progress(f"Replaying: {title}", len(comparisons) / (len(_CHANGES) + 3))
            with neighbour.written() as warehouse:
                comparisons[title] = recording.replay(warehouse)
    return Replay(plan.request, comparisons)
