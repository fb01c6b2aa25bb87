"""What a ledger needs of the place that keeps its entries."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields
from typing import Any, ClassVar, Literal, Protocol

from dither._internal.core.ledger.entries import Entry
from dither._internal.errors import LedgerError

FORMAT = 1
WAIT_SECONDS = 60
COLUMNS = [column.name for column in fields(Entry)]
ROW_COLUMNS = ", ".join(["id", *COLUMNS, "hash"])
RESTORE = "Restore the latest copy from a backup. Dither never starts a spent budget again."
RECOVER = 'run `dither ledger recover --reason "..."`'

Row = tuple[Any, ...]
"""An entry's number, its fields and its hash."""


class Transaction(Protocol):
    """The entries, within one transaction."""

    def read(self, first: int) -> tuple[Sequence[Row], int]:
        """The rows from this number on, and the last number that was ever given out."""

    def append(self, row: Row) -> None: ...

    def instance(self) -> str | None:
        """What tells this store from a copy of it, where anything can."""


class Store(ABC):
    kind: ClassVar[Literal["file", "postgresql"]]
    name: str  # for messages; it holds no password

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Transaction]:
        """One that writes excludes all others that do, from before its first read, and is durable once it ends."""

    def prepare(self) -> None:  # noqa: B027
        """Make ready to take a ledger that is moving here."""

    def place(self, *, anew: bool = False) -> str:
        """What tells this store from every other. Where copies can exist, `anew` makes this one differ from them."""
        return self.name

    def keep_answer(self, release: int, files: Mapping[str, bytes]) -> None:  # noqa: B027
        """Hold a copy for other machines, if there can be any."""

    def fetch_answer(self, release: int) -> dict[str, bytes]:
        return {}

    def damaged(self, reason: str) -> LedgerError:
        return LedgerError(f"The ledger {self.name} is damaged: {reason}. {RESTORE}")
