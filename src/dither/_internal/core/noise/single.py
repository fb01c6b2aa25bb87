"""The methods of `samplers` for one draw at a time, where plain Python is much quicker than NumPy."""

import math
from fractions import Fraction

from dither._internal.core.noise.source import Source


class _Dice:
    """Cuts many small uniform integers from one large one, as each read from the system is slow.

    It lives for one draw only, so a fork cannot repeat it.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._pool, self._span = source, 0, 1  # the pool is uniform below the span

    def below(self, bound: int) -> int:
        while True:
            # Below the last whole multiple of the bound, quotient and remainder are uniform and independent.
            self._pool, draw = divmod(self._pool, bound)
            self._span //= bound
            if self._pool < self._span:
                return draw
            width = bound.bit_length() // 8 + 24
            self._pool, self._span = int.from_bytes(self._source.read(width)), 1 << 8 * width

    def coin(self, numerator: int, denominator: int) -> bool:
        """True with probability exp(-x), for x = numerator / denominator at most 1."""
        k = 2 if numerator == denominator else 1
        while self.below(k * denominator) < numerator:
            k += 1
        return k % 2 == 1

    def laplace(self, scale: Fraction) -> int:
        t, s = scale.as_integer_ratio()
        while True:
            low, negative = divmod(self.below(2 * t), 2)
            if not self.coin(low, t):
                continue
            high = 0
            while self.coin(1, 1):
                high += 1
            magnitude = (low + t * high) // s
            if magnitude or not negative:
                return -magnitude if negative else magnitude


def one_laplace(source: Source, scale: Fraction) -> int:
    """An integer with P(x) proportional to exp(-|x| / scale)."""
    return _Dice(source).laplace(scale)


def one_gaussian(source: Source, variance: Fraction) -> int:
    """An integer with P(x) proportional to exp(-x^2 / (2 variance))."""
    dice, m = _Dice(source), Fraction(math.isqrt(math.floor(variance))) or variance
    while True:
        draw = dice.laplace(variance / m)
        exponent = (abs(draw) - m) ** 2 / (2 * variance)
        whole, rest = divmod(exponent.numerator, exponent.denominator)
        if all(dice.coin(1, 1) for _ in range(whole)) and dice.coin(rest, exponent.denominator):
            return draw
