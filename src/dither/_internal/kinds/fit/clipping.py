"""How far to let one unit's part in a sum reach, from a noisy histogram of their lengths. It is all post-processing.

Clipping biases an estimate, so the limit must lie beyond nearly every unit, where noise hides them. The tail is taken
to go on there as a power law, with the slope that it has where it can still be seen.
"""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Noisy
from dither._internal.postprocess import magnitudes

_RATIO = np.sqrt(2)
EDGES: Floats = _RATIO ** np.arange(-60.0, 41)

_SLOPES = np.arange(0.5, 8, 0.05)  # the units beyond x fall as x to the minus this
_HEAVIEST = 1.25  # a flatter slope leaves no limit at which the rest is sure to be small
_ANCHOR = 12  # deviations of noise, in the units to which the tail is fitted
_MISFIT = 0.2  # of a bin's count, by which a real tail may differ from a power law
_FITTED_BINS = 10
_LUMP = 3.8  # deviations by which units beyond the limit must stand out to move it
_LUMP_BINS = 20


@dataclass(frozen=True, eq=False)
class Lengths:
    noisy: Noisy
    counts: Floats  # zero where they may be noise

    @classmethod
    def of(cls, noisy: Noisy) -> "Lengths | None":
        """None if noise hides them all."""
        counts = magnitudes.occupied(noisy)
        return cls(noisy, counts) if counts.any() else None

    def quantile(self, share: float) -> float:
        return float(magnitudes.quantiles(EDGES, self.counts, [share])[0])

    @property
    def squares(self) -> float:
        """About the sum of the squared lengths that can be seen."""
        clear = self.counts > 2 * self.noisy.deviation
        return float(self.counts[clear] @ EDGES[clear] ** 2 / _RATIO)

    def unbiased_limit(self, multiplier: float, error: float) -> float | None:
        """The least limit at which what is clipped from all units together is within the sum's standard error.

        That has a sampling `error`, and noise of `multiplier` times the limit. None if the tail is too heavy.
        """
        deviation = float(self.noisy.deviation[0])
        beyond = np.cumsum(self.counts[::-1])[::-1]
        wanted = min(max(_ANCHOR * deviation, 30), beyond[0] / 4)
        first = max(int(np.flatnonzero(beyond >= wanted)[-1]), 1)
        units, slope = self._tail(first)
        if slope < _HEAVIEST:
            return None
        growth = _RATIO ** np.arange(0, 30, 0.125)
        limits = EDGES[first - 1] * growth
        clipped = limits * units * growth**-slope / (slope - 1)
        enough = clipped <= np.hypot(error, multiplier * limits)
        return self._past_lumps(float(limits[np.argmax(enough)])) if enough.any() else None

    def _tail(self, first: int) -> tuple[float, float]:
        """The units in this bin and beyond, and their slope, as posterior means."""
        seen = self.noisy.values[first : first + _FITTED_BINS]
        decay = _RATIO ** -_SLOPES[:, None]
        shares = (1 - decay) * decay ** np.arange(seen.size)
        variance = self.noisy.deviation[0] ** 2 + np.maximum(seen, 1) + (_MISFIT * seen) ** 2
        units = (shares * seen / variance).sum(axis=1) / (shares**2 / variance).sum(axis=1)
        misfit = ((units[:, None] * shares - seen) ** 2 / variance).sum(axis=1)
        posterior = np.exp((misfit.min() - misfit) / 2) / _SLOPES**2
        return float(np.average(units, weights=posterior)), float(np.average(_SLOPES, weights=posterior))

    def _past_lumps(self, limit: float) -> float:
        """A group of units far from the rest, such as those with a top-coded value, follows no power law."""
        start = min(int(np.searchsorted(EDGES, limit)), EDGES.size - 3)
        runs = np.convolve(self.noisy.values[start : start + _LUMP_BINS], np.ones(3), "valid")
        clear = np.flatnonzero(runs > _LUMP * np.sqrt(3) * self.noisy.deviation[0] + 0.5)
        return float(EDGES[start + clear[-1] + 1]) if clear.size else limit
