"""One column's noisy distribution, its coarse cells for the model, and the way back to values.

A column is known in fine detail on its own, as weighted leaves: listed values and intervals. The model sees only
a few cells, each a set of leaves, since the noise in a joint table grows with its cells. All post-processing.
"""

from dataclasses import dataclass

import numpy as np

from dither.files import Column, column_of
from dither.relational import Cells, Floats, Indices
from dither.spec import ColumnType
from dither.synth.model import Codes, allot

OTHER = "(other)"
_MAX_CATEGORY_CELLS = 64


@dataclass(frozen=True)
class Leaves:
    kind: ColumnType
    cells: Cells  # unmerged
    mass: Floats  # rows in each leaf, never negative
    closed: bool  # the listed values are declared, so any other is written as missing

    @property
    def whole(self) -> bool:
        """Whether values are whole numbers, as dates (days) and timestamps (seconds) are here."""
        return self.kind != "number"

    def merged(self, bins: int, least: float) -> Cells:
        """About `bins` cells for an ordered column, or a cell for each category with `least` rows."""
        listed, rest = self.cells.listed, self.cells.rest
        total = max(float(self.mass.sum()), 1e-9)
        if self.kind in ("text", "boolean"):
            order = np.argsort(-self.mass[: rest + 1], kind="stable")
            target = max(least, total / 1000)
            if np.count_nonzero(self.mass >= target) > _MAX_CATEGORY_CELLS:
                target = total / _MAX_CATEGORY_CELLS
        else:
            middles = (self.cells.edges[1:] + self.cells.edges[:-1]) / 2
            order = np.append(np.argsort(np.concatenate([listed, middles]), kind="stable"), rest)
            few = (
                np.count_nonzero(self.mass[:rest]) <= 1.5 * bins
            )  # probably codes, whose order means nothing
            target = least if few else max(least, total / bins)
        merged = np.zeros(rest + 2, np.intp)
        merged[order] = _runs(self.mass[order], target)
        merged[-1] = merged.max() + 1 if self.mass[-1] and self.mass[:-1].any() else merged[order[-1]]
        if self.closed and self.mass[-1]:
            merged[rest] = merged[-1]
        return Cells(listed, self.cells.edges, np.unique(merged, return_inverse=True)[1])

    def decode(self, merged: Indices, codes: Codes, generator: np.random.Generator) -> Column:
        listed, edges, rest = self.cells.listed, self.cells.edges, self.cells.rest
        mass = self.mass.copy()
        mass[-1] += 1e-9  # with nothing else to go on, a cell is missing
        leaf = allot((merged == np.arange(merged.max() + 1)[:, None]) * mass, codes, generator)
        missing = leaf > rest if self.kind == "text" and not self.closed else leaf >= rest
        if self.kind in ("text", "boolean"):
            filler = [OTHER, ""] if self.kind == "text" else [False, False]
            return column_of(np.array([*listed, *filler], listed.dtype)[leaf], self.kind, missing)
        low = np.concatenate([listed, edges[:-1], [0, 0]])[leaf]
        high = np.concatenate([listed, edges[1:], [0, 0]])[leaf]
        values = high - (high - low) * generator.random(leaf.size)
        if self.whole:
            whole = np.clip(np.ceil(values), -(2.0**63), np.nextafter(2.0**63, 0)).astype(np.int64)
            unit = {"date": "datetime64[D]", "timestamp": "datetime64[s]"}.get(self.kind, "int64")
            return column_of(whole.astype(unit), self.kind, missing)
        # Digits far below an interval's width would be false precision.
        scale = 10.0 ** np.clip(2 - np.floor(np.log10(np.where(high > low, high - low, 1))), 0, 9)
        rounded = np.clip(np.round(values * scale) / scale, low, high)
        return column_of(np.where(high > low, rounded, high) + 0.0, self.kind, missing)


def _runs(mass: Floats, target: float) -> Indices:
    """Number consecutive runs of about `target` mass. A leaf that heavy by itself starts its own run."""
    runs = np.zeros(mass.size, np.intp)
    run, held = 0, 0.0
    for i, weight in enumerate(mass):
        if weight and held and (held + weight / 2 > target or weight >= target):
            run, held = run + 1, 0.0
        runs[i], held = run, held + weight
    return runs
