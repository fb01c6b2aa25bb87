"""Ledger entries, and the account that they add up to."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, field
from fractions import Fraction
from typing import Any, Literal

from dither.accounting import Currency, Loss, show
from dither.errors import BudgetError, LedgerError

Kind = Literal["open", "raise", "table", "charge", "label"]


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

    @property
    def loss(self) -> Loss:
        return Loss(self.currency, Fraction(self.amount), Fraction(self.delta))

    @property
    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = json.loads(self.details)
        return facts

    def digest(self, previous: str) -> str:
        """A hash of this entry and, through `previous`, of all before it."""
        return hashlib.sha256(json.dumps([previous, *astuple(self)]).encode()).hexdigest()


@dataclass(frozen=True)
class Charge:
    release: int
    time: str
    kind: str
    request: str
    cost: Loss
    fingerprint: str | None  # None if the answer is never to be reused
    seeded: bool
    budget: Loss  # as it stood then


@dataclass
class Account:
    unit: str
    relation: str
    budget: Loss
    spent: Loss
    tables: dict[str, str] = field(default_factory=dict)  # who owns the rows of each
    budgets: list[Entry] = field(default_factory=list)  # the opening budget, then each raise
    charges: list[Charge] = field(default_factory=list)
    labels: dict[int, dict[str, Any]] = field(default_factory=dict)  # of the releases that finished

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Account":
        opening, *rest = entries
        nothing = Loss(opening.currency, Fraction(0))
        account = cls(opening.facts["unit"], opening.relation, opening.loss, nothing, budgets=[opening])
        for entry in rest:
            facts = entry.facts
            match entry.kind:
                case "raise":
                    account.budget = entry.loss
                    account.budgets.append(entry)
                case "table":
                    account.tables[facts["name"]] = facts["ownership"]
                case "charge":
                    account.spent += entry.loss
                    account.charges.append(
                        Charge(
                            len(account.charges) + 1,
                            entry.time,
                            cost=entry.loss,
                            budget=account.budget,
                            **facts,
                        )
                    )
                case "label":
                    account.labels[facts["release"]] = facts
                case _:
                    raise LedgerError(
                        f"The ledger has an entry of unknown kind {entry.kind!r}. Upgrade Dither."
                    )
        return account

    @property
    def left(self) -> Loss:
        return self.budget - self.spent

    def answered(self, fingerprint: str, cost: Loss) -> Charge | None:
        """The latest finished release of this request at this cost.

        A raise changes the delta that goes with an amount by default, but does not make the request a new one.
        """
        for charge in reversed(self.charges):
            if (charge.fingerprint, charge.cost.amount) == (
                fingerprint,
                cost.amount,
            ) and charge.release in self.labels:
                defaults = (charge.cost, cost) == (
                    charge.budget.share(cost.amount),
                    self.budget.share(cost.amount),
                )
                if charge.cost == cost or defaults:
                    return charge
        return None

    def require(self, cost: Loss) -> None:
        """Refuse a cost that does not fit, saying what would."""
        left = self.left
        if left.covers(cost):
            return
        if left.amount == 0:
            advice = "The budget is used up. Earlier releases can still be repeated for free."
        elif left.delta == 0 < cost.delta:
            advice = "No delta is left, so only a request with --delta 0 can fit."
        else:
            amount = min(cost.amount, left.amount)
            advice = f"What would fit: --{left.currency} {show(amount, down=True)}"
            if cost.delta and self.budget.share(amount).delta > left.delta:
                advice += f" --delta {show(left.delta, down=True, digits=3)}"
            advice += "."
        raise BudgetError(
            f"This release would cost {cost}, but only {left.describe(down=True)} is left of "
            f"{self.budget}. Nothing was spent. {advice} "
            "To weaken the promise on the record, use `dither budget`."
        )


Policy = Callable[[Account, Loss], None]
"""Raises `BudgetError` at a cost that the budget allows and some further rule does not."""


def no_policy(account: Account, cost: Loss) -> None:
    """Whatever fits the budget is allowed."""
