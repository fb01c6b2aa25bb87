"""A simulated collection's estimates beside the truth. Import this late: it needs Matplotlib."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from dither._internal.kinds.collect.trusted.simulation import Simulation
from dither._internal.kinds.collect.trusted.values import as_text
from dither._internal.pages.figures import COLOURS, drawing
from dither._internal.pages.text import short_line
from dither._internal.spec import show

_OWN, _MARK, _GREY, _TRUE = COLOURS[0], COLOURS[1], COLOURS[5], "#c9d3de"
_NAMED = 20
_DOTS = 20_000


def simulation_plot(simulation: Simulation, in_order: bool) -> Figure:
    """The values by name, which are the most frequent unless they are few and come `in_order`, and then all."""
    label, single = simulation.label, len(simulation.table) + len(simulation.missed) == 1
    assert label.collection
    with drawing(10, 2.4 if single else 5.2) as figure:
        figure.suptitle(
            f"{simulation.clients:,} simulated clients, {label.mechanisms[0].name}, epsilon "
            f"{show(label.collection.local_report.epsilon, digits=4)}\nNot private: this shows true figures",
            x=0.01,
            ha="left",
        )
        _named(figure.add_subplot(1, 2 - single, 1), simulation, in_order)
        if not single:
            _all(figure.add_subplot(1, 2, 2), simulation)
        for axes in figure.axes:
            axes.xaxis.set_major_locator(MaxNLocator(5))
            axes.xaxis.set_major_formatter(FuncFormatter(_tick))
        handles, names = figure.axes[0].get_legend_handles_labels()
        figure.legend(handles, names, loc="outside lower left", ncols=3)
    return figure


def _tick(value: float, _: object) -> str:
    return f"{value:,.10g}"


def _named(axes: Axes, simulation: Simulation, in_order: bool) -> None:
    table = simulation.table
    truth = np.append(simulation.truth, [count for _, count in simulation.missed])
    names = [*table["value"].tolist(), *(word for word, _ in simulation.missed)]
    few = truth.size <= _NAMED
    shown = np.arange(truth.size) if few and in_order else np.argsort(-truth, kind="stable")[:_NAMED]
    found = shown < len(table)
    best, low, high = (column.data[shown[found]] for column in table.columns[1:])
    axes.barh(np.arange(shown.size), truth[shown], color=_TRUE, label="truth")
    spread = np.maximum([best - low, high - best], 0)
    axes.errorbar(
        best,
        np.flatnonzero(found),
        xerr=spread,
        fmt="o",
        color=_OWN,
        markersize=4,
        label="estimate, 95% interval",
    )
    if not found.all():
        axes.plot(truth[shown[~found]], np.flatnonzero(~found), "x", color=_MARK, label="not estimated")
    texts = [short_line(as_text(names[i]), 26) or "(anything else)" for i in shown]
    axes.set_yticks(np.arange(shown.size), texts)
    axes.set(title="" if truth.size == 1 else "Each value" if few else f"The {_NAMED} most frequent values")
    axes.set(ylim=(shown.size - 0.4, -0.6), xlabel="" if truth.size == 1 else "Clients")
    axes.grid(False, axis="y")


def _all(axes: Axes, simulation: Simulation) -> None:
    truth, estimates = simulation.truth, simulation.table["estimate"].data
    shown = np.argsort(-truth)
    shown = np.union1d(shown[:_DOTS], shown[:: 1 + shown.size // _DOTS])
    axes.axline((0, 0), slope=1, color=_GREY, linestyle=":")
    many = shown.size > 100
    axes.plot(
        truth[shown], estimates[shown], "o", color=_OWN, markersize=3 if many else 5, alpha=0.5 if many else 1
    )
    axes.set(title=f"All {truth.size:,} estimates", xlabel="True count", ylabel="Estimated count")
    axes.yaxis.set_major_formatter(FuncFormatter(_tick))
