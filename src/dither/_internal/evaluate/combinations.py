"""Values that go together in the real table, where the cells of the scores are too coarse to show it."""

import heapq
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.evaluate.column_values import Marks, holders, shown
from dither._internal.evaluate.findings import Finding, graded, in_words, of_rows
from dither._internal.evaluate.sampled_rows import LEAST, SCREEN, SUPPORT, Tables
from dither._internal.evaluate.shared_cells import Pair
from dither._internal.evaluate.utility import Link

_MOST_VALUES = 300  # of a column whose values are a list, such as a menu's prices
_MOST_LINKS, _MOST_GROUPS = 40, 60
_CLOSED = (
    0.005  # the most rows of a fresh sample that may be new, for the real combinations to be all there are
)


def unseen_combinations(tables: Tables, pairs: Sequence[Pair], links: Sequence[Link]) -> Iterator[Finding]:
    """Of two or three strongly linked columns. A fresh sample has new ones as often as one real unit has its own."""
    listed = {
        pair.name: pair for pair in pairs if np.count_nonzero(np.bincount(pair.exact[0])) <= _MOST_VALUES
    }
    strength = {link.columns: link.independent for link in links if listed.keys() >= set(link.columns)}
    strongest = heapq.nlargest(_MOST_LINKS, strength, key=strength.__getitem__)
    place = list(listed)
    # Two columns whose values all have cells of their own are checked on those cells.
    groups: list[tuple[str, ...]] = [two for two in strongest if any(listed[name].ranges for name in two)]
    triples = dict.fromkeys(
        tuple(sorted({*one, *other}, key=place.index))
        for one, other in itertools.combinations(strongest, 2)
        if len({*one, *other}) == 3
    )
    groups += heapq.nlargest(
        _MOST_GROUPS,
        triples,
        key=lambda three: sum(strength.get(two, 0) for two in itertools.combinations(three, 2)),
    )
    for group in groups:
        yield from _unseen(tables, [listed[name] for name in group])


def _unseen(tables: Tables, group: Sequence[Pair]) -> Iterator[Finding]:
    rows = group[0].real.size
    combined, usable = np.zeros(rows + group[0].made.size, np.int64), np.ones(group[0].made.size, bool)
    for pair in group:
        # A value that is empty or not real has a check of its own.
        is_real = np.bincount(pair.exact[0], minlength=pair.values.size + 1) > 0
        usable &= is_real[pair.exact[1]] & (pair.exact[1] < pair.values.size)
        combined = combined * (_MOST_VALUES + 1) + np.cumsum(is_real)[np.concatenate(pair.exact)]
    distinct, codes = np.unique(combined, return_inverse=True)
    held = holders(codes[:rows], tables.real.owners[tables.real.sample], distinct.size)
    alone, broken = held[codes[:rows]] == 1, usable & (held[codes[rows:]] == 0)
    share = float(broken.mean())
    if alone.mean() > _CLOSED or share < 0.01 + 5 * alone.mean() or not tables.unusual(broken, alone):
        return
    row = np.argmax(codes[rows:] == np.bincount(codes[rows:][broken]).argmax())
    example = [f"{pair.name} = {shown(pair.values[pair.exact[1][row]], pair.kind)}" for pair in group]
    names = [pair.name for pair in group]
    message = (
        f"{in_words(names)} have a combination that no real row has in {of_rows(int(broken.sum()), broken.size)}, "
        f"such as {example[0]} with {in_words(example[1:])}."
    )
    yield Finding(graded(share, 0.05), "combination", names, share, message)


def fixed_values(tables: Tables, pairs: Sequence[Pair]) -> Iterator[Finding]:
    """An amount that has one value throughout a category, as a loan that is paid off has a balance of 0."""
    some = np.random.default_rng(0).permutation(tables.real.sample.size)[:SCREEN]
    for cause in (pair for pair in pairs if not pair.ranges):
        for effect in (pair for pair in pairs if pair.ranges):
            if _fixed(cause, effect, some)[0].any():
                yield from _unfixed(tables, cause, effect)


def _fixed(cause: Pair, effect: Pair, rows: Indices | slice) -> tuple[Marks, Indices]:
    """The cells of the cause in which these real rows have one value of the effect, and each cell's value."""
    cells, codes = cause.real[rows], effect.exact[0][rows]
    filled = codes < effect.values.size
    cells, codes = cells[filled], codes[filled]
    value = np.zeros(cause.size, np.intp)
    value[cells] = codes
    varies = np.bincount(cells[codes != value[cells]], minlength=cause.size) > 0
    fixed = ~varies & (np.bincount(cells, minlength=cause.size) >= 5)
    fixed[cause.pooled] = False
    return fixed, value


def _unfixed(tables: Tables, cause: Pair, effect: Pair) -> Iterator[Finding]:
    fixed, value = _fixed(cause, effect, slice(None))
    filled = effect.exact[0] < effect.values.size
    units = holders(cause.real[filled], tables.real.owners[tables.real.sample][filled], cause.size)
    usual = np.bincount(effect.exact[0][filled], minlength=effect.values.size) / filled.sum()
    fixed &= units * (1 - usual[value]) >= SUPPORT
    broken = (
        fixed[cause.made] & (effect.exact[1] != value[cause.made]) & (effect.exact[1] < effect.values.size)
    )
    if (share := float(broken.mean())) < LEAST or not tables.unusual(broken):
        return
    counts = np.bincount(cause.made[broken])
    cell = int(counts.argmax())
    when = "empty" if cell == cause.empty else cause.labels[cell]
    broke = "that" if np.count_nonzero(counts) == 1 else "such patterns between the two"
    message = (
        f"In the real table, {effect.name} is always {shown(effect.values[value[cell]], effect.kind)} where "
        f"{cause.name} is {when}. The copy breaks {broke} in {of_rows(int(broken.sum()), broken.size)}."
    )
    yield Finding(graded(share, 0.01), "fixed_value", [effect.name, cause.name], share, message)
