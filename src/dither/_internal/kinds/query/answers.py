"""An answer whose every row follows from one released group, with intervals by interval arithmetic.

Nothing here sees private data.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from dither._internal.arrays import Floats, Indices
from dither._internal.core.release import Accuracy, Answer
from dither._internal.core.sql.intervals import Interval, enclose
from dither._internal.core.sql.summaries import REST
from dither._internal.core.sql.syntax import Node
from dither._internal.files import Connection, Table
from dither._internal.kinds.query.estimates import MISS
from dither._internal.kinds.query.label_notes import describe
from dither._internal.kinds.query.released import ReleasedTable, as_floats, typed
from dither._internal.kinds.query.statement import Column, Expression, RowWise
from dither._internal.spec import NUMERIC

_WIDE = 0.005  # the chance of a miss for intervals that decide which groups are in doubt


def with_ends(column: Table, ends: Sequence[Floats]) -> Table:
    """One column of estimates, followed by NAME_low and NAME_high, which hold each of them."""
    (name,), (kind,), (low, high) = column.names, column.types, ends
    shown = as_floats(column, name)
    if kind == "integer":
        low, high = np.floor(low + 1e-6), np.ceil(high - 1e-6)
    return column.beside(typed(f"{name}_low", np.fmin(low, shown), kind)).beside(
        typed(f"{name}_high", np.fmax(high, shown), kind)
    )


def row_wise_answer(
    connection: Connection, columns: Sequence[Column], query: RowWise, released: ReleasedTable
) -> tuple[Answer, list[Accuracy]]:
    noisy = _under_own_names(query, released.table())
    values = [value.scalar.sql for value in query.values]
    # A book's row for all other values comes last, and has no place among the first so many groups.
    order = ", ".join([REST, *query.order, *query.keys, "place"])
    is_ranked = query.limit is not None or query.offset
    first_of_each = f"QUALIFY row_number() OVER (PARTITION BY {', '.join(values)} ORDER BY {order}) = 1"
    with noisy.as_sql(connection, position="place") as source:
        rows = Table.from_sql(
            connection,
            f"""
            SELECT place, {", ".join(f"{value} AS out{i}" for i, value in enumerate(values))} FROM {source}
            WHERE ({query.having or "true"}) {f"AND NOT {REST}" if is_ranked else ""}
            {first_of_each if query.distinct else ""}
            ORDER BY {order} LIMIT {"ALL" if query.limit is None else query.limit} OFFSET {query.offset}
            """,
        )
    places = rows["place"].data
    doubtful, miss = _chosen_by_luck(connection, query, released, places)
    table, accuracy = rows.select([]), []
    for i, (column, value) in enumerate(zip(columns, query.values, strict=True)):
        own = rows.select([f"out{i}"]).renamed([column.name])
        if column.has_interval:
            ends = _interval(value, query, released, MISS)
            if miss < MISS:
                ends = np.where(doubtful, _interval(value, query, released, miss), ends)
            own = with_ends(own, list(ends[:, places]))
            shown, low, high = (as_floats(own, name) for name in own.names)
            used = [released.estimates[figure.column] for figure in sorted(value.scalar.facts.figures)]
            outside = released.held_back.get(column.figure.column) if column.figure else None
            accuracy.append(describe(column.name, shown - low, high - shown, used, outside))
        table = table.beside(own)
    return Answer(table, tuple(column.name for column in columns)), accuracy


def _under_own_names(query: RowWise, table: Table) -> Table:
    return table.select([*query.stored.values(), REST]).renamed([*query.stored, REST])


def _interval(value: Expression, query: RowWise, released: ReleasedTable, miss: float) -> Floats:
    """Both ends for every group. The aggregates share the chance of a miss."""
    keys = released.keys

    def leaf(node: Node) -> Interval | None:
        if not isinstance(node, exp.Column):
            return None
        if (name := query.stored[node.name]) in released.estimates:
            return released.estimates[name].interval(miss / len(value.scalar.facts.figures))
        return (as_floats(keys, name),) * 2 if keys.types[keys.names.index(name)] in NUMERIC else None

    return np.array([np.broadcast_to(end, len(keys)) for end in enclose(value.node, leaf)])


def _chosen_by_luck(
    connection: Connection, query: RowWise, released: ReleasedTable, shown: Indices
) -> tuple[NDArray[np.bool_], float]:
    """The groups whose noise could decide whether HAVING or LIMIT keeps them, and their chance of a miss.

    Those that are kept tend to be those whose noise was lucky. If k of m are, intervals that each miss with chance
    0.05 k / m miss at most 5% of the k (Benjamini and Yekutieli, 2005).
    """
    doubtful, order = np.zeros(len(released), bool), query.first_order
    if not 0 < shown.size < len(released):
        return doubtful, MISS
    if query.having:
        passes = [_passes(connection, query, released, end) for end in (0, 1)]
        doubtful |= (passes[0] != passes[1]) | (np.isin(np.arange(len(released)), shown) & ~passes[0])
    is_noisy = order and order.scalar.facts.figures and order.scalar.facts.type in NUMERIC
    if order and is_noisy and (query.limit is not None or query.offset):
        low, high = _interval(order, query, released, _WIDE)
        for cut in (shown[-1], shown[0]) if query.offset else (shown[-1],):
            doubtful |= (low <= high[cut]) & (high >= low[cut])
    kept = np.count_nonzero(doubtful[shown])
    return doubtful, MISS * kept / np.count_nonzero(doubtful) if kept else MISS


def _passes(connection: Connection, query: RowWise, released: ReleasedTable, end: int) -> NDArray[np.bool_]:
    """Which groups HAVING would keep if every aggregate were at this end of its interval."""
    ends = {
        name: np.clip(each.interval(_WIDE)[end], -1e18, 1e18) for name, each in released.estimates.items()
    }
    with _under_own_names(query, released.table(ends)).as_sql(connection, position="place") as source:
        kept = Table.from_sql(connection, f"SELECT place FROM {source} WHERE {query.having}")
    return np.isin(np.arange(len(released)), kept["place"].data)
