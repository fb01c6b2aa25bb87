"""A table of any format as relations of raw columns, before their types are applied."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import duckdb

from dither._internal.compression import plain_name
from dither._internal.errors import InputError, is_disk_full
from dither._internal.files.database import (
    SQL_TYPES,
    Connection,
    column_type,
    file_literal,
    literal,
    parquet_rows,
    quote,
)
from dither._internal.files.read import cells, jsonlines, text_lines
from dither._internal.files.read.arrow_files import load_arrow
from dither._internal.files.read.databases.addresses import DatabaseTable
from dither._internal.files.read.databases.catalog import SourceColumn
from dither._internal.files.read.databases.copies import copy_table
from dither._internal.files.read.delimited import Delimited, require_few_columns
from dither._internal.files.read.frames import load_frame
from dither._internal.files.read.images import read_pictures
from dither._internal.files.read.layout import column_names, title
from dither._internal.files.read.origins import Files, Frame, Origin, content_digest
from dither._internal.files.read.periods import Periods, parquet_periods
from dither._internal.files.read.statistical_tables import Loaded, load_statistical
from dither._internal.files.read.support import Owners, units_needed
from dither._internal.files.read.workbooks import Workbook
from dither._internal.notes import Note
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnSpec, ColumnType, Layout, folded

_NAMED = 10  # files, in one note
_WHOLE = re.compile(r"UBIGINT|U?HUGEINT|DECIMAL\(\d+, ?0\)")


@dataclass(frozen=True)
class RawColumn:
    sql: str
    stored_as: ColumnType | None = None  # None for a trimmed cell of text, which may spell any type
    named: bool = True
    expected: ColumnType | None = None  # what a database declares of such a cell, and does not enforce
    wide: bool = False  # whole numbers that may be too long for the type integer

    @property
    def text(self) -> str:
        return f"CAST({self.sql} AS VARCHAR)"

    def typed(self, column: ColumnSpec, *, is_id: bool = False) -> str:
        if is_id and column.type == "text":
            value = cells.canonical_id(self.text)
        elif self._holds(column.type):
            value = f"TRY_CAST({self.sql} AS {SQL_TYPES[column.type]})"
        else:
            value = cells.parsed(self.text if self.stored_as is None else cells.trimmed(self.text), column)
            if (self.stored_as, column.type) == ("number", "integer"):  # most need not be spelled out first
                is_plain = f"{self.sql} = trunc({self.sql}) AND {self.sql} BETWEEN -1e15 AND 1e15"
                value = f"CASE WHEN {is_plain} THEN TRY_CAST({self.sql} AS BIGINT) ELSE {value} END"
        return (
            f"CASE WHEN NOT {cells.declared_missing(self.text, column)} THEN {value} END"
            if column.missing
            else value
        )

    def _holds(self, kind: ColumnType) -> bool:
        """Whether a plain cast gives that type without reinterpreting anything."""
        widened = (self.stored_as, kind) == ("integer", "number")
        return self.stored_as == kind or widened or (self.stored_as in TEMPORAL and kind in TEMPORAL)


@dataclass(frozen=True)
class Part:
    """The files of a table that have the same header."""

    file: str  # the name of the first
    line: int | None  # of its header
    relation: str
    columns: dict[str, RawColumn]
    renamed: list[str] = field(default_factory=list)  # columns whose name an earlier one has

    @property
    def header(self) -> str:
        return f"The header of {self.file}, on line {self.line}," if self.line else self.file

    @property
    def width(self) -> int:
        return sum(column.named for column in self.columns.values())

    @cached_property
    def _folded(self) -> dict[str, RawColumn]:
        return {folded(name): column for name, column in self.columns.items()}

    def __getitem__(self, name: str) -> RawColumn:
        return self._folded[folded(name)]


@dataclass
class Raw:
    parts: list[Part]
    notes: list[Note] = field(default_factory=list)
    total_labels: list[int] = field(default_factory=list)  # how often each file has its last row's "Total"
    totals: int = 0  # rows that look like totals
    shapes: Counter[tuple[int, ...]] = field(default_factory=Counter)  # of the images in the column x
    rare: list[str] = field(default_factory=list)  # keys of a new table that too few units have
    dictionaries: list[Loaded] = field(default_factory=list)  # of Stata, SPSS or SAS files


@contextmanager
def reading(origin: Origin) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{origin.name} holds characters that are not valid Unicode. Remove them.") from None
    except (OSError, duckdb.Error) as error:
        raise InputError(_failure(origin, error)) from None


def _failure(origin: Origin, error: Exception) -> str:
    if is_disk_full(error):
        return (
            f"Cannot write a working copy of {origin.name} in the project's folder: the disk is full. "
            "Nothing was spent. Free some space."
        )
    if isinstance(error, OSError):
        return f"Cannot read {error.filename or origin.name}: {error.strerror or error}."
    if isinstance(error, duckdb.OutOfMemoryException):
        return f"Reading {origin.name} needs more memory or disk space. Allow more with DITHER_MEMORY=8GB."
    return f"Cannot read {origin.name}: {str(error).splitlines()[0]}"


def lines(file: Path, origin: Files, layout: Layout) -> Iterator[str]:
    if origin.format == "workbook":
        return Workbook(file).lines(layout.sheet)
    return text_lines.lines(file, layout.encoding)


def open_raw(
    connection: Connection,
    origin: Origin,
    layout: Layout,
    scratch: Path,
    name: str,
    declared: Mapping[str, ColumnSpec] | None = None,
    owners: Owners | None = None,
    id_column: str | None = None,
) -> Raw:
    """Check the table's files. Whatever is created in the database or in `scratch` has `name` in its own.

    Once columns are `declared`, how a row is read depends on nothing in the other rows. Until then, `owners` and
    `id_column` say whose the rows are, if they are private.
    """
    if isinstance(origin, Frame):
        titles, written = load_frame(connection, origin, name)
        columns = [column for _, column in _stored_columns(connection, name)]
        for i, kind in written.items():
            columns[i] = RawColumn(
                cells.parsed(cells.cleaned(columns[i].text), ColumnSpec(type="text")), kind
            )
        return Raw([part_of(origin.name, name, list(zip(titles, columns, strict=True)))])
    if isinstance(origin, DatabaseTable):
        return _database(origin, scratch, declared)
    match origin.format:
        case "parquet":
            raw = _parquet(connection, origin)
        case "arrow":
            raw = _arrow(connection, origin, name, declared)
        case "dta" | "sav" | "sas7bdat" | "xpt":
            raw = _statistical(connection, origin, layout, scratch, name, declared)
        case "arrays" | "pictures":
            raw = _pictures(connection, origin, name)
        case "json":
            jsonlines.load_objects(connection, origin.found, layout.encoding, scratch, name)
            if declared is None:
                raw = _new_json(connection, origin, name, owners, id_column)
            else:
                raw = _json(connection, origin, name, jsonlines.declared_keys(connection, name, declared))
        case _:
            figures = declared and [
                key for key, column in declared.items() if column.type in NUMERIC + TEMPORAL
            ]
            raw = _delimited(origin, layout, scratch, name, figures)
    raw.notes += file_notes(origin)
    return raw


def file_notes(origin: Files) -> list[Note]:
    notes = _twins(origin.found)
    notes += [Note(f"{file.name} is empty, and is passed over.") for file in origin.empty[:3]]
    if origin.root and (others := origin.passed_over):
        names = ", ".join(str(file.relative_to(origin.root)) for file in others[:_NAMED])
        more = f" and {len(others) - _NAMED:,} more" if len(others) > _NAMED else ""
        text = (
            f"{origin.name}: not read: {names}{more}. If any holds rows of this table, put it beside "
            f"{origin.found[0].name}, with the same suffix and no _ at the start of its name."
        )
        notes.append(Note(text))
    return notes


def part_of(
    file: str, relation: str, columns: Sequence[tuple[str, RawColumn]], line: int | None = None
) -> Part:
    part, names = Part(file, line, relation, {}), column_names([written for written, _ in columns])
    for place, (name, (written, column)) in enumerate(zip(names, columns, strict=True), 1):
        if re.fullmatch(r"__index_level_\d+__", written):  # pandas adds or omits these as it sees fit
            continue
        if name != (title(written) or f"column_{place}"):
            part.renamed.append(name)
        part.columns[name] = replace(column, named=bool(title(written)))
    return part


def _stored_columns(connection: Connection, relation: str) -> list[tuple[str, RawColumn]]:
    described = connection.execute(f"DESCRIBE FROM {relation}").fetchall()
    return [(name, _stored_column(quote(name), kind)) for name, kind, *_ in described]


def _stored_column(sql: str, kind: str) -> RawColumn:
    if kind == "BLOB":
        return RawColumn(f"lower(hex({sql}))", "text")
    if _WHOLE.fullmatch(kind):
        return RawColumn(sql, "integer", wide=True)
    return RawColumn(sql, column_type(kind) or "text")


def _parquet(connection: Connection, origin: Files) -> Raw:
    """Files are read together only if they have the same types, so that none is cast to another's."""

    def relation(*files: Path) -> str:
        return parquet_rows(*map(Path.resolve, files), partitioned=origin.partitioned)

    folders: dict[Path, object] = {}  # the types that the names of each folder give its columns
    alike = defaultdict(list)
    for file in origin.found:
        with reading(Files(file)):
            fields = connection.execute(
                f"SELECT * EXCLUDE (file_name) FROM parquet_schema({file_literal(file.resolve())})"
            ).fetchall()
            if origin.partitioned and file.parent not in folders:
                folders[file.parent] = tuple(connection.execute(f"DESCRIBE FROM {relation(file)}").fetchall())
        alike[tuple(fields), folders.get(file.parent)].append(file)
    parts = []
    for (stored, _), files in alike.items():
        columns = _stored_columns(connection, relation(*files))
        require_few_columns(len(columns), files[0].name)
        # Spark and Hive store an instant as INT96, in UTC. DuckDB takes that for the time on a local clock.
        instants = {name for name, physical, *_ in stored if physical == "INT96"}
        columns = _with_periods(columns, parquet_periods(connection, files[0].resolve()))
        for i, (name, column) in enumerate(columns):
            if name in instants and column.stored_as == "timestamp":
                columns[i] = name, replace(column, sql=f"TRY(timezone('UTC', {column.sql}))")
        parts.append(part_of(files[0].name, relation(*files), columns))
    return Raw(parts)


