"""Loading a project's tables with the owner of each row, and lending them out as opaque handles."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from dither.errors import InputError
from dither.files import (
    SQL_TYPES,
    Connection,
    Files,
    Frame,
    Note,
    Origin,
    Table,
    connect,
    identity,
    load_table,
    quote,
    readable,
    scratch_folder,
)
from dither.relational.private import PrivateData, table_sql
from dither.spec import ProjectSpec
from dither.spec.section import folded

Reads = Mapping[str, Collection[str]]
"""The columns that a plan needs from each table."""

_SURVEY_UNITS = 100_000


@dataclass(frozen=True)
class Audience:
    """How large a plan's groups must be to be released."""

    rows: str
    keys: Sequence[str]
    threshold: float


@dataclass(frozen=True)
class Checked:
    """Files that were read without fault. The notes and the count are for the steward only."""

    data: PrivateData
    notes: list[Note]
    units: int
    _connection: Connection

    def mostly_held_back(self, audience: Audience) -> bool:
        """Whether nine tenths of the rows lie in groups too small to be released. Large data is not checked."""
        if self.units > _SURVEY_UNITS:
            return False
        keys = ", ".join(f"{key} AS k{i}" for i, key in enumerate(audience.keys))
        sql = f"""
            WITH cells AS (SELECT owner, {keys}, count(*) AS n FROM ({audience.rows}) GROUP BY ALL),
            weighted AS (SELECT * EXCLUDE (owner), count(*) OVER (PARTITION BY owner) AS spread FROM cells),
            groups AS (SELECT * EXCLUDE (n, spread), sum(n) AS size, sum(1 / sqrt(spread)) AS weight
                FROM weighted GROUP BY ALL)
            SELECT sum(size) FILTER (weight > {audience.threshold}) / sum(size) FROM groups
        """
        try:
            (share,) = self._connection.execute(sql).fetchall()[0]
        except (duckdb.Error, MemoryError):  # a failure that the data caused must not be had for free
            return False
        return bool((share or 0) < 0.1)


@dataclass(frozen=True)
class Warehouse:
    spec: ProjectSpec
    folder: Path  # table paths are relative to this
    work: Path
    frames: Mapping[str, Frame] = field(default_factory=dict)  # the tables that have no path

    def files(self, table: str) -> Files | None:
        path = self.spec.tables[table].path
        return None if path is None else Files(self.folder.absolute() / Path(path).expanduser())

    def origin(self, table: str) -> Origin:
        if not (origin := self.files(table) or self.frames.get(table)):
            raise InputError(
                f"The table {table} has no path in dither.toml, as it came from memory. Pass it again with "
                f"dither.open(folder, tables={{{table!r}: frame}}), or save it and set its path."
            )
        return origin

    def in_memory(self, reads: Reads) -> bool:
        return any(
            self.spec.tables[table].path is None for name in reads for table in self.spec.lineage(name)
        )

    def require_one_role_for_each_file(self) -> None:
        """Private rows under a second name, as public or with another unit, would escape the guarantee."""
        readers: dict[object, list[str]] = defaultdict(list)
        for name, table in self.spec.tables.items():
            if files := self.files(name):
                places: list[object] = [file.resolve() for file in files.found or [files.path]]
            else:
                places = [id(self.frames[name].rows)] if name in self.frames else []
            for place in places:
                for other in readers[place]:
                    sheets = [self.spec.tables[each].layout.sheet for each in (name, other)]
                    apart = (
                        isinstance(place, Path)
                        and Files(place).is_workbook
                        and None not in sheets
                        and len({folded(str(s)) for s in sheets}) > 1
                    )
                    if self.spec.tables[other].ownership != table.ownership and not apart:
                        raise InputError(
                            f"{getattr(place, 'name', 'One frame')} cannot be both {other} "
                            f"({self.spec.tables[other].ownership}) and {name} ({table.ownership}): "
                            "the promise holds only if each row has one owner."
                        )
                readers[place].append(name)

    def public_rows(self, sql: str, reads: Reads) -> Table:
        """Run SQL that sees the public tables only."""
        public = {name: columns for name, columns in reads.items() if self.spec.tables[name].public}
        if not public:
            with connect() as connection:
                return Table.from_sql(connection, sql)
        with self._loader(public) as loader:
            return Table.from_sql(loader.connection, sql)

    @contextmanager
    def check(self, reads: Reads) -> Iterator[Checked]:
        with self._loader(reads) as loader:
            data = PrivateData(loader.connection, loader.scratch, self.spec)
            yield Checked(data, loader.notes, loader.units, loader.connection)

    @contextmanager
    def _loader(self, reads: Reads) -> Iterator["_Loader"]:
        tables = list(dict.fromkeys(t for name in reads for t in reversed(self.spec.lineage(name))))
        origins = {name: self.origin(name) for name in tables}
        with (
            scratch_folder(self.work) as scratch,
            connect(scratch, readable(*origins.values())) as connection,
        ):
            loader = _Loader(self.spec, connection, scratch)
            for name in tables:
                loader.load(name, origins[name], reads.get(name, ()))
            yield loader


