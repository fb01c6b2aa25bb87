"""Counting distinct values. The privacy argument is with `Series.distinct`."""

import numpy as np

from dither._internal.core.bounding import Series
from dither._internal.core.mechanisms import StepBudget
from dither._internal.kinds.query.estimates import Estimate, Removed, measured

_LADDER = 4.0 ** np.arange(-2, 6)


def measure_distinct(series: Series, single: bool, step_budget: StepBudget) -> Estimate:
    """Climb a ladder of limits while each step finds more values than its extra noise could explain.

    A value that many units share is counted in full however little each of them may add, so the best limit
    can be far below what a typical unit holds, and only the count itself can show that.
    """
    meter = step_budget.meter
    if single:
        return measured(
            meter.add_noise(series.distinct(1, meter.norm), step_budget.take(), "measure distinct values")
        )
    rung = step_budget.take(0.5) / len(_LADDER)
    best, best_score, seen = _LADDER[0], -np.inf, {}
    for climbed, limit in enumerate(_LADDER, start=1):  # noqa: B007
        noisy = meter.add_noise(series.distinct(limit, meter.norm), rung, "choose clipping")
        seen[limit] = noisy.values.sum()
        noise = (
            noisy.deviation[0] * np.sqrt(series.size) * 2
            + meter.multiplier(step_budget.left) * limit * series.size / 2
        )
        if seen[limit] - noise > best_score:
            best, best_score = limit, seen[limit] - noise
        elif limit >= 16 * best:
            break
    step_budget.left += rung * (len(_LADDER) - climbed)
    estimate = measured(
        meter.add_noise(series.distinct(best, meter.norm), step_budget.take(), "measure distinct values")
    )
    lost = [
        float(np.clip(1 - seen[best] / max(total, 1), 0, 1)) for limit, total in seen.items() if limit > best
    ]
    note = "Values that only a few units hold are undercounted, so this tends to be low."
    return Estimate(estimate.values, estimate.interval, Removed(lost[0], max(lost)) if lost else None, note)
