"""Choosing, privately, how much one unit may contribute.

Privacy. The only things measured here are histograms in which each unit's weight has a public cap. The choice of
limits is post-processing, and a poor choice costs accuracy but never privacy: whatever limits come out are enforced.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Series, Vectors
from dither._internal.core.mechanisms import Bounded, Noisy, StepBudget
from dither._internal.kinds.query.estimates import Removed
from dither._internal.postprocess import magnitudes
from dither._internal.postprocess.magnitudes import MAGNITUDES, SIGNED

CLIP_SHARE = 0.15
CENTRE_SHARE = 0.07
_SECOND_LOOK = 0.3
_CANDIDATES = np.sort(np.concatenate([MAGNITUDES, np.sqrt(MAGNITUDES[1:] * MAGNITUDES[:-1])]))


@dataclass(frozen=True)
class Crowd:
    """What is publicly known about the groups being measured."""

    sizes: Floats  # roughly how many units each has
    wide: bool  # whether units often spread over many groups
    units: float | None  # roughly how many there are in all


@dataclass(frozen=True)
class Clip:
    limits: Floats  # by cell; a group may have several
    removed: Removed | None = None
    found: bool = True  # false if the data was too small to show its own scale


def _look(
    measure: Callable[[], Bounded], step_budget: StepBudget, share: float, purpose: str
) -> tuple[Noisy, Floats]:
    """A histogram and its occupied bins. If a cheap look shows too little, a dearer one follows."""
    histogram = measure()
    noisy = step_budget.meter.add_noise(histogram, step_budget.take(share), purpose)
    counts = magnitudes.occupied(noisy)
    if counts.sum() < 15 * noisy.deviation[0]:
        noisy = step_budget.meter.add_noise(histogram, step_budget.take(_SECOND_LOOK), purpose)
        counts = magnitudes.occupied(noisy)
    return noisy, counts


def choose_clip(vectors: Vectors, crowd: Crowd, step_budget: StepBudget, bias_matters: float = 1) -> Clip:
    """The limits that minimise bias and noise together, if the rest of the step budget buys the measurement.

    Clipping is taken to remove the same share of every group. The error of a group is the root of its squared
    bias plus its variance, and groups count in inverse proportion to the root of their size, which lies
    between caring for absolute error and for relative error. `bias_matters` is below 1 where what is removed
    largely cancels, as it does in a mean.

    A unit spread over many groups would spend its whole length on the popular ones, which need the least
    protection from noise, so those are scaled down first. Units that keep to a few groups compete for nothing,
    and then each group gets the limit that suits its own size.
    """
    meter, cells = step_budget.meter, vectors.size // crowd.sizes.size
    sizes = np.repeat(crowd.sizes, cells)
    scales = np.sqrt(sizes / sizes.min()) if crowd.wide else np.ones(sizes.size)
    spread_cap = 1.0
    if (crowd.wide or cells > 1) and meter.norm == 2:
        affordable = (crowd.units or 0) / (100 * meter.multiplier(step_budget.left * Fraction(CLIP_SHARE)))
        spread_cap = float(np.clip(affordable, 1, min(np.sqrt(sizes.size if crowd.wide else 3 * cells), 32)))
    noisy, counts = _look(
        lambda: vectors.lengths(scales, meter.norm, MAGNITUDES, spread_cap),
        step_budget,
        CLIP_SHARE,
        "choose clipping",
    )
    if not counts.any():
        return Clip(np.ones(sizes.size), found=False)
    counts, heavy = magnitudes.with_tails(noisy, counts)
    median = MAGNITUDES[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
    limits = _CANDIDATES[(median <= _CANDIDATES) & (MAGNITUDES[np.flatnonzero(counts)[-1]] >= _CANDIDATES)]
    removed = np.maximum(MAGNITUDES - limits[:, None], 0) @ counts
    shares = sizes / scales / (sizes / scales).sum()

    # Groups of nearly the same size get the same answer, which keeps this small for a million groups.
    levels, level_of, repeats = np.unique(
        np.round(np.log(shares), 1), return_inverse=True, return_counts=True
    )
    errors = np.hypot(
        bias_matters * np.outer(np.exp(levels), removed), meter.multiplier(step_budget.left) * limits
    )
    chosen = np.full(levels.size, np.argmin(repeats @ errors)) if crowd.wide else np.argmin(errors, axis=1)
    middles = MAGNITUDES * 0.85
    cut = np.maximum(middles - limits[:, None], 0)
    lost = (float((cut @ tail / (middles @ tail))[chosen][level_of] @ shares) for tail in (counts, heavy))
    return Clip(limits[chosen][level_of] * scales, Removed(*lost))


@dataclass(frozen=True)
class Location:
    """A rough histogram of values; bin i is (edges[i - 1], edges[i]]."""

    edges: Floats
    counts: Floats
    deviation: float  # of the noise in each count

    @property
    def middles(self) -> Floats:
        return self.edges - np.diff(self.edges, prepend=self.edges[0]) / 2

    @property
    def centre(self) -> float:
        return float(np.average(self.middles, weights=self.counts))

    @property
    def range(self) -> tuple[float, float]:
        first, last = np.flatnonzero(self.counts)[[0, -1]]
        return float(self.edges[max(first - 1, 0)]), float(self.edges[last])


def locate(series: Series, step_budget: StepBudget, share: float = CENTRE_SHARE) -> Location | None:
    """Where the values lie, or None if too few units have any.

    Logarithmic bins are coarse far from zero, so values such as years, which are close together for their
    size, are looked at again from their own centre.
    """
    found, origin = None, 0.0
    for _ in range(3):
        edges = origin + SIGNED
        noisy, counts = _look(lambda: series.histogram(edges), step_budget, share, "find typical values")  # noqa: B023
        if not counts.any():
            break
        found = Location(edges, counts, float(noisy.deviation[0]))
        spread = np.sqrt(np.average((found.middles - found.centre) ** 2, weights=counts))
        if spread > 0.2 * abs(found.centre - origin) or abs(found.centre - origin) < 1e-9:
            break
        origin = found.centre
    return found
