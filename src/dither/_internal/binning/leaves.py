"""One column's noisy distribution, and its coarser cells for a model. All post-processing.

A column is known in fine detail on its own, as weighted leaves: listed values and intervals. A model sees only a
few cells, each a set of leaves, since the noise in a joint table grows with its cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dither._internal.arrays import Floats, Indices, tally
from dither._internal.binning.density import Heap
from dither._internal.core.bounding import Cells
from dither._internal.spec import ColumnSpec, as_number

_MAX_CATEGORY_CELLS = 64
_WHOLE_STEPS = (10_000, 1000, 100, 10, 5, 1)

STEPS: dict[str, list[float]] = {
    "number": [*_WHOLE_STEPS, 0.5, 0.25, 0.1, 0.05, *(10.0**-places for places in range(2, 7))],
    "integer": [*_WHOLE_STEPS],
    "timestamp": [86_400, 3600, 900, 60],
}
"""The precisions that a column can be found to have, coarsest first."""

PART_STEPS = (0.5, 0.25, 0.05)
"""Those of them that are no number of decimals."""


def is_categorical(column: ColumnSpec) -> bool:
    return column.type in ("text", "boolean") or column.category


@dataclass(frozen=True)
class Leaves:
    column: ColumnSpec
    cells: Cells  # unmerged
    mass: Floats  # rows in each leaf, never negative
    variance: Floats  # of the noise in that
    step: float = 0  # every value is a multiple of this, if it is not zero
    found: Floats = field(default_factory=lambda: np.zeros(0))  # numbers that many units have, in order
    heaps: Sequence[Heap] = ()
    unlinked: bool = False  # as a key is, whose links with other columns are not worth measuring
    moved: float = 0  # rows that were counted in one place and are drawn in another
    counted: Floats = field(default_factory=lambda: np.zeros(0))  # numbers that were each seen to have rows

    @property
    def whole(self) -> bool:
        return self.column.type != "number"

    @property
    def places(self) -> int | None:
        """The decimals that its values have, if that is known."""
        if self.whole:
            return 0
        return len(f"{self.step:f}".rstrip("0").partition(".")[2]) if self.step else None

    def quantiles(self, fractions: Floats | list[float]) -> Floats:
        """Of an ordered column that has values."""
        listed, edges, mass = self.cells.listed, self.cells.edges, self.mass[:-2]
        lows, highs = np.append(listed, edges[:-1]), np.append(listed, edges[1:])
        order = np.argsort(highs, kind="stable")
        order = order[mass[order] > 0]
        after = np.cumsum(mass[order])
        ranks = np.column_stack([after - mass[order], after]).ravel() / after[-1]
        values = np.maximum.accumulate(np.column_stack([lows[order], highs[order]]).ravel())
        return np.asarray(np.interp(fractions, ranks, values))

    def fine(self, bins: int, least: float) -> Indices:
        """The cell of each leaf: about `bins` for an ordered column, or one for each category of `least` rows."""
        total, filled = max(float(self.mass.sum()), 1e-9), np.count_nonzero(self.mass)
        if self.unlinked:
            return self._merged(np.inf)
        if not is_categorical(self.column):
            # A few whole numbers may well be codes, so they stay apart where the noise allows.
            return self._merged(least if filled <= bins else max(least, total / bins))
        target = max(least, total / 1000)
        while (merged := self._merged(target)).max() >= _MAX_CATEGORY_CELLS:
            target *= 1.3
        groups = self._rollup()
        if groups is None:
            return merged
        # A cell never straddles two declared groups, so rare values join their own group's.
        return np.unique(
            np.where(self.mass >= target, merged + 1, 0) * (groups.max() + 1) + groups, return_inverse=True
        )[1]

    def coarse(self, fine: Indices, bins: int) -> Indices:
        """For each fine cell, a cell of a coarser view: the declared rollup, or about `bins` runs."""
        coarse = np.zeros(fine.max() + 1, np.intp)
        if (groups := self._rollup()) is not None:
            coarse[fine] = groups
        else:
            mass = tally([fine], [coarse.size], self.mass)
            coarse = _runs(mass, mass.sum() / bins)
            if self.mass[-1] and fine[-1] not in fine[:-1]:
                coarse[fine[-1]] = coarse.max() + 1
        return np.unique(coarse, return_inverse=True)[1]

    def _rollup(self) -> Indices | None:
        if not self.column.rollup:
            return None
        group = {
            as_number(v): i for i, values in enumerate(self.column.rollup.values(), start=1) for v in values
        }
        return np.array(
            [
                *(group.get(value, 0) for value in self.cells.listed),
                0,
                len(self.column.rollup) + 1 if self.mass[-1] else 0,
            ]
        )

    def _merged(self, target: float) -> Indices:
        """Cells in order of value, or for categories in order of size. Missing values keep one to themselves."""
        listed, edges, rest = self.cells.listed, self.cells.edges, self.cells.rest
        if is_categorical(self.column):
            order = np.argsort(-self.mass[: rest + 1], kind="stable")
        else:
            order = np.append(
                np.argsort(np.concatenate([listed, (edges[1:] + edges[:-1]) / 2]), kind="stable"), rest
            )
        merged = np.zeros(rest + 2, np.intp)
        merged[order] = _runs(self.mass[order], target)
        merged[-1] = merged.max() + 1 if self.mass[-1] and self.mass[:-1].any() else merged[order[-1]]
        return merged


def _runs(mass: Floats, target: float) -> Indices:
    """Number consecutive runs of about `target` mass. A leaf that heavy by itself starts its own run."""
    runs = np.zeros(mass.size, np.intp)
    run, held = 0, 0.0
    for i, weight in enumerate(mass):
        if weight and held and (held + weight / 2 > target or weight >= target):
            run, held = run + 1, 0.0
        runs[i], held = run, held + weight
    return runs


def even_runs(counts: Floats, deviation: float) -> Indices:
    """Where each run starts, of noisy counts whose differences noise explains.

    The runs minimise squared error plus a charge for each, by dynamic programming.
    """
    sums, n = np.concatenate([[0], np.cumsum(counts / deviation)]), counts.size
    cost, start = np.zeros(n + 1), np.zeros(n + 1, np.intp)
    for end in range(1, n + 1):
        first = max(0, end - 500)
        options = cost[first:end] - (sums[end] - sums[first:end]) ** 2 / np.arange(end - first, 0, -1)
        start[end], cost[end] = first + np.argmin(options), options.min() + 6
    starts = [n]
    while starts[-1]:
        starts.append(int(start[starts[-1]]))
    return np.array(starts[:0:-1], np.intp)


def smoothed(counts: Floats, deviation: float) -> Floats:
    """Noisy counts of ordered values, averaged over their even runs. Spikes survive."""
    starts = even_runs(counts, deviation)
    lengths = np.diff(starts, append=counts.size)
    means = np.add.reduceat(counts, starts) / lengths
    return np.repeat(np.where(means > deviation / np.sqrt(lengths), means, 0), lengths)
