"""Connecting to a database with the driver that suits it, and saying why that failed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import duckdb

from dither._internal.errors import InputError, is_disk_full, needing
from dither._internal.files.read.databases.addresses import Database, DatabaseFile, Server
from dither._internal.files.read.databases.catalog import Session
from dither._internal.files.read.databases.duckdb_source import open_duckdb

_PASSWORD_PLACES = {
    "postgresql": "The password comes from PGPASSWORD or ~/.pgpass.",
    "mysql": "The password comes from MYSQL_PWD, or the [client] section of ~/.my.cnf.",
}


@contextmanager
def session(database: Database, scratch: Path) -> Iterator[Session]:
    opened, failures = _driver(database, scratch)
    failures += (OSError, ValueError)
    try:
        with opened as connected:
            yield connected
    except ImportError as error:
        raise InputError(
            f"Reading {database.name} needs the driver {error.name}. Install it with pip."
        ) from None
    except failures as error:
        raise InputError(_failure(database, error)) from None


def _driver(
    database: Database, scratch: Path
) -> tuple[AbstractContextManager[Session], tuple[type[Exception], ...]]:
    """A session that is yet to be opened, and the errors that it can raise."""
    if isinstance(database, DatabaseFile) and database.engine == "duckdb":
        return open_duckdb(database, scratch), (duckdb.Error,)
    with needing("databases", f"Reading {database.name}"):
        if isinstance(database, Server) and database.engine == "postgresql":
            from dither._internal.files.read.databases import postgres_source

            return postgres_source.open_postgres(database), postgres_source.FAILURES
        from dither._internal.files.read.databases import sqlalchemy_source

        return sqlalchemy_source.open_sqlalchemy(database), sqlalchemy_source.FAILURES


def _failure(database: Database, error: Exception) -> str:
    if is_disk_full(error):
        return (
            f"Cannot write a working copy of {database.name} in the project's folder: the disk is full. "
            "Nothing was spent. Free some space."
        )
    cause = getattr(error, "orig", None) or error
    said = str(cause.args[-1] if cause.args else cause).strip().splitlines() or ["the connection was lost"]
    reason = said[0].rpartition("[libpq] ")[2].removeprefix("IO Error: ").rstrip(". ")
    advice = "Check the address and the server, and try again."
    if isinstance(error, UnicodeError) or "encoding" in reason:
        advice = "A cell holds bytes that are not text. Mend it, or take its column out of dither.toml."
    elif "password" in reason.lower():
        advice = _PASSWORD_PLACES.get(database.engine, "The password comes from the driver's own settings.")
    elif isinstance(database, DatabaseFile):
        advice = "Close the program that is writing to it." if "lock" in reason.lower() else "Check the file."
    elif "lock" in reason.lower():
        advice = "Try again when the program that has locked it is done."
    table = "".join(getattr(error, "__notes__", ()))
    return f"Cannot read {table}{database.name}: {reason}. Nothing was spent. {advice}"
