"""A column of the public node list, as a few labels. It is public, so reading it costs nothing."""

from dataclasses import dataclass

import numpy as np

from dither._internal.files import Column
from dither._internal.kinds.graph.adjacency import Places
from dither._internal.kinds.graph.trusted.edge_rows import Nodes
from dither._internal.spec import ColumnType, find_name

MAX_LABELS = 32
_BINS = 8


@dataclass(frozen=True, eq=False)
class Attribute:
    name: str
    labels: Places
    count: int

    @classmethod
    def of(cls, nodes: Nodes, name: str | None) -> "Attribute | None":
        """The named column. By default it is the first that has few values, each shared by several nodes."""
        table = nodes.table
        kinds = dict(zip(table.names[1:], table.types[1:], strict=True))
        if name is not None:
            name = find_name(name, kinds, "attribute of the nodes called")
        else:
            most = min(2 * MAX_LABELS, len(nodes) // 2)
            name = next((title for title in kinds if 2 <= _ranks(table[title]).max() + 1 <= most), None)
        if name is None:
            return None
        labels = _coarse(_ranks(table[name]), kinds[name])
        return cls(name, labels, int(labels.max()) + 1)


def _ranks(column: Column) -> Places:
    """Of each value among the distinct ones. A missing value is one more, and the last."""
    values, ranks = np.unique(column.compressed(), return_inverse=True)
    filled = np.full(column.size, values.size)
    filled[~np.ma.getmaskarray(column)] = ranks
    return filled


def _coarse(ranks: Places, kind: ColumnType) -> Places:
    """Too many values become equal bins if they measure something, and otherwise the commonest and the rest."""
    sizes = np.bincount(ranks)
    if sizes.size <= MAX_LABELS:
        return ranks
    if kind == "text" or (kind == "integer" and sizes.size <= 2 * MAX_LABELS):
        merged = np.minimum(np.argsort(np.argsort(-sizes, kind="stable")), MAX_LABELS - 1)
    else:
        merged = np.unique((np.cumsum(sizes) - sizes) * _BINS // ranks.size, return_inverse=True)[1]
    return merged[ranks]