class _Loader:
    def __init__(self, spec: ProjectSpec, connection: Connection, scratch: Path) -> None:
        self.spec, self.connection, self.scratch = spec, connection, scratch
        self.notes: list[Note] = []
        self.units = 0
        self._alike = 0  # ids that differ only in letter case
        self._typed: dict[str, str] = {}
        units = [table.columns[table.unit].type for table in spec.tables.values() if table.unit]
        self._integer_ids = set(units) == {"integer"}
        connection.execute("CREATE TABLE owners (plain VARCHAR, number BIGINT)")

    def load(self, name: str, origin: Origin, columns: Collection[str]) -> None:
        table = self.spec.tables[name]
        ids = {other.via.key for other in self.spec.tables.values() if other.via and other.via.table == name}
        ids |= {table.id_column} if table.id_column else set()
        wanted = [column for column in table.columns if column in columns or column in ids] or [
            *table.columns
        ][:1]
        typed = self._typed[name] = f"typed_{len(self._typed)}"
        self.notes += load_table(self.connection, origin, table, wanted, ids, self.scratch, typed)
        selected = ", ".join(
            f"{f't.{quote(title)}' if title in wanted else f'CAST(NULL AS {SQL_TYPES[column.type]})'} AS f{i}"
            for i, (title, column) in enumerate(table.columns.items())
        )
        if table.public:
            self.connection.execute(f"CREATE VIEW {table_sql(name)} AS SELECT {selected} FROM {typed} t")
            return
        source = f"{typed} t"
        if table.via:
            owner = "parent.owner"
            source += f" JOIN {self._owners(name)} parent ON parent.key = {identity(f't.{quote(table.via.column)}')}"
        elif table.unit:
            owner = f"t.{quote(table.unit)}"
            if self._integer_ids:
                source += f" WHERE {owner} NOTNULL"
            else:
                owner, source = (
                    "n.number",
                    f"{source} JOIN {self._numbered(typed, table.unit)} n ON n.id = {owner}",
                )
        else:
            # Numbered once and kept, so that a row has the same owner in every scan.
            owner = "row_number() OVER ()"
        kind = "TABLE" if table.row_unit else "VIEW"
        self.connection.execute(
            f"CREATE {kind} {table_sql(name)} AS SELECT {owner} AS owner, {selected} FROM {source}"
        )
        rows, owned, units = self.connection.execute(
            f"SELECT (SELECT count(*) FROM {typed}), count(*), approx_count_distinct(owner) FROM {table_sql(name)}"
        ).fetchall()[0]
        self.units = max(self.units, owned if table.row_unit else units)
        if owned < rows:
            cause = f"match no {table.via.table} row with a unit" if table.via else f"have no {table.unit}"
            self.notes.append(
                Note(f"{origin.name}: {rows - owned:,} of {rows:,} rows {cause} and are left out.")
            )

    def _numbered(self, typed: str, column: str) -> str:
        """A table of each id's owner. Ids are numbered rather than hashed, as a collision would merge two units."""
        self.connection.execute(
            f"""
            CREATE TABLE {typed}_ids AS SELECT id, {identity("id")} AS plain
            FROM (SELECT DISTINCT {quote(column)} AS id FROM {typed}) WHERE id NOTNULL;
            INSERT INTO owners SELECT plain, (SELECT count(*) FROM owners) + row_number() OVER ()
            FROM (SELECT DISTINCT plain FROM {typed}_ids) ANTI JOIN owners USING (plain)
            """
        )
        (alike,) = self.connection.execute(
            "SELECT count(*) - count(DISTINCT lower(plain)) FROM owners"
        ).fetchall()[0]
        if alike > self._alike:
            self._alike = alike
            self.notes.append(
                Note(
                    f"{alike:,} ids in {column!r} differ from another only in letter case, and count as different "
                    f"units. If they are the same {self.spec.unit.name}, spell them alike first.",
                    serious=True,
                )
            )
        return f"(SELECT id, number FROM {typed}_ids JOIN owners USING (plain))"

    def _owners(self, child: str) -> str:
        """The owner of each key that `child` refers to.

        A key with two owners would let one unit decide whose another's rows are, so the file is refused.
        """
        link = self.spec.tables[child].via
        assert link is not None
        key = identity(f"f{list(self.spec.tables[link.table].columns).index(link.key)}")
        owners = f"(SELECT DISTINCT {key} AS key, owner FROM {table_sql(link.table)} WHERE key NOTNULL)"
        shared = self.connection.execute(
            f"SELECT key FROM {owners} GROUP BY key HAVING count(*) > 1"
        ).fetchone()
        if shared:
            raise InputError(
                f"In {link.table}, {link.key} {shared[0]!r} belongs to more than one {self.spec.unit.name}, so "
                f"the {child} rows that refer to it have no single owner. Correct the file."
            )
        return owners
