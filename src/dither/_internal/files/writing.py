"""Output files, which appear whole or not at all."""

import csv
import os
import re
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
from dither._internal.files.scratch import is_disk_full
from dither._internal.files.table import Table, column_of

_OPTIONS = {".csv": "FORMAT csv, HEADER", ".parquet": "FORMAT parquet", ".json": "FORMAT json, ARRAY"}
TABLE_SUFFIXES = tuple(_OPTIONS)
_GROUP_CELLS = 1_000_000  # in a row group of a Parquet file
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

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
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """A hidden draft beside `path`, which takes its place once it is whole and on disk.

    A lock is held on the draft's name, so that the next write can remove one that a killed process left.
    A `private` file can be read by its owner only, from its first byte.
    """
    target = path.resolve()
    draft = target.with_name(f".dither-{secrets.token_hex(6)}.draft")
    try:
        _sweep_drafts(target.parent)
        with FileLock(draft.with_suffix(".lock")):
            if private:
                draft.touch(0o600)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists() and not private:
                shutil.copymode(target, draft)
            draft.replace(target)
        sync_folder(target.parent)
    except (MemoryError, duckdb.OutOfMemoryException):
        raise InputError(
            f"Cannot write {path} in the memory there is. Allow more with DITHER_MEMORY=8GB."
        ) from None
    except (OSError, duckdb.IOException) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error).rpartition(": ")[2]
        reason = "the disk is full" if is_disk_full(error) else reason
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


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    with replacing(path, private=private) as draft:
        draft.write_text(text, encoding="utf-8")


def write_table(table: Table, path: Path, *, private: bool = False) -> None:
    """On one thread and in small row groups, so that the engine's memory does not grow with the rows."""
    check_writable(path, TABLE_SUFFIXES)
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
        connection.execute(
            f"COPY (SELECT {selected} FROM {rows}) TO {literal(draft)} ({options}, USE_TMP_FILE false)"
        )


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
        f"SELECT {_inert('title')} FROM unnest([{', '.join(map(literal, table.names))}]) t(title)"
    ).fetchall()
    return ", ".join(
        f"{_inert(quote(name)) if kind == 'text' else quote(name)} AS {quote(title)}"
        for name, kind, (title,) in zip(table.names, table.types, titles, strict=True)
    )


def read_stored(path: Path) -> Table:
    """A Parquet file that `write_table` wrote."""
    with connect(readable=[path], threads=1) as connection:
        return Table.from_sql(connection, f"FROM {parquet_rows(path)}")


def unguarded(text: str) -> str:
    """SQL for the text that was meant, where a .csv file has it behind a guarding apostrophe."""
    return f"CASE WHEN regexp_full_match({text}, {literal(_GUARDED)}) THEN {text}[2:] ELSE {text} END"


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    risky = f"regexp_full_match({text}, '{_FORMULA}') AND NOT regexp_full_match({text}, '{_NUMBER}')"
    return f"CASE WHEN {risky} THEN '''' || {text} ELSE {text} END"


def printable(text: str, keep: str = "\n") -> str:
    """Text from files, with control characters shown rather than obeyed."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else repr(found[0])[1:-1], text)


def for_terminals(table: Table) -> Table:
    """A .csv file is often printed. Tabs and line breaks within a cell are kept."""

    def shown(text: str) -> str:
        return printable(text.replace("\r\n", "\n"), keep="\t\n")

    columns = []
    for column, kind in zip(table.columns, table.types, strict=True):
        texts = set(column.compressed().tolist()) if kind == "text" else set()
        if changed := {text: shown(text) for text in filter(_CONTROL.search, texts)}:
            column = column_of([changed.get(text, text) for text in column.data], kind, column.mask)
        columns.append(column)
    return Table(tuple(map(shown, table.names)), table.types, tuple(columns))
