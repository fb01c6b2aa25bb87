"""Loading tables with the owner of each row.

Privacy. A row's owner follows from that row alone, or from the one row that its foreign key refers to. Where a
unit is one person in one period, the owner is the pair, by the row's own time: so a row that arrives late, or is
read again, belongs to the same unit as ever. A graph's rows get no owner, and so no place among the tables that
other plans read: `kinds.graph.trusted.edges` alone reads them.
"""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import numpy as np

from dither._internal.core.ownership.catalog import Ends
from dither._internal.core.ownership.census import Census, Contents
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.errors import InputError
from dither._internal.files import SQL_TYPES, Connection, on_days, quote
from dither._internal.files.read import (
    FIRST_MISFIT,
    ROW_DIGEST,
    DatabaseTable,
    Origin,
    cell_notes,
    identity,
    misfit_note,
    reading,
    type_table,
)
from dither._internal.notes import Note
from dither._internal.spec import Days, Link, Period, ProjectSpec, TableSpec

EDGE_ROWS = "edge_rows"  # the relation of a graph's rows, with their ends as a and b

CONTENTS = "count(*), coalesce(sum(digest), 0)"  # the fields of `Contents`, over marked rows

_EXPECTED = 20  # a blank column is suspicious if these days should have had this many values
_PERIODS = 2**22  # more than there are days up to the year 9999
_NUMBER: dict[Period, str] = {
    "day": "({0} - DATE '0001-01-01')",
    "week": "(({0} - DATE '0001-01-01') // 7)",
    "month": "(12 * year({0}) + month({0}))",
}


def require_graph_plan(spec: ProjectSpec, reads: Mapping[str, Collection[str]]) -> None:
    for name, table in spec.tables.items():
        if table.graph and not isinstance(reads.get(name), Ends):
            raise InputError(
                f"This project protects a graph at {table.graph.unit} level, and only a synthetic graph keeps that "
                f"promise. Nothing was spent. Make one with `dither synth {name}`, and analyse that for free."
            )


def id_columns(spec: ProjectSpec, name: str) -> set[str]:
    if graph := spec.graph:
        return set(graph.ends if spec.tables[name].graph else ([graph.id] if name == graph.nodes else []))
    ids = {other.via.key for other in spec.tables.values() if other.via and other.via.table == name}
    return ids | set(filter(None, [spec.tables[name].id_column]))


def parents_first(spec: ProjectSpec, names: Iterable[str]) -> list[str]:
    """These tables, and those that their owners are found through."""
    return list(dict.fromkeys(table for name in names for table in reversed(spec.lineage(name))))


def two_owners(spec: ProjectSpec, link: Link, key: str) -> InputError:
    return InputError(
        f"In {link.table}, {link.key} {key!r} belongs to more than one {spec.unit.title}, so "
        "the rows that refer to it have no single owner. Correct the file."
    )


