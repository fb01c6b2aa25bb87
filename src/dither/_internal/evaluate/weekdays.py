"""Weekdays, hours and days of the month that never occur in the real table."""

import calendar
from collections.abc import Iterator, Sequence

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.evaluate.column_values import FEW_VALUES, ColumnValues
from dither._internal.evaluate.findings import Finding, graded, in_words
from dither._internal.evaluate.impossible import digit_days, whole_numbers
from dither._internal.spec import TEMPORAL

_DAY, _HOUR = 86400, 3600
_THURSDAY = 3  # 1 January 1970


def calendar_faults(column: ColumnValues) -> Iterator[Finding]:
    if column.real_values <= FEW_VALUES:  # any new value is then an invented one
        return
    days: Indices
    if column.kind in TEMPORAL:
        days = (column.numbers // _DAY).astype(np.int64)
    elif (numbers := whole_numbers(column)) is not None and digit_days(numbers[column.is_real])[0].all():
        days = digit_days(numbers)[1]
    else:
        return
    if np.unique(days[column.is_real]).size > FEW_VALUES:
        yield from _never(column, (days + _THURSDAY) % 7, "on a", list(calendar.day_name))
        dates = days.astype("datetime64[D]")
        day = (dates - dates.astype("datetime64[M]")).astype(np.int64)
        if np.unique(day[column.is_real]).size <= 4:  # such as the first or the last of each month
            yield from _never(column, day, "on a day of the month such as", [str(d + 1) for d in range(31)])
    hours = (column.numbers // _HOUR % 24).astype(np.int64) if column.kind == "timestamp" else None
    if hours is not None and hours[column.is_real].any():
        yield from _never(column, hours, "in the hour from", [f"{hour:02}:00" for hour in range(24)])


def _never(column: ColumnValues, parts: Indices, lead: str, names: Sequence[str]) -> Iterator[Finding]:
    marks = ~np.isin(parts, parts[column.is_real])
    if column.unusual(marks):
        which = in_words([names[part] for part in np.unique(parts[marks])], "or")
        message = (
            f"{column.name} falls {lead} {which} in {column.where(marks)}. It never does in the real table."
        )
        yield Finding(
            graded(column.share(marks), 0.01), "calendar", [column.name], column.share(marks), message
        )
