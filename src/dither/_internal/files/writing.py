"""Output files, which appear whole or not at all."""

import csv
import os
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import duckdb
from filelock import FileLock

from dither._internal.errors import InputError
from dither._internal.files.database import Connection, connect, literal, parquet_rows, quote
from dither._internal.files.table import Table

_OPTIONS = {".csv": "FORMAT csv, HEADER", ".parquet": "FORMAT parquet", ".json": "FORMAT json, ARRAY"}
TABLE_SUFFIXES = tuple(_OPTIONS)

# A spreadsheet runs a cell that starts like this as a formula, unless the cell is a plain number.
_FORMULA = "(?s)\\s*[-=+@\uff0d\uff1d\uff0b\uff20].+"
_GUARDED = f"'(?:{_FORMULA})"
_NUMBER = r"\s*[-+][\d.,]+"


def check_writable(path: Path, suffixes: Collection[str]) -> None:
    """Refuse now what would fail later, when the answer has been paid for."""
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"Cannot tell what format {path.name} should have. End it in {' or '.join(filter(None, suffixes))}"
            f"{', or in nothing for a folder' * ('' in suffixes)}."
        )
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it, or write somewhere else.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Make it writable, or write somewhere else.")
    if not path.suffix and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already. Name a new folder.")
    if path.suffix and path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    try:
        with tempfile.TemporaryFile(dir=path.parent, buffering=0) as probe:
            probe.write(b"\n")  # a full disk still takes an empty file
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent}: {error.strerror}. Write somewhere else.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden draft beside `path`, which takes its place once it is whole and on disk.

    A lock is held on the draft's name, so that the next write can remove one that a killed process left.
    """
    target = path.resolve()
    draft = target.with_name(f".dither-{secrets.token_hex(6)}.draft")
    try:
        _sweep_drafts(target.parent)
        with FileLock(draft.with_suffix(".lock")):
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        sync_folder(target.parent)
    except (OSError, duckdb.IOException) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error).rpartition(": ")[2]
        raise InputError(
            f"Cannot write {path}: {reason}. Free some space, or write somewhere else."
        ) from None
    finally:
        _remove_draft(draft)


def _sweep_drafts(folder: Path) -> None:
    for lock in folder.glob(".dither-*.lock"):
        with suppress(OSError), FileLock(lock, timeout=0):
            _remove_draft(lock.with_suffix(".draft"))


def _remove_draft(draft: Path) -> None:
    for file in (draft, draft.with_suffix(".lock")):
        with suppress(OSError):
            file.unlink()


def sync_folder(folder: Path) -> None:
    """Put a rename on disk, where the system allows that."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_table(table: Table, path: Path) -> None:
    check_writable(path, TABLE_SUFFIXES)
    suffix = path.suffix.lower()
    with replacing(path) as draft, connect(readable=[draft]) as connection, table.as_sql(connection) as rows:
        selected = _for_spreadsheets(connection, table) if suffix == ".csv" else "*"
        connection.execute(
            f"COPY (SELECT {selected} FROM {rows}) TO {literal(draft)} ({_OPTIONS[suffix]}, USE_TMP_FILE false)"
        )


def print_csv(table: Table, stream: TextIO) -> None:
    """The same text as a .csv file, without touching the disk."""
    with connect() as connection:
        with table.as_sql(connection) as rows:
            connection.execute(
                f"CREATE TABLE cells AS SELECT {_for_spreadsheets(connection, table)} FROM {rows}"
            )
        cells = connection.execute("SELECT CAST(COLUMNS(*) AS VARCHAR) FROM cells")
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(name for name, *_ in cells.description)
        while block := cells.fetchmany(10_000):
            writer.writerows(block)


def _for_spreadsheets(connection: Connection, table: Table) -> str:
    titles = connection.execute(
        f"SELECT {_inert('title')} FROM unnest([{', '.join(map(literal, table.names))}]) t(title)"
    ).fetchall()
    return ", ".join(
        f"{_inert(quote(name)) if kind == 'text' else quote(name)} AS {quote(title)}"
        for name, kind, (title,) in zip(table.names, table.types, titles, strict=True)
    )


def read_stored(path: Path) -> Table:
    """A Parquet file that `write_table` wrote."""
    with connect(readable=[path]) as connection:
        return Table.from_sql(connection, f"FROM {parquet_rows(path)}")


def unguarded(text: str) -> str:
    """SQL for the text that was meant, where a .csv file has it behind a guarding apostrophe."""
    return f"CASE WHEN regexp_full_match({text}, {literal(_GUARDED)}) THEN {text}[2:] ELSE {text} END"


def _inert(text: str) -> str:
    risky = f"regexp_full_match({text}, '{_FORMULA}') AND NOT regexp_full_match({text}, '{_NUMBER}')"
    return f"CASE WHEN {risky} THEN '''' || {text} ELSE {text} END"
