"""Whole numbers whose bins are public: a parent's children, a gap, a portion of a window, and whether a value repeats.

Privacy. Each measurement is a marginal of the weighted records, or some of its cells with each unit held to a length
by `Vectors.bounded`. Bins and lengths follow from earlier noisy outputs.
"""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.binning.leaves import Leaves, even_runs
from dither._internal.binning.marginals import likely_limit, measure_marginal
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.bounding.time_formulas import WHOLE
from dither._internal.core.mechanisms import Meter, Noisy
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.postprocess import magnitudes
from dither._internal.spec import ColumnSpec

YES_OR_NO = np.array([-1.0, 0, 1])

WHOLE_NUMBERS = ColumnSpec(type="integer")
MAGNITUDES = np.unique(
    [-1, 0, *np.floor(magnitudes.MAGNITUDES[(magnitudes.MAGNITUDES >= 1) & (magnitudes.MAGNITUDES <= 2**48)])]
)
_FOR_MAGNITUDES = Fraction(2, 3)
_MOST_PIECES, _ROWS_IN_A_PIECE = 8, 4  # of a magnitude; and in deviations
_MANY_ROWS, _FOR_A_LOOK = 32, Fraction(1, 6)
_SLACK, _SPREAD_SLACK = 2, 0.6  # the length to which a unit is held, over its likely number of rows
_BUMP = 9  # magnitudes
_CLIFF = 40  # a fall by this factor from one magnitude to the next is an end, and no tail
_SPIKE = 0.2  # of the rows
_CLEAR, _CLEAR_ZERO = 2.7, 3.5  # deviations
_SHARP = 150  # rows over noise, from which bins are at their finest


def signal(records: Records, rows: float, meter: Meter, amount: Fraction) -> float:
    return rows / (meter.multiplier(amount) * likely_limit(records.cap, meter))


def portion_edges(signal: float) -> Floats:
    """Even bins, and finer ones towards both ends. The first bin is 0."""
    even = 64 if signal > 2 * _SHARP else 16
    small = 2.0 ** np.arange(-16, -math.log2(even), 1 if signal > _SHARP else 2)
    return np.unique(
        [-1, *np.rint(WHOLE * np.array([*small, *np.linspace(0, 1, even + 1), *(1 - small[-3:])]))]
    )


def measure_scale(
    records: Records, name: str, edges: Floats, rows: float, meter: Meter, amount: Fraction, purpose: str
) -> Leaves:
    """Bins that noise cannot tell apart share their rows, and those that it could have filled alone are emptied."""
    cells = Cells(np.zeros(0), edges)
    noisy = measure_marginal(records.coded([(name, cells)]), (0,), rows, meter, amount, purpose)
    counts, deviation = noisy.values[:-2], deviation_of(noisy)
    starts = np.append(0, 1 + even_runs(counts[1:], deviation))
    lengths, sums = np.diff(starts, append=counts.size), np.add.reduceat(counts, starts)
    needed = np.where(starts, _CLEAR, _CLEAR_ZERO) * deviation * np.sqrt(lengths)
    mass = np.repeat(np.where(sums > needed, sums / lengths, 0), lengths)
    if not mass.any():
        mass[1:] = deviation / (counts.size - 1)
    return Leaves(WHOLE_NUMBERS, cells, np.append(mass, [0, 0]), np.full(cells.size, deviation**2))


def beside_commonest(
    records: Records,
    name: str,
    edges: Floats,
    common: int,
    rows: float,
    meter: Meter,
    amount: Fraction,
    purpose: str,
) -> tuple[Noisy, float | None]:
    """Noisy counts of bins, of which the `common` one may have most rows, as gaps of 0 have within baskets.

    A unit then has few rows in the others, so it can be held to fewer there than the cap, for less noise. Their total
    then comes second, as their counts may fall short of it.
    """
    coded = records.coded([(name, Cells(np.zeros(0), edges))])
    if records.cap >= _MANY_ROWS:
        others = np.arange(coded.sizes[0]) < edges.size - 1
        others[common] = False
        cells = coded.unit_cells([others])
        share, look = 1.0, amount * _FOR_A_LOOK
        for _ in range(2):  # each look at their total lets the next have less noise
            pooled = cells.pooled().bounded(records.cap * min(share * _SLACK, 1), 1)
            seen, amount = meter.add_noise(pooled, look, purpose), amount - look
            total = max(float(seen.values[0]), deviation_of(seen))
            share = min(share, (total + deviation_of(seen)) / rows)
            if share >= 1 / _SLACK:
                break
        if share < 1 / _SLACK:
            # In L2, rows that are spread over several bins are that much shorter.
            length = records.cap * share * (_SLACK if meter.norm == 1 or cells.size < 4 else _SPREAD_SLACK)
            noisy = meter.add_noise(cells.bounded(length, meter.norm), amount, purpose)
            total = max(float(noisy.values.sum()), 0) if cells.size == 1 else total
            return Noisy(np.insert(noisy.values, common, rows - total), noisy.noise, noisy.step), total
    noisy = measure_marginal(coded, (0,), rows, meter, amount, purpose)
    return Noisy(noisy.values[:-2], noisy.noise, noisy.step), None


