"""Analysts: who may ask the service, and for how much.

An allowance is a further limit inside the project's one budget, and never a budget of its own: analysts can pool
their answers, so the promise is about all their charges together.
"""

import hashlib
from dataclasses import dataclass
from datetime import date
from typing import Any

from dither._internal.core.ledger.entries import Entry
from dither._internal.spec import Loss


def token_digest(token: str) -> str:
    """A token is 256 random bits, so a quick hash without salt gives nothing away."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


@dataclass(frozen=True)
class Analyst:
    name: str
    digest: str | None  # of the token; None once it is revoked
    allowance: Loss
    monthly: bool
    until: date | None  # the token's last day
    stops: int = 0  # their releases that the service has stopped since the steward last set these terms

    def facts(self) -> dict[str, Any]:
        return {"digest": self.digest, "monthly": self.monthly, "until": self.until and str(self.until)}

    @classmethod
    def of(cls, entry: Entry) -> "Analyst":
        facts = entry.facts
        until = facts["until"] and date.fromisoformat(facts["until"])
        return cls(str(entry.analyst), facts["digest"], entry.loss, facts["monthly"], until)

    def admitted(self, today: date) -> bool:
        return self.digest is not None and (self.until is None or today <= self.until)
