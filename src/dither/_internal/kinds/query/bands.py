"""What keys that read one column say of that column, and so of each other. It all follows from their SQL.

The keys are worked out for a public grid of the column's values: every day of two centuries, or every small whole
number and ever fewer large ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from sqlglot import exp

from dither._internal.arrays import Floats, Indices, run_starts
from dither._internal.core.sql.context import Context, Facts
from dither._internal.core.sql.names import column_node, columns_of
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import Node
from dither._internal.files import Table, notepad
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnType, ProjectSpec

_TIMES = np.array(
    [0, 45_296_000_000, 86_399_999_999], "timedelta64[us]"
)  # the first, a middle and the last of a day


@cache
def _grid(kind: ColumnType) -> Table:
    if kind in TEMPORAL:
        days = np.arange("1900", "2100", dtype="datetime64[D]")
        return Table.single("x", days if kind == "date" else (days[:, None] + _TIMES).ravel(), kind)
    positive = np.unique(np.append(np.arange(1, 10_000), np.floor(10_000 * 1.002 ** np.arange(12_000))))
    return Table.single("x", np.concatenate([-positive[::-1], [0], positive]), kind)


def _on_grid(spec: ProjectSpec, kind: ColumnType, nodes: Sequence[Node]) -> Table:
    with notepad() as connection, _grid(kind).as_sql(connection, position="place") as grid:
        context = Context(spec, connection)
        column = context.column(Facts(kind))
        own = (
            n.transform(lambda p: column_node(column, "x") if isinstance(p, exp.Column) else p) for n in nodes
        )
        selected = ", ".join(f"{compile_scalar(context, node).sql} AS k{i}" for i, node in enumerate(own))
        return Table.from_sql(
            connection, f"SELECT {selected} FROM (SELECT place, x AS {column} FROM {grid}) ORDER BY place"
        )


def _codes(values: Table) -> tuple[Indices, list[Any]]:
    """A number for each row, and the value of each number."""
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(each, len(numbers)) for each in values.columns[0].tolist()]), list(
        numbers
    )


def _is_in_bands(codes: Indices) -> bool:
    """Whether each value holds for one stretch of the grid, so that it does between the grid's points too."""
    return bool(np.count_nonzero(run_starts(codes)) == codes.max() + 1)


def only_column(*nodes: Node) -> str | None:
    columns = columns_of(*nodes)
    return min(columns) if len(columns) == 1 and all(columns_of(node) for node in nodes) else None


@dataclass(frozen=True)
class Bands:
    """The least and the most that a column can be, for each value of a key."""

    ends: dict[Any, tuple[float, float]]

    def of(self, keys: Sequence[Any]) -> Floats:
        return np.array([self.ends.get(key, (-np.inf, np.inf)) for key in keys], float).reshape(-1, 2).T


def bands_of(spec: ProjectSpec, kind: ColumnType, key: Node) -> Bands:
    if kind not in NUMERIC:
        return Bands({})
    codes, values = _codes(_on_grid(spec, kind, [key]))
    if not _is_in_bands(codes):
        return Bands({})
    points, starts = (
        np.concatenate([[-np.inf], _grid(kind)["x"].data, [np.inf]]),
        np.flatnonzero(run_starts(codes)),
    )
    lows, highs = (
        points[starts] + (kind == "integer"),
        points[np.append(starts[1:], codes.size) + 1] - (kind == "integer"),
    )
    return Bands(
        {
            value: (low, high)
            for value, low, high in zip(values, lows, highs, strict=True)
            if value is not None
        }
    )


def possible_pairs(
    spec: ProjectSpec, kind: ColumnType, one: Node, other: Node
) -> set[tuple[Any, Any]] | None:
    """The values that two keys of one column can have together, or None if the grid cannot tell.

    It says nothing of a value that is in none of the pairs.
    """
    if kind not in ("integer", *TEMPORAL):
        return None
    found = _on_grid(spec, kind, [one, other])
    (first, firsts), (second, seconds) = (_codes(found.select([name])) for name in found.names)
    pairs = set(zip(first.tolist(), second.tolist(), strict=True))
    if kind == "timestamp" and any(
        np.ptp(codes.reshape(-1, _TIMES.size), axis=1).any() for codes in (first, second)
    ):
        return None
    if kind == "integer":
        if not (_is_in_bands(first) and _is_in_bands(second)):
            return None
        gaps = np.flatnonzero(np.diff(_grid(kind)["x"].data) > 1)
        if (np.diff(first)[gaps].astype(bool) & np.diff(second)[gaps].astype(bool)).any():
            # Both change somewhere between two points, in an order that is not known.
            pairs |= set(zip(first[gaps].tolist(), second[gaps + 1].tolist(), strict=True))
            pairs |= set(zip(first[gaps + 1].tolist(), second[gaps].tolist(), strict=True))
    return {(firsts[a], seconds[b]) for a, b in pairs}
