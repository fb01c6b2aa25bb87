"""Copying what a request needs from a database.

Privacy. The source is sent column names, and the days of the request. It never sees an analyst's expression, so
none of its own optimisers or errors can carry one unit's values into another's result. It is asked for every row
that could lie on those days, and `core.ownership.loader` decides which do, as it does for a file.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from uuid import uuid4

from sqlglot import exp

from dither._internal.errors import InputError, suggest
from dither._internal.files.read.databases.addresses import Copy, Database, DatabaseTable
from dither._internal.files.read.databases.catalog import Session, SourceColumn, SourceTable
from dither._internal.files.read.databases.sessions import session
from dither._internal.files.read.delimited import require_few_columns
from dither._internal.files.read.layout import title as title_of
from dither._internal.spec import TEMPORAL, Days, TableSpec, folded

_SAMPLE = 1_000_000  # rows of a server's table, for the checks that go with proposing its schema


def copy_tables(
    origins: Mapping[str, DatabaseTable],
    tables: Mapping[str, TableSpec],
    wanted: Mapping[str, Collection[str]],
    days: Days | None,
    scratch: Path,
) -> dict[str, DatabaseTable]:
    """The tables of one database are copied in one snapshot. `tables` has all that the request reads."""
    by_database: dict[Database, list[str]] = defaultdict(list)
    for name, origin in origins.items():
        by_database[origin.database].append(name)
    copied = {}
    for database, names in by_database.items():
        with session(database, scratch) as source:
            described = {name: _described(source, origins[name]) for name in names}
            filters = _DayFilters(source.dialect, described, tables).of(days) if days else {}
            for name in names:
                columns = [_column(described[name], title) for title in wanted[name]]
                copy = _copy(source, described[name], columns, scratch, filters.get(name))
                copied[name] = replace(origins[name], copy=copy)
    return copied


def copy_table(origin: DatabaseTable, scratch: Path, titles: Collection[str] | None) -> Copy:
    """These columns of all its rows. With no `titles`, it is a new table, and enough is copied to describe it."""
    with session(origin.database, scratch) as source:
        table = _described(source, origin)
        if titles is not None:
            return _copy(source, table, [_column(table, title) for title in titles], scratch)
        require_few_columns(len(table.columns), origin.name)
        is_typed = all(column.strict for column in table.columns)
        return _copy(source, table, list(table.columns), scratch, most=_SAMPLE if is_typed else None)


def _described(source: Session, origin: DatabaseTable) -> SourceTable:
    table = source.describe(origin.source_name)
    if table is None:
        raise InputError(
            f"{origin.database.name} has no table {origin.name!r}. {suggest(origin.name, map(str, source.names()))} "
            "If it was renamed, set layout.table in dither.toml."
        )
    if not table.columns:
        raise InputError(
            f"This user may not read {origin.name!r} in {origin.database.name}. Grant it SELECT."
        )
    return replace(table, columns=tuple(_as_id(column, table) for column in table.columns))


def _as_id(column: SourceColumn, table: SourceTable) -> SourceColumn:
    """A key whose type does not limit its digits is a whole number, as a double would merge long ones."""
    keys = {*table.key, *(name for key in table.foreign_keys for name in key.columns)}
    is_open = column.kind == "number" and not column.strict
    return replace(column, kind="integer") if is_open and column.name in keys else column


def _column(table: SourceTable, title: str) -> SourceColumn:
    for column in table.columns:
        if folded(title_of(column.name)) == folded(title):
            return column
    raise InputError(
        f"{table.name} has no column {title!r} that this user may read, and dither.toml has one. "
        "Restore it, or update the table's columns there."
    )


def _copy(
    source: Session,
    table: SourceTable,
    columns: list[SourceColumn],
    scratch: Path,
    where: str | None = None,
    most: int | None = None,
) -> Copy:
    dialect = source.dialect
    selected = ", ".join(
        f"{column.selected.format(_quoted(column.name, dialect))} AS c{i}" for i, column in enumerate(columns)
    )
    select = f"SELECT {selected} FROM {_table_sql(table, dialect)}" + (f" WHERE {where}" if where else "")
    if most and dialect in ("postgres", "mysql", "duckdb"):
        select += f" LIMIT {most}"
    file = scratch / f"copy-{uuid4().hex}.parquet"
    try:
        source.copy(select, columns, file)
    except Exception as error:
        error.add_note(f"the table {table.name} of ")
        raise
    return Copy(file, tuple(columns))


def _quoted(name: str, dialect: str) -> str:
    return exp.to_identifier(name, quoted=True).sql(dialect)


def _table_sql(table: SourceTable, dialect: str) -> str:
    return ".".join(_quoted(part, dialect) for part in table.name if part)


class _DayFilters:
    """Conditions that leave out rows of other days, for the tables where the source can tell which those are."""

    def __init__(
        self, dialect: str, sources: Mapping[str, SourceTable], tables: Mapping[str, TableSpec]
    ) -> None:
        self._dialect, self._sources, self._tables = dialect, sources, tables

    def of(self, days: Days) -> dict[str, str]:
        filters: dict[str, str] = {}
        for name in self._sources:
            if (where := self._on_days(name, days)) and self._children_can_follow(name):
                filters |= self._with_children(name, where)
        return filters

    def _on_days(self, name: str, days: Days) -> str | None:
        """Rows with no time are read too, so that the steward hears of them."""
        table = self._tables[name]
        if not table.time:
            return None
        column = _column(self._sources[name], table.time)
        # No zone is a whole day from UTC, and text may be written in another zone than the project's.
        slack = int(column.zoned) if column.strict else 2
        first, after = days.first.toordinal() - slack, days.last.toordinal() + 1 + slack
        if first < 1 or after > date.max.toordinal():
            return None
        time = _quoted(column.name, self._dialect)
        ends = [exp.Literal.string(date.fromordinal(day)) for day in (first, after)]
        if column.strict and column.kind in TEMPORAL:
            low, high = (exp.cast(end, "DATE").sql(self._dialect) for end in ends)
            return f"{time} >= {low} AND {time} < {high} OR {time} IS NULL"
        if self._dialect == "sqlite" and not table.columns[table.time].format:
            is_iso = f"{time} GLOB '{'[0-9]' * 4}-[0-9][0-9]-[0-9][0-9]*'"
            return f"{time} >= {ends[0]} AND {time} < {ends[1]} OR {is_iso} IS NOT 1"
        return None

    def _children(self, name: str) -> list[str]:
        return [child for child, table in self._tables.items() if table.via and table.via.table == name]

    def _children_can_follow(self, name: str) -> bool:
        """The loader must see every row that has a key, to refuse a key with two owners.

        A whole-number primary key has one row, and the source matches it just as the loader does.
        """
        for child in self._children(name):
            link = self._tables[child].via
            if link is None or child not in self._sources:
                return False
            ends = _column(self._sources[name], link.key), _column(self._sources[child], link.column)
            are_whole = all(end.strict and end.kind == "integer" for end in ends)
            if not (
                are_whole and self._sources[name].key == (ends[0].name,) and self._children_can_follow(child)
            ):
                return False
        return True

    def _with_children(self, name: str, where: str) -> dict[str, str]:
        filters, parent = {name: where}, self._sources[name]
        for child in self._children(name):
            link = self._tables[child].via
            assert link is not None
            column = _quoted(_column(self._sources[child], link.column).name, self._dialect)
            keys = f"SELECT {_quoted(parent.key[0], self._dialect)} FROM {_table_sql(parent, self._dialect)}"
            filters |= self._with_children(child, f"{column} IN ({keys} WHERE {where})")
        return filters
