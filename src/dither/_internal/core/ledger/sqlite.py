"""The ledger as a file: SQLite, append-only, safe between processes.

A write takes SQLite's write lock before it reads anything. A commit is on disk before it returns. It takes effect
when the rollback journal is removed, which SQLite puts on disk only on Linux, so the folder is synced as well.
"""

import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from dither._internal.atomic import move, sync_folder
from dither._internal.core.ledger.store import (
    COLUMNS,
    FORMAT,
    RECOVER,
    RESTORE,
    ROW_COLUMNS,
    WAIT_SECONDS,
    Row,
    Store,
)
from dither._internal.errors import LedgerError, require_format
from dither._internal.owner_only import private_file
from dither._internal.sqlite_files import DURABLE, sqlite_uri

_SCHEMA = f"""
    PRAGMA user_version = {FORMAT};
    CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT, {" TEXT, ".join(COLUMNS)} TEXT, hash TEXT NOT NULL);
    CREATE TRIGGER no_update BEFORE UPDATE ON entries BEGIN SELECT RAISE(ABORT, 'append-only'); END;
    CREATE TRIGGER no_delete BEFORE DELETE ON entries BEGIN SELECT RAISE(ABORT, 'append-only'); END;
"""
_PASSING = ("BUSY", "LOCKED", "FULL", "READONLY", "CANTOPEN", "IOERR", "PERM")


@dataclass(frozen=True)
class _Transaction:
    database: sqlite3.Connection

    def read(self, first: int) -> tuple[Sequence[Row], int]:
        (version,) = self.database.execute("PRAGMA user_version").fetchone()
        require_format("The ledger", version, FORMAT, LedgerError)
        self.database.text_factory = lambda raw: raw.decode(errors="replace")
        rows = self.database.execute(
            f"SELECT {ROW_COLUMNS} FROM entries WHERE id >= ? ORDER BY id", [first]
        ).fetchall()
        (issued,) = self.database.execute("SELECT max(seq) FROM sqlite_sequence").fetchone()
        return rows, issued if isinstance(issued, int) else 0

    def append(self, row: Row) -> None:
        self.database.execute(
            f"INSERT INTO entries ({ROW_COLUMNS}) VALUES ({', '.join('?' * len(row))})", row
        )

    def instance(self) -> None:
        """A file may be moved, and nothing tells that from being copied."""


class FileStore(Store):
    kind = "file"

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)

    def create(self, rows: Iterable[Row], scratch: Path) -> None:
        """It is written in `scratch`, on the same disk, and takes its place once it is whole."""
        draft = scratch / self.path.name
        private_file(draft)
        try:
            with closing(sqlite3.connect(draft, isolation_level=None)) as database:
                database.executescript(f"{DURABLE} BEGIN; {_SCHEMA}")
                for row in rows:
                    _Transaction(database).append(row)
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise LedgerError(f"Cannot create {self.path}: {error}. Free some space, and retry.") from None
        move(draft, self.path)
        sync_folder(self.path.parent)

    def place(self, *, anew: bool = False) -> str:
        with self.transaction(write=anew) as transaction:
            if anew:
                transaction.database.execute(f"PRAGMA application_id = {1 + secrets.randbelow(2**31 - 1)}")
            return f"a file marked {transaction.database.execute('PRAGMA application_id').fetchone()[0]}"

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[_Transaction]:
        if not self.path.is_file():
            raise LedgerError(
                f"The ledger {self.path} is missing, so what was spent is unknown. {RESTORE} "
                f"If you last used it on this machine, {RECOVER}."
            )
        try:
            file = self.path.resolve()
            uri = sqlite_uri(file, "mode=rw")
            with closing(
                sqlite3.connect(uri, uri=True, timeout=WAIT_SECONDS, isolation_level=None)
            ) as database:
                database.executescript(DURABLE)
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield _Transaction(database)
                database.execute("COMMIT")
                if database.total_changes:
                    sync_folder(file.parent)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_FULL":
                raise LedgerError(
                    f"Cannot use the ledger {self.path}: the disk is full. Nothing was changed. Free some space."
                ) from None
            if any(word in getattr(error, "sqlite_errorname", "") for word in _PASSING):
                raise LedgerError(
                    f"Cannot use the ledger {self.path}: {error}. Nothing was changed. "
                    "Check that its disk has room and its folder can be written, and retry."
                ) from None
            raise self.damaged(str(error)) from None
