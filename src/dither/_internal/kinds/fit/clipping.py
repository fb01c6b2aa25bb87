"""How far to let one unit's part in a sum reach, from noisy counts of their lengths. It is all post-processing.

Clipping biases an estimate, so the limit must lie beyond nearly every unit, where noise hides them. The tail is taken
to go on there as it does where it can still be seen: as a power law, or as something lighter if it is seen to bend.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Noisy, Norm
from dither._internal.postprocess import magnitudes

_RATIO = np.sqrt(2)
EDGES: Floats = _RATIO ** np.arange(-60.0, 73)

# The shapes of tail that are weighed, and their prior. At g times its start, a tail has this part of its units left:
# g^-slope, times exp(-bend log(g)^2) as if it were lognormal, times exp(-(g / end)^2) as if it were top-coded.
_FORMS = np.array(
    [
        (0, np.inf, 5),
        *((bend, np.inf, 1) for bend in (0.1, 0.3, 0.8, 2)),
        *((0, end, 0.6) for end in (2.5, 4, 6, 9, 14)),
    ]
)
_SLOPES = np.tile(np.geomspace(0.4, 10, 48), len(_FORMS))
_BENDS, _ENDS, _ODDS = _FORMS.repeat(48, axis=0).T
_LOG_PRIOR = np.log(_ODDS) - (np.log(_SLOPES / 2.5) / 0.6) ** 2 / 2
_GROWTH = _RATIO ** np.arange(0, 30, 0.125)  # the limits that are tried, over the tail's start
_ALIGNED = 2 / 3  # of what is clipped, the most that is taken to fall on one weight
_CAUTION = 0.6  # the chance that the limit is far enough
_ANCHOR = 20  # deviations of noise, in the units to which the tail is fitted
_APART = 8  # the same, in a group that is fitted by itself
_FITTED_BINS = 8
_MISFIT = 0.12  # of a count, by which a real tail may differ from all of those
_LUMP = 1.5e-4  # the chance that noise passes for a group of units
_LUMP_BINS = 20  # how far past a limit a faint one is looked for


class Beyond(NamedTuple):
    """A noisy count of the units that are longer than this."""

    length: float
    units: float
    deviation: float


def _surviving(growth: Floats) -> Floats:
    """By tail, the share of its units that are past each of these multiples of its start."""
    logs = np.log(growth)
    exponents = np.outer(_SLOPES, logs) + np.outer(_BENDS, logs**2) + np.outer(_ENDS**-2, growth**2 - 1)
    return np.asarray(np.exp(-exponents))


def _lumps(histogram: Noisy) -> NDArray[np.bool_]:
    """The bins that stand clear of the noise together with their two neighbours, and are not empty themselves."""
    runs, deviation = np.convolve(histogram.values, np.ones(3), "same"), histogram.deviation[0]
    return np.asarray((runs > np.sqrt(3) * histogram.margin(_LUMP)[0]) & (histogram.values > 1.5 * deviation))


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
        counts[past_a_gap & ~_lumps(noisy)] = 0
        return cls(noisy, counts) if counts.any() else None

    def quantile(self, share: float) -> float:
        return float(magnitudes.quantiles(EDGES, self.counts, [share])[0])


@dataclass(frozen=True, eq=False)
class Tail:
    """What is known of the longest units: a histogram, and any further `looks` at its far end."""

    lengths: Lengths
    error: float  # about the sampling error in a cell of their sum
    looks: tuple[Beyond, ...] = ()

    @classmethod
    def of(cls, lengths: Lengths, cells: int, norm: Norm) -> "Tail":
        return cls(lengths, math.sqrt(lengths.counts @ EDGES**2 / _RATIO / cells ** (2 / norm)))

    @cached_property
    def _first(self) -> int:
        """The histogram's first bin that is a part of it."""
        counts, deviation = self.lengths.counts, self.lengths.noisy.deviation[0]
        beyond = np.cumsum(counts[::-1])[::-1]
        wanted = min(max(_ANCHOR * deviation, 40), beyond[0] / 4)
        # A large group that stands apart from the rest has a tail of its own.
        apart = beyond[(counts == 0) & (beyond > max(_APART * deviation, 40))]
        wanted = min(wanted, 0.7 * apart.min(initial=np.inf))
        return max(int(np.flatnonzero(beyond >= wanted)[-1]), 1)

    @property
    def start(self) -> float:
        return float(EDGES[self._first - 1])

    @cached_property
    def _posterior(self) -> tuple[Floats, Floats]:
        """For each shape of tail, its chance, and its units beyond each of `_GROWTH` times the start."""
        noisy = self.lengths.noisy
        bins = noisy.values[self._first : self._first + _FITTED_BINS]
        seen = np.append(bins, [look.units for look in self.looks])
        noise = np.append(noisy.deviation[: bins.size], [look.deviation for look in self.looks])
        in_bins = -np.diff(_surviving(_RATIO ** np.arange(bins.size + 1.0)))
        shares = np.hstack([in_bins, _surviving(np.array([look.length / self.start for look in self.looks]))])
        variance = noise**2 + np.maximum(seen, 1) + (_MISFIT * seen) ** 2
        units = (shares * seen / variance).sum(axis=1) / (shares**2 / variance).sum(axis=1)
        logs = _LOG_PRIOR - ((units[:, None] * shares - seen) ** 2 / variance).sum(axis=1) / 2
        chances, beyond = np.exp(logs - logs.max()), units[:, None] * _surviving(_GROWTH)
        return chances / chances.sum(), np.where(beyond < 0.1, 0, beyond)

    def unbiased_limit(self, multiplier: float) -> float:
        """The least limit at which the bias from clipping is within the sum's standard error.

        The sum's noise is `multiplier` times the limit.
        """
        (chances, beyond), limits = self._posterior, self.start * _GROWTH
        clipped = np.cumsum((beyond * np.gradient(limits))[:, ::-1], axis=1)[:, ::-1]
        enough = chances @ (clipped * _ALIGNED <= np.hypot(self.error, multiplier * limits))
        return self._past_lumps(float(limits[min(np.count_nonzero(enough < _CAUTION), limits.size - 1)]))

    def length_with(self, units: float) -> float:
        """The length past which so many units are expected."""
        chances, beyond = self._posterior
        return float(self.start * _GROWTH[min(np.count_nonzero(chances @ beyond > units), _GROWTH.size - 1)])

    def squares_between(self, low: float, high: float) -> float:
        """By how much the sum of the squared lengths is less if they are cut to `low` than if to `high`."""
        (chances, beyond), limits = self._posterior, self.start * _GROWTH
        return float(chances @ beyond[:, :-1] @ np.diff(limits.clip(low, high) ** 2))

    def _past_lumps(self, limit: float) -> float:
        """A group of units far from the rest, such as those with a top-coded value, follows no such law."""
        trusted = (limit * _RATIO**_LUMP_BINS > EDGES) | (self.lengths.counts > 0)
        return float(EDGES[_lumps(self.lengths.noisy) & trusted].max(initial=limit))
