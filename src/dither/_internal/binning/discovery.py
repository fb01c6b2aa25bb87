"""Finding each column's categories, bins and precision privately.

Privacy. An undeclared value is listed only if it passes the meter's key selection, so a value that one unit holds
alone appears with probability at most delta. Intervals start from a fixed logarithmic grid, or from declared
bounds, and are split according to noisy counts. Every other count is a marginal of the weighted records.
"""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.binning.leaves import STEPS, Leaves, is_categorical, smoothed
from dither._internal.binning.marginals import limit_of, measure_marginal
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.bounding.formulas import Precision
from dither._internal.core.mechanisms import Meter, Noisy
from dither._internal.core.release import Progress
from dither._internal.errors import InputError
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.postprocess import magnitudes
from dither._internal.spec import ColumnSpec, Loss, as_number

# What each step costs, where a declared column costs 1 in all. Most columns skip some of them.
_FIRST_VALUES, _MORE_VALUES, _RECOUNT = 0.6, 1.2, 0.25
_FIRST_BINS, _SPIKES, _SPLITS, _PRECISION = 0.3, 0.5, (0.9, 0.2, 0.15, 0.15), 0.05
_DEAREST = _RECOUNT + max(
    _FIRST_VALUES + _MORE_VALUES + _RECOUNT, _FIRST_BINS + _SPIKES + sum(_SPLITS) + _PRECISION
)
_MOST_OF_BUDGET = 0.9
_VALUES_PER_UNIT = 20
# Deviations by which an interval must stand out. A false one far from the data would be an absurd value.
_OCCUPIED, _BESIDE, _REMOTE = 2, 3, 12

_DAY = 86_400
_CALENDAR = (-719_162, 2_932_896)  # the years 1 to 9999, in days since 1970


def unlisted(columns: Mapping[str, ColumnSpec], offered: Loss) -> list[str]:
    """The columns whose categories must be found. That is refused if there is no delta."""
    names = [title for title, column in columns.items() if is_categorical(column) and not is_closed(column)]
    if names and not offered.delta:
        raise InputError(
            f"Finding the categories of {', '.join(names)} needs a delta above 0. "
            'Declare them instead, as values = ["a", "b"] in dither.toml.'
        )
    return names


def is_closed(column: ColumnSpec) -> bool:
    return bool(column.listed)


def needed_cost(columns: Mapping[str, ColumnSpec], offered: Loss) -> Loss:
    """Rho needs no delta where there are no values to find."""
    closed = all(map(is_closed, columns.values()))
    return offered.without_delta() if closed and offered.currency == "rho" else offered


def concentrate(meter: Meter, columns: Mapping[str, ColumnSpec]) -> None:
    """Use Gaussian noise if there is a delta, and keep some of that if there are values to find."""
    if meter.left.delta:
        meter.concentrate(keep_delta=not all(map(is_closed, columns.values())))


def _share_for(signal: float) -> float:
    """The share of the budget for single columns, given rows over the noise that one column's share would buy.

    With little signal, single columns are nearly all that can be learned.
    """
    return float(np.clip(3.6 / max(signal, 1) ** (1 / 3), 0.15, 0.7))


def first_values_share(columns: int, signal: float) -> float:
    return min(_share_for(signal), _MOST_OF_BUDGET / _DEAREST) * _FIRST_VALUES / columns


