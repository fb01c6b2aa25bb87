"""The evaluation of a synthetic table or database, for the terminal and as a page. Both are written from its JSON."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from dither._internal.evaluate.attacks import TITLES
from dither._internal.evaluate.evaluation import Evaluation
from dither._internal.evaluate.linked.database import DatabaseEvaluation
from dither._internal.pages.html import render
from dither._internal.pages.text import counted, fields, grid
from dither._internal.spec import rough

Scores = Mapping[str, Any]

_MOST_FINDINGS, _MOST_NOTES, _MOST_ALIKE = 12, 3, 3  # at a terminal
_MEANINGS = {
    "fit": "No check found a fault.",
    "fit with care": "Tell those who use this copy what it gets wrong.",
    "not fit": "Do not publish this copy as it is.",
}
_DISTANCES = {"one_way": "single columns", "two_way": "pairs of columns", "three_way": "triples of columns"}
_FAMILY = {
    "children": "rows per parent ({parent})",
    "links": "links with the parent",
    "siblings": "siblings",
    "starts": "first {order}",
    "gaps": "gaps in {order}",
    "retention": "first to last {order}",
    "steps": "steps from row to row",
}
_DEALT = "For parents and histories, shuffled is the real rows dealt out at random, and whole parents are resampled."
_BASELINES = (
    "Shuffled is the real columns with every link between them cut. Resampled is a sample of the real table as "
    "large as the copy, which is about the best that a copy can do."
)


def _score_lines(scores: Scores) -> list[list[str]]:
    """A header, and a line for each score."""
    sides = scores["distances"], scores["baselines"]["shuffled"], scores["baselines"]["resampled"]
    lines = [["score", "copy", "shuffled", "resampled"]]
    for key, title in _DISTANCES.items():
        if sides[0][key] is not None:
            lines.append([f"distance of {title}", *(f"{side[key]:.3f}" for side in sides)])
    if learned := scores["prediction"]:
        accuracies = (f"{learned[key]:.1%}" for key in ("from_synthetic", "baseline", "from_real"))
        lines.append([f"accuracy in predicting {learned['target']}", *accuracies])
    return lines + [[f"distance of {title}", *figures] for title, *figures in _family_lines(scores["family"])]


def _family_lines(family: Scores | None) -> list[list[str]]:
    if not family:
        return []
    sides = family["distances"], family["baselines"]["shuffled"], family["baselines"]["resampled"]
    names = {"parent": family["parent"] or family["column"], "order": family["order"]}
    return [
        [title.format(**names), *(f"{side[key]:.3f}" for side in sides)]
        for key, title in _FAMILY.items()
        if key in family["distances"]
    ]


def _database_lines(scores: Scores) -> list[list[str]]:
    """A header, and each table's distances under its name."""
    lines = [["distance", "copy", "shuffled", "resampled"]]
    for name, table in scores["tables"].items():
        lines.append([f"{name}: {table['verdict']}", "", "", ""])
        own = [line for line in _score_lines(table) if line[0].startswith("distance of ")]
        lines += [[f"  {title.removeprefix('distance of ')}", *figures] for title, *figures in own]
    return lines


def _attack_lines(risk: Scores) -> list[list[str]]:
    lines = [["attack", "success", "control", "allowed", "risk (95% interval)"]]
    for each in risk["attacks"]:
        rates = ("" if each[key] is None else f"{each[key]:.1%}" for key in ("success", "control", "allowed"))
        low, high = each["interval"]
        found = f"{each['risk']:.1%} ({low:.1%} to {high:.1%})" if high else "below the control"
        lines.append([TITLES[each["attack"]].lower(), *rates, found])
    return lines if risk["guarantee"] else [line[:3] + line[4:] for line in lines]


