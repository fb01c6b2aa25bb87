"""Putting a real column and its synthetic twin into the same cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, totals
from dither._internal.evaluate.clock_times import clock_text
from dither._internal.evaluate.column_values import ColumnValues
from dither._internal.kinds.synth.decoders import OTHER
from dither._internal.spec import ColumnType

_BINS, _CATEGORIES, _SPIKE = 20, 50, 0.05


@dataclass(frozen=True)
class Pair:
    """One column, in the sampled rows of both tables, or in all their rows."""

    name: str
    kind: ColumnType
    labels: list[str]  # of the cells
    real: Indices
    made: Indices
    exact: tuple[Indices, Indices]  # a code for each distinct value, in both
    values: NDArray[Any]  # by exact code; an empty cell's code comes after these
    numbers: Floats | None  # by exact code, with NaN for an empty cell; None unless the values have an order
    ranges: frozenset[str]  # the labels of cells that are bins, and not single values
    pooled: list[int]  # the cells for rare values and for placeholders
    empty: int | None  # the cell for no value

    @property
    def size(self) -> int:
        return len(self.labels)


def code(column: ColumnValues, all_rows: bool = False) -> Pair:
    """Cells come from the real column: its commonest categories, or quantile bins with spikes set apart.

    A placeholder has a cell of its own. Among the rare real values, it would pass for a perfect copy of them.
    """
    values = column.values
    counts = totals(column.real_codes, column.real.weights, values.size + 1)[:-1]
    if not column.is_ordered or column.real_values <= _BINS:
        shown = np.argsort(-counts, kind="stable")[: min(_CATEGORIES, column.real_values)]
        shown = shown if column.kind == "text" else np.sort(shown)
        cell = np.full(values.size, shown.size)
        cell[shown] = np.arange(shown.size)
        cell[column.placeholders | column.stand_ins] = shown.size + 1
        labels, ranges = [*map(_written, values[shown]), "other", OTHER], []
        pooled = [shown.size, shown.size + 1]
    else:
        spike = counts >= _SPIKE * counts.sum()
        rest = np.where(spike, 0, counts)
        # A value that only the synthetic table has joins the real value below it.
        below = np.maximum.accumulate(np.where(rest > 0, np.cumsum(rest) - rest, 0))
        quantile = np.minimum(below * _BINS // (rest.sum() or 1), _BINS - 1).astype(np.intp)
        key = np.where(spike, _BINS + np.arange(values.size), quantile)
        _, firsts, cell = np.unique(key, return_index=True, return_inverse=True)
        cell, firsts = np.argsort(np.argsort(firsts))[cell], np.sort(firsts)
        # A bin is named by its least real value, even if the copy has a smaller one.
        firsts = np.maximum(firsts, np.where(spike[firsts], 0, np.argmax(rest > 0)))
        labels = [_written(values[i]) + ("" if spike[i] else "+") for i in firsts]
        ranges, pooled = [label for label, i in zip(labels, firsts, strict=True) if not spike[i]], []
    exact = column.real_codes, column.made_codes
    if not all_rows:
        exact = exact[0][column.real.sample], exact[1][column.made.sample]
    cell = np.append(cell, len(labels))
    used = np.flatnonzero(sum(np.bincount(cell[codes], minlength=len(labels) + 1) for codes in exact))
    place = {int(old): new for new, old in enumerate(used)}
    cell = np.searchsorted(used, cell).astype(np.uint8)
    return Pair(
        column.name,
        column.kind,
        [[*labels, "missing"][i] for i in used],
        cell[exact[0]],
        cell[exact[1]],
        (exact[0].astype(np.int32), exact[1].astype(np.int32)),
        values,
        np.append(column.numbers, np.nan) if column.is_ordered else None,
        frozenset(ranges),
        [place[i] for i in pooled if i in place],
        place.get(len(labels)),
    )


def _written(value: object) -> str:
    if isinstance(value, np.timedelta64):
        return clock_text(value)
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(".000000")
