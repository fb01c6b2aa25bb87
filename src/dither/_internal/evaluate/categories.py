"""Categories that the copy lost or invented, and columns of which little is left."""

import re
from collections.abc import Iterator

import numpy as np

from dither._internal.evaluate.column_values import FEW_VALUES, ColumnValues, Marks
from dither._internal.evaluate.findings import (
    CARE,
    CHANCE,
    NOTE,
    Finding,
    beyond_chance,
    graded,
    in_words,
    of_rows,
    percent,
)
from dither._internal.kinds.synth.decoders import OTHER
from dither._internal.spec import NUMERIC

_ALL = 0.95  # of the cells, beyond which the rest tell nothing
_MANY_VALUES = 200  # with more, text may be names or remarks even if people share them
_PERSONAL = re.compile("name|mail|address|phone|note|comment|remark|text|description", re.IGNORECASE)
_MAX_CODES = 1000
_COMMON = 5  # units that hold even the rarest value, in a column whose list of values is complete


def has_stand_ins(column: ColumnValues) -> bool:
    """Whether the copy made this column's values up, as it should for ids and free text."""
    made_up = column.made_rows(column.stand_ins) > _ALL * column.made_counts.sum()
    personal = bool(_PERSONAL.search(column.name))
    return made_up and (
        column.is_identifier
        or column.real_values > _MANY_VALUES
        or (personal and column.real_values > FEW_VALUES)
    )


def lost_column(column: ColumnValues) -> Finding | None:
    """A column that has values in the real table, and next to none in the copy."""
    filled = 1 - column.real_shares[-1]
    useless = column.placeholders if has_stand_ins(column) else column.placeholders | column.stand_ins
    left = column.made_shares[:-1][~useless].sum()
    holding = column.real.units_among(column.real_codes < column.values.size)
    if left > (1 - _ALL) * filled or column.misfits[1] > column.made.rows / 2:
        return None
    if not (useless.any() or filled > 0.5 or beyond_chance(column.made, column.real, 0, holding)):
        return None
    what = _placeholder_words(column) if useless.any() else "empty"
    count = column.made_rows(useless) or column.made.rows - int(column.made_counts.sum())
    message = (
        f"{column.name} is lost: it is {what} in {of_rows(count, column.made.rows)}. The real column has "
        f"{column.real_values:,} different values. Leave it out of the copy, or declare its values or bounds."
    )
    return Finding(graded(filled, 0.01, 0.05), "lost_column", [column.name], float(filled), message)


def category_faults(column: ColumnValues) -> Iterator[Finding]:
    yield from _empty_cells(column)
    made_up = column.is_identifier or has_stand_ins(column)
    yield from _lost(column, made_up)
    if column.real_values and not made_up:
        yield from _invented(column)


def _placeholder_words(column: ColumnValues) -> str:
    return OTHER if column.placeholders.any() else f"made up, as in {column.example(column.stand_ins)},"


def _empty_cells(column: ColumnValues) -> Iterator[Finding]:
    real, made, empty = column.real, column.made, column.values.size
    ours, theirs = float(column.real_shares[-1]), float(column.made_shares[-1])
    in_real, in_made = (
        real.units_among(column.real_codes == empty),
        made.units_among(column.made_codes == empty),
    )
    if column.misfits[1]:
        return
    if not theirs and ours >= 0.002 and beyond_chance(made, real, 0, in_real):
        message = f"{column.name} is never empty in the copy, but is in {percent(ours)} of real rows."
        yield Finding(graded(ours, 0.01), "empty_cells", [column.name], ours, message)
    elif theirs >= 0.01 + 3 * ours and beyond_chance(real, made, in_real, in_made):
        usual = f"in {percent(ours)} of real ones" if ours else "never in the real table"
        message = f"{column.name} is empty in {percent(theirs)} of the copy's rows, and {usual}."
        yield Finding(graded(theirs - ours, 0.05, 0.5), "empty_cells", [column.name], theirs, message)


