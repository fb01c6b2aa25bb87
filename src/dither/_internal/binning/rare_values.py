"""One search of all columns together, for the categories, codes and tails that each column's own search missed.

A row has few rare values, however many columns it has. So one measurement can look for those of every column, with
little more noise than one column would get from the same budget.

Privacy. New categories pass the meter's key selection, in which a unit shares one vote between its unlisted values in
all columns. Counts are a sum of units' vectors that `Vectors.bounded` holds to a length. That length is read off a
noisy histogram in which each unit has one vote. Which cells are counted follows from earlier noisy counts.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from dither._internal.binning import grids
from dither._internal.binning.marginals import likely_limit
from dither._internal.binning.search import BESIDE, Search, is_closed
from dither._internal.core.bounding import Cells, Records, Vectors
from dither._internal.core.mechanisms import Meter
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.spec import NUMERIC

_MOST_FOR_CATEGORIES, _FOR_COUNTS, _FOR_LENGTH = 0.2, 0.11, 0.012  # of the budget
_EAGERNESS = 2.2  # the share for categories, over the root of the share of the table's cells that are in none
_MOST_RARE = 0.3  # of a column's rows; with more, it would crowd out the others
_FAINT = 6  # deviations
_TAIL = 0.05  # of the rows
_MOST_PIECES = 10
_SHARP = 0.0005  # no more is spent than brings the noise down to this share of the rows
_VALUES_PER_UNIT = 20
_LENGTHS = 2 ** (np.arange(-8, 7) / 2)  # as multiples of the cap on rows
_KEPT = 0.85  # the share of rare values that the limit on a unit's length is to leave
_UNEVEN = 0.15  # how far a cell's own share may be from that


def search_together(searches: Sequence[Search], meter: Meter, usable: float, delta: Fraction) -> None:
    """`usable` is the share of the meter that is not reserved."""
    searches = [search for search in searches if takes_part(search)]
    if not searches:
        return
    records, rows = searches[0].records, searches[0].rows
    enough = (meter.multiplier(meter.left.amount) * records.cap / (_SHARP * rows)) ** meter.norm
    open_ended = [each for each in searches if each.column.type == "text" and not is_closed(each.column)]
    lost = sum(each.mass[-2] for each in open_ended if each.mass[-2] > math.sqrt(each.variance[-2]))
    eager = min(_EAGERNESS * math.sqrt(lost / rows / len(searches)), _MOST_FOR_CATEGORIES)
    for_categories, for_counts, for_length = (
        meter.share(usable * min(share, max(enough, share / 100))) if share else Fraction(0)
        for share in (eager, _FOR_COUNTS, _FOR_LENGTH)
    )
    deviation = meter.multiplier(for_counts) * math.sqrt(2) * likely_limit(records.cap, meter)
    partitions = {search.name: _faint_cells(search, deviation) for search in searches}
    if for_categories and delta:
        known = {each.name: each.cells.listed for each in open_ended}
        candidates = records.joint_candidates(known, _VALUES_PER_UNIT, meter.norm)
        keys, _ = meter.select_keys(candidates, for_categories, delta, "find rare values")
        for name, found in zip(known, Records.by_column(keys, len(known)), strict=True):
            faint = partitions[name][1]
            partitions[name] = (
                Cells(np.concatenate([known[name], found])),
                np.insert(faint, -2, [True] * found.size),
            )
    coded = records.coded([(name, cells) for name, (cells, _) in partitions.items()])
    units = coded.unit_cells([faint for _, faint in partitions.values()])
    if not units.size:
        return
    limit, kept = _limit(units, records, meter, for_length)
    noisy = meter.add_noise(units.bounded(limit, meter.norm), for_counts, "count rare values")
    counts = np.split(noisy.values / kept, np.cumsum([faint.sum() for _, faint in partitions.values()]))
    for search, (cells, faint), own in zip(searches, partitions.values(), counts, strict=False):
        bias = _UNEVEN * np.maximum(own, 0) * min((1 - kept) / (1 - _KEPT), 1)
        search.absorb(cells, faint, own, (deviation_of(noisy) / kept) ** 2, bias**2)


def takes_part(search: Search) -> bool:
    """Whether most of a column's rows are known to be in leaves that stand well clear of the noise."""
    clear = ~_is_faint(search)
    clear[-2] = False
    return bool(search.mass[clear].sum() > (1 - _MOST_RARE) * search.rows)


def _is_faint(search: Search) -> NDArray[np.bool_]:
    """For each leaf, whether a sharper look could tell much more of it. That of unlisted values is not counted."""
    faint = search.mass < _FAINT * np.sqrt(search.variance)
    faint[search.intervals] |= (search.octaves() > 0) & (search.mass[search.intervals] < _TAIL * search.rows)
    faint[-2] = False
    return np.asarray(faint)


def _faint_cells(search: Search, deviation: float) -> tuple[Cells, NDArray[np.bool_]]:
    """The leaves, with faint ones cut as finely as so much noise allows, and which of those cells are faint."""
    faint, seen = _is_faint(search), search.histogram
    if not seen.mass.size:
        return search.cells, faint
    likely = seen.sure | (seen.scores > 3)
    beside = np.convolve(likely, np.ones(3), "full")[1:-1] > 0
    pieces = np.ones(likely.size, np.intp)
    for i in np.flatnonzero(faint[search.intervals]):
        low, high = seen.edges[i : i + 2]
        if seen.is_of_codes and high - low <= _MOST_PIECES:
            pieces[i] = high - low
        elif beside[i] and search.column.type in NUMERIC and grids.spans_magnitudes(low, high):
            clear = seen.mass[i] / (BESIDE[search.meter.norm] * deviation) if likely[i] else _MOST_PIECES
            pieces[i] = max(min(round(abs(np.log2(high / low))), clear), 1)
    cells = search.cut(pieces)
    within = faint[search.intervals][np.searchsorted(seen.edges[1:-1], cells.edges[1:])]
    return cells, np.concatenate([faint[: cells.listed.size], within, faint[-2:]])


def _limit(units: Vectors, records: Records, meter: Meter, amount: Fraction) -> tuple[float, float]:
    """The length to which units are held, and the share of rare values that this leaves."""
    lengths = _LENGTHS[_LENGTHS * records.cap >= (1 if records.row == 1 else 0.25)] * records.cap
    histogram = units.lengths(np.ones(units.size), meter.norm, lengths * (1 + 1e-6), 1)
    noisy = meter.add_noise(histogram, amount, "count rare values")
    number = np.where(noisy.values > 2.5 * deviation_of(noisy), noisy.values, 0)
    if not number.any():
        return math.sqrt(records.cap), 1
    values = number * lengths * np.maximum(lengths / records.cap, 1) ** (meter.norm - 1)
    kept = np.minimum(lengths[:, None] / lengths, 1) @ values / values.sum()
    first = int(np.argmax(kept >= _KEPT))
    return float(lengths[first]), float(kept[first])
