"""Proposing a schema for a new table. Only names, types and formats leave this module for the project file."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dither._internal.errors import InputError
from dither._internal.files.column_types import TEXT, Readings, readings, setting
from dither._internal.files.database import Connection, connect
from dither._internal.files.decoding import detect_encoding
from dither._internal.files.delimited import sample
from dither._internal.files.identifiers import looks_like_repeating_person
from dither._internal.files.layout import (
    detect_delimiter,
    detect_header,
    uses_backslashes,
    without_backslashes,
)
from dither._internal.files.locating import IMAGES, Files, Frame, Origin, readable
from dither._internal.files.raw import Note, Raw, RawColumn, lines, open_raw, reading
from dither._internal.files.reading import require_columns
from dither._internal.files.workbooks import Workbook
from dither._internal.spec import NUMERIC, ColumnSpec, Layout, folded

_FEW_ROWS = 10
_BINARY = re.compile("[\0-\x08]")


@dataclass(frozen=True)
class Proposal:
    layout: Layout
    columns: dict[str, ColumnSpec]
    notes: list[Note]


def propose_schema(
    origin: Origin,
    scratch: Path,
    given: Layout | None = None,
    id_column: str | None = None,
    owner: Literal["row", "id"] | None = None,
) -> Proposal:
    """A layout that agrees with what is `given`, and every column's type.

    `id_column` gets a type that every cell fits, so that no unit is lost. If each row is to be its own
    `owner`, or its id never repeats, the steward is warned of any column that looks like the real unit.
    """
    notes: list[Note] = []
    with reading(origin), connect(scratch, readable(origin)) as connection:
        if isinstance(origin, Files) and origin.format in IMAGES:
            raw = open_raw(connection, origin, Layout(), scratch, "images")
            kind = raw.parts[0]["y"].stored_as or "text"
            return Proposal(
                Layout(),
                {"x": ColumnSpec(type="text", shape=raw.shape), "y": ColumnSpec(type=kind)},
                raw.notes,
            )
        layout = _layout(origin, given or Layout(), id_column, notes)
        layout, raw = _opened(connection, origin, layout, scratch, notes)
        columns = _gathered(connection, raw)
        key = next((title for title in columns if id_column and folded(title) == folded(id_column)), None)
        found = {
            title: _readings(connection, title, column, title == key) for title, column in columns.items()
        }
        kinds = {title: _settled(title, each, found.values(), layout, notes) for title, each in found.items()}
        if key:
            kinds[key] = kinds[key] if kinds[key].type == "integer" else TEXT
            notes += _rounded_ids(connection, key, columns[key])
        if owner == "row" or (owner and key and _never_repeats(connection, columns[key])):
            notes += _likelier_units(connection, columns, kinds)
        notes += _rare_keys(connection, columns) + _possibly_missing(found)
    if isinstance(origin, Files) and origin.format != "json":
        layout = layout.model_copy(update={"width": raw.parts[0].width})
    return Proposal(
        layout, kinds, [*raw.notes, *(Note(f"{origin.name}: {text}", serious) for text, serious in notes)]
    )


def _layout(origin: Origin, given: Layout, id_column: str | None, notes: list[Note]) -> Layout:
    """The settings that apply to this format. Those in `model_fields_set` are written to the project file."""
    if isinstance(origin, Frame) or origin.format == "parquet":
        return Layout()
    first, stated = origin.found[0], given.model_dump(exclude_unset=True)
    if origin.format == "workbook":
        book = Workbook(first)
        settings = {key: stated[key] for key in stated.keys() & {"skip"}}
        if given.sheet is not None:
            settings["sheet"] = book.find(given.sheet)
        elif len(book.sheets) > 1:
            settings["sheet"], others = book.sheets[0], ", ".join(map(repr, book.sheets[1:]))
            notes.append(Note(f"the sheet {book.sheets[0]!r} is read. --sheet chooses another of {others}."))
    else:
        settings = {key: value for key, value in stated.items() if key != "sheet"}
        if "encoding" not in settings:
            settings["encoding"] = next(
                (e for e in map(detect_encoding, origin.found) if e != "utf-8"), "utf-8"
            )
            if not settings["encoding"].startswith("utf"):
                notes.append(
                    Note(
                        "it is not UTF-8, and is read as Western European. For other scripts, give --encoding."
                    )
                )
        if origin.format == "json":
            return Layout(encoding=settings["encoding"])
    head = sample(lines(first, origin, Layout(**settings)))
    if head and _BINARY.search(head[0].replace(settings.get("delimiter", ","), "")):
        raise InputError(f"{first.name} is not a text file. Save it as CSV, or give --encoding.")
    if origin.format == "text":
        settings.setdefault("delimiter", detect_delimiter(head[given.skip :]))
    if origin.format == "text" and uses_backslashes(head, settings["delimiter"]):
        settings["backslashes"], head = True, list(map(without_backslashes, head))
    layout, doubtful = detect_header(head, Layout(**settings), id_column, first.name)
    if doubtful or ("skip" not in settings and any(line.strip() for line in head[: layout.skip])):
        caution = " Names are public, so check that it is not someone's row." * doubtful
        notes.append(
            Note(
                f"line {layout.skip + 1} is taken as the header.{caution} If it is another, give --skip.",
                doubtful,
            )
        )
    if layout.units:
        notes.append(
            Note(f"{layout.units} row(s) below the header hold no figures, and are left out as units.")
        )
    return layout


def _opened(
    connection: Connection, origin: Origin, layout: Layout, scratch: Path, notes: list[Note]
) -> tuple[Layout, Raw]:
    """Rows called Total are totals if a file ends in one, and a value like any other if it also comes earlier."""
    summed = layout.model_copy(update={"totals": True})
    raw = open_raw(connection, origin, summed, scratch, "raw")
    if not raw.totals:
        return layout, raw
    if set(raw.total_labels) == {1}:
        return summed, raw
    layout = layout.model_copy(update={"totals": False})
    notes.append(
        Note(
            "rows that start with Total are kept. If they are sums of other rows, set layout.totals = true.",
            True,
        )
    )
    return layout, open_raw(connection, origin, layout, scratch, "raw")


def _gathered(connection: Connection, raw: Raw) -> dict[str, RawColumn]:
    """Create the relation `gathered` of all parts. Columns with neither a name nor a value are dropped."""
    first = raw.parts[0]
    titles = [
        title
        for title, column in first.columns.items()
        if column.named
        or connection.execute(f"FROM {first.relation} WHERE {column.sql} NOTNULL LIMIT 1").fetchone()
    ]
    selects = []
    for part in raw.parts:
        require_columns(part, titles, first.width, first.file)
        selects.append(
            f"SELECT {', '.join(f'{part[title].sql} AS c{i}' for i, title in enumerate(titles))} FROM {part.relation}"
        )
    kind = "VIEW" if all(column.stored_as for column in first.columns.values()) else "TABLE"
    connection.execute(f"CREATE {kind} gathered AS {' UNION ALL '.join(selects)}")
    columns = {}
    for i, title in enumerate(titles):
        stored = {part[title].stored_as for part in raw.parts}
        common = stored.pop() if len(stored) == 1 else "number" if stored == set(NUMERIC) else None
        columns[title] = RawColumn(f"c{i}", common, rows=first[title].rows)
    return columns


def _readings(connection: Connection, title: str, column: RawColumn, is_id: bool) -> Readings:
    if column.stored_as:
        return Readings([ColumnSpec(type=column.stored_as)])
    return readings(connection, title, f"SELECT {column.text} FROM gathered", is_id)


def _convention(kind: ColumnSpec) -> str:
    return kind.decimal if kind.type in NUMERIC else (kind.format or "")[:3]


def _settled(
    title: str, own: Readings, all_columns: Collection[Readings], layout: Layout, notes: list[Note]
) -> ColumnSpec:
    """A column that can be read in two ways follows the file's other columns, and is otherwise left as text."""
    notes += map(Note, own.notes)
    if len(own.kinds) == 1:
        return own.kinds[0]
    shown = {_convention(other.kinds[0]) for other in all_columns if other.shows_convention}
    usual, rival = own.kinds
    if len(agreeing := [kind for kind in own.kinds if _convention(kind) in shown]) == 1:
        return agreeing[0]
    if usual.type == "number" and layout.delimiter == ",":
        return usual  # 1.234, in a file whose commas cannot be decimal ones
    cause = (
        "a day and a month can swap" if usual.format else "a mark can be a decimal or a thousands separator"
    )
    if (usual.type == "integer" and layout.delimiter == ",") or (
        usual.type == "number" and layout.delimiter != ";"
    ):
        taken = "thousands" if usual.type == "integer" else "decimals"
        notes.append(Note(f"in {title!r}, {cause}. It is read as {taken}; if not, set {setting(rival)}."))
        return usual
    options = f"{setting(usual)} or {setting(rival)}"
    notes.append(Note(f"{title!r} is left as text, as {cause}. In dither.toml, set it to {options}."))
    return TEXT


