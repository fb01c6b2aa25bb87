"""Output files, which appear whole or not at all."""

import csv
from pathlib import Path
from typing import TextIO

import duckdb

from dither._internal.atomic import check_writable, replacing
from dither._internal.files.database import Connection, connect, literal, parquet_rows, quote
from dither._internal.files.escaping import for_terminals, inert
from dither._internal.files.table import Table

_OPTIONS = {".csv": "FORMAT csv, HEADER", ".parquet": "FORMAT parquet", ".json": "FORMAT json, ARRAY"}
WORKBOOK, PACKAGE = ".xlsx", ".zip"
BOOK_SUFFIXES = (WORKBOOK, PACKAGE)  # of the files that hold all of a release's tables, with its label
TABLE_SUFFIXES = (*_OPTIONS, *BOOK_SUFFIXES)
_GROUP_CELLS = 1_000_000  # in a row group of a Parquet file


def write_table(table: Table, path: Path, *, private: bool = False) -> None:
    """On one thread and in small row groups, so that the engine's memory does not grow with the rows."""
    check_writable(path, _OPTIONS)
    suffix = path.suffix.lower()
    table, options = for_terminals(table) if suffix == ".csv" else table, _OPTIONS[suffix]
    if suffix == ".parquet":
        options += f", ROW_GROUP_SIZE {min(max(_GROUP_CELLS // len(table.names), 2048), 122_880)}"
    with (
        replacing(path, private=private) as draft,
        connect(readable=[draft], threads=1) as connection,
        table.as_sql(connection) as rows,
    ):
        selected = _for_spreadsheets(connection, table) if suffix == ".csv" else "*"
        try:
            connection.execute(
                f"COPY (SELECT {selected} FROM {rows}) TO {literal(draft)} ({options}, USE_TMP_FILE false)"
            )
        except duckdb.OutOfMemoryException:
            raise MemoryError from None
        except duckdb.IOException as error:
            raise OSError(0, str(error).rpartition(": ")[2]) from None


def print_csv(table: Table, stream: TextIO) -> None:
    """The same text as a .csv file, without touching the disk."""
    table = for_terminals(table)
    with connect(threads=1) as connection, table.as_sql(connection) as rows:
        selected = _for_spreadsheets(connection, table)
        cells = connection.execute(f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM (SELECT {selected} FROM {rows})")
        writer = csv.writer(stream, lineterminator="\n")
        try:
            writer.writerow(name for name, *_ in cells.description)
            while block := cells.fetchmany(10_000):
                writer.writerows(block)
        finally:  # the table cannot be let go while its rows are half fetched
            connection.execute("SELECT 1").fetchall()


def _for_spreadsheets(connection: Connection, table: Table) -> str:
    titles = connection.execute(
        f"SELECT {inert('title')} FROM unnest([{', '.join(map(literal, table.names))}]) t(title)"
    ).fetchall()
    return ", ".join(
        f"{inert(quote(name)) if kind == 'text' else quote(name)} AS {quote(title)}"
        for name, kind, (title,) in zip(table.names, table.types, titles, strict=True)
    )


def read_stored(path: Path) -> Table:
    """A Parquet file that `write_table` wrote."""
    with connect(readable=[path], threads=1) as connection:
        return Table.from_sql(connection, f"FROM {parquet_rows(path)}")
