"""From what was given to `init` or `add`, to the tables that are to be described."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.errors import InputError
from dither._internal.files.read import database_at
from dither._internal.notes import Notify, tell
from dither._internal.project.database_tables import Wanted, catalog_of
from dither._internal.project.tables import NewTable, table_origin
from dither._internal.spec import TableSource

Named = tuple[str | None, TableSource]

_NO_DATABASE = (
    "--table names a table of a database: a .sqlite or .duckdb file, or a URL such as postgresql://HOST/NAME."
)


@dataclass(frozen=True)
class FirstTables:
    private: list[NewTable]
    public: list[NewTable]
    nodes: TableSource


def first_tables(
    private: Sequence[Named],
    public: Sequence[Named],
    nodes: TableSource,
    wanted: Wanted,
    row_unit: bool,
    work: Path,
    notify: Notify,
) -> FirstTables:
    """Beside a database, a public table or a list of nodes may be given by the name that it has there."""
    databases = [(name, found) for name, source in private if (found := database_at(source))]
    files = [
        NewTable(table_origin(source, name), name, wanted.unit, row_unit, time=wanted.time)
        for name, source in private
        if not database_at(source)
    ]
    if not databases:
        if wanted.tables:
            raise InputError(_NO_DATABASE)
        return FirstTables(files, [_public(name, source, work) for name, source in public], nodes)
    if len(databases) > 1:
        raise InputError(
            "Start with one database, and give --table for each of its tables. `dither add` adds more."
        )
    ((name, database),) = databases
    with catalog_of(database, work, {}) as catalog:

        def is_there(source: TableSource) -> bool:
            return catalog.has(source) and not os.path.exists(source)  # noqa: PTH110

        shared = [
            NewTable(catalog.origin(source), title) if is_there(source) else _public(title, source, work)
            for title, source in public
        ]
        if wanted.unit is None:
            origins = catalog.origins(wanted.tables)
            stored = [NewTable(origin, row_unit=row_unit, time=wanted.time) for origin in origins]
        else:
            stored = catalog.private_tables(wanted, [each.origin for each in shared], ())
        nodes = catalog.origin(nodes) if is_there(nodes) else nodes
    tell(catalog.notes, notify)
    return FirstTables([*_called(stored, name), *files], shared, nodes)


def added_tables(
    source: TableSource, given: NewTable, wanted: Wanted, warehouse: Warehouse, notify: Notify
) -> list[NewTable]:
    """`given` has the options of `add`. If it is private by a unit, the database's keys may say more."""
    if not (database := database_at(source)):
        if wanted.tables:
            raise InputError(_NO_DATABASE)
        return [given]
    tables = warehouse.spec.tables
    known = {
        name: tables[name]
        for name in tables
        if (stored := warehouse.in_database(name)) and stored.database == database
    }
    with catalog_of(database, warehouse.work, known) as catalog:
        if given.unit is None:
            new = [replace(given, origin=origin, name=None) for origin in catalog.origins(wanted.tables)]
        else:
            new = catalog.private_tables(wanted, (), tables)
    tell(catalog.notes, notify)
    return _called(new, given.name)


def _public(name: str | None, source: TableSource, work: Path) -> NewTable:
    if database := database_at(source):
        with catalog_of(database, work, {}) as catalog:
            if not catalog.has_one_table:
                raise InputError(
                    f"{database.name} has no single table. Give --public the name of a table of the private "
                    "database, or use `dither add --public --table NAME` afterwards."
                )
            return NewTable(catalog.origins([])[0], name)
    return NewTable(table_origin(source, name), name)


def _called(tables: list[NewTable], name: str | None) -> list[NewTable]:
    if name and len(tables) > 1:
        raise InputError(
            f"The name {name!r} is for one table, and this would add {len(tables)}. Add them one by one."
        )
    return [replace(tables[0], name=name)] if name else tables
