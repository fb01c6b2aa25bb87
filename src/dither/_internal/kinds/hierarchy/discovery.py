"""Finding what is not declared: the values of a column, how many rows a unit may count for, and what that removes.

Privacy. A value is listed only if it passes the meter's key selection. The limit is read off a noisy histogram in
which each unit has one vote; a poor choice costs accuracy and never privacy. What it removes is read off noisy
numbers of units by size class, in which each unit again has one vote, shared between two classes (`Vectors.by_size`).
The classes of survey weights are chosen as the limit is.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.binning.weights import weight_edges
from dither._internal.core.bounding import Records, key_shares
from dither._internal.core.mechanisms import Meter
from dither._internal.files import column_of
from dither._internal.kinds.hierarchy.design import Design
from dither._internal.kinds.hierarchy.intervals import Removed
from dither._internal.postprocess import magnitudes, tails
from dither._internal.spec import ColumnSpec

Values = NDArray[Any]

_EDGES = np.unique(np.floor(np.clip(magnitudes.MAGNITUDES, 1, 2**24)))
_MIDDLES = (np.append(0, _EDGES[:-1]) + 1 + _EDGES) / 2
_CLASSES = 2.0 ** np.arange(
    -4, 20
)  # sizes of units, as multiples of the limit; those below it show the tail's slope
_ABRUPT = 8  # deviations of units in the limit's own bin
_CLIFF = 20  # deviations of units at the cap, with none to be seen past it

WEIGHT_CLASSES = 12
_SEEN_CLASSES = 8  # the most that the weights which can be seen may take up; the others show the tail
_IN_FIRST_CLASS = 0.6  # of the units
_HEAVIEST_FIRST = 2.0**22  # so that floats hold any table's counts exactly


def declared_values(column: ColumnSpec) -> Values | None:
    """The categories that are public, in order."""
    values = column.listed or column.spanned
    return column_of(values, column.type).data if values else None


def _values_per_unit(single: bool) -> int:
    return 1 if single else 6


def threshold(meter: Meter, amount: Fraction, columns: int, single: bool) -> float:
    """Roughly how many units a value needs for `find_values` to name it."""
    votes = key_shares(_values_per_unit(single), meter.norm)
    noise = meter.calibrate(votes[0], amount / columns)
    return meter.threshold(votes, noise, meter.left.delta / columns) / votes[0]


def find_values(
    records: Records, columns: Mapping[str, ColumnSpec], meter: Meter, amount: Fraction, room: int
) -> dict[str, Values]:
    """The values that enough units have, in order. The commonest are kept, so as to make `room` cells at most."""
    delta, found = meter.left.delta / len(columns), {}
    for name, column in columns.items():
        none = column_of([], column.type).data
        candidates = records.candidates(name, none, _values_per_unit(records.single), meter.norm)
        values, weights = meter.select_keys(candidates, amount / len(columns), delta, "find common values")
        found[name] = values[np.argsort(-weights.values, kind="stable")]
    cut = set[str]()  # these will need a cell for the rest
    while math.prod(max(values.size + (name in cut), 1) for name, values in found.items()) > room:
        widest = max(found, key=lambda name: found[name].size)
        found[widest] = found[widest][:-1]
        cut.add(widest)
    return {name: np.sort(values) for name, values in found.items()}


def find_limit(
    records: Records, meter: Meter, amount: Fraction, design: Design, noise: float
) -> tuple[int, bool]:
    """The limit that balances the rows it removes against the noise, for an average cell of every level.

    It comes with whether sizes end there abruptly, so that there seems to be nothing to remove.
    `noise` is the deviation that the design's whole budget would buy at a limit of one row.
    """
    histogram = records.sizes().lengths(np.ones(1), 1, _EDGES, 1)
    noisy = meter.add_noise(histogram, amount, "see how many rows units have")
    seen = magnitudes.occupied(noisy)
    if not seen.any():
        return 1, False
    likely = magnitudes.with_tails(noisy, seen)
    excess = np.maximum(_MIDDLES - _EDGES[:, None], 0)
    bias = np.outer(excess @ likely, 1 / np.array(design.sizes)) / math.prod(design.shape)
    best = np.argmin(np.log(np.hypot(bias, np.outer(_EDGES, noise * design.errors[:, 2]) + 1e-9)).sum(axis=1))
    deviation = float(noisy.deviation[0])
    return int(_EDGES[best]), bool(
        likely[best] > _ABRUPT * deviation and likely[best + 1 :].sum() < deviation
    )


def find_weight_classes(records: Records, meter: Meter, amount: Fraction, column: ColumnSpec) -> Floats:
    """Doubling sizes for the whole weight of a unit, of which the first holds most units."""
    edges = weight_edges(column) if records.single else magnitudes.MAGNITUDES
    histogram = records.total_weights().lengths(np.ones(1), 1, edges, 1)
    seen = magnitudes.occupied(meter.add_noise(histogram, amount, "see how heavy the weights are"))
    if seen.any():
        usual = edges[np.searchsorted(np.cumsum(seen), _IN_FIRST_CLASS * seen.sum())]
        first = max(usual, edges[seen > 0][-1] / 2 ** (_SEEN_CLASSES - 1))
    else:
        first = max(float(column.bounds[1]) / 2 ** (_SEEN_CLASSES - 1), edges[0]) if column.bounds else 1
    return min(float(first), _HEAVIEST_FIRST) * 2.0 ** np.arange(WEIGHT_CLASSES)


def find_removed(records: Records, meter: Meter, amount: Fraction) -> Removed:
    """The rows that units have past their cap. Units too few to be seen are taken to continue the tail that is."""
    multiples = _CLASSES[records.cap * _CLASSES >= 1]
    classes = records.sizes().by_size(np.ones(1), records.cap * multiples, 1, signed=False)
    noisy = meter.add_noise(classes, amount, "see how many rows the limit removes")
    counts = tails.Counts(noisy.values, np.maximum(noisy.deviation, 1e-9), laplace=meter.norm == 1)
    sizes, last = records.cap * multiples, counts.last_clear
    seen = (np.maximum(counts.values, 0) + 3 * counts.deviations)[: last + 1] @ sizes[: last + 1]
    if multiples[last] == 1 and counts.values[last] > _CLIFF * counts.deviations[last]:
        sizes = sizes[last:]  # sizes end at the cap, so the slope before it says nothing
        counts = replace(counts, values=counts.values[last:], deviations=counts.deviations[last:])
    draws = np.maximum(tails.plausible(counts) @ np.maximum(sizes - records.cap, 0), 0)
    low, cautious, median, high = np.quantile(draws, [0.025, 0.1, 0.5, 0.975]).tolist()
    # Where the removed rows cannot be told from none, adding the median back would add more error than it takes away.
    likely = median if low > 0 and last > np.argmax(multiples == 1) else cautious
    return Removed(likely, low, math.inf if high - median > tails.UNBOUNDED * seen else high)
