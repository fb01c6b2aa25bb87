"""Plots of risk, of error against cost, and of real deployments. Import this late: it needs Matplotlib."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from dither._internal.advice.explanation import Explanation
from dither._internal.advice.registry import Record, peers
from dither._internal.advice.tradeoff import TradeOff
from dither._internal.core.accounting import Attack
from dither._internal.core.release import Label
from dither._internal.errors import InputError
from dither._internal.pages.figures import COLOURS, drawing
from dither._internal.pages.text import short_line
from dither._internal.spec import percent, show

_OWN, _MARK, _GREY = COLOURS[0], COLOURS[1], COLOURS[5]
_MAX_PANELS = 12
_MAX_NAMES = 120


def _plain_ticks(axis: Axis, low: float, high: float) -> None:
    """On a logarithmic axis: 0.1, 1, 10, with 2 and 5 between them where there is room."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 400 else (1,)))
    axis.set_major_formatter(
        FuncFormatter(lambda value, _: f"{value:,.0f}" if 1 <= value < 1e9 else f"{value:.3g}")
    )
    axis.set_minor_formatter(NullFormatter())


def _curve(axes: Axes, attack: Attack, marked: float, log: bool) -> None:
    least = min(1e-4, marked / 10)
    rates = np.union1d(np.geomspace(least, 0.999999, 80), np.linspace(0.01, 0.99, 50))
    found = [attack.true_positive_rate(rate) for rate in rates]
    axes.fill_between(rates, rates, found, color=_OWN, alpha=0.15, linewidth=0)
    axes.plot(rates, found, color=_OWN, label="limit on any attack", clip_on=False)
    axes.plot(rates, rates, color=_GREY, linestyle=":", label="blind guess")
    point = attack.true_positive_rate(marked)
    axes.plot(
        marked, point, "o", color=_MARK, clip_on=False, label=f"{percent(point)} found at {percent(marked)}"
    )
    axes.set(xlabel="Wrongly flagged, of those not in the data", xlim=(least * log, 1), ylim=(least * log, 1))
    if log:
        axes.set(xscale="log", yscale="log")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.3g}%"))
        axis.set_minor_formatter(NullFormatter())


def explanation_plot(e: Explanation) -> Figure:
    with drawing(9, 4.4) as figure:
        whole, close = figure.subplots(1, 2)
        for axes, log in ((whole, False), (close, True)):
            _curve(axes, e._attack, e.risk.false_positive_rate, log)
        whole.set(ylabel="Found, of those in the data", title="The whole curve")
        figure.suptitle(f"Finding one unit, at a total of {e._guarantee}", x=0.01, ha="left")
        close.set(title="Close up, where false alarms are rare")
        whole.legend(loc="lower right")
    return figure


def tradeoff_plot(view: TradeOff) -> Figure:
    first = view.points[0]
    known = [name for name in first.margins if any(point.margins.get(name) for point in view.points)]
    columns = known[:_MAX_PANELS]
    panels = len(columns) + 1 + (first.groups_shown is not None)
    across = panels if panels <= 3 else 2 if panels == 4 else 3
    down = math.ceil(panels / across)
    amounts = [float(point.cost.loss.amount) for point in view.points]
    with drawing(4 * across, 3.1 * down + 0.4) as figure:
        figure.suptitle(f"Error against cost, from {view.source}", x=0.01, ha="left")

        def panel(title: str, values: Sequence[float | None], colour: str) -> Axes:
            axes = figure.add_subplot(down, across, len(figure.axes) + 1)
            heights = np.array(values, dtype=float)
            axes.plot(amounts, heights, color=colour)
            faces = [colour if point.allowed else "white" for point in view.points]
            axes.scatter(amounts, heights, facecolors=faces, edgecolors=colour, zorder=3)
            refused = " (hollow: would be refused)" if "white" in faces else ""
            axes.set(title=title, xscale="log", xlabel=first.cost.currency + refused)
            _plain_ticks(axes.xaxis, amounts[0], amounts[-1])
            return axes

        for name in columns:
            margins = [point.margins.get(name) or None for point in view.points]
            axes = panel(short_line(name, 30), margins, _OWN)
            axes.set(
                yscale="log",
                ylabel=textwrap.fill(f"95% of errors are within this {view.scales.get(name, '')}", 28),
            )
            _plain_ticks(axes.yaxis, min(filter(None, margins)), max(filter(None, margins)))
        shares = [("Attacker's best guess", [point.best_guess for point in view.points], _MARK, 0.48)]
        if first.groups_shown is not None:
            shares.insert(
                0, ("Groups shown", [point.groups_shown or 0 for point in view.points], _OWN, -0.04)
            )
        for title, values, colour, floor in shares:
            axes = panel(title, values, colour)
            axes.set(ylim=(floor, 1.03))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def peers_plot(label: Label) -> Figure:
    """Names stand beside their dots, so that the plot stays legible at the width of a phone."""
    rows = [(epsilon, short_line(f"{r.organization}: {r.name}", 58), _GREY) for r, epsilon in peers(label)]
    rows += [
        (label.total.epsilon, "All this project's releases so far", _OWN),
        (label.budget.epsilon, "This project's whole budget", _MARK),
    ]
    rows += [(label.guarantee.epsilon, "This release alone", _OWN)] if label.guarantee != label.total else []
    rows.sort(key=lambda row: row[0])
    low, high = max(rows[0][0], 1e-9) / 1.5, rows[-1][0] * 1.5
    with drawing(4.6, 0.29 * len(rows) + 0.6) as figure:
        axes = figure.subplots()
        for i, (epsilon, name, colour) in enumerate(rows):
            own = colour != _GREY
            axes.plot([low, epsilon], [i, i], color=colour, linewidth=2 if own else 0.8)
            axes.plot(epsilon, i, "o", color=colour, markersize=6 if own else 4)
            weight = "bold" if own else "normal"
            axes.text(
                low, i - 0.22, f"{show(epsilon, digits=3)}  {name}", color=colour, size=8.5, weight=weight
            )
        axes.set(xscale="log", xlim=(low, high), ylim=(len(rows) - 0.4, -0.9), yticks=[])
        span = f"for {label.unit.period}" if label.unit.period else "for all time"
        axes.set_xlabel(f"Epsilon for one unit, {span}; smaller is more private", size=9)
        axes.spines["left"].set_visible(False)
        axes.tick_params(labelsize=8)
        _plain_ticks(axes.xaxis, low, high)
    return figure


