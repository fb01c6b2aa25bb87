"""Finding the columns that another column fixes, leaves empty or limits.

Noise and bins blur such a rule in a model, which then makes rows that cannot be. So where the model shows a blurred
one, the two columns are measured again leaf by leaf. If the exceptions are within the noise, it becomes a rule.

Privacy. Which columns are measured follows from the model. Each measurement is a marginal of the weighted records.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.binning.marginals import measure_marginal
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.bounding.formulas import Exceeds
from dither._internal.graphical.junction import Clique
from dither._internal.graphical.least_squares import Measurement, deviation_of
from dither._internal.graphical.row_sampler import Codes
from dither._internal.kinds.synth.dependencies import FILLED, FREE, Dependency
from dither._internal.kinds.synth.empty_cells import EmptyPatterns
from dither._internal.kinds.synth.orders import AtMost, blurred_orders
from dither._internal.kinds.synth.task import Task

_MOST_RULES, _MOST_PAIRS, _MOST_CELLS = 10, 4000, 20_000
_SHARP = 1 / 400  # the noise that is enough, as a share of the rows
_BLUNT = 1 / 50  # and that with which no rule could be told from a strong link
_NEARLY = 0.65  # how far a model must go from independence towards a rule
_LEAST_ROWS = 0.015  # as a share, for which a rule is to say that a column is empty
_CLEAR, _EXCEPTIONS = 4, 2.2  # deviations
_FIRST_FILLED = 0.7  # of the usual share, just past where a column is always empty
_COVERED = 0.85  # of the rows; a rule for fewer would bend the column, and only informs the model
_STRAY = 0.02  # the share of exceptions that a rule may always have
_PREFIXED = 0.9  # of a column's common values, which must start with one of another's to suggest a rule
_TESTED = "\0tested"  # no real column can have this name

_Test = TypeVar("_Test")


class _Hint(NamedTuple):
    """What the model suggests."""

    rows: float  # the share that the rule would be about
    source: int
    column: int
    kind: Literal["prefix", "fixes", "low", "high", "cells"]  # the last three say where the column is empty


@dataclass
class DependencySearch:
    records: Records
    columns: Mapping[str, Leaves]
    cells: Mapping[str, Indices]  # the model's, for each leaf
    fixed: Collection[str]  # within a unit
    task: Task
    budget: Fraction  # what is left for this
    fixing: list[Dependency] | None = None  # until they are looked for

    def find_fixed(self, probe: Sequence[Codes]) -> dict[Clique, Measurement]:
        """`probe` is a sample from the model. It gives what the rules say of the model's cells."""
        self.fixing, tables, leaves = [], {}, list(self.columns.values())
        hints = [hint for pair in self._pairs() for hint in _fixing_hints(self.task, leaves, probe, *pair)]
        # The column with more values fixes the other. No rule may change the source of an earlier one.
        hints.sort(key=lambda hint: (-np.count_nonzero(leaves[hint.source].mass), -hint.rows))
        hints = [*(hint for pair in self._pairs() for hint in _prefix_hints(leaves, *pair)), *hints]
        chosen: list[_Hint] = []
        for hint in hints:
            if not any(hint.column in (each.column, each.source) for each in chosen):
                chosen.append(hint)
        for hint, amount in self._paid(chosen, self.budget / 2):
            source, column = leaves[hint.source], leaves[hint.column]
            if hint.kind == "prefix":
                wanted, rows, deviation = self._test_prefixes(hint, source, column, amount)
            else:
                own = np.arange(source.mass.size), np.arange(column.mass.size)
                counts, rows, deviation = self._measure(hint, *own, amount)
                wanted = _fixed_leaves(counts, rows, deviation, source, column)
            if (wanted != FREE).any():
                if hint.kind == "prefix" or rows[wanted != FREE].sum() > _COVERED * rows.sum():
                    self.fixing.append(
                        Dependency(source=hint.source, column=hint.column, wanted=wanted.tolist())
                    )
                table = self._in_cells(hint, wanted, rows, probe)
                pair = tuple(sorted((hint.source, hint.column)))
                tables[pair] = Measurement(table if hint.source < hint.column else table.T, deviation / 2)
        return tables

    def finish(self, probe: Sequence[Codes], patterns: EmptyPatterns | None) -> list[Dependency]:
        if self.fixing is None:
            self.find_fixed(probe)
        names, leaves, chosen = list(self.columns), list(self.columns.values()), list[_Hint]()
        hints = [hint for pair in self._pairs() for hint in _emptying_hints(self.task, leaves, probe, *pair)]
        # Columns that are always empty together share one rule.
        twins = [
            [names.index(each) for each in patterns.twins(name)] if patterns else [i]
            for i, name in enumerate(names)
        ]
        for hint in sorted(hints, reverse=True):
            if not any(each.column in twins[hint.column] or each.source == hint.column for each in chosen):
                chosen.append(hint)
        rules = []
        for hint, amount in self._paid(chosen, self.budget):
            column, ours = leaves[hint.column], _source_cells(leaves[hint.source], hint)
            is_missing = (np.arange(column.mass.size) == column.mass.size - 1).astype(np.intp)
            counts, rows, deviation = self._measure(hint, ours, is_missing, amount)
            wanted = _empty_cells(counts, rows, deviation, hint.kind, column, self.task.rows)[ours]
            for twin in twins[hint.column] if (wanted != FREE).any() else ():
                own = np.where(wanted >= 0, leaves[twin].mass.size - 1, wanted)
                if twin != hint.source:
                    rules.append(Dependency(source=hint.source, column=twin, wanted=own.tolist()))
        return [*rules, *(self.fixing or ())]

    def find_orders(
        self, probe: Sequence[Codes], numbers: Collection[str], rules: Sequence[Dependency]
    ) -> list[AtMost]:
        """Among these `numbers`, leaving out those whose values one of the `rules` ties together."""
        names, leaves, task = list(self.columns), list(self.columns.values()), self.task
        fixing = [each for each in rules if not each.is_of_emptiness(leaves[each.column].mass.size - 1)]
        tied = {names[i] for each in fixing for i in (each.source, each.column)}
        tied |= {names[each.source] for each in rules}
        columns = {
            name: (leaves[i], self.cells[name], probe[i])
            for i, name in enumerate(names)
            if name in numbers and name not in tied
        }
        noise = task.likely_noise(self.budget / 4) / task.rows if self.budget > 0 else np.inf
        hints = [each for each in blurred_orders(columns, task.generator) if each.broken > _CLEAR * noise]
        found: list[AtMost] = []
        for (broken, rule), amount in self._paid(hints, self.budget):
            derived = self.records.derived(_TESTED, Exceeds((rule.column, rule.limit)))
            marginal = derived.coded([(_TESTED, Cells(np.ones(1)))]).marginal((0,))
            noisy = task.meter.add_noise(marginal, amount, "look for rules")
            allowed = min(_EXCEPTIONS * deviation_of(noisy) / task.rows + _STRAY / 4, broken / 2)
            if noisy.values[0] < allowed * task.rows:
                found.append(rule)
        return found

    def _test_prefixes(
        self, hint: _Hint, source: Leaves, column: Leaves, amount: Fraction
    ) -> tuple[Indices, Floats, float]:
        """The column's leaf for each of the source's, or FREE for all if rows differ; their rows; and the noise."""
        wanted, theirs = _prefixes(source, column), np.arange(column.mass.size)
        counts, _, deviation = self._measure(
            hint, np.where(wanted == FREE, theirs[-1], wanted), theirs, amount
        )
        rows, used = source.mass * self.task.rows / source.mass.sum(), np.unique(wanted[wanted != FREE])
        expected, noise = (
            rows[wanted != FREE].sum(),
            math.sqrt(used.size * deviation**2 + source.variance.sum()),
        )
        allowed = min(_STRAY * expected + _EXCEPTIONS * noise, 0.25 * expected)
        holds = expected - counts[used, used].sum() < allowed
        return wanted if holds else np.full(wanted.size, FREE), rows, deviation

    def _pairs(self) -> list[Clique]:
        """A source and a column. What is fixed within a unit cannot follow from what is not."""
        names = list(self.columns)
        usable = [
            i for i, each in enumerate(self.columns.values()) if each.mass[:-2].any() and not each.unlinked
        ]
        pairs: list[Clique] = [
            (a, b)
            for a, b in itertools.permutations(usable, 2)
            if names[a] in self.fixed or names[b] not in self.fixed
        ]
        return self.task.at_most(_MOST_PAIRS, pairs)

    def _paid(self, hints: Sequence[_Test], budget: Fraction) -> list[tuple[_Test, Fraction]]:
        """The first so many that the budget can test, and what each gets."""
        task = self.task
        for count in range(min(len(hints), _MOST_RULES), 0, -1):
            noise = task.likely_noise(budget / count) / task.rows
            if noise <= _BLUNT:
                needed = float(np.clip((noise / _SHARP) ** task.meter.norm, 0.01, 1))
                amount = task.meter.share(
                    float(budget / count / task.meter.left.amount) * needed * (1 - 1e-9)
                )
                self.budget -= count * amount
                return [(hint, amount) for hint in hints[:count]]
        return []

    def _measure(
        self, hint: _Hint, ours: Indices, theirs: Indices, amount: Fraction
    ) -> tuple[Floats, Floats, float]:
        """Noisy counts, with the two columns' leaves in these cells; the source's rows in each; and the noise."""
        names, task = list(self.columns), self.task
        source, column = self.columns[names[hint.source]], self.columns[names[hint.column]]
        coded = self.records.coded(
            [
                (names[hint.source], replace(source.cells, merged=ours)),
                (names[hint.column], replace(column.cells, merged=theirs)),
            ]
        )
        noisy = measure_marginal(coded, (0, 1), task.rows, task.meter, amount, "look for rules")
        rows = np.bincount(ours, source.mass) * task.rows / source.mass.sum()
        return noisy.values.reshape(rows.size, -1), rows, deviation_of(noisy)

    def _in_cells(self, hint: _Hint, wanted: Indices, rows: Floats, probe: Sequence[Codes]) -> Floats:
        """Leaves that the rule leaves free keep the model's shares."""
        cells, task = list(self.cells.values()), self.task
        ours, theirs = cells[hint.source], cells[hint.column]
        model = task.expected(probe, (hint.source, hint.column), 1).reshape(ours.max() + 1, -1) + 1e-12
        table = np.bincount(ours, rows * (wanted == FREE))[:, None] * model / model.sum(axis=1, keepdims=True)
        np.add.at(table, (ours[wanted != FREE], theirs[wanted[wanted != FREE]]), rows[wanted != FREE])
        return np.asarray(table)


