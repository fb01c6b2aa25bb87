"""Intervals and p-values from noisy means. All of this is post-processing."""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.kinds.compare.means import Means

MISS = 0.05
DETECTABLE = 2.8  # standard errors in an effect that a test at 5% finds four times in five

_CLEAR = 1.5  # deviations by which two groups' capped units must differ, before that widens an interval


@dataclass(frozen=True)
class Estimates:
    """By group. An end that the data cannot support is infinite."""

    value: Floats
    low: Floats
    high: Floats
    error: Floats  # the standard error, from sampling and noise together
    p_value: Floats


def _student(variance: Floats, doubt: Floats, cumulant: Floats) -> tuple[Floats, Floats]:
    """The scale and the degrees of freedom of a t distribution for an error.

    Its tails are longer for the `doubt` in the estimated variance (Satterthwaite), and for the noise's kurtosis.
    """
    variance = np.maximum(variance, 1e-60)
    of_noise = 4 + 6 / np.maximum(cumulant / variance**2, 1e-9)
    freedom = 1 / (doubt / (2 * variance**2) + 1 / of_noise)
    return np.sqrt(variance * (1 - 2 / of_noise)), np.maximum(freedom, 1)


def _doubt(means: Means) -> Floats:
    """The variance of each estimated variance: from noise, and from a small sample as in Welch's test."""
    return means.doubt + 2 * means.sampling**2 / np.maximum(means.units - 1, 1)


def _inferred(value: Floats, variance: Floats, doubt: Floats, cumulant: Floats, bias: Floats) -> Estimates:
    """`bias` has two rows: how much lower, and how much higher, the value may be without the caps."""
    from scipy.special import stdtr, stdtrit

    scale, freedom = _student(variance, doubt, cumulant)
    margin = scale * stdtrit(freedom, 1 - MISS / 2)
    least, most = value - bias[0], value + bias[1]
    distance = np.maximum(np.maximum(least, -most), 0)
    return Estimates(
        value, least - margin, most + margin, np.sqrt(variance), 2 * stdtr(freedom, -distance / scale)
    )


def _by_direction(shift: Floats) -> Floats:
    return np.array([np.maximum(-shift, 0), np.maximum(shift, 0)])


def group_means(means: Means) -> Estimates:
    bias, reach = np.zeros((2, 2, means.value.size))
    for tail in means.tails:
        bias += _by_direction(tail.sign * np.maximum(tail.units, 0) * tail.worth)
        reach += _by_direction(np.where(tail.is_piled, np.copysign(np.inf, tail.sign * tail.worth), 0))
    return _inferred(means.value, means.sampling + means.noise, _doubt(means), means.cumulant, bias + reach)


def differences(means: Means, control: int, correlations: Floats) -> Estimates:
    """Each group's mean less the control's.

    The caps are allowed for in three ways. Where one group clearly has more units beyond a cap, what they probably
    hold widens that side. Ends are stretched away from zero, as they would be if the effect were in proportion to
    the figures. And where units are piled up beyond a cap, an end is open. Only the first changes the p-value.
    """
    shared = 2 * correlations * np.sqrt(means.sampling * means.sampling[control])
    own, doubt = means.sampling + means.noise, _doubt(means)
    bias, reach = np.zeros((2, 2, means.value.size))
    for tail in means.tails:
        cut = tail.sign * tail.units * tail.worth
        variance = tail.worth**2 * (tail.deviation**2 + np.maximum(tail.units, 0))
        gap, chance = cut - cut[control], _CLEAR**2 * (variance + variance[control])
        bias += _by_direction(gap * (1 - chance / np.maximum(gap**2, chance + 1e-300)) * (gap**2 > chance))
        unknown = np.where(tail.is_piled, np.copysign(np.inf, tail.sign * tail.worth), 0)
        reach += _by_direction(unknown) + _by_direction(-unknown[[control]])
    found = _inferred(
        means.value - means.value[control],
        own + own[control] - shared,
        doubt + doubt[control],
        means.cumulant + means.cumulant[control],
        bias,
    )
    further = _by_direction(found.value * (means.stretch - 1))
    further *= np.array([found.low < 0, found.high > 0])
    low, high = found.low - further[0] - reach[0], found.high + further[1] + reach[1]
    return Estimates(found.value, low, high, found.error, found.p_value)
