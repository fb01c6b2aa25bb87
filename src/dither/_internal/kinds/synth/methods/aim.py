"""Adaptive select, measure, fit: each round buys the marginals that the model gets most wrong.

The scheme follows AIM (McKenna, Mullins, Sheldon and Miklau, 2022). Here a column with many cells also has a
coarse view, tied to it inside the model, so a link too weak to measure in detail can be measured roughly.
"""

import itertools
import math

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Guess
from dither._internal.graphical.junction import Clique, JunctionTree
from dither._internal.graphical.least_squares import fit
from dither._internal.graphical.shrinkage import towards_independence
from dither._internal.kinds.synth.samplers import GraphicalSampler, Sampler
from dither._internal.kinds.synth.task import MEAN_ABSOLUTE, Task

_SELECTION_SHARE = 0.05
_PRESERVE_SHARE, _MOST_TO_PRESERVE = 0.12, 0.6
_MARGINALS_PER_COLUMN = 3
_CLARITY = 40  # rows over the noise in a cell, below which a marginal shows little of a link
# Of the budget, where it cannot buy the usual marginals that clearly.
_LEAST_FOR_LINKS, _MOST_FOR_LINKS = 0.25, 0.9
_BEFORE_RULES = 0.7  # of the marginals, which are left when rules are looked for
_MAX_ROUNDS = 30
_CELLS_PER_COLUMN, _MOST_CELLS = 15_000, 400_000
_MAX_CANDIDATES = 700
_PROBE_ROWS = 25_000
_ROUND_STEPS, _FINAL_STEPS = 40, 160
_TARGET_WEIGHT = 3
_IMPOSSIBLE = -500.0
_USUAL_CELLS, _LEAST_EFFORT, _MOST_EFFORT = 80, 0.3, 3
_NOISE_DISCOUNT = 0.8  # fitting removes much of a measurement's noise, so only part counts against it


def learn(task: Task) -> Sampler:
    ties: dict[Clique, Floats] = {
        (column, view): np.where(cells[:, None] == np.arange(task.sizes[view]), 0, _IMPOSSIBLE)
        for view, (column, cells) in task.views.items()
    }
    pool = _Candidates(task, list(ties))
    forms = {group: pool.affordable_form(group) for group in task.preserve}
    task.too_large += [group for group, form in forms.items() if not form]
    if wanted := list(filter(None, forms.values())):
        task.measure_all(wanted, min(_PRESERVE_SHARE * len(wanted), _MOST_TO_PRESERVE))
    marginals, for_links = _worth_measuring(task)
    if for_links < 1:
        task.measure_all([(column,) for column in task.varied], 1 - for_links)
    model = fit(pool.tree, task.measurements, None, _ROUND_STEPS, ties)
    # Wide tables take several marginals a round, as fitting is what takes the time.
    most = math.ceil(marginals / _MAX_ROUNDS)
    at_first, find_rules = marginals, task.find_rules
    while marginals:
        noise = MEAN_ABSOLUTE * task.likely_noise(task.share((1 - _SELECTION_SHARE) / marginals))
        rows = task.rows
        probe = model.sample(_PROBE_ROWS, task.generator)
        if find_rules and marginals < _BEFORE_RULES * at_first:
            for pair, table in find_rules(probe).items():
                if pool.fits(pair):
                    pool.add(pair)
                    task.measurements[pair] = table.pooled(task.measurements.get(pair))
            model, find_rules = fit(pool.tree, task.measurements, model, 2 * _ROUND_STEPS, ties), None
            continue
        guesses = []
        for clique in pool.draw(rows / noise):
            counts = task.expected(probe, clique, rows)
            weight = _TARGET_WEIGHT if task.target in [task.column_of(v) for v in clique] else 1
            chance = rows * math.sqrt(counts.size / _PROBE_ROWS)  # the probe's own error
            discount = _NOISE_DISCOUNT * math.hypot(_error(task, counts.size, noise), chance)
            guesses.append(Guess(clique, counts, discount, weight))
        chosen: list[Guess] = []
        while marginals and len(chosen) < most:
            guesses = pool.affordable(guesses, chosen)
            chosen.append(task.select(guesses, task.share(_SELECTION_SHARE / marginals)))
            marginals -= _SELECTION_SHARE
            cost = (1 - _SELECTION_SHARE) * _effort(task, chosen[-1].counts.size)
            cost = marginals if marginals < cost + 1 else cost
            pool.add(chosen[-1].variables)
            task.measure(chosen[-1].variables, task.share(cost / marginals))
            marginals -= cost
        model = fit(pool.tree, task.measurements, model, _ROUND_STEPS, ties)
        # Measurements that hardly moved the model were too noisy to teach anything: buy fewer, sharper ones.
        moved = sum(
            np.abs(model.marginal(guess.variables).ravel() * rows - guess.counts).sum() for guess in chosen
        )
        if marginals and moved < 0.5 * sum(_error(task, guess.counts.size, noise) for guess in chosen):
            marginals = max(1, 0.7 * marginals)
    shrunk = {
        clique: towards_independence(seen, model.marginal(clique))
        for clique, seen in task.measurements.items()
    }
    return GraphicalSampler.of(fit(pool.tree, shrunk, model, _FINAL_STEPS, ties))


