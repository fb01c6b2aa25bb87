"""Patterns between columns that the real table never breaks, though nobody declared them."""

import calendar
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dither._internal.arrays import Floats, Indices, tally
from dither._internal.evaluate.column_values import Marks
from dither._internal.evaluate.findings import (
    CHANCE,
    NOT_FIT,
    NOTE,
    Finding,
    beyond_chance,
    graded,
    of_rows,
    worst_first,
)
from dither._internal.evaluate.reading import Side
from dither._internal.evaluate.shared_cells import Pair
from dither._internal.spec import NUMERIC, TEMPORAL

_SCREEN = 2000  # rows on which a pattern is tried first
_SCREEN_SUMS = 64
_SUPPORT = 20  # real units that would have broken a pattern, were its columns unrelated
_MOST = 4  # findings of one kind; the others are counted
_LEAST = 0.005  # of the copy's rows, for a pattern to be mentioned
_MONTH_DAYS = np.array([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


@dataclass(frozen=True)
class _Tables:
    real: Side
    made: Side
    chance: float  # for one pattern among the many that are tried

    def unusual(self, broken: Marks) -> bool:
        units = self.made.units_among(self.made.sample[broken])
        return beyond_chance(self.real, self.made, 0, units, self.chance)

    def supported(self, share: float) -> bool:
        return share * min(self.real.units, self.real.sample.size) >= _SUPPORT


def broken_patterns(
    pairs: Sequence[Pair], real: Side, made: Side, unseen: Iterable[tuple[Pair, Pair]]
) -> Iterator[Finding]:
    """`unseen` are the pairs of columns for which the copy has combinations of cells that the real table lacks."""
    tables = _Tables(real, made, CHANCE / max(1, len(pairs)))
    numeric = [pair for pair in pairs if pair.kind in NUMERIC]
    temporal = [pair for pair in pairs if pair.kind in TEMPORAL]
    yield from _impossible_days(tables, numeric)
    yield from _briefly([*_orders(tables, numeric), *_orders(tables, temporal)])
    yield from _briefly(_computed(tables, numeric))
    found = [finding for one, other in unseen for finding in _combinations(tables, one, other)]
    for check in ("empty_together", "combination"):
        yield from _briefly(finding for finding in found if finding.check == check)


def _briefly(findings: Iterable[Finding]) -> list[Finding]:
    """One broken column breaks its pattern with many others. So the worst few that share no column speak for all."""
    ranked, named = worst_first(findings), set[str]()
    kept: list[Finding] = []
    for finding in ranked:
        if len(kept) < _MOST and named.isdisjoint(finding.columns):
            kept.append(finding)
            named.update(finding.columns)
    kept = [finding for finding in kept if finding.level != NOTE or finding is kept[0]]
    if more := len(ranked) - len(kept):
        others = f" {more:,} more such {'pattern is' if more == 1 else 'patterns are'} broken."
        kept[-1] = replace(kept[-1], message=kept[-1].message + others)
    return kept


def _numbers(pair: Pair, side: int, rows: Indices | slice = slice(None)) -> Floats:
    assert pair.numbers is not None
    return pair.numbers[pair.exact[side][rows]]


def _screen(pairs: Sequence[Pair], rows: int, side: int = 0, seed: int = 0) -> Floats:
    """Some random rows of one table, with a line for each column."""
    some = np.random.default_rng(seed).integers(pairs[0].exact[side].size, size=rows)
    return np.array([_numbers(pair, side, some) for pair in pairs])


def _orders(tables: _Tables, pairs: Sequence[Pair]) -> Iterator[Finding]:
    if len(pairs) < 2:
        return
    real, unrelated, made = (
        _screen(pairs, _SCREEN),
        _screen(pairs, _SCREEN, seed=1),
        _screen(pairs, _SCREEN, 1),
    )
    for i, first in enumerate(pairs):
        held = ~(real[i] > real).any(axis=1) & (made[i] > made).any(axis=1)
        for j in np.flatnonzero(held).tolist():
            second, by_chance = pairs[j], float(np.mean((real[i] > unrelated[j]) & ~np.isnan(real[j])))
            # Numbers whose ranges hardly overlap measure different things, and their order means nothing.
            timed = first.kind in TEMPORAL
            if by_chance < (0.01 if timed else 0.1) or not tables.supported(by_chance):
                continue
            broken = _numbers(first, 1) > _numbers(second, 1)
            share = float(broken.mean())
            if (
                share < _LEAST
                or (_numbers(first, 0) > _numbers(second, 0)).any()
                or not tables.unusual(broken)
            ):
                continue
            message = (
                f"{first.name} is {'after' if timed else 'above'} {second.name} in "
                f"{of_rows(int(broken.sum()), broken.size)}. It never is in the real table. "
                f"If that is a rule, add {{ order = {json.dumps([first.name, second.name], ensure_ascii=False)} }} "
                "to the table's rules in dither.toml."
            )
            level = graded(share, 0.01, 0.1 if timed else 2)
            yield Finding(level, "order", [first.name, second.name], share, message)


def differ(one: Floats, other: Floats) -> Marks:
    """By more than rounding. An empty cell differs from nothing."""
    return np.asarray(np.abs(one - other) > 0.00501 + 1e-7 * np.abs(other))


def _computed(tables: _Tables, pairs: Sequence[Pair]) -> Iterator[Finding]:
    """A column that is the sum or the product of two others."""
    if len(pairs) < 3:
        return
    real = _screen(pairs, _SCREEN_SUMS)
    left, right = np.triu_indices(len(pairs), 1)
    for word, combine in (("plus", np.add), ("times", np.multiply)):
        combined = combine(real[left], real[right])
        # Rows of zeros and ones, or of tiny numbers, fit almost any formula.
        telling = (differ(combined, real[left]) & differ(combined, real[right])).sum(axis=1) >= 8
        candidates = np.flatnonzero(telling)
        for k, result in enumerate(pairs):
            likely = candidates[~differ(combined[candidates, :4], real[k, :4]).any(axis=1)]
            for each in likely[~differ(combined[likely], real[k]).any(axis=1)]:
                one, other = pairs[left[each]], pairs[right[each]]
                if np.unique(real[k][~np.isnan(real[k] + combined[each])]).size < 5:
                    continue
                ours, broken = (
                    differ(combine(_numbers(one, side), _numbers(other, side)), _numbers(result, side))
                    for side in (0, 1)
                )
                if not ours.any() and broken.mean() >= _LEAST and tables.unusual(broken):
                    message = (
                        f"{result.name} is {one.name} {word} {other.name} in every real row, but not in "
                        f"{of_rows(int(broken.sum()), broken.size)} of the copy. Declare that as an `equals` rule."
                    )
                    share = float(broken.mean())
                    yield Finding(
                        graded(share, 0.01), "computed", [result.name, one.name, other.name], share, message
                    )


def _impossible_days(tables: _Tables, pairs: Sequence[Pair]) -> Iterator[Finding]:
    """A month and a day in columns of their own, known by their ranges and by never making 30 February."""

    def runs_to(pair: Pair, last: range) -> bool:
        filled = _numbers(pair, 0)[~np.isnan(_numbers(pair, 0))]
        return bool(filled.size and filled.min() >= 1 and filled.max() in last and (filled % 1 == 0).all())

    def too_late(months: Floats, days: Floats) -> Marks:
        known = (months >= 1) & (months <= 12)
        last = _MONTH_DAYS[np.where(known, months, 0).astype(int)]
        return np.asarray(known & (days <= 31) & (days > last))

    candidates = ([pair for pair in pairs if runs_to(pair, last)] for last in (range(2, 13), range(30, 32)))
    for month, day in itertools.product(*candidates):
        months, ours = _numbers(month, 0), _numbers(day, 0)
        by_chance = float(too_late(months, np.random.default_rng(0).permutation(ours)).mean())
        named = "month" in month.name.lower() and "day" in day.name.lower()
        if too_late(months, ours).any() or not (named or by_chance * ours.size >= _SUPPORT):
            continue
        if (broken := too_late(_numbers(month, 1), _numbers(day, 1))).any():
            row = np.flatnonzero(broken)[:1]
            example = f"{_numbers(day, 1, row)[0]:.0f} {calendar.month_name[int(_numbers(month, 1, row)[0])]}"
            message = (
                f"{month.name} and {day.name} make a date that does not exist in "
                f"{of_rows(int(broken.sum()), broken.size)}, such as {example}."
            )
            yield Finding(NOT_FIT, "invalid_date", [month.name, day.name], float(broken.mean()), message)


def _combinations(tables: _Tables, one: Pair, other: Pair) -> Iterator[Finding]:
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
    tables: _Tables, real: Sequence[Indices], made: Sequence[Indices], shape: Sequence[int]
) -> tuple[Marks, Floats]:
    """The combinations that no real row has, though their parts are common, and the copy's count of each."""
    ours, theirs = (tally(codes, shape).reshape(shape) for codes in (real, made))
    by_chance = np.outer(ours.sum(axis=1), ours.sum(axis=0)) / ours.sum() ** 2
    return (ours == 0) & (by_chance * min(tables.real.units, ours.sum()) >= _SUPPORT / 4), theirs


def _emptiness(tables: _Tables, cause: Pair, effect: Pair) -> Iterator[Finding]:
    """Cells of one column with which the other is always empty, or never."""
    if effect.empty is None:
        return
    ours, theirs = ((cells == effect.empty).astype(np.uint8) for cells in (effect.real, effect.made))
    never, made = _never(tables, [cause.real, ours], [cause.made, theirs], [cause.size, 2])
    never[cause.pooled] = False
    broken = never[cause.made, theirs]
    if (share := float(broken.mean())) < _LEAST or not tables.unusual(broken):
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
