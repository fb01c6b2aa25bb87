"""What keys that read one column say of that column, and so of each other. It all follows from their SQL.

The keys are worked out for a public grid of the column's values: every day of two centuries, or every small whole
number and ever fewer large ones. That is done only for forms of key that can hide nothing between the grid's points.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
from sqlglot import exp

from dither._internal.arrays import Floats, Indices, run_starts
from dither._internal.core.sql.context import Context, Facts
from dither._internal.core.sql.domains import is_by_the_hour
from dither._internal.core.sql.names import column_node, columns_of
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import Node, bare
from dither._internal.errors import InputError
from dither._internal.files import Table, notepad
from dither._internal.spec import NUMERIC, ColumnType, ProjectSpec

_ROUNDINGS = exp.Floor | exp.Ceil | exp.Round | exp.Trunc
_WITH_CONSTANTS = exp.Add | exp.Sub | exp.Mul | exp.Least | exp.Greatest
_COMPARISONS = exp.EQ | exp.NEQ | exp.LT | exp.LTE | exp.GT | exp.GTE | exp.Between | exp.In
_LARGEST = 1e14


@dataclass(frozen=True)
class Steps:
    """A key at each point of a grid."""

    points: Floats  # empty for days
    codes: Indices
    values: Sequence[Any]  # of each code

    @property
    def is_in_bands(self) -> bool:
        """Whether each value holds for one stretch of the grid."""
        return bool(np.count_nonzero(run_starts(self.codes)) == len(self.values))


def only_column(*nodes: Node) -> str | None:
    columns = columns_of(*nodes)
    return min(columns) if len(columns) == 1 and all(columns_of(node) for node in nodes) else None


def steps_of(spec: ProjectSpec, kind: ColumnType, keys: Sequence[Node]) -> list[Steps | None]:
    """For keys of one column, on one grid. A key of any other form has none."""
    try:
        if kind in NUMERIC:
            usable = [key for key in keys if _is_monotone(key) or _only_compares(key)]
            points = _numbers(kind, usable)
            grid = Table.single("x", points, kind)
        else:
            usable = [key for key in keys if kind == "date" or (kind == "timestamp" and _is_daily(spec, key))]
            points, days = np.zeros(0), np.arange("1900", "2100", dtype="datetime64[D]")
            grid = Table.single("x", days, kind if usable else "date")
        found = dict(zip(map(id, usable), _evaluated(spec, grid, usable), strict=True))
    except (InputError, duckdb.Error):  # it is no more than a help, so it must never stop a paid release
        return [None] * len(keys)
    return [_steps(points, found[id(key)]) if id(key) in found else None for key in keys]


def bands_of(spec: ProjectSpec, kind: ColumnType, key: Node, values: Sequence[Any]) -> Floats:
    """The least and the most that the key's column can be, for each of these values of the key."""
    (steps,), ends = steps_of(spec, kind, [key]) if kind in NUMERIC else [None], {}
    if steps and steps.is_in_bands:
        starts = np.flatnonzero(run_starts(steps.codes))
        points, inward = np.concatenate([[-np.inf], steps.points, [np.inf]]), kind == "integer"
        lows, highs = points[starts] + inward, points[np.append(starts[1:], steps.codes.size) + 1] - inward
        ends = {
            v: (low, high) for v, low, high in zip(steps.values, lows, highs, strict=True) if v is not None
        }
    return np.array([ends.get(value, (-np.inf, np.inf)) for value in values], float).reshape(-1, 2).T


def possible_pairs(one: Steps, other: Steps) -> set[tuple[Any, Any]]:
    """The values that two keys can have together, on a grid of days or whole numbers.

    It says nothing of a value that is in none of the pairs.
    """
    # Where both change between two points, the order in which they do is not known.
    gaps = np.flatnonzero(np.diff(one.points) > 1)
    gaps = gaps[(one.codes[gaps] != one.codes[gaps + 1]) & (other.codes[gaps] != other.codes[gaps + 1])]
    firsts = np.concatenate([one.codes, one.codes[gaps], one.codes[gaps + 1]])
    seconds = np.concatenate([other.codes, other.codes[gaps + 1], other.codes[gaps]])
    pairs = np.divmod(np.unique(firsts * len(other.values) + seconds), len(other.values))
    return {(one.values[a], other.values[b]) for a, b in zip(*pairs, strict=True)}


