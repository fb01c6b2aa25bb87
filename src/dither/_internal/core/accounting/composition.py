"""Composition through privacy loss distributions. It holds only for a schedule that is fixed before it runs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, logsumexp, ndtr

from dither._internal.core.accounting.risk import Attack
from dither._internal.core.accounting.search import boundary

Floats = NDArray[np.floating[Any]]

MAX_SAMPLED_MU = 20  # beyond it, exp(loss) overflows
_TAIL = 1e-30
_POINTS = 120_000  # a little under a power of two
_TILTS = np.array([0, 0.25, 0.5, 0.75, 1])  # as shares of the one that bounds the far tail
_EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class LossDistribution:
    """Rising privacy losses with upper bounds on their chances, and the chance of any loss not listed."""

    losses: Floats
    masses: Floats
    unlisted: float

    def delta(self, epsilon: float) -> float:
        above = np.searchsorted(self.losses, epsilon)
        return min(
            1.0, self.unlisted - float(np.sum(self.masses[above:] * np.expm1(epsilon - self.losses[above:])))
        )


@dataclass(frozen=True)
class Composed:
    """A whole schedule, by the loss distribution of each direction of the neighbour relation that differs."""

    directions: tuple[LossDistribution, ...]

    def delta(self, epsilon: float) -> float:
        return max(direction.delta(epsilon) for direction in self.directions)

    def epsilon(self, delta: float) -> float:
        """The least epsilon for `delta`, or infinity if delta is too small to be resolved."""
        most = max(0.0, *(float(direction.losses[-1]) for direction in self.directions))
        if self.delta(most) > delta:
            return math.inf
        return 0.0 if self.delta(0) <= delta else boundary(lambda at: self.delta(at) <= delta, most, 0, 50)

    def attack(self, most: float) -> Attack:
        return Attack([(epsilon, self.delta(epsilon)) for epsilon in np.linspace(0, most, 100).tolist()])


def compose_optimally(epsilon: float, delta: float, count: int) -> Composed:
    """Kairouz, Oh and Viswanath: no `count` (epsilon, delta)-DP steps lose more than randomized responses do.

    With i lies among the responses the loss is (count - 2 i) epsilon, and i is binomial. Each step may also give
    itself away with chance delta. By Hoeffding, the i that are left out have a chance below 1e-129.
    """
    log_truth = -math.log1p(math.exp(-epsilon))
    mean, reach = count * math.exp(log_truth - epsilon), math.sqrt(150 * count)
    lies = np.arange(min(count, math.ceil(mean + reach)), max(0, math.floor(mean - reach)) - 1, -1)
    ways = gammaln(count + 1) - gammaln(lies + 1) - gammaln(count - lies + 1)
    error = 1e-14 * (1 + gammaln(count + 1) + count)
    masses = np.exp(ways + count * log_truth - lies * epsilon + error)
    losses = (count - 2 * lies) * epsilon
    return Composed((LossDistribution(losses + 1e-15 * np.abs(losses), masses, count * delta + 1e-129),))


def compose_sampled_gaussian(mu: float, rate: float, count: int) -> Composed:
    """`count` steps of mu-Gaussian DP, each on its own Poisson sample, as in DP-SGD. Units are added or removed.

    Each step is no worse than telling P = (1 - rate) N(0, 1) + rate N(mu, 1) from Q = N(0, 1), in one direction
    throughout. A first pass finds how wide the sum of losses is, and the second fits the grid to that.
    """
    low, high = (math.log1p(rate * math.expm1(mu * x - mu**2 / 2)) for x in (-12, mu + 12))
    step = (high - low) / 2**14
    widths = [_width(part, count) for part in _sampled_step(mu, rate, low, high, step)]
    step = max(max(widths) / _POINTS, (high - low) / 2**16)
    return Composed(tuple(_repeated(part, step, count) for part in _sampled_step(mu, rate, low, high, step)))


def _sampled_step(mu: float, rate: float, low: float, high: float, step: float) -> list[LossDistribution]:
    """One step's losses on a grid, from P to Q and from Q to P.

    The outputs whose loss lies between two grid points are split between those points, keeping their chance under
    both P and Q. Merging them again is post-processing, so the split pair is at least as easy to tell apart
    (Doroshenko et al., "Connect the dots").
    """
    losses = np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step
    with np.errstate(divide="ignore"):
        edges = (np.log1p(np.maximum(np.expm1(losses) / rate, -1)) + mu**2 / 2) / mu
    edges = np.concatenate([[-np.inf], edges, [np.inf]])
    q, shifted = _normal_masses(edges), _normal_masses(edges - mu)
    p = (1 - rate) * q + rate * shifted
    # This is p - q exp(loss), written so that it keeps its digits at a low rate.
    excess = rate * shifted[1:-1] - q[1:-1] * (np.expm1(losses[:-1]) + rate)
    upper = np.clip(excess / -math.expm1(-step), 0, p[1:-1])
    masses = np.append(p[1:-1] - upper, 0) + np.append(0, upper)
    return [
        LossDistribution(losses, masses, p[0] + p[-1]),
        LossDistribution(-losses[::-1], (masses * np.exp(-losses))[::-1], q[0] + q[-1]),
    ]


def _normal_masses(edges: Floats) -> Floats:
    """Between consecutive edges, each from the tail that it is nearer to, where the difference is accurate."""
    masses: Floats = np.where(edges[1:] < 0, np.diff(ndtr(edges)), -np.diff(ndtr(-edges)))
    return masses


def _chernoff(one: LossDistribution, count: int, sign: int) -> tuple[float, float]:
    """An end that the sum of `count` losses passes with a chance of at most _TAIL, and the tilt that shows it."""
    held = one.masses > 0
    losses, logs = sign * one.losses[held], np.log(one.masses[held])
    tilts = np.geomspace(1e-3, 1e6, 28) / (np.ptp(one.losses) * math.sqrt(count))
    end, tilt = min(((count * logsumexp(logs + t * losses) - math.log(_TAIL)) / t, t) for t in tilts)
    return sign * float(end), float(tilt)


def _width(one: LossDistribution, count: int) -> float:
    return _chernoff(one, count, 1)[0] - _chernoff(one, count, -1)[0]


def _repeated(one: LossDistribution, step: float, count: int) -> LossDistribution:
    """The sum of `count` losses. What falls outside the window is counted as unlisted.

    A transform in doubles resolves only chances near the largest, and delta lies far out in the tail. So each chance
    is also found after tilting: if one step's chances are multiplied by exp(tilt * loss), so are those of the sum,
    which moves its peak into the tail. Every tilt gives an upper bound on every chance, and the least is kept.
    """
    (low, _), (high, steepest) = _chernoff(one, count, -1), _chernoff(one, count, 1)
    first, size = math.floor(low / step), 1 << math.ceil(math.log2((high - low) / step + 3))
    sums = (first + np.arange(size)) * step
    held = one.masses > 0
    losses, logs = one.losses[held], np.log(one.masses[held])
    places = np.rint(losses / step).astype(np.int64) % size
    least = np.zeros(size)  # logarithms
    for tilt in steepest * _TILTS:
        scale = logsumexp(logs + tilt * losses)
        tilted = np.bincount(places, np.exp(logs + tilt * losses - scale), size).astype(np.float64)
        chances = np.roll(_convolution_power(tilted, count), -(first % size))
        # Each exponent is off by a few roundings of its terms, and no double has a logarithm below -745.
        rounding = 8 * _EPS * count * (745 + tilt * float(np.abs(losses).max()))
        least = np.minimum(least, np.log(chances) + count * scale - tilt * sums + rounding)
    return LossDistribution(sums, np.exp(least) * (1 + 1e-9), count * float(one.unlisted) + 2 * _TAIL)


def _convolution_power(chances: Floats, count: int) -> Floats:
    """Upper bounds for the sum of `count` draws, modulo the size. What wraps round can only raise them.

    Each output of a fast transform comes from its inputs through log2(size) levels of additions and rotations, so it
    is off by at most `error` times the sum of their sizes, which is 1 here. Raising a frequency f to the power
    multiplies that by at most count (|f| + error)^(count - 1), and the power's own rounding adds less than as much
    again. The inverse transform averages those errors, and adds its own. Half of the frequencies are listed.
    """
    error = 8 * _EPS * math.log2(chances.size)
    spectrum = np.fft.rfft(chances)
    sizes = np.abs(spectrum)
    kept = sizes > _TAIL ** (1 / count)
    powered = np.zeros_like(spectrum)
    powered[kept] = sizes[kept] ** count * np.exp(1j * count * np.angle(spectrum[kept]))
    growth = 2 * np.sum((sizes + error) ** (count - 1)) / chances.size
    bounds: Floats = (
        np.maximum(np.fft.irfft(powered, chances.size), 0) + (2 * count + 1) * error * growth + _TAIL
    )
    return bounds