def _single(leaves: Leaves) -> NDArray[np.bool_]:
    """The leaves that hold one value, of which missing is one."""
    narrow = np.diff(leaves.cells.edges) <= leaves.whole
    return np.concatenate([np.ones(leaves.cells.listed.size, np.bool_), narrow, [False, True]])


def _prefixes(source: Leaves, column: Leaves) -> Indices:
    """For each leaf of the source, the column's longest value with which it starts, or FREE."""
    places = {value: i for i, value in enumerate(column.cells.listed) if column.mass[i]}
    wanted = [
        next((places[value[:end]] for end in range(len(value) - 1, 0, -1) if value[:end] in places), FREE)
        for value in source.cells.listed
    ]
    return np.array([*wanted, FREE, FREE])


def _prefix_hints(leaves: Sequence[Leaves], a: int, b: int) -> Iterator[_Hint]:
    """As a grade of B is the start of B3. The values suggest that, however little the model saw of it."""
    source, column = leaves[a], leaves[b]
    if source.column.type == column.column.type == "text" and column.mass.size**2 <= _MOST_CELLS:
        wanted = _prefixes(source, column)
        rows = source.mass[wanted != FREE].sum()
        if np.unique(wanted).size > 2 and rows > _PREFIXED * source.mass[:-2].sum():
            yield _Hint(float(rows / source.mass.sum()), a, b, "prefix")


