"""A lower bound on the epsilon of training, from a single run (Steinke, Nasr and Jagielski, 2023).

Validity. Each canary joins the training data by its own fair coin. The attack sees only the model, and guesses for
the canaries that it scores highest and lowest. Under (epsilon, delta)-DP its right guesses are no more than
binomial with odds exp(epsilon), up to a term in delta. Several numbers of guesses are tried, and share the
allowed error equally.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import binom

from dither._internal.audit.bounds import Bound, Claim, Curve
from dither._internal.core.accounting.search import boundary
from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.errors import InputError

_SHARES = (0.01, 0.03, 0.1, 0.25, 0.5)  # of the canaries, guessed at each end


def canary_count(count: int) -> int:
    return whole_number("The number of canaries", count, 10, 1_000_000)


def audit_one_run(
    train: Callable[[list[Any]], Any],
    score: Callable[[Any, Any], float],
    canaries: Sequence[Any],
    claim: Claim,
    generator: np.random.Generator,
) -> Bound:
    count = canary_count(len(canaries))
    inside = generator.random(count) < 0.5
    try:
        model = train([canaries[i] for i in np.flatnonzero(inside).tolist()])
        scores = np.array([float(score(model, canary)) for canary in canaries])
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Training or scoring raised {type(error).__name__}: {error}. They are called as "
            "model = train(canaries) and score(model, canary), which gives a number."
        ) from error
    if np.isnan(scores).any():
        raise InputError("A score is NaN, so the canaries cannot be ranked. Check whether training diverged.")
    ranked = inside[np.lexsort((generator.random(count), -scores))]
    sizes = sorted({max(int(share * count), 1) for share in _SHARES})
    miss = (1 - claim.confidence) / len(sizes)
    right = {size: int(ranked[:size].sum() + (~ranked[-size:]).sum()) for size in sizes}
    bounds = {size: _epsilon(right[size], 2 * size, count, claim.delta, miss) for size in sizes}
    best = max(reversed(sizes), key=bounds.__getitem__)
    hits, alarms = (np.cumsum(side) / max(side.sum(), 1) for side in (ranked, ~ranked))
    shown = np.unique(np.geomspace(1, count, 400).astype(int)) - 1
    return Bound(
        claim,
        bounds[best],
        max(_epsilon(2 * size, 2 * size, count, claim.delta, miss) for size in sizes),
        [
            f"Of {count:,} canaries, coins put {inside.sum():,} into one training run.",
            f"Guessing that the {best:,} with the highest scores were in and the {best:,} with the lowest were out "
            f"was right {right[best]:,} times in {2 * best:,}.",
        ],
        Curve(alarms[shown].tolist(), hits[shown].tolist(), (float(alarms[best - 1]), float(hits[best - 1]))),
    )


def _epsilon(right: int, guesses: int, canaries: int, delta: float, miss: float) -> float:
    """The largest epsilon found that so many right guesses rule out."""
    return boundary(lambda epsilon: chance(right, guesses, canaries, epsilon, delta) <= miss, 0.0, 30.0, 25)


def chance(right: int, guesses: int, canaries: int, epsilon: float, delta: float) -> float:
    """At most how often (epsilon, delta)-DP allows this many right guesses or more."""
    accuracy = 1 / (1 + math.exp(-epsilon))
    short = np.arange(1, right + 1)
    near = np.max(np.cumsum(binom.pmf(right - short, guesses, accuracy)) / short, initial=0) if delta else 0
    return float(binom.sf(right - 1, guesses, accuracy) + 2 * canaries * delta * near)
