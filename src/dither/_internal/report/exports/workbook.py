"""A release as one workbook: its contents, a sheet for each table, and its label."""

import math
import textwrap
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from rich.cells import cell_len
from xlsxwriter.worksheet import Worksheet

from dither._internal.core.release import Label
from dither._internal.files import printable
from dither._internal.files.write.names import sheet_names
from dither._internal.files.write.sheet_limits import require_fit
from dither._internal.files.write.sheets import TEXT, Cell, new_workbook, write_cell
from dither._internal.pages.text import short_line
from dither._internal.report import label as words
from dither._internal.report.exports import sheet_styles as styles
from dither._internal.report.exports.codebook import COLUMN_KEY, Codebook
from dither._internal.report.exports.sheet_styles import Formats, Style
from dither._internal.report.exports.table_sheet import add_panel, write_table_sheet

_CONTENTS, _LABEL = "Contents", "Label"
_LINE_POINTS = 13
_PARAGRAPH = 800  # characters; a row cannot be high enough for many more
_WRAPPED: Style = {"text_wrap": True, "valign": "top", "num_format": TEXT}
_LINK: Style = {"font_color": styles.OWN, "underline": 1, "bold": True}


def write_workbook(codebook: Codebook, path: Path, private: bool) -> None:
    """A lone table comes first, as that is the sheet which programs read. Bare rows get no other sheet."""
    tables, label = codebook.tables, codebook.label
    for described in tables:
        require_fit(path, described.name, described.table)
    *names, contents, label_name = sheet_names([*(each.name for each in tables), _CONTENTS, _LABEL])
    has_contents = bool(label or codebook.has_estimates or len(tables) > 1)
    order = list(names)
    if has_contents:
        order.insert(1 if len(tables) == 1 else 0, contents)
    if label:
        order.append(label_name)

    cells = sum(len(each.table) * len(each.fields) for each in tables)
    with new_workbook(path, cells, private=private) as book:
        made = {"created": datetime.fromisoformat(label.date)} if label and label.date else {}
        book.set_properties({"title": short_line(codebook.title, 200), **made})
        sheets, formats = {name: book.add_worksheet(name) for name in order}, Formats(book)
        for name, described in zip(names, tables, strict=True):
            write_table_sheet(sheets[name], formats, codebook, described)
            if has_contents:
                add_panel(sheets[name], codebook, described, _link_to(contents))
        if has_contents:
            _write_contents(_Page(sheets[contents], formats, codebook, (23, 68, 9, 10)), names, label_name)
        if label:
            _write_label(_Page(sheets[label_name], formats, codebook, (18, 89)), label)


def _link_to(sheet: str) -> str:
    return "internal:'{}'!A1".format(sheet.replace("'", "''"))


