"""Finding each table of a synthetic database: in a folder, in a DuckDB or SQLite file, or in memory."""

import csv
import os
import sqlite3
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb

from dither._internal.errors import InputError
from dither._internal.files import connect, literal, quote
from dither._internal.files.read import Origin
from dither._internal.files.read.foreign import origin_of
from dither._internal.files.write.names import member_names
from dither._internal.spec import folded
from dither._internal.sqlite_files import sqlite_uri

_SQLITE = (".sqlite", ".sqlite3", ".db")
_TABLE_FILES = (".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson", ".xlsx")
_WHAT = "a folder with a file for each table, or a .duckdb or .sqlite file"


def copy_tables(source: Any, names: Collection[str], scratch: Path) -> dict[str, Origin]:
    """Those of the named tables that it has. A database's are written out to `scratch`."""
    wanted = {folded(name): name for name in names}
    if isinstance(source, Mapping):
        return {
            wanted[folded(own)]: origin_of(rows, own) for own, rows in source.items() if folded(own) in wanted
        }
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A synthetic database is a dict of tables, {_WHAT}, not a {type(source).__name__}.")
    path = Path(source).expanduser().absolute()
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if path.is_dir():
            files = _in_folder(path, wanted)
        elif path.suffix.lower() == ".duckdb":
            files = _from_duckdb(path, wanted, scratch)
        elif path.suffix.lower() in _SQLITE:
            files = _from_sqlite(path, wanted, scratch)
        else:
            raise InputError(f"With --all, the copy is {_WHAT}. {path.name} is neither.")
    except (OSError, duckdb.Error, sqlite3.Error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    return {name: origin_of(file) for name, file in files.items()}


def _in_folder(folder: Path, wanted: Mapping[str, str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    names = list(wanted.values())  # some of which no file can have
    stems = {folded(stem): name for stem, name in zip(member_names(names), names, strict=True)} | dict(wanted)
    for file in sorted(folder.iterdir()):
        plain = file.with_name(file.name.removesuffix(".gz") or file.name)
        name = stems.get(folded(plain.stem))
        if name and (file.is_dir() or plain.suffix.lower() in _TABLE_FILES):
            if name in files:
                raise InputError(
                    f"{folder} has both {files[name].name} and {file.name}. Keep one file for each table."
                )
            files[name] = file
    return files


def _exported(scratch: Path, number: int, table: str, suffix: str) -> Path:
    """A file that messages can name the table by."""
    (scratch / str(number)).mkdir()
    return scratch / str(number) / ("".join(c if c.isalnum() else "_" for c in table) + suffix)


def _from_duckdb(path: Path, wanted: Mapping[str, str], scratch: Path) -> dict[str, Path]:
    """Views are left alone, as they could run anything."""
    files, path = {}, path.resolve()
    with connect(scratch, [path, path.with_name(f"{path.name}.wal")]) as connection:
        connection.execute(f"ATTACH {literal(path)} AS made (TYPE duckdb, READ_ONLY)")
        listing = (
            "SELECT table_name FROM duckdb_tables() WHERE database_name = 'made' AND schema_name = 'main'"
        )
        for number, (own,) in enumerate(connection.execute(listing).fetchall()):
            if name := wanted.get(folded(own)):
                files[name] = _exported(scratch, number, name, ".parquet")
                connection.execute(f"COPY made.main.{quote(own)} TO {literal(files[name])} (FORMAT parquet)")
    return files


def _from_sqlite(path: Path, wanted: Mapping[str, str], scratch: Path) -> dict[str, Path]:
    """SQLite has no types for dates or truth values, so its cells are read as a .csv file's are."""
    files = {}
    with closing(sqlite3.connect(sqlite_uri(path, "mode=ro"), uri=True)) as connection:
        listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
        for number, (own,) in enumerate(connection.execute(listing).fetchall()):
            if name := wanted.get(folded(own)):
                files[name] = _exported(scratch, number, name, ".csv")
                rows = connection.execute(f"SELECT * FROM {quote(own)}")
                with files[name].open("w", encoding="utf-8", newline="") as file:
                    writer = csv.writer(file)
                    writer.writerow(column[0] for column in rows.description)
                    writer.writerows(rows)
    return files
