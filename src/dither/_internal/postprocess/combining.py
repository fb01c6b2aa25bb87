"""One interval from the estimates that several synthetic copies give.

The rule is that for fully synthetic data (Raghunathan, Reiter and Rubin, 2003). The spread between copies holds their
own sampling error as well as the doubt about the population, so the mean variance within a copy is taken off it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from dither._internal.errors import InputError


class Combined(NamedTuple):
    """Each is a number, or an array if the copies gave several estimates each."""

    estimate: Any
    std_error: Any
    low: Any
    high: Any
    degrees_of_freedom: Any


def combine(estimates: ArrayLike, variances: ArrayLike, *, level: float = 0.95) -> Combined:
    """Combine an analysis that was run on each copy from `sample(..., copies=M)`, as if the copy were real.

    Both have an entry for each copy: a number, or a list such as a regression's weights. A variance is the square of
    the standard error that the analysis reported.
    """
    try:
        found, within = np.asarray(estimates, float), np.asarray(variances, float)
    except (TypeError, ValueError):
        raise InputError("Estimates and variances must be numbers, and as many from every copy.") from None
    if found.shape != within.shape or not found.ndim or len(found) < 2:
        raise InputError(
            "Give an estimate and a variance from each of at least 2 copies; 20 or more work best."
        )
    if not (np.isfinite(found).all() and np.isfinite(within).all()) or (within < 0).any():
        raise InputError(
            "An estimate or a variance is missing, infinite or negative. Check that copy's analysis."
        )
    if not 0 < level < 1:
        raise InputError(f"The level is a chance between 0 and 1, such as 0.95, and not {level}.")
    copies, mean, usual = len(found), found.mean(axis=0), within.mean(axis=0)
    # With few copies the difference can come out near zero, but no estimate is surer than one from the real rows.
    total = np.maximum((1 + 1 / copies) * found.var(axis=0, ddof=1) - usual, usual)
    freedom = np.maximum((copies - 1) * (1 - usual / np.maximum(total + usual, 1e-300)) ** 2, 1)
    margin = stdtrit(freedom, (1 + level) / 2) * np.sqrt(total)
    figures = (mean, np.sqrt(total), mean - margin, mean + margin, freedom)
    return Combined(*(each if found.ndim > 1 else float(each) for each in figures))
