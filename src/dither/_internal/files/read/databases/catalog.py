"""What a database says of its tables, and what Dither asks of a connection to it. Names and types are public."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from dither._internal.spec import ColumnType

LOCK_SECONDS = 20  # how long a table that another program has locked is waited for
INTEGER_DIGITS = 18  # a whole number with more may not fit in 64 bits


Rows = set[tuple[str, ...]]
"""Tables, each under a name that does not depend on how its database was reached."""


class TableName(NamedTuple):
    schema: str | None  # None for the one that the connection starts in
    table: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.table}" if self.schema else self.table


@dataclass(frozen=True)
class SourceColumn:
    name: str
    kind: ColumnType | None  # None if the database's type says nothing
    strict: bool = (
        True  # every value is of that kind; otherwise it comes as text, and is read as a CSV cell is
    )
    zoned: bool = False  # it holds instants, and not times on a clock
    selected: str = "{0}"  # the SQL that gives it, around its quoted name; no value makes that fail


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    table: TableName
    key: tuple[str, ...]


@dataclass(frozen=True)
class SourceTable:
    name: TableName
    columns: tuple[SourceColumn, ...]  # those that this user may read
    key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()


class Session(Protocol):
    """One read-only transaction, in which every table is as it stood at one moment."""

    dialect: str  # as SQLGlot names it

    def names(self) -> dict[TableName, bool]:
        """Every table, and whether it holds rows of its own, unlike a view or a partition."""

    def describe(self, name: TableName) -> SourceTable | None:
        """None if there is no such table."""

    def rows_of(self, name: TableName, through_views: bool) -> Rows:
        """It, and the tables whose rows it shows."""

    def copy(self, select: str, columns: Sequence[SourceColumn], file: Path) -> None:
        """Stream the rows into a Parquet file. If they do not all arrive, this raises."""


def decimal_column(name: str, digits: int | None, scale: int | None, selected: str = "{0}") -> SourceColumn:
    """Wide whole numbers are often ids, which a double would merge. So those are judged by their cells."""
    if digits is None:
        return SourceColumn(name, "number", strict=False, selected=selected)
    if scale:
        return SourceColumn(name, "number", selected=selected)
    return SourceColumn(name, "integer", strict=digits <= INTEGER_DIGITS, selected=selected)
