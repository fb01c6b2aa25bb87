"""What a release costs someone who is several units, such as one person on several days."""

import math
from fractions import Fraction

from dither._internal.core.accounting.conversions import epsilon_for_rho
from dither._internal.spec import Loss, round_up


def group_loss(loss: Loss, units: int) -> Loss:
    """Group privacy. A delta of 1 means that nothing is promised.

    Chaining k neighbours turns (epsilon, delta) into (k epsilon, delta (e^(k epsilon) - 1) / (e^epsilon - 1)),
    and rho into k^2 rho. Approximate zCDP has no such rule: k units can carry a key over its threshold. So
    it goes through (epsilon, delta), at a second delta equal to its own, and comes back by the rule that
    (epsilon, delta)-DP is delta-approximate epsilon^2 / 2-zCDP.
    """
    if units == 1:
        return loss
    if loss.currency == "epsilon":
        return Loss("epsilon", units * loss.amount, _group_delta(float(loss.amount), loss.delta, units))
    if not loss.delta:
        return Loss("rho", units**2 * loss.amount)
    epsilon = epsilon_for_rho(loss.amount, loss.delta)
    rho = max(round_up((units * Fraction(epsilon)) ** 2 / 2), units**2 * loss.amount)
    return Loss("rho", rho, _group_delta(epsilon, 2 * loss.delta, units))


def delta_growth(epsilon: float, units: int) -> float:
    """1 + e^epsilon + ... + e^((units - 1) epsilon), which is infinite where a float cannot hold it."""
    if units == 1 or not epsilon:
        return units
    return math.inf if units * epsilon > 700 else math.expm1(units * epsilon) / math.expm1(epsilon)


def _group_delta(epsilon: float, delta: Fraction, units: int) -> Fraction:
    growth = delta_growth(epsilon, units)
    if not delta or math.isinf(growth):
        return Fraction(bool(delta))
    return min(Fraction(1), round_up(delta * Fraction(growth * (1 + 1e-9))))
