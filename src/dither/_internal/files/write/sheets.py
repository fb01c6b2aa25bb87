"""Workbooks in which each cell holds what the table held. Import this late: it brings in XlsxWriter."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from dither._internal.atomic import replacing
from dither._internal.files.table import Column, json_cells
from dither._internal.spec import ColumnType

Cell = str | bool | int | float | None
TEXT = "@"  # the number format under which a cell stays text when someone edits it

_IN_MEMORY = 1_000_000  # cells; a larger workbook goes to disk row by row
_DIGITS = 15  # that a spreadsheet keeps of a number
_LARGEST = 9.99e307
_DAY_ZERO = np.datetime64("1899-12-30")
# Before March 1900, spreadsheets disagree by a day or have no dates at all.
_FIRST_DAY, _END_OF_DAYS = np.datetime64("1900-03-01"), np.datetime64("10000-01-01")
# The file writes a control character as _x000D_, and XlsxWriter guards text that looks like that. It misses the
# places where such text runs into another escape.
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]")
_ESCAPES_OVERLAP = re.compile(rf"_x[0-9A-Fa-f]{{4}}(_x[0-9A-Fa-f]{{4}}_|{_CONTROL.pattern})")


@contextmanager
def new_workbook(path: Path, cells: int, *, private: bool = False) -> Iterator[Workbook]:
    """A workbook of about so many cells, which appears whole or not at all. Write each sheet from the top down."""
    with replacing(path, private=private) as draft, tempfile.TemporaryDirectory(prefix="dither-") as parts:
        book = Workbook(draft, {"constant_memory": cells > _IN_MEMORY, "tmpdir": parts, "use_zip64": True})
        yield book
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError, which `replacing` explains


def write_cell(sheet: Worksheet, row: int, column: int, cell: Cell, style: Format) -> None:
    """Text is never taken for a formula, a number or a link."""
    if cell is None:
        sheet.write_blank(row, column, None, style)
    elif isinstance(cell, bool):
        sheet.write_boolean(row, column, cell, style)
    elif not isinstance(cell, str):
        sheet.write_number(row, column, cell, style)
    elif _ESCAPES_OVERLAP.search(cell):
        sheet.write_rich_string(row, column, *(part for run in _runs(cell) for part in (style, run)), style)
    else:
        sheet.write_string(row, column, cell, style)


def _runs(text: str) -> list[str]:
    """Pieces of which none holds an escape. They cannot hold control characters, so those are spelled out."""
    return re.split("(?<=_)(?=x)", _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text))


def sheet_cells(column: Column, kind: ColumnType) -> tuple[list[Any], str]:
    """The cells and their number format. A column with values that a sheet would change is written as text."""
    present = column.compressed()
    if kind == "text":
        return column.tolist(), TEXT
    if kind == "boolean":
        return column.tolist(), '"TRUE";"TRUE";"FALSE"'  # or LibreOffice would show 1 and 0
    if kind == "number":
        return [x if x is None or abs(x) < _LARGEST else repr(x) for x in column.tolist()], "General"
    if kind == "integer":
        if ((present > -(10**_DIGITS)) & (present < 10**_DIGITS)).all():
            return column.tolist(), "0"
        return [None if x is None else str(x) for x in column.tolist()], TEXT
    in_range = (present >= _FIRST_DAY) & (present < _END_OF_DAYS)
    if not (in_range & (present == present.astype("datetime64[ms]"))).all():
        return json_cells(column), TEXT
    days = np.ma.MaskedArray((column.data - _DAY_ZERO) / np.timedelta64(1, "D"), column.mask)
    if kind == "date":
        return days.tolist(), "yyyy-mm-dd"
    whole_seconds = (present == present.astype("datetime64[s]")).all()
    return days.tolist(), "yyyy-mm-dd hh:mm:ss" if whole_seconds else "yyyy-mm-dd hh:mm:ss.000"
