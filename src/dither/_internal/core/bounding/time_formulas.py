"""Formulas that set a time against others, such as its parent's. The privacy argument is that of `formulas`."""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding.formulas import Difference, Formula

WHOLE = 2**20  # a portion of 1


@dataclass(frozen=True)
class Offset(Formula):
    """Where the second source lies from the first: 0 to 5 for far before, near before, at it, well within `reach`
    after it, within that, and further. It is 6 where only the first is missing."""

    difference: Difference
    reach: float

    def _of(self, *values: Floats) -> Floats:
        steps = self.difference.of(*values)
        after = 2 + np.searchsorted([0, self.reach / 16, self.reach], steps)
        classes = np.where(steps < 0, steps >= -self.reach, after)
        return np.select([np.isnan(values[1]), np.isnan(values[0])], [np.nan, 6], classes)


@dataclass(frozen=True)
class Limit(Formula):
    """The `fixed` end of a window, or a time that lies within that end.

    The first source only gives the number of rows. A second is the time, and a third the one from which it is counted.
    """

    fixed: float
    is_upper: bool
    lengths: tuple[int, int] = (1, 1)  # as in `Difference`
    counted: Difference | None = None

    def _of(self, *values: Floats) -> Floats:
        if len(values) == 1:
            return np.full(values[0].size, self.fixed)
        time = Difference((), self.lengths).start(values[1])
        if self.counted:
            time = self.counted.of(values[2], time)
        return np.asarray((np.fmin if self.is_upper else np.fmax)(time, self.fixed))


@dataclass(frozen=True)
class Year(Formula):
    """Of a date or a timestamp. `day` is a day's length in its units."""

    day: int

    def _of(self, *values: Floats) -> Floats:
        days = np.clip(np.nan_to_num(values[0] // self.day), -(10**8), 10**8).astype(np.int64)
        years = days.astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64) + 1970
        return np.where(np.isnan(values[0]), np.nan, years)


class Portion(Formula):
    """How far the first source is on the way from the second to the third, from 0 to `WHOLE`."""

    def _of(self, *values: Floats) -> Floats:
        value, low, high = values
        portion = np.where(high > low, np.clip((value - low) / (high - low), 0, 1), 0)
        return np.where(np.isnan(value), np.nan, np.ceil(portion * WHOLE))
