"""Nested areas. Level 0 is the whole, and the areas of the last level are the leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Indices


@dataclass(frozen=True, eq=False)
class Families:
    """The areas of one level, grouped by parent. Siblings are adjacent, and no parent is childless."""

    parent: Indices

    @cached_property
    def starts(self) -> Indices:
        return np.flatnonzero(np.diff(self.parent, prepend=-1))

    def sums(self, values: NDArray[Any]) -> NDArray[Any]:
        """For each parent, the sum of its children's rows."""
        return np.add.reduceat(values, self.starts)


Tree = Sequence[Families]
"""From the top down. The whole is the only child of a parent that does not exist."""
