"""Explanations, reviews and trade-offs as text."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from dither._internal.advice.explanation import Explanation, Method
from dither._internal.advice.review import Review
from dither._internal.advice.totals import method_name
from dither._internal.advice.tradeoff import Point, TradeOff
from dither._internal.pages.text import fields, grid
from dither._internal.spec import percent, rough, show

_EQUIVALENTS = {
    "implies_rho": "It implies zCDP at rho {}.",
    "met_by_rho": "zCDP at rho {} is enough to meet it (Canonne-Kamath-Steinke).",
    "laplace_scale": "One count would need Laplace noise of scale {}.",
    "gaussian_sigma": "One count would need continuous Gaussian noise with a standard deviation of {}.",
}


def method_text(method: Method, releases: int) -> str:
    name = method_name(method.composition, method.conversion, releases)
    return f"{method._guarantee} ({name}{f'; only if {method.assumes}' if method.assumes else ''})"


def _at_most(chance: float) -> str:
    return f"at most {percent(chance)}" if chance <= 0.999 else "up to 100%"


def _meaning(e: Explanation) -> list[tuple[str, str]]:
    risk, response = e.risk, e.randomized_response
    bounded = risk.belief_exception and risk.belief_after <= 0.999
    missed = f", except in 1 of {1 / risk.belief_exception:,.0f} outcomes" if bounded else ""
    answer = "a yes/no question" if response.choices == 2 else f"a question with {response.choices:,} answers"
    belief = _at_most(risk.belief_after).removeprefix("up to ")
    truth = percent(response.truth) if response.truth <= 0.999 else "over 99.9%"
    return [
        (
            "Guessing",
            f"From 50:50, the attacker guesses right {_at_most(risk.best_guess)} of the time.",
        ),
        (
            "Detecting",
            f"A test that wrongly flags {percent(risk.false_positive_rate)} of those who are not in the data finds "
            f"{_at_most(risk.true_positive_rate)} of those who are.",
        ),
        (
            "Belief",
            f"A suspicion of {percent(risk.belief_before)} can rise to {belief}{missed}.",
        ),
        (
            "Like a survey",
            f"Randomized response at this epsilon answers {answer} truthfully {truth} of the time.",
        ),
    ]


def explanation_text(e: Explanation) -> str:
    computed = e.releases > 1 or e.conversion or e.composition != "plain"
    rows: list[tuple[str, str | list[str]]] = []
    if allowed := e.allowance:
        in_rho = f", or --rho {show(allowed.rho)}" if allowed.rho else ""
        each = " on each release" if e.releases > 1 else " in all"
        advice = f"To stay within that risk, spend at most --epsilon {show(allowed.epsilon)}{in_rho}{each}."
        if allowed.record_epsilon and allowed.record_epsilon < allowed.epsilon:
            advice += (
                " That is for whether someone is in the data. To hold the same risk for what is in a known "
                f"person's record, spend at most --epsilon {show(allowed.record_epsilon)}."
            )
        rows.append(("Budget", advice))
    others = [m for m in e.methods if (m.composition, m.conversion) != (e.composition, e.conversion)]
    rows += [(step.name, step.description) for step in e.steps]
    rows += [
        ("Total", [method_text(e, e.releases) if computed else str(e._guarantee), e.verdict]),
        ("Other methods", [method_text(method, e.releases) for method in others]),
    ]
    terms = [
        _EQUIVALENTS[key].format(show(value, down=key == "met_by_rho", digits=4))
        for key, value in e.equivalents.items()
    ]
    sections = [
        fields(rows),
        f"Against an attacker who knows everything else, and asks {_question(e)}:\n" + fields(_meaning(e)),
        _record_text(e),
        fields([("One release", terms)]),
    ]
    return "\n\n".join(filter(None, sections))


def _record_text(e: Explanation) -> str:
    if any(step.name == "Shuffled" for step in e.steps):
        return ""
    guess = f"From 50:50, the attacker guesses right {_at_most(e.risk.record_guess)} of the time."
    asks = "Against one who knows that they are, and asks what is in their record, such as a yes/no answer:"
    return f"{asks}\n{fields([('Guessing', guess)])}"


def _question(e: Explanation) -> str:
    steps = {step.name for step in e.steps}
    who = "one group" if "Group" in steps else "one unit"
    return f"which of two reports {who} sent" if "Shuffled" in steps else f"whether {who} is in the data"


def review_text(review: Review) -> str:
    sections = [fields([("Reviewed", review.subject), ("Total", review.summary), ("Risk", review.risk)])]
    for found in review.findings:
        body = fields([("  Why", found.reason), ("  Fix", found.fix), ("  Remedies", found.remedies)])
        sections.append(f"{found.severity.upper()}  {found.id}\n{body}")
    counts = Counter(found.severity for found in review.findings)
    tally = ", ".join(f"{n} {name}{'s' if n > 1 and name != 'serious' else ''}" for name, n in counts.items())
    sections.append(
        f"Findings: {tally}." if tally else "No findings. That covers what is declared, not the code."
    )
    if review.steward_only:
        sections[-1] += (
            "\nSteward only, not private: this review read the raw data. With --no-data it does not."
        )
    return "\n\n".join(sections)


def _error(point: Point, column: str) -> str:
    margin, share = point.margins.get(column), point.relative.get(column)
    if margin is None:
        return "-"
    return f"±{rough(margin, 3):,.12g}" + (f" ({rough(100 * share):g}%)" if share is not None else "")


def tradeoff_text(view: TradeOff) -> str:
    first = view.points[0]
    columns, grouped = list(first.margins), first.groups_shown is not None
    header = [
        first.cost.currency,
        *(name + (" (see notes)" if name in view.scales else "") for name in columns),
        *(["groups shown"] if grouped else []),
        "best guess",
        "of a record",
        "",
    ]
    rows = [
        [
            show(point.cost.loss.amount),
            *(_error(point, column) for column in columns),
            *([f"{point.groups_shown or 0:.0%}"] if grouped else []),
            percent(point.best_guess),
            percent(point.record_guess),
            "" if point.allowed else "would be refused",
        ]
        for point in view.points
    ]
    legend = [
        "95% of errors are within the ± shown."
        + (" In brackets is a typical error as a share of the value." if first.relative else ""),
        "Best guess is how often an attacker, from 50:50, could tell whether one unit is in the data, after this "
        "release and all earlier ones. Beside it is the same for what is in a known unit's record.",
    ]
    table = grid(header, rows, [True] * (len(header) - 1) + [False])
    return f"{table}\n\n" + fields(
        [("Based on", f"{view.source}. Nothing was spent."), ("Notes", legend + view.notes)]
    )


TEXTS: dict[type, Callable[[Any], str]] = {
    Explanation: explanation_text,
    Review: review_text,
    TradeOff: tradeoff_text,
}
