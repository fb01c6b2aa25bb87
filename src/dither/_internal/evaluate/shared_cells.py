"""Putting a real column and its synthetic twin into the same cells."""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.files import Column
from dither._internal.spec import ColumnType

_BINS, _CATEGORIES, _SPIKE = 20, 50, 0.05


@dataclass(frozen=True)
class Pair:
    name: str
    labels: list[str]  # of the cells
    real: Indices
    made: Indices
    exact: tuple[Indices, Indices]  # a code for each distinct value, in both
    ranges: frozenset[str]  # the labels of cells that are bins, and not single values
    weights: tuple[Floats, Floats]  # of the rows of both, with a mean of 1

    @property
    def size(self) -> int:
        return len(self.labels)


def code(name: str, kind: ColumnType, real: Column, made: Column, weights: tuple[Floats, Floats]) -> Pair:
    """Cells come from the real column: its commonest categories, or quantile bins with spikes set apart."""
    missing, rows = np.concatenate([real.mask, made.mask]), len(real)
    values, known = np.unique(np.concatenate([real.data, made.data])[~missing], return_inverse=True)
    exact = np.full(missing.size, values.size)
    exact[~missing] = known
    counts = np.bincount(exact[:rows], weights[0], values.size + 1)[:-1]
    if kind in ("text", "boolean") or np.count_nonzero(counts) <= _BINS:
        shown = np.argsort(-counts, kind="stable")[: min(_CATEGORIES, np.count_nonzero(counts))]
        shown = shown if kind == "text" else np.sort(shown)
        cell = np.full(values.size, shown.size)
        cell[shown] = np.arange(shown.size)
        labels, ranges = [*map(_written, values[shown]), "other"], []
    else:
        spike = counts >= _SPIKE * counts.sum()
        rest = np.where(spike, 0, counts)
        # A value that only the synthetic table has joins the real value below it.
        below = np.maximum.accumulate(np.where(rest > 0, np.cumsum(rest) - rest, 0))
        quantile = np.minimum(below * _BINS // (rest.sum() or 1), _BINS - 1).astype(np.intp)
        key = np.where(spike, _BINS + np.arange(values.size), quantile)
        _, firsts, cell = np.unique(key, return_index=True, return_inverse=True)
        cell, firsts = np.argsort(np.argsort(firsts))[cell], np.sort(firsts)
        labels = [_written(values[i]) + ("" if spike[i] else "+") for i in firsts]
        ranges = [label for label, i in zip(labels, firsts, strict=True) if not spike[i]]
    used, cells = np.unique(np.append(cell, len(labels))[exact], return_inverse=True)
    return Pair(
        name,
        [[*labels, "missing"][i] for i in used],
        cells[:rows],
        cells[rows:],
        (exact[:rows], exact[rows:]),
        frozenset(ranges),
        weights,
    )


def _written(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(".000000")
