"""A second search for categories, in the columns that the first left with many rows in no listed value.

The first search gives every column the same share, since nothing is known yet. Afterwards it is plain which columns
lost rows, and a lost category is a worse error than noise in a count. Like columns, such as a first and a second
diagnosis, also lend each other their values: one that is public already needs no threshold, only a count.

Privacy. New values pass the meter's key selection, and lent ones have passed it in another column or were declared
there. Counts are marginals of the weighted records. Which columns are searched, and for how much, follows from earlier
noisy counts.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.binning.marginals import measure_marginal
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.graphical.least_squares import deviation_of

_EAGERNESS = 1.2  # a column's share of the budget, over the root of its lost rows' share of the whole table
_MOST_FOR_ONE, _MOST_FOR_ALL = 0.2, 0.35  # of the budget that is left
_LEAST_LOST = 0.05  # of a column's rows
_SHARP = 0.03  # with less noise than this share of rows, a search that found nothing has met identifiers
_COUNT_SHARE = Fraction(1, 5)
_VALUES_PER_UNIT = 20
_LENT_CLEAR = 3.5  # deviations by which a lent value must stand out, as the column may never have it


def search_again(
    records: Records, leaves: Mapping[str, Leaves], meter: Meter, rows: float
) -> dict[str, Leaves]:
    """The same columns, some with more values. `rows` is a noisy count of the records' weight."""
    shares = {
        name: min(_EAGERNESS * math.sqrt(column.mass[-2] / rows / len(leaves)), _MOST_FOR_ONE)
        for name, column in leaves.items()
        if _worth_searching(column, rows)
    }
    if not shares or not meter.left.delta:
        return dict(leaves)
    scale = min(1, _MOST_FOR_ALL / sum(shares.values()))
    amounts = {name: meter.share(share * scale) for name, share in shares.items()}
    delta, result = meter.left.delta / len(shares), dict(leaves)
    known = {name: column.cells.listed for name, column in leaves.items() if is_categorical(column.column)}
    for name, amount in amounts.items():
        most = 1 if records.single else _VALUES_PER_UNIT
        candidates = records.candidates(name, known[name], most, meter.norm)
        found, _ = meter.select_keys(candidates, amount * (1 - _COUNT_SHARE), delta, "find common values")
        known[name] = np.concatenate([known[name], found])
    for name, amount in amounts.items():
        like = [values for other, values in known.items() if _alike(known[name], values) and other != name]
        lent = sorted({value for values in like for value in values.tolist()} - set(known[name].tolist()))
        if lent or known[name].size > leaves[name].cells.listed.size:
            listed = np.concatenate([known[name], np.array(lent, known[name].dtype)])
            coded = records.coded([(name, Cells(listed))])
            noisy = measure_marginal(
                coded, (0,), rows, meter, amount * _COUNT_SHARE, "measure single columns"
            )
            result[name] = _with_counts(leaves[name], listed, len(lent), noisy.values, deviation_of(noisy))
    return result


def _worth_searching(column: Leaves, rows: float) -> bool:
    if not is_categorical(column.column) or column.column.listed or column.mass[-2] < _LEAST_LOST * rows:
        return False
    return bool(column.cells.listed.size) or math.sqrt(column.variance[-2]) > _SHARP * rows


def _alike(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    """Whether two columns seem to draw on one list of values."""
    shared = len(set(ours.tolist()) & set(theirs.tolist()))
    return ours.dtype == theirs.dtype and shared >= max(2, min(ours.size, theirs.size) / 2)


def _with_counts(
    column: Leaves, listed: NDArray[Any], lent: int, counts: NDArray[np.float64], deviation: float
) -> Leaves:
    """`listed` has the column's old values, then those found, and last so many lent ones."""
    mass, variance = counts.copy(), np.full(counts.size, deviation**2)
    old = [*range(column.cells.listed.size), -1]  # the rest has shrunk, but missing is as it was
    gain = variance[old] / (variance[old] + column.variance[old])
    mass[old] += gain * (column.mass[old] - mass[old])
    variance[old] *= 1 - gain
    own = listed.size - lent
    mass[:own] = np.maximum(mass[:own], np.sqrt(variance[:own]))
    kept = np.ones(mass.size, np.bool_)
    kept[own:-2] = mass[own:-2] > _LENT_CLEAR * deviation
    # The rest was counted before too, when it held all that is newly listed.
    newly = mass[column.cells.listed.size : -2][kept[column.cells.listed.size : -2]]
    now = mass[-2] + mass[~kept].sum(), deviation**2 * (1 + np.count_nonzero(~kept))
    before = column.mass[-2] - newly.sum(), column.variance[-2] + deviation**2 * newly.size
    variance[-2] = 1 / (1 / now[1] + 1 / before[1])
    mass[-2] = variance[-2] * (now[0] / now[1] + before[0] / before[1])
    mass[-2] *= mass[-2] > 2 * math.sqrt(variance[-2])
    mass[-1] *= column.mass[-1] > 0
    return replace(
        column, cells=Cells(listed[kept[:-2]]), mass=np.maximum(mass[kept], 0), variance=variance[kept]
    )
