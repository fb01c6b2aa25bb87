"""While an audit runs other people's code, only ledgers that were made during it can be charged."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from dither._internal.errors import InputError

_disposable: ContextVar[set[Path] | None] = ContextVar("disposable", default=None)


class _Spared(BaseException):
    """An audit takes an ordinary exception for an output of the code under test, so this is not one."""


@contextmanager
def sparing_budgets() -> Iterator[None]:
    outer = _disposable.get()
    token = _disposable.set(set() if outer is None else outer)
    try:
        yield
    except _Spared as attempt:
        if outer is not None:
            raise
        raise InputError(
            f"The code under audit tried to spend the budget of {attempt}, and was stopped. Nothing was spent. "
            "Give the audit a plan instead of a release, or start a project of its own inside the function."
        ) from None
    finally:
        _disposable.reset(token)


def note_created(ledger: Path) -> None:
    if (disposable := _disposable.get()) is not None:
        disposable.add(ledger.resolve())


def is_disposable(ledger: Path) -> bool:
    return (disposable := _disposable.get()) is not None and ledger.resolve() in disposable


def require_spendable(ledger: Path) -> None:
    if (disposable := _disposable.get()) is not None and ledger.resolve() not in disposable:
        raise _Spared(ledger.parent)