def registry_plot(records: Sequence[Record], by: str) -> Figure:
    """A dot for one release, joined to a diamond for the total where that is known and larger."""
    known = [(r, one.guarantee.epsilon) for r in records if (one := r.base) and one.guarantee.epsilon]
    if not known:
        raise InputError("None of those deployments has a known epsilon, so there is nothing to plot.")
    if by == "name" and len(known) > _MAX_NAMES:
        raise InputError(
            f"At most {_MAX_NAMES} deployments can be plotted by name. Filter them, or choose another --by."
        )
    groups: dict[str, list[tuple[Record, float]]] = defaultdict(list)
    for record, epsilon in sorted(known, key=lambda pair: (pair[0].span or "", pair[1])):
        value = getattr(record, {"unit": "covers", "name": "id"}.get(by, by))
        name = short_line(str(value or "unknown"), 45)
        groups[f"{name}, {record.span or 'span unknown'}"].append((record, epsilon))
    names = list(groups) if by == "name" else sorted(groups)
    colours = dict(zip(("central", "local", "shuffle", "federated"), COLOURS, strict=False))
    with drawing(8.5, min(30, 1.9 + 0.17 * len(names) + 0.07 * len(known))) as figure:
        axes, row, middles, ends = figure.subplots(), 0.0, [], []
        for name in names:
            middles.append(row + (len(groups[name]) + 1) / 2)
            for i, (record, base) in enumerate(groups[name], start=1):
                colour, total = colours.get(record.trust or "", _GREY), record.total
                ends += [base, total.guarantee.epsilon if total else base]
                axes.plot(ends[-2:], [row + i] * 2, color=colour, linewidth=0.8)
                axes.plot(
                    base,
                    row + i,
                    "o",
                    color=colour,
                    markersize=5,
                    markerfacecolor=colour if total else "white",
                )
                if ends[-1] > base:
                    axes.plot(ends[-1], row + i, "D", color=colour, markersize=5)
            row += len(groups[name]) + 2
            axes.axhline(row - 0.5, color="#d8dce3", linewidth=0.6)
        axes.set(xscale="log", xlabel="Epsilon; smaller is more private", ylim=(row - 0.5, -0.5))
        axes.set_yticks(middles, names)
        axes.set_title(f"{len(known)} of {len(records)} deployments have a known epsilon")
        axes.grid(False, axis="y")
        _plain_ticks(axes.xaxis, min(ends), max(ends))
        marks = [
            ("one release", "o", "black"),
            ("one release; total unknown or endless", "o", "white"),
            ("total", "D", "black"),
        ]
        keys = [
            Line2D([], [], color="black", marker=m, markerfacecolor=face, ls="", label=text)
            for text, m, face in marks
        ]
        for trust in dict.fromkeys(record.trust for record, _ in known):
            keys.append(
                Line2D(
                    [], [], color=colours.get(trust or "", _GREY), lw=4, label=trust or "trust model unknown"
                )
            )
        figure.legend(handles=keys, loc="outside lower center", ncols=3, fontsize=9)
    return figure
