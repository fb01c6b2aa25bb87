"""Writing a label from a plan, the project and the ledger."""

from collections import defaultdict
from functools import reduce
from operator import add

from dither.accounting import Loss, show
from dither.ledger import Account, Charge
from dither.mechanisms import Meter
from dither.release.label import Guarantee, Label, Mechanism, Raise, Risk, Sharing, Trust, Unit
from dither.release.plan import Outcome, Plan
from dither.spec import ProjectSpec

_CENTRAL = Trust(
    model="central",
    description="The steward holds the raw data and adds the noise. Whoever sees a release need not be trusted.",
)


def planned_label(plan: Plan, spec: ProjectSpec, account: Account, total: Loss) -> Label:
    unit = spec.unit.name
    if spec.row_unit:
        description = "One row, added or removed. Anyone with several rows is protected less."
    else:
        description = f"One {unit} with all its rows in all tables, added or removed."
    not_protected = [
        "Table names, column names and types, and whatever dither.toml declares.",
        "Patterns that hold across many units: they are the point of the release.",
        "The raw files, and anything published from them outside this project.",
    ]
    public = [name for name in plan.reads if spec.tables[name].public]
    if public:
        not_protected.append(f"The contents of the public tables: {', '.join(public)}.")
    if plan.cost.currency == "rho":
        definition = "approximate zCDP" if plan.cost.delta else "zCDP"
    else:
        definition = "approximate differential privacy" if plan.cost.delta else "pure differential privacy"
    return Label(
        status="planned",
        release=None,
        date=None,
        kind=plan.kind,
        request=plan.request,
        tables=list(plan.reads),
        private=True,
        unit=Unit(
            name=unit,
            kind=spec.unit.kind,
            period=None,
            relation=spec.relation,
            description=description + ("" if spec.row_unit else f" Rows with no {unit} are left out."),
        ),
        definition=definition,
        trust=_CENTRAL,
        interactive=spec.sharing.interactive,
        sharing=Sharing(**spec.sharing.model_dump()),
        guarantee=Guarantee.of(plan.cost),
        total=Guarantee.of(total),
        horizon=None,
        budget=Guarantee.of(account.budget),
        reason=spec.budget.reason,
        raises=_raises(account),
        risk=Risk.of(Guarantee.of(total), unit, _never_seeded(account)),
        mechanisms=[Mechanism(purpose="planned", name=name, uses=0, cost="") for name in plan.mechanisms],
        accounting=f"Releases add up in {plan.cost.currency} and delta.",
        accuracy=list(plan.accuracy),
        notes=list(plan.notes),
        invariants=list(spec.sharing.invariants),
        not_protected=not_protected,
    )


def released_label(
    plan: Plan, spec: ProjectSpec, account: Account, charge: Charge, meter: Meter, outcome: Outcome
) -> Label:
    label = planned_label(plan, spec, account, account.spent)
    costs = defaultdict(list)
    for step in meter.steps:
        costs[step.purpose, step.mechanism].append(step.cost)
    accounting = label.accounting
    if meter.conversion:
        rho, loss = meter.conversion
        accounting += (
            f" Within this one, rho {show(rho, digits=4)} converts to {loss} (Canonne-Kamath-Steinke)."
        )
    changes = {
        "status": "withheld" if outcome.withheld else "released",
        "release": charge.release,
        "date": charge.time,
        "private": not charge.seeded,
        "mechanisms": [
            Mechanism(purpose=purpose, name=name, uses=len(each), cost=_brief(reduce(add, each)))
            for (purpose, name), each in costs.items()
        ],
        "accounting": accounting,
        "accuracy": list(outcome.accuracy),
        "notes": list(outcome.notes),
    }
    return label.model_copy(update=changes)


def up_to_date(label: Label, account: Account) -> Label:
    """The label with today's total and budget, so that it never shows less than has been spent."""
    total = Guarantee.of(account.spent)
    risk = Risk.of(total, label.unit.name, _never_seeded(account))
    budget = Guarantee.of(account.budget)
    return label.model_copy(
        update={"total": total, "budget": budget, "raises": _raises(account), "risk": risk}
    )


def completed(label: Label, spec: ProjectSpec) -> Label:
    """The label with what the steward has declared since. What it already says is never replaced or dropped."""
    stated = label.sharing.model_dump(exclude_none=True)
    changes = {
        "unit": label.unit.model_copy(update={"kind": label.unit.kind or spec.unit.kind}),
        "sharing": Sharing(**spec.sharing.model_dump() | stated),
        "interactive": label.interactive or spec.sharing.interactive,
        "reason": label.reason or spec.budget.reason,
        "invariants": list(dict.fromkeys([*label.invariants, *spec.sharing.invariants])),
    }
    return label.model_copy(update=changes)


def _raises(account: Account) -> list[Raise]:
    return [
        Raise(date=entry.time, budget=Guarantee.of(entry.loss), reason=entry.facts["reason"])
        for entry in account.budgets[1:]
    ]


def _never_seeded(account: Account) -> bool:
    return not any(charge.seeded for charge in account.charges)


def _brief(cost: Loss) -> str:
    delta = f", delta {show(cost.delta, digits=3)}" if cost.delta else ""
    return f"{cost.currency} {show(cost.amount, digits=3)}{delta}"
