"""The ledger as JSON data and as text."""

import textwrap
from fractions import Fraction
from typing import Any

from dither.accounting import Loss, show
from dither.ledger import Account
from dither.release import Guarantee
from dither.report.text import fields, grid, one_line


def _spent(loss: Loss) -> dict[str, Any]:
    return Guarantee.of(loss).model_dump(mode="json")


def ledger_facts(account: Account) -> dict[str, Any]:
    left = account.left
    return {
        "format": 1,
        "unit": account.unit,
        "relation": account.relation,
        "budget": _spent(account.budget),
        "spent": _spent(account.spent),
        "left": {
            "currency": left.currency,
            "exact": [str(left.amount), str(left.delta)],
            left.currency: float(show(left.amount, down=True, digits=12)),
            "delta": float(show(left.delta, down=True, digits=12)),
        },
        "releases": [
            {
                "release": charge.release,
                "date": charge.time,
                "kind": charge.kind,
                "request": charge.request,
                "cost": _spent(charge.cost),
                "finished": charge.release in account.labels,
                "private": not charge.seeded,
            }
            for charge in account.charges
        ],
        "raises": [
            {"date": entry.time, "budget": _spent(entry.loss), "reason": entry.facts["reason"]}
            for entry in account.budgets[1:]
        ],
    }


def ledger_text(facts: dict[str, Any]) -> str:
    left = Loss(facts["left"]["currency"], *map(Fraction, facts["left"]["exact"]))
    summary = fields(
        [
            ("Unit", facts["unit"]),
            ("Budget", str(Guarantee(**facts["budget"]))),
            ("Spent", str(Guarantee(**facts["spent"]))),
            ("Left", left.describe(down=True)),
            (
                "Raised",
                [
                    f"{r['date'][:10]} to {Guarantee(**r['budget']).loss}: {r['reason']}"
                    for r in facts["raises"]
                ],
            ),
        ]
    )
    rows = []
    for release in facts["releases"]:
        cost = Guarantee(**release["cost"]).loss
        flags = "(unfinished) " * (not release["finished"]) + "(seeded, not private) " * (
            not release["private"]
        )
        request = flags + textwrap.shorten(one_line(release["request"]), 60, placeholder=" ...")
        rows.append(
            [
                str(release["release"]),
                release["date"][:10],
                show(cost.amount),
                show(cost.delta, digits=3),
                request,
            ]
        )
    header = ["release", "date", left.currency, "delta", "request"]
    return (
        f"{summary}\n\n{grid(header, rows, [True, False, True, True, False]) if rows else 'No releases yet.'}"
    )


def verification_text(found: dict[str, Any]) -> str:
    if found["problems"]:
        advice = "Restore the latest backup. If there is none, treat the budget as spent."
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
