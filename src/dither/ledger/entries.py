"""A row of the ledger."""

import hashlib
import json
from dataclasses import astuple, dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

from dither.accounting import Currency, Loss

Kind = Literal["open", "raise", "table", "charge", "label", "approval", "step"]


@dataclass(frozen=True)
class Entry:
    """One row of the ledger. Amounts are exact fractions, written as text."""

    time: str
    kind: Kind
    relation: str
    currency: Currency
    amount: str = "0"
    delta: str = "0"
    periods: str | None = None
    analyst: str | None = None
    reservation: str | None = None
    details: str = "{}"

    @cached_property
    def loss(self) -> Loss:
        return Loss(self.currency, Fraction(self.amount), Fraction(self.delta))

    @cached_property
    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = json.loads(self.details)
        return facts

    def digest(self, previous: str) -> str:
        """A hash of this entry and, through `previous`, of all before it."""
        return hashlib.sha256(json.dumps([previous, *astuple(self)]).encode()).hexdigest()
