"""A project's tables on Spark, as a plan and the gate see them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.bounding import Ask, Grouped, Records
from dither._internal.core.ownership import LinkedRows, Parents, PrivateData
from dither._internal.core.ownership.engines import one_machine_only
from dither._internal.core.ownership.loader import Loader
from dither._internal.core.sql.relations import table_sql
from dither._internal.files import SQL_TYPES, Connection, Table
from dither._internal.files.read import Address, Origin
from dither._internal.spark.chunks import Wanted
from dither._internal.spark.grouped import ScatteredGrouped, StoredGroups
from dither._internal.spark.loader import Owned, load
from dither._internal.spark.partitions import Cluster, Partitions
from dither._internal.spark.records import ScatteredRecords
from dither._internal.spark.sources import require_readable, session_of
from dither._internal.spark.worker_database import packed, unpack, workbench
from dither._internal.spec import Days, ProjectSpec

if TYPE_CHECKING:
    from pyspark import Broadcast

T = TypeVar("T")


@dataclass(frozen=True)
class _Setting:
    """What a worker needs besides its partition. All of it is public."""

    spec: ProjectSpec
    read: Mapping[str, Sequence[str]]  # the columns that were read of each table
    public: "Broadcast[dict[str, bytes]]"
    days: Days | None

    @contextmanager
    def opened(self, partition: Owned) -> Iterator[PrivateData]:
        with workbench(self.spec.unit.timezone) as (connection, scratch):
            loader = Loader(self.spec, connection, scratch, self.days)
            for i, (name, rows) in enumerate((partition | self.public.value).items()):
                unpack(connection, f"stored_{i}", [rows])
                table = self.spec.tables[name]
                fields = ", ".join(
                    f"f{j}" if title in self.read[name] else f"CAST(NULL AS {SQL_TYPES[column.type]}) AS f{j}"
                    for j, (title, column) in enumerate(table.columns.items())
                )
                if table.public:
                    connection.execute(f"CREATE VIEW {table_sql(name)} AS SELECT {fields} FROM stored_{i}")
                else:
                    connection.execute(
                        f"CREATE VIEW owned_{i} AS SELECT owner, day, {fields} FROM stored_{i}"
                    )
                    loader.show(name, f"owned_{i}")
            yield PrivateData(connection, scratch, self.spec)


class SparkData(PrivateData):
    """The loader's connection is in this process, and has the public tables only."""

    def __init__(self, loader: Loader, partitions: Partitions[Owned], setting: _Setting) -> None:
        self._public, self._scratch, self.spec = loader.connection, loader.scratch, loader.spec
        self._partitions, self._setting = partitions, setting

    @property
    def _connection(self) -> NoReturn:  # type: ignore[override]
        raise one_machine_only()

    def narrow(self, days: Days) -> None:
        self._setting = replace(self._setting, days=days)

    def _each(self, take: Callable[[PrivateData], T]) -> Partitions[T]:
        setting = self._setting

        def of(partition: Owned) -> T:
            with setting.opened(partition) as data:
                return take(data)

        return self._partitions.map(of)

    def grouped(self, rows: str, keys: Sequence[str], private: int, asks: Sequence[Ask]) -> Grouped:
        return ScatteredGrouped(
            self._each(
                lambda data: StoredGroups.of(data._connection, data._scratch, rows, keys, private, asks)
            )
        )

    def records(self, table: str, columns: Collection[str], weight: str | None = None) -> Records:
        partitions = self._each(lambda data: data.records(table, columns, weight)).kept()
        return ScatteredRecords(_partitions=partitions, single=self.spec.row_unit)

    def linked(self, rows: LinkedRows | Parents) -> Records:
        partitions = self._each(lambda data: data.linked(rows)).kept()
        return ScatteredRecords(_partitions=partitions, single=rows.single)

    def _owned_rows(self, table: str, share: float = 1) -> tuple[NDArray[np.int64], Table]:
        """For audits. Owners are told apart by their partition, and their rank within it."""
        if self.spec.tables[table].public:
            return PrivateData(self._public, self._scratch, self.spec)._owned_rows(table, share)
        private = [name for name in self._setting.read if not self.spec.tables[name].public]

        def sample(data: PrivateData) -> tuple[int, NDArray[np.int64], Table]:
            found = {name: data._owned_rows(name, share) for name in private}
            units = np.unique(np.concatenate([owners for owners, _ in found.values()]))
            return units.size, np.searchsorted(units, found[table][0]), found[table][1]

        counts, ranks, rows = zip(*self._each(sample).collect(), strict=True)
        owners = map(np.add, ranks, np.cumsum([0, *counts]))
        return np.concatenate(list(owners)), reduce(Table.above, rows)


@contextmanager
def spark_data(
    loader: Loader,
    origins: Mapping[str, Origin | Address],
    read: Mapping[str, Sequence[str]],
    days: Days | None,
) -> Iterator[SparkData]:
    """`loader` has the public tables, and gets the notes on the private ones, which come from `origins`."""
    spec, connection = loader.spec, loader.connection
    for origin in origins.values():
        require_readable(origin)
    session = session_of(spec.engine, *origins.values())
    with closing(Cluster(session.sparkContext)) as cluster:
        partitions = load(
            session, cluster, loader, origins, [Wanted(spec, name, read[name]) for name in origins], days
        )
        public = {name: _snapshot(connection, spec, name, read[name]) for name in read if name not in origins}
        setting = _Setting(spec, read, cluster.broadcast(public), days)
        cluster.charged = True
        yield SparkData(loader, partitions, setting)


def _snapshot(connection: Connection, spec: ProjectSpec, name: str, titles: Sequence[str]) -> bytes:
    """A public table for the workers. From now on this process sees the same copy, whatever becomes of the file."""
    copy, columns = table_sql(f"\n{name}"), spec.tables[name].columns
    fields = ", ".join(f"f{i}" for i, title in enumerate(columns) if title in titles)
    connection.execute(
        f"""
        CREATE TABLE {copy} AS FROM {table_sql(name)};
        CREATE OR REPLACE VIEW {table_sql(name)} AS FROM {copy}
        """
    )
    return packed(connection, f"SELECT {fields} FROM {copy}")
