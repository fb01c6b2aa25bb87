"""Linear regression by the functional mechanism, and logistic regression by noisy Newton-like steps.

The functional mechanism (Zhang and others, 2012) adds noise to the coefficients of the squared loss, which are the sums
of products of the features and the target. The same matrix bounds the curvature of the logistic loss, so it scales
that model's few noisy gradients.

Privacy. Every sum is a statistic of `Coded`, which cuts each row to a public length, and is one mechanism.
"""

import math
from collections.abc import Sequence

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Coded
from dither._internal.core.mechanisms import Meter
from dither._internal.core.release import Progress
from dither._internal.kinds.fit.features import Feature
from dither._internal.kinds.fit.saved import Term
from dither._internal.spec import ColumnType

_CURVATURE_SHARE = 0.25
_STEPS = {1: 6, 2: 40}  # by norm; with Laplace noise, each step makes all the others noisier
_CURVATURE = 0.2  # of the loss, taken as typical; it is never over 1/4


def _tables(tables: Sequence[Floats]) -> list[Floats]:
    """Each variable's features in their place among all. The first feature of all is the constant 1."""
    ends = np.cumsum([1, *(table.shape[1] for table in tables)])
    padded = [
        np.pad(table, ((0, 0), (start, ends[-1] - end)))
        for table, start, end in zip(tables, ends, ends[1:], strict=False)
    ]
    padded[0][:, 0] = 1
    return padded


def _products(data: Coded, tables: list[Floats], meter: Meter, share: float) -> tuple[Floats, float]:
    """The sum of z z', and how far noise may have moved its eigenvalues."""
    width = tables[0].shape[1]
    moments = data.moments(tables, math.sqrt(len(tables) + 1), meter.norm)
    noisy = meter.add_noise(moments, meter.share(share), "sums of products")
    upper = np.zeros((width, width))
    upper[np.triu_indices(width)] = noisy.values
    return upper + np.triu(upper, 1).T, float(noisy.deviation[0]) * math.sqrt(width) + 1e-6


def _inverse(products: Floats, ridge: float) -> Floats:
    values, vectors = np.linalg.eigh(products)
    return np.asarray(vectors / (np.maximum(values, 0) + ridge + 1e-9 * abs(values).max()) @ vectors.T)


def linear_weights(data: Coded, features: Sequence[Feature], target: Feature, meter: Meter) -> Floats:
    """In the target's own units. The data's variables are the features and then the target."""
    products, noise = _products(
        data, _tables([*(each.table for each in features), target.table[:, :1]]), meter, 1
    )
    weights = _inverse(products[:-1, :-1], noise) @ products[:-1, -1:] * target.spread
    weights[0] += target.centre
    return np.asarray(weights)


def logistic_weights(
    data: Coded, features: Sequence[Feature], classes: int, meter: Meter, progress: Progress
) -> Floats:
    """A column for each class, or one for two classes. It is the mean of the later steps."""
    tables, steps = _tables([each.table for each in features]), _STEPS[meter.norm]
    products, noise = _products(data, tables, meter, _CURVATURE_SHARE)
    inverse = _inverse(products, noise) / _CURVATURE
    first_scored = classes - 1 if classes <= 2 else 0
    wanted = np.eye(classes + 2)[:, first_scored:classes]
    weights, later = np.zeros((len(products), wanted.shape[1])), []
    length = (len(tables) + 1) ** (1 / meter.norm) * (0.7 if classes <= 2 else 1)
    for step in range(steps):
        progress("Fitting", step / steps)
        gradient = data.residuals(tables, weights, wanted, length, meter.norm)
        noisy = meter.add_noise(gradient, meter.share(1 / (steps - step)), "gradients")
        weights = weights + inverse @ noisy.values.reshape(weights.shape)
        if step >= steps // 2:
            later.append(weights)
    return np.asarray(np.mean(later, axis=0))


def as_terms(
    features: Sequence[Feature], types: Sequence[ColumnType], weights: Floats
) -> tuple[Floats, list[Term]]:
    """The intercepts, and each column's term in the column's own units.

    Adding a constant to all of a category's weights and taking it from the intercept fits as well, so noise leaves
    that constant anywhere. They are moved to average 0, which is what a cell gets that no rows taught.
    """
    weights = np.nan_to_num(weights)
    intercepts, terms = weights[0].copy(), []
    blocks = np.split(weights[1:], np.cumsum([each.table.shape[1] for each in features])[:-1])
    for each, kind, block in zip(features, types, blocks, strict=True):
        if each.shares is not None:
            cells = each.table @ block
            typical = each.shares @ cells / (each.shares.sum() or 1)
            intercepts += typical
            cells = (cells - typical) * (each.shares > 0)[:, None]
            terms.append(Term(each.name, kind, each.cells.listed.tolist(), np.zeros(1), cells))
            continue
        slopes = block[0] / each.spread
        intercepts -= slopes * each.centre
        missing = slopes * each.centre + block[1:].sum(axis=0)  # it is taken to be typical
        cells = np.array([0 * slopes, missing])
        terms.append(Term(each.name, kind, [], np.zeros(1), cells, each.bounds, slopes))
    return intercepts, terms
