"""Shuffling reports that are each pure epsilon0-DP. Neighbours replace one report, and only honest ones count."""

import math

import numpy as np
from scipy.special import betainc, betaincc

from dither._internal.core.accounting.search import boundary
from dither._internal.spec import sum_up

_BUCKETS = 600


def shuffled_epsilon(epsilon0: float, reports: int, delta: float) -> float:
    """The numerical bound of Feldman, McMillan and Talwar ("Hiding among the clones").

    Each other report is, with chance exp(-epsilon0), a clone of one of the two that the attacker must tell apart.
    Given c clones, the attacker sees Binomial(c, 1/2) plus one randomized response. More clones are
    post-processing of fewer, so a range of c may be charged at its lowest.
    """
    if epsilon0 > 40:  # no clones to speak of
        return epsilon0
    others, chance, truth = reports - 1, math.exp(-epsilon0), 1 / (1 + math.exp(-epsilon0))
    mean, spread = others * chance, math.sqrt(others * chance * (1 - chance))
    grid = np.linspace(mean - 25 * spread, mean + 6 * spread + 6, _BUCKETS)
    clones = np.unique(np.append(np.clip(np.floor(grid), 0, others), 0))
    fewer = betaincc(clones[1:], others - clones[1:] + 1, chance)
    weights = np.diff(np.concatenate([[0], fewer, [1]]))

    def delta_at(epsilon: float) -> float:
        # P(x) - exp(epsilon) Q(x) is gain * B(x - 1) - cost * B(x), which is positive from `first` upwards.
        gain, cost = truth - math.exp(epsilon) * (1 - truth), math.exp(epsilon) * truth - (1 - truth)
        first = np.minimum(np.floor((clones + 1) * cost / (gain + cost)), clones) + 1
        before, after = (betainc(least, clones - least + 1, 0.5) for least in (first - 1, first))
        return float(weights @ ((gain * (1 + 1e-9) + 1e-15) * before - cost * after))

    return boundary(lambda epsilon: delta_at(epsilon) <= delta, epsilon0, 0, 32)


def shuffled_total(epsilon0: float, reports: int, delta: float, sent: int) -> float:
    """The epsilon at `delta` for a client that sends several reports, into any batches of at least this size.

    Its reports are replaced one at a time, and each step is one (e, d) as above. By the chain of group privacy that
    is (sent * e, sent * exp((sent - 1) e) * d), whether or not they share a batch. So d must be chosen for an e
    that depends on it: any guess at e that turns out not to be too low will do.
    """
    guess = 0.0
    for _ in range(8):
        each = delta / sent * math.exp(-(sent - 1) * guess) * (1 - 1e-12)
        if each < 1e-100:
            break
        found = shuffled_epsilon(epsilon0, reports, each)
        if sent == 1 or found <= guess:
            return sent * found
        guess = 1.02 * found
    return sent * epsilon0


def shuffled_closed_form(epsilon0: float, reports: int, delta: float) -> float | None:
    """The same paper's looser formula, for comparison with published figures. None outside its range."""
    if epsilon0 > math.log(reports / (16 * math.log(2 / delta))):
        return None
    share = math.exp(epsilon0) / reports
    return sum_up(math.log1p(math.tanh(epsilon0 / 2) * 8 * (math.sqrt(share * math.log(4 / delta)) + share)))
