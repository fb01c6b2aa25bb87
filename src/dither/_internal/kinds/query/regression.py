"""Covariances, correlations and lines with intervals, from noisy moments. All of this is post-processing."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.kinds.query import estimates
from dither._internal.kinds.query.estimates import MISS, Ends, Estimate
from dither._internal.postprocess.totals import Totals

_OPEN = 1e40  # times its own size, which stands for a sum's open end
_TINY = 1e-12  # of its own size, which stands for a sum of squares that could be nothing
_NO_FIGURE = "There is no figure where units are too few, or where a few large ones could decide it."
_STEPS = np.array([step for step in itertools.product(range(-2, 3), repeat=3) if max(map(abs, step)) == 2])
_DIRECTIONS = _STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)


@dataclass(frozen=True)
class Moments:
    """Sums about the noisy means. The residual is y less `slope` times x."""

    count: Totals
    mean_y: Estimate
    mean_x: Estimate
    slope: float  # 0 unless there are `squares`
    products: Totals  # of x and the residual
    squares: Totals | None  # of x
    residuals: Totals | None  # their squares


def estimate(function: str, moments: Moments, is_of_sample: bool) -> Estimate | None:
    """None if a sum that it needs could not be measured."""
    moments, known = _about_true_means(moments)
    squares, residuals = moments.squares, moments.residuals
    if function.startswith("covar"):
        found = _covariance(moments, is_of_sample)
    elif squares and function == "regr_slope":
        found = _slope(moments, squares)
    elif squares and function == "regr_intercept":
        found = _intercept(moments, _slope(moments, squares))
    elif squares and residuals:
        found = _correlation(moments.slope, squares, moments.products, residuals)
    else:
        return None
    most = 1 if function in ("corr", "regr_r2") else np.inf

    def interval(miss: float) -> Ends:
        low, high = found.interval(miss)
        return np.where(known & (low > -most), low, -most), np.where(known & (high < most), high, most)

    low, high = interval(MISS)
    # Any figure would mislead where the interval rules nothing out.
    unknown = (low == -most) & (high == most)
    result = Estimate(
        np.where(unknown, np.nan, found.values), interval, note=_NO_FIGURE if unknown.any() else ""
    )
    return _squared(result) if function == "regr_r2" else result


def _distance(mean: Estimate) -> Floats:
    """How far off a mean may be. One with an open end is far off only through units that add far more to the sums."""
    low, high = mean.interval(MISS)
    below, above = mean.values - low, high - mean.values
    return np.where(np.isinf(below + above), np.minimum(below, above), np.maximum(below, above))


def _about_true_means(moments: Moments) -> tuple[Moments, NDArray[np.bool_]]:
    """The sums with room for the errors of the means, and the groups where those errors have any bound.

    A sum of products about the noisy means exceeds that about the true ones by the count times both errors.
    """
    off_y, off_x = _distance(moments.mean_y), _distance(moments.mean_x)
    known = np.isfinite(off_y + off_x)
    off_y, off_x = np.where(known, off_y, 0), np.where(known, off_x, 0)
    off_residual = np.hypot(off_y, moments.slope * off_x)
    rows = np.maximum(moments.count.values, 0) + moments.count.deviation

    def widened(sums: Totals, errors: Floats) -> Totals:
        return replace(sums, deviation=np.hypot(sums.deviation, rows * errors / 2))

    return replace(
        moments,
        products=widened(moments.products, off_x * off_residual),
        squares=moments.squares and widened(moments.squares, off_x**2),
        residuals=moments.residuals and widened(moments.residuals, off_residual**2),
    ), known


def _covariance(moments: Moments, sample: bool) -> Estimate:
    products = moments.products
    if moments.squares and moments.slope:
        along = moments.squares.scaled(moments.slope)
        products = Totals(
            products.values + along.values,
            np.hypot(products.deviation, along.deviation),
            products.laplace,
            products.tails + along.tails,
        )
    return estimates.ratio(products, moments.count, less=sample)


def _slope(moments: Moments, squares: Totals) -> Estimate:
    # `ratio` is made for counts, so both sums are put in units of the squares' noise, whatever the size of x.
    factor = 1 / np.maximum(squares.deviation, 1e-150)
    rest = estimates.ratio(moments.products.scaled(factor), squares.scaled(factor))
    return rest.through(lambda values: values + moments.slope)


def _intercept(moments: Moments, slope: Estimate) -> Estimate:
    """The mean of y, less the slope times the mean of x. The errors of those two terms add as if independent."""
    y, x = moments.mean_y, moments.mean_x
    rise = slope.values * x.values

    def interval(miss: float) -> Ends:
        low, high = y.interval(miss)
        with np.errstate(invalid="ignore"):  # an open end times 0
            rises = np.array([a * b for a in slope.interval(miss) for b in x.interval(miss)])
        below = np.hypot(y.values - low, rises.max(axis=0) - rise)
        above = np.hypot(high - y.values, rise - rises.min(axis=0))
        return y.values - rise - below, y.values - rise + above

    return Estimate(y.values - rise, interval)


def _correlation(slope: float, squares: Totals, products: Totals, residuals: Totals) -> Estimate:
    """Its interval spans what it is over the ellipsoid of the three sums' errors, which is Fieller's for a ratio."""
    sums = (squares, products, residuals)
    values = np.array([each.values for each in sums])
    sizes = np.abs(values) + [each.deviation for each in sums] + 1e-100

    def of(point: Floats) -> Floats:
        root_x, root_residual = np.sqrt(np.maximum(point, _TINY * sizes)[[0, 2]])
        cosine = np.clip(point[1] / root_x / root_residual, -1, 1)
        along, across = slope * root_x + cosine * root_residual, np.sqrt(1 - cosine**2) * root_residual
        result: Floats = np.round(np.sin(np.arctan2(along, across)), 12)
        return result

    def interval(miss: float) -> Ends:
        below, above = np.minimum(np.stack([each.reach(miss) for each in sums], axis=1), _OPEN * sizes)
        low = high = of(values)
        for direction in _DIRECTIONS[:, :, None]:
            moved = of(values + direction * np.where(direction < 0, below, above))
            low, high = np.minimum(low, moved), np.maximum(high, moved)
        # The sums say nothing if x may not vary at all, or if no pairs could have given them.
        most = np.sqrt(np.maximum(values + above, 0))
        possible = (values[1] - below[1] <= most[0] * most[2]) & (values[1] + above[1] >= -most[0] * most[2])
        usable = possible & (values[0] > below[0])
        return np.where(usable, low, -1), np.where(usable, high, 1)

    return Estimate(of(values), interval)


def _squared(correlation: Estimate) -> Estimate:
    def interval(miss: float) -> Ends:
        low, high = correlation.interval(miss)
        return np.clip(0, low, high) ** 2, np.maximum(low**2, high**2)

    return replace(correlation, values=correlation.values**2, interval=interval)
