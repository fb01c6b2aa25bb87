"""Measuring how two values vary together, for covariances, correlations and lines.

Products are taken row by row about each group's noisy means, so nothing cancels however far the values lie from zero.
Where y follows x closely, the same large units would decide the sums of products and of squares, and separate guesses
at their part would spoil the ratio. So a rough line is taken out of y first, and only what it leaves is measured.

Privacy. The means, scales and rough slope are earlier noisy outputs. Given those, a unit's sums follow from its own
pairs, added in the order of their values (`core.bounding.series`). The slope comes from a histogram with one vote for
each unit, and each sum is one `measure_sum`. A poor mean or slope costs accuracy but never privacy.
"""

from dataclasses import dataclass, replace

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Series
from dither._internal.core.mechanisms import StepBudget
from dither._internal.kinds.query.estimates import Estimate
from dither._internal.kinds.query.scales import CENTRE_SHARE, HEAVY_SQUARES, Amounts, Crowd
from dither._internal.kinds.query.sums import measure_sum
from dither._internal.postprocess import magnitudes
from dither._internal.postprocess.totals import Totals

_AGREEING = 0.75  # of units must slope the same way, as they do in normal data with a correlation of 0.7
_NEAR = 16  # slopes within this factor of the median are compared


@dataclass(frozen=True)
class Variable:
    """What is publicly known of one side of the pairs."""

    mean: Estimate
    scale: float  # roughly, how far values lie from their mean
    bounds: tuple[float, float] | None  # only if they also bound what a unit adds

    @property
    def centres(self) -> Floats:
        return np.nan_to_num(self.mean.values)

    @property
    def farthest(self) -> float:
        """How many scales a value can lie from its centre."""
        if self.bounds is None:
            return np.inf
        distances = np.maximum(self.centres - self.bounds[0], self.bounds[1] - self.centres)
        return float(distances.max()) / self.scale or 1


@dataclass(frozen=True)
class Pairs:
    series: Series
    y: Variable
    x: Variable
    tilt: float = 0  # the rough line's slope, in scales of y to a scale of x

    @property
    def slope(self) -> float:
        """The same, in the values' own units."""
        return self.tilt * self.y.scale / self.x.scale

    def about_rough_line(self, step_budget: StepBudget) -> "Pairs":
        """With the median of units' own slopes taken out, if most units agree on its sign."""
        histogram = self._standardised().unit_slopes().histogram(magnitudes.SIGNED)
        noisy = step_budget.meter.add_noise(histogram, step_budget.take(CENTRE_SHARE), "find typical slopes")
        counts = magnitudes.occupied(noisy)
        if not counts.any():
            return self
        (median,) = magnitudes.quantiles(magnitudes.SIGNED, counts, [0.5])
        # Slopes of the rarer sign can be spread too thinly to stand clear, so count them as they were measured.
        sizes = np.abs(magnitudes.SIGNED)
        near = (sizes > abs(median) / _NEAR) & (sizes < abs(median) * _NEAR)
        agreeing = noisy.values[near & (magnitudes.SIGNED * median > 0)].sum()
        if agreeing < _AGREEING * max(noisy.values[near].sum(), counts.sum()):
            return self
        return replace(self, tilt=float(median))

    def measure_products(self, crowd: Crowd, step_budget: StepBudget) -> Totals | None:
        """Of x and the residual."""
        most = self._farthest_residual() * self.x.farthest
        amounts = Amounts(signed=True, most=most, centred=True, heavy=HEAVY_SQUARES)
        products = self._standardised().residuals(self.tilt).products()
        found = measure_sum(products, crowd, step_budget, amounts, "measure covariances")
        return found and found.scaled(self.y.scale * self.x.scale)

    def measure_residuals(self, crowd: Crowd, step_budget: StepBudget) -> Totals | None:
        """Their squares."""
        amounts = Amounts(most=self._farthest_residual() ** 2, heavy=HEAVY_SQUARES)
        squares = self._standardised().residuals(self.tilt).squares(np.zeros(self.series.size), 1)
        found = measure_sum(squares, crowd, step_budget, amounts, "measure variances")
        return found and found.scaled(self.y.scale**2)

    def _standardised(self) -> Series:
        return self.series.standardised((self.y.centres, self.x.centres), (self.y.scale, self.x.scale))

    def _farthest_residual(self) -> float:
        return self.y.farthest + (abs(self.tilt) * self.x.farthest if self.tilt else 0)
