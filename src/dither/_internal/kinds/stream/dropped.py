"""How many rows a stream's limits dropped, and how far that can move a total. All of this is post-processing.

The rows that a unit has lost are cut into bands: its first few, its next few, and so on, each band ending four times
as far out as the last. A counter adds up each band over all units and keys. Together they give the dropped rows with
no bias, as far as the last band reaches.

A finite end assumes two things. Past the first band that noise hides, units have lost next to nothing. And no total
loses a share of itself that is more than `UNEVEN` times the share of all rows that was lost.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms.continual import Limits

SHARES = (Fraction(15, 100), Fraction(4, 100), Fraction(3, 100), Fraction(3, 100))
"""Of a stream's rho, for each band. The first decides whether anything was dropped at all."""

UNEVEN = 5

_GROWTH = 4
_CLEARLY = 2.05  # deviations, which an empty band passes at one step in fifty
_MARGIN = 1.96  # deviations
_SLOWEST_DECAY = 0.8  # from one band to the next, at which what lies past the last is still estimated


def band_ends(limits: Limits) -> tuple[int, ...]:
    """The first is a quarter of the length that the totals' noise hides, so its own noise is about theirs."""
    first = math.ceil(limits.in_all * math.sqrt(limits.keys) / _GROWTH)
    return tuple(first * _GROWTH**band for band in range(len(SHARES)))


@dataclass(frozen=True)
class Dropped:
    """Rows that were dropped so far, over all keys. The figures are 0 if none can be told from noise."""

    at_least: float = 0
    likely: float = 0  # in the bands that stand clear of the noise
    at_most: float = 0  # infinite if the bands do not die away

    @classmethod
    def of(cls, bands: Floats, deviations: Floats) -> "Dropped":
        """From the noisy rows in each band."""
        seen = int(np.cumprod(bands > _CLEARLY * deviations).sum())
        if not seen:
            return cls()
        likely, used = float(bands[:seen].sum()), slice(seen + 1)
        at_least = likely - _MARGIN * float(np.linalg.norm(deviations[:seen]))
        at_most = float(np.maximum(bands[used], 0).sum() + _MARGIN * np.linalg.norm(deviations[used]))
        if seen < bands.size:
            return cls(at_least, likely, at_most)
        decay = (bands[-1] + deviations[-1]) / (bands[-2] - deviations[-2])
        beyond = bands[-1] * decay / (1 - decay) if decay < _SLOWEST_DECAY else math.inf
        return cls(at_least, likely, at_most + float(beyond))

    def reach(self, totals: Floats, kept: float, largest: float = 1) -> Floats:
        """The most that dropped rows add to totals that are at most these, of values from 0 to `largest`.

        `kept` is the least that the rows which counted can be, over all keys.
        """
        if math.isinf(self.at_most):
            return np.full(totals.size, math.inf)
        return self.at_most * np.minimum(largest, UNEVEN * totals / max(kept, 1))
