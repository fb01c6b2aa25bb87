"""Plain text for the terminal."""

import math
import shutil
import textwrap
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from rich.cells import cell_len

from dither._internal.files import Table, printable
from dither._internal.spec import NUMERIC

_MARGIN = 15


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def short_line(text: str, most: int) -> str:
    text = one_line(text)
    return text if len(text) <= most else text[: most - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def steward_note(message: str, serious: bool) -> str:
    return f"{'Warning' if serious else 'Note'} (steward only, not private): {message}"


def fields(pairs: Iterable[tuple[str, str | Sequence[str]]]) -> str:
    """Headings down the left, and wrapped paragraphs beside them."""
    width = max(60, min(shutil.get_terminal_size((110, 24)).columns, 110))
    lines = []
    for heading, content in pairs:
        for i, paragraph in enumerate([content] if isinstance(content, str) else content):
            lines += textwrap.wrap(
                one_line(paragraph),
                width,
                initial_indent=("" if i else heading).ljust(_MARGIN),
                subsequent_indent=" " * (_MARGIN + 2 * (not isinstance(content, str))),
                break_on_hyphens=False,
            )
    return "\n".join(lines)


def grid(header: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[bool]) -> str:
    cells = [[printable(cell).replace("\n", "\\n") for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])

    def padded(cell: str, width: int, flush_right: bool) -> str:
        space = " " * (width - cell_len(cell))
        return space + cell if flush_right else cell + space

    return "\n".join("  ".join(map(padded, row, widths, right)).rstrip() for row in cells)


def table_cells(table: Table, longest: int | None = None) -> list[tuple[str, ...]]:
    """The rows as text, with cells cut to `longest` characters."""
    columns = []
    for kind, column in zip(table.types, table.columns, strict=True):
        values: list[Any] = column.tolist()
        write = partial(_number, places=_places(values)) if kind == "number" else format
        cells = ["" if value is None else write(value) for value in values]
        columns.append(
            [f"{cell[: longest - 3]}..." if longest and len(cell) > longest else cell for cell in cells]
        )
    return list(zip(*columns, strict=True))


def _places(numbers: Sequence[float | None]) -> int:
    """Numbers in a column share their decimal places: about four significant digits of a typical one."""
    sizes = sorted(abs(number) for number in numbers if number and math.isfinite(number))
    if all(size % 1 == 0 for size in sizes):
        return 0
    typical, largest = (3 - math.floor(math.log10(size)) for size in (sizes[len(sizes) // 2], sizes[-1]))
    return min(12, max(0, typical), max(4, largest))


def _number(value: float, places: int) -> str:
    """One that is too small for its column's places, as a p-value may be, gets digits of its own."""
    return format(value, ".3g" if places and 0 < abs(value) < 10 ** (1 - places) else f".{places}f")


def table_text(table: Table, longest: int | None = None) -> str:
    return grid(table.names, table_cells(table, longest), [kind in NUMERIC for kind in table.types])
