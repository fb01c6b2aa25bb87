"""DuckDB on a worker, and tables as the bytes that travel between workers."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from dither._internal.files import Connection, connect

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


@contextmanager
def workbench(timezone: str | None = None) -> Iterator[tuple[Connection, Path]]:
    """A locked connection with one thread, and a private folder beside Spark's own spill files."""
    beside = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
    with (
        tempfile.TemporaryDirectory(prefix="dither-", dir=beside) as folder,
        connect(Path(folder), timezone=timezone, threads=1) as connection,
    ):
        yield connection, Path(folder)


def packed(connection: Connection, sql: str) -> bytes:
    return _written(_rows(connection, sql))


def dealt(connection: Connection, sql: str, by: str, width: int) -> list[tuple[int, bytes]]:
    """The rows, each addressed to the remainder of `by`, an unsigned hash."""
    rows = _rows(connection, f"SELECT ({by}) % {width} AS partition, * FROM ({sql})")
    partition = rows.column(0).to_numpy().astype(np.min_scalar_type(width))
    rows, counts = rows.remove_column(0).take(np.argsort(partition, kind="stable")), np.bincount(partition)
    ends = np.cumsum(counts)
    return [(int(n), _written(rows[ends[n] - counts[n] : ends[n]])) for n in np.flatnonzero(counts)]


def unpack(connection: Connection, table: str, parts: Iterable[bytes]) -> None:
    """Make a table of one or more packed parts."""
    rows = pa.concat_tables(pa.ipc.open_stream(part).read_all() for part in parts)
    connection.register("arrived", SimpleNamespace(__arrow_c_stream__=rows.__arrow_c_stream__))
    connection.execute(f"CREATE TABLE {table} AS FROM arrived")
    connection.unregister("arrived")


def _rows(connection: Connection, sql: str) -> pa.Table:
    return connection.sql(sql).to_arrow_table()


def _written(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=_OPTIONS) as writer:
        writer.write_table(rows)
    return bytes(sink.getvalue())
