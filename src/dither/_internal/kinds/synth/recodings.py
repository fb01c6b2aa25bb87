"""Columns that a model holds in another form, such as a time as its distance from an earlier one.

Each recoding gives the formulas that lead from columns to the model's variables, and turns drawn variables back into
columns. All of this is public or post-processing.
"""

from abc import abstractmethod
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from dither._internal.arrays import Floats
from dither._internal.core.bounding.formulas import (
    DAY,
    HALVES,
    LEAP_YEAR,
    Cycle,
    DateFromDigits,
    DateFromParts,
    Difference,
    Formula,
    TimeOfDay,
    WhichOne,
)
from dither._internal.files import Column, column_of
from dither._internal.kinds.synth.numbers import as_column, as_doubles
from dither._internal.postprocess.saved_model import Stored
from dither._internal.spec import ColumnSpec

Doubles = dict[str, Floats]
HOUR = 3600
_THURSDAY = 3  # the weekday of 1 January 1970, where Monday is 0


def weekday_of(name: str, day: int) -> Cycle:
    """`day` is a day's length in the column's units."""
    return Cycle((name,), day, 7, _THURSDAY)


def _days_to(weekday: Floats, days: Floats) -> Floats:
    """From each day to the nearest that is this weekday: -3 to 3, or 0 if either is missing."""
    return np.nan_to_num((weekday - days - _THURSDAY + 3) % 7 - 3)


class Recoding(Stored):
    column: str
    declared: ColumnSpec

    @property
    @abstractmethod
    def formulas(self) -> list[tuple[str, Formula]]:
        """In order, what to work out and under which name."""

    @property
    @abstractmethod
    def reads(self) -> list[str]:
        """The variables that `decode` needs."""

    @abstractmethod
    def decode(self, drawn: Doubles) -> Floats:
        """The column. A row's value follows from that row alone, so what is fixed within a unit stays so."""

    def written(self, drawn: Doubles) -> Column:
        """The column, in its own type."""
        return as_column(self.decode(drawn), self.declared)

    def doubles(self, column: Column) -> Floats:
        """The column as its formulas read it."""
        return as_doubles(column)

    @property
    @abstractmethod
    def note(self) -> str: ...


