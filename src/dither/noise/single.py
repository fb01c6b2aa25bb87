"""The methods of `samplers` for one draw at a time, where plain Python is much quicker than NumPy."""

import math
from fractions import Fraction

from dither.noise.source import Source


def one_laplace(source: Source, scale: Fraction) -> int:
    """An integer with P(x) proportional to exp(-|x| / scale)."""
    t, s = scale.numerator, scale.denominator
    while True:
        low, negative = divmod(source.one_below(2 * t), 2)
        if not _coin(source, low, t):
            continue
        high = 0
        while _coin(source, 1, 1):
            high += 1
        magnitude = (low + t * high) // s
        if magnitude or not negative:
            return -magnitude if negative else magnitude


def one_gaussian(source: Source, variance: Fraction) -> int:
    """An integer with P(x) proportional to exp(-x^2 / (2 variance))."""
    m = Fraction(math.isqrt(math.floor(variance))) or variance
    while True:
        draw = one_laplace(source, variance / m)
        exponent = (abs(draw) - m) ** 2 / (2 * variance)
        whole, rest = divmod(exponent.numerator, exponent.denominator)
        if all(_coin(source, 1, 1) for _ in range(whole)) and _coin(source, rest, exponent.denominator):
            return draw


def _coin(source: Source, numerator: int, denominator: int) -> bool:
    """True with probability exp(-x), for x = numerator / denominator at most 1."""
    k = 1
    while source.one_below(k * denominator) < numerator:
        k += 1
    return k % 2 == 1
