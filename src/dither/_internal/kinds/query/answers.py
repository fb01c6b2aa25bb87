"""From noisy aggregates to the table that was asked for. Nothing here sees private data."""

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from dither._internal.arrays import Floats, Indices
from dither._internal.core.release import Accuracy, Answer
from dither._internal.core.sql.intervals import Interval, enclose
from dither._internal.core.sql.syntax import Node
from dither._internal.files import Connection, Table
from dither._internal.kinds.query.aggregates import Aggregate
from dither._internal.kinds.query.estimates import MISS, Estimate
from dither._internal.kinds.query.label_notes import describe
from dither._internal.kinds.query.measurements import Measured
from dither._internal.kinds.query.statement import Column, Statement
from dither._internal.spec import NUMERIC, ColumnType

_WIDE = 0.005  # the chance of a miss for intervals that decide which groups are in doubt


def _typed(name: str, values: Floats, kind: ColumnType) -> Table:
    missing = ~(np.abs(values) < (2.0**63 if kind == "integer" else np.inf))
    values = np.where(missing, 0, values) + 0.0
    return Table.single(name, np.rint(values) if kind == "integer" else values, kind, missing)


def _as_floats(table: Table, name: str) -> Floats:
    return np.where(table[name].mask, np.nan, table[name].data)


def build_answer(
    connection: Connection, statement: Statement, measured: Measured, audience: tuple[Aggregate, int] | None
) -> tuple[Answer, list[Accuracy]]:
    estimates = {column: measured.estimates[aggregate] for column, aggregate in statement.aggregates.items()}
    parts = [measured.keys.renamed(list(statement.keys))] if measured.keys is not None else []
    for name, aggregate in statement.aggregates.items():
        parts.append(_typed(name, estimates[name].values, "integer" if aggregate.is_integer else "number"))
    tests = [f"({statement.having})"] if statement.having else []
    if audience:
        parts.append(_typed("audience", measured.estimates[audience[0]].interval(MISS)[0], "number"))
        tests.append(f"audience >= {audience[1]}")
    noisy, *others = parts
    for part in others:
        noisy = noisy.beside(part)

    values = [column.scalar.sql for column in statement.columns]
    order = ", ".join([*statement.order, *statement.key_names, "place"])
    first_of_each = f"QUALIFY row_number() OVER (PARTITION BY {', '.join(values)} ORDER BY {order}) = 1"
    with noisy.as_sql(connection, position="place") as source:
        rows = Table.from_sql(
            connection,
            f"""
            SELECT place, {", ".join(f"{value} AS out{i}" for i, value in enumerate(values))} FROM {source}
            WHERE {" AND ".join(tests) or "true"}
            {first_of_each if statement.distinct else ""}
            ORDER BY {order} LIMIT {"ALL" if statement.limit is None else statement.limit} OFFSET {statement.offset}
            """,
        )
    places = rows["place"].data
    doubtful, miss = _chosen_by_luck(connection, statement, estimates, noisy, places)
    table, accuracy = rows.select([]), []
    for i, column in enumerate(statement.columns):
        table = table.beside(rows.select([f"out{i}"]).renamed([column.name]))
        if column.has_interval:
            kind, shown = column.scalar.facts.type, _as_floats(rows, f"out{i}")
            ends = _interval(column, estimates, noisy, MISS)
            if miss < MISS:
                ends = np.where(doubtful, _interval(column, estimates, noisy, miss), ends)
            low, high = ends[:, places]
            if kind == "integer":
                low, high = np.floor(low + 1e-6), np.ceil(high - 1e-6)
            low, high = np.fmin(low, shown), np.fmax(high, shown)
            table = table.beside(_typed(f"{column.name}_low", low, kind))
            table = table.beside(_typed(f"{column.name}_high", high, kind))
            used = [estimates[name] for name in column.estimates]
            plain = statement.aggregates.get(column.scalar.sql)
            outside = measured.held_back.get(plain) if plain else None
            accuracy.append(describe(column.name, shown - low, high - shown, used, outside))
    return Answer(table, tuple(column.name for column in statement.columns)), accuracy


def _interval(column: Column, estimates: dict[str, Estimate], noisy: Table, miss: float) -> Floats:
    """Both ends for every group, by interval arithmetic. The aggregates share the chance of a miss."""

    def leaf(node: Node) -> Interval | None:
        if not isinstance(node, exp.Column):
            return None
        if node.name in estimates:
            return estimates[node.name].interval(miss / len(column.estimates))
        if noisy.types[noisy.names.index(node.name)] in NUMERIC:
            return _as_floats(noisy, node.name), _as_floats(noisy, node.name)
        return None

    return np.array([np.broadcast_to(end, len(noisy)) for end in enclose(column.node, leaf)])


def _chosen_by_luck(
    connection: Connection, statement: Statement, estimates: dict[str, Estimate], noisy: Table, shown: Indices
) -> tuple[NDArray[np.bool_], float]:
    """The groups whose noise could decide whether HAVING or LIMIT keeps them, and their chance of a miss.

    Those that are kept tend to be those whose noise was lucky. If k of m are, intervals that each miss with chance
    0.05 k / m miss at most 5% of the k (Benjamini and Yekutieli, 2005).
    """
    doubtful, order = np.zeros(len(noisy), bool), statement.first_order
    if not 0 < shown.size < len(noisy):
        return doubtful, MISS
    if statement.having:
        passes = [_passes(connection, statement, estimates, noisy, end) for end in (0, 1)]
        doubtful |= (passes[0] != passes[1]) | (np.isin(np.arange(len(noisy)), shown) & ~passes[0])
    if order and order.has_interval and (statement.limit is not None or statement.offset):
        low, high = _interval(order, estimates, noisy, _WIDE)
        for cut in (shown[-1], shown[0]) if statement.offset else (shown[-1],):
            doubtful |= (low <= high[cut]) & (high >= low[cut])
    kept = np.count_nonzero(doubtful[shown])
    return doubtful, MISS * kept / np.count_nonzero(doubtful) if kept else MISS


def _passes(
    connection: Connection, statement: Statement, estimates: dict[str, Estimate], noisy: Table, end: int
) -> NDArray[np.bool_]:
    """Which groups HAVING would keep if every aggregate were at this end of its interval."""
    moved = noisy.select([name for name in noisy.names if name not in estimates])
    for name, estimate in estimates.items():
        values = np.clip(estimate.interval(_WIDE)[end], -1e18, 1e18)
        part = _typed(name, values, noisy.types[noisy.names.index(name)])
        moved = moved.beside(part) if moved.names else part
    with moved.as_sql(connection, position="place") as source:
        kept = Table.from_sql(connection, f"SELECT place FROM {source} WHERE {statement.having}")
    return np.isin(np.arange(len(noisy)), kept["place"].data)
