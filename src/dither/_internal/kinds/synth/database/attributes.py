"""How popular the rows of a public table are, and the coarse attributes by which the model knows them.

Privacy. Popularity is one noisy marginal of the weighted records, with a cell for each public row. All else comes from
that and from the public table.
"""

import math
from collections.abc import Collection
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.binning.marginals import measure_marginal
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.files import Table
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.kinds.synth.database.public_tables import coded
from dither._internal.kinds.synth.identifiers import is_named_as_id
from dither._internal.spec import ColumnSpec

_MOST_ATTRIBUTES, _CATEGORIES, _BINS = 4, 16, 10
# Rows that are a class each; the share of one, and of all.
_MOST_POPULAR, _POPULAR, _COVERED = (40, 1 / 80, 0.35)
_LEFT_OVER, _USED = 0.5, 0.2  # shares of our rows, and of the faint public rows
_FEW = 12  # public rows, which need no other attribute than which they are


class Attribute(NamedTuple):
    classes: Indices  # of each public row, from 0
    is_ordered: bool

    @property
    def declared(self) -> ColumnSpec:
        values = tuple(range(int(self.classes.max()) + 1))
        return ColumnSpec(type="integer", values=values, category=not self.is_ordered)


def measure_popularity(
    records: Records, item: str, count: int, rows: float, meter: Meter, amount: Fraction
) -> Floats:
    """Rows that do not stand clear of the noise are left out, or else drawn towards their mean."""
    marginal = records.coded([(item, Cells(np.arange(float(count))))])
    noisy = measure_marginal(marginal, (0,), rows, meter, amount, "see which public rows are popular")
    counts, deviation = noisy.values[:count], deviation_of(noisy)
    is_clear = counts > noisy.margin(min(0.01, 0.1 / count))[0]
    faint = counts[~is_clear]
    if not faint.size:
        return counts
    # Their own sum is noisy where they are many, and what the clear ones leave is then the better guide.
    left, variance = rows - counts[is_clear].sum() - noisy.values[count:].sum(), is_clear.sum() + 3
    mean = max((left * faint.size + faint.sum() * variance) / (faint.size + variance), 0) / faint.size
    spread = max(float(faint.var()) - deviation**2 * (1 + 2 * math.sqrt(2 / faint.size)), 0)
    # Where the faint rows have few of ours, or have them very unevenly, most of them are unused.
    is_sparse = mean * faint.size < _LEFT_OVER * rows or 2 * mean**2 < _USED * (spread + mean**2)
    if is_sparse and mean < deviation and is_clear.any():
        return np.where(counts > noisy.margin(min(0.01, 2 / count))[0], counts, 0)
    shrunk = np.maximum(mean + spread / (spread + deviation**2) * (counts - mean), 0.05 * mean)
    shrunk *= mean / max(shrunk[~is_clear].mean(), 1e-300)
    return np.where(is_clear, counts, shrunk) + 1e-3 * (not (mean or is_clear.any()))


def choose_attributes(
    public: Table, popularity: Floats, key: Collection[str], matched: Collection[str]
) -> list[Attribute]:
    """From the public columns that are neither the `key` nor `matched` with a parent's.

    Where a few rows are very popular, and any row can have them, the first gives each of those a class.
    """
    shares, found = popularity / popularity.sum(), {}
    popular = np.argsort(-shares, kind="stable")[:_MOST_POPULAR]
    popular = popular if len(public) <= _MOST_POPULAR else popular[shares[popular] > _POPULAR]
    itself = np.full(len(public), popular.size)
    itself[popular] = np.arange(popular.size)
    for title, kind in zip(public.names, public.types, strict=True):
        values, codes = coded(public[title])
        is_ordered = kind not in ("text", "boolean") and not is_named_as_id(title)
        if title not in (*key, *matched) and values.size and (is_ordered or values.size <= len(public) / 2):
            classes = _bins(codes, shares) if is_ordered else _commonest(codes, shares)
            if np.bincount(classes, shares).max() < 0.95:
                found[title] = Attribute(classes, is_ordered)
    order = sorted(found, key=lambda title: found[title].is_ordered)
    chosen = [found[title] for title in order] if len(public) > _FEW else []
    if (shares[popular].sum() > _COVERED and not matched) or not chosen:
        chosen.insert(0, Attribute(itself, False))
    return chosen[:_MOST_ATTRIBUTES]


def _commonest(codes: Indices, shares: Floats) -> Indices:
    ranks = np.argsort(np.argsort(-np.bincount(codes, shares), kind="stable"))
    return np.unique(np.minimum(ranks, _CATEGORIES)[codes], return_inverse=True)[1]


def _bins(codes: Indices, shares: Floats) -> Indices:
    mass = np.bincount(codes, shares)
    return np.unique(
        ((np.cumsum(mass) - mass / 2) * _BINS).astype(int).clip(0, _BINS - 1)[codes], return_inverse=True
    )[1]
