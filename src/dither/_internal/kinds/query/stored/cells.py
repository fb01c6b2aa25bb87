"""Where each cell of a stored table goes in a table that is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from dither._internal.core.sql.context import Context, Facts
from dither._internal.core.sql.names import column_node
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import Node, bare
from dither._internal.errors import InputError
from dither._internal.files import Table, notepad
from dither._internal.kinds.query.meaning import text_of
from dither._internal.kinds.query.stored.tables import StoredKey, StoredTable
from dither._internal.spec import ProjectSpec

Mask = NDArray[np.bool_]


class NotStoredError(InputError):
    """The release's tables do not give this. The message is the reason."""


@dataclass(frozen=True)
class Placing:
    """By cell of the stored table."""

    keys: Table  # of the table that is asked for
    is_other: Mask  # a key stands for values that were too rare to be found
    in_group: Mask  # it passes the WHERE clause
    is_counted: Mask  # and the aggregate's own filter
    may_pass: Mask  # it holds several values, of which some may pass and some not
    may_move: Mask  # or of which some may belong in other groups


def is_function_of(node: Node, table: StoredTable) -> bool:
    known = {key.expression for key in table.keys}

    def is_key(part: Node) -> bool:
        return isinstance(part, exp.Condition) and text_of(part) in known

    return not any(isinstance(part, exp.Column) and not is_key(part) for part in node.walk(prune=is_key))


def placing(
    spec: ProjectSpec,
    table: StoredTable,
    keys: Mapping[str, Node],
    tests: Sequence[Node],
    filters: Sequence[Node],
) -> Placing:
    """All the expressions must be functions of the table's keys."""
    with notepad() as connection:
        context = Context(spec, connection)
        columns = {key.expression: context.column(Facts(key.type)) for key in table.keys}
        stored = {columns[key.expression]: key for key in table.keys}

        def over_keys(node: Node) -> Node:
            def replaced(part: Node) -> Node:
                column = columns.get(text_of(part)) if isinstance(part, exp.Condition) else None
                return column_node(column, stored[column].name) if column else part

            return bare(node.transform(replaced))

        nodes = [over_keys(node) for node in (*keys.values(), *tests, *filters)]
        sqls = [compile_scalar(context, node, condition=i >= len(keys)).sql for i, node in enumerate(nodes)]
        cells = Table.single("every", np.ones(table.rows, bool), "boolean")
        for column, key in stored.items():
            own = key.column.renamed([column])
            own.columns[0][key.others] = np.ma.masked
            cells = cells.beside(own)
        with cells.as_sql(connection, position="place") as rows:
            selected = "".join(f", {sql} AS out{i}" for i, sql in enumerate(sqls))
            found = Table.from_sql(connection, f"SELECT every{selected} FROM {rows} ORDER BY place")
    result, (is_other, may_pass, may_move) = found.select(["every"]), np.zeros((3, table.rows), bool)
    for i, (name, node) in enumerate(zip(keys, nodes, strict=False)):
        if isinstance(node, exp.Column):
            result = result.beside(stored[node.name].column.renamed([name]))
            is_other |= _others(stored[node.name], table) & (not stored[node.name].has_missing)
        else:
            result = result.beside(found.select([f"out{i}"]).renamed([name]))
            may_move |= _others_in(node, stored, table)
    in_group, is_counted, could_count = np.ones((3, table.rows), bool)
    for i, node in enumerate(nodes[len(keys) :], start=len(keys)):
        passes, lumped = np.ma.filled(found[f"out{i}"], False), _others_in(node, stored, table)
        if (verdict := _on_others(node, stored)) is not None:
            passes, lumped = np.where(lumped, verdict, passes), np.zeros(table.rows, bool)
        may_pass |= lumped
        could_count &= passes | lumped
        is_counted &= passes
        if i < len(keys) + len(tests):
            in_group &= passes
    return Placing(result, is_other, in_group, is_counted, may_pass & could_count, may_move & could_count)


def _others(key: StoredKey, table: StoredTable) -> Mask:
    return np.isin(np.arange(table.rows), key.others)


def _others_in(node: Node, stored: Mapping[str, StoredKey], table: StoredTable) -> Mask:
    """The cells in which a key that this reads stands for several values."""
    masks = [_others(stored[column.name], table) for column in node.find_all(exp.Column)]
    return np.asarray(np.any([np.zeros(table.rows, bool), *masks], axis=0))


def _on_others(test: Node, stored: Mapping[str, StoredKey]) -> bool | None:
    """What a test gives for all values that the table does not name, if it only compares a key with named ones."""
    is_negated = isinstance(test, exp.Not | exp.NEQ)
    inner = bare(test.this) if isinstance(test, exp.Not) else test
    if not isinstance(inner, exp.EQ | exp.In) and not isinstance(test, exp.NEQ):
        return None
    subject, constants = bare(inner.this), [bare(each) for each in inner.expressions or [inner.expression]]
    if not isinstance(subject, exp.Column) or not all(each.is_string or each.is_int for each in constants):
        return None
    key = stored[subject.name]
    if key.type not in ("text", "integer"):
        return None
    others = set(key.others)
    named = {str(value) for row, value in enumerate(key.values) if row not in others and value is not None}
    for value in (str(each.to_py()) for each in constants):
        if value not in named:
            raise NotStoredError(f"its tables do not show {value[:60]!r} as a value of {key.name}")
    return None if is_negated and key.has_missing else is_negated
