"""The account that the ledger's entries add up to."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal
from zoneinfo import ZoneInfo

from dither._internal.core.ledger.analysts import Analyst
from dither._internal.core.ledger.balance import Balance, Claim
from dither._internal.core.ledger.entries import Entry
from dither._internal.errors import BudgetError, LedgerError
from dither._internal.spec import Days, Loss, Period, calendar


@dataclass(frozen=True)
class Charge:
    release: int
    time: str
    kind: str
    request: str
    claim: Claim
    person: Loss  # what it cost someone in every period that it read
    fingerprint: str | None  # None if the answer is never to be reused
    seeded: bool
    budget: Loss  # as it stood then
    ticket: str | None  # random, and names this charge in any copy of the ledger; format 1 began without it

    @property
    def cost(self) -> Loss:
        return self.claim.cost


@dataclass(frozen=True)
class Approval:
    """A declared release, signed off. Until it expires, its claims are held against all other spending."""

    name: str
    digest: str | None  # of the plan that was approved; None if the approval was withdrawn
    by: str
    reason: str
    until: date
    claims: tuple[Claim, ...] = ()

    def facts(self) -> dict[str, Any]:
        claims = [[claim.occurrence, claim.days and str(claim.days), claim.each] for claim in self.claims]
        return {
            "digest": self.digest,
            "by": self.by,
            "reason": self.reason,
            "until": str(self.until),
            "claims": claims,
        }

    @classmethod
    def of(cls, entry: Entry) -> "Approval":
        facts = entry.facts
        claims = tuple(
            Claim(entry.loss, days and Days.parse(days), each, key) for key, days, each in facts["claims"]
        )
        until = date.fromisoformat(facts["until"])
        return cls(str(entry.reservation), facts["digest"], facts["by"], facts["reason"], until, claims)


@dataclass
class Account:
    unit: str
    terms: dict[str, Any]  # what else defines the unit: its period and time zone, or its thresholds
    relation: str
    budget: Loss
    lifetime: Loss | None
    tables: dict[str, str] = field(default_factory=dict)  # who owns the rows of each
    budgets: list[Entry] = field(default_factory=list)  # the opening budget, then each raise
    charges: list[Charge] = field(default_factory=list)
    labels: dict[int, dict[str, Any]] = field(default_factory=dict)  # of the releases that finished
    approvals: dict[str, Approval] = field(default_factory=dict)  # the latest of each declared release
    steps: dict[int, list[str]] = field(default_factory=dict)  # of each stream, a random mark for each
    analysts: dict[str, Analyst] = field(default_factory=dict)
    shared: set[tuple[str, int]] = field(default_factory=set)  # releases that an analyst was given for free
    stopped: set[int] = field(default_factory=set)  # releases that went past a limit of the service
    recoveries: list[Entry] = field(default_factory=list)
    instance: str | None = None  # the database that holds the ledger, as against a copy of it
    # Running sums of everyone's charges, of each analyst's, and of each analyst's in each month.
    _sums: dict[tuple[str, ...], Balance] = field(default_factory=dict)
    _own: set[tuple[str, ...]] = field(default_factory=set)  # the sums that no earlier copy shares

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Account":
        opening, *rest = entries
        facts = opening.facts
        account = cls(
            facts["unit"], facts.get("terms", {}), opening.relation, opening.loss, _loss(opening, "lifetime")
        )
        account.budgets.append(opening)
        return account.after(rest)

    def after(self, entries: Iterable[Entry]) -> "Account":
        """A copy, with these entered."""
        account = Account(*(copy(getattr(self, part.name)) for part in fields(self)))
        account._own = set()
        for entry in entries:
            account._enter(entry)
        return account

    def _enter(self, entry: Entry) -> None:
        facts = entry.facts
        if entry.kind in ("move", "recover") or (entry.kind == "charge" and facts.get("instance")):
            self.instance = facts.get("instance")
        match entry.kind:
            case "raise":
                self.budget, self.lifetime = entry.loss, _loss(entry, "lifetime")
                self.budgets.append(entry)
            case "table":
                self.tables[facts["name"]] = facts["ownership"]
            case "charge":
                self._charge(entry)
            case "label":
                self.labels[facts["release"]] = facts
            case "step":
                self.steps[facts["release"]] = [*self.steps.get(facts["release"], ()), facts["mark"]]
            case "approval":
                self.approvals[str(entry.reservation)] = Approval.of(entry)
            case "analyst":
                self.analysts[str(entry.analyst)] = Analyst.of(entry)
            case "share":
                self.shared.add((str(entry.analyst), facts["release"]))
            case "stop":
                analyst = self.analysts[str(entry.analyst)]
                self.analysts[analyst.name] = replace(analyst, stops=analyst.stops + 1)
                self.stopped.add(facts["release"])
            case "recover":
                self.recoveries.append(entry)
            case "move":
                pass
            case _:
                raise LedgerError(f"The ledger has an entry of unknown kind {entry.kind!r}. Upgrade Dither.")

    def _charge(self, entry: Entry) -> None:
        facts, days = entry.facts, Days.parse(entry.periods) if entry.periods else None
        invariants = tuple(facts.get("invariants", ()))
        claim = Claim(
            entry.loss, days, facts.get("each", False), entry.reservation, invariants, entry.analyst
        )
        self.charges.append(
            Charge(
                len(self.charges) + 1,
                entry.time,
                facts["kind"],
                facts["request"],
                claim,
                _loss(entry, "person") or claim.cost,
                facts["fingerprint"],
                facts["seeded"],
                self.budget,
                facts.get("ticket"),
            )
        )
        keys: list[tuple[str, ...]] = [()]
        if name := entry.analyst:
            made = datetime.fromisoformat(entry.time).astimezone(ZoneInfo(self.terms.get("timezone", "UTC")))
            keys += [(name,), (name, f"{made:%Y-%m}")]
        for key in keys:
            if key not in self._own:
                self._sums[key] = self._sum(key, self.budget, self.lifetime)
                self._own.add(key)
            self._sums[key].add(claim)

    def _sum(self, key: tuple[str, ...], budget: Loss, lifetime: Loss | None) -> Balance:
        return self._sums.get(key, Balance(budget, self.period, lifetime)).under(budget, lifetime)

    @property
    def period(self) -> Period | None:
        return self.terms.get("period")

    @property
    def today(self) -> date:
        return calendar.today(self.terms.get("timezone"))

    def balance(self, *more: Claim) -> Balance:
        """All that was charged, and these."""
        return self._sum((), self.budget, self.lifetime).add(*more)

    def allowance(self, name: str) -> Balance:
        """An analyst's charges against their allowance: all of them, or this month's if it renews.

        They have the same share of a lifetime cap as of the budget, or many periods at once could use it all up.
        """
        analyst, cap = self.analysts[name], self.lifetime
        key = (name, f"{self.today:%Y-%m}") if analyst.monthly else (name,)
        share = cap and cap.share(cap.amount * analyst.allowance.amount / self.budget.amount)
        return self._sum(key, analyst.allowance, share)

    def releases_of(self, name: str) -> list[Charge]:
        """What an analyst has paid for or been given."""
        return [c for c in self.charges if c.claim.analyst == name or (name, c.release) in self.shared]

    def person_cost(self, claim: Claim) -> Loss:
        return Balance(self.budget, self.period, self.lifetime).person_cost(claim)

    @cached_property
    def spent(self) -> Loss:
        """The most that any one unit has lost."""
        return self.balance().most()

    @property
    def left(self) -> Loss:
        return self.budget - self.spent

    @cached_property
    def occurrences(self) -> dict[str, Charge]:
        """The latest charge for each period of a declared release."""
        return {charge.claim.occurrence: charge for charge in self.charges if charge.claim.occurrence}

    @property
    def seeded(self) -> bool:
        """Whether any release used noise that its seed can remove."""
        return any(charge.seeded for charge in self.charges)

    @property
    def invariants(self) -> list[str]:
        return list(dict.fromkeys(item for charge in self.charges for item in charge.claim.invariants))

    def recovered(self, what: Literal["releases", "ended"]) -> set[int]:
        """The releases that only another copy of the project made, or the streams that it took further."""
        return {release for entry in self.recoveries for release in entry.facts[what]}

    def reserved(self) -> dict[str, list[Claim]]:
        """What each approval that is in force still holds."""
        done, today = self.occurrences, self.today
        return {
            name: claims
            for name, approval in self.approvals.items()
            if today <= approval.until
            and (claims := [c for c in approval.claims if c.occurrence not in done])
        }

    def is_same_cost(self, charge: Charge, cost: Loss) -> bool:
        """A raise changes the delta that goes with an amount by default, but does not make the request a new one."""
        by_default = charge.budget.share(cost.amount), self.budget.share(cost.amount)
        return charge.cost == cost or (charge.cost, cost) == by_default

    def require(self, claim: Claim) -> None:
        """Refuse a claim that does not fit beside what is spent and what is reserved for others."""
        if claim.analyst:
            if not self.analysts[claim.analyst].admitted(self.today):
                raise BudgetError(
                    "Your token is no longer valid. Nothing was spent. Ask the steward for another."
                )
            monthly = "monthly " if self.analysts[claim.analyst].monthly else ""
            self.allowance(claim.analyst).require(claim, self.unit, f"{monthly}allowance")
        reserved = self.reserved()
        held = [
            other for claims in reserved.values() for other in claims if other.occurrence != claim.occurrence
        ]
        balance = self.balance()
        balance.require(claim, self.unit)
        if held and (shortfall := balance.add(*held).shortfall(claim, self.unit)):
            raise BudgetError(
                f"This release would take budget that is reserved for {', '.join(reserved)}. {shortfall} "
                "Nothing was spent. Ask for less"
                + ("." if claim.analyst else ", or free the reservation with `dither approve --revoke`.")
            )


def _loss(entry: Entry, key: str) -> Loss | None:
    exact = entry.facts.get(key)
    return Loss(entry.currency, *map(Fraction, exact)) if exact else None


Policy = Callable[[Account, Loss], None]
"""Raises `BudgetError` at a whole person's cost that the budget allows and some further rule does not."""


def no_policy(account: Account, cost: Loss) -> None:
    """Whatever fits the budget is allowed."""
