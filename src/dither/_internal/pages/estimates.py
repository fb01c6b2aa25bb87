"""An answer for a reader: each estimate beside its interval, in no more digits than its noise supports."""

import math
import shutil
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from statistics import median_low
from typing import NamedTuple

from rich.cells import cell_len

from dither._internal.core.release import Answer
from dither._internal.pages.text import grid, table_cells
from dither._internal.spec import NUMERIC

_HEADING = "(95% interval)"
_DIGITS = Context(prec=700)  # enough for any float, at any place
_LARGEST, _FINEST = 1e21, -12  # past this size or this place, a number is written with an exponent


@dataclass(frozen=True)
class ShownColumn:
    name: str
    cells: list[str]
    numeric: bool
    intervals: list[str] | None = None  # if it is an estimate


class _Estimate(NamedTuple):
    value: float | None
    low: float | None  # None where that end is open
    high: float | None

    @property
    def place(self) -> int | None:
        """The power of ten of its last digit: a margin shows two digits, or three if they are whole."""
        if self.value is None:
            return None
        ends = [end for end in (self.low, self.high) if end is not None]
        sides = sorted(side for end in ends if 0 < (side := abs(end - self.value)) < math.inf)
        if sides:
            margin = max(sides[0], sides[-1] / 10)
        elif len(ends) == 2:  # it is exact
            margin = abs(self.value) / 1e4 or 10
        else:
            margin = abs(self.value) / 10 or 10
        place = math.floor(math.log10(margin)) - 1
        return place - 1 if place > 0 else place

    def written(self, place: int) -> tuple[str, str]:
        """Its ends are rounded outwards."""
        if self.value is None:
            return "", ""
        low = None if self.low is None else _rounded(self.low, place, ROUND_FLOOR)
        high = None if self.high is None else _rounded(self.high, place, ROUND_CEILING)
        return _rounded(self.value, place, ROUND_HALF_EVEN), f"({_span(low, high)})"


def _span(low: str | None, high: str | None) -> str:
    if low and high:
        return f"{low} to {high}"
    return f"at least {low}" if low else f"at most {high}" if high else "could be anything"


def _rounded(number: float, place: int, rounding: str) -> str:
    found = Decimal(repr(number)).quantize(Decimal(1).scaleb(place), rounding, _DIGITS)
    return format(found, "zg" if abs(number) >= _LARGEST or place < _FINEST else "z,f") if found else "0"


def _estimates(answer: Answer, name: str) -> ShownColumn:
    table = answer.with_intervals.select([name, f"{name}_low", f"{name}_high"])
    if table.types[0] not in NUMERIC:  # a list, a date or a timestamp
        cells = table_cells(table, None)
        spans = [f"({_span(low, high)})" if value else "" for value, low, high in cells]
        return ShownColumn(name, [value for value, _, _ in cells], False, spans)
    rows = [
        _Estimate(*(each if each is not None and math.isfinite(each) else None for each in row))
        for row in table.rows()
    ]
    places = [row.place for row in rows]
    typical = median_low([place for place in places if place is not None] or [0])
    written = []
    for row, own in zip(rows, places, strict=True):
        place = typical if own is None or abs(own - typical) <= 1 else own  # like rows get like digits
        if table.types[0] == "integer":
            place = 0 if row.low == row.high is not None else max(place, 0)
        written.append(row.written(place))
    return ShownColumn(name, [value for value, _ in written], True, [interval for _, interval in written])


def shown_columns(answer: Answer, longest: int | None = None) -> list[ShownColumn]:
    """The columns that were asked for, with cells cut to `longest` characters."""
    columns = []
    for name, kind in zip(answer.asked, answer.table(False).types, strict=True):
        if name in answer.estimated:
            columns.append(_estimates(answer, name))
        else:
            cells = [cell for (cell,) in table_cells(answer.with_intervals.select([name]), longest)]
            columns.append(ShownColumn(name, cells, kind in NUMERIC))
    return columns


def laid_out(columns: list[ShownColumn]) -> tuple[list[str], list[tuple[str, ...]], list[bool]]:
    """The header, the rows, and which columns are flush right. Intervals get columns of their own."""
    flat = []
    for column in columns:
        flat.append(column)
        if column.intervals is not None:
            flat.append(ShownColumn(_HEADING, column.intervals, False))
    rows = list(zip(*(column.cells for column in flat), strict=True))
    return [column.name for column in flat], rows, [column.numeric for column in flat]


def answer_text(answer: Answer, longest: int | None = None) -> str:
    """Estimates that do not fit the terminal go on in further tables, each with all the other columns again."""
    columns, room = shown_columns(answer, longest), shutil.get_terminal_size((110, 24)).columns

    def text(estimates: list[str]) -> str:
        return grid(*laid_out([c for c in columns if c.intervals is None or c.name in estimates]))

    blocks = [answer.estimated[:1]]
    for name in answer.estimated[1:]:
        if max(map(cell_len, text([*blocks[-1], name]).splitlines())) <= room:
            blocks[-1].append(name)
        else:
            blocks.append([name])
    return "\n\n".join(map(text, blocks))
