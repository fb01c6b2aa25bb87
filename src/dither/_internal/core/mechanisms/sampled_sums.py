"""A fixed schedule of noisy sums, each over its own Poisson sample of the units, as one mechanism.

Privacy. Each unit's vector is an integer vector of length at most RADIUS, so it moves a sum by at most that. Every
unit joins each step by its own exact coin, and neither the sample nor its size leaves `_sample`. The noise is
discrete Gaussian; `accounting.training` says why the accounts for continuous noise cover it. Vectors may depend on
earlier outputs, but the rate, the noise and the number of steps are fixed when the schedule is paid for.

A limit on the steps that one unit joins takes nothing from those accounts. Fix the other units' coins, which is
to tell the attacker more. Given the outputs so far, this unit is still eligible with some probability p, so the next
step samples it at p times the rate, which is no worse.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dither._internal.core import noise
from dither._internal.core.accounting.training import SMOOTHING, noise_multiplier
from dither._internal.core.mechanisms.meter import Meter, Step
from dither._internal.core.mechanisms.values import Bounded, Noisy, Private
from dither._internal.errors import InputError, MeterError
from dither._internal.spec import Loss, show

RADIUS = 1 << 18
"""Grid points in the clipping norm."""

NAME = "discrete Gaussian on Poisson samples"

_UNITS_OF_NOISE = 1000
_RATES = 1 << 26  # a rate is a multiple of one over this, so that it is exact as a float too


@dataclass(frozen=True, eq=False)
class Summands(Private):
    """A vector for each unit, computed on demand, and cut to a length of RADIUS grid points, which stand for `clip`.

    `_sum` adds those of some units. Its second argument is a secret seed for any randomness in a unit's vector. If
    that is None, every unit must get the same fixed draws, so that a replay can compare two sums.
    """

    _units: int = field(repr=False)
    _sum: Callable[[NDArray[np.intp], int | None], NDArray[np.int64]] = field(repr=False)
    clip: float

    def _reading(self) -> NDArray[np.int64]:
        return self._sum(np.arange(self._units), None)

    def _moved(self, before: NDArray[np.int64], after: NDArray[np.int64]) -> float:
        return Bounded(before, RADIUS, 2)._moved(before, after)


def with_noise(source: noise.Source, values: NDArray[np.int64], deviation: float) -> NDArray[np.float64]:
    """A whole number as the deviation keeps the sampler's integers small."""
    variance = Fraction((math.ceil(deviation) + SMOOTHING) ** 2)
    return np.asarray(values + noise.discrete_gaussian(source, variance, values.size), np.float64)


def require_delta(cost: Loss) -> None:
    """Call this while planning, so that the refusal comes before the charge."""
    if not cost.delta:
        raise InputError(
            "Training adds Gaussian noise to random batches, which needs a delta above 0. Nothing was spent. "
            "Give a delta, in a project whose budget has some."
        )


def require_gaussian(cost: Loss) -> None:
    """No Gaussian noise is pure, but a search for it would end where the tail underflows to zero."""
    if cost.currency == "epsilon" and not cost.delta:
        raise MeterError("Gaussian noise needs some delta")


def noisy_units(counts: Noisy) -> float:
    """Their total. One that is mostly noise should not decide to train for hours."""
    total = max(float(counts.values.sum()), 1)
    clear = total > counts.margin(1e-4)[0] * math.sqrt(counts.values.size)
    return total if clear else min(total, _UNITS_OF_NOISE)


@dataclass(frozen=True)
class Sampling:
    """`steps` samples of about `batch` units, from `units`. That count is declared or noisy, and never exact."""

    units: float
    batch: float
    steps: int
    limit: int | None = None  # the most steps that one unit may join

    @property
    def rate(self) -> Fraction:
        return Fraction(min(max(round(_RATES * self.batch / max(self.units, 1)), 1), _RATES), _RATES)

    @property
    def expected(self) -> float:
        """The size of a sample, as far as it is public."""
        return float(self.rate) * max(self.units, 1)

    def multiplier(self, cost: Loss) -> float:
        """The noise's deviation over the clipping norm that `cost` buys. Asking is free."""
        return noise_multiplier(cost, self.rate, self.steps, self.limit)


class SampledSteps:
    """Making one pays for the whole schedule: `cost`, or by default all that the meter has left.

    A run that resumes under the same charge passes the same sampling and cost, and the steps already `taken`. It
    must have stored that count before anything from those steps was shown.
    """

    def __init__(
        self, meter: Meter, sampling: Sampling, purpose: str, *, cost: Loss | None = None, taken: int = 0
    ) -> None:
        cost = cost or meter.left
        require_gaussian(cost)
        if taken and sampling.limit:
            raise MeterError("a schedule with a limit cannot resume, as who has joined is not stored")
        self.sampling, self.cost, self.multiplier = sampling, cost, sampling.multiplier(cost)
        self._paid = meter.prepay(Step(purpose, NAME, cost, accuracy=repr(sampling)), sampling.steps, taken)
        self._joined: NDArray[np.int32] | None = None

    @property
    def taken(self) -> int:
        return self._paid.taken

    @property
    def expected(self) -> float:
        return self.sampling.expected

    @property
    def turns(self) -> int:
        """The most steps that one unit joins."""
        return min(self.sampling.limit or self.sampling.steps, self.sampling.steps)

    @property
    def sensitivity(self) -> float:
        """In clips, over all steps, for someone who knows the samples."""
        return math.sqrt(self.turns)

    def mean(self, summands: Summands) -> NDArray[np.float64]:
        """Take the next step: a sample's noisy sum, over the expected size of a sample."""
        total = self._paid.draw(summands, partial(self._sample, summands))
        return total * (summands.clip / RADIUS / self.expected)

    def describe(self) -> str:
        """For the label."""
        return (
            f"The {self.sampling.steps:,} steps each take a Poisson sample of the units at a rate of "
            f"{show(self.sampling.rate, digits=3)}, and add noise of {self.multiplier:.3g} times the clipping norm. "
            "They are accounted together as one mechanism. Sums are taken on an integer grid, and the noise is exact."
        )

    def _sample(self, summands: Summands, source: noise.Source) -> NDArray[np.float64]:
        chosen = noise.bernoulli(source, self.sampling.rate, summands._units)
        if self.sampling.limit:
            if self._joined is None:
                self._joined = np.zeros(summands._units, np.int32)
            chosen &= self._joined < self.sampling.limit
            self._joined += chosen
        total = summands._sum(np.flatnonzero(chosen), int.from_bytes(source.read(16)))
        return with_noise(source, total, self.multiplier * RADIUS)
