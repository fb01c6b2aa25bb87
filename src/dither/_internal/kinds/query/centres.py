"""The centre about which a mean is measured. The nearer the values lie to it, the less noise they need."""

from dataclasses import dataclass

import numpy as np

from dither._internal.core.bounding import Series
from dither._internal.core.mechanisms import StepBudget
from dither._internal.kinds.query.aggregates import Argument
from dither._internal.kinds.query.scales import CENTRE_SHARE, GLANCE, Amounts, locate
from dither._internal.kinds.query.sections import Section

_INSET = 60  # deviations of noise, by which all units together are to move a sum about its centre


@dataclass(frozen=True)
class Centre:
    value: float
    reach: float  # roughly, how far values lie from it
    amounts: Amounts  # what a unit adds to a sum about it
    fills_bounds: bool = False  # so that those are the best limit, and no sizes need be looked at


def choose_centre(
    series: Series, section: Section, argument: Argument, units: float, step_budget: StepBudget
) -> Centre:
    one_row, seen = section.adds_one_row(argument), section.profiled(argument)
    bounds = argument.bounds if one_row else None
    centre, reach = sum(argument.bounds or (0,)) / 2, np.inf
    if seen:
        centre, reach = seen.centre, min(seen.high - seen.centre, seen.centre - seen.low)
    elif section.searches(("centred", argument)) and (
        where := locate(series.unit_means(), step_budget, GLANCE if bounds else CENTRE_SHARE)
    ):
        centre, reach = where.typical, where.reach
        if argument.integer and not argument.bounds and where.range[0] > -1 and where.range[1] <= 1:
            # Only 0 and 1 were seen. If one of them is too rare for that, it is still the same distance away.
            centre, reach = 0.5, 0.5
    if argument.few_values and argument.bounds and not one_row:
        # Centred on a flag's usual value, most units would add nothing, and the rest could be too few to show.
        low, high = argument.bounds
        inset = (high - low) * min(_INSET * step_budget.meter.multiplier(step_budget.left) / units, 0.2)
        centre = float(np.clip(centre, low + inset, high - inset))
    if bounds:
        half = (bounds[1] - bounds[0]) / 2 or 1
        if half <= 1.25 * reach and (np.isfinite(reach) or argument.few_values):
            return Centre(sum(bounds) / 2, half, Amounts(True, most=half, centred=True), fills_bounds=True)
    most = np.inf
    if argument.bounds and section.rows.single:
        centre = float(np.clip(centre, *argument.bounds))
        most = argument.heaviest * (max(centre - argument.bounds[0], argument.bounds[1] - centre) or 1)
    return Centre(centre, reach if 0 < reach < np.inf else 1, Amounts(True, most=most, centred=True))
