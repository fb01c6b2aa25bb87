"""Columns that are the sum of a few others, or the product of two, in all or nearly all real rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.evaluate.column_values import Marks
from dither._internal.evaluate.findings import Finding, graded, of_rows, percent
from dither._internal.evaluate.sampled_rows import LEAST, SCREEN, Tables, differ, numbers, screen
from dither._internal.evaluate.shared_cells import Pair

_FIRST_ROWS = 64
_EXCEPTIONS = 0.02  # of the real rows, such as loans that were written off
_TELLING = 8  # rows in which each term matters
_TRIES, _HASHED_ROWS = 4, 16  # several tries, as one real exception spoils a hash
_MOST_SUMS = 200  # from one try


@dataclass(frozen=True)
class _Formula:
    """Columns are known by their positions."""

    result: int
    terms: tuple[int, ...]
    is_product: bool = False

    def value(self, terms: Sequence[Floats]) -> Floats:
        return np.asarray(np.prod(terms, axis=0) if self.is_product else np.sum(terms, axis=0))

    def broken(self, pairs: Sequence[Pair], side: int) -> Marks:
        terms = [numbers(pairs[i], side) for i in self.terms]
        return differ(self.value(terms), numbers(pairs[self.result], side))

    def holds(self, rows: Floats) -> bool:
        """Rows of zeros and ones, or of tiny numbers, fit almost any formula. So each term must matter."""
        terms = [rows[i] for i in self.terms]
        value, result = self.value(terms), rows[self.result]
        filled, broken = ~np.isnan(value + result), differ(value, result)
        if broken.sum() > _EXCEPTIONS * filled.sum() or np.unique(result[filled]).size < 5:
            return False
        matters = (filled & differ(value, self.value(terms[:i] + terms[i + 1 :])) for i in range(len(terms)))
        return all(some.sum() >= _TELLING and broken[some].mean() <= 0.1 for some in matters)


def broken_formulas(tables: Tables, pairs: Sequence[Pair]) -> Iterator[Finding]:
    if len(pairs) < 3:
        return
    rows = screen(pairs, SCREEN)
    candidates = dict.fromkeys([*_of_two(rows[:, :_FIRST_ROWS]), *_longer_sums(rows)])
    for formula in dict.fromkeys(_completed(each, pairs) for each in candidates if each.holds(rows)):
        ours, theirs = formula.broken(pairs, 0), formula.broken(pairs, 1)
        share = float(theirs.mean())
        if share < LEAST + 3 * ours.mean() or not tables.unusual(theirs, ours):
            continue
        result, terms = pairs[formula.result].name, [pairs[i].name for i in formula.terms]
        usual = f"all but {percent(ours.mean())} of real rows" if ours.any() else "every real row"
        message = (
            f"{result} is {(' times ' if formula.is_product else ' plus ').join(terms)} in {usual}. "
            f"The copy breaks that in {of_rows(int(theirs.sum()), theirs.size)}. Declare it as an `equals` rule."
        )
        yield Finding(graded(share, 0.01), "computed", [result, *terms], share, message)


def _of_two(rows: Floats) -> Iterator[_Formula]:
    left, right = np.triu_indices(len(rows), 1)
    for is_product in (False, True):
        combined = rows[left] * rows[right] if is_product else rows[left] + rows[right]
        telling = (differ(combined, rows[left]) & differ(combined, rows[right])).sum(axis=1) >= _TELLING
        candidates = np.flatnonzero(telling)
        for k, result in enumerate(rows):
            likely = candidates[differ(combined[candidates, :6], result[:6]).sum(axis=1) <= 1]
            for each in likely[differ(combined[likely], result).sum(axis=1) <= 3]:
                yield _Formula(k, (int(left[each]), int(right[each])), is_product)


def _longer_sums(rows: Floats) -> Iterator[_Formula]:
    """Of three or four terms. A column's hash is linear in its cents, so the hash of a sum is the sum of hashes."""
    generator = np.random.default_rng(0)
    fullest = np.argsort(np.isnan(rows).sum(axis=0), kind="stable")[: _TRIES * _HASHED_ROWS]
    cents = np.round(np.nan_to_num(rows[:, fullest]).clip(-1e15, 1e15) * 100).astype(np.int64)
    for some in np.split(cents, _TRIES, axis=1):
        hashes = some @ generator.integers(2**62, size=_HASHED_ROWS)  # which wraps round
        yield from islice(_matching(hashes.tolist()), _MOST_SUMS)


def _matching(hashes: Sequence[int]) -> Iterator[_Formula]:
    """A result less its last one or two terms is looked up among the sums of two."""
    live = [i for i, each in enumerate(hashes) if each]
    twos = [(i, j) for i in live for j in live if i < j]
    tails: list[tuple[int, ...]] = [*((i,) for i in live), *twos]
    heads = {(hashes[i] + hashes[j]) % 2**64: (i, j) for i, j in twos}
    known = np.array(list(heads), np.uint64)
    sums = np.array([sum(hashes[i] for i in tail) % 2**64 for tail in tails], np.uint64)
    for result in live:
        rests = np.uint64(hashes[result] % 2**64) - sums
        for each in np.flatnonzero(np.isin(rests, known)):
            head, tail = heads[int(rests[each])], tails[each]
            if head[-1] < tail[0] and result not in head + tail:
                yield _Formula(result, head + tail)


def _completed(formula: _Formula, pairs: Sequence[Pair]) -> _Formula:
    """With a term that is nearly always zero, such as a late fee, if that explains the real exceptions."""
    broken = np.flatnonzero(formula.broken(pairs, 0))
    if formula.is_product or not broken.size:
        return formula
    parts = [numbers(pairs[i], 0, broken) for i in formula.terms]
    rest = numbers(pairs[formula.result], 0, broken) - formula.value(parts)
    for i, pair in enumerate(pairs):
        if (
            i not in (formula.result, *formula.terms)
            and np.mean(np.abs(numbers(pair, 0, broken) - rest) < 0.01) > 0.5
        ):
            longer = replace(formula, terms=tuple(sorted((*formula.terms, i))))
            if longer.broken(pairs, 0).sum() < broken.size / 2:
                return longer
    return formula
