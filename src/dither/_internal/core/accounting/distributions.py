"""Calibration and tail bounds for the discrete noise that is really drawn."""

import math
from dataclasses import dataclass
from fractions import Fraction
from statistics import NormalDist

from dither._internal.core.accounting.conversions import rho_for_epsilon
from dither._internal.spec import Loss, round_up

_SAFETY = 1 + 1e-9  # covers floating-point error in a tail quantile


@dataclass(frozen=True)
class Laplace:
    """P(x) proportional to exp(-|x| / scale) on the integers."""

    scale: Fraction
    name = "discrete Laplace"

    @classmethod
    def calibrate(cls, l1_sensitivity: int, epsilon: Fraction) -> "Laplace":
        """An integer shift of L1 length d changes each probability by a factor of at most exp(d / scale)."""
        return cls(round_up(l1_sensitivity / epsilon))

    @property
    def deviation(self) -> float:
        rate = float(1 / self.scale)
        return math.sqrt(2 * math.exp(-rate)) / -math.expm1(-rate)

    def tail(self, probability: float) -> int:
        """An integer k >= 0 with P(X > k) <= probability, from P(X > k) = r^(k+1) / (1 + r)."""
        scale = float(self.scale)
        log_mass = math.log(probability) + math.log1p(math.exp(-1 / scale))
        return max(0, math.ceil(-log_mass * scale * _SAFETY) - 1)


@dataclass(frozen=True)
class Gaussian:
    """P(x) proportional to exp(-x^2 / (2 variance)) on the integers."""

    variance: Fraction
    name = "discrete Gaussian"

    @classmethod
    def calibrate(cls, l2_sensitivity: int, rho: Fraction) -> "Gaussian":
        """An integer shift of L2 length d is d^2 / (2 variance)-zCDP (Canonne, Kamath and Steinke).

        The analytic Gaussian formula is not used: it understates delta for discrete noise.
        """
        return cls(round_up(l2_sensitivity**2 / (2 * rho)))

    @property
    def deviation(self) -> float:
        """An upper bound, and equal to six digits from a variance of 1 upwards."""
        return math.sqrt(self.variance)

    def tail(self, probability: float) -> int:
        """An integer k >= 0 with P(X > k) <= probability.

        The density falls, so its sum from k + 1 is at most its integral from k, and the discrete normaliser
        is at least the continuous one. Hence P(X > k) is at most the continuous Gaussian's tail at k.
        """
        return max(0, math.ceil(-NormalDist().inv_cdf(probability) * self.deviation * _SAFETY))


Distribution = Laplace | Gaussian


def laplace_is_better(loss: Loss, measurements: float, spread: float = 1) -> bool:
    """Whether Laplace noise has the smaller variance when `loss` is split evenly between measurements.

    `spread` is the number of cells that one unit touches in each. Laplace pays for both linearly and Gaussian
    by their square roots, but Gaussian starts behind by the cost of converting from zCDP.
    """
    if loss.currency == "rho":
        return False
    if loss.delta == 0:
        return True
    laplace = 2 * (measurements * spread / float(loss.amount)) ** 2
    return laplace <= measurements * spread / (2 * float(rho_for_epsilon(loss.amount, loss.delta)))
