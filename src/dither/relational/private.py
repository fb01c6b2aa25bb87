"""The private tables as a plan sees them."""

from collections.abc import Collection, Sequence
from pathlib import Path

from dither.files import SQL_TYPES, Connection, literal, quote
from dither.relational.grouped import Ask, Grouped
from dither.relational.records import Records
from dither.spec import ColumnSpec, ProjectSpec


def table_sql(name: str) -> str:
    """The relation of a table: `owner` if it is private, then its columns by position as f0, f1, ..."""
    return quote(f"table {name}")


class PrivateData:
    """What the gate lends to a plan once it is charged. Nothing here returns a private value."""

    def __init__(self, connection: Connection, scratch: Path, spec: ProjectSpec) -> None:
        self._connection, self._scratch, self._spec = connection, scratch, spec

    def grouped(self, rows: str, keys: Sequence[str], private: int, asks: Sequence[Ask]) -> Grouped:
        """`rows` must come from `relational.sql`, which guarantees that each row has one owner."""
        return Grouped(self._connection, self._scratch, rows, keys, private, asks)

    def records(self, table: str, columns: Collection[str]) -> Records:
        """Numbers come as doubles, dates as days and timestamps as whole seconds since 1970, all within bounds."""
        declared = self._spec.tables[table].columns.items()
        expressions = {
            name: _measurable(f"f{i}", column) for i, (name, column) in enumerate(declared) if name in columns
        }
        return Records.load(self._connection, table_sql(table), expressions, self._spec.row_unit)


def _measurable(value: str, column: ColumnSpec) -> str:
    if column.bounds:
        low, high = (f"CAST({literal(end)} AS {SQL_TYPES[column.type]})" for end in column.bounds)
        value = f"CASE WHEN {value} < {low} THEN {low} WHEN {value} > {high} THEN {high} ELSE {value} END"
    if column.type == "integer" and column.category:  # as doubles, larger codes would run together
        value = f"CASE WHEN {value} BETWEEN {-(2**53)} AND {2**53} THEN {value} END"
    forms = {
        "integer": "CAST({} AS DOUBLE)",
        "date": "floor(epoch({}) / 86400)",
        "timestamp": "floor(epoch({}))",
    }
    return forms.get(column.type, "{}").format(value)
