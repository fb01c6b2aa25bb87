"""A SQLite database. It has no type for times, so those are ISO 8601 text, which its date functions read."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from dither._internal.files.database import SQL_TYPES, quote
from dither._internal.files.table import Table, json_cells
from dither._internal.files.write.constraints import MARK, Keyed
from dither._internal.spec import ColumnType
from dither._internal.sqlite_files import sqlite_uri

_TYPES: Mapping[ColumnType, str] = {**SQL_TYPES, "text": "TEXT", "integer": "INTEGER", "number": "REAL"}
_BLOCK_ROWS = 50_000


def write(tables: Mapping[str, Keyed], draft: Path) -> None:
    try:
        with closing(sqlite3.connect(draft)) as connection:
            # A draft needs no journal, as it is thrown away if it fails. Its keys have been checked.
            connection.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF"
            )
            for name, table in tables.items():
                connection.execute(table.create(name, _TYPES))
                insert = f"INSERT INTO {quote(name)} VALUES ({', '.join('?' for _ in table.rows.names)})"
                for start in range(0, len(table.rows), _BLOCK_ROWS):
                    connection.executemany(
                        insert, _records(table.rows.take(slice(start, start + _BLOCK_ROWS)))
                    )
            connection.commit()
    except sqlite3.OperationalError as error:
        raise OSError(0, str(error)) from None


def _records(rows: Table) -> list[tuple[object, ...]]:
    """Timestamps are written as SQLite's `datetime` gives them, with a space, so that the two compare."""
    columns = [
        [cell and cell.replace("T", " ") for cell in cells] if kind == "timestamp" else cells
        for cells, kind in zip(map(json_cells, rows.columns), rows.types, strict=True)
    ]
    return list(zip(*columns, strict=True))


def is_ours(path: Path) -> bool:
    """Whether Dither wrote every table and view of this database."""
    sql = r"SELECT sql FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
    try:
        with closing(sqlite3.connect(sqlite_uri(path, "immutable=1"), uri=True)) as connection:
            return {f"-- {MARK}\n" in made for (made,) in connection.execute(sql)} == {True}
    except sqlite3.Error:
        return False
