"""Choosing between Laplace noise with added epsilons and Gaussian noise with zCDP, by expected error."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dither._internal.core.accounting import laplace_is_better
from dither._internal.core.bounding import Grouped
from dither._internal.core.mechanisms import Meter, Norm
from dither._internal.kinds.query.book.design import expected_weight
from dither._internal.kinds.query.book.layout import Book
from dither._internal.kinds.query.scales import WIDE
from dither._internal.kinds.query.sections import Section
from dither._internal.spec import Loss

_SPREAD_EDGES = np.array([1.5, 3, 5, 9, np.inf])
_TYPICAL_SPREADS = (
    1.2,
    2.4,
    4.5,
    7.0,
    12.0,
)  # of the largest units, which decide the error and spread the most
NORMS: tuple[Norm, Norm] = (1, 2)
_BINS = 4
_PROBE_SHARE = {1: 0.03, 2: 0.015}  # of epsilon, or of rho


@dataclass(frozen=True)
class Shape:
    """How a section's units are spread over its groups."""

    spread: float  # the effective number of groups of a busy unit
    units: float | None = None


def prefers_laplace(cost: Loss, sections: Sequence[Section], books: Sequence[Book], spread: float) -> bool:
    sections = [*sections, *(finder for book in books for finder in book.finders)]
    # Key selection counts as one measurement: often most of its weight is passed on, but a threshold sits far
    # out in the tail, where Laplace noise compares worse than its variance suggests.
    measurements = sum(
        section.whole_weight - section.keys_weight + section.finds_keys for section in sections
    )
    # A unit with many rows is in several of a quantile's bins.
    measurements += sum(
        _BINS * section.weight(need)
        for section in sections
        for need in section.needs
        if need[0] == "quantiles" and not section.rows.single
    )
    # Books cost more under Laplace noise, whose variance grows with the square of the measurements.
    laplace, gaussian = (max(1.0, measurements + sum(expected_weight(b, n) for b in books)) for n in NORMS)
    return laplace_is_better(cost, laplace**2 / gaussian, spread)


def needs_probe(section: Section) -> bool:
    return section.widest_spread > WIDE


def probe_share(meter: Meter) -> float:
    return _PROBE_SHARE[meter.norm]


def settle(
    meter: Meter, sections: Sequence[Section], books: Sequence[Book], groups: Sequence[Grouped | None]
) -> list[Shape]:
    """Put the meter in the better mode, first measuring how widely units spread where that is not public.

    A section that waits for another has no groups yet, and is taken to spread a little.
    """
    keep_delta = any(section.private for section in sections)
    if not prefers_laplace(meter.left, sections, books, 1):
        meter.concentrate(keep_delta)
    amount = probe_amount(meter, sections)
    shapes = [
        shape_of(meter, section, grouped, amount)
        if grouped
        else Shape(min(section.widest_spread, _TYPICAL_SPREADS[1]))
        for section, grouped in zip(sections, groups, strict=True)
    ]
    if not prefers_laplace(meter.left, sections, books, max(shape.spread for shape in shapes)):
        meter.concentrate(keep_delta)
    return shapes


def probe_amount(meter: Meter, sections: Sequence[Section]) -> Fraction:
    return meter.share(probe_share(meter) / max(1, sum(map(needs_probe, sections))))


def shape_of(meter: Meter, section: Section, grouped: Grouped, amount: Fraction) -> Shape:
    """Privacy. The probe is a histogram with one vote for each unit, paid for like any other step."""
    if not needs_probe(section):
        return Shape(section.widest_spread)
    noisy = meter.add_noise(grouped.spreads(_SPREAD_EDGES), amount, "see how units spread over groups")
    at_least = np.cumsum(noisy.values[::-1])[::-1]
    noise = 2 * noisy.deviation[0] * np.sqrt(np.arange(at_least.size, 0, -1))
    common = np.flatnonzero(at_least > np.maximum(0.1 * at_least[0], noise))
    spread = min(_TYPICAL_SPREADS[common[-1] if common.size else 1], section.widest_spread)
    return Shape(spread, max(float(at_least[0]), 1))
