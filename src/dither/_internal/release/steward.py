"""What the steward is told before the charge. It is exact, so it must go no further."""

import logging
from collections.abc import Callable, Iterable

from dither._internal.errors import InputError
from dither._internal.files import Note
from dither._internal.relational.warehouse import Checked
from dither._internal.release.plan import Plan

Notify = Callable[[str, bool], object]
"""Told a steward-only diagnostic before the charge, and whether it is serious.

It may raise to stop. It returns True if the steward has said to go on, without which some findings stop the work.
"""


def log_diagnostic(message: str, serious: bool) -> None:
    logging.getLogger("dither").warning("%s (steward only; not private)", message)


def answering(notify: Notify, yes: bool) -> Notify:
    """With `yes`, the steward has said beforehand to go on."""

    def agree(message: str, serious: bool) -> bool:
        notify(message, serious)
        return True

    return agree if yes else notify


def tell(notes: Iterable[Note], notify: Notify) -> None:
    """Give all the notes, and then stop if any of them needed an answer and got none."""
    unanswered = [note.stops for note in notes if notify(note.text, note.serious) is not True and note.stops]
    if unanswered:
        raise InputError(
            f"Stopped, as {unanswered[0]}. Nothing was spent. If that is as it should be, give --yes "
            "(in Python, yes=True)."
        )


def tell_steward(plan: Plan, checked: Checked, notify: Notify) -> None:
    notes = checked.notes if plan.measures else [note for note in checked.notes if not note.stops]
    tell([*notes, *plan.diagnose(checked.data)], notify)
    if checked.units < plan.units_needed:
        notify(
            f"The data has about {checked.units:,} units, and this release needs about "
            f"{plan.units_needed:,} to be more than noise. {plan.remedy}",
            True,
        )
    elif any(map(checked.mostly_held_back, plan.audiences)):
        notify(f"Nearly all rows are in groups too small to be released. {plan.remedy}", True)
