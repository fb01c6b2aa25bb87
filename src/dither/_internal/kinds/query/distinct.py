"""Counting distinct values, in the way that suits how far units share them.

Privacy. The arguments are with `Series.repeats`, `Series.distinct` and `Series.distinct_by_size`. The choice between
them follows from noisy values, and a poor one costs only accuracy.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Series
from dither._internal.core.mechanisms import StepBudget
from dither._internal.kinds.query.scales import GLANCE, Amounts, Crowd
from dither._internal.kinds.query.sums import measure_sum
from dither._internal.postprocess.tails import UNBOUNDED, Counts, plausible
from dither._internal.postprocess.totals import Tail, Totals

_PURPOSE = "measure distinct values"
_LOOKS = (
    0.01,
    0.04,
    0.12,
)  # of the step budget: the least and the most for a first look, and the most for a second
_PRECISION = 0.02  # the noise that a look aims at, as a share of the units
_VAGUE = 0.15  # a look with more noise than this cannot show that values are not shared
_WIDELY = 0.35  # values are widely shared if less than this share of the weight is their shortest holders'
_CLEAR = (
    40  # deviations of the final noise in that weight, over all groups, at which size classes show themselves
)
_PLENTY = 300  # and in one group, at which there is accuracy to spare
_MANY_GROUPS = 20_000  # beyond which there is no room for classes of all sizes

_LIMITS: Floats = np.ldexp(1.0, 2 * np.arange(-2, 14))
_UNCLIMBED = 5  # rungs past the last, on which there may still be values
_RUNG = (0.015, 0.3)  # the least and the most of the step budget that one rung takes
_LADDER = 0.4  # no rung is begun once this much of it is spent
_SIGNAL = 20  # a rung's noise is to be this many times less than what the one before found
_SLIGHT = 0.05  # a share of the count, or of the units, that is next to nothing


@dataclass(frozen=True)
class _Sharing:
    """What `Series.repeats` showed, in units."""

    own: float
    repeated: float
    deviation: float

    @property
    def units(self) -> float:
        return max(self.own + self.repeated, self.deviation, 1e-9)

    @property
    def may_be_none(self) -> bool:
        return self.repeated < 2.5 * self.deviation


def measure_distinct(series: Series, single: bool, crowd: Crowd, step_budget: StepBudget) -> Totals | None:
    """None if too few units showed how many values they have.

    Counting each value in the size class of its shortest holder is right however values are shared. Two cases can be
    measured with less noise: few values that many units share, and values that no two units share.
    """
    meter = step_budget.meter
    if single:
        return Totals.of(meter.add_noise(series.distinct(1, meter.norm), step_budget.take(), _PURPOSE))
    sharing = _look(series, crowd.units or crowd.sizes.sum(), _LOOKS[1], step_budget)
    noise = meter.multiplier(step_budget.left)
    if sharing.own < _WIDELY * sharing.units and not sharing.may_be_none:
        return _by_ladder(series, sharing, crowd, step_budget)
    # Where there is accuracy to spare, it is not worth assuming that the few largest units share nothing.
    is_sum = sharing.may_be_none and sharing.own < _PLENTY * noise * series.size
    if is_sum and sharing.deviation > 1.5 * _PRECISION * sharing.units:
        sharing = _look(series, sharing.units, _LOOKS[2], step_budget)
    is_sum = is_sum and sharing.may_be_none and sharing.deviation < _VAGUE * sharing.units
    look = sharing.own < _CLEAR * noise * np.sqrt(series.size) or series.size > _MANY_GROUPS
    by_size = None if is_sum else series.distinct_by_size
    found = measure_sum(series.varieties(), crowd, step_budget, Amounts(whole=True), _PURPOSE, look, by_size)
    return _less_repeats(found, sharing) if found and is_sum else found


def _look(series: Series, units: float, most: float, step_budget: StepBudget) -> _Sharing:
    meter = step_budget.meter
    wanted = (meter.multiplier(step_budget.left) / (_PRECISION * max(units, 1))) ** meter.norm
    amount = step_budget.take(float(np.clip(wanted, _LOOKS[0], most)))
    noisy = meter.add_noise(series.repeats(), amount, "look for shared values")
    return _Sharing(float(noisy.values[0]), float(noisy.values[1]), float(noisy.deviation[0]))


def _less_repeats(summed: Totals, sharing: _Sharing) -> Totals:
    """The truth may be below a sum over units, by as many repeats as the look could have missed."""
    missed = (max(sharing.repeated, 0) + 2 * sharing.deviation) / sharing.units
    repeats = Tail(np.linspace(-missed, 0, 100), np.maximum(summed.values, 0), np.inf)
    return replace(summed, tails=(*summed.tails, repeats))


def _by_ladder(series: Series, sharing: _Sharing, crowd: Crowd, step_budget: StepBudget) -> Totals:
    """Count under a limit on what each unit may add, and allow for what higher limits would find.

    A value that many units share is counted in full however little each of them may add, so the best limit can be far
    below what a typical unit holds, and only the count itself can show that. So a ladder of limits is climbed until a
    rung is clearly flat. What the rungs add is read as a tail.
    """
    meter = step_budget.meter
    # The count is at least `own`, so limits under which all units together cannot reach that are skipped.
    ladder = _LIMITS[np.searchsorted(_LIMITS, (sharing.own - 2 * sharing.deviation) / sharing.units) :]
    rungs = _climb(series, ladder, sharing.units, step_budget)
    is_open = _stopped_short(series, ladder[len(rungs) - 1], rungs, sharing.units, step_budget)
    gains = np.diff([rung.values for rung in rungs], axis=0, prepend=0)
    noises = np.array([np.linalg.norm(rung.deviation) for rung in rungs])
    noises = np.hypot(noises, np.append(0, noises[:-1]))
    # The best rung is the one that leaves the least noise and guesswork in a group.
    guessed = np.maximum(gains.sum(axis=1) - 2 * noises, 0)
    later = (guessed.sum() - np.cumsum(guessed)) / series.size
    best = int(np.argmin(np.hypot(later / 2, meter.multiplier(step_budget.left) * ladder[: len(rungs)])))
    counted = Totals.of(
        meter.add_noise(series.distinct(ladder[best], meter.norm), step_budget.take(), _PURPOSE)
    )
    if best + 1 < len(rungs):
        gains[best + 1] = rungs[best + 1].values - counted.values
    gains[best] += counted.values - rungs[best].values

    limits = ladder[: len(rungs) + _UNCLIMBED]
    found = np.append(gains.sum(axis=1), np.zeros(_UNCLIMBED)) / limits
    deviations = np.maximum(noises / limits[: len(rungs)], 1e-9)
    # A rung that was not climbed is like one whose noise hides as much as the last one could hold.
    deviations = np.append(deviations, np.full(_UNCLIMBED, abs(found[len(rungs) - 1]) + deviations[-1]))
    draws = (
        plausible(Counts(found, deviations, counted.laplace, is_long=True, doublings=2))[:, best + 1 :]
        @ limits[best + 1 :]
    )
    weights = np.maximum(gains[best], 0) + counted.deviation * crowd.sizes / crowd.sizes.mean()
    return _with_more(counted, draws, weights, is_open)


def _climb(series: Series, ladder: Floats, units: float, step_budget: StepBudget) -> list[Totals]:
    meter, whole, rungs, gain = step_budget.meter, step_budget.left, list[Totals](), units
    finest = meter.multiplier(whole) * np.sqrt(series.size)
    for limit in ladder[:-_UNCLIMBED]:
        share = np.clip((_SIGNAL * finest / gain) ** meter.norm, *_RUNG)
        amount = step_budget.take(float(share * whole / step_budget.left))
        rung = Totals.of(meter.add_noise(series.distinct(limit, meter.norm), amount, "choose size classes"))
        found = rung.values.sum() - (rungs[-1].values.sum() if rungs else 0)
        gain, doubt = max(found / limit, 1e-9), 3 * np.linalg.norm(rung.deviation)
        rungs.append(rung)
        # A rung that is only too noisy is followed by a dearer one, if that can be much more precise.
        is_flat = found < doubt and (doubt < _SLIGHT * rung.values.sum() or share > _RUNG[1] / 3)
        if len(rungs) > 1 and (is_flat or step_budget.left < whole * Fraction(1 - _LADDER)):
            break
    return rungs


def _stopped_short(
    series: Series, limit: float, rungs: list[Totals], units: float, step_budget: StepBudget
) -> bool:
    """Whether the count may still be rising at a limit far below many units' lengths, so that it need not slow."""
    meter, (before, last) = step_budget.meter, rungs[-2:]
    most = last.values.sum() - before.values.sum() + 2 * np.linalg.norm(last.deviation)
    if most < _SLIGHT * max(last.values.sum(), limit * units):
        return False
    lengths = series.varieties().lengths(np.ones(series.size), meter.norm, np.array([2 * limit, np.inf]), 1)
    noisy = meter.add_noise(lengths, step_budget.take(GLANCE), "choose size classes")
    return bool(noisy.values[1] > noisy.values[0] / 2)


def _with_more(counted: Totals, draws: Floats, weights: Floats, is_open: bool) -> Totals:
    """`draws` are of what all groups lack together, which is shared in proportion to `weights`."""
    more, shares = max(float(np.median(draws)), 0), weights / weights.sum()
    deviation = np.hypot(counted.deviation, 0.5 * np.quantile(draws, 0.75) * shares * np.sqrt(1 - shares))
    seen = np.abs(counted.values).sum() + more + 3 * np.linalg.norm(counted.deviation)
    tail = Tail(draws - more, shares, -1 if is_open else UNBOUNDED * float(seen))
    return Totals(counted.values + more * shares, deviation, counted.laplace, (tail,), more * shares)
