"""From a table's files and its declared schema to a typed relation in DuckDB."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from dither._internal.errors import InputError
from dither._internal.files.database import Connection, quote
from dither._internal.files.read import cells
from dither._internal.files.read.origins import Frame, Origin
from dither._internal.files.read.raw_columns import Part, RawColumn, open_raw, reading
from dither._internal.files.read.text_lines import MAX_LINE
from dither._internal.notes import Note
from dither._internal.spec import NUMERIC, ColumnSpec, TableSpec, folded

_FEW = 5  # values, of which one may be the sum of the rest by chance
_ALARMING = 0.1  # a share of unreadable cells that suggests a changed format
_STRAYS = 20  # fewer unreadable cells than this suggest it only if they are most of the column

# Two more columns of a loaded table, under names that no title can have.
ROW_DIGEST = quote("\ndigest")  # a hash of all the row's declared cells, wanted or not
FIRST_MISFIT = quote("\nmisfit")  # the place, among those wanted, of its first cell that does not fit


class ColumnStats(NamedTuple):
    """What a column's cells are like. Those of parts of a table can be joined."""

    rows: int = 0
    filled: int = 0  # cells that gave a value
    misfits: int = 0
    longest: int = 0
    total: float = 0  # of its numbers, scaled down so that no sum overflows
    largest: float = -math.inf
    nonzero: int = 0

    def joined(self, other: "ColumnStats") -> "ColumnStats":
        return ColumnStats(
            self.rows + other.rows,
            self.filled + other.filled,
            self.misfits + other.misfits,
            max(self.longest, other.longest),
            self.total + other.total,
            max(self.largest, other.largest),
            self.nonzero + other.nonzero,
        )

    @property
    def has_sum(self) -> bool:
        """Whether the largest value is the sum of the rest."""
        return self.nonzero > _FEW and abs(self.total - 2 * self.largest) < 1e-6 * self.largest


def load_table(
    connection: Connection,
    origin: Origin,
    table: TableSpec,
    wanted: Collection[str],
    ids: Collection[str],
    scratch: Path,
    name: str,
) -> list[Note]:
    """Create the relation `name` with the wanted columns typed. The connection needs `readable(origin)`.

    Every wanted cell is read here, so that a damaged file is found before anything is charged. The relation
    `name`_marked has `ROW_DIGEST` and `FIRST_MISFIT` too.
    """
    notes, stats = type_table(connection, origin, table, wanted, ids, scratch, name)
    return notes + cell_notes(origin.name, table, wanted, stats)


def type_table(
    connection: Connection,
    origin: Origin,
    table: TableSpec,
    wanted: Collection[str],
    ids: Collection[str],
    scratch: Path,
    name: str,
) -> tuple[list[Note], list[ColumnStats]]:
    """`load_table`, with each wanted column's statistics not yet judged."""
    with reading(origin):
        raw = open_raw(connection, origin, table.layout, scratch, f"{name}_raw", table.columns)
        for part in raw.parts:
            require_columns(part, table.columns, table.layout.width, "dither.toml")
        rows = " UNION ALL ".join(_typed(part, table, wanted, ids) for part in raw.parts)
        in_place = not isinstance(origin, Frame) and origin.in_place
        connection.execute(f"CREATE {'VIEW' if in_place else 'TABLE'} {name}_typed AS {rows}")
        connection.execute(f"DROP TABLE IF EXISTS {name}_raw")
        for copy in scratch.glob(f"{name}_raw-*"):
            copy.unlink()
        checks = ", ".join(_checks(i, table.columns[title], title in ids) for i, title in enumerate(wanted))
        found = connection.execute(f"SELECT {checks} FROM {name}_typed").fetchall()[0]
        selected = ", ".join(f"v{i} AS {quote(title)}" for i, title in enumerate(wanted))
        misfit = " ".join(f"WHEN misfit{i} THEN {i}" for i in range(len(wanted)))
        connection.execute(
            f"""
            CREATE VIEW {name} AS SELECT {selected} FROM {name}_typed;
            CREATE VIEW {name}_marked AS
            SELECT {selected}, digest AS {ROW_DIGEST}, CASE {misfit} END AS {FIRST_MISFIT} FROM {name}_typed
            """
        )
    return raw.notes, [ColumnStats(*figures) for figures in found]


def misfit_note(name: str, title: str, kind: str, misfits: int, filled: int) -> Note:
    total = misfits + filled
    text = f"{name}: {misfits:,} of {total:,} cells of {title!r} do not fit the type {kind} and are read as missing."
    if misfits <= _ALARMING * total or (misfits < _STRAYS and misfits <= filled):
        return Note(text)
    advice = "Has its format changed? Set that in dither.toml, or list such cells there under missing."
    return Note(f"{text} {advice}", True, stops=f"the column {title!r} no longer fits its type, {kind}")


