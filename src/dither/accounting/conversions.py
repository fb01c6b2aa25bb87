"""From zCDP to (epsilon, delta) and back, and from (epsilon, delta) to an attacker's best odds."""

import math
from fractions import Fraction

from dither.accounting.rounding import round_down


def epsilon_for_rho(rho: Fraction | float, delta: Fraction | float) -> float:
    """An epsilon at which every rho-zCDP mechanism is (epsilon, delta)-DP.

    Canonne, Kamath and Steinke: for any order a > 1,

        epsilon = a rho + ln(1 - 1/a) + (ln(1/delta) - ln a) / (a - 1).

    Every order gives a valid bound, so an inexact search costs only tightness. The best one solves
    rho (a - 1)^2 = ln(1/delta) - ln a, whose left side rises and right side falls.
    """
    if rho == 0:
        return 0.0
    rho, log_inverse = float(rho), -math.log(delta)
    low, excess = 0.0, math.sqrt(log_inverse / rho)  # excess is a - 1
    for _ in range(60):
        middle = (low + excess) / 2
        if rho * middle**2 < log_inverse - math.log1p(middle):
            low = middle
        else:
            excess = middle
    terms = [(1 + excess) * rho, -math.log1p(1 / excess), log_inverse / excess, -math.log1p(excess) / excess]
    # The margin is a thousand times the rounding error of these few operations.
    return max(0.0, math.fsum(terms) + 1e-12 * sum(map(abs, terms)))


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


def max_true_positive_rate(epsilon: float, delta: float, false_positive_rate: float) -> float:
    """How often the best test for "this unit is in the data" can be right, given how often it cries wolf."""
    direct = math.exp(min(epsilon, 700)) * false_positive_rate + delta
    return min(1.0, direct, 1 - math.exp(-epsilon) * (1 - delta - false_positive_rate))


def max_advantage(epsilon: float, delta: float) -> float:
    """The largest gap between that test's true- and false-positive rates."""
    return min(1.0, delta + (1 - delta) * math.tanh(epsilon / 2))
