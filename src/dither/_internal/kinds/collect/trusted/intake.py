"""Taking in files of reports in bounded memory: payloads wait on disk, while DuckDB finds the repeated ids."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from dither._internal.core.noise import Source
from dither._internal.errors import InputError
from dither._internal.files import Connection, connect
from dither._internal.kinds.collect import wire
from dither._internal.kinds.collect.collection import Collection
from dither._internal.kinds.collect.lines import Reader
from dither._internal.kinds.collect.trusted import shares
from dither._internal.kinds.collect.trusted.methods.method import block_rows
from dither._internal.kinds.collect.trusted.payloads import Rows, uniform_rows
from dither._internal.kinds.collect.trusted.values import hashed

# In place of a record's place, for an id that comes from elsewhere.
_USED = -1
_LISTED: dict[wire.Kind, int] = {"roster-a": -2, "roster-b": -3}
_WAITING = 1 << 17  # ids that are handed to DuckDB at once


class Intake:
    """The first record with each id, of those that are well formed and possible."""

    def __init__(
        self, collection: Collection, kind: wire.Kind, connection: Connection, spool: IO[bytes]
    ) -> None:
        self.collection, self.kind, self.accepted = collection, kind, 0
        self.rejected: Counter[str] = Counter()
        self.agreed = 0  # ids on both rosters
        self._connection, self._spool, self._count = connection, spool, 0
        method = collection._method
        shared = {"share-a": shares.SEED, "share-b": shares.WORD * method.cells}
        self._whole, self._width = kind not in shared, wire.ID + shared.get(kind, method.width)
        # A secret scrambling of the ids, so that no sender can make them collide in a hash table.
        self._secret = np.frombuffer(Source().read(wire.ID), np.uint64)
        self._waiting: list[tuple[NDArray[np.uint64], NDArray[np.int64]]] = []
        self._held = 0
        connection.execute("CREATE TABLE ids (a UBIGINT, b UBIGINT, place BIGINT)")

    def take(self, files: Sequence[Path], used: Iterable[Rows] = (), rosters: Sequence[Path] = ()) -> None:
        """Leaves out the ids that an earlier batch `used`, and those that are not on both `rosters`."""
        reader = Reader(self.collection, self.kind, self._width - wire.ID, self.rejected)
        for records in (block for file in files for block in reader.records(file)):
            if self._whole and not (fits := self.collection._method.possible(records[:, wire.ID :])).all():
                self.rejected["impossible"] += int((~fits).sum())
                records = records[fits]
            self._spool.write(records.tobytes())
            self._note(records[:, : wire.ID], self._count + np.arange(len(records)))
            self._count += len(records)
        for ids in used:
            self._note(ids, np.full(len(ids), _USED))
        for kind in _LISTED if rosters else ():
            self._list(kind, rosters)
        self._hand_over()
        self._settle(bool(rosters))

    def _list(self, kind: wire.Kind, rosters: Sequence[Path]) -> None:
        reader, count = Reader(self.collection, kind, 0, Counter()), 0
        for ids in (block for file in rosters for block in reader.records(file)):
            self._note(ids, np.full(len(ids), _LISTED[kind]))
            count += len(ids)
        if not count:
            raise InputError(
                f"Aggregator {kind[-1]}'s roster for this collection is missing, and both sides must add up the "
                "same shares. Give --roster twice, with one file from each side."
            )

    def _note(self, ids: Rows, places: NDArray[np.int64]) -> None:
        self._waiting.append((hashed(np.ascontiguousarray(ids).view(np.uint64) ^ self._secret, 0), places))
        self._held += 1 + len(ids)
        if self._held >= _WAITING:
            self._hand_over()

    def _hand_over(self) -> None:
        if self._waiting:
            ids, places = map(np.concatenate, zip(*self._waiting, strict=True))
            self._insert("ids", ids, places)
        self._waiting, self._held = [], 0

    def _insert(self, table: str, pairs: NDArray[np.uint64], places: NDArray[np.int64]) -> None:
        self._connection.register(
            "block", {"a": pairs[:, 0].copy(), "b": pairs[:, 1].copy(), "place": places}
        )
        self._connection.execute(f"INSERT INTO {table} FROM block")
        self._connection.unregister("block")

    def _settle(self, listed_only: bool) -> None:
        on_both = " AND ".join(f"bool_or(place = {mark})" for mark in _LISTED.values())
        if listed_only:
            counted = f"SELECT count(*) FROM (SELECT 1 FROM ids GROUP BY a, b HAVING {on_both})"
            [(self.agreed,)] = self._connection.execute(counted).fetchall()
        self._connection.execute(
            f"""
            CREATE TABLE dropped AS SELECT place, CASE
                WHEN place > first THEN 'repeated' WHEN used THEN 'used in an earlier batch'
                ELSE 'not on both rosters' END AS reason
            FROM ids JOIN (
                SELECT a, b, min(CASE WHEN place >= 0 THEN place END) AS first, bool_or(place = {_USED}) AS used,
                    NOT {listed_only} OR ({on_both}) AS listed
                FROM ids GROUP BY a, b HAVING count(*) > 1 OR {listed_only}
            ) USING (a, b)
            WHERE place >= 0 AND (place > first OR used OR NOT listed) ORDER BY place;
            DROP TABLE ids;
            """
        )
        dropped = dict(self._connection.execute("SELECT reason, count(*) FROM dropped GROUP BY 1").fetchall())
        self.rejected.update(dropped)
        self.accepted = self._count - sum(dropped.values())

    def _places(self, sql: str) -> NDArray[Any]:
        return np.asarray(self._connection.execute(sql).fetchnumpy()["place"])

    def _kept(self) -> Iterator[NDArray[np.bool_]]:
        """For one block of places after another."""
        step = block_rows(self._width)
        for start in range(0, self._count, step):
            kept = np.ones(min(step, self._count - start), np.bool_)
            between = f"place >= {start} AND place < {start + step}"
            kept[self._places(f"SELECT place FROM dropped WHERE {between}") - start] = False
            yield kept

    def records(self) -> Iterator[tuple[Rows, Rows]]:
        """Blocks of ids and of payloads, in the order in which they came."""
        self._spool.seek(0)
        for kept in self._kept():
            rows = np.frombuffer(self._spool.read(kept.size * self._width), np.uint8).reshape(kept.size, -1)
            rows = rows if kept.all() else rows[kept]
            yield rows[:, : wire.ID], rows[:, wire.ID :]

    def shuffled(self, source: Source) -> Iterator[Rows]:
        """Blocks of payloads, in the order of 128 fresh random bits each."""
        self._connection.execute("CREATE TABLE draws (a UBIGINT, b UBIGINT, place BIGINT)")
        start, step = 0, block_rows(self._width)
        for kept in self._kept():
            places = start + np.flatnonzero(kept)
            self._insert("draws", uniform_rows(source, places.size, 16).view(np.uint64), places)
            start += kept.size
        self._connection.execute(
            "CREATE TABLE dealt AS SELECT place, row_number() OVER (ORDER BY a, b) AS turn FROM draws ORDER BY turn"
        )
        for start in range(0, self.accepted, step):
            between = f"turn > {start} AND turn <= {start + step}"
            places = self._places(f"SELECT place FROM dealt WHERE {between} ORDER BY turn")
            payloads = b"".join(map(self._payload, places.tolist()))
            yield np.frombuffer(payloads, np.uint8).reshape(places.size, -1)

    def _payload(self, place: int) -> bytes:
        self._spool.seek(place * self._width + wire.ID)
        return self._spool.read(self._width - wire.ID)


@contextmanager
def intake(collection: Collection, kind: wire.Kind) -> Iterator[Intake]:
    try:
        with (
            tempfile.TemporaryDirectory(prefix="dither-") as folder,
            tempfile.TemporaryFile(buffering=1024) as spool,
            connect(Path(folder).resolve()) as connection,
        ):
            yield Intake(collection, kind, connection, spool)
    except (OSError, duckdb.IOException, duckdb.OutOfMemoryException):
        raise InputError(
            f"There is no room for a working copy of the reports in {tempfile.gettempdir()}. Free some space, "
            "name another folder in TMPDIR, or allow more memory with DITHER_MEMORY=4GB."
        ) from None


def files_in(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for the files in and below it, apart from hidden ones."""
    files = []
    for path in map(Path.expanduser, paths):
        if path.is_dir():
            inside = (file for file in path.rglob("*") if file.is_file())
            files += sorted(
                f for f in inside if not any(p.startswith(".") for p in f.relative_to(path).parts)
            )
        elif path.is_file():
            files.append(path)
        else:
            raise InputError(f"There is no file {path}. Check the path.")
    return files


def rejections(rejected: Counter[str]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in sorted(rejected.items()))
    return f"Rejected: {reasons}." if rejected else "None was rejected."
