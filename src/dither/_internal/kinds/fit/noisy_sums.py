"""The measurements of a regression with intervals.

Privacy. Each is a statistic of `UnitTerms` or `Design`, and is one mechanism.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Meter, Noisy
from dither._internal.kinds.fit.clipping import EDGES, Beyond, Lengths
from dither._internal.kinds.fit.far_rows import DISTANCES, FarRows
from dither._internal.kinds.fit.trusted.design import Design
from dither._internal.kinds.fit.trusted.unit_terms import UnitTerms

# Shares of what is left of the budget.
_EXTREMES, _MOST_FOR_QUANTILE, _TAIL, _LOOK = 0.06, 0.008, 0.06, 0.07
_LOOKS = (
    2.5,
    4,
)  # the multiples of a tail's start past which its units are counted, if that is worth paying for
_REACH = "see how far units reach"


@dataclass(frozen=True)
class NoisySums:
    meter: Meter
    units: float  # a noisy count

    def multiplier(self, share: float) -> float:
        return self.meter.multiplier(self.meter.share(share))

    def far_rows(self, design: Design) -> FarRows:
        if not design.encoding.number_places:
            return FarRows.of(design.encoding, None)
        noisy = self.meter.add_noise(design.extremes(DISTANCES), self.meter.share(_EXTREMES), _REACH)
        return FarRows.of(design.encoding, noisy)

    def _lengths(self, terms: UnitTerms, edges: Floats, share: float) -> Noisy:
        return self.meter.add_noise(terms.lengths(edges, self.meter.norm), self.meter.share(share), _REACH)

    def usual_length(self, terms: UnitTerms) -> float:
        """One that nine in ten units are within. With many units, finding it costs next to nothing."""
        needed = (100 * self.multiplier(_MOST_FOR_QUANTILE) / self.units) ** self.meter.norm
        share = _MOST_FOR_QUANTILE * float(np.clip(needed, 1e-3, 1))
        lengths = Lengths.of(self._lengths(terms, EDGES, share))
        return lengths.quantile(0.9) if lengths else math.sqrt(terms.width / self.units)

    def unbiased_limit(self, terms: UnitTerms, multiplier: Callable[[], float]) -> tuple[float, float] | None:
        """A limit that clips next to nothing from the terms' total, and about the sampling error of a cell of that.

        `multiplier` gives the noise that the total would get now. None if noise hides all the units.
        """
        lengths = Lengths.of(self._lengths(terms, EDGES, _TAIL))
        if lengths is None:
            return None
        error = math.sqrt(lengths.squares / terms.width ** (2 / self.meter.norm))
        looks: list[Beyond] = []
        limit = lengths.unbiased_limit(multiplier(), error, looks)
        for growth in _LOOKS:
            length = growth * lengths.tail_start
            if limit > length and multiplier() * limit > error:
                noisy = self._lengths(terms, np.array([length, np.inf]), _LOOK)
                looks.append(Beyond(length, noisy.values[1], noisy.deviation[1]))
                limit = lengths.unbiased_limit(multiplier(), error, looks)
        return limit, error

    def total(self, terms: UnitTerms, limit: float, amount: Fraction) -> Noisy:
        return self.meter.add_noise(terms.total(limit, self.meter.norm), amount, "gradients")

    def products(
        self, terms: UnitTerms, limit: float, amount: Fraction, purpose: str
    ) -> tuple[Floats, float]:
        """The noisy matrix, and the deviation of the noise on its diagonal."""
        noisy = self.meter.add_noise(terms.products(limit, self.meter.norm), amount, purpose)
        matrix = noisy.values.reshape(terms.width, terms.width)
        return (matrix + matrix.T) / 2, float(noisy.deviation[0])
