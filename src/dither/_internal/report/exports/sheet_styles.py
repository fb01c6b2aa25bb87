"""How a workbook looks, on a screen and on paper."""

from typing import Any

from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from dither._internal.pages.text import short_line
from dither._internal.report.exports import reliability
from dither._internal.report.exports.codebook import Codebook

Style = dict[str, Any]

# The colours of the label's page.
INK, SOFT, LINE, WASH, OWN = "#1b2330", "#566072", "#d8dce3", "#f3f5f8", "#14635b"
FONT = "Arial"
HEADER: Style = {"bold": True, "font_color": "#ffffff", "bg_color": OWN, "valign": "vcenter"}
RULED: Style = {"bottom": 1, "bottom_color": LINE}

_AMBER: Style = {"bg_color": "#fff2cc", "font_color": "#6b4e00"}
_RED: Style = {"bg_color": "#fbe0dc", "font_color": "#8c1d18"}
_A4 = 9
_UPRIGHT, _SIDEWAYS = 110, 220  # the most characters that can be shrunk to a page's width and still be read


def flag_style(flag: str | None) -> Style:
    """The flag's own word says the same, for a reader who has no colour."""
    if flag in (None, reliability.SPANS_ZERO, reliability.NO_FIGURE):
        return {}
    return _AMBER if flag == reliability.CAUTION else _RED


class Formats:
    """A workbook's formats, each made once."""

    def __init__(self, book: Workbook) -> None:
        self._book = book
        self._made: dict[frozenset[tuple[str, Any]], Format] = {}

    def of(self, style: Style) -> Format:
        key = frozenset(style.items())
        if key not in self._made:
            usual = {"font_name": FONT, "font_size": 10, "font_color": INK, "valign": "vcenter"}
            self._made[key] = self._book.add_format(usual | style)
        return self._made[key]


def set_up_pages(
    sheet: Worksheet, codebook: Codebook, width: float, heading: str = "", key: str = ""
) -> None:
    """`width` is that of all the columns. Each page has the `heading` above, and the `key` and its source below."""
    sheet.hide_gridlines(2)
    sheet.set_paper(_A4)
    sheet.set_margins(left=0.6, right=0.6, top=1 if heading else 0.7, bottom=0.9)
    if width > _UPRIGHT:
        sheet.set_landscape()
    if width <= _SIDEWAYS:
        sheet.fit_to_pages(1, 0)
    source = "NOT PRIVATE" if codebook.warning else codebook.edition
    sheet.set_header(f'&L&"{FONT},Bold"&10 {_in_margin(heading, 110)}', {"margin": 0.5})
    small = f'&"{FONT},Regular"&8 '
    sheet.set_footer(f"&L{small}{key}\n {_in_margin(source, 50)}&R{small}Page &P of &N", {"margin": 0.4})


def _in_margin(text: str, most: int) -> str:
    """An ampersand starts a code there, unless it is doubled. A header or footer holds 255 characters in all."""
    return short_line(text, most).replace("&", "&&")
