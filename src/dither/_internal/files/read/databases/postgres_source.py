"""PostgreSQL as a source. ADBC turns its binary COPY stream into Arrow batches, and libpq finds the password."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import adbc_driver_manager
import adbc_driver_postgresql.dbapi
import pyarrow as pa
import pyarrow.parquet as pq

from dither._internal.files.read.databases.addresses import Server
from dither._internal.files.read.databases.catalog import (
    LOCK_SECONDS,
    ForeignKey,
    Rows,
    SourceColumn,
    SourceTable,
    TableName,
    decimal_column,
)
from dither._internal.files.read.databases.views import opaque_view
from dither._internal.spec import ColumnType

FAILURES = (adbc_driver_manager.Error, pa.ArrowException)

# Unless the URL says otherwise. With these, a server that has gone silent is given up within two minutes.
_SETTINGS = {
    "application_name": "dither",
    "client_encoding": "UTF8",
    "connect_timeout": "20",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
}
_AS_TEXT = "CAST({0} AS text)"
_IN_YEARS = "CASE WHEN {0} >= '0001-01-01' AND {0} < '10000-01-01' THEN {0} END"  # ADBC fails on 'infinity'
_TYPES: dict[str, tuple[ColumnType, str]] = {
    **dict.fromkeys(("int2", "int4", "int8"), ("integer", "CAST({0} AS int8)")),
    "float4": ("number", _AS_TEXT),  # so that 0.1 stays 0.1
    "float8": ("number", "CAST({0} AS float8)"),
    "money": ("number", "CAST(CAST({0} AS numeric) AS float8)"),
    "bool": ("boolean", "CAST({0} AS bool)"),
    "date": ("date", _IN_YEARS),
    **dict.fromkeys(("timestamp", "timestamptz"), ("timestamp", _IN_YEARS)),
    "inet": ("text", "abbrev({0})"),  # a cast would add /32
    "bytea": ("text", "encode({0}, 'hex')"),
}
_SCHEMA = "nullif(CAST(n.nspname AS text), current_schema())"
_NAMES = f"""
    SELECT {_SCHEMA}, CAST(c.relname AS text),
        c.relkind IN ('r', 'p', 'f') AND c.oid NOT IN (SELECT inhrelid FROM pg_inherits)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
        AND has_schema_privilege(n.oid, 'USAGE')
    ORDER BY 1 NULLS FIRST, 2
"""
_NUMBER = """
    SELECT CAST(c.oid AS int8) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = coalesce(nullif($1, ''), current_schema()) AND c.relname = $2
"""
# A domain has the type that it is built on.
_COLUMNS = """
    WITH RECURSIVE typed AS (
        SELECT attnum, attname, atttypid AS type, atttypmod AS modifier FROM pg_attribute
        WHERE attrelid = {0} AND attnum > 0 AND NOT attisdropped AND has_column_privilege(attrelid, attnum, 'SELECT')
        UNION ALL
        SELECT attnum, attname, typbasetype, typtypmod FROM typed JOIN pg_type t ON t.oid = type WHERE typtype = 'd'
    )
    SELECT CAST(attname AS text), CAST(typname AS text), format_type(type, modifier)
    FROM typed JOIN pg_type t ON t.oid = type WHERE typtype <> 'd' ORDER BY attnum
"""
_NAMED = """
    ARRAY(SELECT CAST(attname AS text) FROM pg_attribute WHERE attrelid = {0} AND attnum = ANY({1})
        ORDER BY array_position({1}, attnum))
"""
# A key to a partitioned table is repeated for each partition, with the first as its parent. A primary key does not
# cover the rows of tables that inherit from its own.
_KEYS = f"""
    SELECT {_NAMED.format("conrelid", "conkey")}, {_SCHEMA}, CAST(c.relname AS text),
        {_NAMED.format("confrelid", "confkey")}
    FROM pg_constraint LEFT JOIN pg_class c ON c.oid = confrelid LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE conrelid = {{0}} AND conparentid = 0 AND (contype = 'f' OR contype = 'p' AND NOT (
        SELECT relhassubclass AND relkind = 'r' FROM pg_class WHERE oid = conrelid
    ))
    ORDER BY conname
