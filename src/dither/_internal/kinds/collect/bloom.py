"""RAPPOR's decoder: which mix of the candidates' Bloom filters explains the bits that were seen."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from dither._internal.arrays import Floats
from dither._internal.errors import InputError
from dither._internal.kinds.collect.estimators import Guess, discoveries
from dither._internal.kinds.collect.trusted.methods.rappor import Rappor
from dither._internal.kinds.collect.trusted.payloads import Counts
from dither._internal.kinds.collect.trusted.values import Keys

_MAX_FITTED = 2048
_MAX_ENTRIES = 20_000_000
_FALSE_SHARE = 0.05


def fitted_at_once(method: Rappor) -> int:
    """Up to this many candidates all get an unbiased estimate."""
    return min(method.bits * method.cohorts // 4, _MAX_FITTED)


def decode(method: Rappor, tally: Counts, reports: int, keys: Keys) -> Guess:
    """Least squares. Among more candidates a lasso chooses first, and those not then significant are given 0."""
    if keys.size > (most := _MAX_ENTRIES // (method.cohorts * method.hashes)):
        raise InputError(f"RAPPOR's decoder takes at most {most:,} candidates here. List fewer.")
    table = tally.reshape(method.cohorts, -1)
    sizes = table[:, -1]
    # Weighted so that every bit has the same noise.
    seen = (
        (table[:, :-1] - method.stray * sizes[:, None]) / method.gap / np.sqrt(np.maximum(sizes, 1))[:, None]
    )
    weights = np.repeat(np.sqrt(sizes) / reports, method.bits)
    design, noise = _design(method, keys, weights), method.noise * method.hashes
    chosen = np.arange(keys.size)
    if crowded := keys.size > fitted_at_once(method):
        chosen = _lasso(design, weights, seen.ravel(), noise, fitted_at_once(method))
    fit = _least_squares(design[:, chosen], weights, seen.ravel(), noise)
    if fit is None:
        raise InputError(
            "RAPPOR cannot tell these candidates apart, as their Bloom filters are too alike in the cohorts that "
            "have reported. List fewer, or wait for more reports."
        )
    if not crowded:
        return fit
    kept = discoveries(fit.estimate / np.sqrt(fit.variance), _FALSE_SHARE, keys.size)
    refit = _least_squares(design[:, chosen[kept]], weights, seen.ravel(), noise)
    assert refit is not None
    # A candidate that was passed over may be as large as the threshold, which is about twice a margin.
    typical = float(np.median(fit.variance)) if chosen.size else reports * method.noise
    guess = Guess(np.zeros(keys.size), np.full(keys.size, 4 * typical))
    guess.estimate[chosen[kept]], guess.variance[chosen[kept]] = refit
    return guess


def _design(method: Rappor, keys: Keys, weights: Floats) -> Any:
    """A row for each bit of each cohort, and a column for each candidate."""
    rows = np.column_stack(
        [
            cohort * method.bits + bits
            for cohort in range(method.cohorts)
            for bits in method.bloom(keys, cohort)
        ]
    )
    starts = np.arange(0, rows.size + 1, rows.shape[1])
    design = sparse.csc_array((np.ones(rows.size), rows.ravel(), starts), (weights.size, keys.size))
    design.sum_duplicates()
    design.data = weights[design.indices]
    return design


def _least_squares(design: Any, weights: Floats, seen: Floats, noise: float) -> Guess | None:
    """Values that are no candidates set all bits alike on average, so they get one more column between them."""
    full = sparse.hstack([design, weights[:, None]], format="csc")
    sizes, axes = np.linalg.eigh((full.T @ full).toarray())
    if sizes[0] < 1e-12 * sizes[-1]:
        return None
    inverse = axes / sizes @ axes.T
    counts = inverse @ (full.T @ seen)
    freedom = max(np.count_nonzero(weights) - counts.size, 1)
    # More than the noise, if much is unlisted.
    observed = float(np.sum((seen - full @ counts) ** 2)) / freedom
    return Guess(counts[:-1], np.diag(inverse)[:-1] * max(noise, observed))


def _lasso(design: Any, weights: Floats, seen: Floats, noise: float, most: int) -> NDArray[np.intp]:
    """The candidates with a positive coefficient, under a penalty that noise alone seldom overcomes."""
    level = weights / np.linalg.norm(weights)
    scaled = design / math.sqrt(design.power(2).sum(axis=0).mean())
    target = seen / math.sqrt(noise)
    penalty = math.sqrt(max(2 * math.log(design.shape[1] / most), 1)) + 0.5

    def cost(counts: Floats) -> tuple[float, Floats]:
        error = scaled @ counts - target
        error -= level * (level @ error)
        return error @ error / 2 + penalty * counts.sum(), scaled.T @ error + penalty

    start, bounds = np.zeros(design.shape[1]), optimize.Bounds(0, np.inf)
    counts = optimize.minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 200}).x
    largest: NDArray[np.intp] = np.argsort(-counts)[: min(most, np.count_nonzero(counts))]
    return largest
