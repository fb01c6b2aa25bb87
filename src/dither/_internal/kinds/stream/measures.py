"""A stream's released columns, from noisy totals to estimates and intervals. All of this is post-processing."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.files import Table, column_of
from dither._internal.kinds.stream.dropped import Dropped
from dither._internal.spec import ColumnType

Z = NormalDist().inv_cdf(0.975)

_UNSEEN = 0.15  # deviations that an interval is widened by, for dropped rows too few to be told from noise


def with_ends(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


@dataclass(frozen=True)
class Measure:
    """The count of rows, or the sum of a column."""

    name: str
    worth: float = 1  # of a grid point
    points: int = 1  # the most that one row can add
    whole: bool = True
    low: float = 1  # the bounds of one row's value
    high: float = 1
    corrected: bool = False  # whether dropped rows are added back, which needs all of them to be in one total

    @property
    def movable_ends(self) -> list[str]:
        """The ends of its interval that dropped rows could take the truth past."""
        _, low, high = with_ends(self.name)
        return [end for end, movable in ((low, self.low < 0), (high, self.high > 0)) if movable]

    def columns(
        self,
        points: Floats,
        deviation: float,
        dropped: Dropped | None,
        counts: Floats,
        count_deviation: float,
    ) -> Table:
        """The estimates and their 95% intervals, for keys with these noisy `counts` of rows."""
        values, margin = points * self.worth, Z * deviation * self.worth
        rows = np.array([values, values - margin, values + margin])
        if dropped:
            kept = counts.sum() - Z * count_deviation * math.sqrt(counts.size)
            unseen = _UNSEEN * deviation * self.worth / (max(self.high, 0) - min(self.low, 0))
            if self.low >= 0:
                lost = dropped.reach(np.maximum(values, 0) + margin, kept, self.high) / self.high
            else:  # values may cancel, so the total says nothing of their size
                lost = dropped.reach(np.maximum(counts, 0) + Z * count_deviation, kept)
            if self.low < 0:
                rows[1] += np.maximum(lost, unseen) * self.low
            if self.high > 0:
                rows[2] += np.maximum(lost, unseen) * self.high
            if self.corrected:
                rows[1] = np.minimum(rows[1] + dropped.at_least * max(self.low, 0), rows[2])
                rows[0] = np.clip(values * (1 + dropped.likely / np.maximum(counts, 1)), rows[1], rows[2])
        is_open = np.isinf(rows)
        rows[is_open] = 0
        kind: ColumnType = "integer" if self.whole else "number"
        if self.whole:
            rows = np.clip(np.round(rows), -(2**62), 2**62)
        else:  # digits far below the noise say nothing
            rows = np.round(rows, max(0, 3 - math.floor(math.log10(margin))))
        rows = (rows if self.low < 0 else np.maximum(rows, 0)) + 0.0
        columns = (column_of(row, kind, missing) for row, missing in zip(rows, is_open, strict=True))
        return Table(with_ends(self.name), (kind,) * 3, tuple(columns))
