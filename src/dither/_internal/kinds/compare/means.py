"""Measuring each group's capped mean or ratio, with all that is needed to say how sure it is.

Privacy. `caps` and `trusted.unit_figures` make the inputs, which leave through the meter. The rest is post-processing.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.core.accounting import Laplace
from dither._internal.core.bounding import Series
from dither._internal.core.mechanisms import Meter, Noisy, StepBudget
from dither._internal.kinds.compare.caps import HEAVIEST, Knots, choose_knots
from dither._internal.kinds.compare.figures import Span
from dither._internal.kinds.compare.groups import Crowd
from dither._internal.kinds.compare.trusted import unit_figures

USABLE = 3.5  # deviations of its noise that a count must pass, before anything is divided by it
CORRELATION_SHARE = 0.12
PILOT_SHARES = (0.1, 0.22)  # the least and the most of a ratio's budget, for each of its two rough means

_INTERPOLATION = 1.07  # sharing figures between knots that double raises their squares by about this factor
_PILE = 4.7  # deviations by which the units beyond a cap must pass what a tail would leave there
_FAR_SHARE = 0.15  # the most of a tail's capped units that lie far beyond the cap
_PILOT_DEVIATIONS = 1000  # in the number of units, which is enough for a rough mean
_CORRELATION_NOISE = 0.06
_MOST_CORRELATION = 0.95


@dataclass(frozen=True)
class Tail:
    """The units beyond one cap, by group."""

    sign: int  # -1 for the lower cap
    units: Floats
    deviation: float  # of the noise in that number
    worth: Floats  # how far the group's mean would probably move, for each of them, without the cap
    is_piled: NDArray[
        np.bool_
    ]  # they are too many to be the end of the tail that was seen, and may lie anywhere


@dataclass(frozen=True)
class Means:
    """By group. Variances are those of `value`."""

    series: Series  # the figures that were measured
    knots: Knots
    units: Floats
    units_deviation: float
    is_usable: NDArray[np.bool_]
    value: Floats
    centre: Floats  # the mean of `series`, which for a ratio is not its value
    spread: Floats  # the standard deviation of one unit's capped figure
    sampling: Floats  # the variance from which units happen to be in the group
    doubt: Floats  # the variance of `sampling`, which is noisy too
    noise: Floats  # the variance from our noise
    cumulant: Floats  # its fourth cumulant, as Laplace noise has long tails
    tails: tuple[Tail, ...]
    stretch: float  # what the caps would divide a difference by, if every figure changed in proportion


def measure_means(
    series: Series, span: Span, crowd: Crowd, budget: StepBudget, from_zero: bool = False
) -> Means | None:
    knots = choose_knots(series, span, crowd, budget, from_zero)
    if knots is None:
        return None
    cells = unit_figures.on_knots(series, knots.points, knots.far, crowd.most_groups, budget.meter.norm)
    return _read_cells(series, knots, budget.meter.add_noise(cells, budget.take(), "measure each group"))


def _read_cells(series: Series, knots: Knots, noisy: Noisy) -> Means:
    deviation, (low, high) = float(noisy.deviation[0]), knots.caps
    is_used = np.array([knots.can_pass[0], *[True] * knots.points.size, knots.can_pass[1]])
    cells, draws, has_far = _without_far_cells(noisy.values.reshape(series.size, -1), deviation)
    cells, draws = cells * is_used, draws * is_used
    places = np.concatenate([[low], knots.points, [high]])  # a unit beyond a cap counts as that cap
    units, units_deviation = cells.sum(axis=1), deviation * math.sqrt(draws.sum())
    size, is_usable = np.maximum(units, 2), units > max(USABLE * units_deviation, 1.5)
    mean = np.clip(low + cells @ (places - low) / size, low, high)

    # To first order, the error of the mean is each cell's noise times its distance from the mean, over the size.
    squares = (places - mean[:, None]) ** 2
    excess_kurtosis = 3 if isinstance(noisy.noise, Laplace) else 0
    if knots.span.is_binary:
        # One more unit at each end keeps the variance of a rare event off 0 (Agresti and Caffo).
        share = (np.clip(cells[:, -2], 0, size) + 1) / (size + 2)
        variance, unsure = share * (1 - share), deviation * np.abs(1 - 2 * share) / size
    else:
        shrunk = squares / np.array([1, *[_INTERPOLATION] * knots.points.size, 1])
        variance = np.maximum((cells * shrunk).sum(axis=1), 0) / (size - 1)
        unsure = deviation * np.sqrt(shrunk**2 @ draws) / size

    pooled, centre = cells[is_usable].sum(axis=0), np.average(mean, weights=size * is_usable + 1e-9)
    tails, cut_off = [], 0.0
    for sign, can_pass, is_far in zip((-1, 1), knots.can_pass, has_far.T, strict=True):
        if can_pass:
            own, together, at = cells[:, ::sign], pooled[::sign], places[::sign]  # in order outwards
            excess = _mean_excess(together, at, deviation)
            is_piled = is_far | _is_piled(own, size, deviation)
            tails.append(Tail(sign, own[:, -1], deviation, excess / size, is_piled))
            cut_off += max(together[-1], 0) * (abs(at[-1] - centre) + excess)
    inside = np.maximum(pooled[1:-1], 0) @ np.abs(knots.points - centre)
    return Means(
        series=series,
        knots=knots,
        units=units,
        units_deviation=units_deviation,
        is_usable=is_usable,
        value=mean,
        centre=mean,
        spread=np.sqrt(variance),
        sampling=variance / size,
        doubt=(unsure / size) ** 2,
        noise=squares @ draws * (deviation / size) ** 2,
        cumulant=excess_kurtosis * (squares**2 @ draws) * (deviation / size) ** 4,
        tails=tuple(tails),
        stretch=1 + min(cut_off / inside, 1) if inside else 1,
    )


def _without_far_cells(cells: Floats, deviation: float) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """The cells with the outermost two added to their neighbours, and the number of draws of noise in each.

    Those two are nearly always empty, and are then taken as 0 so that they add no noise. That is decided for all
    groups at once. The third result says, by group, which of the two hold more than a tail would.
    """
    far, rest, draws = cells[:, [0, -1]], cells[:, 1:-1].copy(), np.ones(cells.shape[1] - 2)
    in_one = far.max(axis=0) > (_PILE + math.log(len(far)) / 2) * deviation + 0.5
    is_occupied = in_one | (far.sum(axis=0) > _PILE * deviation * math.sqrt(len(far)) + 0.5)
    is_piled = is_occupied & (far > 2 * deviation + 0.5 + _FAR_SHARE * np.maximum(rest[:, [0, -1]], 0))
    rest[:, [0, -1]] += far * is_occupied
    draws[[0, -1]] += is_occupied
    return rest, draws, is_piled


def _mean_excess(cells: Floats, places: Floats, deviation: float) -> float:
    """How far beyond the cap the units of the last cell lie on average, if the tail is a Pareto's."""
    reach = 2 * abs(places[-2] - places[-3])
    # With the last two knots, they add up to the number of units past about 1 / 2.8 of the reach.
    fall = max(cells[-3:].sum(), 1e-9) / max(cells[-1], deviation)
    return float(reach / (max(math.log(fall, 2.8), HEAVIEST) - 1))


