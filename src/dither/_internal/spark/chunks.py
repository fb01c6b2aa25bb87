"""A private table as chunks of typed rows on the workers, each row with the hash that will choose its partition."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from dither._internal.core.ownership.loader import id_columns
from dither._internal.files import SQL_TYPES, quote
from dither._internal.files.read import (
    FIRST_MISFIT,
    ROW_DIGEST,
    ColumnStats,
    Frame,
    RawColumn,
    identity,
    part_of,
    require_columns,
    type_table,
)
from dither._internal.spark.partitions import Cluster, Partitions, on_worker
from dither._internal.spark.sources import Scan, recast
from dither._internal.spark.worker_database import packed, workbench
from dither._internal.spec import Layout, ProjectSpec, TableSpec

CHUNK_ROWS = 1 << 20
_CHUNK_BYTES = 1 << 27


@dataclass(frozen=True)
class Wanted:
    """The columns that are read of one table. In a chunk they are c0, c1, ..., then its marks and `deal`."""

    spec: ProjectSpec
    name: str
    titles: Sequence[str]

    @property
    def table(self) -> TableSpec:
        return self.spec.tables[self.name]

    def column(self, title: str | None) -> str:
        return f"c{self.titles.index(title)}"

    @property
    def nothing(self) -> str:
        """SQL for a chunk with no rows."""
        kinds = [SQL_TYPES[self.table.columns[title].type] for title in self.titles]
        columns = ", ".join(f"NULL::{kind} AS c{i}" for i, kind in enumerate(kinds))
        return f"SELECT {columns}, 0::UBIGINT AS digest, 0 AS misfit, NULL::UBIGINT AS deal WHERE false"


def chunks(
    cluster: Cluster, found: Scan, source: str, wanted: Wanted
) -> Partitions[tuple[list[ColumnStats], bytes]]:
    """Spark evaluates no expression here, so its types, casts and errors have no say in what a cell means."""
    written, places = found.rows.columns, [f"c{i}" for i in range(len(found.rows.columns))]
    part = part_of(source, "", list(zip(written, map(RawColumn, places), strict=True)))
    require_columns(part, wanted.table.columns, wanted.table.layout.width, "dither.toml")
    chosen = [part[title].sql for title in wanted.table.columns]  # a row's digest covers them all
    types = {
        place: found.recast[name] for name, place in zip(written, places, strict=True) if name in found.recast
    }
    read = on_worker(partial(_typed, wanted, source, types))

    def each(batches: Iterable[pa.RecordBatch], most: int = CHUNK_ROWS) -> Iterator[pa.RecordBatch]:
        for rows in _gathered(batches, most):
            yield pa.record_batch([pa.array([pickle.dumps(read(rows))])], ["chunk"])

    rows: Any = found.rows.toDF(*places).select(chosen).mapInArrow(each, "chunk binary").rdd
    return Partitions(cluster, rows.map(lambda row: pickle.loads(row[0])))


def _gathered(batches: Iterable[pa.RecordBatch], most: int) -> Iterator[pa.Table]:
    held, rows, size = [], 0, 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= most or size >= _CHUNK_BYTES:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


def _typed(
    wanted: Wanted, source: str, types: dict[str, pa.DataType], rows: pa.Table
) -> tuple[list[ColumnStats], bytes]:
    """Rows that can have no owner are dropped, or they would all be dealt to one partition.

    Ids that name one unit have one `identity`, and so one hash. Letter case is dropped too, which brings together
    the ids that the steward is warned about. A hash only picks a partition: within it, ids are compared in full.
    """
    spec, table, titles = wanted.spec, wanted.table, wanted.titles
    rows.validate(full=True)
    frame = Frame(source, recast(rows, types).rename_columns(list(table.columns)))
    read = table.model_copy(update={"layout": Layout()})
    needed = filter(None, (table.id_column, spec.unit.period and table.time))
    kept = " AND ".join(f"{quote(title)} NOTNULL" for title in needed) or "true"
    deal = f"hash(lower({identity(quote(table.unit))}))" if table.unit else "0::UBIGINT"
    columns = ", ".join(f"t.{quote(title)} AS c{i}" for i, title in enumerate(titles))
    with workbench(spec.unit.timezone) as (connection, scratch):
        _, stats = type_table(
            connection, frame, read, titles, id_columns(spec, wanted.name), scratch, "typed"
        )
        marks = f"{ROW_DIGEST} AS digest, {FIRST_MISFIT} AS misfit"
        sql = f"SELECT {columns}, {marks}, {deal} AS deal FROM typed_marked t WHERE {kept}"
        return stats, packed(connection, sql)