def measure_counts(
    records: Records, name: str, most: float, rows: float, meter: Meter, amount: Fraction, purpose: str
) -> Leaves:
    """Numbers from 0 to `most`. Their magnitudes are counted first, and then the parts of those that are well filled.

    A few parents can have many of the rows, so a tail that noise hides is carried on as it began.
    """
    most = min(most, MAGNITUDES[-1])
    if most <= 1:
        return measure_scale(records, name, YES_OR_NO, rows, meter, amount, purpose)

    def counted(edges: Floats, share: Fraction) -> tuple[Noisy, float | None]:
        return beside_commonest(records, name, edges, 0, rows, meter, amount * share, purpose)

    coarse, not_zero = counted(MAGNITUDES, _FOR_MAGNITUDES)
    deviation, above_zero = deviation_of(coarse), Noisy(coarse.values[1:], coarse.noise, coarse.step)
    within = MAGNITUDES[1:-1] < most
    mass = magnitudes.occupied(above_zero) * within
    if mass.any():
        mass = magnitudes.with_tails(above_zero, mass) * within
    else:  # the likeliest stretch, since the rows must lie somewhere
        fullest = np.argmax(
            np.where(within, np.convolve(above_zero.values * within, np.ones(_BUMP), "same"), -np.inf)
        )
        mass = (within & (np.abs(np.arange(mass.size) - fullest) <= _BUMP // 2)) * deviation / _BUMP
    for end in np.flatnonzero(mass > _CLIFF * deviation)[-1:]:
        mass[end + 1 :] *= mass[end + 1 :].max(initial=0) > _CLEAR_ZERO * deviation
    mass = np.append(coarse.values[0] * (coarse.values[0] > _CLEAR_ZERO * deviation), mass)
    last = np.flatnonzero(mass > 1e-3 * deviation)[-1] + 1
    mass, magnitude_edges = mass[:last], np.minimum(MAGNITUDES[: last + 1], math.ceil(most))

    widths = np.diff(magnitude_edges)
    pieces = np.minimum(
        mass // (_ROWS_IN_A_PIECE * deviation), np.where(widths <= _MOST_PIECES, widths, _MOST_PIECES / 2)
    )
    # A narrow bin that is clear may be all one number, as where everyone has twelve.
    pieces = np.where((widths <= _MOST_PIECES) & (mass > _SPIKE * mass.sum()), widths, np.maximum(pieces, 1))
    cuts = (
        np.linspace(low, low + width, int(n) + 1)
        for low, width, n in zip(magnitude_edges, widths, pieces, strict=False)
    )
    edges = np.unique(np.rint(np.concatenate(list(cuts))))
    fine, _ = counted(np.append(edges, edges[-1] + 1), 1 - _FOR_MAGNITUDES)
    parent, noise = np.searchsorted(magnitude_edges, edges[1:]) - 1, deviation_of(fine)
    parts, sizes = fine.values[:-1], np.bincount(parent)
    # A clear bin's two counts are pooled. It is then shared out as its parts are, if they differ by more than noise.
    gain = (mass > _CLEAR_ZERO * deviation) * deviation**2 / (deviation**2 + sizes * noise**2)
    mass = np.maximum(mass + gain * (np.bincount(parent, parts) - mass), mass / 4)
    even = np.diff(edges) / widths[parent]
    spread = np.bincount(parent, (parts - mass[parent] * even) ** 2) / noise**2
    is_uneven = (spread > sizes + 2 * np.sqrt(2 * sizes))[parent]
    shares = np.where(is_uneven, parts * (parts > 2 * noise), 0) + 1e-9 * even
    mass = mass[parent] * shares / np.bincount(parent, shares)[parent]
    if not_zero is not None:
        mass = np.append(max(rows - not_zero, 0), mass[1:] * not_zero / max(mass[1:].sum(), 1e-9))
    cells = Cells(np.zeros(0), edges)
    return Leaves(WHOLE_NUMBERS, cells, np.append(mass, [0, 0]), np.full(cells.size, deviation**2))


def weighed_by_size(counts: Leaves) -> Leaves:
    """For choosing cells: a few parents with many children matter as much as many with few."""
    edges, parents = counts.cells.edges, counts.mass[:-2]
    children = parents * (edges[1:] + edges[:-1] + 1) / 2
    mixed = (parents + children * parents.sum() / max(children.sum(), 1e-9)) / 2
    return replace(counts, mass=np.append(mixed, [0, 0]))