def _database(origin: DatabaseTable, scratch: Path, declared: Collection[str] | None) -> Raw:
    def raw(sql: str, column: SourceColumn) -> RawColumn:
        if column.strict and column.kind:
            sql_type = "TIMESTAMPTZ" if column.zoned else SQL_TYPES[column.kind]
            return RawColumn(f"TRY_CAST({sql} AS {sql_type})", column.kind)
        return RawColumn(cells.cleaned(sql), expected=column.kind)

    copy = origin.copy or copy_table(origin, scratch, declared)
    columns = [(column.name, raw(f"c{i}", column)) for i, column in enumerate(copy.columns)]
    return Raw([part_of(origin.name, parquet_rows(copy.file), columns)])


def _arrow(connection: Connection, origin: Files, name: str, declared: Collection[str] | None) -> Raw:
    parts = []
    for file, relation, titles, periods in load_arrow(connection, origin.found, name, declared):
        columns = zip(titles, (column for _, column in _stored_columns(connection, relation)), strict=True)
        parts.append(part_of(file, relation, _with_periods(columns, periods)))
    return Raw(parts)


def _with_periods(columns: Iterable[tuple[str, RawColumn]], periods: Periods) -> list[tuple[str, RawColumn]]:
    def spelled(name: str, column: RawColumn) -> RawColumn:
        if name not in periods or column.stored_as != "integer":
            return column
        value, kind = periods[name]
        return RawColumn(f"TRY({value.format(column.sql)})", kind)

    return [(name, spelled(name, column)) for name, column in columns]


