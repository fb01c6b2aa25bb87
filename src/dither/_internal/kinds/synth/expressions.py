"""Columns that a rule gives as an expression of others. It runs on synthetic rows only."""

from collections.abc import Mapping

import duckdb

from dither._internal.errors import InputError
from dither._internal.files import SQL_TYPES, Column, Table, column_of, connect
from dither._internal.spec import ColumnSpec, Rule
from dither._internal.spec.row_expressions import parsed


def computed(rule: Rule, rows: Mapping[str, Column], columns: Mapping[str, ColumnSpec]) -> Column:
    """The rule's column. It is missing wherever the expression fails, or gives what its type cannot hold."""
    assert rule.column and rule.equals
    names, kind = rule.columns[1:], columns[rule.column].type
    sources = Table(names, tuple(columns[name].type for name in names), tuple(rows[name] for name in names))
    value = f"TRY_CAST(TRY({parsed(rule.equals).sql('duckdb')}) AS {SQL_TYPES[kind]})"
    if kind == "number":  # a product of prices would end in digits such as 000001
        value = f"CASE WHEN isfinite({value}) THEN CAST(printf('%.15g', {value}) AS DOUBLE) END"
    try:
        return evaluated(value, sources)
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"The rule for {rule.column} cannot be worked out ({reason}). Correct it.") from None


def evaluated(value: str, rows: Table) -> Column:
    with connect() as connection, rows.as_sql(connection, position="\1place") as table:
        sql = f'SELECT {value} AS value FROM {table} ORDER BY "\1place"'
        return Table.from_sql(connection, sql)["value"]


def check(rule: Rule, columns: Mapping[str, ColumnSpec]) -> None:
    """Refuse an expression whose types do not go together, before anything is spent."""
    computed(rule, {name: column_of([], columns[name].type) for name in rule.columns}, columns)
