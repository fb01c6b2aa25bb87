"""What lies outside the groups that a query names: in groups held back, and under undeclared keys.

Privacy. All groups that were held back are measured as one more sum, paid for like any other. Which groups for
undeclared keys are shown follows from noisy totals alone.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Indices
from dither._internal.core.bounding import Grouped
from dither._internal.core.mechanisms import Schedule, StepBudget
from dither._internal.files import Table
from dither._internal.kinds.query import estimates
from dither._internal.kinds.query.aggregates import ALL_ROWS, Aggregate
from dither._internal.kinds.query.estimates import Estimate
from dither._internal.kinds.query.keys import Selection
from dither._internal.kinds.query.scales import Amounts, Crowd
from dither._internal.kinds.query.sections import Section, are_null
from dither._internal.kinds.query.sums import measure_sum
from dither._internal.postprocess.totals import Totals, multiplier

_WEIGHTS = (0.005, 0.15)  # the least and the most that one such figure may take
_SIGNAL = 20  # units to each deviation of noise, for a figure worth having
_FALSE_ALARM = 0.001


def held_back(
    section: Section, grouped: Grouped, selection: Selection, schedule: Schedule
) -> dict[Aggregate, Estimate]:
    """Each count and sum over all groups that were not selected, if those have enough units to make that cheap."""
    found: dict[Aggregate, Estimate] = {}
    meter, units = schedule.meter, max(selection.coverage.values[0], 1)
    if section.audience:  # those groups may have fewer units than the least that may be reported on
        return found
    for aggregate in section.aggregates:
        argument, is_sum = aggregate.argument, aggregate.function == "sum"
        # With one row a unit, the coverage is the count already.
        counted = aggregate.function == "count" and not (section.rows.single and argument == ALL_ROWS)
        if not (is_sum or counted):
            continue
        weight = max((_SIGNAL * meter.multiplier(schedule.peek(1)) / units) ** meter.norm, _WEIGHTS[0])
        if weight > _WEIGHTS[1]:
            continue
        series = grouped.outside(argument.averaged if is_sum else argument.counted, selection.keys)
        totals = measure_sum(
            series.sums() if is_sum else series.counts(),
            Crowd(np.array([units]), 1, units),
            StepBudget(meter, schedule.peek(weight)),
            Amounts(signed=aggregate.possible[0] < 0, whole=aggregate.is_integer),
            "estimate what is held back",
            look=False,
        )
        if totals:
            found[aggregate] = estimates.total(totals).within(*aggregate.possible)
    return found


def shown_groups(keys: Table, catch_alls: Sequence[Sequence[int]], evidence: Sequence[Totals]) -> Indices:
    """The groups for a column's undeclared values are shown if one of them, or all together, clearly has rows."""
    shown = np.ones(len(keys), bool)
    for places in catch_alls:
        others = are_null(keys, places)
        if not any(_is_clear(totals, others, _FALSE_ALARM / len(evidence)) for totals in evidence):
            shown &= ~others
    return np.flatnonzero(shown)


def _is_clear(totals: Totals, groups: NDArray[np.bool_], chance: float) -> bool:
    values, deviations = totals.values[groups], totals.deviation[groups]
    together = abs(values.sum()) > multiplier(totals.laplace, chance) * np.linalg.norm(deviations)
    alone = np.abs(values) > multiplier(totals.laplace, chance / max(values.size, 1)) * deviations
    return bool(together or alone.any())
