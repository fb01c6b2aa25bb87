"""Rows out of DuckDB and onto disk, in blocks of whole units, so that memory does not grow with the data.

Rows are dealt into partitions by owner and each partition is sorted in NumPy, which is several times cheaper than one
large sort or aggregation in the engine. Which partition a unit lands in never affects what it contributes.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.files import Connection

BLOCK_ROWS = 1 << 19

Arrays = Mapping[str, NDArray[Any]]


def sorted_partitions(connection: Connection, table: str, folder: Path, groups: int) -> Iterator[Arrays]:
    """Empty `table`, whose columns have no NULLs and start with integers `owner` and `gid`.

    Each partition holds all the rows of its owners, sorted by owner and then gid.
    """
    (count,) = connection.execute(f"SELECT count(*) FROM {table}").fetchall()[0]
    partitions = -(-count // BLOCK_ROWS)
    layout = None
    for start in range(0, count, BLOCK_ROWS):
        chunk = f"{table} WHERE rowid BETWEEN {start} AND {start + BLOCK_ROWS - 1}"
        columns = connection.execute(
            f"SELECT *, hash(owner) % {partitions} AS partition FROM {chunk}"
        ).fetchnumpy()
        partition = np.asarray(columns.pop("partition"), np.min_scalar_type(partitions))
        order = np.argsort(partition, kind="stable")
        layout = np.dtype([(name, values.dtype) for name, values in columns.items()])
        rows = np.empty(order.size, layout)
        for name, values in columns.items():
            rows[name] = np.asarray(values).take(order)
        for number, part in enumerate(
            np.split(rows, np.cumsum(np.bincount(partition, minlength=partitions))[:-1])
        ):
            with (folder / f"partition-{number}").open("ab") as file:
                file.write(part.data)
    connection.execute(f"DROP TABLE {table}")
    for number in range(partitions):
        path = folder / f"partition-{number}"
        rows = np.fromfile(path, layout)
        path.unlink()
        if rows.size:
            owner = rows["owner"]
            if (int(owner.max()) - int(owner.min()) + 1) * groups >= 2**63:
                owner = np.unique(owner, return_inverse=True)[1]
            rows = rows.take(np.argsort((owner - owner.min()) * groups + rows["gid"]))
            yield {name: rows[name] for name in rows.dtype.names or ()}


class Store:
    """Named arrays for each block, kept in files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._blocks = 0

    def append(self, arrays: Arrays) -> None:
        for name, values in arrays.items():
            np.save(self._folder / f"{self._blocks}-{name}.npy", values)
        self._blocks += 1

    def read(self, *names: str) -> Iterator[list[NDArray[Any]]]:
        for block in range(self._blocks):
            yield [np.asarray(np.load(self._folder / f"{block}-{name}.npy", mmap_mode="r")) for name in names]
