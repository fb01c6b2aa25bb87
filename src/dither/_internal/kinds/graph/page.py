"""A synthetic graph beside the real one, as a page. Import this late: it needs Matplotlib."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dither._internal.kinds.graph.adjacency import Places
from dither._internal.kinds.graph.scores.structure import Structure
from dither._internal.kinds.graph.trusted.comparison import GraphComparison
from dither._internal.pages.figures import REAL_AND_MADE, drawing, inline_svg, plain_log
from dither._internal.pages.html import render

_BLOCKS = 40
_MEANINGS = {
    "degrees": "The largest gap between the two shares of nodes up to any degree",
    "node_degrees": "The error in each node's own degree, over the real degrees",
    "clustering": "The gap in the mean share of a node's neighbours that are linked",
    "transitivity": "The gap in the share of two-step paths that close",
    "triangles": "The relative error in their number",
    "assortativity": "The gap in how the degrees at an edge's ends correlate",
    "path_lengths": "The share of connected pairs whose distance would have to change",
    "modularity": "The gap in how clearly each graph falls into communities",
    "communities": "1 minus the adjusted mutual information of the two sets of communities",
    "homophily": "The gap in the share of edges between nodes that are alike",
    "classification": "The accuracy lost by learning from the synthetic graph",
}


def graph_html(comparison: GraphComparison) -> str:
    real, attribute = comparison.real, comparison.attribute
    return render(
        "graph.html",
        e=comparison.scores,
        meanings=_MEANINGS,
        curves=inline_svg(_curves(comparison)),
        communities=inline_svg(_mixing(comparison, real.communities, "Real community, from the largest")),
        mixing=attribute
        and inline_svg(_mixing(comparison, attribute.labels, f"{attribute.name}, from the largest")),
    )


def _curves(comparison: GraphComparison) -> Figure:
    with drawing(11, 3.4) as figure:
        degrees, clustering, paths = figure.subplots(1, 3)
        for each, style in zip((comparison.real, comparison.made), REAL_AND_MADE, strict=True):
            counts = np.bincount(each.graph.degrees)
            shown = np.flatnonzero(counts[1:]) + 1
            degrees.step(shown, np.cumsum(counts[::-1])[::-1][shown], **style)
            _clustering(clustering, each, style)
            reached = np.arange(1, np.flatnonzero(each.paths > 1e-3).max(initial=1) + 1)
            paths.plot(reached, each.paths[reached], marker=".", **style)
        degrees.set(title="Degrees", xlabel="Degree", ylabel="Nodes with at least that")
        clustering.set(title="Clustering", xlabel="Degree", ylabel="Mean coefficient", ylim=(0, 1))
        paths.set(title="Path lengths", xlabel="Steps", ylabel="Share of connected pairs", ylim=(0, None))
        plain_log(degrees, "xy")
        plain_log(clustering, "x")
        degrees.legend()
    return figure


def _clustering(axes: Axes, structure: Structure, style: dict[str, str]) -> None:
    several = structure.graph.degrees > 1
    degrees = structure.graph.degrees[several]
    _, band, sizes = np.unique(np.floor(2 * np.log2(degrees)), return_inverse=True, return_counts=True)
    means = (np.bincount(band, values) / sizes for values in (degrees, structure.graph.clustering()[several]))
    axes.plot(*means, marker=".", **style)  # type: ignore[arg-type]


def _mixing(comparison: GraphComparison, labels: Places, title: str) -> Figure:
    """Edges between the labels that have most edges. The others are left out."""
    volumes = np.bincount(labels, comparison.real.graph.degrees)
    count = min(max(int(np.count_nonzero(volumes)), 1), _BLOCKS)
    ranks = np.minimum(np.argsort(np.argsort(-volumes, kind="stable")), count)[labels]
    uppers = [
        each.graph.mixing(ranks, count + 1)[:count, :count] for each in (comparison.real, comparison.made)
    ]
    top = np.log10(max(*(upper.max() for upper in uppers), 10))
    with drawing(9, 4) as figure:
        for axes, upper, style in zip(figure.subplots(1, 2), uppers, REAL_AND_MADE, strict=True):
            edges = np.arange(count + 1) + 0.5
            shades = np.log10(np.maximum(upper, upper.T).clip(1))
            mesh = axes.pcolormesh(edges, edges, shades, vmin=0, vmax=top, cmap="BuGn")
            axes.set(title=style["label"], xlabel=title, aspect=1, ylim=(count + 0.5, 0.5))
            axes.locator_params(integer=True)
            axes.grid(False)
        powers = range(int(top) + 1)
        bar = figure.colorbar(mesh, ax=figure.axes, label="Edges", shrink=0.8)
        bar.set_ticks(powers, labels=[f"{10**power:,}" for power in powers])
    return figure
