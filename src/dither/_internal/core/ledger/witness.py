"""A copy of each ledger that this user has seen, kept outside every project.

A checkout, a backup or a copy of a folder brings back an old ledger that is whole and agrees with all around it.
Only something that was not restored with it can tell. The witness is written after the ledger, and before anything
is measured, so it is never ahead of the latest copy and always has every charge that gave an answer.

It is a safeguard and not a second source of truth: where it cannot be kept, work goes on with a warning.
"""

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dither._internal.core.ledger.chain import Chain
from dither._internal.core.ledger.store import WAIT_SECONDS, Row
from dither._internal.owner_only import private_file
from dither._internal.sqlite_files import DURABLE, sqlite_uri
from dither._internal.state_folder import FAULTS, state_folder, warn_unwitnessed

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, row TEXT NOT NULL, hash TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS sources (mark TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS project (id INTEGER PRIMARY KEY, folder TEXT NOT NULL);
"""

Head = tuple[int, str]
"""The number of entries, and the hash of the last."""


def _home() -> Path:
    return state_folder() / "ledgers"


@dataclass(frozen=True)
class WitnessWriter:
    """The witness, locked against every other copy of its ledger."""

    _database: sqlite3.Connection

    @property
    def head(self) -> Head | None:
        head: Head | None = self._database.execute("SELECT id, hash FROM entries ORDER BY id DESC").fetchone()
        return head

    def keep(self, chain: Chain) -> None:
        """Make the witness this chain."""
        count, last = self.head or (0, "")
        if chain.hashes[count - 1 : count] != [last]:
            self._database.execute("DELETE FROM entries")
            count = 0
        rows = [(row[0], json.dumps(row), row[-1]) for row in chain.rows(count)]
        self._database.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)

    def note(self, folder: Path, sources: Collection[str]) -> None:
        """Where the project now is, and marks of the files that it has spent budget on."""
        self._database.execute("INSERT OR REPLACE INTO project VALUES (1, ?)", [json.dumps(str(folder))])
        self._database.executemany("INSERT OR IGNORE INTO sources VALUES (?)", [(mark,) for mark in sources])


@dataclass(frozen=True)
class Witness:
    name: str  # of the ledger, which all copies of it share

    @property
    def path(self) -> Path:
        return _home() / f"{self.name}.sqlite"

    @classmethod
    def every(cls) -> list["Witness"]:
        """The one that was written last comes first."""
        with suppress(*FAULTS):
            files = sorted(_home().glob("*.sqlite"), key=lambda file: -file.stat().st_mtime_ns)
            return [cls(file.stem) for file in files]
        return []

    def head(self) -> Head | None:
        return next(iter(self._ask("SELECT id, hash FROM entries ORDER BY id DESC LIMIT 1")), None)

    def chain(self) -> Chain:
        return Chain().with_rows(
            tuple(json.loads(row)) for (row,) in self._ask("SELECT row FROM entries ORDER BY id")
        )

    def folder(self) -> Path | None:
        found = self._ask("SELECT folder FROM project")
        return Path(json.loads(found[0][0])) if found else None

    def has_any(self, sources: Collection[str]) -> bool:
        return not {mark for (mark,) in self._ask("SELECT mark FROM sources")}.isdisjoint(sources)

    @contextmanager
    def locked(self) -> Iterator[WitnessWriter | None]:
        """None if it cannot be written. What the writer writes is on disk once the block ends."""
        database = None
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                private_file(self.path)
            database = sqlite3.connect(self.path, timeout=WAIT_SECONDS, isolation_level=None)
            database.executescript(f"{DURABLE} {_SCHEMA} BEGIN IMMEDIATE")
        except FAULTS as error:
            warn_unwitnessed(str(error))
        try:
            yield WitnessWriter(database) if database and database.in_transaction else None
            if database and database.in_transaction:
                database.execute("COMMIT")
        except sqlite3.Error as error:  # the ledger's own errors are of another kind by now
            warn_unwitnessed(str(error))
        finally:
            if database:
                database.close()

    def _ask(self, sql: str) -> list[Row]:
        with suppress(*FAULTS):
            # Opened for writing where that is allowed, so that SQLite can undo a write that was killed.
            uri = sqlite_uri(self.path, "mode=rw")
            with closing(sqlite3.connect(uri, uri=True, timeout=WAIT_SECONDS)) as database:
                return database.execute(sql).fetchall()
        return []
