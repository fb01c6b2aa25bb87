"""Finding, privately, where the units' figures lie, and choosing the caps and the knots between them.

All groups are looked at together and get the same caps. So groups that do not differ have capped means that do not
differ, however badly the caps are chosen.

Privacy. The only things measured are histograms in which each unit has a weight of 1 in all.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Series
from dither._internal.core.mechanisms import Noisy, StepBudget
from dither._internal.kinds.compare.figures import Span
from dither._internal.kinds.compare.groups import Crowd
from dither._internal.postprocess import magnitudes

TAILS_SHARE = 0.18
HEAVIEST = 4 / 3  # the least Pareto index that a tail is taken to have
CAP_NOISE = 1.53  # the noise in a sum from one side's cells, in units of the cap times one cell's noise
FREE_NOISE = 0.025  # of the sampling variance: so much noise is always accepted, for a higher cap

_GLANCE_SHARES = (0.004, 0.15)  # the least and the most, for a look at where the bulk lies
_GLANCE_DEVIATIONS = 60  # in the number of units, which is enough for such a look
_SECOND_LOOK = 0.3
_CLEAR = 4.5  # deviations of its noise, for a bin to count as occupied by itself
_STRAY_CHANCE = 2e-6  # that an empty bin, far from the others, is taken for an occupied one
_HIDDEN = 0.15  # of a side's units: if an unseen bin could hold so many, the cap goes further
_ACCOUNTED = 0.8  # of the units; if so many were seen, a side that shows none is taken to be empty
_NARROW = 3  # bins: if the bulk lies in so few, they are divided
_ZOOMS, _ZOOM_BINS = 5, 256
_MOST_NOISE = 1  # of the sampling variance, for a cap beyond the figures that were seen
_UNEVEN = 0.6  # the share of what a cap cuts off by which two groups are feared to differ
_FAR = 6  # times a cap's distance from the centre
_OWN_CAP = 10  # times the reach that pays: a user's cap within this is the only upper one
_MOST_KNOTS = 14  # on one side of the centre
_DISTANCES = 2.0 ** np.arange(-32, 62) * (1 + 1e-6)  # each edge is just past a whole number


@dataclass(frozen=True)
class Knots:
    """The points between which figures are shared. The first and the last are the caps."""

    points: Floats
    span: Span

    @property
    def caps(self) -> tuple[float, float]:
        return float(self.points[0]), float(self.points[-1])

    @property
    def far(self) -> tuple[float, float]:
        """Past these, a figure is no part of the tail that the caps were chosen for."""
        outermost, next_in = self.points[[0, -1]], self.points[[1, -2]]
        low, high = outermost + 2 * (_FAR - 1) * (outermost - next_in)
        return float(low), float(high)

    @property
    def can_pass(self) -> tuple[bool, bool]:
        """Whether a figure could lie below the lower cap, and above the upper one."""
        return self.caps[0] > self.span.low, self.caps[1] < self.span.high


def choose_knots(
    series: Series, span: Span, crowd: Crowd, budget: StepBudget, from_zero: bool = False
) -> Knots | None:
    """None if there are too few units to show where their figures lie, and no bounds to say.

    With `from_zero` the centre is not looked for, which does for a mean that is only needed roughly.
    """
    if span.is_binary:
        return Knots(np.array([span.low, span.high], np.float64), span)
    meter = budget.meter
    is_hopeless = crowd.units < 15 * meter.multiplier(budget.left * Fraction(TAILS_SHARE))
    if span.is_bounded and (is_hopeless or span.low == span.high):
        return _evenly(span)
    found = (0, _finest(0, span)) if from_zero else _find_centre(series, span, crowd, budget)
    if found is None:
        return _evenly(span) if span.is_bounded else None
    centre, resolution = found
    sides, units = _look_outwards(series, centre, resolution, crowd, budget)
    is_seen = any(side.counts.size for side in sides)
    if span.is_bounded and not is_seen:
        return _evenly(span)
    deviation = math.sqrt(sum(side.squares for side in sides) / units) if is_seen else abs(centre) or 1
    noise = CAP_NOISE * meter.multiplier(budget.left) * crowd.most_groups ** (1 / meter.norm)
    # At this reach, the noise in a group's sum equals its sampling error, or that in its squares is nearly their sum.
    even = deviation * math.sqrt(crowd.typical_group) / max(noise, math.sqrt(1.5 * noise))
    reaches = [side.reach(noise, even) if is_seen else 3 * deviation for side in sides]
    if span.is_capped and span.high - centre <= _OWN_CAP * max(reaches[1], even):
        reaches[1] = span.high - centre
    below = _side_knots(centre, reaches[0], span.low, deviation)
    above = _side_knots(centre, reaches[1], span.high, deviation)
    points = np.unique(np.concatenate([below, [centre], above]))
    return Knots(points, span) if points.size > 1 else None


def _look_outwards(
    series: Series, centre: float, resolution: float, crowd: Crowd, budget: StepBudget
) -> tuple[list["_Side"], float]:
    """The figures below the centre and above it, and the number of units."""
    distances = _DISTANCES[min(np.searchsorted(_DISTANCES, resolution), _DISTANCES.size - 2) :]
    histogram = series.histogram(np.concatenate([centre - distances[::-1], centre + distances, [np.inf]]))
    for share in (TAILS_SHARE, _SECOND_LOOK):
        noisy = budget.meter.add_noise(histogram, budget.take(share), "see how far figures spread")
        sides = [_Side.of(noisy, distances, upper) for upper in (False, True)]
        weak, strong = sorted(range(2), key=lambda side: sides[side].counts.sum())
        if sides[strong].counts.size:
            break
    at_centre = max(float(noisy.values[distances.size]), 0)
    if sides[weak].is_stray_beside(sides[strong]):
        sides[weak] = replace(sides[weak], distances=np.zeros(0), counts=np.zeros(0), further=0)
    if not sides[weak].counts.size and at_centre + sides[strong].counts.sum() < _ACCOUNTED * crowd.units:
        sides[weak] = sides[strong]  # it has units, but too few in any bin to be seen
    return sides, max(crowd.units, at_centre + sum(float(side.counts.sum()) for side in sides))


def _evenly(span: Span) -> Knots:
    return Knots(np.linspace(span.low, span.high if span.high > span.low else span.low + 1, 4), span)


def _find_centre(series: Series, span: Span, crowd: Crowd, budget: StepBudget) -> tuple[float, float] | None:
    """Roughly the median, and the distance from it within which figures count as equal to it.

    Logarithmic bins are coarse far from zero. While nearly all figures lie in a few bins, those bins are divided.
    """
    meter, edges, found = budget.meter, magnitudes.SIGNED, None
    for _ in range(_ZOOMS + 1):
        enough = (meter.multiplier(budget.left) * _GLANCE_DEVIATIONS / crowd.units) ** meter.norm
        histogram, share = series.histogram(edges), float(np.clip(enough, *_GLANCE_SHARES))
        counts = magnitudes.occupied(meter.add_noise(histogram, budget.take(share), "find typical figures"))
        if not (counts.any() or found):
            noisy = meter.add_noise(histogram, budget.take(_SECOND_LOOK), "find typical figures")
            counts = magnitudes.occupied(noisy)
        if found and counts.sum() < crowd.units / 2:  # they are spread thinly over the divided bins
            return found[0], _finest(found[0], span)
        if not counts.any():
            return None
        first, middle, last = np.searchsorted(np.cumsum(counts), counts.sum() * np.array([0.1, 0.5, 0.9]))
        low, high = edges[max(first - 1, 0)], edges[last]
        median = 0.0 if edges[middle] == 0 else float(magnitudes.quantiles(edges, counts, [0.5])[0])
        if span.whole:
            median = min(math.ceil(median), math.floor(edges[middle]))
        centre = float(np.clip(median, span.low, span.high))
        finest = _finest(centre, span)
        if last - first >= _NARROW or centre == 0 or high - low <= 2 * finest:
            return centre, finest if last - first >= _NARROW or span.whole else max(finest, high - low)
        found = centre, max(finest, high - low)
        inside = np.linspace(low, high, _ZOOM_BINS + 1)
        edges = np.concatenate([inside, [high + (high - low) / _ZOOM_BINS]])
    return found


def _finest(centre: float, span: Span) -> float:
    return max(0.5 if span.whole else 0, abs(centre) * 1e-13)


@dataclass(frozen=True)
class _Side:
    """The figures on one side of the centre, by distance. Bin i ends at distances[i], and starts at half of that."""

    distances: Floats
    counts: Floats  # up to the last bin that is clear by itself; none if noise hides them all
    further: float  # the units in the next two bins, which is little more than a guess
    deviation: float  # of the noise in a count

    @classmethod
    def of(cls, noisy: Noisy, distances: Floats, upper: bool) -> "_Side":
        values = (noisy.values if upper else noisy.values[::-1])[distances.size + 1 : -1]
        counts = magnitudes.occupied(Noisy(values, noisy.noise, noisy.step))
        counts = np.where(values > noisy.margin(_STRAY_CHANCE)[0], values, counts)
        deviation = float(noisy.deviation[0])
        size = _last_occupied(counts, deviation) + 1 if counts.sum() > 0.5 else 0
        further = max(float(values[size : size + 2].sum()), 0) if size else 0
        return cls(distances[1 : size + 1], counts[:size], further, deviation)

    def is_stray_beside(self, other: "_Side") -> bool:
        """Whether it is faint and far out, as noise alone is about once in a thousand looks."""
        is_faint = 0 < self.counts.sum() < 3 * _CLEAR * self.deviation
        return bool(is_faint and self.distances[-1] > 8 * other.distances[-1])

    @property
    def squares(self) -> float:
        """Roughly, the sum of the squared distances."""
        if not self.counts.size:
            return 0
        return float(self.counts @ self.distances**2 / 2 + self.further * 2 * self.distances[-1] ** 2)

    def reach(self, noise: float, even: float) -> float:
        """How far from the centre the cap should be. It holds all that was seen, and goes as much further as pays."""
        free = even * math.sqrt(FREE_NOISE)
        if not self.counts.size:
            return free
        could_hide_many = _CLEAR * self.deviation > _HIDDEN * self.counts.sum()
        seen = float(self.distances[-1]) * (1.5 if could_hide_many else 1)
        return max(seen, free, min(self._best_reach(noise), even * math.sqrt(_MOST_NOISE)))

    def _best_reach(self, noise: float) -> float:
        """The reach with the least squared error in a difference, if the tail goes on as a Pareto's."""
        start, beyond = self.distances[-1] / 2, max(self.counts[-1] + self.further, 0.5)  # of the last bin
        before = beyond + (self.counts[-2] if self.counts.size > 1 else 0)
        fall = max(before / beyond, beyond / max(self.further, self.deviation, 1))
        index = max(math.log2(fall), HEAVIEST)
        # At a reach of r starts, the bias is r ** (1 - index) of these, and the variance 2 * (r * noise) ** 2.
        bias = _UNEVEN * beyond / (index - 1)
        return float(start * ((index - 1) * bias**2 / (2 * noise**2)) ** (1 / (2 * index)))


