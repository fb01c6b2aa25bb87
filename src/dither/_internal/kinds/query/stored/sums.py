"""Adding up the cells of a stored figure, with intervals."""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats, Indices, totals
from dither._internal.kinds.query import estimates
from dither._internal.kinds.query.estimates import Ends, Estimate
from dither._internal.kinds.query.stored.cells import Mask, NotStoredError, Placing
from dither._internal.kinds.query.stored.tables import StoredTable
from dither._internal.postprocess.totals import multiplier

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
        """Of the cells times their `factors`, of which `largest` is the most that a lump's could be off by.

        Cells' own errors add as variances, and those from units that no cell could see add in full.
        """
        assert stored.deviation is not None
        cells, sizes, deviation = self.cells, np.abs(stored.values), stored.deviation
        has_rare = any(key.others and not key.has_missing for key in self.table.keys)
        if has_rare and sizes[cells.may_pass | cells.may_move].sum() > _MOST_UNSURE * sizes.sum():
            raise NotStoredError(
                "too many rows have values that were too rare to show, and could belong anywhere"
            )
        values = self._by_group(factors * stored.values, cells.is_counted)
        unsure = largest * (self._by_group(sizes, cells.may_pass) + sizes[cells.may_move].sum())
        unsure += self.table.doubt * self._by_group(np.abs(factors) * sizes, cells.is_counted)
        counted = cells.is_counted & (factors != 0)

        def interval(miss: float) -> Ends:
            (low, high), noise = stored.interval(miss), multiplier(False, miss) * deviation
            below, above = np.maximum(stored.values - low, 0), np.maximum(high - stored.values, 0)
            reaches = []
            for reach in np.where(np.less(factors, 0), [above, below], [below, above]):
                shared = np.sqrt(np.maximum(reach**2 - noise**2, 0)) if stored.unseen else 0 * noise
                own = noise if stored.unseen else np.maximum(noise, reach)
                own = np.sqrt(self._by_group((factors * own) ** 2, counted))
                reaches.append(np.hypot(own, self._by_group(np.abs(factors) * shared, counted)) + unsure)
            return values - reaches[0], values + reaches[1]

        note = f"{stored.note} {_UNSURE}".strip() if unsure.any() else stored.note
        own = np.sqrt(self._by_group((factors * deviation) ** 2, counted))
        return Estimate(values, interval, stored.unseen, note, own)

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
        return estimates.mean_of(centred, rows, means)
