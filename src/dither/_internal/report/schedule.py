"""Declared releases as text, and their loss over the horizon as a plot."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dither._internal.advice.forecast import Forecast, Step
from dither._internal.pages.text import fields, grid, one_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WORDS = {
    "done": "Released earlier",
    "released": "Released now",
    "due": "Due now",
    "waiting": "Waiting for its data",
    "later": "Not due yet",
    "unapproved": "Not approved",
    "refused": "Refused",
    "failed": "Failed",
}


def steps_text(steps: Sequence[Step]) -> str:
    """Each release, with neighbouring periods that stand alike on one line, and the notes of the latest of those."""
    blocks = []
    for name in dict.fromkeys(step.release for step in steps):
        lines = []
        for status, run in groupby(
            (step for step in steps if step.release == name), lambda step: step.status
        ):
            first, *rest = run
            periods = f"{first.period} to {rest[-1].period} ({len(rest) + 1:,})" if rest else first.period
            detail = f"The next is due on {first.due}." if status == "later" else first.detail
            lines.append(f"{_WORDS[status]}: {periods}. {detail}")
            latest = rest[-1] if rest else first
            lines += [f"For {latest.period}: {line}" for line in (*latest.accuracy, *latest.notes)]
        blocks.append(f"{name}\n" + fields([("", lines)]).replace(" " * 13, ""))
    return "\n\n".join(blocks)


def outlook(forecast: Forecast) -> list[tuple[str, str]]:
    ends, limit = forecast.ends, forecast.lifetime or forecast.budget
    if ends:
        verdict = (
            f"It ends on {ends.due}, when {ends.release} for {ends.period} would be refused. {ends.detail}"
        )
    elif forecast.period and not forecast.lifetime:
        verdict = f"It renews each {forecast.period}, and no lifetime cap stops it."
    else:
        verdict = f"It lasts to the horizon, with {(limit.loss - forecast.total.loss).describe(down=True)} to spare."
    empty = (
        (" A delta of 1 promises nothing: set each = true, or declare the keys.")
        if (forecast.total.delta >= 1)
        else ""
    )
    return [
        ("Horizon", forecast.horizon),
        (
            "Whole person",
            f"Each {forecast.unit} will have lost {forecast.total}, if every release is made.{empty}",
        ),
        ("Budget", verdict),
    ]


def forecast_text(forecast: Forecast) -> str:
    rows = [[rhythm.name, f"{rhythm.releases:,}", f"{rhythm.error:,.2f}"] for rhythm in forecast.rhythms]
    lead = (
        f"For the same total loss, the typical error of a running count to which each {forecast.unit} adds 1 in all. "
        "Where one adds more, multiply by that."
    )
    parts = [
        steps_text(forecast.steps),
        fields([*outlook(forecast), ("Other rhythms", lead)]),
        grid(["published", "releases", "error"], rows, [False, True, True]),
        "Nothing has been spent on this preview.",
    ]
    return "\n\n".join(parts)


def forecast_plot(forecast: Forecast) -> "Figure":
    from dither._internal.pages.figures import COLOURS, drawing

    unit, currency = one_line(forecast.unit)[:40], forecast.budget.currency
    days = np.array([point.day for point in forecast.points], "datetime64[D]")
    lines = [([p.person for p in forecast.points], f"one {unit} overall", forecast.lifetime, "lifetime cap")]
    if forecast.period:
        one = f"one {unit} in one {forecast.period}"
        lines.append(([p.unit for p in forecast.points], one, forecast.budget, "budget"))
    else:
        lines[0] = (*lines[0][:2], forecast.budget, "budget")
    with drawing(8, 2 + 2 * len(lines)) as figure:
        panels = figure.subplots(len(lines), squeeze=False, sharex=True, height_ratios=[2, 1][: len(lines)])
        for axes, (losses, whose, limit, name) in zip(panels.flat, lines, strict=True):
            axes.step(days, losses, where="post", color=COLOURS[0], linewidth=2)
            if limit:
                axes.axhline(float(limit.loss.amount), color=COLOURS[5], linestyle="--", label=name)
            if forecast.ends:
                axes.axvline(
                    cast(float, forecast.ends.due),
                    color=COLOURS[1],
                    label=f"first refusal, {forecast.ends.due}",
                )
            axes.set(title=f"The loss of {whose}", ylabel=currency, ylim=(0, 1.1 * axes.get_ylim()[1]))
            if limit or forecast.ends:
                axes.legend(loc="lower right")
    return figure


TEXTS: dict[type, Callable[[Any], str]] = {Forecast: forecast_text}
