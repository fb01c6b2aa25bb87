"""SQLite, MySQL, MariaDB and whatever else SQLAlchemy has a dialect for, as a source. Values are copied as text."""

import configparser
import os
import re
import sqlite3
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from dither._internal.errors import InputError
from dither._internal.files.read.databases.addresses import Database, DatabaseFile
from dither._internal.files.read.databases.catalog import (
    LOCK_SECONDS,
    ForeignKey,
    Rows,
    SourceColumn,
    SourceTable,
    TableName,
    decimal_column,
)
from dither._internal.files.read.databases.views import beneath
from dither._internal.spec import ColumnType, folded
from dither._internal.sqlite_files import sqlite_uri

FAILURES = (sa.exc.SQLAlchemyError, pa.ArrowException)

_BATCH_CELLS = 500_000
_MYSQL_DENIED = 1142
_MYSQL_OPTIONS = {
    "user": "user",
    "password": "password",
    "host": "host",
    "port": "port",
    "socket": "unix_socket",
}
_MYSQL_OPTIONS |= {"ssl-ca": "ssl_ca", "ssl-cert": "ssl_cert", "ssl-key": "ssl_key"}
# SQLite also keeps a time as a Julian day, or as seconds or milliseconds from 1970. A cell's own size tells which.
_SQLITE_TIME = """
    CASE WHEN typeof({{0}}) NOT IN ('integer', 'real') OR {{0}} BETWEEN 19000101 AND 21001231 OR {{0}} > 1e13 THEN {{0}}
        WHEN {{0}} BETWEEN 2.2e6 AND 2.6e6 THEN strftime('{0}', {{0}})
        ELSE strftime('{0}', {{0}} / CASE WHEN abs({{0}} + 0.0) < 1e10 THEN 1.0 ELSE 1e3 END, 'unixepoch') END
"""
_SQLITE_TIMES = {
    "date": _SQLITE_TIME.format("%Y-%m-%d"),
    "timestamp": _SQLITE_TIME.format("%Y-%m-%d %H:%M:%fZ"),
}
_OPENING = {
    "sqlite": ["BEGIN"],
    "mysql": [
        "SET time_zone = '+00:00', sql_select_limit = 18446744073709551615",  # a server's limit would drop rows
        f"SET lock_wait_timeout = {LOCK_SECONDS}",
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
    ],
    "mssql": ["SET TRANSACTION ISOLATION LEVEL SNAPSHOT"],
    "oracle": ["SET TRANSACTION READ ONLY"],
}
_ONE_SCHEMA = ("sqlite", "mysql", "oracle")  # where other schemas are other databases, or other users'
_KINDS: dict[type, ColumnType] = {
    sa.Boolean: "boolean",
    sa.Integer: "integer",
    sa.Float: "number",
    sa.Numeric: "number",
    sa.DateTime: "timestamp",
    sa.Date: "date",
}


