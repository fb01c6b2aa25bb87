"""95% intervals for the true counts. All of this is post-processing.

An interval is built round the least-squares estimate that may be negative, which has no bias and a known variance.
Keeping counts non-negative then does not affect how often it holds. It is stretched to take in the published count.

Rows that the limit on a unit removed are known only in total. A finite end assumes that no count loses a share of
itself that is more than `UNEVEN` times the share of all rows that was lost.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Norm
from dither._internal.kinds.hierarchy.estimates import Estimate, unbiased
from dither._internal.kinds.hierarchy.rounding import Counts
from dither._internal.kinds.hierarchy.tree import Tree

DEVIATIONS = {1: 2.12, 2: 1.96}  # that Laplace and Gaussian noise stay within, 95% of the time
UNEVEN = 3
_GRID_ERROR = 1e-5  # of a sum of weights, which putting them on a grid may take off


@dataclass(frozen=True)
class Removed:
    """The rows that the limit on a unit removed, with a 95% interval."""

    likely: float = 0
    low: float = 0
    high: float = 0  # infinite if the largest units could hold any number of rows

    @classmethod
    def between(cls, whole: float, kept: float, margin: float) -> "Removed":
        """From the exact number of rows, and a noisy number of those that were kept."""
        if whole - kept <= margin:
            return cls()
        return cls(*(min(whole - kept + shift, whole) for shift in (0, -margin, margin)))

    def shares(self, kept: float) -> tuple[float, float]:
        """Of all rows: the likely share, and the most."""
        likely, most = (
            round(1 - max(kept, 1) / (max(kept, 1) + rows), 4) for rows in (self.likely, self.high)
        )
        return likely, most


@dataclass(frozen=True, eq=False)
class Intervals:
    """Of one level, by area. There is a column for each cell, and a last one for the area's total."""

    low: Floats
    high: Floats  # infinite where it is open
    noise: Floats  # the margin of the noise alone, which an interval that is cut at zero does not show


def by_level(
    tree: Tree,
    estimates: Sequence[Estimate],
    norm: Norm,
    counts: Sequence[Counts],
    removed: Removed,
    exact: Sequence[Counts],
) -> list[Intervals]:
    """For the published `counts`. Exact totals include removed rows, so estimates use them only if there are none."""
    levels = zip_longest(counts, unbiased(tree, estimates, [] if removed.high else exact), exact)
    return [
        _around(published, values, deviations * DEVIATIONS[norm], removed, totals)
        for published, (values, deviations), totals in levels
    ]


def of_weighted(
    levels: Sequence[tuple[Floats, Floats]], norm: Norm, counts: Sequence[Counts], hidden: Removed
) -> list[Intervals]:
    """For the published `counts`, from each level's weighted values and their deviations."""
    return [
        _around(
            published,
            values,
            deviations * DEVIATIONS[norm] + _GRID_ERROR * np.abs(values),
            hidden,
            None,
            whole=False,
        )
        for published, (values, deviations) in zip(counts, levels, strict=True)
    ]


def _around(
    counts: Counts,
    values: Floats,
    margins: Floats,
    removed: Removed,
    exact: Counts | None,
    whole: bool = True,
) -> Intervals:
    """For a level's published `counts`, given unbiased values of the rows that were kept and their noise's margins.

    If the true counts need not be `whole`, the ends are rounded outwards.
    """
    low, high = values - margins, values + margins
    if removed.high:
        kept = max(float(values[:, -1].sum()), 1)
        least = np.clip(1 - UNEVEN * (1 - low / kept), 0, 1) * removed.low
        most = np.clip(UNEVEN * np.maximum(high, margins) / kept, 1e-9, 1) * removed.high
        likely = np.clip(values / kept * removed.likely, least, most)
        low = values + likely - np.hypot(margins, likely - least)
        high = values + likely + np.hypot(margins, most - likely)
    if exact is not None:
        high = np.minimum(high, exact[:, None])
        known = slice(None) if counts.shape[1] == 1 else slice(-1, None)
        low[:, known], high[:, known], margins[:, known] = exact[:, None], exact[:, None], 0
    published = np.column_stack([counts, counts.sum(axis=1)])
    low, high = (np.rint(low), np.rint(high)) if whole else (np.floor(low), np.ceil(high))
    return Intervals(np.clip(low, 0, published), np.maximum(high, published), margins)
