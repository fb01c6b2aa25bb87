"""How much lies in the size classes that noise hides. All of this is post-processing.

No private method can see a few very large units, so a finite interval for a total needs an assumption. Ours is that
units too rare to see continue the tail that can be seen: with each doubling of size they thin out as quickly as before,
or at least as quickly as a Pareto tail of index 1.3. Many such tails are drawn, and each is weighed by how well it fits
the noisy counts.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from dither._internal.arrays import Floats

_PATHS, _DRAWS = 4000, 800
_CLUSTERS = 1000  # of the paths, which end in a cluster of units that the tail does not explain
_CLUSTER_CHANCE = 0.012
_CLEAR = 4.0  # deviations, for a class next to a clear one
_CLEAR_ALONE = {False: 5.7, True: 12.5}  # what Gaussian and Laplace noise pass once in 10^8 times
_SHARP_END = 0.8  # the chance that nothing follows the first class, which was chosen to hold nearly all
_END = 0.03  # the same for any later class
_PARETO = 0.7  # the chance that a tail stops getting lighter
_HEAVY = 1.3  # the index to which such a tail may fall back, which is about that of money


@dataclass(frozen=True)
class Counts:
    """Noisy numbers of units in classes of rising size. The first class holds all smaller units too."""

    values: Floats
    deviations: Floats
    laplace: bool  # whether the noise has Laplace's heavy tails
    doublings: int = 1  # from one class to the next

    @property
    def last_clear(self) -> int:
        """The highest class that noise cannot explain."""
        last = 0
        for k, clearness in enumerate(self.values / self.deviations):
            if clearness > (_CLEAR if k == last + 1 else _CLEAR_ALONE[self.laplace]):
                last = k
        return last


def plausible(counts: Counts) -> Floats:
    """Draws of the true counts, a row for each. The same counts always give the same draws."""
    generator, last = np.random.default_rng(0), counts.last_clear
    draws = counts.values + counts.deviations * _noise(counts.laplace)[:, : counts.values.size]
    seen, deviations = counts.values[last + 1 :], counts.deviations[last + 1 :]
    if not seen.size:
        return draws
    expected, weights = _paths(counts, last, generator)
    variances = deviations**2 + expected  # units come in whole numbers
    errors = np.abs(seen - expected) / np.sqrt(variances)
    misfit = (np.sqrt(2) * errors if counts.laplace else errors**2 / 2) + np.log(variances) / 2
    weights = weights * np.exp(misfit.sum(axis=1).min() - misfit.sum(axis=1))
    chosen = generator.choice(_PATHS, _DRAWS, p=weights / weights.sum())
    expected, gain = expected[chosen], (expected / variances)[chosen]
    mean = np.maximum(expected + gain * (seen - expected), 1e-12)
    scale = np.maximum(gain * deviations**2, 1e-24) / mean
    draws[:, last + 1 :] = np.where(expected > 1e-9, generator.gamma(mean / scale) * scale, 0)
    return draws


@cache
def _noise(laplace: bool) -> Floats:
    """Draws with a deviation of 1, in pairs of opposite sign so that their median is 0."""
    generator, shape = np.random.default_rng(1), (_DRAWS // 2, 128)
    half = generator.laplace(0, np.sqrt(0.5), shape) if laplace else generator.normal(0, 1, shape)
    return np.concatenate([half, -half])


def _paths(counts: Counts, last: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
    """Expected counts after the last clear class, a row for each tail that is tried, and each one's prior chance.

    A tail's index is how many times its count halves when the size doubles. A Pareto tail keeps its index, that of a
    log-normal tail rises steadily, and that of a lighter one rises quickly.
    """
    hidden, span = counts.values.size - last - 1, counts.doublings
    near = slice(max(last - 2, 0), last + 1)
    noise = generator.normal(size=(_PATHS, last + 1 - near.start))
    spread = np.sqrt(counts.deviations[near] ** 2 + np.abs(counts.values[near]) * (last > 0))
    levels = np.log2(np.maximum(counts.values[near] + spread * noise, counts.deviations[near] / 2))
    pareto = generator.random(_PATHS) < _PARETO
    bend = np.where(pareto, 0, 2 ** generator.uniform(-3.5, 1.5, _PATHS)) * span
    weights, ends = np.ones(_PATHS), generator.geometric(_END, _PATHS) - 1
    if last == 0:
        first = generator.uniform(0, 14, _PATHS)
        index = np.minimum(first, generator.uniform(1, 6, _PATHS))
        ends[generator.random(_PATHS) < _SHARP_END] = 0
    else:
        index = (levels[:, -2] - levels[:, -1]) / span
        if last == 1:  # the first class overstates it
            index -= generator.uniform(0, 1, _PATHS)
        if last > 2:  # tails that would also explain the class before are likelier
            before = (levels[:, 0] - levels[:, 1]) / span
            weights = 0.3 + np.exp(-(((index - before - bend) / 0.6) ** 2) / 2)
        # A count that still rises says nothing of the tail, and a steep fall may only be the end of a hump.
        index = np.where(index > 0.3, index, generator.uniform(0, 6, _PATHS))
        index -= pareto * np.maximum(index - _HEAVY, 0) * generator.random(_PATHS)
        sudden = generator.random(_PATHS) < 0.1
        first = index + np.where(sudden, generator.uniform(0, 10, _PATHS), bend)
        index = np.where(index > 4, generator.uniform(2, 8, _PATHS), index)
    indexes = index[:, None] + bend[:, None] * np.cumsum(0.7 ** np.arange(hidden))
    indexes[:, 0] = first
    wobble = 0.3 * generator.standard_normal((_PATHS, hidden), np.float32)
    expected = 2 ** (levels[:, -1:] - span * np.cumsum(indexes + wobble, axis=1))
    expected[np.arange(hidden) >= ends[:, None]] = 0

    # Clusters, such as a top code, are rare. They are tried more often than they occur, and weighed less.
    place = generator.uniform(0, hidden, _CLUSTERS)
    chances = 0.6**place
    weights[:_CLUSTERS] = _CLUSTER_CHANCE * weights[_CLUSTERS:].sum() * chances / chances.sum()
    shares = np.maximum(1 - np.abs(np.arange(hidden) - place[:, None]), 0)
    expected[:_CLUSTERS] += shares * counts.deviations[last + 1 :] * generator.uniform(3, 20, (_CLUSTERS, 1))
    return expected, weights
