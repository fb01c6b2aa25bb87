"""What a custom plan returns, as a table."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np

from dither._internal.errors import InputError
from dither._internal.files import Column, Table, column_of
from dither._internal.spec import ColumnType

# In the order tried, with what stands under a missing cell.
_TYPES: dict[ColumnType, tuple[tuple[type, ...], Any]] = {
    "text": ((str,), ""),
    "boolean": ((bool,), False),
    "integer": ((int,), 0),
    "number": ((int, float), 0.0),
    "timestamp": ((datetime,), datetime.min),
    "date": ((date,), date.min),
}
_SHAPES = "Return a dictionary of values, a dictionary of lists of one length, or a list of dictionaries."


def table_of(result: Any) -> Table:
    if isinstance(result, list) and all(isinstance(row, Mapping) for row in result):
        names = dict.fromkeys(name for row in result for name in row) or ["result"]
        result = {name: [row.get(name) for row in result] for name in names}
    if not isinstance(result, Mapping) or not result:
        raise InputError(f"The result is not a table. {_SHAPES}")
    listed = {
        name: list(cells) for name, cells in result.items() if isinstance(cells, list | tuple | np.ndarray)
    }
    lengths = {len(cells) for cells in listed.values()} or {1}
    names_differ = len({str(name).casefold() for name in result}) == len(result)
    if len(lengths) > 1 or not names_differ or "" in result:
        raise InputError(f"The result's columns need one length, and each a name of its own. {_SHAPES}")
    (rows,) = lengths
    typed = [_column(name, listed.get(name, [value] * rows)) for name, value in result.items()]
    return Table(
        tuple(map(str, result)), tuple(kind for kind, _ in typed), tuple(cells for _, cells in typed)
    )


def _column(name: str, given: Sequence[Any]) -> tuple[ColumnType, Column]:
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in given]
    cells = [float(cell) if isinstance(cell, int) and abs(cell) >= 2**63 else cell for cell in cells]
    for kind, (classes, blank) in _TYPES.items():
        if all(cell is None or isinstance(cell, classes) for cell in cells):
            return kind, column_of(
                [blank if c is None else c for c in cells], kind, [c is None for c in cells]
            )
    raise InputError(
        f"The result's column {name!r} must hold only text, numbers, booleans or dates. "
        "A statistic of a table becomes a number by going through meter.run."
    )