class _Page:
    """A sheet of prose, written from the top down. Not every program fits a row to its text, so this does."""

    def __init__(self, sheet: Worksheet, formats: Formats, codebook: Codebook, widths: Sequence[int]) -> None:
        self.codebook, self._sheet, self._formats = codebook, sheet, formats
        self._widths, self._columns, self._row = widths, len(widths), 0
        for x, width in enumerate(widths):
            sheet.set_column(x, x, width)
        sheet.set_tab_color(styles.OWN)
        styles.set_up_pages(sheet, codebook, sum(widths))

    def title(self, title: str) -> None:
        self._sheet.set_row(self._row, 30)
        self.line([(short_line(title, 200), {"bold": True, "font_size": 18})])
        self.line([(self.codebook.edition, {"font_color": styles.SOFT})])
        if self.codebook.warning:
            self.line([(self.codebook.warning, {"bold": True, "font_color": "#a31515"})])

    def header(self, *titles: str) -> None:
        """After an empty row. It runs the whole width."""
        self._row += 1
        self._sheet.set_row(self._row, 20)
        padded = [*titles, *[None] * (self._columns - len(titles))]
        self.line([(title, styles.HEADER | _aligned(x)) for x, title in enumerate(padded)])

    def entry(
        self,
        heading: str,
        content: str | Sequence[str],
        *more: Cell,
        style: Style | None = None,
        link: str = "",
    ) -> None:
        """A heading, with a row for each paragraph beside it. `more` cells follow the first."""
        paragraphs = [
            piece
            for paragraph in ([content] if isinstance(content, str) else content)
            for piece in textwrap.wrap(printable(paragraph.expandtabs(4)), _PARAGRAPH, break_on_hyphens=False)
        ]
        if link:  # the cell's text is written over this, and the link stays
            self._sheet.write_url(self._row, 0, _link_to(link))
        for i, paragraph in enumerate(paragraphs):
            usual = _WRAPPED | (styles.RULED if i == len(paragraphs) - 1 else {})
            first = usual | (_LINK if link else {"bold": True}) | (style or {})
            cells: list[Cell] = [None, paragraph] if i else [short_line(heading, 200), paragraph, *more]
            cells += [None] * (self._columns - len(cells))
            lines = max(map(_lines, cells, self._widths))
            self._sheet.set_row(self._row, _LINE_POINTS * lines + 4)
            self.line([(cell, usual | _aligned(x) if x else first) for x, cell in enumerate(cells)])

    def line(self, cells: Sequence[tuple[Cell, Style]]) -> None:
        for x, (cell, style) in enumerate(cells):
            write_cell(self._sheet, self._row, x, cell, self._formats.of(style))
        self._row += 1


def _aligned(column: int) -> Style:
    """After its first two columns, the contents has counts."""
    return {"align": "right", "indent": 1, "num_format": "#,##0"} if column >= 2 else {}


def _lines(cell: Cell, width: int) -> int:
    """A column's width is counted in digits. Most letters are a little narrower, and capitals are wider."""
    text = str(cell or "")
    return math.ceil((0.9 * cell_len(text) + 0.4 * sum(map(str.isupper, text))) / width)


def _write_contents(page: _Page, sheets: Sequence[str], label_sheet: str) -> None:
    codebook = page.codebook
    page.title(codebook.title)
    page.header("Table", "What it shows", "Rows", *(["Flagged"] if codebook.has_estimates else []))
    for sheet, described in zip(sheets, codebook.tables, strict=True):
        flagged = described.flag_counts.total() if described.estimates else None
        page.entry(described.name, described.title, len(described.table), flagged, link=sheet)
    if codebook.label:
        page.entry(label_sheet, f"The privacy label. {codebook.protection}", link=label_sheet)
    for described in codebook.tables:
        if labelled := [field for field in described.fields if field.labelled]:
            page.header("Column", f"Its labels, in {short_line(described.name, 60)}")
            for field in labelled:
                page.entry(field.name, [field.variable_label, field.value_labels_text])
    if codebook.has_estimates:
        page.header("Column", "What it holds, beside the figure NAME")
        for name, meaning in COLUMN_KEY:
            page.entry(name, meaning)
        page.header("Flag", "Key to the flags")
        for flag, meaning in codebook.flag_key.items():
            page.entry(flag, meaning, style=styles.flag_style(flag))
    if codebook.notes or any(described.notes for described in codebook.tables):
        page.header("Notes")
        page.entry("All tables" if len(codebook.tables) > 1 else codebook.tables[0].name, codebook.notes)
        for described in codebook.tables:
            page.entry(described.name, described.notes)


def _write_label(page: _Page, label: Label) -> None:
    page.title("Privacy label")
    parts: dict[str, words.Fields] = {
        "The promise": words.plain_fields(label),
        "Summary": words.summary_fields(label),
        "Details": [*words.detail_fields(label), ("Request", label.request.splitlines())],
    }
    for title, fields in parts.items():
        page.header(title)
        for heading, content in fields:
            page.entry(heading, content)
