"""The exceptions. Each message says what went wrong, why, and what to do next."""

import difflib
import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_NO_ROOM = [errno.ENOSPC, errno.EFBIG]
if sys.platform != "win32":
    _NO_ROOM.append(errno.EDQUOT)


class DitherError(Exception):
    """Base of every error that Dither raises on purpose."""

    exit_status = 2


class InputError(DitherError):
    """The request, a file or the project file is at fault. Nothing was spent."""


class StoppedError(InputError):
    """The data looks wrong, and the steward has not said to go on."""


class StaleError(InputError):
    """The request was paid for before, and that answer cannot be given as current. Nothing was spent."""


class EngineError(InputError):
    """The engine rejected the SQL, on tables without rows. `plain` says so without quoting it."""

    def __init__(self, what: str, reason: str) -> None:
        super().__init__(what, reason)
        self.plain = (
            f"{what}: a type or a constant does not fit there. Check the columns' types, and use CAST."
        )

    def __str__(self) -> str:
        return ": ".join(self.args)


class LedgerError(DitherError):
    """The ledger is missing or damaged, or disagrees with the project file."""


class OldCopyError(LedgerError):
    """Another copy of the ledger has gone further."""


class BudgetError(DitherError):
    """The release would cost more than is left. Nothing was spent."""

    exit_status = 3


class WithheldError(DitherError):
    """A release did not meet the limits that were set for it. The charge stays."""

    exit_status = 1


class ReleaseError(DitherError):
    """A release failed after it was charged. The charge stays."""


class ServiceError(DitherError):
    """The service cannot be reached, cannot answer now, or does not accept the token."""


for _public in (DitherError, *DitherError.__subclasses__()):
    _public.__module__ = "dither"  # so that a traceback gives the name to catch


class MeterError(RuntimeError):
    """A plan tried to spend more than it was charged: a bug in the plan, never a user's mistake."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence naming the closest of `known`, or else listing them."""
    by_lower = {item.lower(): item for item in known}
    if close := difflib.get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    names = list(by_lower.values())
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."


def require_format(what: object, found: int, known: int, error: type[DitherError] = InputError) -> None:
    """Refuse something that a later version stored."""
    if found > known:
        raise error(f"{what} has format {found}, and this Dither reads up to {known}. Upgrade Dither.")


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an optional dependency."""
    try:
        yield
    except ImportError as error:
        from dither._internal.extras import how_to_install

        raise InputError(
            f"{purpose} needs {error.name or 'a library'}, which is not installed. {how_to_install(extra)}"
        ) from None


def is_disk_full(error: BaseException) -> bool:
    """DuckDB gives the system's reason in words only, and Windows has words of its own."""
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return True
    reasons = (*map(os.strerror, _NO_ROOM), "not enough space on the disk")
    return any(reason in str(error) for reason in reasons)
