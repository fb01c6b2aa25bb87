"""A sheet of an .xlsx workbook as lines of CSV, so that it is read like any other delimited table."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from dither._internal.errors import InputError
from dither._internal.files.read.text_lines import MAX_LINE
from dither._internal.spec import find_name

MAX_CELLS = 20_000_000
MAX_UNPACKED = 1_000_000_000  # bytes

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError, EOFError):
        raise InputError(
            f"{path.name} is damaged, has a password, or is not an .xlsx workbook. Save it again as .xlsx or CSV."
        ) from None


def _extents(path: Path) -> dict[str, int]:
    """How many cells each sheet spans. Calamine allocates them all, so one far-off cell could exhaust memory."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise InputError(
                f"{path.name} unpacks to over {MAX_UNPACKED:,} bytes, the limit. Save it as CSV."
            )
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        members = {link.get("Id"): "xl/" + link.attrib["Target"].removeprefix("/xl/") for link in links}
        extents = {}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            letters, rows, rest = {b""}, 0, b""
            with archive.open(members[link]) as xml:
                while block := xml.read(1 << 20):
                    if found := _FILLED_CELL.findall(rest + block):
                        letters.update(column for column, _ in found)
                        rows = max(rows, *(int(row[:12]) for _, row in found))
                    rest = block[-500:]
            columns = max(sum((c - 64) * 26**i for i, c in enumerate(name[:-9:-1])) for name in letters)
            extents[sheet.attrib["name"]] = rows * columns
    return extents


class Workbook:
    def __init__(self, path: Path) -> None:
        self._path = path
        with _refusing_damage(path):
            self._extents = _extents(path)
            with CalamineWorkbook.from_path(path) as book:
                usual = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
                shown = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == usual]
        self.sheets = [name for name in shown if self._extents.get(name)] or shown[:1]  # those with data

    def find(self, sheet: str | None) -> str:
        if sheet is not None:
            return find_name(sheet, self._extents, "sheet", self._path.name)
        if len(self.sheets) != 1:
            raise InputError(
                f"{self._path.name} has the sheets {', '.join(map(repr, self.sheets or self._extents))}. "
                "Name one, with layout.sheet in dither.toml."
            )
        return self.sheets[0]

    def lines(self, sheet: str | None) -> Iterator[str]:
        """One item for each row of the sheet, whatever line breaks its cells hold."""
        sheet = self.find(sheet)
        if self._extents[sheet] > MAX_CELLS:
            raise InputError(
                f"The sheet {sheet!r} of {self._path.name} spans {self._extents[sheet]:,} cells; the limit is "
                f"{MAX_CELLS:,}. Clear any stray cells far from the table, or save it as CSV."
            )
        with _refusing_damage(self._path), CalamineWorkbook.from_path(self._path) as book:
            cells = book.get_sheet_by_name(sheet)
        for number, row in enumerate(cells.iter_rows() if cells.height else (), 1):
            line = io.StringIO()
            csv.writer(line, lineterminator="\n").writerow(map(_text, row))
            if line.tell() > MAX_LINE:
                raise InputError(
                    f"{self._path.name}: row {number:,} is over the limit of {MAX_LINE:,} characters."
                )
            yield line.getvalue()


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    return str(value).replace("\r\n", "\n").replace("\r", "\n")
