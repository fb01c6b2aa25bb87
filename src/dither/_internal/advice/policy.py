"""An organization's limits on spending, such as epsilon 4 per person per six months. The gate enforces them.

A limit holds for every window of its length. Charges arrive in time order, so it is enough to check, at each
charge, the window that ends with it.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from dither._internal.advice.documents import Delta, Duration, Epsilon, Rho, keyword, read_document, validated
from dither._internal.core.accounting import epsilon_for_rho
from dither._internal.core.ledger import Account, Policy
from dither._internal.errors import BudgetError, InputError
from dither._internal.spec import DEFAULT_DELTA, PROJECT_FILE, Loss, Section, UnitKind, exact, show

_CONTAINS: dict[UnitKind, tuple[UnitKind, ...]] = {"person": ("person", "household")}


class Limit(Section):
    epsilon: Epsilon | None = None
    rho: Rho | None = None
    delta: Delta | None = None
    per: Duration | None = None  # for all time, if absent

    @model_validator(mode="after")
    def _one_currency(self) -> Self:
        if (self.epsilon is None) == (self.rho is None):
            raise ValueError("a limit has either epsilon or rho.")
        return self

    def used(self, costs: Sequence[Loss]) -> Loss:
        """The costs together, in this limit's currency.

        An (epsilon, delta)-DP release is delta-approximate epsilon^2/2-zCDP. A sum of rho converts once, by
        Canonne-Kamath-Steinke, at a second delta that the limit fixes in advance: half its own, or else 1e-9.
        """
        delta, in_rho = sum((cost.delta for cost in costs), Fraction(0)), costs[0].currency == "rho"
        amount = sum((c.amount**2 / 2 if self.rho and not in_rho else c.amount for c in costs), Fraction(0))
        if self.epsilon and in_rho:
            second = exact(self.delta) / 2 if self.delta else DEFAULT_DELTA
            return Loss("epsilon", Fraction(epsilon_for_rho(amount, second)), delta + second)
        return Loss("rho" if self.rho else "epsilon", amount, delta)

    def allows(self, costs: Sequence[Loss]) -> bool:
        used = self.used(costs)
        most_delta = 1 if self.delta is None else exact(self.delta)
        return used.amount <= exact(self.epsilon or self.rho or 0) and used.delta <= most_delta

    def __str__(self) -> str:
        amounts = {"epsilon": self.epsilon, "rho": self.rho, "delta": self.delta}
        most = " and ".join(f"{name} {show(value)}" for name, value in amounts.items() if value is not None)
        return f"{most} {self.per.rate if self.per else 'in all'}"


class Rules(Section):
    format: Literal[1, "1"] = 1
    name: str | None = None
    unit: Annotated[UnitKind | None, BeforeValidator(keyword)] = None
    limits: tuple[Limit, ...] = Field(min_length=1, max_length=100)

    @classmethod
    def read(cls, path: Path) -> "Rules":
        return validated(cls, read_document(path), f"{path} is not a valid policy:")

    @property
    def title(self) -> str:
        return f"The policy {self.name!r}" if self.name else "The policy"

    def covers(self, kind: UnitKind | None) -> bool:
        return self.unit is None or kind in _CONTAINS.get(self.unit, (self.unit,))

    def require(self, kind: UnitKind | None, account: Account, cost: Loss, now: datetime) -> None:
        if not self.covers(kind):
            fix = (
                f"this project's unit is of kind {kind!r}. Start a project with --unit on each {self.unit}'s id."
                if kind
                else f"{PROJECT_FILE} does not say what one {account.unit} is. If it is one {self.unit} with all "
                f'its rows, add kind = "{self.unit}" under [unit].'
            )
            raise BudgetError(f"{self.title} sets limits for each {self.unit}, but {fix} Nothing was spent.")
        for limit in self.limits:
            start = limit.per.shifted(now, -1) if limit.per else datetime.min.replace(tzinfo=UTC)
            dated = ((datetime.fromisoformat(charge.time), charge.person) for charge in account.charges)
            # Times are stored in whole seconds. A charge dated in the future counts too.
            recent = sorted((d for d in dated if d[0] >= start.replace(microsecond=0)), key=lambda d: d[0])
            costs = [*(earlier for _, earlier in recent), cost]
            if not limit.allows(costs):
                raise BudgetError(
                    f"{self.title} allows each {self.unit or account.unit} at most {limit}, and this release "
                    f"would bring that to {limit.used(costs)}. Nothing was spent. "
                    f"{_advice(limit, [time for time, _ in recent], costs)}"
                )


def _advice(limit: Limit, times: Sequence[datetime], costs: Sequence[Loss]) -> str:
    """What would fit now, and when this cost would. The last of the costs is the one refused."""
    *earlier, cost = costs
    low, high = Fraction(0), cost.amount
    for _ in range(30):
        middle = Fraction(show((low + high) / 2, digits=3))
        low, high = (middle, high) if limit.allows([*earlier, cost.share(middle)]) else (low, middle)
    options = [f"ask for --{cost.currency} {show(low)} or less"] if low > cost.amount / 10**6 else []
    if limit.per and limit.allows([cost]):
        last = next(time for i, time in enumerate(times) if limit.allows(costs[i + 1 :]))
        options.append(f"wait until about {limit.per.shifted(last, 1):%Y-%m-%d %H:%M} UTC")
    return f"You can {', or '.join(options or ['take it up with whoever keeps the policy'])}."


def enforcing(path: Path, kind: UnitKind | None) -> Policy:
    """The file is read at each charge. If it cannot be, the charge is refused, and all that is free still works."""

    def policy(account: Account, cost: Loss) -> None:
        try:
            rules = Rules.read(path)
        except InputError as error:
            raise InputError(f"Nothing is released until the project's policy can be read. {error}") from None
        rules.require(kind, account, cost, datetime.now(UTC))

    return policy