class SQLAlchemySession:
    def __init__(self, connection: sa.Connection, database: Database) -> None:
        self._connection, self._catalog = connection, sa.inspect(connection)
        self._database, self._engine = database, database.engine
        self.dialect = "tsql" if self._engine == "mssql" else self._engine

    def names(self) -> dict[TableName, bool]:
        usual = (self._catalog.default_schema_name, "information_schema", "sys")
        others = [] if self._engine in _ONE_SCHEMA else self._catalog.get_schema_names()
        names: dict[TableName, bool] = {}
        for schema in (None, *(other for other in others if other.lower() not in usual)):
            names |= {TableName(schema, name): True for name in self._catalog.get_table_names(schema)}
            names |= {TableName(schema, name): False for name in self._catalog.get_view_names(schema)}
        return names

    def describe(self, name: TableName) -> SourceTable | None:
        place = name.table, name.schema
        try:
            with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # of unknown types
                described = self._catalog.get_columns(*place)
                key = self._catalog.get_pk_constraint(*place)["constrained_columns"]
                foreign_keys = self._catalog.get_foreign_keys(*place)
        except sa.exc.NoSuchTableError:
            return None
        except sa.exc.OperationalError as error:
            if error.orig is None or error.orig.args[0] != _MYSQL_DENIED:
                raise
            return SourceTable(name, ())
        columns = [self._column(column["name"], column["type"]) for column in described]
        if self._engine == "sqlite":
            columns = _loosened(columns)
        return SourceTable(
            name,
            tuple(columns),
            tuple(key),
            tuple(
                ForeignKey(
                    tuple(each["constrained_columns"]),
                    TableName(each["referred_schema"], each["referred_table"]),
                    tuple(each["referred_columns"]),
                )
                for each in foreign_keys
            ),
        )

    def rows_of(self, name: TableName, through_views: bool) -> Rows:
        names = beneath(name, self._definition, self.dialect) if through_views else {name}
        place = "mysql" if self._engine == "mysql" else self._database.place  # there, a database is a schema
        return {(place, each.schema or self._catalog.default_schema_name or "", each.table) for each in names}

    def _definition(self, name: TableName) -> str | None:
        views = {folded(view): view for view in self._catalog.get_view_names(name.schema)}
        view = views.get(folded(name.table))
        return view and self._catalog.get_view_definition(view, name.schema)

    def _column(self, name: str, sql_type: Any) -> SourceColumn:
        if isinstance(sql_type, sa.types.NullType):
            return SourceColumn(name, None, strict=False)
        if isinstance(sql_type, mysql.BIT):
            kind: ColumnType = "boolean" if sql_type.length == 1 else "integer"
            return SourceColumn(name, kind, strict=False, selected="{0} + 0")
        if isinstance(sql_type, mysql.TINYINT) and sql_type.display_width == 1:  # how BOOLEAN is stored
            return SourceColumn(name, "boolean", strict=False)
        if isinstance(sql_type, mysql.BIGINT) and sql_type.unsigned:
            return SourceColumn(name, "integer", strict=False)
        if isinstance(sql_type, mysql.YEAR):
            return SourceColumn(name, "integer")
        if isinstance(sql_type, mysql.TIME):  # which the driver would give as a length of time
            return SourceColumn(name, "text", selected="CAST({0} AS CHAR)")
        if isinstance(sql_type, mysql.TIMESTAMP):
            return SourceColumn(name, "timestamp", zoned=True, selected="CONCAT({0}, '+00')")
        if isinstance(sql_type, sa.Numeric) and not isinstance(sql_type, sa.Float):
            return decimal_column(name, sql_type.precision, sql_type.scale)
        kind = next((kind for family, kind in _KINDS.items() if isinstance(sql_type, family)), "text")
        return SourceColumn(name, kind, zoned=bool(getattr(sql_type, "timezone", False)))

    def copy(self, select: str, columns: Sequence[SourceColumn], file: Path) -> None:
        schema = pa.schema([(f"c{i}", pa.large_string()) for i in range(len(columns))])
        options = {"stream_results": True, "no_parameters": True}
        rows = self._connection.exec_driver_sql(select, execution_options=options)
        with pq.ParquetWriter(file, schema) as writer:
            for batch in rows.partitions(_BATCH_CELLS // len(columns)):
                texts = [list(map(_text, values)) for values in zip(*batch, strict=True)]
                writer.write_batch(pa.record_batch(texts, schema=schema))


def _text(value: object) -> str | None:
    if value is None:
        return None
    return value.hex() if isinstance(value, bytes) else str(value)


def _loosened(columns: list[SourceColumn]) -> list[SourceColumn]:
    """A SQLite column holds any value, whatever its type. A table that was imported from CSV has only text."""
    is_imported = all(column.kind == "text" for column in columns)
    return [
        SourceColumn(
            column.name,
            None if is_imported else column.kind,
            strict=False,
            selected=_SQLITE_TIMES.get(column.kind or "", "{0}"),
        )
        for column in columns
    ]


def _read_only(file: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        sqlite_uri(file, "mode=ro"), uri=True, timeout=LOCK_SECONDS, isolation_level=None
    )
    connection.text_factory = lambda written: written.decode(errors="replace")
    return connection


def _engine(database: Database) -> sa.Engine:
    if isinstance(database, DatabaseFile):
        return sa.create_engine("sqlite://", creator=lambda: _read_only(database.path), poolclass=sa.NullPool)
    url = sa.make_url(database.url)
    if database.engine != "mysql":
        return sa.create_engine(url, poolclass=sa.NullPool)
    if not url.database:
        raise InputError(f"{database.name} names no database. Write it as mariadb://USER@HOST/DATABASE.")
    given = {"user": url.username, "host": url.host, "port": url.port, **url.query}
    if url.host not in (None, "localhost") or url.port:
        given["unix_socket"] = "unused"
    settings = {name: value for name, value in _mysql_settings().items() if not given.get(name)}
    return sa.create_engine(url.set(drivername="mysql+pymysql"), connect_args=settings, poolclass=sa.NullPool)


def _mysql_settings() -> dict[str, object]:
    """PyMySQL's own reader of ~/.my.cnf refuses files that the clients take, and quotes them when it does."""
    options = configparser.RawConfigParser(
        allow_no_value=True, strict=False, comment_prefixes=("#", ";", "!"), inline_comment_prefixes=("#",)
    )
    try:
        options.read_dict({"client": {}})
        options.read(Path.home() / ".my.cnf", encoding="utf-8")
    except (configparser.Error, UnicodeError):
        raise InputError("~/.my.cnf cannot be read. Its options must be under a line [client].") from None
    written = {
        _MYSQL_OPTIONS[name]: value for name, value in options["client"].items() if name in _MYSQL_OPTIONS
    }
    settings: dict[str, object] = {"read_timeout": 3600}
    for name, value in written.items():
        bare = re.sub(r"""^(["'])(.*)\1$""", r"\2", value or "")
        settings[name] = int(bare) if name == "port" else bare
    return settings | ({"password": os.environ["MYSQL_PWD"]} if "MYSQL_PWD" in os.environ else {})


@contextmanager
def open_sqlalchemy(database: Database) -> Iterator[SQLAlchemySession]:
    with _engine(database).connect() as connection:
        for statement in _OPENING.get(database.engine, ()):
            connection.exec_driver_sql(statement)
        yield SQLAlchemySession(connection, database)
