"""The layout that is proposed for a new table: its sheet, encoding, delimiter, header and totals."""

import re
from collections.abc import Callable

from dither._internal.encodings import detect_encoding
from dither._internal.errors import InputError
from dither._internal.files.read.databases.addresses import DatabaseTable
from dither._internal.files.read.layout import (
    detect_dialect,
    detect_header,
    is_spaced,
    rows_of,
    sample,
    single_spaced,
    without_backslashes,
)
from dither._internal.files.read.origins import STATISTICAL, Frame, Origin
from dither._internal.files.read.raw_columns import Raw, lines
from dither._internal.files.read.workbooks import Workbook
from dither._internal.notes import Note
from dither._internal.spec import Layout, folded

_BINARY = re.compile("[\0-\x08]")
_CODEBOOK_NAME = re.compile(r"(variable|field|column)s?([ _]?names?)?", re.IGNORECASE)


def proposed_layout(origin: Origin, given: Layout, id_column: str | None, notes: list[Note]) -> Layout:
    """The settings that apply to this format. Those in `model_fields_set` are written to the project file."""
    if isinstance(origin, DatabaseTable):
        return Layout(table=origin.table, schema=origin.schema)
    if isinstance(origin, Frame) or origin.format in ("parquet", "arrow"):
        return Layout()
    if origin.format in STATISTICAL:
        return Layout(**given.model_dump(include={"encoding"}, exclude_unset=True))
    first, stated = origin.found[0], given.model_dump(exclude_unset=True)
    if origin.format == "workbook":
        book = Workbook(first)
        settings = {key: stated[key] for key in stated.keys() & {"skip"}}
        if given.sheet is not None:
            settings["sheet"] = book.find(given.sheet)
        elif len(book.sheets) > 1:
            sheet = max(book.sheets, key=lambda each: _likeness_to_a_table(book, each, id_column))
            settings["sheet"], others = sheet, ", ".join(repr(each) for each in book.sheets if each != sheet)
            notes.append(Note(f"the sheet {sheet!r} is read. --sheet chooses another of {others}."))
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
        if "delimiter" not in settings and ".csv" not in first.name.lower() and is_spaced(head[given.skip :]):
            settings["delimiter"] = " "
        if settings.get("delimiter") == " ":
            head = list(map(single_spaced, head))
        settings["delimiter"], backslashes = detect_dialect(head[given.skip :], settings.get("delimiter"))
        if backslashes:
            settings["backslashes"], head = True, list(map(without_backslashes, head))
    layout, doubtful = detect_header(head, Layout(**settings), id_column, first.name)
    if doubtful and layout.subnames:
        text = (
            f"the names are taken from line {layout.skip + 1} and the next together, but that one could be someone's "
            f"row, and names are public. If it is, give each column a name of its own on line {layout.skip + 1}."
        )
        notes.append(Note(text, serious=True, stops=f"the second row of {first.name} may be someone's"))
    elif doubtful:
        text = (
            f"line {layout.skip + 1} is taken as the header, but it could be someone's row, and names are "
            f"public. If it is the header, give --skip {layout.skip}. If not, add one, or "
            "give the --skip of the right line."
        )
        notes.append(Note(text, serious=True, stops=f"{first.name} may have no header"))
    elif "skip" not in settings and any(line.strip() for line in head[: layout.skip]):
        notes.append(Note(f"line {layout.skip + 1} is taken as the header. If it is another, give --skip."))
    if layout.units:
        notes.append(
            Note(f"{layout.units} row(s) below the header hold no figures, and are left out as units.")
        )
    return layout


def _likeness_to_a_table(book: Workbook, sheet: str, id_column: str | None) -> tuple[bool, ...]:
    """A cover sheet lacks the unit's column, is mostly single cells, or is short. A codebook lists variables."""
    rows = list(rows_of(sample(book.lines(sheet)), ","))
    full = [row for row in rows if row.filled > 1]
    unit = folded(id_column or "\0")
    has_unit = any(unit in map(folded, row.cells) for row in full)
    is_headed = any(unit in map(folded, row.cells) for row in full[:1])
    is_table = len(rows) > 1 and (is_headed or 2 * len(full) > len(rows))
    is_codebook = bool(full) and any(map(_CODEBOOK_NAME.fullmatch, full[0].cells[:1]))
    return not is_codebook, has_unit, is_table, len(rows) > 1


def with_totals(opened: Callable[[Layout], Raw], layout: Layout, notes: list[Note]) -> tuple[Layout, Raw]:
    """Rows called Total are totals if a file ends in one, and a value like any other if it also comes earlier."""
    summed = layout.model_copy(update={"totals": True})
    raw = opened(summed)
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
    return layout, opened(layout)
