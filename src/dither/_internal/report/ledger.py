"""The ledger as JSON data and as text."""

import textwrap
from datetime import timedelta
from fractions import Fraction
from itertools import groupby
from typing import Any

from dither._internal.core.ledger import Account, Balance, Charge
from dither._internal.core.release import Guarantee
from dither._internal.files import printable
from dither._internal.pages.text import fields, grid, one_line
from dither._internal.spec import Days, Loss, show

_RUNS = 12  # of periods, the latest of which are listed


def _spent(loss: Loss) -> dict[str, Any]:
    return Guarantee.of(loss).model_dump(mode="json")


def left_facts(loss: Loss) -> dict[str, Any]:
    """Rounded down. An allowance that was lowered can be overdrawn, which leaves nothing."""
    amount, delta = max(loss.amount, Fraction(0)), max(loss.delta, Fraction(0))
    return {
        "currency": loss.currency,
        "exact": [str(amount), str(delta)],
        loss.currency: float(show(amount, down=True, digits=12)),
        "delta": float(show(delta, down=True, digits=12)),
    }


def loss_of(facts: dict[str, Any]) -> Loss:
    return Loss(facts["currency"], *map(Fraction, facts["exact"]))


def charge_facts(account: Account, charge: Charge) -> dict[str, Any]:
    return {
        "release": charge.release,
        "date": charge.time,
        "kind": charge.kind,
        "request": charge.request,
        "cost": _spent(charge.cost),
        "person": _spent(charge.person),
        "covers": str(charge.claim.days) if charge.claim.days else None,
        "declared": charge.claim.occurrence,
        "analyst": charge.claim.analyst,
        "finished": charge.release in account.labels,
        "stopped": charge.release in account.stopped,
        "private": not charge.seeded,
    }


def analyst_facts(account: Account, name: str) -> dict[str, Any]:
    analyst, spent, today = account.analysts[name], account.allowance(name).most(), account.today
    return {
        "name": name,
        "status": "active" if analyst.admitted(today) else "expired" if analyst.digest else "revoked",
        "until": analyst.until and str(analyst.until),
        "allowance": _spent(analyst.allowance),
        "renews": str((today.replace(day=1) + timedelta(31)).replace(day=1)) if analyst.monthly else None,
        "spent": _spent(spent),
        "left": left_facts(analyst.allowance - spent),
        "stops": analyst.stops,
    }


def analysts_text(analysts: list[dict[str, Any]]) -> str:
    if not analysts:
        return "No tokens yet. Issue one with `dither token add NAME --epsilon E`."
    rows = [
        [
            each["name"],
            each["status"]
            + (f" until {each['until']}" if each["until"] and each["status"] == "active" else ""),
            *(
                show(loss_of(each[part]).amount, down=part == "left")
                for part in ("allowance", "spent", "left")
            ),
            each["renews"] or "never",
            str(each["stops"]),
        ]
        for each in analysts
    ]
    header = ["analyst", "token", analysts[0]["left"]["currency"], "spent", "left", "renews", "stopped"]
    return grid(header, rows, [False, False, True, True, True, False, True])


def ledger_facts(account: Account) -> dict[str, Any]:
    left, balance, reserved = account.left, account.balance(), account.reserved()
    return {
        "format": 1,
        "unit": account.unit,
        "relation": account.relation,
        "period": account.period,
        "timezone": account.terms.get("timezone"),
        "split": account.terms.get("split"),
        "budget": _spent(account.budget),
        "spent": _spent(account.spent),
        "left": left_facts(left),
        "person": _spent(balance.person),
        "lifetime": _spent(account.lifetime) if account.lifetime else None,
        "periods": _periods(balance),
        "approvals": [
            {
                "release": name,
                "by": approval.by,
                "reason": approval.reason,
                "until": str(approval.until),
                "withdrawn": approval.digest is None,
                "reserved_periods": len(reserved.get(name, ())),
                "reserved": _spent(sum(map(balance.person_cost, reserved.get(name, ())), left - left)),
            }
            for name, approval in account.approvals.items()
        ],
        "analysts": [analyst_facts(account, name) for name in account.analysts],
        "releases": [charge_facts(account, charge) for charge in account.charges],
        "raises": [
            {"date": entry.time, "budget": _spent(entry.loss), "reason": entry.facts["reason"]}
            for entry in account.budgets[1:]
        ],
        "recoveries": [
            {"date": entry.time, "releases": entry.facts["releases"], "reason": entry.facts["reason"]}
            for entry in account.recoveries
        ],
    }


def _recovery_text(recovery: dict[str, Any]) -> str:
    numbers = ", ".join(map(str, recovery["releases"]))
    return f"{recovery['date'][:10]}{f', with releases {numbers}' if numbers else ''}: {recovery['reason']}"


def _periods(balance: Balance) -> list[dict[str, Any]]:
    """What each period has cost, with runs of equal ones joined."""
    if not (period := balance.period):
        return []
    runs = groupby(
        enumerate(sorted(balance.periods)), lambda pair: (pair[1] - pair[0], balance.periods[pair[1]])
    )
    found = []
    for (_, loss), run in runs:
        numbers = [number for _, number in run]
        days = Days(Days.of(numbers[0], period).first, Days.of(numbers[-1], period).last)
        found.append({"covers": str(days), "spent": _spent(loss)})
    return found


