"""Values of one column that could not have been real.

What is possible is learned from the real column. A fresh sample also goes past the real extremes, and far past them
if the tail is heavy, so a value counts only if it is too far out for that, or if too many units have one.
"""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.evaluate.column_values import FEW_VALUES, ColumnValues, Marks
from dither._internal.evaluate.findings import (
    CARE,
    CHANCE,
    NOT_FIT,
    NOTE,
    Finding,
    Level,
    beyond_chance,
    graded,
    of_rows,
    percent,
)
from dither._internal.files import column_of
from dither._internal.spec import NUMERIC, TEMPORAL

_TAIL = 30  # the largest values, from which a tail's weight is estimated
_MAX_DECIMALS = 6
_TIME_STEPS = {"days": 86400, "hours": 3600, "quarters of an hour": 900, "minutes": 60, "seconds": 1}


def impossible_values(column: ColumnValues) -> Iterator[Finding]:
    yield from _unreadable(column)
    yield from _undeclared(column)
    if column.is_identifier or not column.real_values:
        return
    yield from _invalid_digits(column)
    if column.is_ordered and not column.spec.values:
        yield from _out_of_range(column)
        yield from _wrong_sign(column)
        yield from _wrong_precision(column)


def _found(column: ColumnValues, level: Level, check: str, marks: Marks, message: str) -> Finding:
    return Finding(level, check, [column.name], column.share(marks), message)


def _unreadable(column: ColumnValues) -> Iterator[Finding]:
    ours, theirs = column.misfits
    share, usual = theirs / column.made.rows, ours / column.real.rows
    unusual = share > 2 * usual and beyond_chance(column.real, column.made, ours, theirs)
    if unusual or (theirs and not ours):
        # A stray word may be a rare answer that the real table happens to lack. A stray date cannot be.
        level = NOT_FIT if unusual or column.kind in TEMPORAL else NOTE if column.kind == "boolean" else CARE
        wanted = {"integer": "a whole number", "boolean": "true or false", "number": "a number"}
        what = "a time of day" if column.is_clock else wanted.get(column.kind, f"a valid {column.kind}")
        message = (
            f"{column.name} is not {what} in "
            f"{of_rows(min(theirs, column.made.rows), column.made.rows)}. Those cells are scored as empty."
        )
        yield Finding(level, "unreadable", [column.name], min(share, 1), message)


def _undeclared(column: ColumnValues) -> Iterator[Finding]:
    """Values that dither.toml rules out."""
    spec = column.spec
    if column.kind != spec.type:
        return
    if spec.values:
        listed = set(column_of(spec.values, spec.type).data.tolist())
        marks = np.array([value not in listed for value in column.values.tolist()], bool)
        marks &= ~column.placeholders & ~column.is_real
        check, what = "invented_values", "a value that is not among those declared"
    elif spec.bounds:
        low, high = column_of(spec.bounds, spec.type).data
        marks = (column.values < low) | (column.values > high)
        check, what = "out_of_range", "a value outside its declared bounds"
    else:
        return
    if column.made_rows(marks) and (not column.real_counts[marks].any() or column.unusual(marks)):
        message = f"{column.name} has {what} in {column.where(marks)}, such as {column.example(marks)}."
        yield _found(column, NOT_FIT, check, marks, message)


