"""Output files, which appear whole or not at all."""

import os
import secrets
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from dither.errors import InputError
from dither.files.database import connect, file_literal, literal, quote
from dither.files.table import Table

_OPTIONS = {".csv": "FORMAT csv, HEADER", ".parquet": "FORMAT parquet", ".json": "FORMAT json, ARRAY"}
TABLE_SUFFIXES = tuple(_OPTIONS)

# A spreadsheet runs a cell that starts like this as a formula, unless the cell is a plain number.
_FORMULA = r"(?s)\s*[-=+@].+"
_NUMBER = r"\s*[-+][\d.,]+"


def check_writable(path: Path, suffixes: Collection[str]) -> None:
    """Refuse now what would fail later, when the answer has been paid for."""
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"Cannot tell what format {path.name} should have. End it in {' or '.join(suffixes)}."
        )
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it, or write somewhere else.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent}: {error.strerror}. Write somewhere else.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft beside `path`, which takes its place once it is whole and on disk."""
    draft = path.resolve().with_name(f".dither-{secrets.token_hex(6)}.draft")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path.resolve())
    except (OSError, duckdb.IOException) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error).rpartition(": ")[2]
        raise InputError(
            f"Cannot write {path}: {reason}. Free some space, or write somewhere else."
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_table(table: Table, path: Path) -> None:
    check_writable(path, TABLE_SUFFIXES)
    suffix = path.suffix.lower()
    with replacing(path) as draft, connect(readable=[draft]) as connection, table.as_sql(connection) as rows:
        selected = "*"
        if suffix == ".csv":
            titles = connection.execute(
                f"SELECT {_inert('title')} FROM unnest([{', '.join(map(literal, table.names))}]) t(title)"
            ).fetchall()
            selected = ", ".join(
                f"{_inert(quote(name)) if kind == 'text' else quote(name)} AS {quote(title)}"
                for name, kind, (title,) in zip(table.names, table.types, titles, strict=True)
            )
        connection.execute(
            f"COPY (SELECT {selected} FROM {rows}) TO {literal(draft)} ({_OPTIONS[suffix]}, USE_TMP_FILE false)"
        )


def csv_text(table: Table) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        write_table(table, path)
        return path.read_text(encoding="utf-8")


def read_stored(path: Path) -> Table:
    """A Parquet file that `write_table` wrote."""
    with connect(readable=[path]) as connection:
        return Table.from_sql(
            connection, f"FROM read_parquet({file_literal(path)}, hive_partitioning = false)"
        )


def _inert(text: str) -> str:
    risky = f"regexp_full_match({text}, '{_FORMULA}') AND NOT regexp_full_match({text}, '{_NUMBER}')"
    return f"CASE WHEN {risky} THEN '''' || {text} ELSE {text} END"
