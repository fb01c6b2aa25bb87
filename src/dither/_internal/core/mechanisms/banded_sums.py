"""DP-FTRL with banded noise: a fixed schedule of sums that needs no sampling, as one mechanism.

Each unit is dealt to one of `period` cohorts, and joins the steps of that cohort alone. So it joins at most
ceil(steps / period) of them, each `period` after the last, whatever anyone asks. Step t releases
sum_j c_j x_(t - j) plus noise, where x_t is that step's sum and c has at most `period` entries. Solving for x spreads
each draw of noise over later steps, where it cancels in the running sum that a model follows.

Privacy. Fix every cohort; they need not be secret. A unit's vector is an integer vector of length at most RADIUS, which
depends on its own examples and on earlier releases. The c are integers, and no release has two of a unit's vectors in
it. So given the earlier releases, release t is a Gaussian mechanism of sensitivity c_j RADIUS for one j, or of none,
and the squares add up to at most ceil(steps / period) |c|^2 RADIUS^2. `accounting.training` covers discrete noise.
"""

import math
from collections import deque
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dither._internal.core import noise
from dither._internal.core.accounting.training import one_step_multiplier
from dither._internal.core.mechanisms.factorisation import SCALE, Factorisation
from dither._internal.core.mechanisms.meter import Meter, Step
from dither._internal.core.mechanisms.sampled_sums import RADIUS, Summands, require_gaussian, with_noise

NAME = "discrete Gaussian with banded correlation"

_BANDS = 16
_DIAGONAL = 32  # small, so that the sampler's integers are
_ROOT = 16  # the exponent, in 32nds, of the square root of the running sum


@dataclass(frozen=True)
class Cohorts:
    """`steps` turns of about `batch` units, from `units`. That count is declared or noisy, and never exact."""

    units: float
    batch: float
    steps: int

    @property
    def period(self) -> int:
        return max(round(self.units / self.batch), 1)

    @property
    def turns(self) -> int:
        """The most that one unit takes."""
        return -(-self.steps // self.period)

    @property
    def bands(self) -> list[int]:
        column = Factorisation(min(self.period, _BANDS), _ROOT).encoder
        return [round(entry * _DIAGONAL / SCALE) for entry in column.tolist()]


class BandedSteps:
    """Making one pays all that the meter has left. Its state is secret, and is never stored."""

    def __init__(self, meter: Meter, cohorts: Cohorts, purpose: str) -> None:
        self.cohorts, self._bands, cost = cohorts, cohorts.bands, meter.left
        require_gaussian(cost)
        self.turns = cohorts.turns
        self.sensitivity = math.sqrt(self.turns * sum(c * c for c in self._bands))  # in clips, over all steps
        self.multiplier = one_step_multiplier(cost) * self.sensitivity
        self._paid = meter.prepay(Step(purpose, NAME, cost, accuracy=repr(cohorts)), cohorts.steps)
        self._cohort: NDArray[np.int64] | None = None
        self._sums: deque[NDArray[np.int64]] = deque(maxlen=len(self._bands))  # exact, the latest first
        self._solved: deque[NDArray[np.float64]] = deque(maxlen=len(self._bands) - 1)  # noisy, likewise

    @property
    def expected(self) -> float:
        return max(self.cohorts.units, 1) / self.cohorts.period

    def mean(self, summands: Summands) -> NDArray[np.float64]:
        """Take the next step: a cohort's noisy sum, over its expected size."""
        released = self._paid.draw(summands, partial(self._sample, summands, self._paid.taken))
        earlier = sum(c * solved for c, solved in zip(self._bands[1:], self._solved, strict=False))
        total = np.asarray((released - earlier) / self._bands[0])
        self._solved.appendleft(total)
        return total * (summands.clip / RADIUS / self.expected)

    def describe(self) -> str:
        """For the label."""
        cohorts = self.cohorts
        return (
            f"Each unit joins at most {cohorts.turns:,} of the {cohorts.steps:,} steps, {cohorts.period:,} apart, and "
            f"Dither enforces that. The noise is correlated over {len(self._bands)} steps, and all are accounted as "
            "one Gaussian mechanism. Sums are taken on an integer grid, and the noise is exact."
        )

    def _sample(self, summands: Summands, step: int, source: noise.Source) -> NDArray[np.float64]:
        if self._cohort is None:
            self._cohort = source.below(self.cohorts.period, summands._units)
        joining = np.flatnonzero(self._cohort == step % self.cohorts.period)
        self._sums.appendleft(summands._sum(joining, int.from_bytes(source.read(16))))
        mixed = np.sum([c * total for c, total in zip(self._bands, self._sums, strict=False)], axis=0)
        return with_noise(source, mixed, self.multiplier * RADIUS)
