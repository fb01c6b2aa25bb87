"""Audits as text and JSON data."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from dither._internal.audit.attacks import Attempt, Demonstration
from dither._internal.audit.hostile import Replay
from dither._internal.pages.text import fields, grid

if TYPE_CHECKING:
    from dither._internal.audit.bounds import Bound

HOW_TO_READ = (
    "Each attack is tried on real people twice: with the person in the data, and with them left out. If it "
    "succeeds as often either way, it has learned nothing about that person. The gap is the leak."
)
_REPLAY_LIMITS = (
    "A replay checks these neighbours and the steps that this run's noise led to. It trusts the mechanisms "
    "themselves, and finding nothing is no proof."
)


def bound_text(bound: "Bound") -> str:
    text = fields([("Result", bound.verdict), ("Evidence", bound.evidence), ("Limits", bound.reach)])
    return f"{text}\n\n{bound.warning}" if bound.warning else text


def replay_text(replay: Replay) -> str:
    rows = [
        [
            name,
            str(one.steps),
            _share(one.moved),
            ", ".join(dict.fromkeys(f.kind for f in one.findings)) or "none",
        ]
        for name, one in replay.neighbours.items()
    ]
    header = ["Neighbour (one unit's difference)", "Steps", "Sensitivity used", "Faults"]
    first: dict[str, str] = {}
    for name, one in replay.neighbours.items():
        for finding in one.findings:
            first.setdefault(finding.message, f"{finding.message} ({name})")
    return "\n\n".join(
        [
            fields([("Result", replay.verdict), ("Plan", replay.request)]),
            grid(header, rows, [False, True, True, False]),
            fields([("Faults", list(first.values())), ("Limits", _REPLAY_LIMITS)]),
            replay.warning,
        ]
    )


def _share(moved: float) -> str:
    return f"{moved:.0%}" if moved < 100 else "over 100 times"


def attacks_text(shown: Demonstration) -> str:
    parts = [fields([("Table", setting(shown)), ("How to read", HOW_TO_READ)])]
    for attack in shown.attacks:
        rows = [
            [
                one.publisher,
                *(f"{share:.0%}" for share in (one.present / one.targets, one.absent / one.targets)),
                gap_text(one),
            ]
            for one in attack.attempts
        ]
        header = [
            f"Of {attack.attempts[0].targets:,} targets, flagged",
            "In the data",
            "Left out",
            "Gap, in points",
        ]
        parts += [fields([(attack.name, attack.story)]), grid(header, rows, [False, True, True, False])]
    return "\n\n".join([*parts, fields([("In short", lessons(shown))]), shown.warning])


def setting(shown: Demonstration) -> str:
    return (
        f"{shown.people:,} units of {shown.table}, one row for each. Knowing {', '.join(shown.known)} singles out "
        f"{shown.unique:,} of them. The secret is {shown.secret}, and every target has it."
    )


def lessons(shown: Demonstration) -> list[str]:
    certain = (
        f" In the k-anonymous rows, {shown.exposed:,} people are in groups where everyone has {shown.secret}, so "
        "whoever knows that they are in the table learns it for certain."
    )
    return [
        f"Each attempt on Dither faced a release at {shown.cost}. At that cost, no attack of any kind can "
        f"average a gap above {math.ceil(100 * shown.most_gap)} points. A smaller cost narrows it.",
        "Thresholds and k-anonymity make no such promise: where one attack fails on them, another may work."
        + (certain if shown.exposed else ""),
        "The ± is roughly how far chance can move a gap (95%). More targets narrow it.",
    ]


def gap_text(attempt: Attempt) -> str:
    variance = sum(n * (attempt.targets - n) for n in (attempt.present, attempt.absent)) / attempt.targets**3
    return f"{round(100 * attempt.gap)}" + (f" ± {math.ceil(196 * math.sqrt(variance))}" if variance else "")


def facts(result: "Bound | Replay") -> dict[str, Any]:
    data = {"violated": result.violated, "verdict": result.verdict, **asdict(result)}
    for one in data.get("neighbours", {}).values():
        one["moved"] = min(one["moved"], 1e308)  # JSON has no infinity
    return data
