"""Finding and checking a project's tables, and lending them out as opaque handles."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import duckdb
import numpy as np
from numpy.typing import NDArray

from dither._internal.core.ownership.catalog import Audience, Divisible, Ends, Reads
from dither._internal.core.ownership.census import of_columns
from dither._internal.core.ownership.engines import needs_spark, one_machine_only
from dither._internal.core.ownership.loader import Loader, parents_first
from dither._internal.core.ownership.private_data import PrivateData
from dither._internal.errors import InputError
from dither._internal.files import Connection, Table, connect, scratch_folder
from dither._internal.files.read import (
    Address,
    DatabaseFile,
    DatabaseTable,
    Files,
    Frame,
    Origin,
    database_at,
    readable,
)
from dither._internal.files.read.databases.copies import copy_tables
from dither._internal.notes import Note
from dither._internal.spec import Days, EngineSpec, ProjectSpec, folded

_SURVEY_UNITS = 100_000


@dataclass(frozen=True)
class LargeGroups:
    """The groups with enough units to be released."""

    number: int
    share: float  # of all the rows


@dataclass(frozen=True)
class Checked:
    """Files that were read without fault. A plan is lent `data`; all the rest is for the steward only."""

    data: PrivateData
    notes: list[Note]
    units: int
    ownerless: set[str]  # tables that have rows, and none with a unit
    contents: dict[str, str]  # of each table that was read
    marked: dict[str, str]  # for each table, a relation with a `digest` of each row
    connection: Connection  # has the raw rows of each table, as `table_sql` names it
    scratch: Path  # a private folder, which lasts as long as the data
    narrow: Callable[[Days], None]  # makes `data` hold these days only

    @classmethod
    def of(cls, data: PrivateData, loader: Loader, narrow: Callable[[Days], None]) -> "Checked":
        contents = {name: str(each) for name, each in loader.contents.items()}
        contents |= {name: of_columns(contents[name], titles) for name, titles in loader.digested.items()}
        found = loader.notes, loader.units, loader.ownerless, contents, loader.marked
        return cls(data, *found, loader.connection, loader.scratch, narrow)

    def owned_rows(self, table: str, share: float) -> tuple[NDArray[np.int64], Table]:
        """The owner of each row, and the rows, for that share of the units."""
        return self.data._owned_rows(table, share)

    def large_groups(self, audience: Audience) -> LargeGroups | None:
        """None if they were not counted, as for large data."""
        if self.units > _SURVEY_UNITS:
            return None
        keys = ", ".join(f"{key} AS k{i}" for i, key in enumerate(audience.keys))
        weight, is_large = "1 / sqrt(spread)", f"weight > {audience.threshold}"
        if audience.cap and audience.in_sequence:
            weight = f"sqrt(least(spread, {audience.cap})) / spread"
            if audience.in_sequence < audience.threshold:
                around = "median(weight) OVER (ORDER BY k0 ROWS BETWEEN 8 PRECEDING AND 8 FOLLOWING)"
                is_large += f" OR least(weight, {around}) > {audience.in_sequence}"
        sql = f"""
            WITH cells AS (SELECT owner, {keys}, count(*) AS n FROM ({audience.rows}) GROUP BY ALL),
            weighted AS (SELECT * EXCLUDE (owner), count(*) OVER (PARTITION BY owner) AS spread FROM cells),
            groups AS (SELECT * EXCLUDE (n, spread), sum(n) AS size, sum({weight}) AS weight
                FROM weighted GROUP BY ALL)
            SELECT count(*) FILTER (is_large), sum(size) FILTER (is_large) / sum(size)
            FROM (SELECT size, {is_large} AS is_large FROM groups)
        """
        try:
            number, share = self.connection.execute(sql).fetchall()[0]
        except (duckdb.Error, MemoryError):  # a failure that the data caused must not be had for free
            return None
        return LargeGroups(number, share or 0)


class Cluster(Protocol):
    """The engine for tables past one machine. `spark` provides it."""

    def fetch(self, engine: EngineSpec, origin: Origin | Address) -> Frame: ...

    def lend(
        self,
        loader: Loader,
        origins: Mapping[str, Origin | Address],
        read: Mapping[str, Sequence[str]],
        days: Days | None,
    ) -> AbstractContextManager[tuple[PrivateData, Callable[[Days], None]]]: ...


class _CheckedOnSpark(Checked):
    """Its connection has the public tables only."""

    def large_groups(self, audience: Audience) -> None:
        return None


@dataclass(frozen=True)
class Warehouse:
    spec: ProjectSpec
    folder: Path  # table paths are relative to this
    work: Path
    frames: Mapping[str, Frame] = field(default_factory=dict)  # the tables that have no path
    days: Days | None = None  # of tables with a time column, only these are read
    unit_rows: int | None = None  # if set, no unit has more in a table, and a query must bound its work too
    copied: Collection[str] = ()  # Parquet tables that stand in for other formats, and are held as those are
    cluster: Cluster | None = None  # needed if a table or the project's engine is Spark's

    def with_spec(self, spec: ProjectSpec) -> "Warehouse":
        return replace(self, spec=spec)

    def holds_privately(self, origin: Origin) -> bool:
        """Whether these are the rows of a private table."""
        private = [name for name, table in self.spec.tables.items() if not table.public]
        if isinstance(origin, Files):
            return any(
                files.would_read(path)
                for files in filter(None, map(self.files, private))
                for path in origin.found
            )
        if isinstance(origin, DatabaseTable):
            return any(origin.place in self._places(name) for name in private)
        return any(name in self.frames and self.frames[name].rows is origin.rows for name in private)

    def in_database(self, table: str) -> DatabaseTable | None:
        declared = self.spec.tables[table]
        if not (database := database_at(declared.path, self.folder)):
            return None
        if declared.layout.table is None:
            raise InputError(
                f'{table} is in a database, so dither.toml must say which table it is: layout = {{ table = "NAME" }}.'
            )
        return DatabaseTable(database, declared.layout.namespace, declared.layout.table)

    def files(self, table: str) -> Files | None:
        path = self.spec.tables[table].path
        if database := database_at(path, self.folder):
            return Files(database.path) if isinstance(database, DatabaseFile) else None
        if address := Address.parse(path):
            return address.files
        if path is None:
            return None
        return Files(self.folder.absolute() / Path(path).expanduser(), copied=table in self.copied)

    @property
    def on_spark(self) -> bool:
        return self.spec.engine.name == "spark"

    def origin(self, table: str) -> Origin:
        """The table in a form that this process can read."""
        source = self._source(table)
        if not (isinstance(source, Address) or source.on_spark):
            return source
        if not self.spec.tables[table].public:
            raise needs_spark(table)
        assert self.cluster
        return self.cluster.fetch(self.spec.engine, source)

    def _source(self, table: str) -> Origin | Address:
        address = self.in_database(table) or Address.parse(self.spec.tables[table].path)
        if not (origin := address or self.files(table) or self.frames.get(table)):
            raise InputError(
                f"The table {table} has no path in dither.toml, as it came from memory. Pass it again with "
                f"dither.open(folder, tables={{{table!r}: frame}}), or save it and set its path."
            )
        return origin

    def contents(self, reads: Reads) -> dict[str, str]:
        """What tells the rows of these tables, and of their parents, from any others. It reads them all.

        Those of a file are of all its columns, whichever are asked for.
        """
        least = {name: columns if self.in_database(name) else () for name, columns in reads.items()}
        if graph := self.spec.graph:
            least |= {name: Ends(graph.ends) for name in reads if self.spec.tables[name].graph}
        with self.check(Divisible(least)) as checked:
            return checked.contents

    def file_marks(self, tables: Collection[str]) -> list[str]:
        """By which another project can tell that it has the same private files."""
        private = (self.stored(name) for name in tables if not self.spec.tables[name].public)
        return [mark for stored in private if stored for mark in stored.marks()]

    def stored(self, table: str) -> Files | DatabaseTable | None:
        return self.files(table) or self.in_database(table)

    def file_states(self, table: str) -> list[tuple[str, os.stat_result]] | None:
        """The files that a table's rows and owners come from, or None if any rows are elsewhere."""
        sources = [None if self.in_database(name) else self.files(name) for name in self.spec.lineage(table)]
        try:
            found = [(str(path), path.stat()) for files in sources if files for path in files.found]
        except OSError:
            return None
        return found if found and all(sources) else None

    def require_one_role_for_each_file(self) -> None:
        """Private rows under a second name, as public or with another unit, would escape the guarantee."""
        readers: dict[object, list[str]] = defaultdict(list)
        for name in self.spec.tables:
            for place, file in self._places(name).items():
                for other in readers[place]:
                    theirs, ours = self.spec.ownership(other), self.spec.ownership(name)
                    if theirs != ours and not self._are_two_sheets(file, other, name):
                        raise InputError(
                            f"{file.name if file else 'One frame'} cannot be both {other} ({theirs}) and "
                            f"{name} ({ours}): the promise holds only if each row has one owner."
                        )
                readers[place].append(name)

    def _places(self, table: str) -> Mapping[object, Path | None]:
        """Where a table's rows lie, under keys that are equal for the same rows. A frame has no path."""
        if stored := self.in_database(table):
            return {stored.place: Path(stored.name)}
        if files := self.files(table):
            return files.ids
        if address := Address.parse(self.spec.tables[table].path):
            return {folded(address.name).replace("`", "").rstrip("/"): Path(address.name)}
        frame = self.frames.get(table)
        return {id(frame.rows): None} if frame else {}

    def _are_two_sheets(self, file: Path | None, *tables: str) -> bool:
        sheets = {folded(self.spec.tables[table].layout.sheet or "") for table in tables} - {""}
        return file is not None and Files(file).is_workbook and len(sheets) > 1

    def public_rows(self, sql: str, reads: Reads) -> Table:
        """Run SQL that sees the public tables only."""
        public = {name: columns for name, columns in reads.items() if self.spec.tables[name].public}
        if not public:
            with connect() as connection:
                return Table.from_sql(connection, sql)
        with self._loader(public) as loader:
            return Table.from_sql(loader.connection, sql)

    def _on_spark(self, reads: Reads) -> bool:
        return self.on_spark and not all(self.spec.tables[name].public for name in reads)

    def require_engine(self, reads: Reads) -> None:
        if self._on_spark(reads) and not isinstance(reads, Divisible):
            raise one_machine_only()

    @contextmanager
    def check(self, reads: Reads) -> Iterator[Checked]:
        self.require_engine(reads)
        if self._on_spark(reads):
            with self._check_on_spark(reads) as checked:
                yield checked
            return
        with self._loader(reads) as loader:
            data = PrivateData(loader.connection, loader.scratch, self.spec, served=bool(self.unit_rows))
            yield Checked.of(data, loader, loader.narrow)

    @contextmanager
    def _check_on_spark(self, reads: Reads) -> Iterator[Checked]:
        assert self.cluster
        tables = parents_first(self.spec, reads)
        private = {name: self._source(name) for name in tables if not self.spec.tables[name].public}
        with self._loader({name: reads[name] for name in tables if name not in private}) as loader:
            read = {name: loader.wanted(name, reads.get(name, ())) for name in tables}
            with self.cluster.lend(loader, private, read, self.days) as (data, narrow):
                yield _CheckedOnSpark.of(data, loader, narrow)

    @contextmanager
    def _loader(self, reads: Reads) -> Iterator[Loader]:
        tables = parents_first(self.spec, reads)
        origins = {name: self.origin(name) for name in tables}
        with (
            scratch_folder(self.work) as scratch,
            connect(scratch, readable(*origins.values()), self.spec.unit.timezone) as connection,
        ):
            loader = Loader(self.spec, connection, scratch, self.days)
            in_databases = {name: each for name, each in origins.items() if isinstance(each, DatabaseTable)}
            wanted = {name: loader.wanted(name, reads.get(name, ())) for name in in_databases}
            declared = {name: self.spec.tables[name] for name in tables}
            origins |= copy_tables(in_databases, declared, wanted, self.days, scratch)
            for name in tables:
                loader.load(name, origins[name], reads.get(name, ()))
            yield loader
