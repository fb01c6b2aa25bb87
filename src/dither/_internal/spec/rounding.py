"""Directed rounding: of floats, and to short rationals, which keep the samplers in machine integers."""

import math
from fractions import Fraction

_BITS = 24  # relative error below one part in eight million


def _step(value: Fraction) -> Fraction:
    return Fraction(2) ** (value.numerator.bit_length() - value.denominator.bit_length() - _BITS)


def round_up(value: Fraction) -> Fraction:
    """A rational with a short numerator or denominator, no smaller than `value`."""
    return math.ceil(value / _step(value)) * _step(value)


def round_down(value: Fraction) -> Fraction:
    """A rational with a short numerator or denominator, no larger than `value`."""
    return math.floor(value / _step(value)) * _step(value)


def sqrt_down(value: Fraction) -> Fraction:
    """A short rational whose square is at most `value`."""
    shift = Fraction(2) ** (_BITS - (value.numerator.bit_length() - value.denominator.bit_length()) // 2)
    return math.isqrt(math.floor(value * shift**2)) / shift


def odds_down(epsilon: Fraction) -> Fraction:
    """A short rational above 1 and below exp(epsilon). It stops at epsilon 40, where no coin would ever fail."""
    return 1 + round_down(Fraction(math.expm1(min(float(epsilon), 40)) * (1 - 1e-12)))


def log_up(odds: Fraction) -> Fraction:
    """A short rational no smaller than the logarithm of `odds`, which are above 1."""
    return round_up(Fraction(sum_up(math.log1p(odds - 1))))


def sum_up(*terms: float) -> float:
    """The sum, plus a margin of a thousand times the rounding error of a few operations on each term."""
    return math.fsum(terms) + 1e-12 * sum(map(abs, terms))


def exact(value: Fraction | float) -> Fraction:
    """A float as the decimal that it was written as."""
    return Fraction(str(value)) if isinstance(value, float) else Fraction(value)


def times(value: float, count: int) -> float:
    """So that three times 0.1 is 0.3."""
    return float(exact(value) * count)
