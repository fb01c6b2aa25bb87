"""What claims add up to, in each period and for a whole person.

Privacy. Without periods, costs add, and a claim is refused if the sum would exceed the budget.

Where a unit is one person in one period, each row belongs to one period, and a release reads only the
periods that its claim names. A unit's loss is then the sum over the releases that read its period, however
they were chosen. A whole person is every one of their units: a release that measures k periods together costs
them its group privacy for k, and one that measures each with noise of its own costs them k times its cost.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction

from dither._internal.core.accounting import group_loss
from dither._internal.errors import BudgetError
from dither._internal.spec import Days, Loss, Period, show


@dataclass(frozen=True)
class Claim:
    """What a release asks of the budget."""

    cost: Loss  # to one unit
    days: Days | None = None
    each: bool = False  # every period gets noise of its own
    occurrence: str | None = None  # of a declared release
    invariants: tuple[str, ...] = ()  # what it publishes exactly, which no budget covers
    analyst: str | None = None  # who asked the service for it


@dataclass
class Balance:
    budget: Loss  # of one unit
    period: Period | None
    lifetime: Loss | None  # of a whole person
    person: Loss = field(init=False)
    periods: dict[int, Loss] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.person = self._nothing = Loss(self.budget.currency, Fraction(0))

    def under(self, budget: Loss, lifetime: Loss | None) -> "Balance":
        """A copy, with these limits."""
        other = Balance(budget, self.period, lifetime)
        other.person, other.periods = self.person, dict(self.periods)
        return other

    def _numbers(self, claim: Claim) -> range:
        if not self.period:
            return range(1)
        if not claim.days:
            raise ValueError("a claim on a budget for each period must name its days")
        return claim.days.numbers(self.period)

    def person_cost(self, claim: Claim) -> Loss:
        cost, count = claim.cost, len(self._numbers(claim))
        return (
            Loss(cost.currency, count * cost.amount, count * cost.delta)
            if claim.each
            else group_loss(cost, count)
        )

    def add(self, *claims: Claim) -> "Balance":
        for claim in claims:
            self.person += self.person_cost(claim)
            for number in self._numbers(claim):
                self.periods[number] = self.periods.get(number, self._nothing) + claim.cost
        return self

    def most(self, numbers: Iterable[int] | None = None) -> Loss:
        """A loss that no unit's exceeds, in these periods or in any."""
        used = [
            self._nothing,
            *(self.periods.values() if numbers is None else filter(None, map(self.periods.get, numbers))),
        ]
        return Loss(self.budget.currency, max(loss.amount for loss in used), max(loss.delta for loss in used))

    def left(self, claim: Claim) -> Loss:
        """What is left in every period that the claim names."""
        return self.budget - self.most(self._numbers(claim))

    def shortfall(self, claim: Claim, unit: str, limit: str = "budget") -> str | None:
        """Why the claim does not fit, if it does not."""
        cost, left, person = claim.cost, self.left(claim), self.person_cost(claim)
        if not left.covers(cost):
            short = (n for n in self._numbers(claim) if not (self.budget - self.most([n])).covers(cost))
            when = f" for {Days.of(next(short), self.period)}" if self.period else ""
            whole = f"your {limit} of {self.budget}" if limit != "budget" else self.budget
            return f"It would cost {cost}, but only {left.describe(down=True)} is left of {whole}{when}."
        if self.lifetime and not self.lifetime.covers(self.person + person):
            together = len(self._numbers(claim)) > 1 and not claim.each
            cap = "the lifetime cap of" if limit == "budget" else "your share of the lifetime cap,"
            return (
                f"It would cost each {unit} {person} overall, but only "
                f"{(self.lifetime - self.person).describe(down=True)} is left of {cap} {self.lifetime}."
            ) + (f" Measuring each {self.period} apart, with --each, may cost less." if together else "")
        return None

    def require(self, claim: Claim, unit: str, limit: str = "budget") -> None:
        """Refuse a claim that does not fit, saying what would."""
        if shortfall := self.shortfall(claim, unit, limit):
            left = self.left(claim)
            advice = "" if left.covers(claim.cost) else f" {self._what_would_fit(claim.cost, left, limit)}"
            more = (
                "Ask the steward for more."
                if claim.analyst
                else "To weaken the promise on the record, use `dither budget`."
            )
            raise BudgetError(f"This release{shortfall.removeprefix('It')} Nothing was spent.{advice} {more}")

    def _what_would_fit(self, cost: Loss, left: Loss, limit: str) -> str:
        if left.amount <= 0:
            return f"The {limit} is used up. Earlier releases can still be repeated for free."
        if left.delta == 0 < cost.delta:
            return "No delta is left, so only a request with --delta 0 can fit."
        amount = min(cost.amount, left.amount)
        advice = f"What would fit: --{left.currency} {show(amount, down=True)}"
        if cost.delta and self.budget.share(amount).delta > left.delta:
            advice += f" --delta {show(left.delta, down=True, digits=3)}"
        return advice + "."
