"""Choosing the tables of a database that `init` and `add` put in a project, and naming the rest."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dither._internal.errors import InputError, suggest
from dither._internal.files import scratch_folder
from dither._internal.files.read.databases.addresses import Database, DatabaseTable
from dither._internal.files.read.databases.catalog import ForeignKey, Session, SourceTable, TableName
from dither._internal.files.read.databases.declared_keys import describe_together
from dither._internal.files.read.databases.sessions import session
from dither._internal.files.read.layout import title
from dither._internal.notes import Note
from dither._internal.project.tables import NewTable
from dither._internal.project.unit_routes import Place, Routes, find_routes, namesakes, unit_places
from dither._internal.spec import Link, TableSpec, folded

_LISTED = 12


@dataclass(frozen=True)
class Wanted:
    """What the steward has said of the tables to be taken."""

    tables: Sequence[str]  # if none, all that are about the unit
    unit: str | None
    time: str | None
    needs_time: bool  # as a unit is one person in one period
    usual: Collection[str] = ()  # the unit's columns in the project's other tables


class DatabaseCatalog:
    """`known` are the project's tables that come from this database, by their names in the project."""

    def __init__(self, database: Database, source: Session, known: Mapping[str, TableSpec]) -> None:
        self._database, self._source, self._known = database, source, known
        self._is_stored = source.names()
        self._names = {
            TableName(table.layout.namespace, table.layout.table or ""): name for name, table in known.items()
        }
        self.notes: list[Note] = []

    def has(self, written: object) -> bool:
        return isinstance(written, str) and bool(self._matches(written))

    @property
    def has_one_table(self) -> bool:
        return sum(self._is_stored.values()) == 1

    def origin(self, written: str) -> DatabaseTable:
        return DatabaseTable(self._database, *self._find(written))

    def origins(self, written: Sequence[str]) -> list[DatabaseTable]:
        """With no name, the database's only table."""
        if not (written or self.has_one_table):
            raise InputError(
                f"Say which table of {self._database.name} is meant, with --table. {self._choices('')}"
            )
        stored = [str(name) for name, is_stored in self._is_stored.items() if is_stored]
        return list(map(self.origin, written or stored))

    def private_tables(
        self, wanted: Wanted, public: Collection[object], taken: Collection[str]
    ) -> list[NewTable]:
        """Those asked for with the parents that they need, or else all that are about the unit."""
        asked = [self._find(written) for written in wanted.tables]
        stored = [name for name, is_stored in self._is_stored.items() if is_stored]
        tables = describe_together(self._source, dict.fromkeys([*stored, *asked, *self._names]))
        shared = [name for name in self._is_stored if DatabaseTable(self._database, *name) in public]
        shared += [name for name, title in self._names.items() if self._known[title].public]
        routes = self._routes(tables, wanted, asked, shared)
        for name in asked:
            self._require_route(name, tables, routes, wanted.unit)
        timed = [name for name in routes.units if wanted.time and _has(tables[name], wanted.time)]
        chosen = asked or [*routes.units, *routes.parents]
        if not asked:
            self._note_the_rest(tables, routes, shared)
            chosen = self._without_untimed(chosen, routes, timed) if wanted.needs_time and timed else chosen
        whole = dict.fromkeys(each for name in chosen for each in routes.lineage(name))
        new = [name for name in whole if name not in self._names or name in asked]
        if not new:
            raise InputError(
                f"{self._database.name} has no more tables that are about the unit. Give --table."
            )
        if asked and (parents := [name for name in new if name not in asked]):
            self.notes.append(Note(f"Added too, to say whose the rows are: {_listed(parents)}."))
        for name in (name for name in new if name in routes.units and routes.others[name]):
            text = (
                f"Each row of {name} is protected as part of its {routes.units[name]}, and not of the unit in "
                f"{' or '.join(routes.others[name])}."
            )
            self.notes.append(Note(text))
        timed = [name for name in new if name in timed] or new  # where none has the column, that is an error
        return [
            replace(
                table,
                time=wanted.time if name in timed and not table.via else None,
                is_typed=all(column.strict for column in tables[name].columns),
            )
            for name, table in zip(new, self._new_tables(new, routes, taken), strict=True)
        ]

    def _without_untimed(
        self, names: list[TableName], routes: Routes, timed: list[TableName]
    ) -> list[TableName]:
        left = [name for name in names if routes.lineage(name)[0] not in {*timed, *self._names}]
        if left:
            text = (
                f"Left out, as each row needs a time: {_listed(left)}. To use one, run `{self._command(left[0])}` "
                "with --time COLUMN."
            )
            self.notes.append(Note(text))
        return [name for name in names if name not in left]

    def _matches(self, written: str) -> list[TableName]:
        """By SCHEMA.TABLE or by the table's name alone, exactly or else in any letter case."""
        names = list(self._is_stored)
        usual = [f"{schema}.{{}}" for schema in ("public", "main", "dbo")]
        return (
            [name for name in names if str(name) == written]
            or [name for name in names if folded(str(name)) == folded(written)]
            or [name for name in names if folded(name.table) == folded(written)]
            or [n for n in names if folded(written) in (form.format(folded(str(n))) for form in usual)]
        )

    def _find(self, written: str) -> TableName:
        found = self._matches(written)
        if not found:
            raise InputError(f"{self._database.name} has no table {written!r}. {self._choices(written)}")
        if len(found) > 1:
            raise InputError(f"Several tables are called {written!r}. Give one of {_listed(found)}.")
        return found[0]

    def _choices(self, written: str) -> str:
        return (
            suggest(written, map(str, self._is_stored))
            if self._is_stored
            else "This user sees no tables there."
        )

    def _routes(
        self,
        tables: Mapping[TableName, SourceTable],
        wanted: Wanted,
        asked: Sequence[TableName],
        public: Collection[TableName],
    ) -> Routes:
        places = {name: place for place, name in self._names.items() if place in tables}
        settled, links = [], {}
        for name, place in places.items():
            table = self._known[name]
            if table.unit:
                settled.append(Place(place, table.unit))
            elif table.via and table.via.table in places:
                links[place] = ForeignKey((table.via.column,), places[table.via.table], (table.via.key,))
        if wanted.unit is None:
            named = namesakes(wanted.usual, tables)
        elif len(asked) == 1 and _has(tables[asked[0]], wanted.unit):  # whatever that name means elsewhere
            named, settled = [], unit_places(wanted.unit, {asked[0]: tables[asked[0]]}, self._database.name)
            links.pop(asked[0], None)
        else:
            named = unit_places(wanted.unit, tables, self._database.name)
        return find_routes(tables, named, settled, links, public)

    def _require_route(
        self, name: TableName, tables: Mapping[TableName, SourceTable], routes: Routes, unit: str | None
    ) -> None:
        if not tables[name].columns:
            raise InputError(
                f"This user may not read {str(name)!r} in {self._database.name}. Grant it SELECT."
            )
        if name in routes.doubts:
            raise InputError(self._doubt(name, routes.doubts[name]))
        if name not in routes.units and name not in routes.parents:
            raise InputError(
                f"{name} has no column {f'{unit!r}' if unit else 'for the unit'}, and no foreign key that leads to "
                f"one. Add it with `{self._command(name)}` and --unit COLUMN, --via COLUMN=TABLE.KEY or --public."
            )

    def _command(self, name: TableName) -> str:
        return f"dither add {shlex.quote(self._database.address)} --table {shlex.quote(str(name))}"

    def _doubt(self, name: TableName, options: Sequence[str]) -> str:
        if not options:
            return (
                f"{name} reaches the unit only by a key of several columns. Make a view that has the unit's column, "
                "and add that with --table."
            )
        why = "have no clear owner" if len(options) > 1 else "belong to a table that is left out"
        return f"The rows of {name} {why}. Say whose they are with `{self._command(name)}` and {' or '.join(options)}."

    def _note_the_rest(
        self, tables: Mapping[TableName, SourceTable], routes: Routes, public: Collection[TableName]
    ) -> None:
        rest = [n for n in tables if n not in {*routes.units, *routes.parents, *public, *self._names}]
        for name in [name for name in rest if name in routes.doubts][:_LISTED]:
            self.notes.append(Note(f"Left out: {self._doubt(name, routes.doubts[name])}"))
        if closed := [name for name in rest if not tables[name].columns]:
            self.notes.append(Note(f"Left out, as this user may not read them: {_listed(closed)}."))
        if unrelated := [name for name in rest if name not in routes.doubts and name not in closed]:
            self.notes.append(
                Note(
                    f"Left out, as no column or foreign key leads to the unit: {_listed(unrelated)}. To use one, run "
                    f"`{self._command(unrelated[0])}` with --public if it needs no protection, and otherwise with "
                    "--unit COLUMN or --via COLUMN=TABLE.KEY."
                )
            )
        if views := [name for name in self._is_stored if name not in tables and name not in public]:
            self.notes.append(
                Note(f"Views and partitions are read only if --table names them: {_listed(views)}.")
            )

    def _new_tables(
        self, names: Sequence[TableName], routes: Routes, taken: Collection[str]
    ) -> list[NewTable]:
        """Tables of one name in several schemas get their schema's too."""
        new, titles, used = [], dict(self._names), {*map(folded, taken)}
        for name in names:
            origin = DatabaseTable(self._database, *name)
            titles[name] = origin.table_name
            if name.schema and (titles[name] in used or sum(n.table == name.table for n in names) > 1):
                titles[name] = DatabaseTable(self._database, None, str(name)).table_name
            used.add(titles[name])
            if key := routes.parents.get(name):
                via = Link(column=title(key.columns[0]), table=titles[key.table], key=title(key.key[0]))
                new.append(NewTable(origin, titles[name], via=via))
            else:
                new.append(NewTable(origin, titles[name], unit=title(routes.units[name])))
        return new


def _has(table: SourceTable, name: str) -> bool:
    return any(folded(column.name) == folded(name) for column in table.columns)


def _listed(names: Sequence[TableName]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(map(str, names[:_LISTED])) + more


@contextmanager
def catalog_of(database: Database, work: Path, known: Mapping[str, TableSpec]) -> Iterator[DatabaseCatalog]:
    with scratch_folder(work) as scratch, session(database, scratch) as source:
        yield DatabaseCatalog(database, source, known)