def _statistical(
    connection: Connection,
    origin: Files,
    layout: Layout,
    scratch: Path,
    name: str,
    declared: Mapping[str, ColumnSpec] | None,
) -> Raw:
    loaded, notes = load_statistical(connection, origin, layout, scratch, name, declared)
    raw = Raw([], notes, dictionaries=loaded)
    for each in loaded:
        columns = [(written, RawColumn(sql, kind)) for written, sql, kind in each.columns(declared)]
        raw.parts.append(part_of(each.file, each.relation, columns))
    return raw


def _pictures(connection: Connection, origin: Files, name: str) -> Raw:
    table, shapes = read_pictures(origin)
    with table.as_sql(connection) as rows:
        connection.execute(f"CREATE TABLE {name} AS FROM {rows}")
    return Raw([part_of(origin.name, name, _stored_columns(connection, name))], shapes=shapes)


def _json(connection: Connection, origin: Files, name: str, pointers: dict[str, list[str]]) -> Raw:
    if not connection.execute(f"FROM {name} LIMIT 1").fetchone():
        raise InputError(f"{origin.name} is empty. It needs rows that have the table's keys.")
    values = ", ".join(
        f"{jsonlines.cell(spellings)} AS f{i}" for i, spellings in enumerate(pointers.values())
    )
    columns = {key: RawColumn(cells.cleaned(f"f{i}")) for i, key in enumerate(pointers)}
    return Raw([Part(origin.name, None, f"(SELECT {values or 'NULL'} FROM {name})", columns)])


