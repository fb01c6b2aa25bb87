"""Estimating many counts at once from noisy ones and a rough guess, by empirical Bayes. It is all post-processing.

Each count is its guess times a ratio. The ratios come from a mixture whose weights are fitted to the noisy counts,
so a good guess is trusted, a sparse table is found to be sparse, and a count far above the noise stays as it is.
Clipping at zero alone would fill the many empty cells with noise.
"""

from collections.abc import Iterable

import numpy as np

from dither._internal.arrays import Floats

_RATIOS = 2.0 ** np.array([-10, -5, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 11])
_SPREAD = 0.35  # of each component, relative to its mean
_PRIOR = np.where(_RATIOS < 0.01, 1, np.minimum(np.sqrt(_RATIOS), _RATIOS**-2.0))  # as so many cells
_ROUNDS = 40
_FITTED = 20_000  # cells, from which the weights are fitted


def shrunk(seen: Floats, guess: Floats, deviation: Floats | float) -> Floats:
    """The posterior means, in the shape of `seen`. None is negative."""
    noise = np.broadcast_to(deviation, seen.shape).ravel() ** 2 + 1e-12
    counts, guess = seen.ravel(), np.maximum(guess, 0).ravel()
    guess = guess + 1e-4 * guess.sum() / max(guess.size, 1) + 1e-9
    guess = _calibrated(counts, guess, noise)
    telling = np.argsort(-(guess**2) / noise, kind="stable")[:_FITTED]
    likely, weights = _components(counts[telling], guess[telling], noise[telling])[0], _PRIOR / _PRIOR.sum()
    for _ in range(_ROUNDS):
        weights = weights * (likely.T @ (1 / (likely @ weights))) + _PRIOR
        weights /= weights.sum()
    means = np.empty(counts.size)
    for start in range(0, counts.size, _FITTED):
        part = slice(start, start + _FITTED)
        likely, each = _components(counts[part], guess[part], noise[part])
        means[part] = (likely * each) @ weights / (likely @ weights)
    # A count that no component explains is far above both its guess and the noise.
    return np.where(counts > 8 * np.sqrt(noise), counts, means).reshape(seen.shape)


def scaled_to(seen: Floats, shape: Floats) -> Floats:
    """The multiple of `shape` that is nearest to `seen`, and not negative."""
    return shape * max(float(np.vdot(seen, shape)), 0) / max(float(np.vdot(shape, shape)), 1e-300)


def nearest(seen: Floats, shapes: Iterable[Floats]) -> Floats:
    """The same, for whichever of several shapes comes nearest."""
    return min((scaled_to(seen, shape) for shape in shapes), key=lambda fit: float(((seen - fit) ** 2).sum()))


def _calibrated(counts: Floats, guess: Floats, noise: Floats) -> Floats:
    """Cells with like guesses are corrected together, since many faint ones can show that they are empty."""
    band = np.unique(np.floor(np.log(guess)), return_inverse=True)[1]
    doubt = np.sqrt(np.bincount(band, noise)) / 2
    factors = (np.maximum(np.bincount(band, counts), 0) + doubt) / (np.bincount(band, guess) + doubt)
    return np.asarray(guess * factors[band])


def _components(counts: Floats, guess: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """For each cell and component: its likelihood, up to a factor for the cell, and its posterior mean."""
    means = np.outer(guess, _RATIOS)
    own, gaps = (_SPREAD * means) ** 2, counts[:, None] - means
    variances = own + noise[:, None]
    logs = -(gaps**2 / variances + np.log(variances)) / 2
    return np.exp(logs - logs.max(axis=1, keepdims=True)), np.maximum(means + gaps * own / variances, 0)
