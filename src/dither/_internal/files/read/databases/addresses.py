"""Where a database is, and a table within it. An address is public, and so never holds a password."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar
from urllib.parse import unquote

from dither._internal.errors import InputError
from dither._internal.files.read.databases.catalog import SourceColumn, TableName
from dither._internal.spec import folded

SUFFIXES = (".sqlite", ".sqlite3", ".db", ".db3", ".duckdb", ".ddb")
_FILE_URL = re.compile(r"(?:sqlite|duckdb):///(.+)", re.IGNORECASE)
_SERVER_URL = re.compile(r"([a-z]+)(\+\w+)?://", re.IGNORECASE)
_PASSWORD = re.compile(
    r"^\W*[a-z][\w+:]+:/+[^/?]*:((?!\d+[/?]).*|[^?]*|[^/]*)@"  # before the host; a port is no password
    r"|^\W*oracle[\w+]*://[^/@]+/[^/]*@"
    r"|[?&;\s=][\w.]*(password|passwd|pwd|secret|token|(private|client|server|api|access)_?key|base64|_info)\s*=",
    re.IGNORECASE,
)
_ENGINES = {
    "postgres": "postgresql",
    "mariadb": "mysql",
    **{
        name: name for name in ("postgresql", "mysql", "mssql", "oracle", "snowflake", "redshift", "bigquery")
    },
    **{name: name for name in ("databricks", "trino", "clickhouse")},
}


@dataclass(frozen=True)
class DatabaseFile:
    path: Path  # absolute

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def address(self) -> str:
        """As it can be typed here."""
        return str(self.path.relative_to(Path.cwd()) if self.path.is_relative_to(Path.cwd()) else self.path)

    @property
    def engine(self) -> str:
        try:
            with self.path.open("rb") as file:
                start = file.read(16)
        except FileNotFoundError:
            raise InputError(f"{self.path} does not exist. Check the path.") from None
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None
        if start == b"SQLite format 3\0":
            return "sqlite"
        if start[8:12] == b"DUCK":
            return "duckdb"
        raise InputError(f"{self.name} is not a SQLite or DuckDB database, or it is empty or encrypted.")

    @property
    def files(self) -> list[Path]:
        """Recent changes lie in a log beside the file."""
        real = self.path.resolve()
        return [real, *(real.with_name(real.name + suffix) for suffix in ("-wal", ".wal"))]

    @property
    def place(self) -> str:
        """The same through any link to it."""
        status = self.path.stat() if self.path.exists() else None
        return f"{status.st_dev} {status.st_ino}" if status and status.st_ino else str(self.path.resolve())


@dataclass(frozen=True)
class Server:
    url: str

    @property
    def name(self) -> str:
        return self.url

    address = name

    @property
    def engine(self) -> str:
        return _ENGINES[re.split(r"[+:]", self.url)[0].lower()]

    @property
    def place(self) -> str:
        """The database's name without its host, since one host goes by many names."""
        path = self.url.partition("://")[2].partition("?")[0].partition("/")[2]
        return f"{self.engine} {unquote(path)}"


Database = DatabaseFile | Server


def require_no_password(address: str) -> None:
    if _PASSWORD.search(address) or _PASSWORD.search("?" + unquote(address.partition("?")[2])):
        raise InputError(
            "A table's address is public, so it cannot hold a password. Leave that out, and put it where the driver "
            "looks: PGPASSWORD or ~/.pgpass for PostgreSQL, MYSQL_PWD or ~/.my.cnf for MySQL and MariaDB, and Spark's "
            "own settings for Spark."
        )


def database_at(source: object, folder: Path = Path()) -> Database | None:
    """The database that a path or URL names, if it names one. A path is relative to `folder`."""
    if not isinstance(source, str | os.PathLike):
        return None
    text = os.fspath(source)
    if (url := _SERVER_URL.match(text)) and url[1].lower() in _ENGINES:
        require_no_password(text)
        return Server(text)
    file = _FILE_URL.fullmatch(text)
    path = Path(os.path.abspath(folder / Path(file[1] if file else text).expanduser()))  # noqa: PTH100
    if path.suffix.lower() in SUFFIXES and not os.path.isdir(path):  # noqa: PTH112
        return DatabaseFile(path)
    if file:
        raise InputError(f"The name of a database file must end in one of {', '.join(SUFFIXES)}.")
    return None


@dataclass(frozen=True)
class Copy:
    """Some columns of a table, in a Parquet file where they are named c0, c1 and so on."""

    file: Path
    columns: tuple[SourceColumn, ...]


@dataclass(frozen=True)
class DatabaseTable:
    database: Database
    schema: str | None  # None for the one that the connection starts in
    table: str
    copy: Copy | None = None  # taken already, in one snapshot with the request's other tables
    on_spark: ClassVar[bool] = False

    @property
    def source_name(self) -> TableName:
        return TableName(self.schema, self.table)

    @property
    def name(self) -> str:
        return str(self.source_name)

    @property
    def table_name(self) -> str:
        name = re.sub(r"\W", "_", self.table.lower())
        return f"table_{name}" if name[:1].isdigit() else name

    @property
    def in_place(self) -> bool:
        """Whether its copy is read where it lies, as there is no text to parse."""
        return self.copy is not None and all(column.strict for column in self.copy.columns)

    @property
    def place(self) -> object:
        """Equal for two addresses of the same rows. A schema may be named in one of them and implied in the other."""
        usual = folded(self.schema or "") in ("", "public", "main", "dbo")
        return self.database.place, None if usual else folded(self.schema or ""), folded(self.table)

    def marks(self) -> list[str]:
        """By which another project can tell that it has the same table."""
        return [hashlib.sha256(repr(self.place).encode()).hexdigest()]
