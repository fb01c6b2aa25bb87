"""Loading tables with the owner of each row.

Privacy. A row's owner follows from that row alone, or from the one row that its foreign key refers to. Where a
unit is one person in one period, the owner is the pair, by the row's own time: so a row that arrives late, or is
read again, belongs to the same unit as ever.
"""

from collections.abc import Collection
from pathlib import Path

from dither.errors import InputError
from dither.files import SQL_TYPES, Connection, Note, Origin, identity, load_table, quote
from dither.relational.private import table_sql
from dither.spec import Days, Period, ProjectSpec, TableSpec

_PERIODS = 2**22  # more than there are days up to the year 9999
_NUMBER: dict[Period, str] = {
    "day": "({0} - DATE '0001-01-01')",
    "week": "(({0} - DATE '0001-01-01') // 7)",
    "month": "(12 * year({0}) + month({0}))",
}


class Loader:
    def __init__(self, spec: ProjectSpec, connection: Connection, scratch: Path, days: Days | None) -> None:
        self.spec, self.connection, self.scratch, self._days = spec, connection, scratch, days
        self.notes: list[Note] = []
        self.units = 0
        self.ownerless: set[str] = set()  # tables that have rows, and none with a unit
        self._alike = 0  # ids that differ only in letter case
        self._owned: dict[str, str] = {}  # for each private table, its rows of all days
        self._loaded = 0
        units = [table.columns[table.unit].type for table in spec.tables.values() if table.unit]
        self._integer_ids = set(units) == {"integer"} and not spec.unit.period
        connection.execute("CREATE TABLE owners (plain VARCHAR, number BIGINT)")

    def load(self, name: str, origin: Origin, columns: Collection[str]) -> None:
        table = self.spec.tables[name]
        ids = {other.via.key for other in self.spec.tables.values() if other.via and other.via.table == name}
        ids |= {table.id_column} if table.id_column else set()
        time = table.time if self._days or self.spec.unit.period else None
        wanted = [c for c in table.columns if c in columns or c in ids or c == time] or [*table.columns][:1]
        typed, self._loaded = f"typed_{self._loaded}", self._loaded + 1
        self.notes += load_table(self.connection, origin, table, wanted, ids, self.scratch, typed)
        selected = ", ".join(
            f"{f't.{quote(title)}' if title in wanted else f'CAST(NULL AS {SQL_TYPES[column.type]})'} AS f{i}"
            for i, (title, column) in enumerate(table.columns.items())
        )
        if table.public:
            self.connection.execute(f"CREATE VIEW {table_sql(name)} AS SELECT {selected} FROM {typed} t")
            return
        owner, day, source = self._ownership(table, typed, time)
        owned = self._owned[name] = f"{typed}_owned"
        kind = "TABLE" if table.row_unit else "VIEW"  # so that a numbered row has one owner in every scan
        self.connection.execute(
            f"""
            CREATE {kind} {owned} AS
            FROM (SELECT {owner} AS owner, {day} AS day, {selected} FROM {source}) WHERE owner NOTNULL
            """
        )
        self._show(name, self._days)
        self._survey(name, origin, typed, time)

    def narrow(self, days: Days) -> None:
        """From now on, the private tables hold these days only."""
        for name in self._owned:
            self._show(name, days)

    def _show(self, name: str, days: Days | None) -> None:
        self.connection.execute(
            f"CREATE OR REPLACE VIEW {table_sql(name)} AS SELECT * EXCLUDE (day) FROM {self._owned[name]} "
            f"WHERE {self._within(name, days)}"
        )

    def _within(self, name: str, days: Days | None) -> str:
        return (
            f"day BETWEEN '{days.first}' AND '{days.last}'" if days and self.spec.is_timed(name) else "true"
        )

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

    def _survey(self, name: str, origin: Origin, typed: str, time: str | None) -> None:
        table, within = self.spec.tables[name], self._within(name, self._days)
        rows, owned, shown, units = self.connection.execute(
            f"""
            SELECT (SELECT count(*) FROM {typed}), count({"day" if time else "*"}), count(*) FILTER ({within}),
                approx_count_distinct(owner) FILTER ({within})
            FROM {self._owned[name]}
            """
        ).fetchall()[0]
        self.units = max(self.units, shown if table.row_unit else units)
        if owned < rows:
            lacking = " or no ".join(filter(None, (table.unit, time)))
            cause = f"match no {table.via.table} row with a unit" if table.via else f"have no {lacking}"
            self.notes.append(
                Note(
                    f"{origin.name}: {rows - owned:,} of {rows:,} rows {cause} and are left out.",
                    serious=not owned,
                )
            )
        if rows and not owned:
            self.ownerless.add(name)
        if owned and not shown:
            self.notes.append(
                Note(f"{origin.name} has no rows for {self._days}. Has its data arrived?", serious=True)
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

    def _parents(self, child: TableSpec) -> str:
        """The owner and the day of each key that `child` refers to.

        A key with two owners would let one unit decide whose another's rows are, so the file is refused. All
        days are checked, or a row could belong to one period in this release and to another in the next.
        """
        link = child.via
        assert link is not None
        key = identity(f"f{list(self.spec.tables[link.table].columns).index(link.key)}")
        rows = f"SELECT {key} AS key, owner, min(day) AS day FROM {self._owned[link.table]}"
        parents = f"({rows} WHERE key NOTNULL GROUP BY key, owner)"
        if shared := self.connection.execute(
            f"SELECT key FROM {parents} GROUP BY key HAVING count(*) > 1"
        ).fetchone():
            raise InputError(
                f"In {link.table}, {link.key} {shared[0]!r} belongs to more than one {self.spec.unit.title}, so "
                "the rows that refer to it have no single owner. Correct the file."
            )
        return parents
