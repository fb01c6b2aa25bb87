"""Select, measure, fit: each round buys the marginal that the model gets most wrong.

The scheme follows AIM (McKenna, Mullins, Sheldon and Miklau, 2022).

Privacy. The data is touched in two ways, both through the meter: the exponential mechanism on the errors of the
current model, and noise on one marginal. The model, the candidates and the size of each step are functions of
earlier outputs.
"""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from dither.mechanisms import Meter
from dither.relational import Coded, Floats
from dither.release import Progress, Purse
from dither.synth.fitting import Measurement, estimate_rows, fit
from dither.synth.junction import Clique, JunctionTree
from dither.synth.model import Codes, Model

_ONE_WAY_SHARE = 0.08
_SELECTION_SHARE = 0.12
_ROUNDS_PER_COLUMN = 2.5
_MAX_ROUNDS = 150
_MODEL_CELLS = 150_000
_MAX_CANDIDATES = 600
_PROBE_ROWS = 40_000
_ROUND_STEPS, _FINAL_STEPS = 40, 400
_MEAN_ABSOLUTE = math.sqrt(2 / math.pi)  # of noise, as a share of its deviation


def learn(
    data: Coded, meter: Meter, generator: np.random.Generator, progress: Progress
) -> tuple[Model, dict[Clique, Measurement]]:
    """Spend all that the meter has left."""
    names, sizes = list(data.sizes), list(data.sizes.values())
    measurements: dict[Clique, Measurement] = {}

    def named(columns: Clique) -> tuple[str, ...]:
        return tuple(names[column] for column in columns)

    def measure(columns: Clique, amount: Fraction, purpose: str) -> Measurement:
        noisy = meter.add_noise(data.marginal(named(columns)), amount, purpose)
        new = Measurement(
            noisy.values.reshape([sizes[c] for c in columns]), max(float(noisy.deviation[0]), 1e-3)
        )
        measurements[columns] = new.pooled(measurements.get(columns))
        return new

    varied = [column for column, size in enumerate(sizes) if size > 1]
    each = meter.share((_ONE_WAY_SHARE if len(varied) > 1 else 1) / len(names) * (1 - 1e-9))
    for column in range(len(names)):
        measure((column,), each, "measure single columns")
    tree = JunctionTree.covering(sizes, measurements)
    model = fit(tree, measurements, None, _ROUND_STEPS)
    if len(varied) < 2:
        return model, measurements

    rounds = min(_ROUNDS_PER_COLUMN * len(varied), math.comb(len(varied), 2), _MAX_ROUNDS)
    whole, too_large = meter.left.amount, set[Clique]()
    while rounds:
        progress("Learning how columns relate", float(1 - meter.left.amount / whole))
        last = rounds < 2
        purse = Purse(meter, meter.share(1 if last else 1 / rounds))
        for_selection = purse.take(_SELECTION_SHARE)
        noise = _MEAN_ABSOLUTE * meter.multiplier(purse.left) * data.cap
        rows = estimate_rows(measurements)
        candidates = _candidates(tree, list(measurements), varied, rows / noise, too_large, generator)
        probe = model.sample(_PROBE_ROWS, generator)
        guesses = [_tally(probe, columns, sizes) * (rows / _PROBE_ROWS) for columns in candidates]
        errors = data.errors(
            [(named(c), guess, noise * guess.size) for c, guess in zip(candidates, guesses, strict=True)]
        )
        pick = meter.choose(errors, for_selection, "choose which columns to measure together")
        chosen = candidates[pick]
        measure(chosen, purse.take(), "measure columns together")
        tree = JunctionTree.covering(sizes, measurements, tree.order)
        model = fit(tree, measurements, model, _FINAL_STEPS if last else _ROUND_STEPS)
        # A measurement that hardly moved the model was too noisy to teach anything: buy fewer, sharper ones.
        moved = np.abs(model.marginal(chosen).ravel() * rows - guesses[pick]).sum()
        rounds = (
            0 if last else max(1, (rounds - 1) * (0.7 if moved < 0.5 * noise * guesses[pick].size else 1))
        )
    return model, measurements


def _tally(codes: Sequence[Codes], columns: Clique, sizes: Sequence[int]) -> Floats:
    cell = codes[columns[0]]
    for column in columns[1:]:
        cell = cell * sizes[column] + codes[column]
    return np.bincount(cell, minlength=math.prod(sizes[c] for c in columns)).astype(np.float64)


def _candidates(
    tree: JunctionTree,
    measured: list[Clique],
    varied: list[int],
    most_cells: float,
    too_large: set[Clique],
    generator: np.random.Generator,
) -> list[Clique]:
    """Single columns, pairs, and triples that extend a measured pair, if the model can afford them.

    A marginal with more than `most_cells` would have more noise than rows. `too_large` remembers those that
    would make the model too large, since it only grows.
    """
    links = [
        set(pair) for pair in {pair for columns in measured for pair in itertools.combinations(columns, 2)}
    ]
    triples = {tuple(sorted(a | b)) for a, b in itertools.combinations(links, 2) if a & b}
    pool = [
        columns
        for columns in [*itertools.combinations(varied, 2), *sorted(triples)]
        if columns not in too_large and math.prod(tree.shape(columns)) <= min(most_cells, _MODEL_CELLS)
    ]
    if len(pool) > _MAX_CANDIDATES:
        pool = [pool[i] for i in generator.choice(len(pool), _MAX_CANDIDATES, replace=False)]
    for columns in pool:
        grown = [*measured, columns]
        if (
            tree.cells_with(grown, greedy=False) > _MODEL_CELLS
            and tree.cells_with(grown, greedy=True) > _MODEL_CELLS
        ):
            too_large.add(columns)
    return [(column,) for column in varied] + [columns for columns in pool if columns not in too_large]