"""
_BENEATH = """
    WITH RECURSIVE shows (whole, part) AS (
        SELECT inhparent, inhrelid FROM pg_inherits
        UNION ALL
        SELECT ev_class, refobjid FROM pg_rewrite r JOIN pg_depend d ON d.objid = r.oid
        WHERE {1} AND classid = CAST('pg_rewrite' AS regclass) AND refclassid = CAST('pg_class' AS regclass)
    ), found (number) AS (SELECT CAST({0} AS oid) UNION SELECT part FROM shows JOIN found ON whole = number)
"""
_SHOWN = f"""{_BENEATH}
    SELECT CAST(current_database() AS text), CAST(nspname AS text), CAST(relname AS text)
    FROM found JOIN pg_class c ON c.oid = number JOIN pg_namespace n ON n.oid = c.relnamespace
"""
# The server does not record which tables a function reads. One that is immutable may read none.
_CALLED = f"""{_BENEATH}
    SELECT CAST(proname AS text)
    FROM found JOIN pg_rewrite r ON ev_class = number JOIN pg_depend d ON d.objid = r.oid
        JOIN pg_proc p ON p.oid = refobjid
    WHERE classid = CAST('pg_rewrite' AS regclass) AND refclassid = CAST('pg_proc' AS regclass) AND provolatile <> 'i'
"""


class PostgresSession:
    dialect = "postgres"

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor

    def _rows(self, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
        self._cursor.execute(sql, parameters or None)
        return list(self._cursor.fetchall())

    def names(self) -> dict[TableName, bool]:
        return {TableName(schema, table): is_stored for schema, table, is_stored in self._rows(_NAMES)}

    def describe(self, name: TableName) -> SourceTable | None:
        if not (found := self._rows(_NUMBER, name.schema or "", name.table)):
            return None
        ((number,),) = found
        keys = self._rows(_KEYS.format(number))
        return SourceTable(
            name,
            tuple(_column(*column) for column in self._rows(_COLUMNS.format(number))),
            next((tuple(own) for own, _, table, _ in keys if table is None), ()),
            tuple(
                ForeignKey(tuple(own), TableName(schema, table), tuple(key))
                for own, schema, table, key in keys
                if table is not None
            ),
        )

    def rows_of(self, name: TableName, through_views: bool) -> Rows:
        if not (found := self._rows(_NUMBER, name.schema or "", name.table)):
            return set()
        ((number,),) = found
        if through_views and (called := self._rows(_CALLED.format(number, True))):
            raise opaque_view(name, f"it calls {called[0][0]}")
        return set(self._rows(_SHOWN.format(number, through_views)))

    def copy(self, select: str, columns: Sequence[SourceColumn], file: Path) -> None:
        self._cursor.execute(select)
        batches = self._cursor.fetch_record_batch()
        with pq.ParquetWriter(file, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)


def _column(name: str, base: str, written: str) -> SourceColumn:
    if base == "numeric":  # ADBC gives these as text
        size = re.fullmatch(r"numeric\((\d+),(-?\d+)\)", written)
        digits, scale = map(int, size.groups()) if size else (None, None)
        return decimal_column(name, digits, scale, _AS_TEXT)
    kind, selected = _TYPES.get(base, ("text", _AS_TEXT))
    return SourceColumn(name, kind, zoned=base == "timestamptz", selected=selected)


@contextmanager
def open_postgres(server: Server) -> Iterator[PostgresSession]:
    place, _, given = server.url.partition("://")[2].partition("?")
    settings = [*(f"{name}={value}" for name, value in _SETTINGS.items()), given]  # the last of a name holds
    url = f"postgresql://{place}?{'&'.join(filter(None, settings))}"
    connection = adbc_driver_postgresql.dbapi.connect(url, autocommit=True)
    try:
        with connection.cursor() as cursor:
            cursor.executescript("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            cursor.executescript("SET LOCAL TIME ZONE 'UTC'")
            cursor.executescript(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
            yield PostgresSession(cursor)
            cursor.executescript("ROLLBACK")
    finally:
        with suppress(adbc_driver_manager.Error):
            connection.close()
