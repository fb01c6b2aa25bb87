"""A table's sheet. Its cells hold the header and the rows alone, so that any program reads the table back."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.cells import cell_len
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from dither._internal.files import Column, Table
from dither._internal.files.write.sheets import TEXT, sheet_cells, write_cell
from dither._internal.pages.text import one_line, short_line
from dither._internal.report.exports import sheet_styles as styles
from dither._internal.report.exports.codebook import Codebook, Described, Field
from dither._internal.report.exports.reliability import FLAGS
from dither._internal.report.exports.sheet_styles import Formats, Style
from dither._internal.spec import NUMERIC

_WIDEST = 50  # characters, of a column
_MOST_FROZEN = 60  # characters of keys; more would leave little of a window to scroll
_MOST_PLACES = 10
_PANEL_PIXELS, _PANEL_CHARACTERS, _LINE_PIXELS = 400, 58, 16
_PRINTED_KEY = "Intervals are 95%. An empty end is open. Flags are explained with the contents."


@dataclass(frozen=True)
class _SheetColumn:
    cells: list[Any]
    header: Format
    formats: dict[str | None, Format]  # by flag
    flags: list[str | None] | None  # of each row, if they colour this column
    width: float


def write_table_sheet(sheet: Worksheet, formats: Formats, codebook: Codebook, described: Described) -> None:
    table = described.table
    columns = [_sheet_column(formats, described, field) for field in described.fields]
    sheet.set_row(0, 22)
    for x, (name, column) in enumerate(zip(table.names, columns, strict=True)):
        sheet.set_column(x, x, column.width)
        write_cell(sheet, 0, x, name, column.header)
    for y in range(len(table)):
        for x, column in enumerate(columns):
            flag = column.flags[y] if column.flags else None
            write_cell(sheet, y + 1, x, column.cells[y], column.formats[flag])

    keys = table.names.index(described.estimates[0]) if described.estimates else 0
    keys = keys if sum(column.width for column in columns[:keys]) <= _MOST_FROZEN else 0
    sheet.freeze_panes(1, keys)
    sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
    sheet.print_area(0, 0, len(table), len(columns) - 1)
    sheet.repeat_rows(0)
    if keys:
        sheet.repeat_columns(0, keys - 1)
    width, heading = sum(column.width for column in columns), f"{described.name}: {described.title}"
    styles.set_up_pages(sheet, codebook, width, heading, _PRINTED_KEY if described.estimates else "")


def add_panel(sheet: Worksheet, codebook: Codebook, described: Described, link: str) -> None:
    """The title, key and notes float beside the table, where they are in no cell. A click follows the `link`."""
    paragraphs = [codebook.warning, described.title]
    paragraphs += [f"{flag}: {meaning}" for flag, meaning in FLAGS.items() if flag in described.flag_counts]
    paragraphs += [*described.notes, "Click here for the contents, the key and further notes."]
    shown = [short_line(paragraph, 600) for paragraph in paragraphs if paragraph][:20]
    lines = sum(len(textwrap.wrap(paragraph, _PANEL_CHARACTERS)) + 1 for paragraph in shown)
    options = {
        "x_offset": 24,
        "y_offset": 4,
        "width": _PANEL_PIXELS,
        "height": _LINE_PIXELS * lines + 8,
        "font": {"name": styles.FONT, "size": 9, "color": styles.INK},
        "fill": {"color": styles.WASH},
        "line": {"color": styles.LINE},
        "url": link,
        "description": "The table's title, key and notes",
    }
    sheet.insert_textbox(1, len(described.fields), "\n\n".join(shown), options)


def _sheet_column(formats: Formats, described: Described, field: Field) -> _SheetColumn:
    table, column = described.table, described.table[field.name]
    cells, number_format = sheet_cells(column, field.type)
    longest = _longest(cells, number_format)
    if field.role != "plain" and field.type in NUMERIC and number_format != TEXT:
        places = _places(table, described.beside(field.of, "margin")) if field.type == "number" else 0
        number_format, longest = ("General", 11) if places is None else _figure_format(column, places)
    aligned = {"align": "right" if field.type in NUMERIC and field.role != "plain" else "left", "indent": 1}
    if field.role == "plain" and field.type in NUMERIC and not _is_key(described, field):
        aligned["align"] = "right"
    style: Style = styles.RULED | aligned | {"num_format": number_format}
    if field.role == "estimate":
        style |= {"bold": True}
    elif field.role != "plain":
        style |= {"font_color": styles.SOFT}
    coloured = field.role in ("estimate", "flag")
    return _SheetColumn(
        cells,
        formats.of(styles.HEADER | aligned | {"num_format": TEXT}),
        {flag: formats.of(style | styles.flag_style(flag)) for flag in (None, *(FLAGS if coloured else ()))},
        table[described.beside(field.of, "flag")].tolist() if coloured else None,
        min(1.1 * max(longest, cell_len(one_line(field.name)), 6) + 3, _WIDEST),
    )


def _is_key(described: Described, field: Field) -> bool:
    """Whether it stands before the first estimate, and so names the rows."""
    names = described.table.names
    return bool(described.estimates) and names.index(field.name) < names.index(described.estimates[0])


def _longest(cells: Sequence[Any], number_format: str) -> int:
    if number_format == "General":
        return 11  # a spreadsheet shows no more of a number
    if number_format.startswith("yyyy"):
        return len(number_format)
    return max((cell_len(str(cell)[:_WIDEST]) for cell in set(cells) - {None}), default=0)


def _places(table: Table, margin: str) -> int | None:
    """Enough decimals for two digits of the smaller margins. The cells keep all their digits.

    None if no one number of them suits all rows, as with the weights of a regression.
    """
    margins = table[margin].compressed()
    if not (margins := margins[margins > 0]).size:
        return 3
    places = max(1 - math.floor(math.log10(np.quantile(margins, 0.25))), 0)
    return places if margins.min() >= 10.0**-places else None


def _figure_format(column: Column, places: int) -> tuple[str, int]:
    """With the length of the longest figure."""
    sizes = np.abs(column.compressed().astype(float))
    largest = sizes[np.isfinite(sizes)].max(initial=0)
    if places > _MOST_PLACES or largest >= 1e15:
        return "0.000E+00", 11
    return f"#,##0.{'0' * places}" if places else "#,##0", len(f"{-largest:,.{places}f}")