class _Search:
    """One column. Each measurement refines its leaves, and is pooled with what was known of them."""

    def __init__(
        self, records: Records, name: str, column: ColumnSpec, meter: Meter, unit: Fraction, rows: float
    ) -> None:
        self.records, self.name, self.column, self.meter, self.unit = records, name, column, meter, unit
        self.rows, self.length = rows, float(records.cap)  # the length to which a unit was last held
        self.whole = column.type != "number"
        declared = column.listed or ()
        dtype = {"text": object, "boolean": bool}.get(column.type, float)
        self.cells = Cells(np.array([as_number(value) for value in declared], dtype))
        self.mass, self.variance = np.zeros(self.cells.size), np.full(self.cells.size, np.inf)
        self.doubt = np.zeros(0)  # for each interval: the deviations by which it must stand out to count

    def amount(self, weight: float) -> Fraction:
        return self.unit * Fraction(weight).limit_denominator(1000)

    def count(self, cells: Cells, weight: float) -> Noisy:
        coded, amount = self.records.coded([(self.name, cells)]), self.amount(weight)
        noisy = measure_marginal(coded, (0,), self.rows, self.meter, amount, "measure single columns")
        self.length = limit_of(noisy, coded, self.meter, amount)
        return noisy

    def refine(self, cells: Cells, weight: float) -> None:
        """Measure leaves that divide the present ones. What the parts miss of their whole is shared out."""
        old, noisy = self.cells, self.count(cells, weight)
        intervals = np.searchsorted(old.edges[1:-1], cells.edges[1:])
        parent = np.concatenate(
            [old.place(cells.listed)[:-1], old.listed.size + intervals, [old.rest, old.rest + 1]]
        )
        noise = deviation_of(noisy) ** 2
        gain = noise / (np.bincount(parent) * noise + self.variance)
        self.mass = noisy.values + (gain * (self.mass - np.bincount(parent, noisy.values)))[parent]
        self.cells, self.variance, self.doubt = cells, noise * (1 - gain[parent]), self.doubt[intervals]

    def find_values(self, weight: float, delta: Fraction) -> None:
        single = self.records.single
        candidates = self.records.candidates(
            self.name, self.cells.listed, 1 if single else _VALUES_PER_UNIT, self.meter.norm
        )
        found, noisy = self.meter.select_keys(candidates, self.amount(weight), delta, "find common values")
        if self.whole and not is_categorical(self.column):  # a whole number is an interval of its own
            edges = self.cells.edges
            inside = found[(found > edges[0]) & (found <= edges[-1])]
            cells = Cells(self.cells.listed, np.unique([*edges, *inside, *(inside - 1)]))
        else:
            cells = Cells(np.concatenate([self.cells.listed, found]), self.cells.edges)
        if found.size or np.isinf(self.variance[0]):
            self.refine(cells, _RECOUNT)
        if (
            self.records.row == 1 and found.size and cells.listed.size
        ):  # the votes that passed are counts as well
            place, noise = cells.place(found)[:-1], deviation_of(noisy) ** 2
            gain = self.variance[place] / (self.variance[place] + noise)
            self.mass[place] += gain * (noisy.values - self.mass[place])
            self.variance[place] *= 1 - gain

    def first_bins(self, rows: float) -> None:
        """Keep the occupied bins and their neighbours, and join the empty stretches between."""
        edges = _first_edges(self.column, rows / self.deviation(_FIRST_BINS))
        noisy = self.count(Cells(self.cells.listed, edges), _FIRST_BINS)
        likely = magnitudes.occupied(Noisy(noisy.values[:-2], noisy.noise, noisy.step)) > 0
        near = np.convolve(likely, np.ones(5), "full")[2:-2] > 0
        bounded = bool(self.column.bounds)
        starts = np.flatnonzero(near | np.append(True, near[:-1]) | bounded)
        self.cells = Cells(self.cells.listed, np.append(edges[starts], edges[-1]))
        self.mass = np.append(np.add.reduceat(noisy.values[:-2], starts), noisy.values[-2:])
        self.variance = np.append(np.diff(starts, append=likely.size), [1, 1]) * deviation_of(noisy) ** 2
        self.doubt = np.select([likely, near | bounded], [_OCCUPIED, _BESIDE], _REMOTE)[starts]

    @property
    def likely(self) -> NDArray[np.bool_]:
        return np.less_equal(self.doubt, _OCCUPIED)

    @property
    def intervals(self) -> slice:
        return slice(self.cells.listed.size, self.cells.rest)

    def may_have_spikes(self) -> bool:
        """Whether a good part of the rows lie in bins too wide to be split down to single values."""
        wide = self.likely & (np.diff(self.cells.edges) > (32 if self.whole else 1e-9))
        return bool(self.mass[self.intervals][wide].sum() > 6 * self.deviation(_SPIKES))

    def deviation(self, weight: float) -> float:
        return self.meter.multiplier(self.amount(weight)) * self.length

    def split(self, weight: float, always: bool) -> bool:
        """Cut each interval into as many parts as would each stay clear of the noise."""
        edges, mass = self.cells.edges, self.mass[self.intervals]
        part = max(3 * self.deviation(weight), mass.sum() / 400)
        width = np.diff(edges)
        room = width if self.whole else np.where(width > 1e-9 * np.maximum(np.abs(edges[1:]), 1), 32, 1)
        pieces = np.clip(np.minimum(mass / part, room) * self.likely, 1, 32).astype(np.intp)
        if not always and mass[pieces > 2].sum() <= 0.05 * mass.sum():
            return False
        cuts = [
            edges[:1],
            *(np.linspace(a, b, n + 1)[1:] for a, b, n in zip(edges, edges[1:], pieces, strict=False)),
        ]
        cut = np.concatenate(cuts)
        self.refine(Cells(self.cells.listed, np.unique(np.floor(cut) if self.whole else cut)), weight)
        return True

    def precision(self) -> float:
        """The coarsest step, such as a cent or an hour, that nearly every value is a multiple of."""
        steps = STEPS.get(self.column.type)
        if not steps:
            return 0
        classes = self.records.derived(self.name, Precision((self.name,), tuple(steps)))
        marginal = classes.coded([(self.name, Cells(np.arange(len(steps) + 1.0)))]).marginal((0,))
        noisy = self.meter.add_noise(marginal, self.amount(_PRECISION), "find precision")
        noisy = Noisy(noisy.values[:-2], noisy.noise, noisy.step)
        clear = np.flatnonzero(noisy.values > np.maximum(4 * noisy.deviation, 0.02 * noisy.values.sum()))
        return steps[clear[-1]] if clear.size and clear[-1] < len(steps) else 0

    def leaves(self, step: float = 0) -> Leaves:
        """Noise in an empty leaf would make up values that cannot occur, so doubtful leaves are emptied."""
        column, deviation, listed = self.column, np.sqrt(self.variance), slice(self.cells.listed.size)
        mass = np.where(self.mass > 4 * deviation, self.mass, 0)
        if not is_closed(column):
            mass[listed] = np.maximum(self.mass[listed], deviation[listed])
        elif is_categorical(column):
            mass[listed] = np.maximum(
                self.mass[listed] - deviation[listed] ** 2 / np.maximum(self.mass[listed], 1e-9), 0
            )
        else:
            order = np.argsort(self.cells.listed)
            mass[order] = smoothed(self.mass[order], float(deviation[0]))
        if self.likely.size:
            seen, spread = self.mass[self.intervals], deviation[self.intervals]
            clear = seen > self.doubt * spread
            inside = (np.convolve(clear, [1, 1, 0, 0, 0], "full")[2:-2] > 0) & (
                np.convolve(clear, [0, 0, 0, 1, 1], "full")[2:-2] > 0
            )
            mass[self.intervals] = np.where(clear | (inside & self.likely), np.maximum(seen, 0), 0)
        # There is no spelling for an undeclared value, or for a number outside every interval.
        if is_closed(column):
            mass[-2:] = 0, mass[-2:].sum()
        elif self.likely.size:
            mass[-2] = 0
        if not mass.any():  # nothing stands out, but what is declared is still better than nothing
            mass[: self.cells.rest] = is_closed(column) or bool(column.bounds)
        return Leaves(column, self.cells, mass, self.variance, step)


