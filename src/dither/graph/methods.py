"""The methods under edge-level privacy. Each divides the charge between measurements, and returns a model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np

from dither.graph.attribute import Attribute
from dither.graph.kronecker import Kronecker, fit_kronecker
from dither.graph.measuring import Survey
from dither.graph.shapes import Shape, Targets, fitted
from dither.mechanisms import Meter
from dither.relational.adjacency import Places

_CLASSES = 16

WEIGHTS: dict[str, dict[str, float]] = {
    "communities": {
        "distribution": 5,
        "degrees": 20,
        "attribute": 8,
        "vote": 50,
        "mixing": 6,
        "clustering": 6,
        "triangles": 9,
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


def amounts(method: str, meter: Meter, attributed: bool) -> Amounts:
    weights = {
        step: Fraction(weight)
        for step, weight in WEIGHTS[method].items()
        if attributed or step != "attribute"
    }
    return {step: meter.share(weight / sum(weights.values())) for step, weight in weights.items()}


def _dk1(survey: Survey, spend: Amounts, attribute: Attribute | None, seed: int) -> Shape:
    return Shape(survey.degrees(survey.distribution(spend["distribution"]), spend["degrees"])[0])


def _dk2(survey: Survey, spend: Amounts, attribute: Attribute | None, seed: int) -> Shape:
    """Classes come from noisy degrees, so an edge moves one count. With true degrees it would move up to 4n - 7."""
    shape = _dk1(survey, spend, attribute, seed)
    classes = _degree_classes(shape.degrees)
    return replace(shape, groups=survey.mixing(classes, shape.degrees, spend["mixing"], "classes of degree"))


def _degree_classes(degrees: Places) -> Places:
    """Each has about as many edge ends."""
    ends = np.bincount(degrees, degrees)
    classes = ((np.cumsum(ends) - ends / 2) * _CLASSES // max(ends.sum(), 1))[degrees]
    return np.unique(classes, return_inverse=True)[1]


def _clustered(survey: Survey, spend: Amounts, attribute: Attribute | None, seed: int) -> Shape:
    degrees, own = survey.degrees(survey.distribution(spend["distribution"]), spend["degrees"])
    shape = Shape(degrees)
    if attribute:
        mixing = survey.mixing(attribute.labels, degrees, spend["attribute"], f"values of {attribute.name}")
        shape = replace(shape, attribute=mixing)
    if "vote" in spend:
        labels = survey.communities(degrees, spend["vote"])
        shape = replace(shape, groups=survey.mixing(labels, degrees, spend["mixing"], "communities"))
    wanted = Targets(
        survey.clustering(spend["clustering"]),
        survey.triangles(degrees, spend["triangles"]),
        survey.assortativity(degrees, own, spend["assortativity"]),
    )
    survey.wanted = wanted
    return fitted(shape, wanted, seed)


def _kronecker(survey: Survey, spend: Amounts, attribute: Attribute | None, seed: int) -> Kronecker:
    degrees = survey.distribution(spend["distribution"])
    return fit_kronecker(degrees, survey.triangles(degrees, spend["triangles"]))


METHODS: dict[str, Callable[[Survey, Amounts, Attribute | None, int], Shape | Kronecker]] = {
    "communities": _clustered,
    "attributes": _clustered,
    "dk-1": _dk1,
    "dk-2": _dk2,
    "kronecker": _kronecker,
}
