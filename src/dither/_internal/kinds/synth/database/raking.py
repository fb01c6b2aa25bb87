"""Drawing one variable for rows whose parents, and whose earlier variables, are drawn already. All post-processing.

A row's odds for each cell are the product of one factor from each term. The factors are fitted to the very rows that
are being drawn, by iterative proportional fitting, until those would show each term's table. So terms that say the same
thing twice do not count twice, and the variable keeps its own shares however long a history runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dither._internal.arrays import Floats, Indices, totals
from dither._internal.core.bounding.siblings import Habit
from dither._internal.kinds.synth.database.rows import Rows
from dither._internal.kinds.synth.database.terms import Term, feature_of, habit_of
from dither._internal.kinds.synth.decoders import Decoder

Odds = NDArray[np.float32]

_FITTED_ROWS = 30_000
_BLOCK = 100_000  # rows whose odds are held at a time
_DAMPING = (1, 1, 1, 1, 0.7, 0.5, 0.5)  # in each sweep. Noisy tables disagree, so the last sweeps compromise
_LATER_DAMPING = (1, 0.7, 0.5)
_ROUNDS = 3  # of fitting to a drawn history, and drawing it again
_LARGEST_STEP, _LARGEST_FACTOR = 30, 1e5

_GOLDEN = (5**0.5 - 1) / 2


@dataclass
class _Factor:
    term: Term
    odds: Odds  # by the table's row, and the variable's cell
    given: Indices | None  # the table's row for each of ours, once it is known

    @property
    def is_own(self) -> bool:
        """Whether it links the variable with itself, in earlier siblings."""
        return self.term.given == self.term.variable

    def find_given(self, rows: Rows, decoder: Decoder) -> None:
        term = self.term
        feature = feature_of(term.given, term.relation, len(term.counts) - 1, decoder)
        self.given = self.place(rows.seen(feature) if feature else rows.cells[term.given])

    def place(self, cells: Indices) -> Indices:
        """A saved model that was edited may name cells that the table lacks."""
        return np.minimum(cells, len(self.term.counts) - 1)


def draw(
    rows: Rows,
    name: str,
    decoder: Decoder,
    shares: Floats,
    terms: Sequence[Term],
    generator: np.random.Generator,
    *,
    where: NDArray[np.bool_] | None = None,
    heads: Indices | None = None,
    distinct: NDArray[np.bool_] | None = None,
) -> None:
    """Give `rows` the cells called `name`, with these shares of their weight.

    The variable applies only `where` that is true. With `heads`, each row has the cell of the sibling that is named
    there. Cells that are `distinct` come once at most in a group.
    """
    count, size = len(rows), shares.size
    active, weights = np.ones(count, np.bool_) if where is None else where, rows.weights
    if heads is not None:
        active, weights = heads == np.arange(count), totals(heads, weights, count)
    factors = [_Factor(term, np.ones((len(term.counts), size), np.float32), None) for term in terms]
    own, others = ([factor for factor in factors if factor.is_own == wanted] for wanted in (True, False))
    for factor in others:
        factor.find_given(rows, decoder)
    base, drawn = shares.astype(np.float32), np.flatnonzero(active)
    fitted = generator.permutation(drawn)[:_FITTED_ROWS]
    cells = rows.cells[name] = np.full(count, size, np.int16)
    for turn in range(1 + _ROUNDS * bool(own) if drawn.size else 0):
        for factor in own if turn else ():
            factor.find_given(rows, decoder)
        _fit(base, factors, fitted, weights[fitted], shares, _LATER_DAMPING if turn else _DAMPING)
        chance = _evenly_spread(others, rows, generator)
        if turn or distinct is not None:
            _draw_in_order(cells, rows, base, factors, chance, active, habit_of(name, decoder), distinct)
        else:
            for block in _blocks(drawn):
                cells[block] = _chosen(_odds(base, others, block), chance[block])
    if heads is not None:
        cells[:] = cells[heads]


def _blocks(rows: Indices) -> Iterator[Indices]:
    return (rows[start : start + _BLOCK] for start in range(0, rows.size, _BLOCK))


def _odds(base: Odds, factors: Sequence[_Factor], rows: Indices) -> Odds:
    odds = np.tile(base, (rows.size, 1))
    for i, factor in enumerate(factors):
        if factor.given is not None:
            odds *= factor.odds[factor.given[rows]]
        if i % 4 == 3:  # so that single precision has room
            _normalise(odds)
    return _normalise(odds)


def _normalise(odds: Odds) -> Odds:
    odds += np.float32(1e-30)
    odds /= (odds @ np.ones(odds.shape[1], np.float32))[:, None]
    return odds


def _chosen(odds: Odds, chance: Floats) -> Indices:
    ladder = np.cumsum(odds, axis=1)
    return np.asarray((ladder[:, :-1] < (chance * ladder[:, -1])[:, None]).sum(axis=1))


def _evenly_spread(factors: Sequence[_Factor], rows: Rows, generator: np.random.Generator) -> Floats:
    """Uniform numbers that cover 0 to 1 evenly among rows with like odds and parents, which lessens chance error."""
    strongest = sorted(factors, key=lambda factor: -np.log(factor.odds).std())[:1]
    keys = [
        *(factor.given for factor in strongest if factor.given is not None),
        *map(rows.cells.__getitem__, rows.strata),
    ]
    count = len(rows)
    order = generator.permutation(count)
    order = order[np.lexsort([key[order] for key in reversed(keys)])] if keys else order
    chance = np.empty(count)
    chance[order] = (generator.random() + _GOLDEN * np.arange(count)) % 1
    return chance


def _fit(
    base: Odds,
    factors: Sequence[_Factor],
    rows: Indices,
    weights: Floats,
    shares: Floats,
    dampings: Sequence[float],
) -> None:
    weights = (weights / weights.sum()).astype(np.float32)
    steps = []
    for factor in factors:
        if factor.given is not None:
            given = factor.given[rows]
            adder = sparse.csr_array((weights, (given, np.arange(rows.size))), (len(factor.odds), rows.size))
            target = _with_margins(np.array(factor.term.counts), adder.sum(axis=1), shares)
            steps.append((factor, given, adder, target))
    odds = _odds(base, factors, rows)
    for damping in dampings if steps else ():
        for factor, given, adder, target in steps:
            step = _ratio(target, adder @ odds) ** np.float32(damping)
            moved = np.clip(factor.odds * step, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR)
            odds *= (moved / factor.odds)[given]
            factor.odds = moved
            _normalise(odds)
    for _ in range(4 if steps else 0):
        step = _ratio(shares, weights @ odds)
        base *= step
        odds *= step
        _normalise(odds)
    base /= base.sum()


def _ratio(wanted: Floats, found: Odds) -> Odds:
    return np.clip((wanted + 1e-9) / (found + 1e-9), 1 / _LARGEST_STEP, _LARGEST_STEP).astype(np.float32)


def _with_margins(table: Floats, lines: Floats, columns: Floats) -> Floats:
    """The table's link, with the shares that these rows have of what is given, and are to have of the variable."""
    table = table / max(table.sum(), 1e-300) + 1e-7 * columns + 1e-30
    for _ in range(30):
        table *= (columns + 1e-30) / table.sum(axis=0)
        table *= ((lines + 1e-30) / table.sum(axis=1))[:, None]
    return table