def _first_edges(column: ColumnSpec, signal: float) -> Floats:
    """With few rows for the noise, the grid is coarser, so that its bins still stand out."""
    whole = column.type != "number"
    positive = magnitudes.MAGNITUDES[:: 1 if signal > 120 else 2 if signal > 25 else 4]
    edges = np.concatenate([-positive[::-1], [0], positive])
    if column.bounds:
        low, high = (float(as_number(end)) for end in column.bounds)
        edges = np.linspace(low - whole, high, int(np.clip(signal / 4, 4, 32)) + 1)
    elif column.type == "integer":
        edges = np.append(edges, np.arange(13 if signal > 120 else 0))  # small whole numbers are often codes
    elif whole:
        edges = np.clip(edges, *np.array(_CALENDAR) * (_DAY if column.type == "timestamp" else 1))
    return np.unique(np.floor(edges) if whole else edges)


def discover(
    records: Records,
    columns: Mapping[str, ColumnSpec],
    meter: Meter,
    rows: float,
    usable: float,
    progress: Progress,
) -> dict[str, Leaves]:
    """`rows` is a noisy count of the records' weight, and `usable` the share of the meter that is not reserved."""
    signal = rows / (meter.multiplier(meter.share(1 / len(columns))) * records.cap)
    dearest = sum(1 if is_closed(column) else _DEAREST for column in columns.values())
    unit = meter.share(usable * min(_share_for(signal) / len(columns), _MOST_OF_BUDGET / dearest))
    # One part of delta is kept for a later search.
    delta = meter.left.delta / (1 + sum(not is_closed(column) for column in columns.values()))
    leaves = {}
    for done, (name, column) in enumerate(columns.items()):
        progress("Finding categories and bins", done / len(columns))
        search, step = _Search(records, name, column, meter, unit, rows), 0.0
        if is_closed(column):
            search.refine(search.cells, 1)
        elif is_categorical(column):
            search.find_values(_FIRST_VALUES, delta / 2)
            if search.mass[-2] > 3 * search.deviation(_MORE_VALUES):
                search.find_values(_MORE_VALUES, delta / 2)
        else:
            search.first_bins(rows)
            if delta and search.may_have_spikes():
                search.find_values(_SPIKES, delta)
            for i, weight in enumerate(_SPLITS):
                if not search.split(weight, always=i == 0):
                    break
            step = search.precision()
        leaves[name] = search.leaves(step)
    return leaves
