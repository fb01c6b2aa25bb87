"""Synthetic trips beside the real ones, as a page. Import this late: it needs Matplotlib."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from dither._internal.kinds.trajectory.partitions import Region
from dither._internal.kinds.trajectory.trusted.comparison import TripComparison
from dither._internal.pages.figures import REAL_AND_MADE, drawing, inline_svg, plain_log
from dither._internal.pages.html import render
from dither._internal.pages.text import one_line

_DRAWN, _NAMED, _LISTED = 1500, 25, 12
_MEANINGS = {
    "density": "The share of points that would have to move to another symbol, or cell of a 32 by 32 grid",
    "trips": "The same for each trip's start and end together, on a 6 by 6 grid for coordinates",
    "points": "The largest gap between the two shares of trips up to any number of points",
    "length": "The same, for the distance travelled",
    "diameter": "The same, for the distance between a trip's two furthest points",
    "range_queries": "The mean relative error in the share of trips that enter each of 200 random boxes",
    "transitions": "The share of pairs of consecutive symbols that would have to change",
    "patterns": "The share of the 100 commonest runs of 2 to 4 symbols, or cells of a 16 by 16 grid, that drop out",
    "pattern_support": "The relative error in the share of trips that have those runs",
    "next_location": "The accuracy lost in guessing what comes next, by learning from the synthetic trips",
}


def trips_html(comparison: TripComparison) -> str:
    scored = comparison.scored
    real, made = scored.supports
    patterns = [
        ([scored.alphabet[code] for code in pattern], real[pattern], made.get(pattern, 0))
        for pattern in list(real)[: (_LISTED if scored.alphabet else 0)]
    ]
    return render(
        "trips.html",
        e=comparison.scores,
        meanings=_MEANINGS,
        beside=inline_svg(_maps(comparison, scored.region) if scored.region else _symbols(comparison)),
        curves=inline_svg(_curves(comparison)),
        patterns=patterns,
    )


def _maps(comparison: TripComparison, region: Region) -> Figure:
    """As many trips on each side, so that their shades can be compared."""
    both = comparison.real, comparison.made
    count, (width, height) = min(_DRAWN, *(each.starts.size for each in both)), region.km
    shape = float(np.clip(height / width, 0.3, 1.5))
    with drawing(11, 1 + 5 * shape) as figure:
        for axes, each, style in zip(figure.subplots(1, 2, sharey=True), both, REAL_AND_MADE, strict=True):
            across = region.fractions(each.lon, each.lat)[0]
            points = np.column_stack([region.west + across * region.width, each.lat])
            trips = np.random.default_rng(0).permutation(each.starts.size)[:count]
            lines = [points[each.starts[trip] : each.ends[trip] + 1] for trip in trips]
            faint = float(np.clip(4 / np.sqrt(count), 0.1, 0.8))
            axes.add_collection(
                LineCollection(lines, color=style["color"], alpha=faint, linewidth=0.6, rasterized=True)
            )
            axes.plot(
                *points[each.starts[trips]].T, ".", color=style["color"], markersize=1.5, rasterized=True
            )
            spare = np.array([-0.05, 1.05])
            axes.set(xlim=region.west + spare * region.width, ylim=region.south + spare * region.height)
            axes.set(title=f"{style['label']}: {count:,} trips", xlabel="Longitude", box_aspect=shape)
            axes.ticklabel_format(useOffset=False)
            axes.locator_params(nbins=5)
        figure.axes[0].set_ylabel("Latitude")
    return figure


def _symbols(comparison: TripComparison) -> Figure:
    """The commonest symbols, and what follows each."""
    names = comparison.scored.alphabet[:-1][:_NAMED]
    count, titles = len(names), [one_line(name)[:14] for name in names]
    with drawing(11, 4.4) as figure:
        bars, *tables = figure.subplots(1, 3, sharey=True)
        for i, (tracks, style) in enumerate(
            zip((comparison.real, comparison.made), REAL_AND_MADE, strict=True)
        ):
            spelled = tracks.spelled(names, other=count)
            shares = np.bincount(spelled.code, minlength=count)[:count] / spelled.code.size
            bars.barh(np.arange(count) + 0.4 * i - 0.2, shares, 0.4, **style)
            _, before, following = spelled.events(count + 1, 1)
            moves = np.bincount(before[:, 0] * (count + 2) + following, minlength=(count + 2) ** 2).reshape(
                count + 2, -1
            )
            chances = (moves / np.maximum(moves.sum(axis=1, keepdims=True), 1))[:count, :count]
            tables[i].pcolormesh(
                *[np.arange(count + 1) - 0.5] * 2, np.sqrt(chances), vmin=0, vmax=1, cmap="BuGn"
            )
            tables[i].set(title=f"{style['label']}: what comes next")
            tables[i].set_xticks(range(count), titles, rotation=90, fontsize=8)
            tables[i].grid(False)
        bars.set_yticks(range(count), titles, fontsize=8)
        bars.set(title="Symbols", xlabel="Share of all", ylim=(count - 0.5, -0.5))
        bars.legend()
    return figure


def _curves(comparison: TripComparison) -> Figure:
    titles = ["Points", "Length, km", "Diameter, km"][: 3 if comparison.scored.region else 1]
    ranks = np.linspace(0.005, 0.995, 199)
    with drawing(11, 3) as figure:
        row = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
        for each, style in zip((comparison.real, comparison.made), REAL_AND_MADE, strict=True):
            for axes, values in zip(
                row, (each.sizes, each.geometry.length, each.geometry.diameter), strict=False
            ):
                axes.plot(np.maximum(np.quantile(values, ranks), 0.01), ranks, **style)
        for axes, title in zip(row, titles, strict=True):
            axes.set(title=title, ylim=(0, 1))
            plain_log(axes, "x")
        row[0].set_ylabel("Share of trips up to that")
        row[0].legend()
    return figure
