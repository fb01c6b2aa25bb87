"""A row of the ledger."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

from dither._internal.spec import Currency, Loss

Kind = Literal[
    "open",
    "raise",
    "table",
    "charge",
    "label",
    "approval",
    "step",
    "analyst",
    "share",
    "stop",
    "move",
    "recover",
]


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

    @classmethod
    def new(
        cls,
        kind: Kind,
        relation: str,
        loss: Loss,
        details: Mapping[str, Any],
        time: str | None = None,
        **columns: Any,
    ) -> "Entry":
        time = time or datetime.now(UTC).isoformat(timespec="seconds")
        amounts = str(loss.amount), str(loss.delta)
        return cls(time, kind, relation, loss.currency, *amounts, details=json.dumps(details), **columns)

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