class DigitsDate(Recoding):
    """A whole number that spells a date, such as 20250131. The variable is that date."""

    kind: Literal["digits"] = "digits"
    digits: Literal[6, 8, 12, 14]

    @property
    def variable(self) -> ColumnSpec:
        return ColumnSpec(type="integer" if self.digits == 6 else "date" if self.digits == 8 else "timestamp")

    @property
    def formulas(self) -> list[tuple[str, Formula]]:
        return [(self.column, DateFromDigits((self.column,), self.digits))]

    @property
    def reads(self) -> list[str]:
        return [self.column]

    def decode(self, drawn: Doubles) -> Floats:
        values = drawn[self.column]
        if self.digits == 6:
            return np.asarray((values // 12 + 1970) * 100 + values % 12 + 1)
        days, seconds = np.divmod(values, 1 if self.digits == 8 else DAY)
        date = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]")
        month = date.astype("datetime64[M]")
        months, day = month.astype(np.int64), (date - month).astype(np.int64) + 1
        time = seconds // HOUR * 10_000 + seconds // 60 % 60 * 100 + seconds % 60
        spelled = ((months // 12 + 1970) * 100 + months % 12 + 1) * 100 + day
        return np.asarray((spelled * 1e6 + time) // 10 ** (14 - self.digits))

    @property
    def note(self) -> str:
        return f"{self.column} reads as {'YYYYMMDDhhmmss'[: self.digits]}, and is kept a valid date."


class TimeText(Recoding):
    """Text that spells a time of day. The variable is that time on the first day of 1970."""

    kind: Literal["time"] = "time"
    half: int = Field(ge=0, lt=len(HALVES))  # which of them follows it
    seconds: bool
    padded: bool  # whether an hour before 10 starts with a zero

    @property
    def variable(self) -> ColumnSpec:
        return ColumnSpec(type="timestamp", bounds=("1970-01-01 00:00:00", "1970-01-01 23:59:59"))

    @property
    def formulas(self) -> list[tuple[str, Formula]]:
        return [(self.column, TimeOfDay((self.column,)))]

    @property
    def reads(self) -> list[str]:
        return [self.column]

    def decode(self, drawn: Doubles) -> Floats:
        return drawn[self.column] % DAY

    def written(self, drawn: Doubles) -> Column:
        values = self.decode(drawn)
        times, place = np.unique(np.nan_to_num(values).astype(np.int64), return_inverse=True)
        texts = np.array([self._spelled(time) for time in times.tolist()], object)
        return column_of(texts[place], "text", np.isnan(values))

    def doubles(self, column: Column) -> Floats:
        return TimeOfDay(()).read(column.filled(""))

    def _spelled(self, time: int) -> str:
        hour = time // HOUR
        shown = (hour % 12 or 12) if self.half else hour
        seconds = f":{time % 60:02}" if self.seconds else ""
        return f"{shown:0{1 + self.padded}}:{time // 60 % 60:02}{seconds}{HALVES[self.half][hour // 12]}"

    @property
    def note(self) -> str:
        return f"{self.column} reads as a time of day, such as {self._spelled(9 * HOUR)}, and is kept a valid one."


class Dummy(Recoding):
    """One of several columns of 0 and 1, of which no row has two 1s. One variable says which has it."""

    kind: Literal["dummy"] = "dummy"
    group: list[str] = Field(min_length=2)
    which: str  # the variable

    @property
    def formulas(self) -> list[tuple[str, Formula]]:
        return [(self.which, WhichOne(tuple(self.group)))] if self.column == self.group[0] else []

    @property
    def reads(self) -> list[str]:
        return [self.which, *self.group]

    def decode(self, drawn: Doubles) -> Floats:
        places = [i for i, name in enumerate(self.group) if name == self.column]
        return np.isin(drawn[self.which], places).astype(np.float64)

    @property
    def note(self) -> str:
        return f"No row has a 1 in two of {', '.join(self.group)}, as in nearly all real rows."


class DayOfMonth(Recoding):
    """A day that goes with the month, and perhaps the year, in other columns."""

    kind: Literal["day"] = "day"
    month: str
    year: str | None = None
    weekday: str | None = None  # the variable that holds it

    @property
    def formulas(self) -> list[tuple[str, Formula]]:
        if not (self.weekday and self.year):
            return []
        date = DateFromParts((self.month, self.column, self.year))
        return [(self.weekday, date), (self.weekday, weekday_of(self.weekday, 1))]

    @property
    def reads(self) -> list[str]:
        return [name for name in (self.column, self.month, self.year, self.weekday) if name]

    def decode(self, drawn: Doubles) -> Floats:
        day, month, date = drawn[self.column], drawn[self.month], DateFromParts(())
        year = np.nan_to_num(drawn[self.year], nan=LEAP_YEAR) if self.year else np.full(day.size, LEAP_YEAR)
        first = date.of(month, np.ones(day.size), year)
        length = 31 - sum(np.isnan(date.of(month, np.full(day.size, last), year)) for last in (29, 30, 31))
        length = np.where(np.isnan(first), 31, length)
        if self.weekday:
            day = day + _days_to(drawn[self.weekday], first + day - 1)
        # Whole weeks, so that the weekday stays.
        return np.asarray(day + 7 * (day < 1) - 7 * np.ceil(np.maximum(day - length, 0) / 7))

    @property
    def note(self) -> str:
        parts = f"{self.month} and {self.year}" if self.year else self.month
        return f"{self.column} makes a valid date with {parts}" + (
            ", and keeps its weekdays." if self.weekday else "."
        )


class Cycles(Recoding):
    """A time whose weekday, or hour of the day, is a variable of its own."""

    kind: Literal["cycles"] = "cycles"
    weekday: str | None = None
    hour: str | None = None
    span: tuple[float, float]  # its first and last value
    spikes: list[float] = Field(default_factory=list)  # very common values, which stay as they are

    @property
    def _day(self) -> int:
        return DAY if self.declared.type == "timestamp" else 1

    @property
    def formulas(self) -> list[tuple[str, Formula]]:
        both = (
            (self.weekday, weekday_of(self.column, self._day)),
            (self.hour, Cycle((self.column,), HOUR, 24)),
        )
        return [(name, formula) for name, formula in both if name]

    @property
    def reads(self) -> list[str]:
        return [name for name in (self.column, self.weekday, self.hour) if name]

    def decode(self, drawn: Doubles) -> Floats:
        values = moved = drawn[self.column]
        if self.hour:
            moved = moved + HOUR * np.nan_to_num(drawn[self.hour] - values // HOUR % 24)
        if self.weekday:
            moved = moved + self._day * _days_to(drawn[self.weekday], values // self._day)
        period = self._day * (7 if self.weekday else 1)
        moved = moved + period * (moved < self.span[0]) - period * (moved > self.span[1])
        return np.where(np.isin(values, self.spikes), values, moved)

    @property
    def note(self) -> str:
        kept = [word for word, name in (("weekday", self.weekday), ("hour of the day", self.hour)) if name]
        return f"{self.column} keeps its pattern by {' and '.join(kept)}."


class Duration(Recoding):
    """A column that closely follows another. The variable is the difference, as a number of steps."""

    kind: Literal["duration"] = "duration"
    start: str
    lengths: tuple[PositiveInt, PositiveInt] = (1, 1)
    step: PositiveFloat = 1
    span: tuple[float, float]  # past which the column has no values
    usual: float = 0  # the difference to take in place of one that would leave the span

    @property
    def difference(self) -> Difference:
        return Difference((self.start, self.column), self.lengths, self.step)

    @property
    def formulas(self) -> list[tuple[str, Formula]]:
        return [(self.column, self.difference)]

    @property
    def reads(self) -> list[str]:
        return [self.start, self.column]

    def decode(self, drawn: Doubles) -> Floats:
        start = self.difference.start(drawn[self.start])
        end = start + drawn[self.column] * self.step
        end = np.where((end < self.span[0]) | (end > self.span[1]), start + self.usual * self.step, end)
        return np.round(end, 9)

    @property
    def note(self) -> str:
        return f"{self.column} is modelled as its distance from {self.start}, and its error is that of the distance."


class Bound(Stored):
    time: str
    lengths: tuple[PositiveInt, PositiveInt]  # as in `Difference`

    def of(self, drawn: Doubles) -> Floats:
        """In the units of the column that it bounds."""
        return Difference((), self.lengths).start(drawn[self.time])


class Within(Recoding):
    """A time that is not before one in another table, or not after one. A time past either is reflected at it."""

    kind: Literal["within"] = "within"
    floor: Bound | None = None
    ceiling: Bound | None = None
    span: tuple[float, float]  # past which the column has no values

    @property
    def formulas(self) -> list[tuple[str, Formula]]:
        return []

    @property
    def reads(self) -> list[str]:
        return [self.column, *(each.time for each in (self.floor, self.ceiling) if each)]

    def decode(self, drawn: Doubles) -> Floats:
        values = drawn[self.column]
        low, high = (each.of(drawn) if each else np.nan for each in (self.floor, self.ceiling))
        values = np.where(values < low, np.minimum(2 * low - values, self.span[1]), values)
        values = np.where(values > high, np.maximum(2 * high - values, self.span[0]), values)
        return np.where(np.isnan(values), np.nan, np.fmax(np.fmin(values, high), low))

    @property
    def note(self) -> str:
        sides = [
            f"{word} {each.time}" for word, each in (("before", self.floor), ("after", self.ceiling)) if each
        ]
        return f"{self.column} is never {' or '.join(sides)}, as in nearly all real rows."


AnyRecoding = Annotated[
    Within | DigitsDate | TimeText | Dummy | DayOfMonth | Cycles | Duration, Field(discriminator="kind")
]