def _rounded_ids(connection: Connection, title: str, column: RawColumn) -> list[Note]:
    rounded = rf"regexp_full_match({column.text}, '\d\.\d{{1,5}}E\+\d\d')"
    (count,) = connection.execute(f"SELECT count_if({rounded}) FROM gathered").fetchall()[0]
    text = (
        f"a spreadsheet has rounded {count or 0:,} ids in {title!r}, as in 1.23457E+11. Export them as text."
    )
    return [Note(text, serious=True)] if count else []


def _never_repeats(connection: Connection, column: RawColumn) -> bool:
    sql = f"SELECT count({column.sql}) = count(DISTINCT {column.sql}) FROM gathered"
    return bool(connection.execute(sql).fetchall()[0][0])


def _likelier_units(
    connection: Connection, columns: dict[str, RawColumn], kinds: dict[str, ColumnSpec]
) -> list[Note]:
    advice = (
        "If it names people, each has several rows and would be protected far less than the label says. Use"
    )
    return [
        Note(f"{why}. {advice} --unit {shlex.quote(title)} instead.", serious=True)
        for title, column in columns.items()
        if kinds[title].type in ("text", *NUMERIC)
        and (
            why := looks_like_repeating_person(
                connection, title, f"SELECT {column.sql} AS value FROM gathered"
            )
        )
    ]


def _rare_keys(connection: Connection, columns: dict[str, RawColumn]) -> list[Note]:
    (rows,) = connection.execute("SELECT count(*) FROM gathered").fetchall()[0]
    rare = [
        repr(title)
        for title, c in columns.items()
        if c.rows is not None and c.rows < min(_FEW_ROWS, rows / 2)
    ]
    text = f"very few rows have the key {', '.join(rare[:10])}. Names are public: remove any that tells of one person."
    return [Note(text)] if rare else []


def _possibly_missing(found: dict[str, Readings]) -> list[Note]:
    marks = ", ".join(sorted({f'"{mark}"' for each in found.values() for mark in each.marks}))
    titles = ", ".join(repr(title) for title, each in found.items() if each.marks)
    text = f"in {titles}, {marks} is a value like any other. If it means no value, set missing = [{marks}]."
    return [Note(text)] if marks else []
