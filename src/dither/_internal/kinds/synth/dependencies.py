"""Columns that another column fixes, or leaves empty: a code's name, or the income of a child. All post-processing."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from dither._internal.arrays import Indices
from dither._internal.postprocess.saved_model import Stored

FREE, FILLED = -1, -2  # what a rule can ask for, besides one leaf
_DONORS = 12  # of which the one with the nearest pattern is taken


class Dependency(Stored):
    source: NonNegativeInt  # both are places among the decoders
    column: NonNegativeInt
    wanted: list[int] = Field(min_length=1)  # for each leaf of the source: the column's leaf, FREE or FILLED

    def broken(self, leaves: Sequence[Indices], missing: int) -> NDArray[np.bool_]:
        """`missing` is the column's last leaf."""
        wanted, own = np.array(self.wanted)[leaves[self.source]], leaves[self.column]
        return np.asarray(((wanted >= 0) & (own != wanted)) | ((wanted == FILLED) & (own == missing)))

    def is_of_emptiness(self, missing: int) -> bool:
        return set(self.wanted) <= {FREE, FILLED, missing}


def enforce_dependencies(
    rules: Sequence[Dependency],
    leaves: list[Indices],
    missing: Sequence[int],
    together: Collection[int],
    generator: np.random.Generator,
) -> None:
    """`missing` has each column's last leaf, and `together` the columns that are empty in set patterns.

    A row whose cells are wrongly empty or filled takes the pattern of a row like it that breaks no rule.
    """
    emptying = [rule for rule in rules if rule.is_of_emptiness(missing[rule.column])]
    for source in dict.fromkeys(rule.source for rule in emptying):
        own = [rule for rule in emptying if rule.source == source]
        broken = np.any([rule.broken(leaves, missing[rule.column]) for rule in own], axis=0)
        columns = {*(rule.column for rule in own), *together} - {source}
        for leaf in np.unique(leaves[source][broken]):
            alike = leaves[source] == leaf
            rows, sound = np.flatnonzero(alike & broken), np.flatnonzero(alike & ~broken)
            if not sound.size:
                same = np.all([np.equal(rule.wanted, rule.wanted[leaf]) for rule in own], axis=0)
                sound = np.flatnonzero(same[leaves[source]] & ~broken)
            if not sound.size:
                continue
            offered = generator.choice(sound, (_DONORS, rows.size))
            differ = {
                c: (leaves[c][rows] == missing[c]) != (leaves[c][offered] == missing[c]) for c in columns
            }
            nearest = np.sum(list(differ.values()), axis=0).argmin(axis=0), np.arange(rows.size)
            for column, changes in differ.items():
                changed = changes[nearest]
                leaves[column][rows[changed]] = leaves[column][offered[nearest][changed]]
    for rule in rules:
        wanted = np.array(rule.wanted)[leaves[rule.source]]
        leaves[rule.column] = np.where(wanted >= 0, wanted, leaves[rule.column])
