"""Survey weights, as every kind of release names and describes them.

A row counts for its weight. A row whose weight is missing, zero or negative counts for nothing.
"""

from collections.abc import Iterable

from dither._internal.errors import InputError
from dither._internal.spec.columns import NUMERIC
from dither._internal.spec.project import ProjectSpec
from dither._internal.spec.section import find_name

_BEFORE, _AFTER = "Rows count for their weight in ", ", and those without a positive weight are left out."


def weight_column(spec: ProjectSpec, table: str, name: str) -> str:
    """The column of this table that the user means, if it can hold weights."""
    declared = spec.tables[table]
    found = find_name(name, declared.columns, "column", table)
    column = declared.columns[found]
    if found == declared.id_column:
        raise InputError(f"{found} says whose each row is, so it cannot be a weight. Name another column.")
    if column.type not in NUMERIC:
        raise InputError(
            f"A weight is a number, and {found} is {column.type}. Name another column, or set its type in dither.toml."
        )
    if column.bounds and column.bounds[1] <= 0:
        raise InputError(f"The bounds of {found} allow no weight above 0. Mend them in dither.toml.")
    return found


def weight_note(column: str) -> str:
    return (
        f"{_BEFORE}{column}{_AFTER} Intervals do not cover the survey's own sampling error. The guarantee takes each "
        "weight as a fixed part of its row, even if it was calibrated on the whole sample."
    )


def noted_weight(notes: Iterable[str]) -> str | None:
    """The column that a label's notes name as the weight, if they do."""
    named = (note.removeprefix(_BEFORE).partition(_AFTER)[0] for note in notes if note.startswith(_BEFORE))
    return next(named, None)
