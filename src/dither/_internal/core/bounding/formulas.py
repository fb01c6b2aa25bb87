"""Columns that are worked out from others, such as the weekday of a date.

Privacy. Each formula gives a row's result from that row's own values and from public settings, and raises no error.
So a unit's rows still follow from its own rows alone, and the result can be measured like any other column.

Values are doubles, as in `Records`, and a missing one is NaN.
"""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats

Operation = Literal["sum", "product", "hundreds", "remainder"]

DAY = 86_400
LEAP_YEAR = 2000  # stands in where a month and a day come with no year
# What can follow a time of day.
HALVES = (
    ("", ""),
    (" AM", " PM"),
    ("AM", "PM"),
    (" am", " pm"),
    ("am", "pm"),
)
_TIME = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?( ?[AP]M| ?[ap]m|)", re.ASCII)
_YEARS = (1800, 2200)  # a number outside these is not taken for a year


@dataclass(frozen=True)
class Formula(ABC):
    sources: tuple[str, ...]

    def of(self, *values: Floats) -> Floats:
        """The result for each row, from one array for each source."""
        with np.errstate(all="ignore"):
            result = np.asarray(self._of(*values), np.float64)
        return np.where(np.isfinite(result), result + 0.0, np.nan)

    @abstractmethod
    def _of(self, *values: Floats) -> Floats: ...

    def read(self, texts: NDArray[Any]) -> Floats:
        """The number that each value of a text source stands for, which follows from that value alone."""
        return np.zeros(texts.size)


def _days(year: Floats, month: Floats, day: Floats) -> Floats:
    """Days since 1970, or NaN where there is no such date."""
    valid = (year >= _YEARS[0]) & (year <= _YEARS[1]) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("datetime64[M]")
    first, following = (each.astype("datetime64[D]").astype(np.int64) for each in (months, months + 1))
    return np.where(valid & (day <= following - first), first + day - 1, np.nan)


def _is_clock(value: Floats, digits: int) -> NDArray[np.bool_]:
    """Whether it reads as HHMM or HHMMSS. Midnight may be written as hour 24."""
    minutes = value // 100 if digits == 6 else value
    within = (value >= 0) & (value <= 24 * 10 ** (digits - 2))
    return np.asarray(within & (value % 100 < 60) & (minutes % 100 < 60))


@dataclass(frozen=True)
class DateFromParts(Formula):
    """Days since 1970, from a month and a day, and then a year if there is one."""

    def _of(self, *values: Floats) -> Floats:
        month, day, *year = values
        return _days(year[0] if year else np.full(day.size, LEAP_YEAR), month, day)