def _about_attacks(risk: Scores) -> str:
    control = (
        "The control is the same attack on the held-out units."
        if risk["control"] == "held out"
        else "The control is the same attack with other units' real rows in place of the copy."
    )
    allowed = (
        f"Allowed is the most success under the guarantee of release {risk['release']} ({risk['guarantee']}), "
        "the table's latest copy."
        if risk["guarantee"]
        else "No guarantee is shown, as the table's latest copy in this project is missing or was seeded."
    )
    return (
        f"{control} Risk is the share of its failures that the copy turns into successes. {allowed} "
        "A low risk means only that these attacks failed."
    )


def _grid(lines: Sequence[Sequence[str]]) -> str:
    return grid(lines[0], lines[1:], [False] + [True] * (len(lines[0]) - 1))


def _listed(findings: Sequence[Scores], most: int, noun: str) -> list[tuple[str, str]]:
    """The first few of each check, so that one kind of fault does not crowd out the others."""
    seen = Counter[tuple[str, str]]()
    lines: list[tuple[str, str]] = []
    for finding in findings:
        seen[finding["level"], finding["check"]] += 1
        if len(lines) < most and (
            seen[finding["level"], finding["check"]] <= _MOST_ALIKE or len(findings) <= most
        ):
            lines.append((finding["level"], finding["message"]))
    if more := len(findings) - len(lines):
        lines.append(("", f"The report has {counted(more, f'more {noun}')}."))
    return lines


def _baselines(has_parents: object) -> str:
    return f"{_BASELINES} {_DEALT}" if has_parents else _BASELINES


def _database_parts(scores: Scores) -> list[str]:
    parts, about = (
        [_grid(_database_lines(scores))],
        [("Scores", f"A distance of 0 is best. {_baselines(True)}")],
    )
    for name, table in scores["tables"].items():
        if risk := table["risk"]:
            header, *lines = _attack_lines(risk)
            parts.append(_grid([[f"attack on {name}", *header[1:]], *lines]))
            about[1:] = [("Attacks", _about_attacks(risk))]
    return [*parts, fields(about)]


def evaluation_text(scores: Scores) -> str:
    parts = [f"Verdict: {scores['verdict']}. {_MEANINGS[scores['verdict']]}"]
    listed = _listed(scores["findings"], _MOST_FINDINGS, "finding") + _listed(
        scores["notes"], _MOST_NOTES, "note"
    )
    if listed:
        parts.append(fields(listed))
    if "tables" in scores:
        return "\n\n".join([*parts, *_database_parts(scores)])
    parts.append(_grid(_score_lines(scores)))
    if weights := scores["weights"]:
        sums = (
            "" if weights[side] is None else f"{rough(weights[side], 6):,.15g}"
            for side in ("real", "synthetic")
        )
        parts.append(_grid([["weights", "real", "synthetic"], [f"sum of {weights['column']}", *sums]]))
    about = [("Scores", f"A distance of 0 is best. {_baselines(scores['family'])}")]
    if risk := scores["risk"]:
        parts.append(_grid(_attack_lines(risk)))
        about.append(("Attacks", _about_attacks(risk)))
    return "\n\n".join([*parts, fields(about)])


def evaluation_html(evaluation: Evaluation) -> str:
    scores = asdict(evaluation)
    risk = scores["risk"]
    return render(
        "evaluation.html",
        e=evaluation,
        meaning=_MEANINGS[evaluation.verdict],
        baselines=_baselines(evaluation.family),
        scores=_score_lines(scores),
        attacks=risk and _attack_lines(risk),
        about_attacks=risk and _about_attacks(risk),
    )


def database_html(evaluation: DatabaseEvaluation) -> str:
    tables = asdict(evaluation)["tables"]
    risks = {name: table["risk"] for name, table in tables.items() if table["risk"]}
    return render(
        "database_evaluation.html",
        e=evaluation,
        meaning=_MEANINGS[evaluation.verdict],
        baselines=_baselines(True),
        scores={name: _score_lines(table) for name, table in tables.items()},
        attacks={name: _attack_lines(risk) for name, risk in risks.items()},
        about_attacks={name: _about_attacks(risk) for name, risk in risks.items()},
    )
