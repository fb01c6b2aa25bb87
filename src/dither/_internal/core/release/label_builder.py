"""Writing a label from a plan, the project and the ledger."""

from collections import defaultdict
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

from pydantic_core import to_jsonable_python

from dither._internal.core.ledger import Account, Charge, Claim
from dither._internal.core.mechanisms import Meter
from dither._internal.core.release.column_labels import labelled_columns
from dither._internal.core.release.label import (
    Declaration,
    Guarantee,
    Horizon,
    Label,
    Mechanism,
    Raise,
    Risk,
    Sharing,
    Trust,
    Unit,
)
from dither._internal.core.release.plan import Outcome, Plan
from dither._internal.core.release.result import Release
from dither._internal.spec import Days, Loss, ProjectSpec, show

_MOST_VALUES = 1000  # of a column, as every label is kept in the ledger
_SLIDING = (
    "That holds only within the thresholds. Larger ones are protected less, and the largest hardly at all."
)
_GRAPH_UNITS = {"add-remove-edge": "edge", "add-remove-node-edges": "node's set of edges"}
_GRAPH_LIMITS = {
    "add-remove-edge": "Edge-level privacy does not hide a person's presence, or roughly how many edges they have "
    "and which community they are in. Someone with k edges is protected at only k times epsilon.",
    "add-remove-node-edges": "Who is a node is public, so node-level privacy here hides a person's edges, and not "
    "their presence on the node list.",
}
_CENTRAL = Trust(
    model="central",
    description="The steward holds the raw data and adds the noise. Whoever sees a release need not be trusted.",
)


def planned_label(plan: Plan, spec: ProjectSpec, account: Account, claim: Claim, to_pay: bool) -> Label:
    """`to_pay` says that the claim is not in the account yet."""
    not_protected = [
        "Table names, column names and types, and whatever dither.toml declares.",
        "Patterns that hold across many units: they are the point of the release.",
        "The raw files, and anything published from them outside this project.",
    ]
    public = [name for name in plan.reads if spec.tables[name].public]
    if graph := spec.graph:
        not_protected[:0] = [
            _GRAPH_LIMITS[spec.relation],
            f"The node list, {graph.nodes}: every id, and every other column in it.",
        ]
    elif public:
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
        covers=str(claim.days) if claim.days else None,
        private=True,
        unit=Unit(
            name=spec.unit.name,
            kind=spec.unit.kind,
            period=spec.unit.period and f"1 {spec.unit.period}",
            relation=spec.relation,
            description=_neighbours(spec),
        ),
        definition=("per-record " if spec.unit.split else "") + definition,
        trust=_CENTRAL,
        interactive=spec.sharing.interactive or bool(claim.analyst),
        sharing=Sharing(**spec.sharing.model_dump()),
        guarantee=Guarantee.of(plan.cost),
        reason=spec.budget.reason,
        **_totals(account, claim, to_pay),
        mechanisms=[Mechanism(purpose="planned", name=name, uses=0, cost="") for name in plan.mechanisms],
        accounting=_accounting(account, claim),
        accuracy=list(plan.accuracy),
        notes=[*plan.notes, *_time_notes(account, claim)],
        invariants=list(dict.fromkeys([*spec.sharing.invariants, *account.invariants, *plan.invariants])),
        not_protected=not_protected,
        labelled=labelled_columns(plan.reads, spec),
    )


def _declared(plan: Plan, spec: ProjectSpec) -> list[Declaration]:
    return [
        Declaration(
            table=table,
            column=name,
            values=to_jsonable_python(column.values and column.values[:_MOST_VALUES]),
            more_values=len((column.values or ())[_MOST_VALUES:]),
            bounds=to_jsonable_python(column.bounds),
        )
        for table, read in plan.reads.items()
        for name, column in spec.tables[table].columns.items()
        if name in read and (column.values or column.bounds)
    ]


def released_label(
    plan: Plan, spec: ProjectSpec, account: Account, charge: Charge, meter: Meter, outcome: Outcome
) -> Label:
    label = planned_label(plan, spec, account, charge.claim, to_pay=False)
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
        "notes": [*outcome.notes, *_time_notes(account, charge.claim)],
        "declared": _declared(plan, spec),
    }
    return label.model_copy(update=changes)


def relabelled(stored: Release, plan: Plan, spec: ProjectSpec) -> Release:
    """A stored answer to this plan, with today's words for its codes. Its rows are the same, so they still fit."""
    labelled = labelled_columns(plan.reads, spec)
    return replace(stored, label=stored.label.model_copy(update={"labelled": labelled}))


