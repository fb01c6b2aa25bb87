"""A value on which rows pile up in one table and not in the other."""

from collections.abc import Iterator

import numpy as np

from dither._internal.evaluate.column_values import ColumnValues
from dither._internal.evaluate.findings import CHANCE, Finding, beyond_chance, graded, percent

_TIMES = 3  # as common in one table as in the other
_LEAST, _CARE = 0.02, 0.05  # of the rows


def piles(column: ColumnValues) -> Iterator[Finding]:
    """A category that is lost or invented has a check of its own."""
    if column.is_identifier or not column.real_values:
        return
    ours, theirs = column.real_shares[:-1], column.made_shares[:-1]
    gained = (theirs >= _TIMES * ours) & (column.is_real | (not column.is_categorical))
    lost = (ours >= _TIMES * theirs) & ((theirs > 0) | (not column.is_categorical))
    for marks, is_gained in ((gained, True), (lost, False)):
        gaps = np.where(marks, np.abs(theirs - ours), 0)
        value = int(gaps.argmax())
        if gaps[value] >= _LEAST and _is_beyond_chance(column, value, is_gained):
            name, what = column.name, column.shown(value)
            message = (
                f"{name} piles up on {what}: {percent(theirs[value])} of the copy's rows have it, against "
                f"{percent(ours[value])} of real ones."
                if is_gained
                else f"{name} is {what} in {percent(ours[value])} of real rows, but in "
                f"{percent(theirs[value])} of the copy's."
            )
            # A common value that thins out is mostly a matter of shape.
            level = graded(gaps[value], _CARE if is_gained else 2 * _CARE)
            yield Finding(level, "pile", [name], float(gaps[value]), message)
            return


def _is_beyond_chance(column: ColumnValues, value: int, is_gained: bool) -> bool:
    real, made, chance = column.real, column.made, CHANCE * _LEAST
    ours, theirs = real.units_among(column.real_codes == value), made.units_among(column.made_codes == value)
    if is_gained:
        return beyond_chance(real, made, ours, theirs, chance)
    return beyond_chance(made, real, theirs, ours, chance)
