"""From noisy aggregates to the table that was asked for. Nothing here sees private data."""

import numpy as np
from sqlglot import exp

from dither._internal.arrays import Floats
from dither._internal.core.release import Accuracy, Answer
from dither._internal.core.sql.intervals import Interval, enclose
from dither._internal.core.sql.syntax import Node
from dither._internal.files import Connection, Table
from dither._internal.kinds.query.aggregates import Aggregate
from dither._internal.kinds.query.estimates import MISS, Ends, Estimate
from dither._internal.kinds.query.measurements import Measured
from dither._internal.kinds.query.statement import Column, Statement
from dither._internal.spec import NUMERIC, ColumnType, rough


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
    table, accuracy = rows.select([]), []
    for i, column in enumerate(statement.columns):
        table = table.beside(rows.select([f"out{i}"]).renamed([column.name]))
        if column.has_interval:
            kind, shown = column.scalar.facts.type, _as_floats(rows, f"out{i}")
            low, high = (
                np.broadcast_to(end, len(noisy))[places] for end in _interval(column, estimates, noisy)
            )
            if kind == "integer":
                low, high = np.floor(low + 1e-6), np.ceil(high - 1e-6)
            low, high = np.fmin(low, shown), np.fmax(high, shown)
            table = table.beside(_typed(f"{column.name}_low", low, kind))
            table = table.beside(_typed(f"{column.name}_high", high, kind))
            accuracy.append(_accuracy(column, (high - low) / 2, estimates))
    return Answer(table, tuple(column.name for column in statement.columns)), accuracy


def _interval(column: Column, estimates: dict[str, Estimate], noisy: Table) -> Ends:
    """Interval arithmetic. The aggregates share the 5% chance of a miss, so that all hold together."""

    def leaf(node: Node) -> Interval | None:
        if not isinstance(node, exp.Column):
            return None
        if node.name in estimates:
            return estimates[node.name].interval(MISS / len(column.estimates))
        if noisy.types[noisy.names.index(node.name)] in NUMERIC:
            return _as_floats(noisy, node.name), _as_floats(noisy, node.name)
        return None

    return enclose(column.node, leaf)


def _accuracy(column: Column, margins: Floats, estimates: dict[str, Estimate]) -> Accuracy:
    used = [estimates[name] for name in column.estimates]
    typical = float(np.median(margins)) if margins.size else np.inf
    sentences = [
        "The noise is too large for a useful interval." if margins.size else "No group was released."
    ]
    if np.isfinite(typical):
        typical = rough(typical, 3)
        sentences = [f"{'Typically within' if margins.size > 1 else 'Within'} ±{typical:,.12g} (95%)."]
    clipped = at_most = None
    if shares := [estimate.clipped for estimate in used if estimate.clipped]:
        clipped, at_most = (round(float(max(part)), 4) for part in zip(*shares, strict=True))
        amount = f"about {clipped:.0%}" if clipped >= 0.01 else "under 1%"
        doubt = f", perhaps up to {at_most:.0%}" if at_most > max(0.02, 1.3 * clipped) else ""
        sentences.append(f"Clipping the largest units removed {amount} of what went into it{doubt}.")
    sentences += dict.fromkeys(estimate.note for estimate in used if estimate.note)
    margin = typical if np.isfinite(typical) else None
    return Accuracy(
        column=column.name,
        margin=margin,
        description=" ".join(sentences),
        clipped=clipped,
        clipped_at_most=at_most,
    )
