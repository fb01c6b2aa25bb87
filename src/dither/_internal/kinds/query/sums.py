"""Measuring a sum over units whose sizes are not known.

Privacy. After the histograms of `scales`, this is one bounded sum, `Vectors.by_size` or its stand-in, whose
classes are public.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Vectors
from dither._internal.core.mechanisms import Bounded, Noisy, Norm, StepBudget
from dither._internal.kinds.query.scales import Amounts, Crowd, FirstClass, choose_first_class
from dither._internal.postprocess import magnitudes
from dither._internal.postprocess.size_classes import Layers, corrected
from dither._internal.postprocess.totals import Tail, Totals

_HIDDEN = 10  # classes beyond the largest unit that was seen
_STRAY = 1e-4  # the chance of taking noise in some cell for units
_MAX_CELLS = 6_000_000


def measure_sum(
    vectors: Vectors,
    crowd: Crowd,
    step_budget: StepBudget,
    amounts: Amounts,
    purpose: str,
    look: bool = True,
    by_size: Callable[[Floats, Floats, Norm], Bounded] | None = None,
) -> Totals | None:
    """The totals, corrected for units too large to measure. None if too few units showed the size of their amounts.

    If a look does not show that size, or there is to be no `look`, the classes span all sizes. `by_size` stands in
    for the method of `vectors`, which then only show how long units are.
    """
    meter, (scales, shares) = step_budget.meter, crowd.by_cell(vectors.size)
    cells = max(vectors.size / crowd.sizes.size / 3, 1)  # that a unit is in, within one group
    first = choose_first_class(vectors, crowd, step_budget, amounts) if look else None
    sizes = class_sizes(first, amounts, vectors.size)
    by_size = by_size or partial(vectors.by_size, signed=amounts.signed)
    noisy = meter.add_noise(by_size(scales, sizes, meter.norm), step_budget.take(), purpose)
    layers = Layers.of(noisy, sizes, amounts.signed, min(crowd.spread, crowd.sizes.size) * cells, meter.norm)
    layers = replace(layers, heavy=amounts.heavy, smooth=crowd.smooth)
    if first:
        return corrected(replace(layers, is_long=first.is_long), shares, first.mass * amounts.signed).scaled(
            scales
        )
    low, high = _clear_classes(layers, noisy)
    if low is None and sizes[-1] < amounts.most:
        return _at_least(layers).scaled(scales) if amounts.whole and not amounts.signed else None
    low = sizes.size - 1 if low is None else low
    mass = abs(layers.later[:, max(low - 2, 0) : low].sum()) * amounts.signed
    kept = layers.between(low, max(low, high) + 2 + _HIDDEN)
    return corrected(replace(kept, is_long=True), shares, mass).scaled(scales)


def class_sizes(first: FirstClass | None, amounts: Amounts, cells: int) -> Floats:
    """Each is twice the one before, up to the most that a unit can add."""
    if first:
        start, count = first.size, math.ceil(math.log2(first.largest / first.size)) + _HIDDEN
    elif math.isfinite(amounts.most):
        start, count = amounts.most / 2**60, 61
    else:
        start, count = (1.0, 40) if amounts.whole else (2.0**-32, 100)
    sizes: Floats = np.ldexp(start, np.arange(count))
    sizes = np.unique(np.minimum(sizes, amounts.most))
    kept = max(_MAX_CELLS // (cells * (1 + amounts.signed)), 3)
    return sizes[:kept] if first else sizes[:: -math.ceil(sizes.size / kept)][::-1]


def _clear_classes(layers: Layers, noisy: Noisy) -> tuple[int | None, int]:
    """Of the classes that stand clear of the noise, in all cells or in one: that with most units, and the highest."""
    cells = np.vstack(
        [np.abs(layers.first) if len(layers.later) > 1 else layers.first, layers.later.sum(axis=0)]
    )
    cells /= np.sqrt(len(layers.later))
    seen = magnitudes.occupied(replace(noisy, values=cells.sum(axis=1) / np.sqrt(layers.first.size)))
    clear = (seen > 2 * layers.deviations) | (cells.max(axis=1) > noisy.margin(_STRAY / cells.size)[0])
    if not clear.any():
        return None, 0
    return int(np.argmax(np.where(clear, np.abs(cells.sum(axis=1)), 0))), int(np.flatnonzero(clear)[-1])


def _at_least(layers: Layers) -> Totals:
    """A count to which too few units added for their size to show. Those that added 1 are all that is known of it."""
    ones = np.ones(layers.first.size)
    anything = Tail(np.repeat([0.0, 1.0], 100), ones, most=0)
    return Totals(
        layers.sizes[0] * layers.first,
        layers.sizes[0] * layers.deviations[0] * ones,
        layers.laplace,
        (anything,),
    )
