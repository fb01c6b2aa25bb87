"""A sheet of an .xlsx, .xls or .ods workbook as lines of CSV, so that it is read like any other delimited table."""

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
from dither._internal.files.read.formulas import uncalculated_columns
from dither._internal.files.read.text_lines import MAX_LINE
from dither._internal.spec import find_name

MAX_CELLS = 20_000_000
MAX_UNPACKED = 1_000_000_000  # bytes

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_ROWS = 1_048_576  # calamine would drop any more without a word
_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    KeyError,
    EOFError,
    ValueError,
)


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in calamine is no Exception, and its class cannot be imported.
        if not (isinstance(error, _DAMAGE) or type(error).__name__ == "PanicException"):
            raise
        with path.open("rb") as file:
            if re.match(rb"(\xef\xbb\xbf)?\s*<", file.read(100)):
                raise InputError(
                    f"{path.name} is a web page or XML, and not a workbook. Open it in a spreadsheet, and save it as "
                    ".xlsx or CSV."
                ) from None
        raise InputError(
            f"{path.name} is damaged, has a password, or is not a workbook. Save it again as .xlsx or CSV."
        ) from None


def _extents(path: Path) -> dict[str, int]:
    """How many cells each sheet spans. Calamine allocates them all, so one far-off cell could exhaust memory."""
    if path.suffix.lower() == ".xls" and not _is_zipped(path):  # its sheets cannot pass the limit
        with _opened(path) as book:
            names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
            sheets = map(book.get_sheet_by_name, names)
            return {sheet.name: sheet.height * sheet.width for sheet in sheets}
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise InputError(
                f"{path.name} unpacks to over {MAX_UNPACKED:,} bytes, the limit. Save it as CSV."
            )
        if "content.xml" not in archive.namelist():
            return _xlsx_extents(archive)
        extents = _ods_extents(archive)
    if (cells := sum(extents.values())) > MAX_CELLS:  # all its sheets are read when it is opened
        raise _too_wide(path.name, cells)
    return extents


def _xlsx_members(archive: zipfile.ZipFile) -> dict[str, str]:
    """The file that holds each sheet."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    members = {link.get("Id"): "xl/" + link.attrib["Target"].removeprefix("/xl/") for link in links}
    return {
        sheet.attrib["name"]: members[
            next((value for key, value in sheet.items() if key.endswith("}id")), None)
        ]
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    }


def _xlsx_extents(archive: zipfile.ZipFile) -> dict[str, int]:
    extents = {}
    for sheet, member in _xlsx_members(archive).items():
        letters, rows, rest = {b""}, 0, b""
        with archive.open(member) as xml:
            while block := xml.read(1 << 20):
                if found := _FILLED_CELL.findall(rest + block):
                    letters.update(column for column, _ in found)
                    rows = max(rows, *(int(row[:12]) for _, row in found))
                rest = block[-500:]
        columns = max(sum((c - 64) * 26**i for i, c in enumerate(name[:-9:-1])) for name in letters)
        extents[sheet] = rows * columns
    return extents


def _ods_extents(archive: zipfile.ZipFile) -> dict[str, int]:
    """Like rows and cells are written once, with a count. Empty ones at the ends take no room."""
    extents, row, height, width = {}, 0, 0, 0
    with archive.open("content.xml") as xml:
        for _, element in ElementTree.iterparse(xml):
            if element.tag == f"{_ODS}table-row":
                row += int(element.get(f"{_ODS}number-rows-repeated", 1))
                column = 0
                for cell in element:
                    column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                    if any(key.endswith(("value", "value-type", "formula")) for key in cell.attrib):
                        height, width = row, max(width, column)
                element.clear()
            elif element.tag == f"{_ODS}table":
                if height > _ODS_ROWS:
                    raise InputError(
                        f"A sheet of {Path(archive.filename or '').name} has {height:,} rows; the limit is "
                        f"{_ODS_ROWS:,}. Save it as CSV."
                    )
                extents[element.get(f"{_ODS}name", "")] = height * width
                row = height = width = 0
    return extents


def _too_wide(what: str, cells: int) -> InputError:
    return InputError(
        f"{what} spans {cells:,} cells; the limit is {MAX_CELLS:,}. Clear any stray cells far from the table, or "
        "save it as CSV."
    )


def _is_zipped(path: Path) -> bool:
    """From its first bytes, as a true .xls workbook can end in the zip archive of its theme."""
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _opened(path: Path) -> CalamineWorkbook:
    """By its contents, as many programs give the suffix .xls to a newer workbook."""
    if path.suffix.lower() == ".xls" and _is_zipped(path):
        with path.open("rb") as file:
            return CalamineWorkbook.from_filelike(file)
    return CalamineWorkbook.from_path(path)


class Workbook:
    def __init__(self, path: Path) -> None:
        self._path = path
        with _refusing_damage(path):
            self._extents = _extents(path)
            with _opened(path) as book:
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

    def uncalculated(self, sheet: str | None) -> list[str]:
        """The letters of the columns with formulas whose results were never worked out."""
        if not _is_zipped(self._path):
            return []
        with _refusing_damage(self._path), zipfile.ZipFile(self._path) as archive:
            if "content.xml" in archive.namelist():
                return []
            return uncalculated_columns(archive, _xlsx_members(archive)[self.find(sheet)])

    def lines(self, sheet: str | None) -> Iterator[str]:
        """One item for each row of the sheet, whatever line breaks its cells hold."""
        sheet = self.find(sheet)
        if self._extents[sheet] > MAX_CELLS:
            raise _too_wide(f"The sheet {sheet!r} of {self._path.name}", self._extents[sheet])
        with _refusing_damage(self._path), _opened(self._path) as book:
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