def _new_json(
    connection: Connection, origin: Files, name: str, owners: Owners | None, id_column: str | None
) -> Raw:
    jsonlines.refuse_single_document(connection, name, origin.name)
    ids = jsonlines.declared_keys(connection, name, [id_column] if id_column else [])
    id_cell = next(map(jsonlines.cell, ids.values()), None)
    numbered = (owners or Owners("row")).numbered(connection, name, id_cell)
    connection.execute(f"CREATE TABLE {name}_units AS FROM {numbered}")
    ((units,),) = connection.execute(f"SELECT count(DISTINCT unit) FROM {name}_units").fetchall()
    pointers, rare = jsonlines.common_keys(
        connection, f"{name}_units", units_needed(units) if owners else 1, origin.name
    )
    raw = _json(connection, origin, name, pointers)
    if not pointers:
        raise InputError(
            f"{origin.name} has no key that many rows share. Keys are columns, and their names are public."
        )
    raw.rare = rare
    return raw


def _delimited(
    origin: Files, layout: Layout, scratch: Path, name: str, figures: Collection[str] | None
) -> Raw:
    raw = Raw([])
    copies: dict[tuple[str, ...], Path] = {}
    for file in origin.found:
        book = Workbook(file) if origin.format == "workbook" else None
        written_lines = book.lines(layout.sheet) if book else lines(file, origin, layout)
        source = Delimited(written_lines, layout, file.name, figures)
        header = tuple(source.header)
        if is_new := header not in copies:
            copies[header] = scratch / f"{name}-{len(copies)}.csv"
            fields = [f"f{i}" for i in range(len(header))]
            relation = f"""
                read_csv({file_literal(copies[header])}, auto_detect = false, header = false, strict_mode = true,
                    delim = {literal(layout.delimiter)}, quote = '"', escape = '"', new_line = '\\n',
                    max_line_size = {4 * text_lines.MAX_LINE}, buffer_size = {8 * text_lines.MAX_LINE},
                    hive_partitioning = false, columns = {dict.fromkeys(fields, "VARCHAR")})
            """
            columns = [
                (written, RawColumn(cells.cleaned(f))) for written, f in zip(header, fields, strict=True)
            ]
            raw.parts.append(part_of(file.name, relation, columns, source.line))
        with copies[header].open("w" if is_new else "a", encoding="utf-8", newline="") as copy:
            source.copy_to(copy)
        if source.fillers.count and len(raw.notes) < _NAMED:
            text = (
                f"{file.name}: the last {source.fillers.count:,} row(s) hold only blanks and fill values, and are read "
                "like any others. If they are nobody's, remove them."
            )
            raw.notes.append(Note(text, serious=True))
        if book and len(raw.notes) < _NAMED:
            raw.notes += _uncalculated(file, book.uncalculated(layout.sheet))
        raw.totals += source.totals.total()
        raw.total_labels += [source.totals[source.last_total[1]]] if source.last_total else []
    if raw.totals and layout.totals:
        text = (
            f"{raw.totals:,} row(s) of totals are left out. If they are real rows, set layout.totals = false."
        )
        raw.notes.append(Note(f"{origin.name}: {text}"))
    return raw


def _uncalculated(file: Path, columns: list[str]) -> list[Note]:
    text = (
        f"{file.name}: formulas in column {', '.join(columns[:_NAMED])} were never calculated, and are read as "
        "missing or 0. Open the workbook in a spreadsheet, and save it."
    )
    return [Note(text, serious=True)] if columns else []


def _twins(files: Sequence[Path]) -> list[Note]:
    """A copy of a file doubles its rows, which halves the protection of anyone who was meant to have one."""
    sizes = {file: file.stat().st_size for file in files}
    alike, first = Counter(sizes.values()), dict[str, Path]()
    unpacked: dict[Path, Path] = {}
    for file, size in sizes.items():
        if (other := unpacked.setdefault(file.with_name(plain_name(file)), file)) != file:
            text = f"{other.name} and {file.name} seem to be one file, packed in two ways. If so, its rows count twice."
            return [Note(text, serious=True, stops="two of the table's files seem to be the same")]
        if alike[size] > 1 and (other := first.setdefault(content_digest(file), file)) != file:
            text = f"{other.name} and {file.name} are identical, so any rows in them count twice."
            return [Note(text, serious=True, stops="two of the table's files are identical")]
    return []
