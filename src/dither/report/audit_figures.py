"""Audits as plots and pages. This loads Matplotlib, so import it late."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from dither.accounting import max_true_positive_rate
from dither.audit.attacks import Demonstration
from dither.report import audit
from dither.report.figures import COLOURS, drawing
from dither.report.html import _render

if TYPE_CHECKING:
    from dither.audit.bounds import Bound

_PERCENT = FuncFormatter(lambda share, _: f"{100 * share:.4g}%")


def trade_off(bound: "Bound", warning: str | None = None) -> Figure:
    """The attack's errors against the fewest that the claim allows, and a close look at rare events."""
    claim, curve = bound.claim, bound.curve
    alarms, hits = np.array([[1, *curve.false_alarms, 0], [1, *curve.hits, 0]])
    order = np.lexsort((hits, alarms))
    alarms, hits = alarms[order], hits[order]
    least = min(alarms[alarms > 0].min() / 2, 0.01)
    rates = np.concatenate([[0], np.geomspace(least / 10, 1, 300)])
    allowed = np.array([max_true_positive_rate(claim.epsilon, claim.delta, rate) for rate in rates])
    with drawing(10, 5) as figure:
        whole, rare = figure.subplots(1, 2)
        views = (
            (whole, lambda x: x, lambda y: 1 - y, 0),
            (rare, lambda x: np.maximum(x, least), lambda y: np.maximum(y, least), 1),
        )
        for axes, across, up, beyond in views:
            axes.fill_between(
                rates, up(allowed), beyond, color=COLOURS[1], alpha=0.1, lw=0, label="Ruled out by the claim"
            )
            axes.plot(rates, up(rates), ":", color=COLOURS[5], label="Guessing")
            axes.plot(rates, up(allowed), color=COLOURS[1], lw=3, alpha=0.7, label=f"Claimed: {claim}")
            axes.plot(across(alarms), up(hits), color=COLOURS[0], clip_on=False, label="Measured")
            tested = across(curve.tested[0]), up(curve.tested[1])
            axes.plot(*tested, "o", color=COLOURS[0], clip_on=False, label="The event tested")
        whole.set(
            xlim=(0, 1), ylim=(0, 1), xlabel="False alarms", ylabel="Misses", title="The attacker's trade-off"
        )
        rare.set(
            xscale="log", yscale="log", xlim=(least, 1), ylim=(least, 1), ylabel="Hits", title="Rare events"
        )
        rare.set_xlabel("False alarms (none is drawn at the edge; few are noisy)")
        for axis in (whole.xaxis, whole.yaxis, rare.xaxis, rare.yaxis):
            axis.set_major_formatter(_PERCENT)
            axis.set_minor_formatter(NullFormatter())
        figure.legend(*whole.get_legend_handles_labels(), loc="outside lower center", ncols=5)
        figure.suptitle("\n".join(filter(None, [bound.verdict, warning])), x=0.01, ha="left")
    return figure


def attacks_html(shown: Demonstration) -> str:
    return _render("audit_attacks.html", shown=shown, words=audit)
