"""Patterns between columns that the real table never breaks, though nobody declared them."""

import calendar
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dither._internal.arrays import Floats, Indices, tally
from dither._internal.evaluate.column_values import Marks
from dither._internal.evaluate.combinations import fixed_values, unseen_combinations
from dither._internal.evaluate.findings import CHANCE, NOT_FIT, NOTE, Finding, graded, of_rows, worst_first
from dither._internal.evaluate.formulas import broken_formulas
from dither._internal.evaluate.reading import Side
from dither._internal.evaluate.sampled_rows import LEAST, SCREEN, SUPPORT, Tables, numbers, screen
from dither._internal.evaluate.shared_cells import Pair
from dither._internal.evaluate.utility import Link
from dither._internal.spec import NUMERIC, TEMPORAL

_MOST = 4  # findings of one kind; the others are counted
_MONTH_DAYS = np.array([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def broken_patterns(
    pairs: Sequence[Pair], real: Side, made: Side, links: Sequence[Link]
) -> Iterator[Finding]:
    """`links` are those between these columns."""
    tables = Tables(real, made, CHANCE / max(1, len(pairs)))
    numeric = [pair for pair in pairs if pair.kind in NUMERIC]
    temporal = [pair for pair in pairs if pair.kind in TEMPORAL]
    yield from _impossible_days(tables, numeric)
    yield from briefly([*_orders(tables, numeric), *_orders(tables, temporal)])
    yield from briefly(broken_formulas(tables, numeric))
    named = {pair.name: pair for pair in pairs}
    unseen = [[named[name] for name in link.columns] for link in links if link.unseen]
    found = [finding for one, other in unseen for finding in _combinations(tables, one, other)]
    # Two columns that are badly combined make a bad combination with any third.
    told = [set(each.columns) for each in found if each.check == "combination" and each.level != NOTE]
    for finding in unseen_combinations(tables, pairs, links):
        if not any(columns <= set(finding.columns) for columns in told):
            found.append(finding)
            told += [set(finding.columns)] if finding.level != NOTE else []
    found += fixed_values(tables, pairs)
    for check in ("empty_together", "fixed_value", "combination"):
        yield from briefly(finding for finding in found if finding.check == check)


def briefly(findings: Iterable[Finding]) -> list[Finding]:
    """One broken column breaks its pattern with many others. So the worst few that share no column speak for all."""
    ranked, named = worst_first(findings), set[str]()
    kept: list[Finding] = []
    for finding in ranked:
        # Formulas that share one column are different faults.
        if len(kept) < _MOST and len(named.intersection(finding.columns)) <= (finding.check == "computed"):
            kept.append(finding)
            named.update(finding.columns)
    kept = [finding for finding in kept if finding.level != NOTE or finding is kept[0]]
    if more := len(ranked) - len(kept):
        others = f" {more:,} more such {'pattern is' if more == 1 else 'patterns are'} broken."
        kept[-1] = replace(kept[-1], message=kept[-1].message + others)
    return kept


def _orders(tables: Tables, pairs: Sequence[Pair]) -> Iterator[Finding]:
    if len(pairs) < 2:
        return
    real, unrelated, made = (
        screen(pairs, SCREEN),
        screen(pairs, SCREEN, seed=1),
        screen(pairs, SCREEN, 1),
    )
    for i, first in enumerate(pairs):
        held = ~(real[i] > real).any(axis=1) & (made[i] > made).any(axis=1)
        for j in np.flatnonzero(held).tolist():
            second, by_chance = pairs[j], float(np.mean((real[i] > unrelated[j]) & ~np.isnan(real[j])))
            # Numbers whose ranges hardly overlap measure different things, and their order means nothing.
            timed = first.kind in TEMPORAL
            if by_chance < (0.01 if timed else 0.1) or not tables.supported(by_chance):
                continue
            broken = numbers(first, 1) > numbers(second, 1)
            share = float(broken.mean())
            if share < LEAST or (numbers(first, 0) > numbers(second, 0)).any() or not tables.unusual(broken):
                continue
            message = (
                f"{first.name} is {'after' if timed else 'above'} {second.name} in "
                f"{of_rows(int(broken.sum()), broken.size)}. It never is in the real table. "
                f"If that is a rule, add {{ order = {json.dumps([first.name, second.name], ensure_ascii=False)} }} "
                "to the table's rules in dither.toml."
            )
            level = graded(share, 0.01, 0.1 if timed else 2)
            yield Finding(level, "order", [first.name, second.name], share, message)


def _impossible_days(tables: Tables, pairs: Sequence[Pair]) -> Iterator[Finding]:
    """A month and a day in columns of their own, known by their ranges and by never making 30 February."""

    def runs_to(pair: Pair, last: range) -> bool:
        filled = numbers(pair, 0)[~np.isnan(numbers(pair, 0))]
        return bool(filled.size and filled.min() >= 1 and filled.max() in last and (filled % 1 == 0).all())

    def too_late(months: Floats, days: Floats) -> Marks:
        known = (months >= 1) & (months <= 12)
        last = _MONTH_DAYS[np.where(known, months, 0).astype(int)]
        return np.asarray(known & (days <= 31) & (days > last))

    candidates = ([pair for pair in pairs if runs_to(pair, last)] for last in (range(2, 13), range(30, 32)))
    for month, day in itertools.product(*candidates):
        months, ours = numbers(month, 0), numbers(day, 0)
        by_chance = float(too_late(months, np.random.default_rng(0).permutation(ours)).mean())
        named = "month" in month.name.lower() and "day" in day.name.lower()
        if too_late(months, ours).any() or not (named or by_chance * ours.size >= SUPPORT):
            continue
        if (broken := too_late(numbers(month, 1), numbers(day, 1))).any():
            row = np.flatnonzero(broken)[:1]
            example = f"{numbers(day, 1, row)[0]:.0f} {calendar.month_name[int(numbers(month, 1, row)[0])]}"
            message = (
                f"{month.name} and {day.name} make a date that does not exist in "
                f"{of_rows(int(broken.sum()), broken.size)}, such as {example}."
            )
            yield Finding(NOT_FIT, "invalid_date", [month.name, day.name], float(broken.mean()), message)


def _combinations(tables: Tables, one: Pair, other: Pair) -> Iterator[Finding]:
    emptiness = [*_emptiness(tables, one, other), *_emptiness(tables, other, one)]
    yield from worst_first(emptiness)[:1]
    if one.ranges or other.ranges:  # bins that never meet are only a strong correlation
        return
    never, made = _never(tables, [one.real, other.real], [one.made, other.made], [one.size, other.size])
    for axis, pair in enumerate((one, other)):
        never.swapaxes(0, axis)[[*pair.pooled, *([] if pair.empty is None else [pair.empty])]] = False
    broken = never[one.made, other.made]
    if (share := float(broken.mean())) >= 0.01 and tables.unusual(broken):
        i, j = np.unravel_index(np.argmax(made * never), never.shape)
        message = (
            f"{one.name} and {other.name} have a combination that no real row has in "
            f"{of_rows(int(broken.sum()), broken.size)}, such as {one.name} = {one.labels[i]} with "
            f"{other.name} = {other.labels[j]}."
        )
        yield Finding(graded(share, 0.05), "combination", [one.name, other.name], share, message)


def _never(
    tables: Tables, real: Sequence[Indices], made: Sequence[Indices], shape: Sequence[int]
) -> tuple[Marks, Floats]:
    """The combinations that no real row has, though their parts are common, and the copy's count of each."""
    ours, theirs = (tally(codes, shape).reshape(shape) for codes in (real, made))
    by_chance = np.outer(ours.sum(axis=1), ours.sum(axis=0)) / ours.sum() ** 2
    return (ours == 0) & (by_chance * min(tables.real.units, ours.sum()) >= SUPPORT / 4), theirs


def _emptiness(tables: Tables, cause: Pair, effect: Pair) -> Iterator[Finding]:
    """Cells of one column with which the other is always empty, or never."""
    if effect.empty is None:
        return
    ours, theirs = ((cells == effect.empty).astype(np.uint8) for cells in (effect.real, effect.made))
    never, made = _never(tables, [cause.real, ours], [cause.made, theirs], [cause.size, 2])
    never[cause.pooled] = False
    broken = never[cause.made, theirs]
    if (share := float(broken.mean())) < LEAST or not tables.unusual(broken):
        return
    cell, is_empty = np.unravel_index(np.argmax(made * never), never.shape)
    label = cause.labels[cell]
    when = "empty" if cell == cause.empty else f"about {label[:-1]}" if label in cause.ranges else label
    broke = "that" if np.count_nonzero(made * never) == 1 else "such patterns between the two"
    message = (
        f"In the real table, {effect.name} is {'never' if is_empty else 'always'} empty where {cause.name} is "
        f"{when}. The copy breaks {broke} in {of_rows(int(broken.sum()), broken.size)}."
    )
    yield Finding(graded(share, 0.01), "empty_together", [effect.name, cause.name], share, message)
