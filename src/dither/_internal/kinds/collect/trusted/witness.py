"""How far each state of a collection has got, kept in the user's state folder.

A state that was deleted, restored or copied looks whole, and would give budget back. So a count that only grows is
kept under the state's path and under its id, and a state that is behind either is refused. Nothing private is kept.
"""

import hashlib
import os
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from dither._internal.errors import LedgerError
from dither._internal.owner_only import private_file
from dither._internal.sqlite_files import DURABLE, sqlite_uri
from dither._internal.state_folder import FAULTS, state_folder, warn_unwitnessed


@dataclass(frozen=True)
class Witness:
    path: Path
    collection: str  # its digest
    id: str  # which every copy of the state shares; empty until it is first written

    def require(self, count: int, harm: str) -> None:
        seen = 0
        with (
            suppress(*FAULTS),
            closing(sqlite3.connect(sqlite_uri(_file(), "mode=rw"), uri=True)) as database,
        ):
            for key in self._keys():
                for (found,) in database.execute("SELECT count FROM states WHERE key = ?", [key]):
                    seen = max(seen, found)
        if count < seen:
            how = "is an older copy" if self.path.exists() else "is missing"
            raise LedgerError(
                f"The state {self.path} {how}: it has been used for {seen:,} report(s), and shows {count:,}. Going "
                f"on {harm}. Nothing was done. Put the latest state back. For a start that is really new, name a "
                "path that has not been used."
            )

    def keep(self, count: int) -> None:
        """Call this once the state is on disk, and before anything leaves."""
        try:
            _file().parent.mkdir(0o700, parents=True, exist_ok=True)
            private_file(_file())
            with closing(sqlite3.connect(_file(), timeout=30)) as database, database:
                database.executescript(DURABLE)
                database.execute("CREATE TABLE IF NOT EXISTS states (key TEXT PRIMARY KEY, count INTEGER)")
                database.executemany("REPLACE INTO states VALUES (?, ?)", [(k, count) for k in self._keys()])
        except FAULTS as error:
            warn_unwitnessed(str(error))

    def _keys(self) -> list[str]:
        names = [os.fsencode(os.path.realpath(self.path)), self.id.encode()]
        return [hashlib.sha256(self.collection.encode() + name).hexdigest() for name in names if name]


def _file() -> Path:
    return state_folder() / "collections.sqlite"
