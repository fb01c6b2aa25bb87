"""Tables that a statement makes from constants: VALUES, and recursive queries such as a calendar.

They are run once, while the statement is compiled, and so are known not to fail.
"""

from collections.abc import Sequence
from dataclasses import replace

import duckdb
import numpy as np
from sqlglot import exp

from dither._internal.core.sql import functions
from dither._internal.core.sql.context import Binding, Context, Facts, Relation
from dither._internal.core.sql.definitions import Definition, Scope
from dither._internal.core.sql.names import resolve
from dither._internal.core.sql.scalars import compile_scalar, generate
from dither._internal.core.sql.syntax import Node, only, refuse
from dither._internal.core.sql.tables import named
from dither._internal.files import SQL_TYPES, Table, column_type, literal
from dither._internal.files.read.cells import normalised
from dither._internal.spec import ColumnType

_MAX_STEPS, _MAX_ROWS = 4_000, 20_000


def values(context: Context, item: exp.Values) -> Relation:
    rows = [[resolve(cell, ()) for cell in row.expressions] for row in item.expressions]
    growth = max((functions.growth(cell, lambda _: 1) for row in rows for cell in row), default=0)
    _require_short(item, growth)

    def guarded(cell: Node) -> str:
        return (
            generate(cell) if isinstance(cell, exp.Literal | exp.Null) else compile_scalar(context, cell).sql
        )

    sql = "VALUES " + ", ".join(f"({', '.join(map(guarded, row))})" for row in rows)
    try:
        result = context.connection.execute(sql)
        kinds = [column_type(entry[1]) or "text" for entry in result.description]
        result.fetchnumpy()
    except duckdb.Error as error:
        refuse(item, f"{str(error).splitlines()[0].partition(': ')[2].rstrip('.')}.")
    return _typed(context, sql, kinds, [f"col{i}" for i in range(len(kinds))], growth)


def _require_short(node: Node, growth: float) -> None:
    if growth > functions.MAX_GROWTH:
        refuse(node, "a text in it is too long.")


def _typed(
    context: Context, sql: str, kinds: Sequence[ColumnType], names: Sequence[str], growth: float
) -> Relation:
    columns = tuple(
        context.column(Facts(kind, growth=max(growth, 1) if kind == "text" else 1)) for kind in kinds
    )
    typed = (
        normalised(f"TRY_CAST({c} AS {SQL_TYPES[kind]})", kind)
        for c, kind in zip(columns, kinds, strict=True)
    )
    selected = ", ".join(f"{value} AS {column}" for value, column in zip(typed, columns, strict=True))
    bindings = tuple(Binding(name, None, column) for name, column in zip(names, columns, strict=True))
    return Relation(
        f"SELECT {selected} FROM ({sql}) v ({', '.join(columns)})", columns, bindings, False, ordered=True
    )


def recursion(scope: Scope, name: str, definition: Definition) -> Relation:
    """`scope` is that of the definition."""
    context, query, scans = scope.context, definition.query, len(scope.context.tables)
    if not isinstance(query, exp.Union):
        refuse(query, "a RECURSIVE query is a first SELECT, then UNION ALL, and then the next step.")
    only(query, "this", "expression", "distinct")
    first = named(scope.rows(query.this), None, definition.columns)
    kinds, names = [context.facts[b.column].type for b in first.bindings], [b.name for b in first.bindings]
    latest = _typed(context, "FROM latest_step", kinds, names, 1)
    step = replace(scope, definitions={**scope.definitions, name: Definition(query, (), {}, latest)}).rows(
        query.expression
    )
    if len(context.tables) > scans:
        refuse(
            exp.var(f"WITH RECURSIVE {name}"),
            "its work has no limit, so it can be made only from constants. For a running figure, use a window.",
        )
    if len(step.bindings) != len(kinds):
        refuse(query, "both sides of UNION need the same number of columns.")

    def run(rows: Relation) -> Table:
        cast = (f"TRY_CAST({b.column} AS {SQL_TYPES[kinds[i]]}) AS v{i}" for i, b in enumerate(rows.bindings))
        return Table.from_sql(
            context.connection, f"SELECT {', '.join(cast)} FROM ({rows.sql}) LIMIT {_MAX_ROWS + 1}"
        )

    new, found, longest = run(first), list[tuple[object, ...]](), 0
    for _ in range(_MAX_STEPS):
        if query.args.get("distinct"):
            seen = set(found)
            places = {row: place for place, row in enumerate(new.rows()) if row not in seen}
            new = new.take(np.array(list(places.values()), np.intp))
        found += new.rows()
        longest = max([longest, *(len(str(cell)) for row in new.rows() for cell in row)])
        _require_short(query, longest / functions.TEXT_BYTES)
        if not len(new) or len(found) > _MAX_ROWS:
            break
        with new.as_sql(context.connection) as rows:
            new = run(replace(step, sql=f"WITH latest_step AS {rows} FROM ({step.sql})"))
    if len(new) or not found:
        refuse(query, f"it must give from 1 to {_MAX_ROWS:,} rows, in up to {_MAX_STEPS:,} steps.")
    listed = (", ".join("NULL" if cell is None else literal(str(cell)) for cell in row) for row in found)
    return _typed(context, f"VALUES ({'), ('.join(listed)})", kinds, names, longest / functions.TEXT_BYTES)