def _invented(column: ColumnValues) -> Iterator[Finding]:
    """A fresh sample has new values about as often as the real table has values that one unit holds alone."""
    if column.spec.values or column.kind == "boolean":
        return
    marks = ~column.is_real & ~column.placeholders & ~column.stand_ins
    alone = column.holders == 1
    share, expected = column.share(marks), column.real_counts[alone].sum() / column.real.rows
    if not share or not (
        column.is_categorical or (column.kind in NUMERIC and column.real_values <= _MAX_CODES)
    ):
        return
    complete = column.holders[column.is_real].min() >= _COMMON
    unusual = column.unusual(marks, alone) and share > 2 * expected
    new = np.count_nonzero(marks & (column.made_counts > 0))
    message = (
        f"{column.name} has {'a value' if new == 1 else f'{new:,} values'} that the real table never has, "
        f"in {column.where(marks)}, such as {column.example(marks)}."
    )
    if not column.is_categorical:
        # Amounts that cluster, such as prices, look just like codes. Only the steward can tell them apart.
        if not unusual or share < 0.01 or not _has_gaps(column, marks):
            return
        level = graded(share, 0.25)
        message += f" If its {column.real_values:,} values are codes, declare category = true."
    elif not unusual:
        if not complete:
            return
        # Where no real category is rare, a few units with a new one are already hard to believe.
        plain = column.real_values > 1 and column.real_shares[:-1][column.is_real].min() >= 0.01
        level = (
            CARE
            if plain and column.made.units_among(np.append(marks, False)[column.made_codes]) > 3
            else NOTE
        )
    elif _is_count(column) and not complete:  # whose thin tail has gaps that a copy may fill
        level = graded(share, 0.01, 0.25)
    else:
        level = graded(share, 0, 0.005)
    yield Finding(level, "invented_values", [column.name], share, message)


def _is_count(column: ColumnValues) -> bool:
    if column.kind not in NUMERIC or column.spec.category or column.is_named_code:
        return False
    return bool((column.numbers[column.is_real] % 1 == 0).all())


def _has_gaps(column: ColumnValues, marks: Marks) -> bool:
    """Whether the new values are whole numbers between real ones, and so no matter of range or precision."""
    first, last = np.flatnonzero(column.is_real)[[0, -1]]
    inside = column.made_counts[first:last][marks[first:last]].sum()
    return bool((column.numbers % 1 == 0).all() and 2 * inside > column.made_rows(marks))


def _lost(column: ColumnValues, made_up: bool) -> Iterator[Finding]:
    """Real values that the copy never has, and the placeholders that it has in their place."""
    real, made = column.real, column.made
    # The chance that all who hold a value would fall in the real table, were the copy a fresh sample.
    chance = (real.units / (real.units + made.units)) ** column.holders
    lost = np.flatnonzero(
        (column.made_counts == 0) & (chance < CHANCE) & (column.is_categorical and not made_up)
    )
    lost = lost[np.argsort(-column.real_shares[lost], kind="stable")]
    marks = column.placeholders if made_up else column.placeholders | column.stand_ins
    total, replaced = float(column.real_shares[lost].sum()), column.share(marks)
    sentences = []
    if total >= 0.002:
        names = in_words([f"{column.shown(i)} ({percent(column.real_shares[i])})" for i in lost])
        if lost.size == 1:
            names = f"the value {column.shown(lost[0])}"
        sentences.append(
            f"{column.name} has lost {names}: {percent(total)} of real rows, and none in the copy."
        )
    if replaced >= 0.01:
        subject = "It" if sentences else column.name
        sentences.append(f"{subject} is {_placeholder_words(column)} in {column.where(marks)}.")
    if sentences:
        # The thin end of a count matters less than a category, which may be a group of people.
        least = 0.05 if column.is_ordered and not column.spec.category else 0.01
        level = graded(float(column.real_shares[lost].max(initial=0)), least, 0.2)
        share = max(total, replaced)
        level = CARE if level == NOTE and share >= 0.1 else level
        yield Finding(level, "lost_values", [column.name], share, " ".join(sentences))