def up_to_date(label: Label, account: Account) -> Label:
    """The label with today's total and budget, so that it never shows less than has been spent."""
    assert label.release is not None
    totals = _totals(account, account.charges[label.release - 1].claim, to_pay=False)
    return label.model_copy(
        update={**totals, "invariants": list(dict.fromkeys([*label.invariants, *account.invariants]))}
    )


def _totals(account: Account, claim: Claim, to_pay: bool) -> dict[str, Any]:
    """The risk is that of the whole person, whatever the unit's period."""
    balance = account.balance(*([claim] if to_pay else []))
    unit = _GRAPH_UNITS.get(account.relation, account.unit)
    risk = Risk.of(Guarantee.of(balance.person), unit, not account.seeded)
    if account.relation == "add-remove-edge" and risk.holds:
        sentence = f"{risk.sentence} Edge-level privacy does not hide a person's presence."
        risk = risk.model_copy(update={"sentence": sentence})
    if "split" in account.terms and risk.holds:
        risk = risk.model_copy(update={"sentence": f"{risk.sentence} {_SLIDING}"})
    if (claim.invariants or account.invariants) and risk.holds:
        sentence = (
            f"This project publishes exact totals, so an attacker who knows everything else can tell whether one "
            f"{account.unit} is in the data. What else is true of one is still protected, though less than the "
            "figures here say if there are other releases."
        )
        risk = risk.model_copy(
            update={"best_guess": 1, "record_guess": None, "true_positive_rate": 1, "sentence": sentence}
        )
    horizon = None
    read = [each.days for each in (claim, *(charge.claim for charge in account.charges)) if each.days]
    if account.period and read:
        horizon = Horizon(
            span=str(Days(min(days.first for days in read), max(days.last for days in read))),
            total=Guarantee.of(balance.person),
            release=Guarantee.of(balance.person_cost(claim)),
            cap=Guarantee.of(account.lifetime) if account.lifetime else None,
        )
    total, budget = Guarantee.of(balance.most()), Guarantee.of(account.budget)
    return {"total": total, "horizon": horizon, "budget": budget, "raises": _raises(account), "risk": risk}


def _neighbours(spec: ProjectSpec) -> str:
    unit = spec.unit
    if graph := spec.graph:
        text = (
            "One edge, added or removed: a pair of nodes, with all its repeated and reversed rows."
            if graph.unit == "edge"
            else "All the edges of one node, added or removed together. Swapping them for others counts as two changes."
        )
        text += " Self-loops, and edges with an end that is not on the node list, are left out."
    elif spec.row_unit:
        text = "One row, added or removed. Anyone with several rows is protected less."
    elif unit.period:
        text = (
            f"One {unit.name}'s rows of one {unit.period} ({unit.terms['timezone']} time) in all tables, added or "
            f"removed. Rows with no {unit.name} or no time are left out."
        )
    else:
        text = f"One {unit.name} with all its rows in all tables, added or removed. "
        text += f"Rows with no {unit.name} are left out."
    if unit.split:
        limits = ", ".join(f"{column} {threshold:,.12g}" for column, threshold in unit.split.items())
        text += (
            f" The figures here hold for one that is within every threshold ({limits}). One that is up to k times a "
            "threshold loses k squared times rho."
        )
    return text


def _accounting(account: Account, claim: Claim) -> str:
    text = f"Releases add up in {claim.cost.currency} and delta"
    if not (account.period and claim.days):
        return text + "."
    count = len(claim.days.numbers(account.period))
    rule = (
        "each with noise of its own, so their costs add"
        if claim.each
        else "together, so group privacy applies"
    )
    whole = (
        f" This one measures {count:,} {account.period}s {rule} for the whole person." if count > 1 else ""
    )
    return f"{text}, within each {account.period}.{whole}"


def _time_notes(account: Account, claim: Claim) -> list[str]:
    notes = []
    if claim.days and claim.days.last >= account.today:
        notes.append(f"{claim.days} had not ended. Reading it again with the later rows is a new charge.")
    if account.period and claim.days and not claim.each and len(claim.days.numbers(account.period)) > 1:
        notes.append(
            f"Each {account.unit} counts once for each {account.period}, "
            "in distinct counts and per-unit subqueries too."
        )
    if account.person_cost(claim).delta >= 1:
        notes.append(
            f"This release promises nothing for the whole person: over so many {account.period}s, its delta "
            "reaches 1. With --each, or with --delta 0, it would."
        )
    return notes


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


def _brief(cost: Loss) -> str:
    delta = f", delta {show(cost.delta, digits=3)}" if cost.delta else ""
    return f"{cost.currency} {show(cost.amount, digits=3)}{delta}"
