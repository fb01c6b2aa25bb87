"""Counting distinct values. The privacy argument is with `Series.distinct`."""

import numpy as np

from dither._internal.core.bounding import Series
from dither._internal.core.mechanisms import StepBudget
from dither._internal.kinds.query.scales import Crowd
from dither._internal.postprocess.size_classes import Layers, Totals, corrected

_LADDER = 4.0 ** np.arange(-2, 8)
_RUNG = 0.07  # of the step budget
_UNCLIMBED = 5  # further rungs, on which there may still be values


def measure_distinct(series: Series, single: bool, crowd: Crowd, step_budget: StepBudget) -> Totals:
    """Climb a ladder of limits while each step finds more values than its extra noise could explain.

    A value that many units share is counted in full however little each of them may add, so the best limit
    can be far below what a typical unit holds, and only the count itself can show that. Values that few units hold
    need higher limits. What each rung adds is read as a size class, so that the rungs not climbed are allowed for.
    """
    meter, purpose = step_budget.meter, "measure distinct values"
    if single:
        return Totals.of(meter.add_noise(series.distinct(1, meter.norm), step_budget.take(), purpose))
    amount = step_budget.take(_RUNG * _LADDER.size) / _LADDER.size
    rungs, best, best_score = list[Totals](), 0, -np.inf
    for place, limit in enumerate(_LADDER):
        rung = Totals.of(meter.add_noise(series.distinct(limit, meter.norm), amount, "choose size classes"))
        rungs.append(rung)
        final = meter.multiplier(step_budget.left + amount * max(_LADDER.size - place - 3, 0)) * limit
        score = rung.values.sum() - rung.deviation[0] * np.sqrt(series.size) * 1.5 - final * series.size / 2
        if score > best_score:
            best, best_score = place, score
        elif place >= best + 2:
            break
    step_budget.left += amount * (_LADDER.size - len(rungs))
    counted = Totals.of(
        meter.add_noise(series.distinct(_LADDER[best], meter.norm), step_budget.take(), purpose)
    )
    rungs[best] = counted
    return _with_higher_rungs(rungs, best, crowd)


def _with_higher_rungs(rungs: list[Totals], best: int, crowd: Crowd) -> Totals:
    """The count at the best rung, and what the rungs above it would add."""
    sizes = _LADDER[0] * 4.0 ** np.arange(len(rungs) + _UNCLIMBED)
    gains = np.zeros((sizes.size, rungs[0].values.size))
    gains[: len(rungs)] = np.diff([rung.values for rung in rungs], axis=0, prepend=0)
    deviations = np.array([rung.deviation[0] for rung in rungs])
    deviations = np.hypot(deviations, np.append(0, deviations[:-1])) / sizes[: len(rungs)]
    deviations = np.maximum(np.append(deviations, np.full(_UNCLIMBED, 1e3 * deviations[-1])), 1e-9)
    gains /= sizes[:, None]
    layers = Layers(gains[0], gains[None, 1:], sizes, deviations, rungs[0].laplace, doublings=2)
    return corrected(layers, crowd.sizes)