def _reach(column: ColumnValues, sign: int) -> float:
    """The furthest that a fresh sample could go upwards, or with a sign of -1, downwards.

    Distances from the median are taken to have a power-law tail, which is heavier than most real ones. Its index
    is Hill's estimate, and the limit allows for that estimate's error.
    """
    values = np.repeat(sign * column.numbers, column.holders)[::sign]
    middle = values[values.size // 2]
    top = (values[values > middle] - middle)[-min(_TAIL, max(5, values.size // 10)) - 1 :]
    if top.size < 2:
        return sign * float(values[-1] if not top.size and values.size > _TAIL else math.inf)
    terms, chance = top.size - 1, CHANCE * min(1, column.real.units / column.made.units)
    growth = np.log(top[1:] / top[0]).sum() * (chance ** (-1 / terms) - 1)
    return sign * float(middle + top[-1] * math.exp(min(growth, 25)))


def _out_of_range(column: ColumnValues) -> Iterator[Finding]:
    numbers, (first, last) = column.numbers, np.flatnonzero(column.is_real)[[0, -1]]
    low, high = numbers[first], numbers[last]
    if first == 0 and last == numbers.size - 1:
        return
    width = high - low or 1e6 * max(1, abs(low))  # a constant has no scale, so only the absurd is far from it
    widths = np.maximum(low - numbers, numbers - high) / width  # by which a value is outside
    unreachable = (numbers < _reach(column, -1)) | (numbers > _reach(column, 1))
    wild, near = widths > 0.25, widths > 0.05
    if (unreachable & (widths > 2)).any():
        level, marks = NOT_FIT, wild
    elif (unreachable & (widths > 0.5)).any():
        level, marks = graded(column.share(wild), 0, 0.005), wild
    elif column.unusual(wild) and column.share(wild) > 0.001:
        level, marks = graded(column.share(wild), 0, 0.01), wild
    elif column.unusual(near):
        level, marks = graded(column.share(near), 0.01), near
    elif (unreachable & wild).any():
        level, marks = NOTE, wild
    else:
        return
    if level == NOT_FIT and column.spec.bounds:  # which say what is possible, and have a check of their own
        level = CARE
    message = (
        f"{column.name} is out of range in {column.where(marks)}, and reaches {column.shown(np.argmax(widths))}. "
        f"Real values run from {column.shown(first)} to {column.shown(last)}."
    )
    yield _found(column, level, "out_of_range", marks, message)


def _wrong_sign(column: ColumnValues) -> Iterator[Finding]:
    if column.kind not in NUMERIC:
        return
    for sign, word in ((-1, "negative"), (1, "positive")):
        marks = sign * column.numbers > 0
        if not marks.any() or column.real_counts[marks].any() or not column.numbers[column.is_real].any():
            continue
        if column.spec.bounds and any(sign * bound > 0 for bound in column.spec.bounds):
            continue
        furthest = 0 if sign < 0 else -1
        if sign * column.numbers[furthest] > sign * _reach(column, sign) or column.unusual(marks):
            message = (
                f"{column.name} is {word} in {column.where(marks)}, and reaches {column.shown(furthest)}. "
                "It never is in the real table."
            )
            yield _found(column, NOT_FIT, "wrong_sign", marks, message)


def multiples(numbers: Floats, step: float) -> Marks:
    """To within the rounding of a 32-bit float, as some files store them."""
    steps = numbers / step
    return np.abs(steps - np.round(steps)) <= 1e-9 + np.minimum(2e-7 * np.abs(steps), 0.01)


def _wrong_precision(column: ColumnValues) -> Iterator[Finding]:
    """The coarsest step that nearly all real values keep to."""
    if column.real_values <= FEW_VALUES:  # any new value is then an invented one
        return
    numbers = column.numbers
    if column.kind in TEMPORAL:
        steps = {f"whole {name}": float(step) for name, step in _TIME_STEPS.items()}
    else:
        steps = {f"multiples of {step:,}": float(step) for step in (10_000, 1000, 500, 100, 50, 10, 5)}
        steps |= {"whole numbers": 1, "multiples of 0.5": 0.5, "multiples of 0.25": 0.25}
        steps |= {f"multiples of {10**-d:.{d}f}": 10**-d for d in range(1, _MAX_DECIMALS + 1)}
    for name, step in steps.items():
        marks = _off_step(numbers, step)
        if np.count_nonzero(marks & column.is_real) > column.real_values // 1000:
            continue
        if column.unusual(marks):
            message = (
                f"{column.name} is too precise in {column.where(marks)}, as in {column.example(marks)}. "
                f"Real values are {name}."
            )
            yield _found(column, graded(column.share(marks), 0.01), "wrong_precision", marks, message)
        break
    yield from _less_round(column, steps)


def _off_step(numbers: Floats, step: float) -> Marks:
    return numbers % step != 0 if step >= 1 else ~multiples(numbers, step)


def _less_round(column: ColumnValues, steps: Mapping[str, float]) -> Iterator[Finding]:
    """The step that most real rows keep to, and the most of the copy's do not. Zero is on every step."""
    ours, theirs = (
        np.where(column.numbers == 0, 0, each[:-1]) for each in (column.real_shares, column.made_shares)
    )
    if not (ours.any() and theirs.any()):
        return
    found = []
    for name, step in steps.items():
        marks = _off_step(column.numbers, step)
        real, made = (float(each[~marks].sum() / each.sum()) for each in (ours, theirs))
        if real >= 0.5 and real - made >= 0.05 and np.count_nonzero(column.is_real & ~marks) >= 10:
            found.append((real - made, real, made, name, marks))
    if not found:
        return
    gap, real, made, name, marks = max(found, key=lambda each: round(each[0], 2))
    if column.unusual(marks) and (gap >= 0.15 or 1 - made >= 3 * (1 - real)):
        message = (
            f"{column.name} is too precise, as in {column.example(marks)}: {percent(real)} of real values are "
            f"{name}, and {percent(made)} of the copy's."
        )
        level = graded(gap, 0.05 if real >= 0.95 else 0.25)
        yield Finding(level, "wrong_precision", [column.name], gap * float(theirs.sum()), message)


def digit_days(numbers: Indices) -> tuple[Marks, Indices]:
    """Whether each number is a date written as YYYYMMDD, and its days since 1970 if so."""
    year, month, day = numbers // 10_000, numbers // 100 % 100, numbers % 100
    plausible = (year >= 1800) & (year <= 2200) & (month >= 1) & (month <= 12)
    months = np.where(plausible, (year - 1970) * 12 + month - 1, 0).astype("datetime64[M]")
    first, after = (each.astype("datetime64[D]").astype(np.int64) for each in (months, months + 1))
    return plausible & (day >= 1) & (day <= after - first), first + day - 1


def _is_month(numbers: Indices) -> Marks:
    return (numbers >= 180_000) & (numbers <= 220_100) & (numbers % 100 >= 1) & (numbers % 100 <= 12)


def _is_clock(numbers: Indices) -> Marks:
    return (numbers >= 0) & (numbers <= 2400) & (numbers % 100 < 60)


def _is_clock_with_seconds(numbers: Indices) -> Marks:
    return _is_clock(numbers // 100) & (numbers % 100 < 60)


# How dates and times are written as numbers: a test, and how many different real values from 100 up must pass it.
# An ordinary number looks like a clock time 6 times in 10, so 20 of them do about once in 30,000.
_FORMS: dict[str, tuple[str, Callable[[Indices], Marks], int]] = {
    "a date written as YYYYMMDD": ("invalid_date", lambda numbers: digit_days(numbers)[0], 5),
    "a month written as YYYYMM": ("invalid_date", _is_month, 6),
    "a clock time written as HHMM": ("invalid_time", _is_clock, 20),
    "a clock time written as HHMMSS": ("invalid_time", _is_clock_with_seconds, 20),
}


def whole_numbers(column: ColumnValues) -> Indices | None:
    """Each value as a whole number, or -1 if it is none. None unless all the real ones are, as 0745 is in text."""
    if column.kind == "text":
        texts = column.values
        numbers = np.array(
            [int(t) if len(t) <= 8 and t.isascii() and t.isdigit() else -1 for t in texts], int
        )
    elif column.kind in NUMERIC:
        whole = (column.numbers % 1 == 0) & (column.numbers >= 0) & (column.numbers < 1e9)
        numbers = np.where(whole, column.numbers, -1).astype(np.int64)
    else:
        return None
    return numbers if (numbers[column.is_real] >= 0).all() else None


def _invalid_digits(column: ColumnValues) -> Iterator[Finding]:
    numbers = whole_numbers(column)
    if numbers is None:
        return
    real = numbers[column.is_real]
    for form, (check, is_valid, needed) in _FORMS.items():
        valid = is_valid(numbers)
        telling = real[valid[column.is_real] & (real >= 100)]
        # Round amounts such as 100, 150 and 200 pass for times, and so do codes such as 101 to 140.
        if check == "invalid_time" and (
            np.unique(telling % 100).size < 4 or np.unique(telling // 100).size < 4
        ):
            continue
        if check == "invalid_time" and (telling % 100).max() < 45:
            continue
        # A few real values may be marks for "unknown", such as 0 or 9999.
        odd = real.size - np.count_nonzero(valid[column.is_real])
        if telling.size < needed * (1 + odd) or odd > 2:
            continue
        marks = ~valid & ~column.is_real & ~column.placeholders
        if marks.any():
            message = (
                f"{column.name} is {form}, but the copy has an impossible one in {column.where(marks)}, "
                f"such as {column.example(marks)}."
            )
            yield _found(column, NOT_FIT, check, marks, message)
        return
