"""The meter: runs mechanisms, and refuses any that would take a plan past its charge.

Privacy. Every call first takes its cost from what is left, so costs that are chosen after seeing earlier
outputs still sum to at most the charge. Sums of (epsilon, delta), and of (rho, delta), stay valid under such
choices. Under an epsilon charge the meter starts by adding epsilons. `concentrate` may then turn all that is
left into one zCDP allowance; whatever came before, the rest of the plan is one (epsilon left, delta left)-DP
step, and the two parts add.

Every mechanism gets its randomness from `_draw`, after paying. That one method is where an audit records and
replays.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dither._internal.core import noise
from dither._internal.core.accounting import Distribution, Gaussian, Laplace, rho_for_epsilon
from dither._internal.core.mechanisms import graphs, privtree
from dither._internal.core.mechanisms.mechanism import Mechanism
from dither._internal.core.mechanisms.values import (
    FINE,
    Bounded,
    Candidates,
    Keys,
    Noisy,
    Norm,
    Private,
    Scores,
)
from dither._internal.errors import MeterError
from dither._internal.spec import Loss, round_down, sqrt_down

Output = TypeVar("Output")


@dataclass(frozen=True)
class Step:
    """One use of a mechanism, for the label."""

    purpose: str
    mechanism: str
    cost: Loss
    settings: Mechanism[Any] | None = None  # if it was a `Mechanism` object
    margin: float | None = None
    accuracy: str = ""


def _sieve(
    add_noise: Callable[[noise.Source, noise.Integers, Distribution], noise.Integers],
    distribution: Distribution,
    threshold: int,
    source: noise.Source,
    weights: noise.Integers,
) -> tuple[NDArray[np.intp], noise.Integers]:
    """It holds nothing of the meter, so an engine can send it to where the weights are."""
    noised = add_noise(source, weights, distribution)
    passed = np.flatnonzero(noised > threshold)
    return passed, noised[passed]


class Prepaid:
    """The draws of one mechanism that was paid for as a whole. It raises before making more than were paid for."""

    def __init__(self, draw: Callable[..., Any], count: int, taken: int) -> None:
        self.__draw, self.__count, self.__taken = draw, count, taken

    @property
    def taken(self) -> int:
        return self.__taken

    def draw(self, private: Private, sample: Callable[[noise.Source], Output]) -> Output:
        if not 0 <= self.__taken < self.__count:
            raise MeterError(f"the schedule was paid for {self.__count} steps, and has taken them")
        self.__taken += 1
        output: Output = self.__draw(private, sample)
        return output


class Meter:
    def __init__(self, charge: Loss, source: noise.Source) -> None:
        self._left = charge
        self.__source = source
        self.steps: list[Step] = []
        self.conversion: tuple[Fraction, Loss] | None = None  # a rho, and the loss it was converted from
        self.saved: bytes | None = None  # a resumed plan's own state, as it last saved that

    def save(self, state: bytes) -> None:
        """Keep a state that holds noised values only, if the gate lets this plan resume."""

    def once(self, measure: Callable[[], str]) -> str:
        """What `measure` returns. In a run that resumes, it is paid for as before, and gives what it gave before."""
        return measure()

    @property
    def left(self) -> Loss:
        return self._left

    @property
    def norm(self) -> Norm:
        """The norm in which contributions must be bounded for the noise now in use."""
        return 2 if self._left.currency == "rho" else 1

    def share(self, fraction: float) -> Fraction:
        """That fraction of the epsilon or rho still left."""
        return round_down(self._left.amount * Fraction(fraction))

    @contextmanager
    def limited(self, fraction: float, of_delta: float = 1) -> Iterator[None]:
        """Within the block, only these fractions of what is left can be spent, so that later steps keep theirs."""
        left = self._left
        held = Loss(left.currency, left.amount - self.share(fraction), left.delta * (1 - Fraction(of_delta)))
        self._left -= held
        try:
            yield
        finally:
            self._left += held

    def concentrate(self, keep_delta: bool = False) -> None:
        """Account in zCDP from here on, keeping half of delta for key selection if asked.

        delta'-approximate rho-zCDP implies (epsilon_for_rho(rho, delta), delta + delta')-DP.
        """
        if self._left.currency == "rho":
            return
        if self._left.delta == 0:
            raise MeterError("zCDP cannot be converted to epsilon without some delta")
        kept = self._left.delta / 2 if keep_delta else Fraction(0)
        converted = Loss("epsilon", self._left.amount, self._left.delta - kept)
        rho = rho_for_epsilon(converted.amount, converted.delta)
        self.conversion = (rho, converted)
        self._left = Loss("rho", rho, kept)

    def calibrate(self, sensitivity: int, amount: Fraction) -> Distribution:
        """The noise that `amount` would buy. Asking is free."""
        return (Gaussian if self.norm == 2 else Laplace).calibrate(sensitivity, amount)

    def multiplier(self, amount: Fraction) -> float:
        """The noise's standard deviation, as a multiple of a finely divided sensitivity."""
        return self.calibrate(FINE, amount).deviation / FINE

    def run(self, mechanism: Mechanism[Any], private: Private, purpose: str) -> Any:
        """Pay for a `Mechanism`, and return its output. `purpose` appears on the label."""
        margin, cost = mechanism.margin(private), mechanism.cost(self._left.currency)
        step = Step(str(purpose), mechanism.name, cost, mechanism, margin, mechanism.accuracy(private))
        return self._measure(step, private, lambda source: mechanism._sample(source, private))

    def add_noise(self, vector: Bounded, amount: Fraction, purpose: str) -> Noisy:
        """The vector plus discrete Laplace noise (`amount` is epsilon) or Gaussian noise (it is rho)."""

        def sample(source: noise.Source) -> Noisy:
            distribution = self.calibrate(vector.sensitivity, amount)
            noised = self._noised(source, vector._values, distribution)
            return Noisy(noised.astype(np.float64) * vector.step, distribution, vector.step)

        return self._measure(self._noise_step(vector.norm, amount, Fraction(0), purpose), vector, sample)

    def select_keys(
        self, candidates: Candidates[Keys], amount: Fraction, delta: Fraction, purpose: str
    ) -> tuple[Keys, Noisy]:
        """The keys whose noisy weight passes a threshold, in key order, with those weights.

        Privacy. Add a unit. On keys that were there already this is `add_noise`. Each of the at most t keys
        that the unit brings has weight shares[t - 1], and passes with probability at most delta / t. So
        except with probability delta no new key shows, and the output is a function of the noise mechanism's.
        """
        if delta <= 0:
            raise MeterError("key selection needs some delta")

        def sample(source: noise.Source) -> tuple[Keys, Noisy]:
            distribution = self.calibrate(candidates.sensitivity, amount)
            sieve = partial(
                _sieve, self._noised, distribution, self.threshold(candidates.shares, distribution, delta)
            )
            keys, noised = candidates._sifted(source, sieve)
            step = 1 / candidates.sensitivity
            return keys, Noisy(noised.astype(np.float64) * step, distribution, step)

        return self._measure(self._noise_step(candidates.norm, amount, delta, purpose), candidates, sample)

    @staticmethod
    def threshold(shares: tuple[int, ...], distribution: Distribution, delta: Fraction) -> int:
        chance = float(delta)
        return max(share + distribution.tail(chance / t) for t, share in enumerate(shares, start=1))

    def exponential(self, scores: Scores, amount: Fraction, purpose: str) -> int:
        """The exponential mechanism: an index, likelier the higher its score.

        Privacy. With weights exp(epsilon * score / (2 * sensitivity)), the log-ratios of outcome
        probabilities between neighbours all lie in one interval of length epsilon around zero. That is
        epsilon-DP and, as a bounded range, epsilon^2 / 8-zCDP (Cesar and Rogers, 2021). Scores are never
        assumed to move in one direction.
        """

        def sample(source: noise.Source) -> int:
            rate = round_down(self.range_for(amount) / (2 * scores.sensitivity))
            return noise.exponential_choice(source, scores._values, rate)

        step = Step(purpose, "exponential mechanism", Loss(self._left.currency, amount))
        return self._measure(step, scores, sample)

    def vote(self, links: graphs.Links, amount: Fraction, purpose: str) -> graphs.Labels:
        """A community for every node of a graph. The argument is with `graphs.vote`."""
        step = Step(purpose, "exponential mechanism at each node", Loss(self._left.currency, amount))
        return self._measure(step, links, lambda source: graphs.vote(source, links, self.range_for(amount)))

    def ladder(self, count: graphs.Laddered, amount: Fraction, purpose: str) -> int:
        """A count whose sensitivity depends on the data. The argument is with `graphs.ladder`."""
        step = Step(purpose, "ladder mechanism", Loss(self._left.currency, amount))
        return self._measure(step, count, lambda source: graphs.ladder(source, count, self.range_for(amount)))

    def privtree(
        self, histories: privtree.Histories, most: int, amount: Fraction, purpose: str
    ) -> list[privtree.Context]:
        """The contexts that are worth making longer. The argument is with `privtree`."""

        def sample(source: noise.Source) -> list[privtree.Context]:
            epsilon = privtree.share_of_epsilon(histories.fanout, amount, self._left.currency)
            laplace = Laplace.calibrate(histories.sensitivity, epsilon)
            decay = privtree.decay(histories.fanout, laplace.scale)
            return privtree.grow(histories, lambda scores: self._noised(source, scores, laplace), decay, most)

        return self._measure(Step(purpose, "PrivTree", Loss(self._left.currency, amount)), histories, sample)

    def range_for(self, amount: Fraction) -> Fraction:
        """The epsilon of the exponential mechanism that `amount` would buy."""
        return sqrt_down(8 * amount) if self.norm == 2 else amount

    def public_generator(self) -> np.random.Generator:
        """Ordinary randomness: for noised values, and for draws that the guarantee would survive publishing."""
        return np.random.default_rng(int.from_bytes(self.__source.read(16)))

    def _noise_step(self, norm: Norm, amount: Fraction, delta: Fraction, purpose: str) -> Step:
        if norm > self.norm:  # an L1 bound is an L2 bound too, but not the other way round
            raise MeterError("Laplace noise needs an L1 bound")
        name = (Gaussian if self.norm == 2 else Laplace).name + (" with a threshold" if delta else "")
        return Step(purpose, name, Loss(self._left.currency, amount, delta))

    def _measure(self, step: Step, private: Private, sample: Callable[[noise.Source], Output]) -> Output:
        self.reserve(step)
        return self._draw(step, private, sample)

    def prepay(self, step: Step, count: int, taken: int = 0) -> Prepaid:
        """Pay once for a mechanism that draws `count` times. A resumed run has `taken` some of them already."""
        self.reserve(step)
        return Prepaid(partial(self._draw, step), count, taken)

    def reserve(self, step: Step) -> None:
        """Pay for a mechanism. Called by itself, this puts on a stream's label what its steps will draw."""
        cost = step.cost
        if cost.amount <= 0 or cost.delta < 0 or not self._left.covers(cost):
            raise MeterError(f"{step.purpose} would cost {cost}, and the plan has {self._left} left")
        self._left -= cost
        self.steps.append(step)

    def _draw(self, step: Step, private: Private, sample: Callable[[noise.Source], Output]) -> Output:
        return sample(self.__source)

    @staticmethod
    def _noised(source: noise.Source, values: noise.Integers, distribution: Distribution) -> noise.Integers:
        # Both terms are below 2^62 or are Python integers, so the sum cannot wrap.
        if isinstance(distribution, Laplace):
            return values + noise.discrete_laplace(source, distribution.scale, values.size)
        return values + noise.discrete_gaussian(source, distribution.variance, values.size)


class PreviewMeter(Meter):
    """For working out, before any charge, what noise a cost would buy. It runs no mechanism."""

    def __init__(self, cost: Loss) -> None:
        super().__init__(cost, noise.Source())

    def _draw(self, step: Step, private: Private, sample: Callable[[noise.Source], Output]) -> Output:
        raise MeterError("nothing was charged for a preview")
