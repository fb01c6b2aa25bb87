"""What the steward is told before a charge. A note is exact, so it must reach nobody else."""

import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

from dither._internal.errors import StoppedError


class Note(NamedTuple):
    """Something exact about the data, for the steward only."""

    text: str
    serious: bool = False
    stops: str = ""  # if work must not go on without the steward's word: why, with no figure from the data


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
        raise StoppedError(
            f"Stopped, as {unanswered[0]}. Nothing was spent. If that is as it should be, give --yes "
            "(in Python, yes=True)."
        )
