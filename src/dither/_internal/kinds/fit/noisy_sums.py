"""The measurements of a regression with intervals.

Privacy. Each is a statistic of `UnitTerms` or `Design`, and is one mechanism.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Meter, Noisy
from dither._internal.kinds.fit.clipping import EDGES, Beyond, Lengths, Tail
from dither._internal.kinds.fit.far_rows import DISTANCES, FarRows
from dither._internal.kinds.fit.trusted.design import Design
from dither._internal.kinds.fit.trusted.unit_terms import UnitTerms

# Shares of what is left of the budget.
_EXTREMES, MOST_FOR_QUANTILE, _TAIL, _LOOK = 0.06, 0.008, 0.06, 0.08
# If a tail's limit would bring noise of over so many sampling errors, its far end is counted, so many times at most,
# where it should hold so many deviations of the count's noise.
_COSTLY, _MOST_LOOKS, _IN_A_LOOK = 1.2, 2, 2
_REACH = "see how far units reach"


@dataclass(frozen=True)
class NoisySums:
    meter: Meter
    units: float  # a noisy count

    def multiplier(self, share: float) -> float:
        return self.meter.multiplier(self.meter.share(share))

    def far_rows(self, design: Design) -> FarRows:
        if not design.encoding.numbers:
            return FarRows.of(design.encoding, None)
        noisy = self.meter.add_noise(design.extremes(DISTANCES), self.meter.share(_EXTREMES), _REACH)
        return FarRows.of(design.encoding, noisy)

    def _lengths(self, terms: UnitTerms, edges: Floats, share: float) -> Noisy:
        return self.meter.add_noise(terms.lengths(edges, self.meter.norm), self.meter.share(share), _REACH)

    def usual_length(self, terms: UnitTerms) -> float:
        """One that nine in ten units are within. With many units, finding it costs next to nothing."""
        needed = (100 * self.multiplier(MOST_FOR_QUANTILE) / self.units) ** self.meter.norm
        share = MOST_FOR_QUANTILE * float(np.clip(needed, 1e-3, 1))
        lengths = Lengths.of(self._lengths(terms, EDGES, share))
        return lengths.quantile(0.9) if lengths else math.sqrt(terms.width / self.units)

    def long_length(self, terms: UnitTerms) -> float:
        """One that only a few hundred units pass, at a usual cost, and never over a tenth of them."""
        noisy = self._lengths(terms, EDGES, MOST_FOR_QUANTILE)
        lengths, beyond = Lengths.of(noisy), np.clip(6 * noisy.deviation[0] / self.units, 0.002, 0.1)
        return lengths.quantile(1 - float(beyond)) if lengths else math.sqrt(terms.width / self.units)

    def tail(self, terms: UnitTerms, total_share: float) -> Tail | None:
        """The lengths of the terms, whose total will get this share of the budget. None if noise hides them all."""
        lengths = Lengths.of(self._lengths(terms, EDGES, _TAIL))
        if lengths is None:
            return None
        tail = Tail.of(lengths, terms.width, self.meter.norm)
        for _ in range(_MOST_LOOKS):
            multiplier = self.multiplier(total_share)
            limit, length = (
                tail.unbiased_limit(multiplier),
                tail.length_with(_IN_A_LOOK * self.multiplier(_LOOK)),
            )
            if limit * multiplier < _COSTLY * tail.error or (tail.looks and limit < 2.2 * length):
                break
            noisy = self._lengths(terms, np.array([length, np.inf]), _LOOK)
            tail = replace(tail, looks=(*tail.looks, Beyond(length, noisy.values[1], noisy.deviation[1])))
        return tail

    def total(self, terms: UnitTerms, limit: float, amount: Fraction) -> Noisy:
        return self.meter.add_noise(terms.total(limit, self.meter.norm), amount, "gradients")

    def products(
        self, terms: UnitTerms, limit: float, amount: Fraction, purpose: str
    ) -> tuple[Floats, float]:
        """The noisy matrix, and the deviation of the noise on its diagonal."""
        noisy = self.meter.add_noise(terms.products(limit, self.meter.norm), amount, purpose)
        matrix = noisy.values.reshape(terms.width, terms.width)
        return (matrix + matrix.T) / 2, float(noisy.deviation[0])
