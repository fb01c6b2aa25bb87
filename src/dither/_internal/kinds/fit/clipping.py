"""How far to let one unit's part in a sum reach, from noisy counts of their lengths. It is all post-processing.

Clipping biases an estimate, so the limit must lie beyond nearly every unit, where noise hides them. The tail is taken
to go on there as it does where it can still be seen: as a power law, or as something lighter if it is seen to bend.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Noisy
from dither._internal.postprocess import magnitudes

_RATIO = np.sqrt(2)
EDGES: Floats = _RATIO ** np.arange(-60.0, 41)

# The tails that are weighed. At e^u times its start, a tail has exp(-slope u - bend u^2) of its units left.
_SLOPES, _BENDS = (each.ravel() for each in np.meshgrid(np.geomspace(0.6, 10, 48), [0, 0, 0.1, 0.3, 0.8, 2]))
_LOG_PRIOR = -((np.log(_SLOPES / 2.5) / 0.6) ** 2) / 2
_GROWTH = _RATIO ** np.arange(0, 30, 0.125)  # the limits that are tried, over the tail's start
_CAUTION = 0.6  # the chance that the limit is far enough
_ANCHOR = 20  # deviations of noise, in the units to which the tail is fitted
_FITTED_BINS = 8
_MISFIT = 0.12  # of a count, by which a real tail may differ from all of those
_LUMP, _LUMP_BINS = (
    3.8,
    20,
)  # deviations by which units beyond the limit must stand out to move it, and how far


class Beyond(NamedTuple):
    """A noisy count of the units that are longer than this."""

    length: float
    units: float
    deviation: float


def _surviving(growth: Floats) -> Floats:
    """By tail, the share of its units that are past each of these multiples of its start."""
    logs = np.log(growth)
    return np.exp(-np.outer(_SLOPES, logs) - np.outer(_BENDS, logs**2))


@dataclass(frozen=True, eq=False)
class Lengths:
    """A histogram on `EDGES`."""

    noisy: Noisy
    counts: Floats  # zero where they may be noise

    @classmethod
    def of(cls, noisy: Noisy) -> "Lengths | None":
        """None if noise hides them all."""
        counts, deviation = magnitudes.occupied(noisy), noisy.deviation[0]
        past_a_gap = np.cumsum((counts < deviation) & (np.arange(counts.size) > np.argmax(counts))) > 0
        counts[past_a_gap & (counts < 5 * deviation)] = 0
        return cls(noisy, counts) if counts.any() else None

    def quantile(self, share: float) -> float:
        return float(magnitudes.quantiles(EDGES, self.counts, [share])[0])

    @property
    def squares(self) -> float:
        """About the sum of the squared lengths that can be seen."""
        return float(self.counts @ EDGES**2 / _RATIO)

    @property
    def _first(self) -> int:
        """The first bin of the tail."""
        beyond = np.cumsum(self.counts[::-1])[::-1]
        wanted = min(max(_ANCHOR * self.noisy.deviation[0], 40), beyond[0] / 4)
        return max(int(np.flatnonzero(beyond >= wanted)[-1]), 1)

    @property
    def tail_start(self) -> float:
        return float(EDGES[self._first - 1])

    def unbiased_limit(self, multiplier: float, error: float, looks: Sequence[Beyond]) -> float:
        """The least limit at which what is clipped from all units together is within the sum's standard error.

        The sum has a sampling `error`, and noise of `multiplier` times the limit.
        """
        units, posterior = self._tails(looks)
        limits, beyond = self.tail_start * _GROWTH, units[:, None] * _surviving(_GROWTH)
        beyond[beyond < 0.1] = 0
        clipped = np.cumsum((beyond * np.gradient(limits))[:, ::-1], axis=1)[:, ::-1]
        chances = posterior @ (clipped <= np.hypot(error, multiplier * limits))
        return self._past_lumps(float(limits[min(np.count_nonzero(chances < _CAUTION), limits.size - 1)]))

    def _tails(self, looks: Sequence[Beyond]) -> tuple[Floats, Floats]:
        """For each tail, the number of units that fits it best, and its posterior chance."""
        bins = self.noisy.values[self._first : self._first + _FITTED_BINS]
        seen = np.append(bins, [look.units for look in looks])
        noise = np.append(self.noisy.deviation[: bins.size], [look.deviation for look in looks])
        shares = np.hstack(
            [
                -np.diff(_surviving(_RATIO ** np.arange(bins.size + 1.0))),
                _surviving(np.array([look.length / self.tail_start for look in looks])),
            ]
        )
        variance = noise**2 + np.maximum(seen, 1) + (_MISFIT * seen) ** 2
        units = (shares * seen / variance).sum(axis=1) / (shares**2 / variance).sum(axis=1)
        logs = _LOG_PRIOR - ((units[:, None] * shares - seen) ** 2 / variance).sum(axis=1) / 2
        posterior = np.exp(logs - logs.max())
        return units, posterior / posterior.sum()

    def _past_lumps(self, limit: float) -> float:
        """A group of units far from the rest, such as those with a top-coded value, follows no such law."""
        start = min(int(np.searchsorted(EDGES, limit)), EDGES.size - 3)
        runs = np.convolve(self.noisy.values[start : start + _LUMP_BINS], np.ones(3), "valid")
        clear = np.flatnonzero(runs > _LUMP * np.sqrt(3) * self.noisy.deviation[0] + 0.5)
        return float(EDGES[start + clear[-1] + 1]) if clear.size else limit
