"""A DuckDB connection that can reach only the files it is given, and a private place for it to spill."""

import glob
import os
import re
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from uuid import uuid4

import duckdb

from dither._internal.errors import InputError
from dither._internal.spec import ColumnType, Days, Value

Connection = duckdb.DuckDBPyConnection

SQL_TYPES: dict[ColumnType, str] = {
    "text": "VARCHAR",
    "integer": "BIGINT",
    "number": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
}
_FAMILIES: dict[ColumnType, str] = {
    "text": r"VARCHAR",
    "integer": r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)",
    "number": r"FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\)",
    "boolean": r"BOOLEAN",
    "date": r"DATE",
    "timestamp": r"TIMESTAMP[A-Z_ ]*",
}
# The only optimisers that run, so that a new DuckDB cannot add one unseen. These drop columns that nothing reads,
# and choose which side of a join is hashed. Others rewrite or skip expressions by the statistics of everybody's
# rows, which lets one unit change what another's rows give.
OPTIMISERS = ("unused_columns", "column_lifetime", "build_side_probe_side")
_MEMORY_SETTING = "DITHER_MEMORY"
_unused: list[Connection] = []  # databases that have been started, and have run nothing

_SECRET = secrets.token_hex(8)


def column_type(sql_type: object) -> ColumnType | None:
    """Which of our types holds values of this DuckDB type, if any."""
    return next((kind for kind, pattern in _FAMILIES.items() if re.fullmatch(pattern, str(sql_type))), None)


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: Value | Path) -> str:
    """A SQL string constant. A NUL would end the statement early, so it is spliced in as a function call."""
    text = "'" + str(value).replace("'", "''") + "'"
    return "concat(" + text.replace("\0", "', chr(0), '") + ")" if "\0" in text else text


def same_keys(names: Iterable[str]) -> str:
    """The condition on which relations `a` and `b` are joined, where NULL is a key like any other."""
    return " AND ".join(f"a.{name} IS NOT DISTINCT FROM b.{name}" for name in names) or "true"


def salt(keys: Iterable[str]) -> str:
    """SQL for one more key, which follows from these and whose hash nobody can foresee.

    DuckDB's hash has no seed. An analyst could give one unit many keys that collide, and grouping or joining those
    takes time by their square. Changes to a text can cancel at one alignment, so it is hashed at two.
    """
    texts = ", ".join(f"CAST({key} AS VARCHAR)" for key in keys)
    return f"hash(list_transform([{texts}], lambda t: hash('{_SECRET}' || t, '{_SECRET[:12]}' || t)))"


def on_days(moment: str, days: Days) -> str:
    """The condition that a date or timestamp falls on one of these days."""
    return f"CAST({moment} AS DATE) BETWEEN '{days.first}' AND '{days.last}'"


def parquet_rows(*files: Path, partitioned: bool = False) -> str:
    """A relation of these files. Folders such as `year=2025` stand for columns only if it is `partitioned`."""
    return f"read_parquet([{', '.join(map(file_literal, files))}], hive_partitioning = {partitioned})"


def file_literal(path: Path) -> str:
    """A path for DuckDB's readers, which would otherwise take `[`, `*` and `?` as a pattern."""
    return literal(glob.escape(str(path)))


@contextmanager
def connect(
    scratch: Path | None = None, readable: Iterable[Path] = (), timezone: str | None = None, threads: int = 4
) -> Iterator[Connection]:
    """Open an in-memory database that spills to `scratch`, with its settings locked.

    DuckDB can write to any path that it can read, so only SQL that Dither generated may be run on it.
    Times that carry an offset are read as clocks show them in `timezone`; others are taken as written.
    """
    with _open(_memory(), scratch, readable, timezone, threads) as connection, _interruptible():
        yield connection


@contextmanager
def notepad() -> Iterator[Connection]:
    """An empty database for light work on public values, as `connect()` gives, but ten times quicker to open.

    All of a process's notepads share one engine, which has no threads of its own and can reach no file.
    """
    name, engine = f"notepad_{uuid4().hex}", partial(_engine, os.getpid(), _memory())
    attach = f"ATTACH ':memory:' AS {name}; USE {name}"
    try:
        connection = engine().cursor().execute(attach)
    except duckdb.FatalException:  # an earlier fault inside DuckDB has put the engine out of use
        _engine.cache_clear()
        connection = engine().cursor().execute(attach)
    with connection, _interruptible():
        try:
            yield connection
        finally:
            with suppress(duckdb.Error):
                connection.execute(f"USE memory; DETACH {name}")


@cache
def _engine(process: int, memory: str) -> Connection:
    return _open(memory, None, (), None, 1)


def _memory() -> str:
    return os.environ.get(_MEMORY_SETTING, "1GB")


@contextmanager
def time_limit(connection: Connection, seconds: float) -> Iterator[Callable[[], bool]]:
    """After so long, whatever the connection runs is interrupted. Gives a test of whether that has begun."""
    done, late = threading.Event(), threading.Event()

    def watch() -> None:
        while not done.wait(0.02 if late.is_set() else seconds):
            late.set()
            connection.interrupt()

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield late.is_set
    finally:
        done.set()
        watcher.join()


def start_ahead(count: int) -> None:
    """Starting DuckDB is most of the cost of `connect`, so a process with one thread can do that while it is idle."""
    _unused.extend(_start() for _ in range(count - len(_unused)))


def _start() -> Connection:
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    known = connection.execute("SELECT name FROM duckdb_optimizers()").fetchall()
    others = ",".join(name for (name,) in known if name not in OPTIMISERS)
    return connection.execute(f"SET disabled_optimizers = {literal(others)}")


def _open(
    memory: str, scratch: Path | None, readable: Iterable[Path], timezone: str | None, threads: int
) -> Connection:
    connection = _unused.pop() if _unused else _start()
    try:
        connection.execute(f"SET memory_limit = {literal(memory)}")
    except duckdb.Error:
        raise InputError(f"{_MEMORY_SETTING} is {memory!r}. Set it to a size such as 4GB.") from None
    # Each thread needs working memory of its own, so on a large machine the limit decides their number.
    return connection.execute(
        f"""
        SET threads = {min(os.cpu_count() or 1, threads)};
        SET GLOBAL TimeZone = {literal(timezone or "UTC")};
        SET GLOBAL Calendar = 'gregorian';
        SET enable_progress_bar = false;
        SET temp_directory = {literal(scratch / "spill" if scratch else "")};
        SET allowed_directories = {_allowed([scratch] if scratch else [])};
        SET allowed_paths = {_allowed(readable)};
        SET enable_external_access = false;
        SET lock_configuration = true;
        """
    )


@contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C
            raise KeyboardInterrupt from None
        raise


def _allowed(paths: Iterable[Path]) -> str:
    return f"[{', '.join(form for path in paths for form in (literal(path), file_literal(path)))}]"
