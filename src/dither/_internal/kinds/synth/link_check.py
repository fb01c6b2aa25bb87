"""A paid check of how far the finished model is off in each pair of columns.

It tells the label which links were kept, and tells copies how much to differ.

Privacy. The model is public by now, so its counts are public guesses. `Coded.errors` bounds how far one unit moves the
vector of their errors, which is released with noise. The rest is post-processing.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats, Indices, tally
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.core.bounding import Coded, Guess, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.core.release import Quality
from dither._internal.graphical.junction import Clique
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.graphical.row_sampler import Codes
from dither._internal.kinds.synth.task import MEAN_ABSOLUTE, Task

_MOST_PAIRS = 500
_BINS, _CATEGORIES = 5, 10
_LEAST_SPREAD = 0.5  # of the pairs' errors, as a share of their mean
_LINK, _SLIGHT = 0.05, 0.03  # distances


@dataclass(frozen=True)
class Link:
    """Distances between two columns' joint shares, over coarse cells."""

    strength: float  # of the model from independence
    error: float  # of the model from the real table, as best it is known
    doubt: float  # the deviation of that

    @property
    def quality(self) -> Quality | None:
        """None if neither the copy nor the real table is known to have a link here."""
        if self.strength < _LINK and self.error - self.doubt < _LINK:
            return None
        if self.error + self.doubt <= max(_SLIGHT, self.strength / 3):
            return "good"
        return "lost" if self.error - self.doubt > self.strength else "rough"


def check_links(
    records: Records,
    leaves: Mapping[str, Leaves],
    cells: Mapping[str, Indices],
    task: Task,
    probe: Sequence[Codes],
    amount: Fraction,
) -> tuple[dict[Clique, Link], float]:
    """The pairs of columns that were checked, and the root mean square error of any other.

    `probe` is a sample from the model. A wide table has too many pairs to check, so it gets those that were measured
    and some others at random.
    """
    pairs: list[Clique] = list(itertools.combinations([i for i in task.varied if i < len(cells)], 2))
    if not pairs:
        return {}, 0
    measured = {
        pair
        for each in task.measurements
        for pair in itertools.combinations(sorted(map(task.column_of, each)), 2)
    }
    own = task.at_most(_MOST_PAIRS // 2, [pair for pair in pairs if pair in measured])
    pairs = own + task.at_most(_MOST_PAIRS - len(own), [pair for pair in pairs if pair not in measured])

    coarse = {name: coarse_cells(leaves[name], cell) for name, cell in cells.items()}
    coded = records.coded(
        [(name, replace(leaves[name].cells, merged=coarse[name][cells[name]])) for name in cells]
    )
    drawn, rows = [each[codes] for each, codes in zip(coarse.values(), probe, strict=False)], task.rows
    shapes = [[coded.sizes[column] for column in pair] for pair in pairs]
    tables = [
        tally([drawn[column] for column in pair], shape).reshape(shape) * (rows / len(probe[0]))
        for pair, shape in zip(pairs, shapes, strict=True)
    ]
    guesses = [Guess(*each) for each in zip(pairs, tables, strict=True)]
    links = dict(
        zip(pairs, checked(coded, guesses, len(own), len(probe[0]), task.meter, amount), strict=True)
    )
    others = [link.error**2 + link.doubt**2 for pair, link in links.items() if pair not in measured]
    return links, math.sqrt(np.mean(others or [0]))


def checked(
    coded: Coded, guesses: Sequence[Guess], measured: int, probe_rows: float, meter: Meter, amount: Fraction
) -> list[Link]:
    """The guesses come from a sample of so many rows. The first so many were `measured`."""
    noisy = meter.add_noise(coded.errors(guesses, meter.norm), amount, "check the links")
    totals = np.array([max(guess.counts.sum(), 1) for guess in guesses])
    distances, noise = noisy.values / (2 * totals), deviation_of(noisy) / (2 * totals.mean())
    is_measured = np.arange(len(guesses)) < measured
    doubts = np.zeros(len(guesses))
    for group in (is_measured, ~is_measured):
        if group.any():
            distances[group], doubts[group] = _shrunk(distances[group], noise)
    links = []
    for guess, rows, distance, doubt in zip(guesses, totals, distances, doubts, strict=True):
        table = guess.counts
        # Even the true distribution would be some way from the real rows, and from the probe.
        chance = MEAN_ABSOLUTE * np.sqrt(table * (1 + rows / probe_rows)).sum() / (2 * rows)
        strength = np.abs(table - np.outer(table.sum(axis=1), table.sum(axis=0)) / rows).sum() / (2 * rows)
        links.append(Link(float(strength), math.sqrt(max(distance**2 - chance**2, 0)), float(doubt)))
    return links


def coarse_cells(leaves: Leaves, fine: Indices) -> Indices:
    """Few enough cells that a link's shape counts for more than its noise."""
    bins = _CATEGORIES if is_categorical(leaves.column) else _BINS
    return leaves.coarse(fine, bins) if fine.max() > bins + 1 else np.arange(fine.max() + 1)


def _shrunk(distances: Floats, noise: float) -> tuple[Floats, float]:
    """Empirical Bayes: each is drawn towards their mean, by as much as noise explains their spread."""
    mean = float(np.clip(distances.mean(), noise / math.sqrt(distances.size), 1))
    spread = max(float(distances.var()) - noise**2, (_LEAST_SPREAD * mean) ** 2)
    trust = spread / (spread + noise**2)
    return np.clip(mean + trust * (distances - mean), 0, 1), min(noise * math.sqrt(trust), 1)
