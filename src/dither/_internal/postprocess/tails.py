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

UNBOUNDED = 4  # an end is open if what is hidden could be this many times what is seen

_PATHS, _DRAWS = 4000, 800
_CLUSTERS = 1000  # of the paths, which end in a cluster of units that the tail does not explain
_CLUSTER_CHANCE = 0.012
_CLEAR, _FAINT = 4.0, 2.0  # deviations, for classes that follow a clear one: together, and each
_CLEAR_ALONE = {False: 5.7, True: 12.5}  # what Gaussian and Laplace noise pass once in 10^8 times
SHARP_END = 0.8  # the chance that nothing follows the first class, which was chosen to hold nearly all
_END = 0.03  # the same for any later class
_PARETO = 0.7  # the chance that a tail stops getting lighter
HEAVY = 1.3  # the index to which such a tail may fall back, which is about that of money
_HEAVIER = 0.07  # how likely a heavier tail is, compared with that


@dataclass(frozen=True)
class Counts:
    """Noisy numbers of units in classes of rising size. The first class holds all smaller units too."""

    values: Floats
    deviations: Floats
    laplace: bool  # whether the noise has Laplace's heavy tails
    unit: float = 1  # what one unit adds to a count
    is_long: bool = False  # whether there is other reason to expect a long tail
    heavy: float = HEAVY
    doublings: int = 1  # from one class to the next
    sharp_end: float = SHARP_END

    @property
    def last_clear(self) -> int:
        """The highest class that noise cannot explain. Faint classes can be clear together."""
        last, clearness = 0, self.values / self.deviations
        for k, own in enumerate(clearness[1:], start=1):
            run = clearness[last + 1 : k + 1]
            follows = run.min() > _FAINT and run.sum() > _CLEAR * np.sqrt(run.size)
            if follows or own > _CLEAR_ALONE[self.laplace]:
                last = k
        return last

    def seen(self, sizes: Floats) -> float:
        """What the clear classes hold."""
        clear = slice(self.last_clear + 1)
        return float(np.maximum(self.values[clear], 0) @ sizes[clear])


def plausible(counts: Counts) -> Floats:
    """Draws of the true counts, a row for each. The same counts always give the same draws."""
    generator, last = np.random.default_rng(0), counts.last_clear
    draws = counts.values + counts.deviations * _noise(counts.laplace)[:, : counts.values.size]
    seen, deviations = counts.values[last + 1 :], counts.deviations[last + 1 :]
    if not seen.size:
        return draws
    expected, weights = _paths(counts, last, generator)
    variances = deviations**2 + expected * counts.unit  # units come in whole numbers
    errors = np.abs(seen - expected) / np.sqrt(variances)
    misfit = (np.sqrt(2) * errors if counts.laplace else errors**2 / 2) + np.log(variances) / 2
    weights = weights * np.exp(misfit.sum(axis=1).min() - misfit.sum(axis=1))
    chosen = generator.choice(_PATHS, _DRAWS, p=weights / weights.sum())
    expected, gain = expected[chosen], (expected * counts.unit / variances)[chosen]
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
    spread = np.sqrt(counts.deviations[near] ** 2 + np.abs(counts.values[near]) * counts.unit * (last > 0))
    levels = np.log2(np.maximum(counts.values[near] + spread * noise, counts.deviations[near] / 2))
    weights, ends = np.ones(_PATHS), generator.geometric(_END, _PATHS) - 1
    bend = 2 ** generator.uniform(-3.5, 1.5, _PATHS) * span
    afresh_from = (1.0, 3.0) if counts.is_long else (1.8, 7.0)  # an index of which the counts say nothing
    if last == 0:
        first = 14 * generator.random(_PATHS) ** (2 if counts.is_long else 1)
        index = np.minimum(first, generator.uniform(*afresh_from, _PATHS))
        bend *= not counts.is_long
        ends[generator.random(_PATHS) < (_END if counts.is_long else counts.sharp_end)] = 0
    else:
        index = (levels[:, -2] - levels[:, -1]) / span
        if last == 1:  # the first class overstates it
            index -= generator.uniform(0, 1, _PATHS)
        pareto = generator.random(_PATHS) < _PARETO
        bend[pareto] = 0
        heavy = counts.heavy
        if last > 3 and span == 1:  # a tail that has been heavier over three classes may well stay so
            fall = np.log2(max(counts.values[last - 3], counts.values[last]) / counts.values[last])
            heavy = min(heavy, fall / 3 / span + 0.2)
        if last > 2:  # tails that would also explain the class before are likelier
            before = (levels[:, 0] - levels[:, 1]) / span
            weights = 0.3 + np.exp(-(((index - before - bend) / 0.6) ** 2) / 2)
        # A count that still rises says nothing of the tail, and a steep fall may only be the end of a hump.
        index = np.where(index > 0.3, index, generator.uniform(0.3, 2.2, _PATHS) ** 2)
        index -= pareto * np.maximum(index - counts.heavy, 0) * generator.random(_PATHS)
        sudden = generator.random(_PATHS) < 0.1
        first = index + np.where(sudden, generator.uniform(0, 10, _PATHS), bend)
        afresh = sudden | (index > 4)
        index[afresh], bend[afresh] = generator.uniform(*afresh_from, afresh.sum()), 0
        # Few real tails stay so heavy that a handful of units would hold most of the total.
        weights *= np.maximum(np.exp(-(np.maximum(heavy - index - 2 * bend, 0) ** 2) / 0.03), _HEAVIER)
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
