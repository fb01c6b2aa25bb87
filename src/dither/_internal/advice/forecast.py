"""Where a schedule of releases leads: the loss over its horizon, and what other rhythms would give for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from fractions import Fraction
from typing import Literal

from dither._internal.core.accounting import Gaussian, Laplace, laplace_is_better, rho_for_epsilon
from dither._internal.core.ledger import Account, Claim
from dither._internal.core.release import Facts, Guarantee, Shown
from dither._internal.kinds.stream.accuracy import running_error
from dither._internal.spec import Days, Loss, Period

Status = Literal["done", "released", "due", "waiting", "later", "unapproved", "refused", "failed"]
_RHYTHMS: dict[str, Period] = {"Daily": "day", "Weekly": "week", "Monthly": "month"}
_MAX_STREAM_STEPS = 4000


@dataclass(frozen=True)
class Step:
    """How one period of a declared release stands."""

    release: str
    period: str
    due: date
    status: Status
    number: int | None = None  # in the ledger
    detail: str = ""
    accuracy: tuple[str, ...] = ()  # from its label, if it was released now
    notes: tuple[str, ...] = ()


class Point(Facts):
    day: date
    unit: float  # the epsilon or rho of the fullest period
    person: float


class Rhythm(Facts):
    name: str
    releases: int
    error: float  # root mean square


class Forecast(Shown, Facts):
    unit: str
    period: str | None
    horizon: str
    budget: Guarantee
    lifetime: Guarantee | None
    steps: list[Step]
    points: list[Point]
    total: Guarantee  # for a whole person at the horizon, if every release is made
    ends: Step | None  # the first that the budget would refuse
    rhythms: list[Rhythm]


def forecast(account: Account, schedule: Sequence[tuple[Step, Claim]], horizon: Days) -> Forecast:
    planned = {claim.occurrence: claim for _, claim in schedule}
    reserved = (claim for claims in account.reserved().values() for claim in claims)
    held = {claim.occurrence: claim for claim in reserved if planned.get(claim.occurrence, claim) == claim}
    total, admitted, made = account.balance(), account.balance(*held.values()), account.occurrences
    waiting = [(step, claim) for step, claim in schedule if claim.occurrence not in made]
    fullest, ends = account.spent.amount, None
    start = waiting[0][0].due if waiting else account.today
    points = [Point(day=start, unit=float(fullest), person=float(total.person.amount))]
    for step, claim in waiting:
        if claim.occurrence not in held and not ends:
            if shortfall := admitted.shortfall(claim, account.unit):
                ends = replace(step, status="refused", detail=shortfall)
            admitted.add(claim)
        fullest = max(fullest, (account.budget - total.add(claim).left(claim)).amount)
        points.append(Point(day=step.due, unit=float(fullest), person=float(total.person.amount)))
    scheduled = sum((account.person_cost(claim).amount for _, claim in schedule), Fraction(0))
    return Forecast(
        unit=account.unit,
        period=account.period,
        horizon=str(horizon),
        budget=Guarantee.of(account.budget),
        lifetime=Guarantee.of(account.lifetime) if account.lifetime else None,
        steps=[step for step, _ in schedule],
        points=points,
        total=Guarantee.of(total.person),
        ends=ends,
        rhythms=_rhythms(Loss(account.budget.currency, scheduled, account.budget.delta), horizon),
    )


def _rhythms(total: Loss, horizon: Days) -> list[Rhythm]:
    """A running count to which each person adds 1 in all, published in each rhythm for the same total."""
    rhythms = []
    for name, period in _RHYTHMS.items():
        count = len(horizon.numbers(period))
        each = total.share(total.amount / count)
        if laplace_is_better(each, 1):
            deviation = Laplace.calibrate(1, each.amount).deviation
        else:
            rho = each.amount if each.currency == "rho" else rho_for_epsilon(each.amount, each.delta)
            deviation = Gaussian.calibrate(1, rho).deviation
        rhythms.append(Rhythm(name=name, releases=count, error=deviation))
    days = rhythms[0].releases
    if days <= _MAX_STREAM_STEPS and math.isfinite(error := running_error(days, total)):
        rhythms.append(Rhythm(name="A daily stream", releases=days, error=error))
    return rhythms
