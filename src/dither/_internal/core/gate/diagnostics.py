"""What the steward is told before the charge. It is exact, so it must go no further."""

import duckdb

from dither._internal.core.ownership.warehouse import Checked
from dither._internal.core.release import Plan
from dither._internal.notes import Note, Notify, tell


def tell_steward(plan: Plan, checked: Checked, notify: Notify) -> None:
    notes = checked.notes if plan.measures else [note for note in checked.notes if not note.stops]
    tell([*notes, *_own_notes(plan, checked)], notify)
    if checked.units < plan.units_needed:
        notify(
            f"The data has about {checked.units:,} units, and this release needs about "
            f"{plan.units_needed:,} to be more than noise. {plan.remedy}",
            True,
        )
    elif any(map(checked.mostly_held_back, plan.audiences)):
        notify(f"Nearly all rows are in groups too small to be released. {plan.remedy}", True)


def _own_notes(plan: Plan, checked: Checked) -> list[Note]:
    try:
        return list(plan.check(checked.data)) if plan.check else []
    except (duckdb.Error, MemoryError):  # a failure that the data caused must not be had for free
        return []