@dataclass(frozen=True)
class DateFromDigits(Formula):
    """Since 1970: months for YYYYMM, days for YYYYMMDD, and seconds if HHMM or HHMMSS follows that."""

    digits: int

    def _of(self, *values: Floats) -> Floats:
        if self.digits == 6:
            year, month = np.divmod(values[0], 100)
            valid = ~np.isnan(_days(year, month, np.ones(year.size)))
            return np.where(valid, (year - 1970) * 12 + month - 1, np.nan)
        date, time = np.divmod(values[0], 10 ** (self.digits - 8))
        days = _days(date // 10_000, date // 100 % 100, date % 100)
        if self.digits == 8:
            return days
        time = time * 10 ** (14 - self.digits)
        seconds = time // 10_000 * 3600 + time // 100 % 100 * 60 + time % 100
        return np.where(_is_clock(time, 6), days * DAY + seconds, np.nan)


@dataclass(frozen=True)
class IsClock(Formula):
    """1 for a time of day written in so many digits, and 0 for another number. The first hour shows nothing."""

    digits: int

    def _of(self, *values: Floats) -> Floats:
        value = values[0]
        return np.where(
            np.isnan(value) | ((value >= 0) & (value < 60)), np.nan, _is_clock(value, self.digits)
        )


def _time_of_day(text: str) -> tuple[float, float]:
    """Its seconds since midnight and its spelling, as `TimeOfDay` and `TimeSpelling` give them."""
    if not (found := _TIME.fullmatch(text)):
        return np.nan, 0
    hour, half = int(found[1]), next(i for i, pair in enumerate(HALVES) if found[4] in pair)
    if hour not in (range(1, 13) if half else range(24)):
        return np.nan, 0
    padding = 0 if hour > 9 else len(found[1])
    if half:
        hour = hour % 12 + 12 * HALVES[half].index(found[4])
    spelling = 1 + (half * 2 + bool(found[3])) * 3 + padding
    return hour * 3600 + int(found[2]) * 60 + int(found[3] or 0), spelling


@dataclass(frozen=True)
class TimeOfDay(Formula):
    """Seconds since midnight, of text such as 11:38:36, 9:05 or 9:05 PM."""

    def read(self, texts: NDArray[Any]) -> Floats:
        return np.array([_time_of_day(text)[0] for text in texts], np.float64)

    def _of(self, *values: Floats) -> Floats:
        return values[0]


@dataclass(frozen=True)
class TimeSpelling(TimeOfDay):
    """0 for text that is no time of day, and otherwise 1 more than its place in an array of the shape `SPELLINGS`."""

    def read(self, texts: NDArray[Any]) -> Floats:
        return np.array([_time_of_day(text)[1] for text in texts], np.float64)


SPELLINGS = (len(HALVES), 2, 3)
"""What follows a time, whether it has seconds, and the digits of an hour before 10 (or 0 for a later hour)."""


@dataclass(frozen=True)
class WhichOne(Formula):
    """The place of the one source that is 1, where the others are 0.

    It is the number of sources if all are 0, and one more in any other case.
    """

    def _of(self, *values: Floats) -> Floats:
        table = np.array(values)
        ones, is_plain = (table == 1).sum(axis=0), np.isin(table, (0, 1)).all(axis=0)
        return np.select(
            [~is_plain | (ones > 1), ones == 0], [len(table) + 1, len(table)], table.argmax(axis=0)
        )


@dataclass(frozen=True)
class Exceeds(Formula):
    """1 where the first source is above the second, and 0 elsewhere."""

    def _of(self, *values: Floats) -> Floats:
        return np.asarray(values[0] > values[1], np.float64)


@dataclass(frozen=True)
class Reads(Formula):
    """1 where a formula of these sources has a result, and 0 where it has none though a source has a value."""

    formula: Formula

    def _of(self, *values: Floats) -> Floats:
        return np.where(np.isnan(values).all(axis=0), np.nan, ~np.isnan(self.formula.of(*values)))


@dataclass(frozen=True)
class Cycle(Formula):
    """Which of `count` repeating periods of this length a time is in, after moving it on by `shift` periods."""

    length: int
    count: int
    shift: int = 0

    def _of(self, *values: Floats) -> Floats:
        return np.asarray((values[0] // self.length + self.shift) % self.count)


@dataclass(frozen=True)
class Difference(Formula):
    """The second source less the first, in steps. `lengths` are the seconds in one of each, if they are times."""

    lengths: tuple[int, int] = (1, 1)
    step: float = 1

    def start(self, first: Floats) -> Floats:
        """The first source, in the units of the second."""
        own, other = self.lengths
        return first if own == other else first * own // other

    def _of(self, *values: Floats) -> Floats:
        steps = (values[1] - self.start(values[0])) / self.step
        return np.round(steps, 9 if self.step == 1 else 0)


@dataclass(frozen=True)
class Nearness(Formula):
    """How near zero a difference is: 0 at it, 1 well within `reach`, 2 within that, and 3 further off.

    It is 4 where only the first source is missing.
    """

    difference: Difference
    reach: float

    def _of(self, *values: Floats) -> Floats:
        classes = np.searchsorted([0, self.reach / 16, self.reach], np.abs(self.difference.of(*values)))
        return np.select([np.isnan(values[1]), np.isnan(values[0])], [np.nan, 4], classes)


@dataclass(frozen=True)
class Precision(Formula):
    """The place of the first of these steps that a value is a multiple of, or else the number of steps.

    Zero and the `known` values are left out.
    """

    steps: tuple[float, ...]
    known: tuple[float, ...] = ()

    def _of(self, *values: Floats) -> Floats:
        value = values[0]
        first = np.full(value.size, float(len(self.steps)))
        for i, step in reversed(list(enumerate(self.steps))):
            ratio = value / step
            first[np.abs(ratio - np.rint(ratio)) <= 1e-6 * np.minimum(np.abs(ratio), 1)] = i
        return np.where(np.isnan(value) | np.isin(value, (0, *self.known)), np.nan, first)


@dataclass(frozen=True)
class Arithmetic(Formula):
    """The sum or the product of the sources, or the hundreds or the last two digits of one."""

    operation: Operation

    def _of(self, *values: Floats) -> Floats:
        if self.operation in ("sum", "product"):
            return reduce(np.add if self.operation == "sum" else np.multiply, values)
        return np.asarray(np.divmod(values[0], 100)[self.operation == "remainder"])


@dataclass(frozen=True)
class Fits(Formula):
    """1 where the first source is a formula of the others, but for rounding to `step`, and 0 where it is not.

    It is 2 where both are zero or missing, which shows nothing.
    """

    formula: Formula
    step: float

    def _of(self, *values: Floats) -> Floats:
        own, result = values[0], self.formula.of(*values[1:])
        is_blank = (np.isnan(own) & np.isnan(result)) | ((own == 0) & (result == 0))
        return np.where(is_blank, 2, np.abs(own - result) <= 0.51 * self.step + 1e-9 * np.abs(own))


@dataclass(frozen=True)
class EmptyCells(Formula):
    """A number whose bit i is set where source i is missing. A double holds 52 of them."""

    def _of(self, *values: Floats) -> Floats:
        return np.asarray(sum(np.isnan(value) * 2.0**i for i, value in enumerate(values)))
