"""Exact samplers, vectorised, in integer arithmetic.

The Laplace and Gaussian methods are the rejection samplers of Canonne, Kamath and Steinke, "The Discrete
Gaussian for Differential Privacy" (2020). No probability is ever rounded. Arrays are int64 while a product is
known to fit and Python integers otherwise, so scale affects speed but never the distribution.
"""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Integers
from dither._internal.core.noise.source import WORD_LIMIT, Source

_BATCH = 1 << 16  # proposals made at once; small enough to stay in the processor's cache


def bernoulli(source: Source, probability: Fraction, size: int) -> NDArray[np.bool_]:
    """`size` coins, each true with exactly this probability."""
    if not 0 <= probability <= 1:
        raise ValueError("a probability lies between 0 and 1")
    return source.below(probability.denominator, size) < probability.numerator


def randomized_response(source: Source, odds: Fraction, truths: Integers, kinds: int) -> Integers:
    """Each truth, a number below `kinds`, kept with exactly these odds against each of the other numbers."""
    kept = bernoulli(source, odds / (odds + kinds - 1), truths.size)
    return np.where(kept, truths, (truths + 1 + source.below(kinds - 1, truths.size)) % kinds)


def discrete_laplace(source: Source, scale: Fraction, size: int) -> Integers:
    """Integers with P(x) proportional to exp(-|x| / scale)."""
    if scale <= 0:
        raise ValueError("the scale must be positive")
    return _fill(size, lambda count: _propose_laplace(source, scale, count))


def discrete_gaussian(source: Source, variance: Fraction, size: int) -> Integers:
    """Integers with P(x) proportional to exp(-x^2 / (2 variance)).

    For any m > 0, a Laplace proposal of scale variance / m, kept with probability
    exp(-(|x| - m)^2 / (2 variance)), has this law: the terms in |x| cancel. An integer m near the standard
    deviation keeps the acceptance rate high and the integers small.
    """
    if variance <= 0:
        raise ValueError("the variance must be positive")
    m = Fraction(math.isqrt(math.floor(variance))) or variance
    rate = 1 / (2 * variance * m.denominator**2)

    def propose(count: int) -> Integers:
        draws = _propose_laplace(source, variance / m, count)
        gap = np.abs(_times(np.abs(draws), m.denominator, room=m.numerator) - m.numerator)
        square = _fitting(gap, _largest(gap) ** 2) ** 2
        kept: Integers = draws[_bernoulli_exp(source, _times(square, rate.numerator), rate.denominator)]
        return kept

    return _fill(size, propose)


def exponential_choice(source: Source, scores: Integers, rate: Fraction) -> int:
    """An index i with probability proportional to exp(rate * scores[i]), for integer scores.

    A uniform proposal is kept with probability exp(-rate * (best - score)). No weight is computed, so none
    can underflow to zero.
    """
    if rate <= 0 or scores.size == 0 or scores.dtype.kind not in "iO":
        raise ValueError("selection needs a positive rate and at least one integer score")
    scores = _fitting(scores, 2 * max(int(scores.max()), -int(scores.min())))
    gaps = _times(scores.max() - scores, rate.numerator)
    while True:
        proposed = source.below(scores.size, min(scores.size + 8, _BATCH))
        kept = proposed[_bernoulli_exp(source, gaps[proposed], rate.denominator)]
        if kept.size:
            return int(kept[0])


def exponential_choices(source: Source, scores: Integers, rate: Fraction) -> Integers:
    """An independent `exponential_choice` for each row of a matrix."""
    if rate <= 0 or scores.shape[1] == 0 or scores.dtype.kind != "i":
        raise ValueError("selection needs a positive rate and at least one integer score")
    scores = _fitting(scores, 2 * max(int(scores.max(initial=0)), -int(scores.min(initial=0))))
    gaps, width = _times(scores.max(axis=1, keepdims=True) - scores, rate.numerator), scores.shape[1]
    chosen, pending = np.zeros(len(scores), np.int64), np.arange(len(scores))
    while pending.size:
        proposed = source.below(width, pending.size * width).reshape(-1, width)
        kept = _bernoulli_exp(source, gaps[pending[:, None], proposed].ravel(), rate.denominator)
        kept = kept.reshape(-1, width)
        chosen[pending] = proposed[np.arange(pending.size), kept.argmax(axis=1)]
        pending = pending[~kept.any(axis=1)]
    return chosen


