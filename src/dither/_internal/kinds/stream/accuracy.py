"""What a stream would give, for comparison with other ways to publish over time."""

import math

import numpy as np

from dither._internal.core.accounting import rho_for_epsilon
from dither._internal.core.mechanisms.factorisation import best_factorisation
from dither._internal.kinds.stream.dropped import SHARES
from dither._internal.spec import Loss


def running_error(steps: int, cost: Loss) -> float:
    """The root-mean-square error over the steps of a running count with known keys, where a unit adds 1 in all.

    It is infinite for an epsilon with no delta, which no stream can have.
    """
    if cost.currency == "epsilon" and not cost.delta:
        return math.inf
    rho = cost.amount if cost.currency == "rho" else rho_for_epsilon(cost.amount, cost.delta)
    rho *= 1 - sum(SHARES)
    best = best_factorisation(steps, 1, 1)
    return math.sqrt(best.squared_sensitivity(1, 1) / (2 * rho) * float(np.mean(best.gains**2)))