def _fixing_hints(
    task: Task, leaves: Sequence[Leaves], probe: Sequence[Codes], a: int, b: int
) -> Iterator[_Hint]:
    ours, theirs = (each.mass[_single(each)].sum() / each.mass.sum() for each in (leaves[a], leaves[b]))
    if ours < 0.6 or theirs < 0.85 or leaves[a].mass.size * leaves[b].mass.size > _MOST_CELLS:
        return
    table = task.expected(probe, (a, b), 1).reshape(task.sizes[a], task.sizes[b])
    if (
        leaves[b].mass[-1] and task.sizes[b] > 1
    ):  # columns that are empty together would seem to fix each other
        table = table[:, :-1]
    usual, explained = table.sum(axis=0).max(), table.max(axis=1).sum()
    if table.sum() - usual > 0.1 and explained - usual > _NEARLY * (table.sum() - usual):
        yield _Hint(float(explained), a, b, "fixes")


def _emptying_hints(
    task: Task, leaves: Sequence[Leaves], probe: Sequence[Codes], a: int, b: int
) -> Iterator[_Hint]:
    source, column = leaves[a], leaves[b]
    if not _LEAST_ROWS < column.mass[-1] / column.mass.sum() < 1 - _LEAST_ROWS or task.sizes[a] < 2:
        return
    table = task.expected(probe, (a, b), 1).reshape(task.sizes[a], task.sizes[b]) + 1e-12
    table = table[:-1] if source.mass[-1] else table
    rows, overall = table.sum(axis=1), table[:, -1].sum() / table.sum()
    emptied = table[:, -1] > (overall + _NEARLY * (1 - overall)) * rows
    hints = [_Hint(float(rows[emptied].sum()), a, b, "cells")]
    if not is_categorical(source.column):
        hints = [
            _Hint(float(rows @ np.cumprod(emptied)), a, b, "low"),
            _Hint(float(rows[::-1] @ np.cumprod(emptied[::-1])), a, b, "high"),
        ]
    yield from (hint for hint in hints if hint.rows * (1 - overall) > _LEAST_ROWS)


