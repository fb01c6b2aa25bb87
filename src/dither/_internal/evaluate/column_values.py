"""Every value of one column, in all rows of the real table and of the copy."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, run_starts
from dither._internal.evaluate.clock_times import DAY, clock_text, clock_time, clock_times
from dither._internal.evaluate.findings import CHANCE, beyond_chance, of_rows
from dither._internal.evaluate.reading import Side, distinct, named_like_id
from dither._internal.files import Column, column_of
from dither._internal.kinds.synth.decoders import OTHER
from dither._internal.spec import TEMPORAL, ColumnSpec, ColumnType

Marks = NDArray[np.bool_]

FEW_VALUES = 20  # a column of numbers with no more than this is a scale or a list of codes
_LONGEST = 40  # characters of a value in a message
_HUGE = 1e100  # beyond this, squares would overflow
_COLLISIONS = 10  # that chance would have given, in a column of integers that has none
_NUMBERED = re.compile(r".{1,60}[_ -]\d{4,}\D{0,40}")
_MADE_UP_KEY = re.compile(r"synthetic-\d+")
_DIGIT = re.compile(r"\d")
_FEWEST_STAND_INS = 10
_STRAYS = 0.05  # of the cells of a column of times, which may be words such as "unknown"
_CODE_NAME = re.compile(r"(?i:(^|[\W_])(zip|zipcode|postcode|fips|code)$)|[a-z]Code$")


@dataclass(frozen=True)
class ColumnValues:
    """Arrays of marks and counts have an entry for each of `values`. An empty cell's code comes after those."""

    name: str
    spec: ColumnSpec
    kind: ColumnType
    real: Side
    made: Side
    values: NDArray[Any]  # sorted, from both tables
    real_codes: Indices
    made_codes: Indices
    misfits: tuple[int, int]  # real cells and the copy's that do not fit the type, and are read as empty

    @classmethod
    def read(cls, name: str, spec: ColumnSpec, real: Side, made: Side) -> "ColumnValues":
        """A column that the copy lacks is read as empty there."""
        kind = made.types.get(name, spec.type)
        ours = in_type(real.column(name), kind)
        theirs = (
            made.column(name)
            if name in made.types
            else column_of(ours.data[:1].repeat(made.rows), kind, True)
        )
        values, codes = distinct(ours, theirs)
        misfits = real.misfits[name], made.misfits.get(name, 0)
        column = cls(name, spec, kind, real, made, values, codes[: real.rows], codes[real.rows :], misfits)
        return column._as_clock_times() or column

    def _as_clock_times(self) -> "ColumnValues | None":
        """If nearly all real cells are times of day, written as text."""
        if (
            self.spec.type != "text"
            or self.spec.values
            or self.spec.category
            or self.real_values <= FEW_VALUES
        ):
            return None
        if np.isnat(clock_time(self.values[self.is_real][self.real_values // 2])):
            return None
        times = clock_times(self.values)
        unread = np.isnat(times)
        if self.real_counts[unread].sum() > _STRAYS * self.real_counts.sum():
            return None
        if times[self.is_real & ~unread].max() <= DAY:
            unread |= times > DAY
        values, codes = distinct(np.ma.MaskedArray(times, unread))
        codes = np.append(codes, values.size)
        return replace(
            self,
            kind="timestamp",
            values=values,
            real_codes=codes[self.real_codes],
            made_codes=codes[self.made_codes],
            misfits=(int(self.real_counts[unread].sum()), self.made_rows(unread)),
        )

    @cached_property
    def real_counts(self) -> Indices:
        return np.bincount(self.real_codes, minlength=self.values.size + 1)[:-1]

    @cached_property
    def made_counts(self) -> Indices:
        return np.bincount(self.made_codes, minlength=self.values.size + 1)[:-1]

    @cached_property
    def real_shares(self) -> Floats:
        """By weight, and with the empty cells' share last."""
        return np.bincount(self.real_codes, self.real.weights, self.values.size + 1) / self.real.rows

    @cached_property
    def made_shares(self) -> Floats:
        return np.bincount(self.made_codes, self.made.weights, self.values.size + 1) / self.made.rows

    @cached_property
    def holders(self) -> Indices:
        """How many real units have each value."""
        return holders(self.real_codes, self.real.owners, self.values.size + 1)[:-1]

    @cached_property
    def is_real(self) -> Marks:
        return self.real_counts > 0

    @cached_property
    def real_values(self) -> int:
        return int(np.count_nonzero(self.is_real))

    @cached_property
    def numbers(self) -> Floats:
        """The values of a column that is not text."""
        return as_numbers(self.values)

    @property
    def is_ordered(self) -> bool:
        return self.kind not in ("text", "boolean")

    @property
    def is_categorical(self) -> bool:
        declared = self.spec.category or self.spec.values
        return bool(declared) or self.is_named_code or not self.is_ordered or self.real_values <= FEW_VALUES

    @property
    def is_named_code(self) -> bool:
        """Whether these are integers that their name shows to be codes, as in zip_code."""
        return self.kind == "integer" and not self.spec.bounds and bool(_CODE_NAME.search(self.name))

    @property
    def is_clock(self) -> bool:
        return self.values.dtype.kind == "m"

    @cached_property
    def is_key(self) -> bool:
        """Whether the real values all differ, and not just because they are finely measured."""
        filled = int(self.real_counts.sum())
        if self.kind not in ("text", "integer") or filled != self.real_values or filled <= FEW_VALUES:
            return False
        if self.kind == "text" or named_like_id(self.name):
            return True
        low, high = np.quantile(self.numbers[self.is_real], [0.25, 0.75])
        return bool((filled / 2) ** 2 / 2 > _COLLISIONS * (high - low))

    @cached_property
    def is_identifier(self) -> bool:
        """Whether it holds ids or free text, for which a copy should make values up."""
        if self.spec.values or self.real_values <= FEW_VALUES:
            return False
        if self.kind == "text" or (self.kind == "integer" and named_like_id(self.name)):
            return bool(2 * self.real_counts[self.holders == 1].sum() >= self.real_counts.sum())
        if not self.is_key or self.made_counts.max() > 1:
            return False
        # Other integers that all differ may be measurements, unless one table just numbers its rows.
        sides = self.numbers[self.is_real], self.numbers[self.made_counts > 0]
        return any(numbers.size > FEW_VALUES and np.ptp(numbers) < 2 * numbers.size for numbers in sides)

    @cached_property
    def placeholders(self) -> Marks:
        if self.kind != "text":
            return np.zeros(self.values.size, bool)
        marks: Marks = (self.values == OTHER) & ~self.is_real
        return marks

    @cached_property
    def stand_ins(self) -> Marks:
        """Plainly made-up texts: one pattern with a running number, such as name_000017, unlike any real one."""
        marks = np.zeros(self.values.size, bool)
        new = np.flatnonzero(~self.is_real) if self.kind == "text" else ()
        patterns = {i: _DIGIT.sub("#", self.values[i]) for i in new if _NUMBERED.fullmatch(self.values[i])}
        # Made-up keys are numbered without padding.
        patterns |= {i: "synthetic-#" for i in new if _MADE_UP_KEY.fullmatch(self.values[i])}
        if patterns:
            pattern, count = Counter(patterns.values()).most_common(1)[0]
            if count >= _FEWEST_STAND_INS and not any(
                _DIGIT.sub("#", text) == pattern for text in self.values[self.is_real]
            ):
                marks[[i for i, each in patterns.items() if each == pattern]] = True
        return marks

    def made_rows(self, marks: Marks) -> int:
        return int(self.made_counts[marks].sum())

    def share(self, marks: Marks) -> float:
        return self.made_rows(marks) / self.made.rows

    def where(self, marks: Marks) -> str:
        return of_rows(self.made_rows(marks), self.made.rows)

    def unusual(self, marks: Marks, real_marks: Marks | None = None, chance: float = CHANCE) -> bool:
        """Whether the copy has these values more often than the real table has them, or has `real_marks`."""
        ours = np.append(marks if real_marks is None else real_marks, False)[self.real_codes]
        theirs = np.append(marks, False)[self.made_codes]
        return beyond_chance(
            self.real, self.made, self.real.units_among(ours), self.made.units_among(theirs), chance
        )

    def shown(self, position: int | np.integer[Any]) -> str:
        return shown(self.values[position], self.kind)

    def example(self, marks: Marks) -> str:
        """The marked value that the copy has most often."""
        return self.shown(np.argmax(np.where(marks, self.made_counts, 0)))


def holders(codes: Indices, owners: Indices, size: int) -> Indices:
    """For each code, the number of units that have it."""
    units = int(owners.max()) + 1
    if units == owners.size:
        return np.bincount(codes, minlength=size)
    held = np.sort(codes.astype(np.int64) * units + owners)
    return np.bincount(held[run_starts(held)] // units, minlength=size)


def in_type(column: Column, kind: ColumnType) -> Column:
    """Integer ids are compared as text with made-up ones that are text."""
    if kind == "text" and column.dtype != object:
        return column_of(column.data.astype(str), kind, column.mask)
    return column


def as_numbers(values: NDArray[Any]) -> Floats:
    """Dates and timestamps are seconds since 1970, and times of day are seconds since midnight."""
    if values.dtype.kind == "m":
        return np.asarray(values / np.timedelta64(1, "s"))
    if values.dtype.kind == "M":
        return values.astype("datetime64[us]").astype(np.int64) / 1e6
    return np.asarray(np.clip(values.astype(float), -_HUGE, _HUGE))


def shown(value: Any, kind: ColumnType) -> str:
    """A value, as a message writes it."""
    if kind == "text":
        return f'"{value if len(value) <= _LONGEST else value[: _LONGEST - 1] + "…"}"'
    if isinstance(value, np.timedelta64):
        return clock_text(value)
    if kind in TEMPORAL:
        return str(value).removesuffix(".000000").replace("T", " ")
    if kind == "boolean":
        return str(value).lower()
    return (
        f"{value:.2g}" if abs(float(value)) >= 1e15 else str(value) if kind == "integer" else f"{value:.10g}"
    )
