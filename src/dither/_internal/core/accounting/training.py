"""The least noise for a fixed schedule of Gaussian steps, each on its own Poisson sample of the units.

The accounts here are for continuous noise, and Dither draws discrete noise. They still hold, for this reason.

Add continuous Gaussian noise of variance v to an integer x, giving y. Then draw an integer k with probability
exp(-(k - y)^2 / (2 r^2)) / Z(y). By Poisson summation, Z(y) is r sqrt(2 pi) to within a factor 1 +- e, where
e = 2 sum_j exp(-2 pi^2 r^2 j^2), whatever y is. So k's probability is, to within that factor, the density at k - x of
a Gaussian of variance v + r^2, and so is the probability of k under discrete Gaussian noise of that variance. The
second draw does not look at x, so it is post-processing. With r = 8, e is below 1e-548: a run with discrete noise of
variance v + 64, on any number of coordinates that could be computed, gives each output the probability that a
post-processed continuous run gives it, to within a factor 1 + 1e-500. `_MARGIN` takes far more than that off both
epsilon and delta.
"""

import math
from fractions import Fraction
from functools import lru_cache

from dither._internal.core.accounting.conversions import rho_for_epsilon
from dither._internal.spec import Loss, sqrt_down

SMOOTHING = 8
"""The r above, in grid points. Whoever draws the noise adds at least this much to its deviation."""

_MARGIN = 1 - 1e-9
_PRECISION = 1.003  # of the search, as a ratio of noise
_MOST_TRIES = 12


@lru_cache(maxsize=64)
def noise_multiplier(loss: Loss, rate: Fraction, steps: int, limit: int | None = None) -> float:
    """The noise's deviation over the clipping norm, at which the schedule costs at most `loss`.

    `limit` is the most steps that one unit is allowed to join. Each candidate below is enough by itself.

    Privacy. Given which steps a unit joins, k of them are k / (2 multiplier^2)-zCDP. Those coins are independent of
    all else, and pass the k of `likely_most` with probability at most delta, which gives approximate zCDP.
    Sampling earns nothing more in zCDP directly, but (epsilon, delta)-DP implies delta-approximate
    epsilon^2 / 2-zCDP (Bun and Steinke), so a rho may also buy the noise of that epsilon.
    """
    most = min(steps, limit or steps)
    if loss.currency == "rho":
        joined = min(most, likely_most(rate, steps, loss.delta))
        enough = math.sqrt(joined / (2 * loss.amount)) / _MARGIN
        return _searched(sqrt_down(2 * loss.amount), loss.delta, rate, steps, enough)
    joined = min(most, likely_most(rate, steps, loss.delta / 2))
    by_count = math.sqrt(joined / (2 * rho_for_epsilon(loss.amount, loss.delta / 2))) / _MARGIN
    enough = min(by_count, math.sqrt(most) * one_step_multiplier(loss))
    return _searched(loss.amount, loss.delta, rate, steps, enough)


def one_step_multiplier(loss: Loss) -> float:
    """For one Gaussian mechanism, or several whose squared sensitivities add up to 1."""
    from dither._internal.core.accounting.gaussian import sigma_for_epsilon

    if loss.currency == "rho":
        return 1 / math.sqrt(2 * loss.amount) / _MARGIN
    return sigma_for_epsilon(float(loss.amount) * _MARGIN, float(loss.delta) * _MARGIN)


def likely_most(rate: Fraction, steps: int, chance: Fraction | float) -> int:
    """A number of steps, at least 1, that a unit joins more of with probability at most `chance`."""
    from scipy.special import bdtrc

    low, high = 0, steps
    while chance and high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if bdtrc(middle, steps, float(rate)) <= 0.999 * chance else (middle, high)
    return high


def _searched(epsilon: Fraction, delta: Fraction, rate: Fraction, steps: int, enough: float) -> float:
    """A multiplier that privacy loss distributions were seen to allow, or else `enough`.

    Epsilon is close to a power of the multiplier, so secants on logarithms need only a few tries.
    """
    from dither._internal.core.accounting.composition import MAX_SAMPLED_MU, compose_sampled_gaussian

    target, least = float(epsilon) * _MARGIN, 2 / MAX_SAMPLED_MU
    if not delta or rate == 1 or enough <= least:
        return enough
    mu = 1 / one_step_multiplier(Loss("epsilon", epsilon, delta))
    trial = 1 / math.sqrt(math.log1p((mu / rate) ** 2 / steps))  # the central limit of many steps
    too_little, last, power = least, None, -1.5
    for _ in range(_MOST_TRIES):
        if enough <= too_little * _PRECISION:
            break
        if not too_little < trial < enough:
            trial = math.sqrt(too_little * enough)
        spent = compose_sampled_gaussian(1 / trial, float(rate), steps).epsilon(float(delta) * _MARGIN)
        too_little, enough = (too_little, trial) if spent <= target else (trial, enough)
        if not 0 < spent < math.inf:
            continue
        if last:
            power = min(math.log(spent / last[1]) / math.log(trial / last[0]), -0.5)
        last, wanted = (trial, spent), trial * (target / spent) ** (1 / power)
        if spent <= target and trial <= wanted * _PRECISION:
            break
        trial = wanted * math.sqrt(_PRECISION)
    return enough
