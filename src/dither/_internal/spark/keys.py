"""Key selection over keys that never meet in one place.

Privacy. Each partition weighs the keys of its own units. The weights are shuffled by a hash of the key and added, so
each key has one total in one place, and meets the meter's sieve once. Only keys that pass, with their noisy weights,
reach the driver, where they are put in key order.

The noise comes from a secret that is drawn from the meter's source after payment, and used for this one selection.
It keys a separate stream for each number that keys are dealt to, and there the keys are in sorted order. So a task
that is retried, or run twice at once, draws the very same noise: there is no second draw to see.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Integers
from dither._internal.core.mechanisms import Candidates, Sieve
from dither._internal.core.noise import Source
from dither._internal.core.noise.keyed import SECRET_BYTES, KeyedSource
from dither._internal.files import Connection, Table, connect
from dither._internal.spark.partitions import Partitions
from dither._internal.spark.worker_database import dealt, packed, unpack, workbench

Keys = TypeVar("Keys")
Addressed = list[tuple[int, bytes]]


def addressed(connection: Connection, keys: Table, weights: NDArray[np.int64], width: int) -> Addressed:
    """A partition's weights, on their way to be added. With no keys, it still sends the columns' types."""
    names = [f"k{i}" for i in range(len(keys.names))]
    weighted = keys.renamed(names).beside(Table.single("weight", weights, "integer"))
    with weighted.as_sql(connection) as rows:
        return dealt(connection, f"FROM {rows}", f"hash({', '.join(names)})", width) or [
            (0, packed(connection, f"FROM {rows}"))
        ]


@dataclass(frozen=True, eq=False)
class ScatteredCandidates(Candidates[Keys]):
    _values: NDArray[np.int64] = field(init=False, repr=False)
    _keys_at: Callable[[NDArray[np.intp]], Keys] = field(init=False, repr=False)
    _weights: Partitions[Addressed] = field(repr=False)
    _as_keys: Callable[[Table], Keys] = field(repr=False)
    _listed: Addressed = field(
        default_factory=list, repr=False
    )  # public weights, each added once after the shuffle

    def _sifted(self, source: Source, sieve: Sieve) -> tuple[Keys, Integers]:
        arrived = self._weights.exchanged().map(partial(_with_listed, self._listed))
        found = arrived.map(partial(_sift, source.read(SECRET_BYTES), sieve)).collect()
        keys, noised = _in_key_order([part for part in found if part])
        return self._as_keys(keys), noised

    def _gathered(self) -> tuple[Keys, Integers]:
        return self._sifted(Source(), lambda _, weights: (np.arange(weights.size), weights))


def _with_listed(listed: Addressed, partition: tuple[int, list[bytes]]) -> tuple[int, list[bytes]]:
    number, parts = partition
    return number, [*parts, *(part for address, part in listed if address == number)]


def _sift(secret: bytes, sieve: Sieve, partition: tuple[int, list[bytes]]) -> tuple[Table, Integers] | None:
    number, parts = partition
    if not parts:
        return None
    with workbench() as (connection, _):
        unpack(connection, "parts", parts)
        connection.execute(
            """
            CREATE TABLE added AS SELECT * EXCLUDE (weight), sum(weight)::BIGINT AS weight FROM parts
            GROUP BY ALL ORDER BY ALL
            """
        )
        weights = connection.execute("SELECT weight FROM added ORDER BY rowid").fetchnumpy()["weight"]
        passed, noised = sieve(KeyedSource(secret, number), np.asarray(weights))
        with Table.single("place", passed, "integer").as_sql(connection) as wanted:
            sql = f"SELECT * EXCLUDE (weight) FROM added SEMI JOIN {wanted} ON place = added.rowid ORDER BY rowid"
            return Table.from_sql(connection, sql), noised


def _in_key_order(parts: Sequence[tuple[Table, Integers]]) -> tuple[Table, Integers]:
    """The order of the parts would show how many there are, which follows from the number of rows."""
    keys = reduce(Table.above, (keys for keys, _ in parts))
    with connect() as connection, keys.as_sql(connection, position="place") as rows:
        sql = f"SELECT place FROM {rows} ORDER BY {', '.join(keys.names)}"
        order: Any = connection.execute(sql).fetchnumpy()["place"]
    return keys.take(order), np.concatenate([noised for _, noised in parts])[order]
