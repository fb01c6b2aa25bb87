"""How many groups a statement should show, from declarations and profiles alone."""

import math
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.kinds.query.keys import Threshold, key_cap
from dither._internal.kinds.query.plan import QueryPlan
from dither._internal.kinds.query.sections import Section
from dither._internal.kinds.query.statement import RowWise, Statement

_LARGEST = 1000  # combinations of keys that are followed


@dataclass(frozen=True)
class ExpectedGroups:
    threshold: Threshold | None  # if its keys must be found
    number: int | None = None
    is_ceiling: bool = False  # there may be far fewer
    may_be_empty: bool = False


def expected_groups(plan: QueryPlan, statement: Statement) -> ExpectedGroups | None:
    """None if it has no groups."""
    own = {made.table for made in statement.aggregations}
    grouped = [section for section in plan.sections if section.table in own and section.keys]
    if not grouped:
        return None
    thresholds = [plan.thresholds[section.table] for section in grouped if section.table in plan.thresholds]
    threshold, result = max(thresholds, default=None), statement.result
    counts = [_found(each, plan.thresholds.get(each.table), plan.units.get(each.table)) for each in grouped]
    may_be_empty = threshold is not None and any(not found or is_ceiling for found, is_ceiling in counts)
    section, (found, is_ceiling) = grouped[0], counts[0]
    if found is None or not isinstance(result, RowWise) or result.table != section.table:
        return ExpectedGroups(threshold, may_be_empty=may_be_empty)
    number = min(found * section.listed_groups, math.inf if result.limit is None else result.limit)
    return ExpectedGroups(
        threshold,
        int(number),
        is_ceiling or bool(result.having or plan.min_audience),
        may_be_empty,
    )


def _found(section: Section, threshold: Threshold | None, units: float | None) -> tuple[int | None, bool]:
    """The combinations of the keys that are not public, and whether that is only a ceiling."""
    if not section.private:
        return 1, False
    if section.profiled_keys:  # these are shown at any cost
        return len(section.profiled_keys[0]), False
    if threshold is None or not units:
        return None, False
    sizes = _profiled_sizes(section, units)
    if sizes is None:  # a unit's weights have length 1, so they add up to at most this
        return int(units * math.sqrt(key_cap(section)) / threshold.least), True
    return int((sizes > threshold.least).sum()), not section.rows.whole


def _profiled_sizes(section: Section, units: float) -> Floats | None:
    """The units in each combination of keys that a profile found, if the keys were independent."""
    sizes = np.array([units])
    for key in (key for key in section.keys if key.facts.known is None):
        table, column = key.facts.origin or ("", "")
        profile = section.profiles.get(table)
        if not (profile and (found := profile.keys(column, key))):
            return None
        # Only the weights of a unit with one row add up to the number of units.
        shares = found[1] / max(sum(profile.found[column].values()), profile.units)
        sizes = np.sort(np.outer(sizes, shares).ravel())[-_LARGEST:]
    return sizes
