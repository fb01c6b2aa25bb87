"""Mechanisms for statistics with no useful global sensitivity, and for units that set their own epsilon."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from dither._internal.core.mechanisms.mechanism import Mechanism, Pure, draws, laplace_for, whole_number
from dither._internal.core.mechanisms.values import FINE, Budgeted, Estimator, Proposal
from dither._internal.core.noise import Source
from dither._internal.errors import InputError
from dither._internal.spec import Amount, Currency, Loss, parse_amount

_COIN = 1 << 53


@dataclass(frozen=True)
class SampleAndAggregate(Pure[Estimator]):
    """The noisy mean of any function's values on disjoint random blocks of units.

    Privacy. Each unit draws its block by itself, so adding one changes one block and leaves the rest as they
    were; blocks of equal size would not. That block's value stays within the bounds, so the sum of values moves
    by at most their width, and gets Laplace noise for that.
    """

    name = "sample and aggregate"
    takes = (Estimator,)
    _accuracy = "It is within ±{margin} of the mean over blocks (95%). Small blocks can bias that mean."

    blocks: int

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("blocks", self.blocks, most=1_000_000)

    def _worth(self, private: Estimator) -> float:
        return (private.bounds[1] - private.bounds[0]) / FINE / self.blocks

    def _margin(self, private: Estimator, miss: float) -> float:
        return laplace_for(FINE, self._epsilon).tail(miss / 2) * self._worth(private)

    def _sample(self, source: Source, private: Estimator) -> float:
        total = sum(private._by_block(source.below(self.blocks, len(private._units)), self.blocks))
        noised = total + draws(source, laplace_for(FINE, self._epsilon), 1)[0]
        return private.bounds[0] + noised * self._worth(private)


@dataclass(frozen=True)
class ProposeTestRelease(Mechanism[Proposal]):
    """A value with noise for its proposed sensitivity, or None if the data is too near to where that fails.

    Privacy (Dwork and Lei, 2009). The test is geometric noise on a distance of sensitivity 1. If either of two
    neighbours has a distance above 0, the proposal holds between them, and test and release add up to epsilon.
    If both have 0, they fail with the same probability, which is at least 1 - delta. A value of sensitivity 0 is
    released as it is, and the test gets all of epsilon.
    """

    name = "propose-test-release"
    takes = (Proposal,)
    _accuracy = "It is within ±{margin} (95%)."

    epsilon: Amount
    delta: Amount

    def __post_init__(self) -> None:
        if not self._loss.delta:
            raise InputError("Propose-test-release needs a delta above 0: the chance that its test errs.")

    @cached_property
    def _loss(self) -> Loss:
        return Loss("epsilon", parse_amount("epsilon", self.epsilon), parse_amount("delta", self.delta))

    def cost(self, currency: Currency = "epsilon") -> Loss:
        return (
            self._loss if currency == "epsilon" else Loss("rho", self._loss.amount**2 / 2, self._loss.delta)
        )

    def accuracy(self, private: Proposal) -> str:
        test = laplace_for(1, self._each(private))
        needed = test.tail(float(self._loss.delta)) + test.tail(0.05) + 1
        return (
            f"{super().accuracy(private) if private.sensitivity else 'It is exact.'} It may be withheld if "
            f"{needed:,} units more or fewer would break the proposal."
        )

    def _each(self, private: Proposal) -> Fraction:
        return self._loss.amount / (2 if private.sensitivity else 1)

    def _margin(self, private: Proposal, miss: float) -> float:
        if not private.sensitivity:
            return 0.0
        return laplace_for(private.sensitivity, self._each(private)).tail(miss / 2) * private.step

    def _sample(self, source: Source, private: Proposal) -> Any:
        test = laplace_for(1, self._each(private))
        if private._distance + draws(source, test, 1)[0] <= test.tail(float(self._loss.delta)):
            return None
        if not private.sensitivity:
            return private._value
        added = draws(source, laplace_for(private.sensitivity, self._each(private)), 1)[0]
        return (private._value + added) * private.step


@dataclass(frozen=True)
class Personalized(Mechanism[Budgeted]):
    """A pure mechanism on a secret sample, in which a unit that allows less than its epsilon is seldom included.

    Privacy (Jorgensen, Yu and Cormode, 2015). The mechanism's epsilon t is the public cap, and is what is charged.
    A unit that allows e < t is included with probability p = (exp(e) - 1) / (exp(t) - 1), rounded down. Adding it
    changes the chance of any output by a factor of at most 1 - p + p exp(t) = exp(e), which covers its choice of
    e as well. Each use draws a new sample, and costs each unit its e again.
    """

    name = "personalized sampling"
    takes = (Budgeted,)
    _accuracy = (
        "That is for the sample, which leaves out many of the units that allow less than the cap. "
        "Each use costs every unit its own epsilon again."
    )

    mechanism: Pure[Any]

    def __post_init__(self) -> None:
        if not isinstance(self.mechanism, Pure):
            raise InputError(
                "Personalized budgets need a mechanism with no delta, such as Laplace(epsilon=1)."
            )

    def cost(self, currency: Currency = "epsilon") -> Loss:
        """Sampling keeps a mechanism pure, but not its bounded range, so it gets no discount in rho."""
        return Pure.cost(self.mechanism, currency)

    def accuracy(self, private: Budgeted) -> str:
        return f"{self.mechanism.accuracy(private.blank)} {self._accuracy}"

    def _margin(self, private: Budgeted, miss: float) -> float:
        return self.mechanism.margin(private.blank, miss)

    def _sample(self, source: Source, private: Budgeted) -> Any:
        cap = float(self.mechanism._epsilon)
        own = np.minimum(private._epsilons, cap)
        # The last factor is far larger than the rounding error before it.
        chance = np.exp(own - cap) * np.expm1(-own) / np.expm1(-cap) * (1 - 1e-9)
        kept = (own == cap) | (source.below(_COIN, own.size) < (chance * _COIN).astype(np.int64))
        return self.mechanism._sample(source, private._statistic(list(compress(private._units, kept))))
