"""Keys that come in a sequence, such as days or small whole numbers, and so can be listed in advance.

A key from an unknown domain needs a threshold that one unit's own key all but never passes. A listed key needs none:
it gets a noisy weight whether or not it has rows, and can be judged together with its neighbours. Listing is free,
so the list is generous, and the sequence's range and step are read from the noisy weights.

Privacy. The list follows from the key's type and SQL, and from keys that earlier rounds released. `Grouped.candidates`
has the argument for weighing it. The rest is post-processing. Later measurements have noise of their own, so being
chosen here does not bias them. Where the weights are themselves the counts, `estimates.thresholded` allows for that.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, Integers
from dither._internal.core.accounting import Gaussian
from dither._internal.core.bounding import HEAD_START
from dither._internal.core.mechanisms import Noisy
from dither._internal.files import Table
from dither._internal.kinds.query import occupancy
from dither._internal.kinds.query.sections import Section
from dither._internal.kinds.query.statement import RowWise
from dither._internal.spec import ColumnType

LOWER = 0.3  # of the threshold, which is about what a key in a long sequence needs

Step = Literal["number", "day", "hour"]

# The middle of the list, and how far it reaches either way, before any key is found. Days and hours count from 1970.
_WINDOWS: dict[Step, tuple[int, int]] = {
    "number": (0, 2_500),
    "day": (11_000, 20_000),  # 1945 to 2054
    "hour": (440_000, 175_000),  # 2000 to 2040
}
_HOURS_AROUND = 45_000  # five years either side of hours that were found
_LATEST = 2_000_000  # days; the list stays well within what dates and timestamps can hold
_NUMPY_UNITS = {"day": "datetime64[D]", "hour": "datetime64[h]"}
_MULTIPLES = (1, 2, 5, 10, 25, 50, 100)
_STRAY = 0.002  # the chance that any empty key is shown for its own weight alone


@dataclass(frozen=True)
class Window:
    """Consecutive numbers, days or hours."""

    kind: ColumnType
    step: Step
    values: Integers

    @property
    def keys(self) -> Table:
        values = self.values if self.step == "number" else self.values.astype(_NUMPY_UNITS[self.step])
        return Table.single("k0", values, self.kind)

    def places(self, keys: Table) -> Indices:
        """Where each key is in the window, or -1."""
        values, whole = _counted(keys, self.step)
        inside = whole & (values >= self.values[0]) & (values <= self.values[-1])
        first = int(self.values[0])
        return np.where(inside, values, first - 1) - first

    def lattices(self) -> list[occupancy.Lattice]:
        """The regular patterns that the keys may follow."""
        values = self.values
        if self.step == "hour":
            return [occupancy.Lattice(np.arange(values.size), (values % 24, values // 24 % 7))]
        if self.step == "number":
            return [occupancy.Lattice(np.flatnonzero(values % each == 0), ()) for each in _MULTIPLES]
        months = np.append(values, values[-1] + 1).astype("datetime64[D]").astype("datetime64[M]")
        starts, ends = months[:-1] == values.astype("datetime64[D]"), months[:-1] != months[1:]
        return [
            occupancy.Lattice(np.arange(values.size), (values % 7,)),
            *(occupancy.Lattice(np.flatnonzero(values % 7 == weekday), ()) for weekday in range(7)),
            *(
                occupancy.Lattice(np.flatnonzero(days), (months[:-1][days].astype(np.int64) % 3,))
                for days in (starts, ends)
            ),
        ]


@dataclass(frozen=True)
class Faint:
    """How the keys of the last round were chosen, where some were listed."""

    threshold: float  # that a key needs by itself, which is higher than usual if delta is large
    count: int  # how many are shown below that
    empty: float  # how many of those are expected to have no rows
    listed: NDArray[np.bool_]  # by key
    bars: Floats  # by key: a noisy weight above which it would have been shown for certain


def may_follow(section: Section) -> bool:
    """Whether the keys may be listed.

    A listed key can be shown though it has no rows. Only an aggregate beside it can say so, and a minimum audience
    promises that such a group is not shown at all.
    """
    return (
        section.private == 1
        and section.keys[0].facts.type in ("integer", "date", "timestamp")
        and all(made.aggregates for made in section.aggregations)
        and not any(isinstance(each.result, RowWise) and each.result.distinct for each in section.statements)
        and not section.audience
    )


def _counted(keys: Table, step: Step) -> tuple[Integers, NDArray[np.bool_]]:
    """Keys as a number of steps, and which are a whole number of them."""
    column = keys.columns[0]
    present = ~np.ma.getmaskarray(column)
    if step == "number":
        return column.data, present
    steps = column.data.astype(_NUMPY_UNITS[step])
    return steps.astype(np.int64), present & (steps == column.data)


def window(section: Section, known: Table | None) -> Window | None:
    """The keys to list, around those already `known`. None if those show that there is no such sequence."""
    if not may_follow(section):
        return None
    key = section.keys[0]
    kind, step = key.facts.type, _step(key.facts.type, key.sql, known)
    middle, reach = _WINDOWS[step]
    if known and not np.ma.getmaskarray(known.columns[0]).all():
        values, whole = _counted(known, step)
        if not whole.any():
            return None
        middle = int(np.sort(values[whole])[whole.sum() // 2])
        if abs(middle) > _LATEST:
            return None
        if step == "hour":
            reach = _HOURS_AROUND
    return Window(kind, step, np.arange(middle - reach, middle + reach + 1))


def _step(kind: ColumnType, sql: str, known: Table | None) -> Step:
    """Hours make a long list, so they need a sign. A wrong guess only leaves keys to the usual threshold."""
    if kind == "integer":
        return "number"
    if kind == "date":
        return "day"
    within_days = known and (_counted(known, "hour")[1] & ~_counted(known, "day")[1]).any()
    return "hour" if within_days or "hour" in sql.lower() else "day"


def sift(
    listed: Window, known: Table | None, known_weights: Floats, found: Table, noisy: Noisy, threshold: float
) -> tuple[Table, Noisy, Floats, Faint]:
    """Of the keys that the last round gave, those to show, with their noisy weights and their likely weights."""
    places, deviation = listed.places(found), noisy.noise.deviation * float(np.max(noisy.step))
    inside = places >= 0
    noisy = replace(noisy, values=noisy.values - HEAD_START * inside)
    weights, certain = np.zeros(listed.values.size), np.zeros(listed.values.size, bool)
    weights[places[inside]] = noisy.values[inside]
    if known:
        earlier = listed.places(known)
        weights[earlier[earlier >= 0]], certain[earlier[earlier >= 0]] = known_weights[earlier >= 0], True
    alone = float(noisy.noise.tail(_STRAY / weights.size) * np.max(noisy.step))
    judged = occupancy.judge(
        weights / deviation,
        certain,
        listed.lattices(),
        not isinstance(noisy.noise, Gaussian),
        alone / deviation,
    )
    shown = np.flatnonzero(~inside | (judged.shown[places] & ~certain[places]))
    places, inside, noisy = places[shown], inside[shown], replace(noisy, values=noisy.values[shown])
    below = inside & (noisy.values <= max(threshold, alone))
    faint = Faint(
        max(threshold, alone),
        int(below.sum()),
        float(judged.doubts[places[below]].sum()),
        inside,
        np.where(inside, judged.bars[places] * deviation, threshold),
    )
    return found.take(shown), noisy, np.where(inside, judged.sizes[places] * deviation, noisy.values), faint