def _effort(task: Task, cells: int) -> float:
    """What a marginal gets, as a multiple of the usual share. Noise in more cells misplaces more rows."""
    return float(np.clip((cells / _USUAL_CELLS) ** task.power, _LEAST_EFFORT, _MOST_EFFORT))


def _error(task: Task, cells: int, noise: float) -> float:
    """The L1 error of a measurement, given the noise in a cell for the usual share."""
    return float(noise * cells / _effort(task, cells) ** (1 / task.meter.norm))


def _worth_measuring(task: Task) -> tuple[float, float]:
    """How many marginals to choose, and their share of the budget. The rest is for single columns.

    On a small or wide table, the usual number would each be mostly noise, and be chosen nearly at random.
    """
    usual = min(_MARGINALS_PER_COLUMN * len(task.varied), math.comb(len(task.varied), 2))
    clear = (task.rows / (_CLARITY * task.likely_noise(task.share(1)))) ** task.meter.norm
    if clear >= usual:
        return usual, 1
    share = float(np.clip(math.sqrt(clear / usual), _LEAST_FOR_LINKS, _MOST_FOR_LINKS))
    return max(1, clear * share), share


class _Candidates:
    """Which marginals may be chosen next, given the size of the model that each would make."""

    def __init__(self, task: Task, ties: list[Clique]) -> None:
        self._task, self._sets = task, [*task.measurements, *ties]
        self._links: set[Clique] = set()
        self._limit = min(max(_CELLS_PER_COLUMN * task.columns, 100_000), _MOST_CELLS)
        self._forms = {column: [column] for column in range(task.columns)}
        for view, (column, _) in task.views.items():
            self._forms[column].append(view)
        self.tree = JunctionTree.covering(task.sizes, self._sets)

    def add(self, clique: Clique) -> None:
        if clique not in self._sets:
            self._sets.append(clique)
            self._links.update(itertools.combinations(clique, 2))
            self.tree = JunctionTree.covering(self._task.sizes, self._sets, self.tree.order)

    def fits(self, clique: Clique) -> bool:
        return self.tree.cells_with(clique) <= self._limit

    def affordable_form(self, columns: Clique) -> Clique | None:
        """These columns, at the finest resolution that the model has room for. The result is added."""
        forms = (
            tuple(sorted(form)) for form in itertools.product(*(self._forms[column] for column in columns))
        )
        found = next(filter(self.fits, sorted(forms, key=self._task.cells, reverse=True)), None)
        if found:
            self.add(found)
        return found

    def affordable(self, guesses: list[Guess], chosen: list[Guess]) -> list[Guess]:
        """Those that still fit, less any that repeat two columns of one chosen in this round."""
        taken = [set(map(self._task.column_of, guess.variables)) for guess in chosen]
        fresh = (
            g
            for g in guesses
            if all(len(t.intersection(map(self._task.column_of, g.variables))) < 2 for t in taken)
        )
        return [guess for guess in fresh if len(guess.variables) == 1 or self.fits(guess.variables)]

    def draw(self, most_cells: float) -> list[Clique]:
        """Single columns, pairs, and triples that join two measured pairs or add the target to one.

        A marginal with more than `most_cells` would have more noise than rows.
        """
        task = self._task
        variables = [variable for column in task.varied for variable in self._forms[column]]
        links = [set(link) for link in sorted(self._links)]
        triples = [a | b for a, b in itertools.combinations(links, 2) if a & b]
        triples += [link | {task.target} for link in links if task.target is not None]
        cliques = [
            *itertools.combinations(sorted(variables), 2),
            *sorted({tuple(sorted(t)) for t in triples}),
        ]
        usable = [
            clique
            for clique in cliques
            if task.cells(clique) <= most_cells
            and len(set(map(self._task.column_of, clique))) == len(clique)
            and self.fits(clique)
        ]
        return [(column,) for column in task.varied] + task.at_most(
            max(_MAX_CANDIDATES, 20 * task.columns), usable
        )