def promise_text(facts: dict[str, Any]) -> str:
    unit, within = facts["unit"], f"within a budget of {Guarantee(**facts['budget'])}."
    if facts["relation"] == "add-remove-edge":
        return f"Each edge is protected, {within} That does not hide a person's presence."
    if facts["relation"] == "add-remove-node-edges":
        return printable(f"All the edges of each {unit} are protected, {within} The node list is public.")
    if facts["split"]:
        return printable(
            f"Each {unit} under the thresholds is protected, {within} Larger ones are protected less."
        )
    if facts["period"]:
        span = f"for one {facts['period']} at a time ({facts['timezone']})"
        return printable(f"Each {unit} is protected {span}, {within}\n{_cap(facts)}")
    return printable(f"Each {unit} is protected, {within}")


def _cap(facts: dict[str, Any]) -> str:
    if facts["lifetime"]:
        return f"Overall, each {facts['unit']} may lose at most {Guarantee(**facts['lifetime']).loss}."
    return (
        f"There is no lifetime cap: each {facts['unit']}'s overall loss grows with every {facts['period']}."
    )


def approval_text(approval: dict[str, Any]) -> str:
    who = f" by {approval['by']}" if approval["by"] else ""
    if approval["withdrawn"]:
        return f"{approval['release']} was withdrawn{who}: {approval['reason']}"
    held = f"{approval['reserved_periods']:,} releases are reserved, {Guarantee(**approval['reserved']).loss} in all"
    return f"{approval['release']}{who}, until {approval['until']}; {held}: {approval['reason']}"


class LedgerFacts(dict[str, Any]):
    """What `ledger_facts` gives, which at a prompt looks as `dither ledger` does."""

    def __repr__(self) -> str:
        return ledger_text(self)


def ledger_text(facts: dict[str, Any]) -> str:
    left, period = loss_of(facts["left"]), facts["period"]
    thresholds = ", ".join(f"{column} {most:,.12g}" for column, most in (facts["split"] or {}).items())
    if period:
        runs = [f"{run['covers']}: {Guarantee(**run['spent']).loss}" for run in facts["periods"]]
        spending: list[tuple[str, Any]] = [
            ("Spent", [*(["..."] if len(runs) > _RUNS else []), *runs[-_RUNS:]] or "Nothing"),
            ("Whole person", f"{Guarantee(**facts['person'])} so far. {_cap(facts)}"),
        ]
    else:
        spending = [("Spent", str(Guarantee(**facts["spent"]))), ("Left", left.describe(down=True))]
    summary = fields(
        [
            (
                "Unit",
                facts["unit"] + (f", for one {period} at a time ({facts['timezone']})" if period else ""),
            ),
            (
                "Thresholds",
                thresholds and f"{thresholds}. One that is k times over loses k squared times rho.",
            ),
            ("Budget", str(Guarantee(**facts["budget"])) + (f" for each {period}" if period else "")),
            *spending,
            ("Approved", [approval_text(approval) for approval in facts["approvals"]]),
            (
                "Raised",
                [
                    f"{r['date'][:10]} to {Guarantee(**r['budget']).loss}: {r['reason']}"
                    for r in facts["raises"]
                ],
            ),
            ("Recovered", [_recovery_text(each) for each in facts["recoveries"]]),
        ]
    )
    header = ["release", "date", left.currency, "delta", "request"]
    rows = list(map(_release_row, facts["releases"]))
    return (
        f"{summary}\n\n{grid(header, rows, [True, False, True, True, False]) if rows else 'No releases yet.'}"
    )


def _release_row(release: dict[str, Any]) -> list[str]:
    cost, period = Guarantee(**release["cost"]).loss, release["declared"] or release["covers"]
    flags = [
        ("(unfinished)", not release["finished"]),
        ("(seeded, not private)", not release["private"]),
        (f"[{period}]", period),
        (f"({release['analyst']})", release["analyst"]),
    ]
    request = textwrap.shorten(one_line(release["request"]), 60, placeholder=" ...")
    described = " ".join([*(flag for flag, holds in flags if holds), request])
    return [
        str(release["release"]),
        release["date"][:10],
        show(cost.amount),
        show(cost.delta, digits=3),
        described,
    ]


def verification_text(found: dict[str, Any]) -> str:
    if found["problems"]:
        advice = "Restore the latest backup, and run `dither ledger recover` if it is not the latest ledger."
        return fields(
            [
                ("Problems", [f"{text[0].upper()}{text[1:].rstrip('.')}." for text in found["problems"]]),
                ("Next", advice),
            ]
        )
    seen = (
        "The head that you gave is still there."
        if found["anchored"]
        else "Note it elsewhere, and give it as --head next time."
    )
    return fields(
        [
            ("Ledger", f"No edited or removed entry was found among {found['entries']:,}."),
            ("Head", [found["head"], seen]),
            ("Cannot detect", found["cannot_detect"]),
        ]
    )