def _is_monotone(node: Node) -> bool:
    """Whether it only ever rises, or only ever falls, with its column."""
    node = bare(node)
    if isinstance(node, exp.Column):
        return True
    parts = [part for part in node.iter_expressions() if not isinstance(part, exp.DataType)]
    varying = [part for part in parts if not bare(part).is_number]
    is_first = len(varying) == 1 and varying[0] is node.this
    is_cast = isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.NUMERIC_TYPES)
    keeps_order = isinstance(node, _WITH_CONSTANTS) or (
        is_first and (is_cast or isinstance(node, exp.Neg | exp.Div | exp.IntDiv | _ROUNDINGS))
    )
    return len(varying) == 1 and keeps_order and _is_monotone(varying[0])


def _only_compares(node: Node) -> bool:
    """Whether it only compares its column with numbers, and so changes only at those."""
    for column in node.find_all(exp.Column):
        test = column.parent
        if not isinstance(test, _COMPARISONS | exp.Is):
            return False
        others = (bare(part) for part in test.iter_expressions() if id(part) != id(column))
        if not all(
            isinstance(p, exp.Null) or (p.is_number and abs(float(p.to_py())) < _LARGEST) for p in others
        ):
            return False
    return True


def _numbers(kind: ColumnType, keys: Sequence[Node]) -> Floats:
    """With every number that the keys name, of either sign, and its nearest neighbours."""
    literals = (float(each.to_py()) for key in keys for each in key.find_all(exp.Literal) if each.is_number)
    named = np.array([value for value in (0.0, *literals) if value < _LARGEST])
    if kind == "integer":
        named = (np.floor(named)[:, None] + [-1, 0, 1, 2]).ravel()
    else:
        named = np.concatenate([np.nextafter(named, -np.inf), named, np.nextafter(named, np.inf)])
    positive = np.concatenate([named, np.arange(10_000), np.floor(10_000 * 1.002 ** np.arange(12_000))])
    points: Floats = np.unique([-positive, positive]) + 0.0
    return points


def _is_daily(spec: ProjectSpec, key: Node) -> bool:
    """Whether each use of a timestamp gives one result for a whole day."""
    uses = [column.parent for column in key.find_all(exp.Column) if column.parent and is_by_the_hour(column)]
    if len(uses) < len(list(key.find_all(exp.Column))):
        return False
    hours = Table.single("x", np.arange("2001-02-03T00", "2001-02-04T00", dtype="datetime64[h]"), "timestamp")
    return all(len(set(values)) == 1 for values in _evaluated(spec, hours, uses))


def _evaluated(spec: ProjectSpec, grid: Table, nodes: Sequence[Node]) -> list[list[Any]]:
    if not nodes:
        return []
    with notepad() as connection, grid.as_sql(connection, position="place") as points:
        context = Context(spec, connection)
        column = context.column(Facts(grid.types[0]))

        def over_grid(part: Node) -> Node:
            return column_node(column, "x") if isinstance(part, exp.Column) else part

        sqls = (compile_scalar(context, node.transform(over_grid)).sql for node in nodes)
        selected = ", ".join(f"{sql} AS k{i}" for i, sql in enumerate(sqls))
        sql = f"SELECT {selected} FROM (SELECT place, x AS {column} FROM {points}) ORDER BY place"
        return [each.tolist() for each in Table.from_sql(connection, sql).columns]


def _steps(points: Floats, values: Sequence[Any]) -> Steps:
    codes: dict[Any, int] = {}
    return Steps(points, np.array([codes.setdefault(value, len(codes)) for value in values]), list(codes))