def _draw_in_order(
    cells: Indices,
    rows: Rows,
    base: Odds,
    factors: Sequence[_Factor],
    chance: Floats,
    active: NDArray[np.bool_],
    habit: Habit,
    distinct: NDArray[np.bool_] | None,
) -> None:
    """The first rows of all groups, then the second rows, and so on."""
    siblings, none = rows.siblings, base.size
    others = [factor for factor in factors if not factor.is_own]
    after, habits = np.ones((none + 1, none), np.float32), np.ones((habit.size + 1, none), np.float32)
    for factor in factors:
        if factor.is_own:
            table = habits if factor.term.relation == "habit" else after
            table *= factor.odds[factor.place(np.arange(len(table)))]
    previous = np.full(siblings.starts.size, none)
    sums = np.zeros((previous.size, habit.scores.shape[1]))
    free = np.ones((previous.size if distinct is not None else 0, none + 1), np.float32)
    has_habit = (habits != 1).any()
    for block in _blocks(np.argsort(siblings.place, kind="stable")):
        odds, ends = _odds(base, others, block), np.flatnonzero(np.diff(siblings.place[block], append=-1)) + 1
        for start, end in zip([0, *ends], ends, strict=False):
            own = block[start:end]
            groups = siblings.group[own]
            now = odds[start:end] * after[previous[groups]]
            if has_habit:
                now *= habits[habit.classes(sums[groups])]
            if distinct is not None:
                now *= free[groups, :-1]
            chosen = previous[groups] = cells[own] = np.where(active[own], _chosen(now, chance[own]), none)
            if has_habit:
                sums[groups] += habit.scores[chosen]
            if distinct is not None:
                free[groups, chosen] = np.where(np.append(distinct, False)[chosen], 1e-12, 1)
