"""Finding, privately, how large units' contributions are and where their values lie.

Privacy. The only things measured here are histograms in which each unit's weight has a public cap. What is chosen from
them is post-processing, and a poor choice costs accuracy but never privacy: whatever sizes come out are enforced.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Series, Vectors
from dither._internal.core.mechanisms import Bounded, Noisy, StepBudget
from dither._internal.postprocess import magnitudes
from dither._internal.postprocess.magnitudes import MAGNITUDES, SIGNED
from dither._internal.postprocess.tails import HEAVY

WIDE = 3  # groups, above which a unit is said to spread widely
SIZE_SHARE = 0.12
CENTRE_SHARE = 0.07
GLANCE = 0.04  # the share for a first look where there are very many units, or declared bounds to centre on
HEAVY_SQUARES = 1.1  # squares and products have a heavier tail than their values
_SECOND_LOOK = 0.3
_CANDIDATES = np.sort(np.concatenate([MAGNITUDES, np.sqrt(MAGNITUDES[1:] * MAGNITUDES[:-1])]))
_LONG, _HEAVY = 3.2, 2.2  # the tail indexes below which a tail is long, and heavy
_ROUGHNESS = 1.6  # how much worse later classes come out than they would if their drift were known
_LEEWAY = 1.15  # the more error that is accepted for seeing more of such a tail
_DRIFT = 0.3  # a class that noise hides is guessed to within about this share of itself


@dataclass(frozen=True)
class Crowd:
    """What is publicly known about the groups being measured."""

    sizes: Floats  # roughly how many units each has
    spread: float  # the effective number of groups of a busy unit
    units: float | None  # roughly how many there are in all
    rows: Floats | None = None  # by group, once they have been counted
    smooth: bool = False  # whether the sizes were judged together with their neighbours' in a sequence

    @property
    def wide(self) -> bool:
        return self.spread > WIDE

    def by_cell(self, cells: int) -> tuple[Floats, Floats]:
        """Each cell's scale, and its rough share of all that is measured after dividing by that.

        A unit spread over many groups would spend its whole length on the popular ones, which need the least
        protection from noise, so those are scaled down first.
        """
        sizes = np.repeat(self.sizes, cells // self.sizes.size)
        scales = np.sqrt(sizes / sizes.min()) if self.wide else np.ones(sizes.size)
        shares = (sizes if self.rows is None else np.repeat(self.rows, cells // self.rows.size)) / scales
        return scales, shares / shares.sum()


@dataclass(frozen=True)
class Amounts:
    """What is publicly known of what one unit adds."""

    signed: bool = False
    whole: bool = False  # it is at least 1, if anything
    most: float = np.inf  # its greatest length
    centred: bool = False  # both signs are common
    heavy: float = HEAVY  # the index of the heaviest tail that is expected


@dataclass(frozen=True)
class FirstClass:
    size: float
    mass: float  # roughly, the absolute sum that it holds, in units of its size
    largest: float  # the largest size that was seen
    is_long: bool  # whether a long tail may follow


def _look(histogram: Bounded, step_budget: StepBudget, share: float, purpose: str) -> tuple[Noisy, Floats]:
    """A histogram and its occupied bins. If a cheap look shows too little, a dearer one follows."""
    noisy = step_budget.meter.add_noise(histogram, step_budget.take(share), purpose)
    counts = magnitudes.occupied(noisy)
    if counts.sum() < 15 * noisy.deviation[0]:
        noisy = step_budget.meter.add_noise(histogram, step_budget.take(_SECOND_LOOK), purpose)
        counts = magnitudes.occupied(noisy)
    return noisy, counts


def choose_first_class(
    vectors: Vectors, crowd: Crowd, step_budget: StepBudget, amounts: Amounts
) -> FirstClass | None:
    """The first size class that should give the least error, or None if too few units showed their size."""
    meter, cells = step_budget.meter, vectors.size // crowd.sizes.size
    scales, shares = crowd.by_cell(vectors.size)
    share, spread_cap = size_share(crowd.units or crowd.sizes.sum(), step_budget), 1.0
    if (crowd.wide or cells > 1) and meter.norm == 2:
        affordable = (crowd.units or 0) / (100 * meter.multiplier(step_budget.left * Fraction(share)))
        spread_cap = float(np.clip(affordable, 1, min(np.sqrt(scales.size if crowd.wide else 3 * cells), 32)))
    noisy, counts = look_at_sizes(
        vectors.lengths(scales, meter.norm, MAGNITUDES, spread_cap), step_budget, share
    )
    return best_first_class(noisy, counts, shares, meter.multiplier(step_budget.left), amounts)


def size_share(units: float, step_budget: StepBudget) -> float:
    is_many = units > 400 * step_budget.meter.multiplier(step_budget.left * Fraction(GLANCE))
    return GLANCE if is_many else SIZE_SHARE


def look_at_sizes(lengths: Bounded, step_budget: StepBudget, share: float) -> tuple[Noisy, Floats]:
    return _look(lengths, step_budget, share, "choose size classes")


def best_first_class(
    noisy: Noisy, counts: Floats, shares: Floats, deviation: float, amounts: Amounts
) -> FirstClass | None:
    """From a look at sizes, for cells with these shares of the units and this much noise in each.

    Where sizes end sharply, the best class just holds them all. Under a long tail it
    hardly matters, and a low one is taken, since more classes then show how the tail falls.
    """
    if not counts.any():
        return None
    counts = magnitudes.with_tails(noisy, counts)
    index = _tail_index(counts, noisy.deviation[0])
    lengths, counts = np.minimum(MAGNITUDES[counts > 0], amounts.most), counts[counts > 0]
    median = lengths[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
    firsts = np.unique(np.minimum(_CANDIDATES[median <= _CANDIDATES], lengths[-1]))

    sizes = np.minimum(np.outer(firsts, 2.0 ** np.arange(14)), amounts.most)
    beyond = np.maximum(lengths - sizes[..., None], 0) @ counts
    reaching = -np.diff(beyond) / np.maximum(np.diff(sizes), 1e-300)
    in_class = np.maximum(-np.diff(reaching, append=0), 0)
    # Groups of nearly the same size have the same error, which keeps this small for a million groups.
    levels, repeats = np.unique(np.round(np.log(shares), 1), return_counts=True)
    held, noise = np.exp(levels)[:, None, None] * in_class, deviation**2
    variances = noise * firsts**2
    signs = (0.7, 0.3) if amounts.centred else (1,)
    for of_sign in signs:
        doubt = (_DRIFT * of_sign * held) ** 2 + of_sign * held
        variances = variances + _ROUGHNESS * (sizes[:, 1:] ** 2 * noise * doubt / (noise + doubt)).sum(axis=2)
    error = np.exp(np.average(np.log(variances) / 2, axis=0, weights=repeats * np.exp(levels / 2)))
    best = int(np.argmin(error))
    if index < _HEAVY:
        clear = (in_class * min(signs) > 4 * np.sqrt(noise * shares.size)).sum(axis=1)
        while best and clear[best] < 4 and error[best - 1] <= _LEEWAY * error.min():
            best -= 1
    size = float(firsts[best])
    return FirstClass(
        size, float(np.minimum(0.85 * lengths / size, 1) @ counts), float(lengths[-1]), index < _LONG
    )


def _tail_index(counts: Floats, deviation: float) -> float:
    """How many times the number of units halves as their size doubles, among the largest that can be seen."""
    if counts.sum() < 25 * deviation:
        return 0  # too few to show a tail, so there may be any
    smaller, larger = magnitudes.quantiles(
        MAGNITUDES, counts, 1 - np.array([16, 4]) * deviation / counts.sum()
    )
    return float(2 / max(np.log2(larger / smaller), 1e-3))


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
    def typical(self) -> float:
        """A trimmed mean, which neither a long tail nor noise in one far bin can drag away."""
        mean = float(magnitudes.quantiles(self.edges, self.counts, np.linspace(0.1, 0.9, 9)).mean())
        # Where most values are 0, their minute distances from any other centre would pass for the usual size.
        return mean if abs(mean) > MAGNITUDES[0] else 0.0

    @property
    def reach(self) -> float:
        """How far nearly all values lie from the typical one."""
        return float(np.abs(magnitudes.quantiles(self.edges, self.counts, [0.03, 0.97]) - self.typical).max())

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
        noisy, counts = _look(series.histogram(edges), step_budget, share, "find typical values")
        if not counts.any():
            break
        found = Location(edges, counts, float(noisy.deviation[0]))
        spread = np.sqrt(np.average((found.middles - found.centre) ** 2, weights=counts))
        if spread > 0.2 * abs(found.centre - origin) or abs(found.centre - origin) < 1e-9:
            break
        origin = found.centre
    return found
