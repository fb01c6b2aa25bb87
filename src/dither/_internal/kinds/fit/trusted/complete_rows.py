"""The rows that have a value in every column of a model.

Privacy. Whether a row is complete follows from that row alone. The note is for the steward only.
"""

from collections.abc import Collection, Iterator

from dither._internal.core.bounding import Records
from dither._internal.core.ownership import PrivateData, measurable, raw
from dither._internal.core.ownership.weight_checks import check_weights
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.notes import Note

_WORTH_SAYING = 0.1  # of the rows, if they are left out


def _expressions(data: PrivateData, table: str, columns: Collection[str]) -> dict[str, str]:
    declared = data.spec.tables[table]
    return {name: measurable(column_sql(declared, name), declared.columns[name]) for name in columns}


def _complete(expressions: Collection[str]) -> str:
    return " AND ".join(f"({sql}) NOTNULL" for sql in expressions)


def complete_records(data: PrivateData, table: str, columns: Collection[str], weight: str | None) -> Records:
    expressions = _expressions(data, table, columns)
    rows = f"(FROM {table_sql(table)} WHERE {_complete(expressions.values())})"
    weights = column_sql(data.spec.tables[table], weight) if weight else None
    return Records.load(raw.connection(data), rows, expressions, data.spec.row_unit, weights)


def check_rows(
    table: str, columns: Collection[str], weight: str | None, needed: float, data: PrivateData
) -> Iterator[Note]:
    """Say if missing values or survey weights leave out many rows, and stop if under `needed` units are complete."""
    if weight:
        yield from check_weights(table, weight, data)
    expressions = _expressions(data, table, columns)
    complete = _complete(expressions.values())
    counts = ", ".join(f"count({sql})" for sql in expressions.values())
    [(rows, kept, units, *known)] = (
        raw.connection(data)
        .execute(
            f"""
            SELECT count(*), count(*) FILTER ({complete}), count(DISTINCT owner) FILTER ({complete}), {counts}
            FROM {table_sql(table)}
            """
        )
        .fetchall()
    )
    if rows - kept <= _WORTH_SAYING * rows:
        return
    fewest, gappiest = min(zip(known, expressions, strict=True))
    text = (
        f"{rows - kept:,} of {rows:,} rows lack a value that the model needs, and are left out. {gappiest} is "
        f"missing in {rows - fewest:,}. Choose other columns to keep more."
    )
    yield Note(text, units < needed, "too few rows have all the model's columns" if units < needed else "")
