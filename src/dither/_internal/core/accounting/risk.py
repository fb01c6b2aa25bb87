"""What a guarantee allows an attacker who wants to know whether one unit is in the data, or what its record holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

from dither._internal.core.accounting.groups import delta_growth
from dither._internal.spec import sum_up

BELIEF_EXCEPTION = 0.001  # where delta is above 0, the chance that a bound on belief is allowed to miss


def max_true_positive_rate(epsilon: float, delta: float, false_positive_rate: float) -> float:
    """How often the best test for "this unit is in the data" can be right, given how often it cries wolf."""
    direct = math.exp(min(epsilon, 700)) * false_positive_rate + delta
    return min(1.0, direct, 1 - math.exp(-epsilon) * (1 - delta - false_positive_rate))


def max_advantage(epsilon: float, delta: float) -> float:
    """The largest gap between that test's true- and false-positive rates."""
    return min(1.0, delta + (1 - delta) * math.tanh(epsilon / 2))


@dataclass(frozen=True)
class Attack:
    """The best attack on a mechanism that meets every one of these (epsilon, delta) pairs.

    Each pair bounds the attack by itself, so the least of their bounds holds.
    """

    pairs: Sequence[tuple[float, float]]
    mu: float | None = None  # of Gaussian DP, whose trade-off curve is known exactly

    @classmethod
    def along(cls, epsilon_at: Callable[[float], float], slack: float = 0) -> "Attack":
        """From a conversion that holds at every delta, on top of a `slack` that is already spent."""
        deltas = (10 ** (-i / 10) for i in range(1, 151))
        return cls([(epsilon_at(delta), min(1.0, delta + slack)) for delta in deltas])

    def true_positive_rate(self, false_positive_rate: float) -> float:
        if self.mu is not None:
            return _normal(NormalDist().inv_cdf(false_positive_rate) + self.mu)
        return min(max_true_positive_rate(*pair, false_positive_rate) for pair in self.pairs)

    @property
    def advantage(self) -> float:
        if self.mu is not None:
            return math.erf(self.mu / math.sqrt(8))
        return min(max_advantage(*pair) for pair in self.pairs)

    @property
    def best_guess(self) -> float:
        """The chance of guessing right, from even odds."""
        return (1 + self.advantage) / 2

    @property
    def on_record(self) -> "Attack":
        """The attack on a unit that is known to be there. Changing its record is a removal and an addition."""
        pairs = [
            (2 * epsilon, min(1.0, delta * delta_growth(epsilon, 2)) if delta else 0.0)
            for epsilon, delta in self.pairs
        ]
        return Attack(pairs, None if self.mu is None else 2 * self.mu)

    def belief(self, prior: float) -> tuple[float, float]:
        """The most that belief in a unit who is there can rise to, and the chance that it passes that.

        Odds grow by exp(privacy loss). The outputs S with a loss above epsilon + t have
        P(S) <= exp(epsilon) Q(S) + delta <= exp(-t) P(S) + delta, so P(S) <= delta / (1 - exp(-t)).
        """
        bounds = [
            (epsilon - math.log1p(-delta / BELIEF_EXCEPTION), BELIEF_EXCEPTION if delta else 0.0)
            for epsilon, delta in self.pairs
            if delta < BELIEF_EXCEPTION
        ]
        loss, exception = min(bounds, default=(math.inf, 0.0))
        return prior / (prior + (1 - prior) * math.exp(-loss)), exception


def _normal(x: float) -> float:
    return math.erfc(-x / math.sqrt(2)) / 2


def truth_for_epsilon(epsilon: float, choices: int = 2) -> float:
    """How often randomized response at `epsilon` gives the true one of so many answers."""
    return 1 / (1 + (choices - 1) * math.exp(-epsilon))


def epsilon_for_truth(truth: float, choices: int = 2) -> float:
    """The inverse: each false answer has chance (1 - truth) / (choices - 1), and epsilon is the log-ratio."""
    return sum_up(math.log(truth), math.log(choices - 1), -math.log1p(-truth))


def rappor_limit(noise: float, hashes: int) -> float:
    """Epsilon for any number of RAPPOR reports of one unchanged value; a value that changes pays again.

    Reports are drawn from one memoized Bloom filter, whose bits were each flipped with chance noise / 2. Two
    values differ in at most 2 * hashes bits.
    """
    return 2 * hashes * epsilon_for_truth(1 - noise / 2)
