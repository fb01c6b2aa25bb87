"""MWEM (Hardt, Ligett and McSherry, 2012): multiplicative weights on the worst-answered pair of columns.

The weights over all possible rows are kept factorised, as a graphical model, so wide domains fit in memory.
"""

import numpy as np

from dither._internal.core.bounding import Guess
from dither._internal.graphical.junction import JunctionTree
from dither._internal.graphical.model import Layout, Model
from dither._internal.kinds.synth.samplers import GraphicalSampler, Sampler
from dither._internal.kinds.synth.task import MEAN_ABSOLUTE, Task

_SELECTION_SHARE = 0.2
_MAX_ROUNDS = 40
_MODEL_CELLS = 100_000
_PASSES = 30
_PROBE_ROWS = 30_000


def learn(task: Task) -> Sampler:
    potentials = {columns: np.log(task.shares(columns) + 1e-6) for columns in task.measurements}
    tree = JunctionTree.covering(task.sizes, potentials)
    model = Model(Layout(tree, list(potentials)), potentials)
    for left in range(min(len(task.varied), len(task.pairs()), _MAX_ROUNDS), 0, -1):
        for_choice, for_counts = (
            task.share(part / left) for part in (_SELECTION_SHARE, 1 - _SELECTION_SHARE)
        )
        noise, rows = MEAN_ABSOLUTE * task.noise(for_counts), task.rows
        probe = model.sample(_PROBE_ROWS, task.generator)
        cliques = [(column,) for column in task.varied] + task.at_most(1000, task.pairs())
        guesses = [
            Guess(c, task.expected(probe, c, rows), noise * task.cells(c))
            for c in cliques
            if len(c) == 1 or tree.cells_with(c) <= _MODEL_CELLS
        ]
        chosen = task.select(guesses, for_choice).variables
        task.measure(chosen, for_counts)
        potentials = {chosen: np.zeros(tree.shape(chosen)), **model.potentials}
        tree = JunctionTree.covering(task.sizes, potentials, tree.order)
        model = Model(Layout(tree, list(potentials)), potentials)
        wanted = {columns: task.shares(columns) for columns in potentials}
        # A cell is one counting query. Its weight is multiplied by exp(rate * relative error).
        rate = 1 / max(sum(column in columns for columns in potentials) for column in task.varied)
        for _ in range(_PASSES):
            seen = {columns: model.marginal(columns) for columns in potentials}
            errors = {c: 2 * (wanted[c] - seen[c]) / (wanted[c] + seen[c] + noise / rows) for c in potentials}
            model = Model(model.layout, {c: model.potentials[c] + rate * errors[c] for c in potentials})
    return GraphicalSampler.of(model)