class Loader:
    def __init__(self, spec: ProjectSpec, connection: Connection, scratch: Path, days: Days | None) -> None:
        self.spec, self.connection, self.scratch, self._days = spec, connection, scratch, days
        self.notes: list[Note] = []
        self.units = 0
        self.ownerless: set[str] = set()  # tables that have rows, and none with a unit
        self._alike = 0  # ids that differ only in letter case or accents
        self.owned: dict[str, str] = {}  # for each private table, its rows of all days
        self.marked: dict[str, str] = {}  # for each table, the `digest` and `day` of those rows
        self.contents: dict[str, Contents] = {}  # of each table, on the days that are read
        self.digested: dict[str, list[str]] = {}  # the columns that those are of, where they are not of all
        self._loaded = 0
        units = [table.columns[table.unit].type for table in spec.tables.values() if table.unit]
        self._integer_ids = set(units) == {"integer"} and not spec.unit.period
        connection.execute("CREATE TABLE owners (plain VARCHAR, number BIGINT)")

    def load(self, name: str, origin: Origin, columns: Collection[str]) -> None:
        table, wanted = self.spec.tables[name], self.wanted(name, columns)
        if table.graph:
            require_graph_plan(self.spec, {name: columns})
        typed, self._loaded = f"typed_{self._loaded}", self._loaded + 1
        ids = id_columns(self.spec, name)
        if isinstance(origin, DatabaseTable) and len(wanted) < len(table.columns):
            self.digested[name] = wanted
            table = table.model_copy(update={"columns": {title: table.columns[title] for title in wanted}})
        notes, stats = type_table(self.connection, origin, table, wanted, ids, self.scratch, typed)
        self.notes += notes + cell_notes(origin.name, table, wanted, stats, self.judged_by_day(name, wanted))
        if table.graph or table.public:
            self.marked[name] = f"(SELECT {ROW_DIGEST} AS digest, NULL::DATE AS day FROM {typed}_marked)"
            with reading(origin):
                figures = self.connection.execute(f"SELECT {CONTENTS} FROM {self.marked[name]}").fetchall()
            self.contents[name] = Contents(*figures[0])
        if table.graph:
            a, b = map(quote, table.graph.ends)
            self.connection.execute(f"CREATE VIEW {EDGE_ROWS} AS SELECT {a} AS a, {b} AS b FROM {typed}")
            return
        with reading(origin):
            census = self.adopt(name, f"{typed}_marked", wanted)
        if census:
            self.report(name, origin.name, census, wanted)

    def judged_by_day(self, name: str, wanted: Collection[str]) -> list[str]:
        """The columns whose misfits count on the days that are read, and not in the whole table."""
        if self._within(name, self._days) == "true":
            return []
        placing = {
            *id_columns(self.spec, name),
            self.spec.tables[name].time,
        }  # without which a row has no day
        return [title for title in wanted if title not in placing]

    def wanted(self, name: str, columns: Collection[str]) -> list[str]:
        """These columns, and those that say whose a row is."""
        table = self.spec.tables[name]
        needed = {*columns, *id_columns(self.spec, name), self._time(table)}
        return [title for title in table.columns if title in needed] or [*table.columns][:1]

    def _time(self, table: TableSpec) -> str | None:
        """The time column, if a row needs a value there in order to count."""
        return table.time if self._days or self.spec.unit.period else None

    def adopt(self, name: str, typed: str, wanted: Collection[str]) -> Census | None:
        """Make the table from a marked relation of its `wanted` columns. A public one has no census."""
        table, alike = self.spec.tables[name], self._alike
        selected = ", ".join(
            f"{f't.{quote(title)}' if title in wanted else f'CAST(NULL AS {SQL_TYPES[column.type]})'} AS f{i}"
            for i, (title, column) in enumerate(table.columns.items())
        )
        if table.public:
            self.connection.execute(f"CREATE VIEW {table_sql(name)} AS SELECT {selected} FROM {typed} t")
            return None
        # Rows get their day even if all days are read now, as a snapshot of them is narrowed later.
        owner, day, source = self._ownership(table, typed, table.time if table.time in wanted else None)
        needed = "day" if self._time(table) else "*"
        marked = self.marked[name] = f"{typed}_owned"
        kind = "TABLE" if table.row_unit else "VIEW"  # so that a numbered row has one owner in every scan
        marks = f"t.{ROW_DIGEST} AS digest, t.{FIRST_MISFIT} AS misfit"
        self.connection.execute(
            f"""
            CREATE {kind} {marked} AS
            FROM (SELECT {owner} AS owner, {day} AS day, {selected}, {marks} FROM {source}) WHERE owner NOTNULL
            """
        )
        self.show(name, f"(SELECT * EXCLUDE (digest, misfit) FROM {marked})")
        cells = [
            f"[count(*) FILTER (misfit = {i} AND within), count({column_sql(table, title)}) FILTER (within), "
            f"count({column_sql(table, title)})]"
            for i, title in enumerate(wanted if self.judged_by_day(name, wanted) else ())
        ]
        rows, with_owner, shown, digest, units, by_column = self.connection.execute(
            f"""
            SELECT (SELECT count(*) FROM {typed}), count({needed}), count(*) FILTER (within),
                coalesce(sum(digest) FILTER (within), 0), coalesce(approx_count_distinct(owner) FILTER (within), 0),
                [{", ".join(cells)}]
            FROM (SELECT *, {self._within(name, self._days)} AS within FROM {marked})
            """
        ).fetchall()[0]
        units = shown if table.row_unit else units
        return Census(
            rows,
            with_owner,
            Contents(shown, digest),
            units,
            self._alike - alike,
            np.array(by_column, np.int64),
        )

    def show(self, name: str, owned: str) -> None:
        """Make a private table from a relation of its rows of all days, such as `owned` lists."""
        self.owned[name] = owned
        self._show(name, self._days)

    def narrow(self, days: Days) -> None:
        """From now on, the private tables hold these days only."""
        for name in self.owned:
            self._show(name, days)

    def _show(self, name: str, days: Days | None) -> None:
        self.connection.execute(
            f"CREATE OR REPLACE VIEW {table_sql(name)} AS SELECT * EXCLUDE (day) FROM {self.owned[name]} "
            f"WHERE {self._within(name, days)}"
        )

    def _within(self, name: str, days: Days | None) -> str:
        return on_days("day", days) if days and self.spec.is_timed(name) else "true"

    def _ownership(self, table: TableSpec, typed: str, time: str | None) -> tuple[str, str, str]:
        """SQL for a row's owner and its day, and the rows that they come from."""
        day, source = f"CAST({f't.{quote(time)}' if time else 'NULL'} AS DATE)", f"{typed} t"
        if table.via:
            key = identity(f"t.{quote(table.via.column)}")
            return (
                "parent.owner",
                "parent.day",
                f"{source} JOIN {self._parents(table)} parent ON parent.key = {key}",
            )
        if not table.unit:
            return "row_number() OVER ()", day, source
        if self._integer_ids:
            return f"t.{quote(table.unit)}", day, source
        source += f" JOIN {self._numbered(typed, table.unit)} n ON n.id = t.{quote(table.unit)}"
        period = self.spec.unit.period
        return f"n.number * {_PERIODS} + {_NUMBER[period].format(day)}" if period else "n.number", day, source

    def report(self, name: str, source: str, census: Census, wanted: Collection[str]) -> None:
        table, rows, owned = self.spec.tables[name], census.rows, census.owned
        self.units, self.contents[name] = max(self.units, census.units), census.shown
        judged = self.judged_by_day(name, wanted)
        for title, (misfits, filled, ever) in zip(wanted, census.cells.tolist(), strict=False):
            if misfits and title in judged:
                kind = table.columns[title].type
                self.notes.append(misfit_note(f"{source}, for {self._days}", title, kind, misfits, filled))
            elif title in judged and not filled and ever * census.shown.rows >= _EXPECTED * max(owned, 1):
                cause = f"the column {title!r} is blank for {self._days}"
                self.notes.append(
                    Note(f"{source}: {cause}, but not on other days.", serious=True, stops=cause)
                )
        if census.alike:
            self.notes.append(
                Note(
                    f"{census.alike:,} ids in {table.unit!r} differ from another only in letter case or accents, and "
                    f"count as different units. If they are the same {self.spec.unit.name}, spell them alike first.",
                    serious=True,
                )
            )
        if owned < rows:
            lacking = " or no ".join(filter(None, (table.unit, self._time(table))))
            cause = f"match no {table.via.table} row with a unit" if table.via else f"have no {lacking}"
            self.notes.append(
                Note(
                    f"{source}: {rows - owned:,} of {rows:,} rows {cause} and are left out.",
                    serious=not owned,
                )
            )
        if rows and not owned:
            self.ownerless.add(name)
        if not census.shown.rows:
            when = f" for {self._days}" if self._days and self.spec.is_timed(name) else ""
            text = f"{source} has no rows{when}. Has its data arrived?"
            self.notes.append(Note(text, serious=True, stops=f"{name} has no rows to read{when}"))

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
        (self._alike,) = self.connection.execute(
            "SELECT count(*) - count(DISTINCT strip_accents(lower(plain))) FROM owners"
        ).fetchall()[0]
        return f"(SELECT id, number FROM {typed}_ids JOIN owners USING (plain))"

    def _parents(self, child: TableSpec) -> str:
        """The owner and the day of each key that `child` refers to.

        A key with two owners would let one unit decide whose another's rows are, so the file is refused. All
        days are checked, or a row could belong to one period in this release and to another in the next.
        """
        link = child.via
        assert link is not None
        key = identity(column_sql(self.spec.tables[link.table], link.key))
        rows = f"SELECT {key} AS key, owner, min(day) AS day FROM {self.owned[link.table]}"
        parents = f"({rows} WHERE key NOTNULL GROUP BY key, owner)"
        if shared := self.connection.execute(
            f"SELECT key FROM {parents} GROUP BY key HAVING count(*) > 1"
        ).fetchone():
            raise two_owners(self.spec, link, shared[0])
        return parents
