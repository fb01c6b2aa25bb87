"""Gaussian DP. These are exact for continuous noise. They hold for discrete noise only as `training` widens it."""

import math

from scipy.special import log_ndtr

from dither._internal.core.accounting.conversions import bun_steinke
from dither._internal.core.accounting.search import boundary


def delta_for_mu(mu: float, epsilon: float) -> float:
    """Phi(mu/2 - epsilon/mu) - exp(epsilon) Phi(-mu/2 - epsilon/mu), by Balle and Wang.

    The terms nearly cancel, so their ratio is taken in logarithms, and lowered by more than its rounding error.
    """
    first, second = float(log_ndtr(mu / 2 - epsilon / mu)), float(log_ndtr(-mu / 2 - epsilon / mu))
    error = 1e-14 * (1 + epsilon - first - second)
    return min(1.0, math.exp(min(0, first + error)) * -math.expm1(min(0, epsilon + second - first) - error))


def epsilon_for_mu(mu: float, delta: float) -> float:
    """The least epsilon at which mu-Gaussian DP is (epsilon, delta)-DP. It is mu^2/2-zCDP, which starts the search."""
    if delta_for_mu(mu, 0) <= delta:
        return 0.0
    return boundary(lambda epsilon: delta_for_mu(mu, epsilon) <= delta, bun_steinke(mu**2 / 2, delta), 0)


def sigma_for_epsilon(epsilon: float, delta: float) -> float:
    """The least standard deviation, for a sensitivity of 1. The textbook formula is too small at large epsilon."""
    return math.exp(boundary(lambda log: delta_for_mu(math.exp(-log), epsilon) <= delta, 300, -30))
