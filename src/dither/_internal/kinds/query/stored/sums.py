"""Adding up the cells of a stored figure, with intervals."""

from dataclasses import dataclass, replace

import numpy as np

from dither._internal.arrays import Floats, Indices, totals
from dither._internal.kinds.query import estimates
from dither._internal.kinds.query.estimates import Ends, Estimate
from dither._internal.kinds.query.stored.cells import Mask, NotStoredError, Placing
from dither._internal.kinds.query.stored.tables import StoredTable

_MOST_UNSURE = (
    0.05  # of a figure, in values that were too rare to be found and that a test or a key could divide
)
_UNSURE = "Its interval allows for the rows whose values the release does not name."


@dataclass(frozen=True)
class Adding:
    table: StoredTable
    cells: Placing
    group: Indices  # of each cell, or `size` if it has none
    size: int

    def _by_group(self, amounts: Floats, kept: Mask) -> Floats:
        return totals(self.group, np.where(kept, amounts, 0), self.size + 1)[:-1]

    def total(self, stored: Estimate, factors: Floats | float = 1.0, largest: float = 1) -> Estimate:
        """Of the cells times their `factors`, of which `largest` is the most that a lump's could be off by."""
        assert stored.deviation is not None
        cells, sizes = self.cells, np.abs(stored.values)
        is_rare = np.any(
            [np.isin(np.arange(sizes.size), k.others) for k in self.table.keys if not k.has_missing], axis=0
        )
        doubted = (cells.may_pass | cells.may_move) & is_rare & (sizes > 2 * stored.deviation)
        if sizes[doubted].sum() > _MOST_UNSURE * sizes[cells.is_counted].sum():
            raise NotStoredError(
                "too many rows have values that were too rare to show, and could belong anywhere"
            )
        unsure = largest * (self._by_group(sizes, cells.may_pass) + sizes[cells.may_move].sum())
        unsure += self.table.doubt * self._by_group(np.abs(factors) * sizes, cells.is_counted)
        found = estimates.added(stored, np.where(cells.is_counted, factors, 0), self.group, self.size)

        def interval(miss: float) -> Ends:
            low, high = found.interval(miss)
            return low - unsure, high + unsure

        return replace(
            found, interval=interval, note=f"{stored.note} {_UNSURE}".strip() if unsure.any() else stored.note
        )

    def of_values(self, function: str, counts: Estimate) -> Estimate:
        """The count, sum or mean of something that has one value in each cell."""
        cells = self.cells
        if function == "count":
            return self.total(counts)
        if cells.bounds is None and (cells.may_pass | cells.may_move).any():
            raise NotStoredError("some rows have values that it does not name, which could be of any size")
        low, high = cells.bounds or (0, 0)
        largest = max(high - low, abs(low), abs(high))
        summed = self.total(counts, cells.values, largest)
        if function == "sum":
            return summed
        rows = self.total(counts)
        means = summed.values / np.maximum(rows.values, 1e-300)
        centred = self.total(counts, cells.values - np.append(means, 0)[self.group], largest)
        return estimates.mean_of(centred, rows, means).within(*cells.bounds or (-np.inf, np.inf))
