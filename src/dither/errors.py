"""The exceptions. Each message says what went wrong, why, and what to do next."""

import difflib
from collections.abc import Iterable


class DitherError(Exception):
    """Base of every error that Dither raises on purpose."""

    exit_status = 2


class InputError(DitherError):
    """The request, a file or the project file is at fault. Nothing was spent."""


class LedgerError(DitherError):
    """The ledger is missing or damaged, or disagrees with the project file."""


class BudgetError(DitherError):
    """The release would cost more than is left. Nothing was spent."""

    exit_status = 3


class WithheldError(DitherError):
    """A release did not meet the limits that were set for it. The charge stays."""

    exit_status = 1


class ReleaseError(DitherError):
    """A release failed after it was charged. The charge stays."""


class MeterError(RuntimeError):
    """A plan tried to spend more than it was charged: a bug in the plan, never a user's mistake."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence naming the closest of `known`, or else listing them."""
    by_lower = {item.lower(): item for item in known}
    if close := difflib.get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    names = list(by_lower.values())
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
