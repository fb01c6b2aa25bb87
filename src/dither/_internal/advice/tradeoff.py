"""A query's error against its cost, from what is already public. No private row is read, and nothing is spent."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from dither._internal.advice.simulated_errors import Errors, rehearse
from dither._internal.core.gate.gate import Gate
from dither._internal.core.ledger import Account, Claim
from dither._internal.core.release import Facts, Guarantee, Progress, Risk, Shown
from dither._internal.errors import BudgetError, InputError
from dither._internal.kinds.query.plan import QueryPlan
from dither._internal.kinds.query.planning import plan_query
from dither._internal.kinds.query.profiles import Profile
from dither._internal.spec import Amount, Loss, show

_MAX_POINTS = 20
_LADDER = [step * Fraction(10) ** power for power in range(-12, 7) for step in (1, 2, 5)]


class Point(Facts):
    cost: Guarantee
    allowed: bool  # by the budget and the policy, today
    best_guess: float  # against the project's total, were this released
    record_guess: float
    margins: dict[str, float | None]  # that 95% of a column's values are within
    relative: dict[str, float | None]  # a typical error as a share of the value; from a rehearsal only
    groups_shown: float | None


class TradeOff(Shown, Facts):
    format: int = 1
    request: str
    source: str
    points: list[Point]
    scales: dict[str, str]  # for a margin that is a multiple of something unknown, of what
    notes: list[str]


def trade_off(
    gate: Gate,
    profiles: Mapping[str, Profile],
    sql: str,
    offers: Sequence[Loss],
    release: int | None,
    progress: Progress,
) -> TradeOff:
    """From public facts and profiles. With a `release`, or if those give no figure, from a synthetic release."""
    account, warehouse = gate.account(), gate.warehouse
    plans = [plan_query(sql, warehouse, offer, profiles) for offer in offers]
    if not plans[0].accuracy:
        raise InputError(
            "The query shows no aggregate, so it has no error to weigh. Add one, such as COUNT(*)."
        )
    private = [name for name in plans[0].reads if not warehouse.spec.tables[name].public]
    copies = _synthetic_releases(account, private)
    unknown = [item for item in plans[0].accuracy if item.margin is None]
    if release is not None and release not in copies:
        known = f"Choose from: {', '.join(map(str, copies))}." if copies else "There is none."
        raise InputError(
            f"Release {release} is not a synthetic copy of the one private table that the query reads. {known}"
        )
    scales = {}
    if release is None and unknown and copies:
        needed = set(plans[0].reads[private[0]]) - {warehouse.spec.tables[private[0]].id_column}
        release = max((number for number, columns in copies.items() if needed <= columns), default=None)
    if release:
        errors = rehearse(warehouse, private[0], gate.recall(release), sql, offers, profiles, progress)
        source = f"rehearsals on the synthetic rows of release {release}"
        notes = [
            "Errors allow for large units. Synthetic rows have fewer extremes and fewer rare groups than real ones, so "
            "the real error can be larger."
        ]
    elif len(unknown) == len(plans[0].accuracy) and not plans[0].scaled:
        raise InputError(
            f"Public facts give no figure for {unknown[0].column}: {unknown[0].description} "
            "A synthetic copy from `dither synth` gives one too."
        )
    else:
        errors = list(map(_expected, plans))
        scales = {name: scaled.of for name, scaled in plans[0].scaled.items()}
        source = "public facts" + (" and the profile" if any(name in profiles for name in private) else "")
        notes = _cautions(plans[0])
    points = [_point(gate, account, plan, found) for plan, found in zip(plans, errors, strict=True)]
    return TradeOff(request=plans[0].request, source=source, points=points, scales=scales, notes=notes)


def _expected(plan: QueryPlan) -> Errors:
    margins = {item.column: item.margin for item in plan.accuracy}
    return Errors(margins | {name: scaled.factor for name, scaled in plan.scaled.items()}, {}, None)


def _cautions(plan: QueryPlan) -> list[str]:
    scaled = plan.scaled
    unknown = [item for item in plan.accuracy if item.margin is None and item.column not in scaled]
    return [
        *(f"The error of {name} is the figure shown, {multiple.of}." for name, multiple in scaled.items()),
        *dict.fromkeys(multiple.hint for multiple in scaled.values() if multiple.hint),
        *(f"{item.column} has no figure. At the least cost: {item.description}" for item in unknown),
        "Errors cover the noise, and not a long tail of large units. Where a unit has many rows they are cautious, as "
        "they allow for all of them in one group. Rehearsing on a synthetic copy is more exact.",
    ]


def offers_for(account: Account, epsilons: Sequence[Amount], rhos: Sequence[Amount]) -> list[Loss]:
    """By default, round amounts up to the budget, and what is left of it."""
    budget = account.budget
    if len(epsilons) + len(rhos) > _MAX_POINTS:
        raise InputError(f"At most {_MAX_POINTS} amounts can be compared. Give fewer.")
    asked = {budget.portion(epsilon, None, None).amount for epsilon in epsilons}
    asked |= {budget.portion(None, rho, None).amount for rho in rhos}
    ladder = [amount for amount in _LADDER if amount <= budget.amount][-7:]
    amounts = asked or {*ladder, Fraction(show(account.left.amount, down=True, digits=3))} - {Fraction(0)}
    return [budget.share(amount) for amount in sorted(amounts)]


def _synthetic_releases(account: Account, tables: list[str]) -> dict[int, set[str]]:
    """The columns of each. A seeded copy is not private, so it is not a public fact."""
    return {
        number: {item["column"] for item in label["accuracy"]}
        for number, label in account.labels.items()
        if (label["kind"], label["status"], label["tables"], label["private"])
        == ("synth", "released", tables, True)
    }


def _point(gate: Gate, account: Account, plan: QueryPlan, errors: Errors) -> Point:
    private, claim = not account.seeded, gate.claim(plan)
    risk = Risk.of(Guarantee.of(account.balance(claim).person), account.unit, private)
    return Point(
        cost=Guarantee.of(plan.cost),
        allowed=_allowed(gate, claim),
        best_guess=risk.best_guess,
        record_guess=risk.record_guess or 1,
        **errors._asdict(),
    )


def _allowed(gate: Gate, claim: Claim) -> bool:
    try:
        gate.admit(claim)
    except (BudgetError, InputError):
        return False
    return True