def _is_piled(cells: Floats, size: Floats, deviation: float) -> NDArray[np.bool_]:
    """Whether the last cell holds much of the group, or more than a tail with a finite mean would leave there.

    At a Pareto index of 1, that is 0.56 of the weight on the last two knots.
    """
    beyond, near = cells[:, -1], np.maximum(cells[:, -3:-1].sum(axis=1), 0)
    is_heavy = beyond - 0.56 * near > _PILE * np.sqrt(1.6 * deviation**2 + near) + 0.5
    is_piled: NDArray[np.bool_] = is_heavy | ((beyond > size / 3) & (beyond > 2.5 * deviation))
    return is_piled


def measure_ratios(
    pairs: Series, denominators: Series, spans: tuple[Span, Span], crowd: Crowd, budget: StepBudget
) -> tuple[Means, Means] | None:
    """The ratio of two sums by the delta method, and the means of its denominator.

    A rough ratio r comes first. Each unit's numerator less r times its denominator is then a figure like any other,
    whose mean corrects r, and whose variance is the ratio's with the unit as the cluster.
    """
    meter = budget.meter
    enough = (meter.multiplier(budget.left) * _PILOT_DEVIATIONS / crowd.units) ** meter.norm
    share = float(np.clip(enough, *PILOT_SHARES))
    first, second = (StepBudget(meter, budget.take(each)) for each in (share, share / (1 - share)))
    under = measure_means(denominators, spans[1], crowd, first, from_zero=True)
    if under is None:
        return None
    is_usable = (under.units > 0) & (np.abs(under.value) > USABLE * np.sqrt(under.noise + under.sampling))
    scale, caps = np.where(is_usable, under.value, 1), under.knots.caps
    numerators = unit_figures.numerators(pairs, caps, np.zeros(pairs.size))
    over = measure_means(numerators, replace(spans[0], whole=False), crowd, second, from_zero=True)
    if over is None or not is_usable.any():
        return None
    rough = _rough_ratios(over, under, is_usable, scale)
    rest = measure_means(unit_figures.numerators(pairs, caps, rough), Span(), crowd, budget)
    if rest is None:
        return None
    correction = rest.value / scale
    ratios = replace(
        rest,
        is_usable=is_usable & rest.is_usable,
        value=rough + correction,
        sampling=rest.sampling / scale**2,
        doubt=rest.doubt / scale**4,
        noise=(rest.noise + correction**2 * under.noise) / scale**2,
        cumulant=rest.cumulant / scale**4,
        tails=tuple(replace(tail, worth=tail.worth / scale) for tail in rest.tails),
    )
    return ratios, under


def _rough_ratios(over: Means, under: Means, is_usable: NDArray[np.bool_], scale: Floats) -> Floats:
    """That of all groups together, except where a group's own is clearly another.

    Groups that do not differ then have the same figure measured, and an error in it cancels from their difference.
    """
    own = over.value / scale
    pooled = np.average(own[is_usable], weights=np.abs(under.units * scale)[is_usable])
    noise = np.sqrt(over.noise + own**2 * under.noise) / np.abs(scale)
    return np.where(is_usable & (np.abs(own - pooled) > 3 * noise), own, pooled)


def measure_correlations(means: Means, control: int, crowd: Crowd, meter: Meter, amount: Fraction) -> Floats:
    """Between each group's sampling error and the control's, from the units that are in both.

    It errs low, which widens intervals: large products are cut, and one deviation of the noise is taken off.
    """
    size = np.maximum(means.units, 2)
    limit = max(_CORRELATION_NOISE * min(crowd.typical_group, size[control]) / meter.multiplier(amount), 1)
    low, high = means.knots.caps
    scales = np.where(means.is_usable & (means.spread > 0), means.spread, high - low)
    products = unit_figures.products_with_control(
        means.series, control, means.centre, scales, means.knots.caps, limit, meter.norm
    )
    noisy = meter.add_noise(products, amount, "see how groups that share units move together")
    pairs = np.sqrt(size * size[control])
    correlations: Floats = np.clip((noisy.values - noisy.deviation) / pairs, -1, _MOST_CORRELATION)
    return correlations
