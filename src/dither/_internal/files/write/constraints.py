"""The tables of a database, with those of their keys that their rows bear out."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dither._internal.files.database import Connection, connect, quote
from dither._internal.files.table import Table, column_of
from dither._internal.files.write.names import sql_names
from dither._internal.spec import ColumnType

Names = tuple[str, ...]

MARK = "Written by Dither"  # the comment on each table, by which a later write knows what it may replace


@dataclass(frozen=True)
class ForeignKey:
    columns: Names
    table: str
    key: Names


@dataclass(frozen=True)
class Keyed:
    rows: Table
    key: Names = ()
    references: tuple[ForeignKey, ...] = ()
    unique: tuple[Names, ...] = ()  # what is referred to, besides the key

    @classmethod
    def of(cls, rows: Table, saved: Mapping[str, Any]) -> Self:
        """From a table's entry under `keys` in a saved model."""
        references = (
            ForeignKey(tuple(each["column"]), each["table"], tuple(each["key"]))
            for each in saved.get("references", ())
        )
        return cls(rows, tuple(saved.get("key") or ()), tuple(references))

    def has(self, columns: Names) -> bool:
        return bool(columns) and set(columns) <= set(self.rows.names)

    def create(self, name: str, types: Mapping[ColumnType, str]) -> str:
        """The statement that makes it, in DuckDB or SQLite."""
        parts = [
            f"{quote(column)} {types[kind]}{' NOT NULL' if column in self.key else ''}"
            for column, kind in zip(self.rows.names, self.rows.types, strict=True)
        ]
        parts += [f"PRIMARY KEY ({_listed(self.key)})"] if self.key else []
        parts += [f"UNIQUE ({_listed(columns)})" for columns in self.unique]
        parts += [
            f"FOREIGN KEY ({_listed(each.columns)}) REFERENCES {quote(each.table)} ({_listed(each.key)})"
            for each in self.references
        ]
        return f"CREATE TABLE {quote(name)} ( -- {MARK}\n  " + ",\n  ".join(parts) + "\n)"


def constrained(tables: Mapping[str, Keyed]) -> dict[str, Keyed]:
    """The same under names that SQL allows, without any key that a database would refuse.

    A public table may repeat a key that the steward declared, and the release must still be delivered.
    """
    found = dict(tables)
    for name, table in tables.items():
        references = tuple(
            each
            for each in table.references
            if each.table in tables and table.has(each.columns) and tables[each.table].has(each.key)
        )
        rows = table.rows
        for each in references:
            rows = _in_types_of(rows, each.columns, found[each.table].rows.select(each.key).types)
        found[name] = Keyed(rows, table.key if table.has(table.key) else (), references)
    with connect(threads=1) as connection:
        found = {name: _borne_out(connection, table, found) for name, table in found.items()}
    for name, table in found.items():
        referred = (each.key for other in found.values() for each in other.references if each.table == name)
        found[name] = replace(table, unique=tuple(dict.fromkeys(key for key in referred if key != table.key)))
    return _renamed(found)


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(map(quote, columns))


def _in_types_of(rows: Table, columns: Names, types: Sequence[ColumnType]) -> Table:
    """One file may have an id as text and another as an integer, but a foreign key needs its key's type."""
    kinds, cells = list(rows.types), list(rows.columns)
    for column, kind in zip(columns, types, strict=True):
        at = rows.names.index(column)
        if {kinds[at], kind} != {"integer", "text"}:
            continue
        texts = np.array([str(0 if value is None else value) for value in cells[at].tolist()], object)
        if kind == "text" or all(text.isdecimal() and len(text) < 19 for text in texts):
            kinds[at], cells[at] = kind, column_of(texts, kind, np.ma.getmaskarray(cells[at]))
    return Table(rows.names, tuple(kinds), tuple(cells))


def _borne_out(connection: Connection, table: Keyed, tables: Mapping[str, Keyed]) -> Keyed:
    key = table.rows.select(table.key)
    is_key = table.key and not any(map(np.ma.is_masked, key.columns)) and _is_unique(connection, key)
    references = (
        each
        for each in table.references
        if _joins(connection, table.rows.select(each.columns), tables[each.table].rows.select(each.key))
    )
    return Keyed(table.rows, table.key if is_key else (), tuple(references))


def _filled(stack: ExitStack, connection: Connection, rows: Table) -> str:
    """A relation of the rows with no empty cell, whose columns are numbered."""
    numbered = rows.renamed([f"c{i}" for i in range(len(rows.names))])
    return f"(FROM {stack.enter_context(numbered.as_sql(connection))} WHERE COLUMNS(*) NOTNULL)"


def _is_unique(connection: Connection, key: Table) -> bool:
    with ExitStack() as stack:
        rows = _filled(stack, connection, key)
        sql = f"SELECT (SELECT count(*) FROM {rows}) = (SELECT count(*) FROM (SELECT DISTINCT * FROM {rows}))"
        return bool(connection.execute(sql).fetchall()[0][0])


def _joins(connection: Connection, columns: Table, key: Table) -> bool:
    if columns.types != key.types or not _is_unique(connection, key):
        return False
    with ExitStack() as stack:
        ours, theirs = _filled(stack, connection, columns), _filled(stack, connection, key)
        return not connection.execute(f"FROM {ours} EXCEPT FROM {theirs} LIMIT 1").fetchall()


def _renamed(tables: Mapping[str, Keyed]) -> dict[str, Keyed]:
    names = dict(zip(tables, sql_names(list(tables), tables=True), strict=True))
    columns = {
        name: dict(zip(table.rows.names, sql_names(table.rows.names), strict=True))
        for name, table in tables.items()
    }

    def of(table: str, titles: Names) -> Names:
        return tuple(columns[table][title] for title in titles)

    return {
        names[name]: Keyed(
            table.rows.renamed(of(name, table.rows.names)),
            of(name, table.key),
            tuple(
                ForeignKey(of(name, each.columns), names[each.table], of(each.table, each.key))
                for each in table.references
            ),
            tuple(of(name, each) for each in table.unique),
        )
        for name, table in tables.items()
    }