def _last_occupied(counts: Floats, deviation: float) -> int:
    """The end of the bulk, or the last bin after it that is clear by itself.

    Noise often carries a run of occupied bins on for a few more, and each would double the cap. So the longer the gap
    before a bin, the clearer it must be.
    """
    peak = np.argmax(np.convolve(counts, [1, 2, 1])[1:-1])
    before_gap = peak + np.argmax(np.append(counts[peak + 1 :], 0) < 1.5 * deviation)
    last = int(min(before_gap, np.searchsorted(np.cumsum(counts), 0.9 * counts.sum())))
    for later in range(last + 1, counts.size):
        if counts[later] > max(min(_CLEAR + later - last - 1, 2 * _CLEAR) * deviation, 0.5):
            last = later
    return last


def _side_knots(centre: float, reach: float, bound: float, deviation: float) -> Floats:
    """From the cap inwards, each half as far from the centre as the last.

    A bound that is only a little further is better than a cap, as no cell is needed for the units beyond it.
    """
    sign = 1 if bound > centre else -1
    if abs(bound - centre) <= 1.3 * reach:
        cap = bound
    else:
        digits = 1 - math.floor(math.log10(reach))
        cap = round(centre + sign * (reach + 0.5 * 10.0**-digits), digits) + 0.0
    if cap == centre:
        return np.zeros(0)
    halvings = int(np.clip(math.ceil(math.log2(4 * abs(cap - centre) / deviation)), 1, _MOST_KNOTS))
    return np.append(cap, centre + (cap - centre) / 2.0 ** np.arange(1, halvings + 1))
