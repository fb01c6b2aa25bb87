"""From a file and its declared schema to a typed relation in DuckDB."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from dither.errors import InputError
from dither.files import cells
from dither.files.database import SQL_TYPES, Connection, column_type, file_literal, quote
from dither.files.delimited import load_text
from dither.spec import TEMPORAL, ColumnSpec, ColumnType, CsvDialect, TableSpec

MAX_COLUMNS = 2000
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class RawColumn:
    sql: str
    stored_as: ColumnType | None  # None for a cell of a text file, or for a type that we read as text

    @property
    def text(self) -> str:
        return f"CAST({self.sql} AS VARCHAR)"

    def typed(self, column: ColumnSpec, *, is_id: bool = False) -> str:
        if is_id and column.type == "text":
            return cells.canonical_id(self.text)
        if self.holds(column.type):
            return cells.normalised(f"TRY_CAST({self.sql} AS {SQL_TYPES[column.type]})", column.type)
        return cells.parsed(self.text if self.stored_as is None else cells.trimmed(self.text), column)

    def holds(self, kind: ColumnType) -> bool:
        """Whether a plain cast gives that type without reinterpreting anything."""
        widened = (self.stored_as, kind) == ("integer", "number")
        return self.stored_as == kind or widened or (self.stored_as in TEMPORAL and kind in TEMPORAL)


def is_parquet(path: Path) -> bool:
    """Whether this is a Parquet file rather than delimited text. Anything else is refused."""
    if not path.is_file():
        problem = "is a folder; name a file in it" if path.is_dir() else "does not exist. Check the path"
        raise InputError(f"{path} {problem}.")
    name = path.name.lower()
    if not name.endswith(".parquet") and not name.removesuffix(".gz").endswith(_TEXT_SUFFIXES):
        raise InputError(
            f"Dither cannot read {path.name}. It reads .parquet, and .csv, .tsv or .txt with or without .gz."
        )
    return name.endswith(".parquet")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot read {path.name}; export or copy it again. ({reason})") from None


def open_raw(
    connection: Connection, path: Path, dialect: CsvDialect, scratch: Path, name: str
) -> dict[str, RawColumn]:
    """Create the relation `name` over the file as it is."""
    if is_parquet(path):
        connection.execute(
            f"CREATE VIEW {name} AS FROM read_parquet({file_literal(path)}, hive_partitioning = false)"
        )
        described = connection.execute(f"DESCRIBE {name}").fetchall()
        columns = {row[0].strip(): RawColumn(quote(row[0]), column_type(row[1])) for row in described}
    else:
        fields = load_text(connection, path, dialect, scratch, name)
        columns = {title: RawColumn(field, None) for title, field in fields.items()}
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"{path.name} has {len(columns):,} columns; the limit is {MAX_COLUMNS:,}.")
    return columns


def load_table(
    connection: Connection,
    path: Path,
    table: TableSpec,
    wanted: Collection[str],
    ids: Collection[str],
    scratch: Path,
    name: str,
) -> list[str]:
    """Create the relation `name` with the wanted columns typed, and return notes for the steward.

    Every wanted cell is read here, so that a damaged file is found before anything is charged.
    """
    with reading(path):
        raw = open_raw(connection, path, table.csv, scratch, f"{name}_raw")
        by_name = {title.casefold(): column for title, column in raw.items()}
        if gone := [title for title in table.columns if title.casefold() not in by_name]:
            raise InputError(
                f"{path.name} has no column {', '.join(map(repr, gone))}, which dither.toml declares. "
                "Restore the file's header, or update the columns and csv settings in dither.toml."
            )
        values, losses, decoded = [], [], []
        for i, title in enumerate(wanted):
            column = by_name[title.casefold()]
            values.append(
                f"{column.typed(table.columns[title], is_id=title in ids)} AS v{i}, {column.sql} AS r{i}"
            )
            lost = f"CASE WHEN v{i} ISNULL THEN NOT {cells.looks_missing(f'CAST(r{i} AS VARCHAR)')} END"
            losses.append(f"count(*) FILTER ({lost})")
            decoded.append(f"max(hash(r{i}))")
        kind = "VIEW" if is_parquet(path) else "TABLE"  # text is parsed once and kept
        connection.execute(f"CREATE {kind} {name}_both AS SELECT {', '.join(values)} FROM {name}_raw")
        if not is_parquet(path):
            connection.execute(f"DROP TABLE {name}_raw")
        counts = connection.execute(
            f"SELECT count(*), {', '.join(losses + decoded)} FROM {name}_both"
        ).fetchall()[0]
        selected = ", ".join(f"v{i} AS {quote(title)}" for i, title in enumerate(wanted))
        connection.execute(f"CREATE VIEW {name} AS SELECT {selected} FROM {name}_both")
    return [
        f"{path.name}: {count:,} of {counts[0]:,} cells of {title!r} do not fit the type "
        f"{table.columns[title].type} and are read as missing."
        for title, count in zip(wanted, counts[1:], strict=False)
        if count
    ]
