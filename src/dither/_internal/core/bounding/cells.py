"""A public partition of a column."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices


@dataclass(frozen=True)
class Cells:
    """A public partition of a column: listed values, then intervals, then the rest, then missing.

    Interval i holds the unlisted values in (edges[i], edges[i + 1]], and the outer ones all beyond.
    If `merged` is given, it maps each of these cells to a coarser one.
    """

    listed: NDArray[Any]
    edges: Floats = field(default_factory=lambda: np.zeros(1))
    merged: Indices | None = None

    @property
    def rest(self) -> int:
        return self.listed.size + self.edges.size - 1

    @property
    def size(self) -> int:
        return self.rest + 2 if self.merged is None else int(self.merged.max()) + 1

    def place(self, values: NDArray[Any]) -> Indices:
        """The cell of each value, and last the cell of a missing one."""
        places = np.full(values.size + 1, self.rest + 1)
        places[:-1] = self.rest
        if self.edges.size > 1:
            places[:-1] = self.listed.size + np.searchsorted(self.edges[1:-1], values)
        if self.listed.size:
            order = np.argsort(self.listed)
            nearest = order[np.minimum(np.searchsorted(self.listed[order], values), order.size - 1)]
            found = self.listed[nearest] == values
            places[:-1][found] = nearest[found]
        return places if self.merged is None else self.merged[places]