def cell_notes(
    name: str,
    table: TableSpec,
    wanted: Collection[str],
    stats: Sequence[ColumnStats],
    deferred: Collection[str] = (),
) -> list[Note]:
    """The caller judges the misfits of `deferred` columns itself, among the rows that it reads."""
    notes = []
    for title, column_stats in zip(wanted, stats, strict=True):
        if column_stats.longest > MAX_LINE:
            raise InputError(
                f"{name}: a cell of {title!r} has {column_stats.longest:,} bytes; the limit is {MAX_LINE:,}. "
                "Shorten it."
            )
        if column_stats.misfits and title not in deferred:
            notes.append(
                misfit_note(name, title, table.columns[title].type, column_stats.misfits, column_stats.filled)
            )
        if column_stats.has_sum:
            text = (
                f"one cell of {title!r} is the sum of all the others. If that is a row of totals, remove it."
            )
            notes.append(
                Note(f"{name}: {text} It would hold everybody's data.", True, "a row seems to hold totals")
            )
    return notes


def _checks(i: int, column: ColumnSpec, is_id: bool) -> str:
    """The fields of its `ColumnStats`."""
    longest, numbers = f"coalesce(max(strlen(v{i})), 0)" if column.type == "text" else "0", "0, 0, 0"
    if column.type in NUMERIC and not is_id:
        value = f"v{i}::DOUBLE * 1e-9"
        numbers = f"coalesce(sum({value}), 0), coalesce(max({value}), '-inf'), count(*) FILTER (v{i} <> 0)"
    return f"(count(*), count(v{i}), count(*) FILTER (misfit{i}), {longest}, {numbers})"


def require_columns(part: Part, expected: Iterable[str], width: int | None, source: str) -> None:
    """Refuse a part whose columns are not those that `source` has."""
    known, present = {folded(name): name for name in expected}, set(map(folded, part.columns))
    new = [name for name, column in part.columns.items() if column.named and folded(name) not in known]
    if gone := [name for key, name in known.items() if key not in present]:
        problem = f"has no column {_listed(gone)}, which {source} has" + (
            f"; it has {_listed(new)}" if new else ""
        )
        setting = "its columns and layout"
    elif width is not None and part.width > width:
        problem = f"has {part.width} columns, not the {width} that {source} has; {_listed(new)} may be new"
        setting = "layout.width"
    else:
        return
    remedy = (
        f"Export it as before, or update {setting} there" if source == "dither.toml" else "Make them alike"
    )
    raise InputError(f"{part.header} {problem}. {remedy}.")


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names[:6]) + (", ..." if len(names) > 6 else "")


def _typed(part: Part, table: TableSpec, wanted: Collection[str], ids: Collection[str]) -> str:
    """Each row's digest, each wanted column's values, and whether its cell held something that does not fit."""
    every_cell = [_hashed(part[title], spec) for title, spec in table.columns.items()]
    layers = [(f"hash(hash({', '.join(every_cell)})) AS digest", "digest", "digest", "digest")]
    # Each step is a SELECT of its own, as DuckDB would repeat an expression that is used twice.
    for i, title in enumerate(wanted):
        column, spec = RawColumn(f"r{i}", part[title].stored_as), table.columns[title]
        meant = f"{cells.looks_missing(column.text)} OR {cells.declared_missing(column.text, spec)}"
        layers.append(
            (
                f"{part[title].sql} AS r{i}",
                f"r{i}, {column.typed(spec, is_id=title in ids)} AS p{i}",
                f"r{i}, {cells.normalised(f'p{i}', spec.type)} AS v{i}",
                f"v{i}, CASE WHEN v{i} ISNULL AND r{i} NOTNULL THEN NOT ({meant}) ELSE false END AS misfit{i}",
            )
        )
    return reduce(
        lambda rows, step: f"(SELECT {', '.join(step)} FROM {rows})", zip(*layers, strict=True), part.relation
    )


def _hashed(column: RawColumn, spec: ColumnSpec) -> str:
    """What a row's digest takes of a cell.

    DuckDB hashes text eight bytes at a time, and changes at the ends of two such words can cancel. So longer text is
    also hashed when moved by four bytes, where those changes lie mid-word. MD5 would double the time of a query.
    """
    if column.stored_as not in (None, "text") and spec.type != "text":
        return column.typed(spec)
    text = f"CAST({column.sql} AS VARCHAR)"
    return f"{text}, CASE WHEN strlen({text}) > 8 THEN hash('four' || {text}) END"
