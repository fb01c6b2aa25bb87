"""The primary and foreign keys that a database declares. Like its names and types, they are public."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dither._internal.files.read.databases.addresses import DatabaseTable
from dither._internal.files.read.databases.catalog import ForeignKey, Session, SourceTable, TableName
from dither._internal.files.read.databases.sessions import session
from dither._internal.files.read.layout import title
from dither._internal.spec import Reference, folded


@dataclass(frozen=True)
class DeclaredKeys:
    """Of one table, with the names that the project has for tables and columns."""

    key: tuple[str, ...] = ()
    references: tuple[Reference, ...] = ()


def declared_keys(origins: Mapping[str, DatabaseTable], scratch: Path) -> dict[str, DeclaredKeys]:
    found = {}
    for database in dict.fromkeys(origin.database for origin in origins.values()):
        names = {origin.source_name: name for name, origin in origins.items() if origin.database == database}
        with session(database, scratch) as source:
            tables = describe_together(source, names)
        for place, table in tables.items():
            references = (
                Reference(column=_titles(key.columns), table=names[key.table], key=_titles(key.key))
                for key in table.foreign_keys
            )
            found[names[place]] = DeclaredKeys(_titles(table.key), tuple(references))
    return found


def _titles(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(title, names))


def describe_together(source: Session, names: Iterable[TableName]) -> dict[TableName, SourceTable]:
    """Only foreign keys among these tables are kept. They are spelled as their ends are, as SQLite's need not be."""
    tables = {name: table for name in names if (table := source.describe(name))}
    spelled = {(name.schema, folded(name.table)): name for name in tables}

    def columns(table: TableName, written: Sequence[str]) -> tuple[str, ...]:
        own = {folded(column.name): column.name for column in tables[table].columns}
        return tuple(own[folded(name)] for name in written if folded(name) in own)

    def followed(table: SourceTable) -> Iterator[ForeignKey]:
        for key in table.foreign_keys:
            target = (
                key.table if key.table in tables else spelled.get((key.table.schema, folded(key.table.table)))
            )
            if target:
                own, theirs = columns(table.name, key.columns), columns(target, key.key or tables[target].key)
                if len(own) == len(theirs) == len(key.columns):
                    yield ForeignKey(own, target, theirs)

    return {name: replace(table, foreign_keys=tuple(followed(table))) for name, table in tables.items()}
