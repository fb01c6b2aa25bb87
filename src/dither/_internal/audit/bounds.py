"""From an attack's hits and false alarms to a lower bound on epsilon."""

import math
from dataclasses import dataclass

from scipy.special import betaincinv

from dither._internal.errors import InputError
from dither._internal.spec import Amount, parse_amount, show


@dataclass(frozen=True)
class Claim:
    """What is tested, and how sure an accusation must be."""

    epsilon: float
    delta: float
    confidence: float

    @classmethod
    def parse(cls, epsilon: Amount, delta: Amount, confidence: float) -> "Claim":
        if not 0.5 <= confidence <= 1 - 1e-9:
            raise InputError(f"The confidence is from 0.5 to 0.999999999, such as 0.95, not {confidence}.")
        return cls(float(parse_amount("epsilon", epsilon)), float(parse_amount("delta", delta)), confidence)

    def __str__(self) -> str:
        return f"epsilon {self.epsilon:g}" + (f", delta {self.delta:.3g}" if self.delta else "")


@dataclass(frozen=True)
class Curve:
    """An attack's error rates as its threshold moves, and those at the threshold that gave the bound."""

    false_alarms: list[float]
    hits: list[float]
    tested: tuple[float, float]


@dataclass(frozen=True, repr=False)
class Bound:
    """The result of a statistical audit."""

    claim: Claim
    lower_bound: float  # the true epsilon at the claimed delta is at least this, at the stated confidence
    ceiling: float  # the lower bound that a perfect attack would have given with so many trials
    evidence: list[str]
    curve: Curve
    warning: str | None = None  # if it comes from a project's raw data

    @property
    def violated(self) -> bool:
        return self.lower_bound > self.claim.epsilon

    @property
    def verdict(self) -> str:
        found = (
            f"the lower bound on epsilon is {show(self.lower_bound, down=True, digits=4)} "
            f"({100 * self.claim.confidence:.10g}% confidence), against a claim of {self.claim}."
        )
        return f"Violation found: {found}" if self.violated else f"No violation found: {found}"

    @property
    def reach(self) -> str:
        ceiling = f"An audit of this size can show an epsilon of at most {self.ceiling:.2f}."
        if self.violated:
            return ceiling
        if self.ceiling <= self.claim.epsilon:
            return (
                f"{ceiling} That is below the claim, so it could not have found a violation. Make it larger."
            )
        return (
            f"{ceiling} Finding nothing is no proof: other inputs, rarer events or a better attack may leak."
        )

    def __repr__(self) -> str:
        return " ".join(filter(None, [self.verdict, self.reach, self.warning]))


def interval(hits: int, trials: int, confidence: float) -> tuple[float, float]:
    """Clopper and Pearson's exact interval. Each end is wrong with probability at most (1 - confidence) / 2."""
    miss = (1 - confidence) / 2
    low = betaincinv(hits, trials - hits + 1, miss) if hits else 0
    high = betaincinv(hits + 1, trials - hits, 1 - miss) if hits < trials else 1
    return float(low), float(high)


def epsilon_from(hits: tuple[int, int], false_alarms: tuple[int, int], claim: Claim) -> float:
    """Each is a count and its number of trials, for one event that was fixed before those trials.

    DP says that P(hit) <= exp(epsilon) P(false alarm) + delta. One end of each interval is used, so both hold
    with the claim's confidence.
    """
    least, most = interval(*hits, claim.confidence)[0], interval(*false_alarms, claim.confidence)[1]
    return math.log(max((least - claim.delta) / most, 1))
