"""Estimates with intervals, from noisy measurements. All of this is post-processing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.accounting import Gaussian
from dither._internal.core.mechanisms import Noisy

MISS = 0.05

Ends = tuple[Floats, Floats]


class Removed(NamedTuple):
    """Private estimates of the share of a total that clipping cut off."""

    likely: float
    at_most: float  # if the largest units, which noise hides, are as large as the data allows


@dataclass(frozen=True)
class Estimate:
    values: Floats
    interval: Callable[[float], Ends]  # given the chance of missing that is allowed
    clipped: Removed | None = None
    note: str = ""

    def within(self, low: float, high: float) -> "Estimate":
        return self.through(lambda values: np.clip(values, low, high))

    def through(self, rising: Callable[[Floats], Floats]) -> "Estimate":
        def interval(miss: float) -> Ends:
            low, high = self.interval(miss)
            return rising(low), rising(high)

        return replace(self, values=rising(self.values), interval=interval)

    def unbounded(self) -> "Estimate":
        """For a figure whose scale could not be found: it is noise, and no interval would be honest."""
        far = np.full(self.values.size, np.inf)
        note = "Too few units showed the size of these values, so the figures mean nothing."
        return replace(self, interval=lambda _: (-far, far), note=note)


def multiplier(noisy: Noisy, miss: float) -> float:
    """Standard deviations that a weighted sum of such noises exceeds with probability about `miss` at most.

    That is exact for Gaussian noise. Sums of Laplace noises have lighter tails than a single one.
    """
    if isinstance(noisy.noise, Gaussian):
        return -NormalDist().inv_cdf(miss / 2)
    return math.log(1 / miss) / math.sqrt(2)


def measured(noisy: Noisy) -> Estimate:
    return Estimate(
        noisy.values, lambda miss: (noisy.values - noisy.margin(miss), noisy.values + noisy.margin(miss))
    )


def thresholded(noisy: Noisy, threshold: float) -> Estimate:
    """Counts that are seen only because they passed a threshold.

    Passing at most doubles the chance of a large error for a count above the threshold. A count below it may
    have passed by luck, so an interval that reaches the threshold reaches all the way down.
    """

    def interval(miss: float) -> Ends:
        low = noisy.values - noisy.margin(miss / 2)
        return np.where(low > threshold, low, 1.0), noisy.values + noisy.margin(miss)

    return Estimate(noisy.values, interval)


def total(count: Noisy, centred: Noisy, centre: float) -> Estimate:
    values = centre * count.values + centred.values
    deviation = np.hypot(centre * count.deviation, centred.deviation)
    return Estimate(
        values,
        lambda miss: (
            values - multiplier(centred, miss) * deviation,
            values + multiplier(centred, miss) * deviation,
        ),
    )


def ratio(top: Noisy, count: Noisy, less: float = 0) -> Estimate:
    """top / (count - less), with Fieller's interval: all r for which top - r * count could be noise alone.

    A count that noise could explain is not divided by as it stands, and its interval has no ends.
    """
    a, b = top.values, count.values - less
    values = a / np.maximum(b, np.maximum(2 * count.deviation, 1e-9))

    def interval(miss: float) -> Ends:
        top_margin, count_margin = (multiplier(top, miss) * part.deviation for part in (top, count))
        room = b**2 - count_margin**2
        usable = (b > 0) & (room > 0)
        room = np.where(usable, room, 1)
        reach = np.sqrt((a * count_margin) ** 2 + top_margin**2 * room)
        low, high = (a * b - reach) / room, (a * b + reach) / room
        return np.where(usable, low, -np.inf), np.where(usable, high, np.inf)

    return Estimate(values, interval)


def variance(squares: Noisy, count: Noisy, mean: Estimate, sample: bool) -> Estimate:
    """From squares about the noisy mean, which exceed those about the true mean by its squared error."""
    about = ratio(squares, count, less=sample)

    def interval(miss: float) -> Ends:
        low, high = about.interval(miss * 0.8)
        below, above = mean.interval(miss * 0.2)
        return low - np.maximum(mean.values - below, above - mean.values) ** 2, high

    return Estimate(about.values, interval).within(0, np.inf)
