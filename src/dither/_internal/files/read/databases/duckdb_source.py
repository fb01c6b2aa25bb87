"""A DuckDB file as a source."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dither._internal.files.database import Connection, column_type, connect, literal
from dither._internal.files.read.databases.addresses import DatabaseFile
from dither._internal.files.read.databases.catalog import (
    ForeignKey,
    Rows,
    SourceColumn,
    SourceTable,
    TableName,
    decimal_column,
)
from dither._internal.files.read.databases.views import beneath, opaque_view

_AS_TEXT = "CAST({0} AS VARCHAR)"
_IN_TABLE = "database_name = current_database() AND schema_name = ? AND table_name = ?"


class DuckDBSession:
    dialect = "duckdb"

    def __init__(self, connection: Connection, database: DatabaseFile) -> None:
        self._connection, self._database = connection, database

    def names(self) -> dict[TableName, bool]:
        listed = self._connection.execute(
            """
            SELECT nullif(table_schema, 'main'), table_name, table_type = 'BASE TABLE'
            FROM information_schema.tables WHERE table_catalog = current_database() ORDER BY 1 NULLS FIRST, 2
            """
        ).fetchall()
        return {TableName(schema, table): is_stored for schema, table, is_stored in listed}

    def describe(self, name: TableName) -> SourceTable | None:
        place = [name.schema or "main", name.table]
        columns = self._connection.execute(
            f"SELECT column_name, data_type FROM duckdb_columns() WHERE {_IN_TABLE} ORDER BY column_index",
            place,
        ).fetchall()
        constraints = self._connection.execute(
            f"""
            SELECT constraint_type, constraint_column_names, referenced_table, referenced_column_names
            FROM duckdb_constraints() WHERE {_IN_TABLE}
            """,
            place,
        ).fetchall()
        if not columns:
            return None
        return SourceTable(
            name,
            tuple(_column(*column) for column in columns),
            next((tuple(own) for kind, own, _, _ in constraints if kind == "PRIMARY KEY"), ()),
            tuple(
                ForeignKey(tuple(own), TableName(name.schema, table), tuple(key))  # never in another schema
                for kind, own, table, key in constraints
                if kind == "FOREIGN KEY"
            ),
        )

    def rows_of(self, name: TableName, through_views: bool) -> Rows:
        names = beneath(name, self._definition, self.dialect) if through_views else {name}
        return {(self._database.place, each.schema or "main", each.table) for each in names}

    def _definition(self, name: TableName) -> str | None:
        found = self._connection.execute(
            "SELECT sql FROM duckdb_views() WHERE lower(schema_name) = lower(?) AND lower(view_name) = lower(?)",
            [name.schema or "main", name.table],
        ).fetchone()
        if not found:
            return None
        # A macro can have the name of a function that SQLGlot knows.
        macros = self._connection.execute("SELECT function_name FROM duckdb_functions() WHERE NOT internal")
        for (macro,) in macros.fetchall():
            if re.search(rf'(?<!\w){re.escape(macro)}"?\(', found[0], re.IGNORECASE):
                raise opaque_view(name, f"it calls {macro}")
        return str(found[0])

    def copy(self, select: str, columns: Sequence[SourceColumn], file: Path) -> None:
        self._connection.execute(f"COPY ({select}) TO {literal(file)} (FORMAT parquet)")


def _column(name: str, sql_type: str) -> SourceColumn:
    if decimal := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", sql_type):
        return decimal_column(name, int(decimal[1]), int(decimal[2]), _AS_TEXT)
    if sql_type in ("UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM"):
        return SourceColumn(name, "integer", strict=False, selected=_AS_TEXT)
    if sql_type == "BLOB":
        return SourceColumn(name, "text", selected="lower(hex({0}))")
    if (kind := column_type(sql_type)) and sql_type != "FLOAT":
        return SourceColumn(name, kind, zoned=sql_type.endswith("TIME ZONE"))
    return SourceColumn(name, kind or "text", selected=_AS_TEXT)  # so a FLOAT of 0.1 stays 0.1


@contextmanager
def open_duckdb(database: DatabaseFile, scratch: Path) -> Iterator[DuckDBSession]:
    """Its views can reach no other file."""
    with connect(scratch, database.files) as connection:
        file = literal(database.files[0])
        connection.execute(
            f"ATTACH {file} AS dither_source (READ_ONLY, TYPE duckdb); USE dither_source; BEGIN"
        )
        yield DuckDBSession(connection, database)
