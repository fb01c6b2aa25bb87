"""Audits as plots and pages. This loads Matplotlib, so import it late."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from dither._internal.audit.attacks import Demonstration
from dither._internal.core.accounting import max_true_positive_rate
from dither._internal.pages.figures import COLOURS, drawing
from dither._internal.pages.html import render
from dither._internal.report import audit

if TYPE_CHECKING:
    from dither._internal.audit.bounds import Bound

_PERCENT = FuncFormatter(lambda share, _: f"{100 * share:.4g}%")


def trade_off(bound: "Bound") -> Figure:
    """The attack's errors against the fewest that the claim allows, and a close look at rare events."""
    claim, curve = bound.claim, bound.curve
    alarms, hits = np.array([[1, *curve.false_alarms, 0], [1, *curve.hits, 0]])
    order = np.lexsort((hits, alarms))
    alarms, hits = alarms[order], hits[order]
    least = min(alarms[alarms > 0].min() / 2, 0.001)
    rates = np.geomspace(least, 1, 300)
    allowed = np.array([max_true_positive_rate(claim.epsilon, claim.delta, rate) for rate in rates])
    with drawing(10, 5) as figure:
        whole, rare = figure.subplots(1, 2)
        for axes, misses in ((whole, True), (rare, False)):

            def line(across: Any, up: Any, misses: bool = misses) -> tuple[Any, Any]:
                return (across, 1 - up) if misses else (np.maximum(across, least), np.maximum(up, least))

            limit = line(rates, allowed)
            axes.fill_between(
                *limit, float(not misses), color=COLOURS[1], alpha=0.1, lw=0, label="Ruled out by the claim"
            )
            axes.plot(*line(rates, rates), ":", color=COLOURS[5], label="Guessing")
            axes.plot(*limit, color=COLOURS[1], lw=3, alpha=0.7, label=f"Claimed: {claim}")
            seen = slice(0 if misses else 1, None)  # a log scale has no origin
            axes.plot(
                *line(alarms[seen], hits[seen]), color=COLOURS[0], clip_on=False, zorder=3, label="Measured"
            )
            axes.plot(
                *line(*curve.tested), "o", color=COLOURS[0], clip_on=False, zorder=3, label="The event tested"
            )
        whole.set(
            xlim=(0, 1), ylim=(0, 1), xlabel="False alarms", ylabel="Misses", title="The attacker's trade-off"
        )
        rare.set(
            xscale="log", yscale="log", xlim=(least, 1), ylim=(least, 1), ylabel="Hits", title="Rare events"
        )
        rare.set_xlabel("False alarms (zero is drawn at the edge)")
        for axis in (whole.xaxis, whole.yaxis, rare.xaxis, rare.yaxis):
            axis.set_major_formatter(_PERCENT)
            axis.set_minor_formatter(NullFormatter())
        figure.legend(*whole.get_legend_handles_labels(), loc="outside lower center", ncols=5)
        figure.suptitle("\n".join(filter(None, [bound.verdict, bound.warning])), x=0.01, ha="left", size=11)
    return figure


def attacks_html(shown: Demonstration) -> str:
    return render("audit_attacks.html", shown=shown, words=audit)
