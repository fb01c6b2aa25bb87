"""Where each cell of a stored table goes in a table that is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from dither._internal.arrays import Floats
from dither._internal.core.sql.context import Context, Facts
from dither._internal.core.sql.names import column_node
from dither._internal.core.sql.scalars import Scalar, compile_scalar
from dither._internal.core.sql.syntax import Node, bare
from dither._internal.errors import InputError
from dither._internal.files import Table, notepad
from dither._internal.kinds.query.meaning import text_of
from dither._internal.kinds.query.released import as_floats
from dither._internal.kinds.query.stored.tables import StoredKey, StoredTable
from dither._internal.kinds.query.subtotals import OTHER
from dither._internal.spec import ProjectSpec

Mask = NDArray[np.bool_]


class NotStoredError(InputError):
    """The release's tables do not give this. The message is the reason."""


@dataclass(frozen=True)
class Wanted:
    """Expressions over the rows, for one aggregate."""

    keys: Mapping[str, Node]
    tests: Sequence[Node]  # of the WHERE clause
    filters: Sequence[Node]  # of the aggregate
    value: Node | None = None  # its argument, if the stored figure only counts the rows

    @property
    def nodes(self) -> list[Node]:
        return [*self.keys.values(), *self.tests, *self.filters, *filter(None, [self.value])]


@dataclass(frozen=True)
class Placing:
    """By cell of the stored table. A lump is a cell that holds all the values of a key that the table does not name."""

    keys: Table  # of the table that is asked for, after a column that is always true
    is_other: Mask  # one of those keys is a lump of values that were too rare to be found
    in_group: Mask  # it passes the WHERE clause
    is_counted: Mask  # and the aggregate's filter, and has a value
    may_pass: Mask  # it is a lump, whose rows may not all pass alike or have the same value
    may_move: Mask  # it is a lump, whose rows may belong in other groups
    values: Floats
    bounds: tuple[float, float] | None  # of the values


def is_function_of(node: Node, table: StoredTable) -> bool:
    known = {key.expression for key in table.keys}

    def is_key(part: Node) -> bool:
        return isinstance(part, exp.Condition) and text_of(part) in known

    return not any(isinstance(part, exp.Column) and not is_key(part) for part in node.walk(prune=is_key))


def placing(spec: ProjectSpec, table: StoredTable, wanted: Wanted) -> Placing:
    """All that is wanted must be a function of the table's keys."""
    with notepad() as connection:
        cells = KeyCells(Context(spec, connection), table.keys, table.rows)
        keys, is_other, may_move = cells.rows.select(["every"]), cells.none(), cells.none()
        for name, node in wanted.keys.items():
            if stored := cells.by_text.get(text_of(node)):
                keys = keys.beside(stored.column.renamed([name]))
                is_other |= cells.lumps(stored) & (not stored.has_missing)
            else:
                found, unsure, _ = cells.evaluated(node)
                is_rare = unsure & cells.rare
                if found.types[0] == "text":
                    found.columns[0][is_rare] = OTHER
                else:
                    found.columns[0][is_rare] = np.ma.masked
                keys, may_move, is_other = (
                    keys.beside(found.renamed([name])),
                    may_move | unsure,
                    is_other | is_rare,
                )
        in_group, is_counted, could_count, may_pass = (
            ~cells.none(),
            ~cells.none(),
            ~cells.none(),
            cells.none(),
        )
        for place, node in enumerate([*wanted.tests, *wanted.filters]):
            found, unsure, _ = cells.evaluated(node, condition=True)
            passes = np.ma.filled(found.columns[0], False) & ~(unsure & cells.rare)
            may_pass, could_count, is_counted = (
                may_pass | unsure,
                could_count & (passes | unsure),
                is_counted & passes,
            )
            if place < len(wanted.tests):
                in_group &= passes
        values, bounds = np.ones(table.rows), None
        if wanted.value:
            found, unsure, scalar = cells.evaluated(wanted.value)
            is_counted, may_pass = is_counted & ~np.ma.getmaskarray(found.columns[0]), may_pass | unsure
            if found.types[0] != "text":
                values, bounds = np.nan_to_num(as_floats(found, found.names[0])), scalar.facts.bounds
    return Placing(
        keys, is_other, in_group, is_counted, may_pass & could_count, may_move & could_count, values, bounds
    )


class KeyCells:
    """A stored table's keys as rows to run SQL on. In a lump the key is NULL, and a column beside it says so."""

    def __init__(self, context: Context, keys: Sequence[StoredKey], size: int) -> None:
        self._context, self._size = context, size
        self.by_text = {key.expression: key for key in keys}
        self._columns = {key.expression: context.column(Facts(key.type)) for key in keys}
        self._flags = {key.expression: context.column(Facts("boolean")) for key in keys}
        self.rows, self.rare = Table.single("every", ~self.none(), "boolean"), self.none()
        for text, key in self.by_text.items():
            own = key.column.renamed([self._columns[text]])
            own.columns[0][key.others] = np.ma.masked
            self.rare[key.others] |= not key.has_missing  # lumps that are not known to hold missing values
            self.rows = self.rows.beside(own).beside(
                Table.single(self._flags[text], self.lumps(key), "boolean")
            )

    def none(self) -> Mask:
        return np.zeros(self._size, bool)

    def lumps(self, key: StoredKey) -> Mask:
        return np.isin(np.arange(self._size), key.others)

    def evaluated(self, node: Node, condition: bool = False) -> tuple[Table, Mask, Scalar]:
        """Its value in each cell, and the lumps for which that is a guess."""
        guessed = self.none()

        def over_keys(part: Node) -> Node:
            if isinstance(part, exp.Condition) and (key := self.by_text.get(text_of(part))):
                guessed[key.others] = True
                return column_node(self._columns[key.expression], key.name)
            if key := self._compared(part):
                test = part.copy()
                test.set("this", column_node(self._columns[key.expression], key.name))
                is_lump = column_node(self._flags[key.expression], key.name)
                if not key.has_missing:
                    return exp.case().when(is_lump, exp.Boolean(this=isinstance(part, exp.NEQ))).else_(test)
                # A missing value passes no comparison, but one that is undeclared passes a negated one.
                guessed[key.others] |= isinstance(part, exp.NEQ) or bool(part.find_ancestor(exp.Not))
                return test
            return part

        scalar = compile_scalar(self._context, bare(node.transform(over_keys)), condition=condition)
        connection = self._context.connection
        with self.rows.as_sql(connection, position="place") as rows:
            return (
                Table.from_sql(connection, f"SELECT {scalar.sql} AS value FROM {rows} ORDER BY place"),
                guessed,
                scalar,
            )

    def _compared(self, test: Node) -> StoredKey | None:
        """The key that this only compares with constants, which must be among the values that the table names."""
        if not isinstance(test, exp.EQ | exp.NEQ | exp.In):
            return None
        key, constants = self.by_text.get(text_of(test.this)), test.expressions or [test.expression]
        if not key or not all(
            each
            and (bare(each).is_string if key.type == "text" else key.type == "integer" and bare(each).is_int)
            for each in constants
        ):
            return None
        lumps = set(key.others)
        named = {value for row, value in enumerate(key.values) if row not in lumps}
        for value in (bare(each).to_py() for each in constants):
            if value not in named:
                raise NotStoredError(f"its tables do not show {value!r:.60} as a value of {key.name}")
        return key
