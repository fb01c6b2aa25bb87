"""From Rényi DP and its concentrated forms to (epsilon, delta), and back."""

import math
from fractions import Fraction
from functools import lru_cache

from dither._internal.core.accounting.search import boundary
from dither._internal.spec import round_down, sum_up


def _at_order(excess: float, divergence: float, delta: Fraction | float) -> float:
    """The order is given less 1, which keeps its precision when it is close to 1."""
    terms = [divergence, -math.log1p(1 / excess), -math.log(delta) / excess, -math.log1p(excess) / excess]
    return max(0.0, sum_up(*terms))


def epsilon_for_renyi(alpha: float, divergence: float, delta: float) -> float:
    """An epsilon at which every (alpha, divergence)-Rényi DP mechanism is (epsilon, delta)-DP.

    Canonne, Kamath and Steinke: divergence + ln(1 - 1/alpha) + (ln(1/delta) - ln alpha) / (alpha - 1).
    """
    return _at_order(alpha - 1, divergence, delta)


def epsilon_for_rho(rho: Fraction | float, delta: Fraction | float, omega: float = math.inf) -> float:
    """An epsilon at which every rho-zCDP mechanism, or (rho, omega)-truncated one, is (epsilon, delta)-DP.

    The divergence is at most a rho at each order a up to omega. Every such order gives a valid bound by
    `epsilon_for_renyi`, so an inexact search costs only tightness. The best one solves
    rho (a - 1)^2 = ln(1/delta) - ln a, whose left side rises and right side falls.
    """
    if rho == 0:
        return 0.0
    rho, log_inverse = float(rho), -math.log(delta)
    best = boundary(lambda x: rho * x**2 >= log_inverse - math.log1p(x), math.sqrt(log_inverse / rho), 0)
    excess = min(best, omega - 1)
    return _at_order(excess, (1 + excess) * rho, delta)


@lru_cache(maxsize=256)
def rho_for_epsilon(epsilon: Fraction, delta: Fraction) -> Fraction:
    """The largest rho, rounded down, that `epsilon_for_rho` converts to at most `epsilon`."""
    low, high = 1e-40, 2 * float(epsilon) + 1
    for _ in range(48):
        middle = math.sqrt(low * high)
        if epsilon_for_rho(middle, delta) <= epsilon:
            low = middle
        else:
            high = middle
    return round_down(Fraction(low))


def bun_steinke(rho: float, delta: float) -> float:
    """The older and looser conversion of zCDP, which many published figures use."""
    return sum_up(rho, 2 * math.sqrt(rho * -math.log(delta)))


def mironov(alpha: float, divergence: float, delta: float) -> float:
    """The older and looser conversion of Rényi DP."""
    return sum_up(divergence, -math.log(delta) / (alpha - 1))
