"""From a project's tables to fixed partitions of owned rows, with the steward's checks, all before the charge."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from dither._internal.core.ownership.census import Census
from dither._internal.core.ownership.loader import Loader
from dither._internal.files import quote
from dither._internal.files.read import (
    FIRST_MISFIT,
    ROW_DIGEST,
    Address,
    ColumnStats,
    Files,
    Origin,
    cell_notes,
    file_notes,
)
from dither._internal.spark.chunks import Wanted, chunks
from dither._internal.spark.partitions import Cluster, Partitions
from dither._internal.spark.session import before_charge, pinned
from dither._internal.spark.shuffle import Parcel, receive, whole_units
from dither._internal.spark.sources import scan
from dither._internal.spark.worker_database import packed, workbench
from dither._internal.spec import Days

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PARTITION_ROWS = 1 << 20
_FEWEST_ROWS = 50_000  # that are worth a task of their own

Owned = dict[str, bytes]
"""One partition: for each private table, `owner`, `day`, and those of f0, f1, ... that are read."""


def load(
    session: "SparkSession",
    cluster: Cluster,
    loader: Loader,
    origins: Mapping[str, Origin | Address],
    tables: Sequence[Wanted],
    days: Days | None,
) -> Partitions[Owned]:
    """The notes go to `loader`. Once this returns, no file or DataFrame is read again."""
    scanned, counts = {}, {}
    for wanted in tables:
        origin = origins[wanted.name]
        source = origin.name
        with before_charge(f"read {source}"), pinned(session):
            found = chunks(cluster, scan(session, origin), source, wanted)
            blank = [ColumnStats()] * len(wanted.titles)
            # Scanned again, a row could turn up in another chunk too, and as a unit it would count twice.
            scanned[wanted.name] = found = found.fixed() if wanted.table.row_unit else found.kept()
            stats = _joined(found.map(lambda chunk: chunk[0]).collect(), blank)
            loader.notes += file_notes(origin) if isinstance(origin, Files) else []
        deferred = loader.judged_by_day(wanted.name, wanted.titles)
        loader.notes += cell_notes(source, wanted.table, wanted.titles, stats, deferred)
        counts[wanted.name] = stats[0].rows
    rows = sum(counts.values())
    cluster.width = max(
        1, math.ceil(rows / PARTITION_ROWS), min(cluster.context.defaultParallelism, rows // _FEWEST_ROWS)
    )
    parcels = whole_units(
        tables, {name: found.map(lambda chunk: chunk[1]) for name, found in scanned.items()}
    )
    partitions = (parcels if rows else cluster.one([])).map(partial(_owned, tables, days)).fixed()
    censuses = partitions.map(lambda partition: partition[0]).reduce(
        lambda one, other: list(map(operator.add, one, other))
    )
    for wanted, census in zip(tables, censuses, strict=True):
        whole = replace(census, rows=counts[wanted.name])
        loader.report(wanted.name, origins[wanted.name].name, whole, wanted.titles)
    for found in scanned.values():
        found.discard()
    return partitions.map(lambda partition: partition[1])


def _joined(parts: Sequence[list[ColumnStats]], stats: list[ColumnStats]) -> list[ColumnStats]:
    for part in parts:
        stats = list(map(ColumnStats.joined, stats, part))
    return stats


def _owned(tables: Sequence[Wanted], days: Days | None, parcels: list[Parcel]) -> tuple[list[Census], Owned]:
    """Owners are found as on one machine, and stored, so a row has the same one in every later pass."""
    spec, censuses, owned = tables[0].spec, [], {}
    with workbench(spec.unit.timezone) as (connection, scratch):
        loader = Loader(spec, connection, scratch, days)
        for i, wanted in enumerate(tables):
            receive(connection, f"rows_{i}", parcels, wanted.name, wanted.nothing)
            titled = ", ".join(f"t.{wanted.column(title)} AS {quote(title)}" for title in wanted.titles)
            marks = f"t.digest AS {ROW_DIGEST}, t.misfit AS {FIRST_MISFIT}"
            connection.execute(f"CREATE VIEW typed_{i} AS SELECT {titled}, {marks} FROM rows_{i} t")
            census = loader.adopt(wanted.name, f"typed_{i}", wanted.titles)
            assert census is not None
            censuses.append(census)
            fields = (f"f{j}" for j, title in enumerate(wanted.table.columns) if title in wanted.titles)
            sql = f"SELECT owner, day, {', '.join(fields)} FROM {loader.owned[wanted.name]}"
            owned[wanted.name] = packed(connection, sql)
    return censuses, owned
