"""The handles of queries, over partitions. Each stands for one handle on every partition, and holds no data itself."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Integers
from dither._internal.core.bounding import (
    Ask,
    Block,
    Entries,
    Grouped,
    Held,
    Series,
    Vectors,
    Weigh,
    head_starts,
    key_shares,
    numbered,
    reduced,
)
from dither._internal.core.bounding.blocks import Arrays
from dither._internal.core.mechanisms import Bounded, Candidates, Norm
from dither._internal.files import Connection, Table, column_of, connect
from dither._internal.spark.keys import Addressed, ScatteredCandidates, addressed
from dither._internal.spark.partitions import Partitions
from dither._internal.spark.worker_database import dealt, packed, unpack, workbench


def added(partitions: Partitions[Bounded]) -> Bounded:
    """Every partition's aggregate has the same public fields. No unit is in two, so the sum keeps the sensitivity."""
    return partitions.reduce(lambda one, other: replace(one, _values=one._values + other._values))


@dataclass(frozen=True, eq=False)
class ScatteredVectors(Vectors):
    _source: Callable[[], Iterable[Block]] = field(init=False, repr=False)
    _partitions: Partitions[Vectors] = field(repr=False)

    def _map(self, change: Callable[[Block], Block], size: int | None = None) -> Vectors:
        partitions = self._partitions.map(methodcaller("_map", change, size))
        return ScatteredVectors(self.size if size is None else size, partitions)

    def _total(self, of_units: Callable[[Vectors], NDArray[Any]]) -> NDArray[Any]:
        return self._partitions.map(of_units).reduce(np.add)


@dataclass(frozen=True, eq=False)
class ScatteredSeries(Series):
    _source: Callable[[], Iterable[Entries]] = field(init=False, repr=False)
    # Beside each series is the value of each pair, if it numbers pairs.
    _partitions: Partitions[tuple[Series, bytes]] = field(repr=False)

    def _vectors(self, make: Callable[[Entries], Block], size: int | None = None) -> Vectors:
        partitions = self._partitions.map(lambda partition: partition[0]._vectors(make, size))
        return ScatteredVectors(self.size if size is None else size, partitions)

    def _map(self, change: Callable[[Entries], Entries], size: int) -> Series:
        return ScatteredSeries(
            size, self._partitions.map(lambda partition: (partition[0]._map(change, size), partition[1]))
        )

    def _by_value(self, weigh: Weigh, tally: Callable[[Held], Integers]) -> Integers:
        """Units of many partitions can hold one value, so its weights are brought together before they are tallied."""
        weights = self._partitions.map(partial(_pair_weights, weigh, self._partitions.cluster.width))
        return weights.exchanged().map(lambda partition: tally(_held(partition[1]))).reduce(np.add)


def _pair_weights(weigh: Weigh, width: int, partition: tuple[Series, bytes]) -> Addressed:
    pairs, held = partition[0]._held(weigh)
    columns = tuple(column_of(each, "integer") for each in (pairs, held.group, held.total, held.most))
    weights = Table(("pair", "g", "total", "most"), ("integer",) * 4, columns)
    with workbench() as (connection, _), weights.as_sql(connection) as rows:
        unpack(connection, "pairs", [partition[1]])
        sql = f"SELECT g, value, total, most FROM {rows} w JOIN pairs USING (pair)"
        return dealt(connection, sql, "hash(g, value)", width)


def _held(parts: list[bytes]) -> Held:
    if not parts:
        return Held(*np.zeros((3, 0), np.int64))
    with workbench() as (connection, _):
        unpack(connection, "parts", parts)
        sql = "SELECT g, sum(total)::BIGINT, max(most) FROM parts GROUP BY g, value"
        return Held(*map(np.asarray, connection.execute(sql).fetchnumpy().values()))


