"""Keys that repeat, real identifiers in the copy, and units of the wrong size."""

import json
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.evaluate.column_values import ColumnValues, holders
from dither._internal.evaluate.findings import CARE, NOT_FIT, Finding, beyond_chance, graded, of_rows
from dither._internal.evaluate.reading import named_like_id

_DIGITS = re.compile(r"\d+")
_SUPPORT = 20  # real units that would have a value twice, were the values dealt out at random
_SPARSE = 1000  # possible numbers for each real one, beyond which a made-up number seldom hits one


def key_faults(column: ColumnValues) -> Iterator[Finding]:
    yield from _repeated(column)
    if column.is_identifier and column.kind == "text":
        yield from copied_ids(column)


def _repeated(column: ColumnValues) -> Iterator[Finding]:
    repeats = np.where(column.placeholders, 0, np.maximum(column.made_counts - 1, 0))
    count = int(repeats.sum())
    if not column.is_key or not count:
        return
    # Names and remarks may all differ by luck, and then repeat in a larger sample.
    certain = named_like_id(column.name) or _serial_numbers(column) is not None
    pairs = (column.made.rows / column.real.rows) ** 2
    if certain or count > 10 * max(1, pairs):
        message = (
            f"{column.name} is unique in the real table, but repeats an earlier value in "
            f"{of_rows(count, column.made.rows)}, such as {column.example(repeats > 0)}."
        )
        yield Finding(
            NOT_FIT if certain else CARE, "broken_key", [column.name], count / column.made.rows, message
        )


def _serial_numbers(column: ColumnValues) -> list[int] | None:
    """The real values' numbers, if they are integers or mostly texts of one pattern, such as ORD-00017."""
    values = column.values[column.is_real].tolist()
    if column.kind == "integer":
        return list(values)
    patterns = [_DIGITS.sub("#", text) for text in values]
    pattern, count = Counter(patterns).most_common(1)[0]
    if "#" not in pattern or 2 * count < len(values):
        return None
    digits = (
        "".join(_DIGITS.findall(text)) for text, own in zip(values, patterns, strict=True) if own == pattern
    )
    return [int(each[:100] or 0) for each in digits]


def copied_ids(column: ColumnValues) -> Iterator[Finding]:
    """A fresh sample hits a value that one real unit holds about as often as two real units share one."""
    marks = (column.holders == 1) & (column.made_counts > 0)
    hits, shared = int(np.count_nonzero(marks)), 2 * int(np.count_nonzero(column.holders == 2))
    real, made = column.real, column.made
    if not hits or not beyond_chance(real, made, 2 * shared, hits):
        return
    numbers = _serial_numbers(column)
    if numbers and max(numbers) - min(numbers) < _SPARSE * len(numbers):
        return  # any numbering of rows hits these
    if numbers and hits * _SPARSE < 10 * made.rows:
        return
    message = (
        f"{column.name} gives away real values that belong to one unit each, in {column.where(marks)}. "
        "Do not publish this file."
    )
    yield Finding(NOT_FIT, "copied_identifiers", [column.name], column.share(marks), message)


def unit_faults(ids: ColumnValues) -> Iterator[Finding]:
    """For the column that leads to a row's unit."""
    real, made, name = ids.real, ids.made, ids.name
    if made.without_id and (not real.without_id or not made.has_ids):
        message = f"{name}, which says whose a row is, is empty in {of_rows(made.without_id, made.rows)}."
        share = made.without_id / made.rows
        yield Finding(graded(share, 0, 0.005), "broken_key", [name], share, message)
        return
    if ids.spec.type == "text":
        yield from copied_ids(ids)
    ours, theirs = real.rows / real.units, made.rows / made.units
    if ours == 1 and theirs > 1:
        repeats = made.rows - made.units
        message = f"{name} is unique in the real table, but repeats an earlier value in {of_rows(repeats, made.rows)}."
        yield Finding(NOT_FIT, "broken_key", [name], repeats / made.rows, message)
    # Some rows taken from a table have fewer rows for each unit, and that is no fault.
    elif theirs > 2 * ours or theirs < ours * min(1, made.rows / real.rows) / 2:
        message = (
            f"Each {name} has {theirs:,.1f} rows on average in the copy, and {ours:,.1f} in the real table."
        )
        yield Finding(CARE, "units", [name], None, message)


def repeats_within_units(column: ColumnValues, unit: str) -> Iterator[Finding]:
    """A column such as the year of a panel, of which no real unit has one value twice."""
    real, made = column.real, column.made
    if not made.has_ids or real.rows == real.units:
        return

    def repeats(codes: Indices, owners: Indices) -> Indices:
        """For each unit."""
        filled = codes < column.values.size
        codes, owners = codes[filled], owners[filled]
        return np.bincount(owners) - holders(owners, codes, 0) if filled.any() else np.zeros(1, np.intp)

    if repeats(column.real_codes, real.owners).any():
        return
    by_chance = repeats(np.random.default_rng(0).permutation(column.real_codes), real.owners)
    theirs = repeats(column.made_codes, made.owners)
    if np.count_nonzero(by_chance) < _SUPPORT or by_chance.sum() < 0.01 * real.rows:
        return
    if beyond_chance(real, made, 0, int(np.count_nonzero(theirs))):
        both, count = [unit, column.name], int(theirs.sum())
        history = f", or make histories with --order {column.name}" if column.is_ordered else ""
        message = (
            f"No real {unit} has the same {column.name} twice, but the copy repeats one in "
            f"{of_rows(count, made.rows)}. Add {{ unique = {json.dumps(both, ensure_ascii=False)} }} to the table's "
            f"rules in dither.toml{history}."
        )
        yield Finding(graded(count / made.rows, 0.005), "broken_key", both, count / made.rows, message)


def varies_within_units(column: ColumnValues) -> Iterator[Finding]:
    """A column such as a date of birth, which is the same in all rows of each real unit."""
    real, made = column.real, column.made
    if not made.has_ids or real.rows < real.units + 100 or column.real_values < 2:
        return
    if holders(real.owners, column.real_codes, real.units).max() > 1:
        return
    varied = holders(made.owners, column.made_codes, made.units) > 1
    count = int(np.count_nonzero(varied[made.owners]))
    if count >= 0.01 * made.rows and beyond_chance(real, made, 0, int(varied.sum())):
        message = (
            f"{column.name} never changes within a real unit, but does within {int(varied.sum()):,} of the copy's "
            f"{made.units:,} units."
        )
        yield Finding(CARE, "fixed_within_unit", [column.name], count / made.rows, message)