def _source_cells(source: Leaves, hint: _Hint) -> Indices:
    """Each leaf is a cell. For a range, cells start from its end, and the leaves that are well within it are one."""
    if hint.kind == "cells":
        return np.arange(source.mass.size)
    values = np.append(source.cells.listed, source.cells.edges[1:])
    order = np.argsort(values if hint.kind == "low" else -values, kind="stable")
    within = np.cumsum(source.mass[order]) < 0.6 * hint.rows * source.mass.sum()
    cells = np.empty(source.mass.size, np.intp)
    cells[order] = np.cumsum(~within & (source.mass[order] > 0))
    cells[-2:] = cells[order].max() + 1
    return cells


def _fixed_leaves(counts: Floats, rows: Floats, deviation: float, source: Leaves, column: Leaves) -> Indices:
    """The column's leaf for each leaf of the source that clearly has one, or else FREE.

    If some value of the source plainly has several, the others need more rows to be believed.
    """
    counts = np.where(_single(column) & (column.mass > 0), counts, 0)
    best, most, second = counts.argmax(axis=1), counts.max(axis=1), np.sort(counts, axis=1)[:, -2]
    noise = np.sqrt(deviation**2 + source.variance)
    is_mixed = (second > _CLEAR * deviation) | (rows - most > _STRAY * rows + (_EXCEPTIONS + 1) * noise)
    needed = _CLEAR * deviation * (4 if (_single(source) & (second > _CLEAR * deviation)).any() else 1)
    known = (most > needed) & (source.mass > 0) & ~is_mixed
    known[-2] = False  # the values too rare to show
    allowed = _STRAY * rows[known].sum() + _EXCEPTIONS * math.sqrt((noise[known] ** 2).sum())
    if (rows - most)[known].sum() > min(allowed, 0.1 * rows[known].sum()):
        return np.full(best.size, FREE)
    wanted = np.where(known, best, FREE)
    # Neighbouring codes tend to go together, so those between two with one answer have it too.
    intervals = np.flatnonzero(known[source.cells.listed.size : -2]) + source.cells.listed.size
    for first, last in itertools.pairwise(intervals):
        if best[first] == best[last] and not is_mixed[first:last].any():
            wanted[first:last] = best[first]
    return wanted


def _empty_cells(
    counts: Floats, rows: Floats, deviation: float, kind: str, column: Leaves, total: float
) -> Indices:
    """For each cell of the source: the missing leaf, FREE, or FILLED if those cells explain all that is empty."""
    filled, missing = counts[:, 0], column.mass[-1] * total / column.mass.sum()
    expected = rows * (1 - missing / total)
    if kind == "cells":
        empty = (filled < _EXCEPTIONS * deviation) & (expected > _CLEAR * deviation)
    else:
        empty = np.arange(filled.size) < _empty_run(filled[:-1], expected[:-1], deviation)
    if expected[empty].sum() < 2 * _CLEAR * deviation:
        return np.full(filled.size, FREE)
    left = missing - (counts[empty, 1].sum() + rows[empty].sum()) / 2
    noise = math.sqrt(column.variance[-1] + empty.sum() * deviation**2 / 2)
    wanted = np.where(empty, column.mass.size - 1, FILLED if left < _EXCEPTIONS * noise else FREE)
    wanted[-1] = FREE  # the source's own missing values
    return np.asarray(wanted)


def _empty_run(filled: Floats, expected: Floats, deviation: float) -> int:
    """How many of the first cells have no filled row: the likeliest step from none to a good part of `expected`."""
    count = int(np.argmax(np.cumsum([0, *(expected * (_FIRST_FILLED * expected / 2 - filled))])))
    return count if filled[:count].sum() < _EXCEPTIONS * deviation * math.sqrt(count) else 0