def _largest(magnitudes: Integers) -> int:
    return int(magnitudes.max(initial=0))


def _fitting(values: Integers, magnitude: int) -> Integers:
    """`values` in a type that can hold them and results as large as `magnitude`."""
    wide = magnitude >= WORD_LIMIT or values.dtype == object
    return values.astype(object if wide else np.int64, copy=False)


def _times(magnitudes: Integers, factor: int, room: int = 0) -> Integers:
    """The exact product, in a type in which `room` can still be added, subtracted or divided by."""
    return _fitting(magnitudes, max(_largest(magnitudes), 1) * factor + room) * factor


def _fill(size: int, propose: Callable[[int], Integers]) -> Integers:
    """The first `size` accepted proposals. Acceptances are independent, so the cut biases nothing."""
    parts = [np.zeros(0, np.int64)]
    missing = size
    while missing:
        parts.append(propose(min(2 * missing + 16, _BATCH))[:missing])
        missing -= parts[-1].size
    draws = np.concatenate(parts)
    if draws.dtype == object and _largest(np.abs(draws)) < WORD_LIMIT:
        return draws.astype(np.int64)
    return draws


def _propose_laplace(source: Source, scale: Fraction, count: int) -> Integers:
    """Up to `count` discrete Laplace draws.

    With scale = t / s, low + t * high is geometric with ratio exp(-1/t), and its quotient by s is geometric
    with ratio exp(-1/scale). Negative zero is thrown away so that zero is not counted twice.
    """
    t, s = scale.numerator, scale.denominator
    low = source.below(t, count)
    low = low[_bernoulli_exp_fraction(source, low, t)]
    magnitude = (low + _times(_geometric(source, low.size), t, room=t + s)) // s
    negative = source.below(2, low.size) == 1
    draws: Integers = np.where(negative, -magnitude, magnitude)[~(negative & (magnitude == 0))]
    return draws


def _bernoulli_exp(source: Source, numerators: Integers, denominator: int) -> NDArray[np.bool_]:
    """Coins with probability exp(-numerator / denominator), for numerators of any size."""
    numerators = _fitting(numerators, denominator)
    whole = numerators // denominator
    heads = _bernoulli_exp_fraction(source, numerators - whole * denominator, denominator)
    pending = np.flatnonzero(heads & (whole > 0))
    heads[pending] = _geometric(source, pending.size) >= whole[pending]
    return heads


def _bernoulli_exp_fraction(source: Source, numerators: Integers, denominator: int) -> NDArray[np.bool_]:
    """Coins with probability exp(-x), for x = numerator / denominator at most 1.

    Toss coins of bias x/1, x/2, x/3, ... until one fails. It is an odd one with probability
    1 - x + x^2/2! - ... = exp(-x).
    """
    heads = np.ones(numerators.size, np.bool_)
    alive = np.flatnonzero(source.below(denominator, numerators.size) < numerators)
    k = 1
    while alive.size:
        k += 1
        heads[alive] = k % 2 == 1
        alive = alive[source.below(k, alive.size) == 0]
        alive = alive[source.below(denominator, alive.size) < numerators[alive]]
    return heads


# For x = 1, the first k coins above all succeed with probability 1/k!. One draw below 6! therefore settles
# the first six: they succeed up to the largest k with draw < 6!/k!.
_SETTLED = 6
_FIRST_FAILURE_IS_ODD = np.array(
    [
        sum(draw * math.factorial(k) < math.factorial(_SETTLED) for k in range(1, _SETTLED + 1)) % 2 == 0
        for draw in range(math.factorial(_SETTLED))
    ]
)


def _bernoulli_inverse_e(source: Source, size: int) -> NDArray[np.bool_]:
    draws = source.below(math.factorial(_SETTLED), size)
    heads: NDArray[np.bool_] = _FIRST_FAILURE_IS_ODD[draws]
    alive = np.flatnonzero(draws == 0)
    k = _SETTLED + 1
    while alive.size:
        alive = alive[source.below(k, alive.size) == 0]
        k += 1
        heads[alive] = k % 2 == 1
    return heads


def _geometric(source: Source, size: int) -> Integers:
    """Counts with P(count >= k) = exp(-k)."""
    counts = np.zeros(size, np.int64)
    alive = np.flatnonzero(_bernoulli_inverse_e(source, size))
    while alive.size:
        counts[alive] += 1
        alive = alive[_bernoulli_inverse_e(source, alive.size)]
    return counts
