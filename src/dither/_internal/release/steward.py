"""What the steward is told before the charge. It is exact, so it must go no further."""

import logging
from collections.abc import Callable

from dither._internal.relational.warehouse import Checked
from dither._internal.release.plan import Plan

Notify = Callable[[str, bool], None]
"""Told a steward-only diagnostic before the charge, and whether it is serious. It may raise to stop."""


def log_diagnostic(message: str, serious: bool) -> None:
    logging.getLogger("dither").warning("%s (steward only; not private)", message)


def tell_steward(plan: Plan, checked: Checked, notify: Notify) -> None:
    for note in (*checked.notes, *plan.diagnose(checked.data)):
        notify(*note)
    if checked.units < plan.units_needed:
        notify(
            f"The data has about {checked.units:,} units, and this release needs about "
            f"{plan.units_needed:,} to be more than noise. {plan.remedy}",
            True,
        )
    elif any(map(checked.mostly_held_back, plan.audiences)):
        notify(f"Nearly all rows are in groups too small to be released. {plan.remedy}", True)
