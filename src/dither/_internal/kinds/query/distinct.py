"""Counting distinct values. The privacy argument is with `Series.distinct`."""

from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Series
from dither._internal.core.mechanisms import StepBudget
from dither._internal.kinds.query.scales import Crowd
from dither._internal.postprocess.tails import UNBOUNDED, Counts, plausible
from dither._internal.postprocess.totals import Tail, Totals

_LIMITS = 4.0 ** np.arange(-2, 14)
_UNCLIMBED = 5  # rungs past the last, on which there may still be values
_RUNG = (0.015, 0.3)  # the least and the most of the step budget that one rung takes
_LADDER = 0.4  # no rung is begun once this much of it is spent
_SIGNAL = 30  # a rung's noise is to be this many times less than what the one before found


def measure_distinct(series: Series, single: bool, crowd: Crowd, step_budget: StepBudget) -> Totals:
    """Count under a limit on what each unit may add, and allow for what higher limits would find.

    A value that many units share is counted in full however little each of them may add, so the best limit can be far
    below what a typical unit holds, and only the count itself can show that. So a ladder of limits is climbed while
    each rung clearly finds more. What the rungs add is read as a tail.
    """
    meter, purpose = step_budget.meter, "measure distinct values"
    if single:
        return Totals.of(meter.add_noise(series.distinct(1, meter.norm), step_budget.take(), purpose))
    rungs = _climb(series, step_budget)
    gains = np.diff([rung.values for rung in rungs], axis=0, prepend=0)
    noises = np.array([np.linalg.norm(rung.deviation) for rung in rungs])
    noises = np.hypot(noises, np.append(0, noises[:-1]))
    # The best rung is the one that leaves the least noise and guesswork in a group.
    guessed = np.maximum(gains.sum(axis=1) - 2 * noises, 0)
    later = (guessed.sum() - np.cumsum(guessed)) / series.size
    best = int(np.argmin(np.hypot(later / 2, meter.multiplier(step_budget.left) * _LIMITS[: len(rungs)])))
    counted = Totals.of(
        meter.add_noise(series.distinct(_LIMITS[best], meter.norm), step_budget.take(), purpose)
    )
    if best + 1 < len(rungs):
        gains[best + 1] = rungs[best + 1].values - counted.values
    gains[best] += counted.values - rungs[best].values

    limits = _LIMITS[: len(rungs) + _UNCLIMBED]
    found = np.append(gains.sum(axis=1), np.zeros(_UNCLIMBED)) / limits
    deviations = np.maximum(noises / limits[: len(rungs)], 1e-9)
    # A rung that was not climbed is like one whose noise hides as much as the last one could hold.
    deviations = np.append(deviations, np.full(_UNCLIMBED, abs(found[len(rungs) - 1]) + deviations[-1]))
    draws = (
        plausible(Counts(found, deviations, counted.laplace, is_long=True, doublings=2))[:, best + 1 :]
        @ limits[best + 1 :]
    )
    return _with_more(
        counted, draws, np.maximum(gains[best], 0) + counted.deviation * crowd.sizes / crowd.sizes.mean()
    )


def _climb(series: Series, step_budget: StepBudget) -> list[Totals]:
    meter, whole, rungs, gain = step_budget.meter, step_budget.left, list[Totals](), np.inf
    finest = meter.multiplier(whole) * np.sqrt(series.size)
    for limit in _LIMITS[:-_UNCLIMBED]:
        share = np.clip((_SIGNAL * finest / gain) ** meter.norm, *_RUNG)
        amount = step_budget.take(float(share * whole / step_budget.left))
        rung = Totals.of(meter.add_noise(series.distinct(limit, meter.norm), amount, "choose size classes"))
        found = rung.values.sum() - (rungs[-1].values.sum() if rungs else 0)
        gain = max(found / limit, 1e-9)
        rungs.append(rung)
        is_flat = len(rungs) > 1 and found < 3 * np.linalg.norm(rung.deviation)
        if is_flat or step_budget.left < whole * Fraction(1 - _LADDER):
            break
    return rungs


def _with_more(counted: Totals, draws: Floats, weights: Floats) -> Totals:
    """`draws` are of what all groups lack together, which is shared in proportion to `weights`."""
    more, shares = max(float(np.median(draws)), 0), weights / weights.sum()
    deviation = np.hypot(counted.deviation, 0.5 * np.quantile(draws, 0.75) * shares * np.sqrt(1 - shares))
    seen = np.abs(counted.values).sum() + more + 3 * np.linalg.norm(counted.deviation)
    tail = Tail(draws - more, shares, UNBOUNDED * float(seen))
    return Totals(counted.values + more * shares, deviation, counted.laplace, (tail,), more * shares)
