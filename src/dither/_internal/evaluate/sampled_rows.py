"""What the checks of patterns between columns share: the sampled rows, and what counts as evidence in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.evaluate.column_values import Marks
from dither._internal.evaluate.findings import beyond_chance
from dither._internal.evaluate.reading import Side
from dither._internal.evaluate.shared_cells import Pair

SCREEN = 2000  # rows on which a pattern is tried first
SUPPORT = 20  # real units that would have broken a pattern, were its columns unrelated
LEAST = 0.005  # of the copy's rows, for a pattern to be mentioned


@dataclass(frozen=True)
class Tables:
    real: Side
    made: Side
    chance: float  # for one pattern among the many that are tried

    def unusual(self, broken: Marks, in_real: Marks | None = None) -> bool:
        """Whether more of the copy's units break a pattern than real ones do, which by default is none."""
        ours = 0 if in_real is None else self.real.units_among(self.real.sample[in_real])
        theirs = self.made.units_among(self.made.sample[broken])
        return beyond_chance(self.real, self.made, ours, theirs, self.chance)

    def supported(self, share: float) -> bool:
        return share * min(self.real.units, self.real.sample.size) >= SUPPORT


def numbers(pair: Pair, side: int, rows: Indices | slice = slice(None)) -> Floats:
    """Side 0 is the real table, and 1 the copy."""
    assert pair.numbers is not None
    return pair.numbers[pair.exact[side][rows]]


def screen(pairs: Sequence[Pair], rows: int, side: int = 0, seed: int = 0) -> Floats:
    """Some random rows of one table, with a line for each column."""
    some = np.random.default_rng(seed).integers(pairs[0].exact[side].size, size=rows)
    return np.array([numbers(pair, side, some) for pair in pairs])


def differ(one: Floats, other: Floats) -> Marks:
    """By more than rounding. An empty cell differs from nothing."""
    return np.asarray(np.abs(one - other) > 0.00501 + 1e-7 * np.abs(other))