@dataclass(frozen=True)
class StoredGroups:
    """One partition's `Grouped`, in a form that Spark can keep."""

    groups: bytes
    keys: int
    private: int
    asks: Sequence[Ask]
    blocks: list[Arrays]
    pairs: dict[Ask | None, bytes]  # for each distinct count, the value behind each number

    @classmethod
    def of(
        cls,
        connection: Connection,
        folder: Path,
        rows: str,
        keys: Sequence[str],
        private: int,
        asks: Sequence[Ask],
    ) -> "StoredGroups":
        groups, rows = numbered(connection, rows, keys, private, asks)
        pairs: dict[Ask | None, bytes] = {
            ask: packed(
                connection,
                f"""
                SELECT dense_rank() OVER (ORDER BY gid, value) AS pair, value
                FROM (SELECT DISTINCT gid, v{i} AS value FROM {rows})
                """,
            )
            for i, ask in enumerate(asks)
            if ask.detail == "distinct"
        }
        blocks = list(reduced(connection, folder, groups, rows, asks))
        return cls(packed(connection, f"FROM {groups}"), len(keys), private, asks, blocks, pairs)

    @contextmanager
    def opened(self) -> Iterator[Grouped]:
        with workbench() as (connection, _):
            unpack(connection, "groups", [self.groups])
            yield Grouped(connection, "groups", self.keys, self.private, self.asks, self._read)

    def _read(self, *names: str) -> list[list[NDArray[Any]]]:
        return [[block[name] for name in names] for block in self.blocks]


class ScatteredGrouped(Grouped):
    def __init__(self, partitions: Partitions[StoredGroups]) -> None:
        self._partitions = partitions.kept()

    def _each(self, take: Callable[[Grouped], Bounded]) -> Bounded:
        def of(stored: StoredGroups) -> Bounded:
            with stored.opened() as grouped:
                return take(grouped)

        return added(self._partitions.map(of))

    def spreads(self, edges: NDArray[np.float64]) -> Bounded:
        return self._each(lambda grouped: grouped.spreads(edges))

    def coverage(self, known: Table) -> Bounded:
        return self._each(lambda grouped: grouped.coverage(known))

    def incomplete(self, ask: Ask) -> Bounded:
        return self._each(lambda grouped: grouped.incomplete(ask))

    def candidates(
        self, known: Table | None, cap: int, norm: Norm, listed: Table | None = None
    ) -> Candidates[Table]:
        width = self._partitions.cluster.width

        def weigh(stored: StoredGroups) -> Addressed:
            with stored.opened() as grouped:
                return addressed(
                    grouped._connection, *grouped.candidates(known, cap, norm)._gathered(), width
                )

        public: Addressed = []
        if listed is not None:
            with connect() as connection:
                public = addressed(connection, listed, head_starts(listed), width)
        return ScatteredCandidates(
            key_shares(cap, norm), norm, self._partitions.map(weigh), lambda keys: keys, public
        )

    def series(self, ask: Ask | None, keys: Table | None) -> Series:
        def of(stored: StoredGroups) -> tuple[Series, bytes]:
            with stored.opened() as grouped:
                return grouped.series(ask, keys), stored.pairs.get(ask, b"")

        return ScatteredSeries(1 if keys is None else len(keys), self._partitions.map(of))

    def marginals(self, ask: Ask | None, values: Sequence[Table], tables: Sequence[Sequence[int]]) -> Series:
        def of(stored: StoredGroups) -> tuple[Series, bytes]:
            with stored.opened() as grouped:
                return grouped.marginals(ask, values, tables), b""

        size = sum(math.prod(len(values[key]) + 1 for key in table) for table in tables)
        return ScatteredSeries(size, self._partitions.map(of))

    def outside(self, ask: Ask | None, known: Table) -> Series:
        def of(stored: StoredGroups) -> tuple[Series, bytes]:
            with stored.opened() as grouped:
                return grouped.outside(ask, known), b""

        return ScatteredSeries(1, self._partitions.map(of))
