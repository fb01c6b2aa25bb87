"""k-anonymity, l-diversity and t-closeness. They describe a table, and prove nothing about privacy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.evaluate.shared_cells import Pair


@dataclass(frozen=True)
class Anonymity:
    table: str
    k: int  # rows in the smallest group that agrees on the quasi-identifiers
    alone: float  # the share of rows that are a group by themselves
    diversity: int | None  # the fewest distinct sensitive values in a group
    closeness: float | None  # the largest distance of a group's sensitive values from the whole table's


def _groups(columns: Sequence[Indices]) -> Indices:
    group = np.zeros(columns[0].size, np.intp)
    for column in columns:
        group = np.unique(group * (int(column.max()) + 1) + column, return_inverse=True)[1]
    return group


def anonymity(quasi: Sequence[Pair], sensitive: Pair | None) -> list[Anonymity]:
    results = []
    for side, table in enumerate(("real", "synthetic")):
        group = _groups([pair.exact[side] for pair in quasi])
        sizes, diversity, closeness = np.bincount(group), None, None
        if sensitive:
            _, first = np.unique(_groups([group, sensitive.exact[side]]), return_index=True)
            cell = (sensitive.real, sensitive.made)[side]
            _, first_cell, counts = np.unique(_groups([group, cell]), return_index=True, return_counts=True)
            excess = counts / sizes[group[first_cell]] - np.bincount(cell)[cell[first_cell]] / cell.size
            diversity = int(np.bincount(group[first]).min())
            closeness = float(np.bincount(group[first_cell], np.maximum(excess, 0)).max())
        results.append(
            Anonymity(table, int(sizes.min()), float(np.mean(sizes[group] == 1)), diversity, closeness)
        )
    return results
