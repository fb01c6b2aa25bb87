"""What the steward is told before the charge. It is exact, so it must go no further."""

import duckdb

from dither._internal.core.ownership.warehouse import Checked
from dither._internal.core.release import Plan
from dither._internal.notes import Note, Notify, tell

_LEAST_SHOWN = 0.1  # of the rows, in groups that can be released
_MANY_GROUPS = 3  # which are worth releasing however long the tail behind them is


def tell_steward(plan: Plan, checked: Checked, notify: Notify) -> None:
    notes = checked.notes if plan.measures else [note for note in checked.notes if not note.stops]
    tell([*notes, *_own_notes(plan, checked), *_size_notes(plan, checked)], notify)


def _own_notes(plan: Plan, checked: Checked) -> list[Note]:
    try:
        return list(plan.check(checked.data)) if plan.check else []
    except (duckdb.Error, MemoryError):  # a failure that the data caused must not be had for free
        return []


def _size_notes(plan: Plan, checked: Checked) -> list[Note]:
    """A release that would be all noise, or whose tables would all be nearly empty, needs the steward's word."""
    few = (
        f"The data has about {checked.units:,} units, and this release needs about "
        f"{plan.units_needed:,} to be more than noise. {plan.remedy}"
    )
    if checked.units < plan.hopeless_share * plan.units_needed:
        return [Note(few, serious=True, stops="there are too few people (or other units) for this release")]
    small = f"Nearly all rows are in groups too small to be released. {plan.remedy}"
    surveyed = filter(None, map(checked.large_groups, plan.audiences))
    sparse = [large for large in surveyed if large.share < _LEAST_SHOWN]
    if sparse and sum(large.number < _MANY_GROUPS for large in sparse) >= len(plan.names):
        return [Note(small, serious=True, stops="nearly every group has too few people (or other units)")]
    if checked.units < plan.units_needed:
        return [Note(few, serious=True)]
    return [Note(small, serious=True)] if sparse else []
