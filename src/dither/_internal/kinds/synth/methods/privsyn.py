"""PrivSyn (Zhang and others, 2021): choose pairs in one step, then gradually edit a table until it fits them.

There is no model whose size could limit which pairs are kept, which suits wide tables.
"""

import numpy as np

from dither._internal.arrays import Floats, tally
from dither._internal.graphical.junction import Clique
from dither._internal.graphical.row_sampler import Codes, deal
from dither._internal.kinds.synth.samplers import RowSampler, Sampler
from dither._internal.kinds.synth.task import MEAN_ABSOLUTE, Task

_SELECTION_SHARE = 0.2
_MAX_ROWS = 50_000
_PASSES = 25


def learn(task: Task) -> Sampler:
    pairs = task.pairs()
    vector = task.data.errors([task.independent((a,), (b,)) for a, b in pairs], task.meter.norm)
    amount = task.pay(task.share(_SELECTION_SHARE))
    dependence = task.meter.add_noise(vector, amount, "choose which columns to measure together").values
    chosen = _worth_measuring(task, pairs, dependence)
    task.measure_all(chosen)

    rows = int(np.clip(task.rows, 1000, _MAX_ROWS))
    singles = [task.shares((column,)) for column in range(task.columns)]
    table = np.array([deal(single, rows, task.generator) for single in singles], np.int32)
    wanted = {pair: _consistent(task.shares(pair), *(singles[column] for column in pair)) for pair in chosen}
    wanted.update(((column,), single) for column, single in enumerate(singles))
    for done in range(_PASSES):
        for columns, shares in wanted.items():
            _update(table, columns, shares, 0.8**done, task.generator)
    return RowSampler(sizes=list(task.sizes), codes=table.tolist())


def _worth_measuring(task: Task, pairs: list[Clique], dependence: Floats) -> list[Clique]:
    """The pairs for which noise in those measured, plus dependence in those left out, is least."""
    power = task.power
    weights = np.array([task.cells(pair) ** power for pair in pairs])
    order = np.argsort(-dependence / weights)
    noise = MEAN_ABSOLUTE * task.noise(task.share(1)) * np.cumsum(weights[order]) ** (1 / power)
    count = int(np.argmin(noise - np.cumsum(dependence[order]))) + 1
    return [pairs[i] for i in order[:count]]


def _consistent(joint: Floats, first: Floats, second: Floats) -> Floats:
    """The joint scaled to agree with its two columns' own, sharper, measurements."""
    joint = joint + 0.01 * np.outer(first, second)
    for _ in range(20):
        joint = joint * (first / joint.sum(axis=1))[:, None]
        joint = joint * (second / joint.sum(axis=0))
    return joint


def _update(
    table: Codes, columns: Clique, shares: Floats, rate: float, generator: np.random.Generator
) -> None:
    """Move rows from cells with too many to cells with too few, at most `rate` of the shortfall.

    Half become copies of a row that is already there, which keeps their other columns plausible. The rest have
    only these columns changed, which keeps the table varied.
    """
    rows = table.shape[1]
    cell = np.ravel_multi_index(list(table[list(columns)]), shares.shape)
    counts = tally([cell], [shares.size])
    gap = shares.ravel() * rows - counts
    leaving = np.flatnonzero(
        generator.random(rows) < (rate * np.maximum(-gap, 0) / np.maximum(counts, 1))[cell]
    )
    if not leaving.size:
        return
    arrival = deal(np.maximum(gap, 0), leaving.size, generator)
    copied = (counts[arrival] > 0) & (generator.random(leaving.size) < 0.5)
    by_cell = np.argsort(cell.astype(np.min_scalar_type(shares.size)), kind="stable")
    there = arrival[copied]
    example = (np.cumsum(counts) - counts)[there] + generator.random(there.size) * counts[there]
    table[:, leaving[copied]] = table[:, by_cell[np.minimum(example.astype(np.intp), rows - 1)]]
    for column, codes in zip(columns, np.unravel_index(arrival, shares.shape), strict=True):
        table[column, leaving] = codes
