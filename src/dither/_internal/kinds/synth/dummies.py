"""Which columns may be the dummies of one category, going by their names and noisy shares. All post-processing."""

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from dither._internal.binning.leaves import Leaves

_SLACK = 0.03  # of the rows, beyond the noise
_MOST_DUMMIES = 60


def dummy_groups(columns: Mapping[str, Leaves]) -> list[dict[str, float]]:
    """Columns of 0 and 1 that are named alike and have few enough 1s for one in each row, with their shares of 1s."""
    stems = defaultdict[str, dict[str, float]](dict)
    for name, leaves in columns.items():
        stem = re.fullmatch(r"(.*\D)\d+", name) or re.fullmatch(r"(.+?)[_.=: ].+", name)
        if stem and (share := _share_of_ones(leaves)) is not None:
            stems[stem[1]][name] = share
    return [
        group
        for group in stems.values()
        if 1 < len(group) <= _MOST_DUMMIES and sum(group.values()) < 1 + _SLACK + 3 * _noise(group, columns)
    ]


def _share_of_ones(leaves: Leaves) -> float | None:
    """None unless it has only 0 and 1, and no gaps."""
    if leaves.column.type not in ("integer", "number", "boolean") or not leaves.mass.any():
        return None
    cells, mass = leaves.cells, leaves.mass
    values = np.append(cells.listed, np.where(np.diff(cells.edges) <= 1, cells.edges[1:], np.nan))
    if mass[:-2][np.isin(values, (0, 1))].sum() < mass.sum() * (1 - 1e-9):
        return None
    return float(mass[:-2][values == 1].sum() / mass.sum())


def _noise(group: Mapping[str, float], columns: Mapping[str, Leaves]) -> float:
    return float(np.sqrt(sum(columns[name].variance[-1] / columns[name].mass.sum() ** 2 for name in group)))
