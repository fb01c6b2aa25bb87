"""The methods under edge-level privacy. Each divides the charge between measurements, and returns a model.

`measurements` has the privacy argument.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np

from dither._internal.core.mechanisms import Meter
from dither._internal.kinds.graph.adjacency import Places
from dither._internal.kinds.graph.attribute import Attribute
from dither._internal.kinds.graph.kronecker import Kronecker, fit_kronecker
from dither._internal.kinds.graph.measurements import GraphMeasurer
from dither._internal.kinds.graph.shapes import Shape, Targets, fitted
from dither._internal.spec import round_down

AUTO, NODE_LEVEL = "auto", "bounded"

_CLASSES = 16
_ENOUGH_PULL = 25  # to tell five communities apart

WEIGHTS: dict[str, dict[str, int]] = {
    "communities": {
        "distribution": 6,
        "degrees": 26,
        "attribute": 8,
        "vote": 40,
        "mixing": 5,
        "clustering": 7,
        "triangles": 12,
        "assortativity": 4,
    },
    "attributes": {
        "distribution": 10,
        "degrees": 40,
        "attribute": 20,
        "clustering": 10,
        "triangles": 20,
        "assortativity": 10,
    },
    "dk-1": {"distribution": 25, "degrees": 75},
    "dk-2": {"distribution": 15, "degrees": 60, "mixing": 25},
    "kronecker": {"distribution": 60, "triangles": 40},
}
"""How each method divides its charge."""

Amounts = Mapping[str, Fraction]


def amounts(method: str, meter: Meter, attributed: bool, done: str = "") -> Amounts:
    """Of what the meter has left, for the steps that are still to come."""
    weights = WEIGHTS["communities" if method == AUTO else method]
    steps = [step for step in weights if step != done and (attributed or step != "attribute")]
    whole = sum(weights[step] for step in steps)
    return {step: round_down(meter.left.amount * weights[step] / whole) for step in steps}


def measured(
    method: str, measurer: GraphMeasurer, attribute: Attribute | None, seed: int
) -> tuple[str, Shape | Kronecker]:
    """The method and its model. `auto` spends on communities only if the noisy degrees say that they would show."""
    spend = amounts(method, measurer.meter, bool(attribute))
    descending = measurer.distribution(spend["distribution"])
    if method == AUTO:
        method = "communities" if measurer.pull(descending, spend["vote"]) >= _ENOUGH_PULL else "attributes"
        spend = amounts(method, measurer.meter, bool(attribute), done="distribution")
    return method, METHODS[method](measurer, descending, spend, attribute, seed)


def _dk1(
    measurer: GraphMeasurer, descending: Places, spend: Amounts, attribute: Attribute | None, seed: int
) -> Shape:
    return Shape(measurer.degrees(descending, spend["degrees"])[0])


def _dk2(
    measurer: GraphMeasurer, descending: Places, spend: Amounts, attribute: Attribute | None, seed: int
) -> Shape:
    """Classes come from noisy degrees, so an edge moves one count. With true degrees it would move up to 4n - 7."""
    shape = _dk1(measurer, descending, spend, attribute, seed)
    classes = _degree_classes(shape.degrees)
    return replace(
        shape, groups=measurer.mixing(classes, shape.degrees, spend["mixing"], "classes of degree")
    )


def _degree_classes(degrees: Places) -> Places:
    """Each has about as many edge ends."""
    ends = np.bincount(degrees, degrees)
    classes = ((np.cumsum(ends) - ends / 2) * _CLASSES // max(ends.sum(), 1))[degrees]
    return np.unique(classes, return_inverse=True)[1]


def _clustered(
    measurer: GraphMeasurer, descending: Places, spend: Amounts, attribute: Attribute | None, seed: int
) -> Shape:
    degrees, own = measurer.degrees(descending, spend["degrees"])
    shape = Shape(degrees)
    if attribute:
        mixing = measurer.mixing(attribute.labels, degrees, spend["attribute"], f"values of {attribute.name}")
        shape = replace(shape, attribute=mixing)
    if "vote" in spend:
        labels = measurer.communities(degrees, spend["vote"])
        shape = replace(shape, groups=measurer.mixing(labels, degrees, spend["mixing"], "communities"))
    wanted = Targets(
        measurer.clustering(spend["clustering"]),
        measurer.triangles(degrees, spend["triangles"]),
        measurer.assortativity(degrees, own, spend["assortativity"]),
    )
    return fitted(shape, wanted, seed)


def _kronecker(
    measurer: GraphMeasurer, descending: Places, spend: Amounts, attribute: Attribute | None, seed: int
) -> Kronecker:
    return fit_kronecker(descending, measurer.triangles(descending, spend["triangles"]))


METHODS: dict[str, Callable[[GraphMeasurer, Places, Amounts, Attribute | None, int], Shape | Kronecker]] = {
    "communities": _clustered,
    "attributes": _clustered,
    "dk-1": _dk1,
    "dk-2": _dk2,
    "kronecker": _kronecker,
}


KEEPS = {
    "communities": "each node's degree, communities, triangles and how degrees mix",
    "attributes": "each node's degree, triangles and how degrees mix",
    "dk-1": "each node's degree",
    "dk-2": "each node's degree and the edges between classes of degree",
    "kronecker": "the number of edges, and roughly those of stars and triangles",
    NODE_LEVEL: "the distribution of degrees up to a cap",
}


def about(method: str, attribute: Attribute | None) -> str:
    """For the label."""
    if method == AUTO:
        return "The method is communities, or attributes if the noisy degrees are too low for communities to show."
    mixing = f", and mixing by {attribute.name}" if attribute else ""
    return (
        f"The method is {method}. It keeps {KEEPS[method]}{mixing}. "
        "Its edges are made up: two nodes that are linked here need not be linked in the real graph."
    )
