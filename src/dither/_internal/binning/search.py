"""The search for one column's values and bins.

Privacy. An undeclared value is listed only if it passes the meter's key selection, so a value that one unit holds
alone appears with probability at most delta. A code that the project file labels is declared. Intervals start
from a public grid, or from declared bounds, and are split according to noisy counts. Every other count is a
marginal of the weighted records.
"""

from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.binning import density, grids
from dither._internal.binning.leaves import PART_STEPS, STEPS, Leaves, even_runs, is_categorical, smoothed
from dither._internal.binning.marginals import limit_of, measure_marginal
from dither._internal.binning.support import NARROW, Histogram, moved_rows, supported
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.bounding.formulas import Precision
from dither._internal.core.mechanisms import Meter, Noisy
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.postprocess import magnitudes
from dither._internal.spec import ColumnSpec, as_number
from dither._internal.spec.columns import NUMERIC

_VALUES_PER_UNIT = 20
_MOST_PIECES = 32
_PIECE = 0.45  # the rows in a piece, over the root of the column's rows times the noise
_CLEAR_VALUE = 4  # deviations in each value of an interval, from which each is counted by itself
_STRETCH = 8  # the most bins of the finest first grid that are joined, where they seem empty
# By the norm of the noise: the deviations by which an interval must stand out, beside the data and far from it.
# Noise alone does that about once in 300,000 and once in 50 million. A false one would be an absurd value.
BESIDE, _REMOTE = {1: 7.5, 2: 4.5}, {1: 11, 2: 5.5}
_EXPECTED = 1.5  # and those for a value that is expected
_COUNTED = 2.8  # and for one among others to be more than a guess
_LUMP, _LUMPY = 0.03, 0.4  # shares of the rows: the least in one lump, and the most in all wide intervals
_FEW_ROWS, _TRACE = 0.03, 20  # as a share of all rows, and in deviations
_WORTH_KEEPING = 0.01  # the share of a column's rows that is worth more budget, or a small risk


def is_closed(column: ColumnSpec) -> bool:
    return bool(column.listed)


class Search:
    """Each measurement refines the column's leaves, and is pooled with what was known of them.

    A step's `weight` is its cost, in units of `unit`.
    """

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
        self.near = np.zeros(0, np.bool_)  # for each interval: whether it is where the data was seen to be
        self.first_edges = np.zeros(0)
        self.found = np.zeros(0)  # the numbers that passed key selection
        self.expected = np.zeros(0)  # the whole numbers that columns like this one have
        self.labelled = 0  # how many of the first listed values were taken from labels, and may never occur
        self.heaps: list[density.Heap] = []
        self.step = self.spent = 0.0

    def amount(self, weight: float) -> Fraction:
        return self.unit * Fraction(weight).limit_denominator(1000)

    def deviation(self, weight: float) -> float:
        return self.meter.multiplier(self.amount(weight)) * self.length

    def _pay(self, weight: float) -> Fraction:
        self.spent += weight
        return self.amount(weight)

    def _count(self, cells: Cells, weight: float) -> Noisy:
        coded, amount = self.records.coded([(self.name, cells)]), self._pay(weight)
        noisy = measure_marginal(coded, (0,), self.rows, self.meter, amount, "measure single columns")
        self.length = limit_of(noisy, coded, self.meter, amount)
        return noisy

    @property
    def intervals(self) -> slice:
        return slice(self.cells.listed.size, self.cells.rest)

    @property
    def histogram(self) -> Histogram:
        edges, norm = self.cells.edges, self.meter.norm
        needed = np.where(self.near, BESIDE[norm], _REMOTE[norm]).astype(np.float64)
        if self.whole:
            needed[np.isin(edges[1:], self.expected) & (np.diff(edges) == 1)] = _EXPECTED
            needed[np.isin(edges[1:], self.found)] = -np.inf
        return Histogram(edges, self.mass[self.intervals], self.variance[self.intervals], needed, self.whole)

    def refine(
        self, cells: Cells, weight: float, tentative: NDArray[np.bool_] | None = None, clear: float = np.inf
    ) -> None:
        """Measure leaves that divide the present ones. What the parts miss of their whole is shared out.

        The parts of a `tentative` interval are joined again wherever noise explains their differences, unless one
        stands out by `clear` deviations.
        """
        old, noisy = self.cells, self._count(cells, weight)
        counts, noise = noisy.values, np.full(cells.size, deviation_of(noisy) ** 2)
        intervals = np.searchsorted(old.edges[1:-1], cells.edges[1:])
        if tentative is not None:
            listed, starts = cells.listed.size, np.flatnonzero(~tentative[intervals])
            for parent_interval in np.flatnonzero(tentative):
                parts = np.flatnonzero(intervals == parent_interval)
                if counts[listed + parts].max() < clear * deviation_of(noisy):
                    parts = parts[even_runs(counts[listed + parts], deviation_of(noisy))]
                starts = np.union1d(starts, parts)
            leaves = np.concatenate([np.arange(listed), listed + starts, [cells.rest, cells.rest + 1]])
            counts, noise = np.add.reduceat(counts, leaves), np.add.reduceat(noise, leaves)
            cells = Cells(cells.listed, cells.edges[[*starts, -1]])
        self._update(cells, counts, noise)

    def _update(self, cells: Cells, counts: Floats, noise: Floats) -> None:
        old = self.cells
        intervals = np.searchsorted(old.edges[1:-1], cells.edges[1:])
        parent = np.concatenate(
            [old.place(cells.listed)[:-1], old.listed.size + intervals, [old.rest, old.rest + 1]]
        )
        gain = noise / (np.bincount(parent, noise) + self.variance)[parent]
        near = self.near | self.histogram.sure
        self.mass = counts + gain * (self.mass - np.bincount(parent, counts))[parent]
        self.cells, self.variance, self.near = cells, noise * (1 - gain), near[intervals]

    def absorb(
        self, cells: Cells, counted: NDArray[np.bool_], counts: Floats, noise: float, bias: Floats
    ) -> None:
        """Pool in counts of some of these cells, which divide the present ones. `bias` is a further variance."""
        found, variance = np.zeros(cells.size), np.full(cells.size, 1e8 * (self.variance.max() + noise))
        found[counted], variance[counted] = counts, noise + bias
        self._update(cells, found, variance)

    def find_values(self, weight: float, recount: float, delta: Fraction) -> None:
        single, categorical = self.records.single, is_categorical(self.column)
        known = self.cells.listed if categorical else self.found
        candidates = self.records.candidates(
            self.name, known, 1 if single else _VALUES_PER_UNIT, self.meter.norm
        )
        found, noisy = self.meter.select_keys(candidates, self._pay(weight), delta, "find common values")
        if self.whole and not categorical:  # a whole number is an interval of its own
            edges = self.cells.edges
            inside = found[(found > edges[0]) & (found <= edges[-1])]
            cells = Cells(self.cells.listed, np.unique([*edges, *inside, *(inside - 1)]))
        else:
            cells = Cells(np.concatenate([self.cells.listed, found]), self.cells.edges)
        if found.size or np.isinf(self.variance[0]):
            self.refine(cells, recount)
        if not categorical:
            self.found = np.append(self.found, found)
        # The votes that passed are counts as well.
        if self.records.row == 1 and found.size and cells.listed.size:
            place, noise = cells.place(found)[:-1], deviation_of(noisy) ** 2
            gain = self.variance[place] / (self.variance[place] + noise)
            self.mass[place] += gain * (noisy.values - self.mass[place])
            self.variance[place] *= 1 - gain

    def count_labelled(self, weight: float) -> None:
        """Codes that the project file labels need no threshold, only a count."""
        self.cells = Cells(np.array(self.column.labelled_codes))
        self.labelled = self.cells.listed.size
        self.mass, self.variance = np.zeros(self.cells.size), np.full(self.cells.size, np.inf)
        self.refine(self.cells, weight)

    def first_bins(self, weight: float) -> None:
        """Keep the occupied bins and their neighbours, and join the empty ones into short stretches."""
        edges = grids.first_edges(self.column, self.rows / self.deviation(weight))
        noisy = self._count(Cells(self.cells.listed, edges), weight)
        likely = magnitudes.occupied(Noisy(noisy.values[:-2], noisy.noise, noisy.step)) > 0
        near = (np.convolve(likely, np.ones(5), "full")[2:-2] > 0) | bool(self.column.bounds)
        codes = [*grids.COMMON_CODES, *grids.SENTINELS] if self.column.type == "integer" else [0]
        alone = near | (np.isin(edges[1:], codes) & (np.diff(edges) <= 1))
        near &= likely | ~np.isin(edges[1:], grids.SENTINELS)
        if self.column.type in NUMERIC:
            stretch = np.searchsorted(magnitudes.SIGNED, edges[:-1]) // _STRETCH
        else:
            stretch = np.arange(alone.size) // _STRETCH
        starts = np.flatnonzero(alone | np.append(True, alone[:-1] | (np.diff(stretch) > 0)))
        self.cells = Cells(self.cells.listed, np.append(edges[starts], edges[-1]))
        self.mass = np.append(np.add.reduceat(noisy.values[:-2], starts), noisy.values[-2:])
        self.variance = np.append(np.diff(starts, append=likely.size), [1, 1]) * deviation_of(noisy) ** 2
        self.near, self.first_edges = near[starts], edges

    def room(self) -> Floats:
        """The most pieces into which each interval can be cut."""
        edges = self.cells.edges
        width = np.diff(edges)
        room = width if self.whole else np.where(width > 1e-9 * np.maximum(np.abs(edges[1:]), 1), np.inf, 1)
        return np.asarray(np.minimum(room, _MOST_PIECES))

    def _filled(self) -> Floats:
        """Each interval's rows, or 0 where they may well be noise."""
        seen = self.histogram
        return np.where(seen.sure | (self.near & (seen.scores > 2)), np.maximum(seen.mass, 0), 0)

    def spread_rows(self, wider_than: float = 1) -> float:
        """The rows in intervals that can hold more than so many values."""
        width = np.diff(self.cells.edges) if self.whole else np.where(self.room() > 1, np.inf, 1)
        return float(self._filled()[width > wider_than].sum())

    def cut(self, pieces: NDArray[np.intp]) -> Cells:
        edges, numeric = self.cells.edges, self.column.type in NUMERIC and not self.column.bounds
        cuts = [grids.cut(edges[i], edges[i + 1], pieces[i], numeric) for i in np.flatnonzero(pieces > 1)]
        cut = np.concatenate([edges, *cuts])
        return Cells(self.cells.listed, np.unique(np.floor(cut) if self.whole else cut))

    def zoom(self, weight: float) -> bool:
        """Where the rows crowd into a bin or two, find which part of those they are in. False if there is no more."""
        edges, mass, room = self.cells.edges, self._filled(), self.room()
        total = mass.sum() + self.mass[: self.cells.listed.size].sum()
        if not mass.any():
            return False
        first, last = np.searchsorted(np.cumsum(mass), np.array([0.05, 0.95]) * mass.sum())
        crowded = np.zeros(mass.size, np.bool_)
        crowded[[first, last]] = True
        crowded &= (np.diff(edges) > (edges[last] - edges[first + 1]) / 2) & (room == _MOST_PIECES)
        crowded &= mass > max(0.15 * total, 5 * self.deviation(weight))
        if not crowded.any():
            return False
        self.refine(self.cut(np.where(crowded, _MOST_PIECES, 1)), weight, crowded)
        return self.cells.edges.size > edges.size

    def join_beside_zero(self) -> None:
        """Make two intervals of the faint ones between zero and a quantity's first rows, on each side.

        The first grid is finest there, so many rows can hide in the noise of its many bins.
        """
        edges, mass, single = self.cells.edges, self._filled(), self.histogram.single
        if self.column.type not in NUMERIC or self.column.bounds or mass[~single].sum() < 0.3 * mass.sum():
            return
        kept = np.ones(edges.size, np.bool_)
        for sign in (1, -1):
            inner = edges[:-1] if sign > 0 else -edges[1:]  # each interval's distance from zero
            start = 0 if sign > 0 else 1 if self.whole else NARROW
            filled = inner[(mass > 0) & (self.histogram.scores > 3) & (inner >= start)]
            between = np.flatnonzero((sign * edges > start) & (sign * edges < filled.min(initial=np.inf)))
            if filled.size and between.size > 2:
                kept[between] = False
                kept[between[np.argmin(np.abs(sign * edges[between] - filled.min() / 2))]] = True
        starts, listed = np.flatnonzero(kept[:-1]), self.cells.listed.size
        leaves = np.concatenate([np.arange(listed), listed + starts, [self.cells.rest, self.cells.rest + 1]])
        self.mass, self.variance = np.add.reduceat(self.mass, leaves), np.add.reduceat(self.variance, leaves)
        self.cells, self.near = Cells(self.cells.listed, edges[kept]), np.maximum.reduceat(self.near, starts)

    def octaves(self) -> Floats:
        """How many doublings each interval spans, or 0 unless it is sure to hold rows and spans magnitudes."""
        edges, spans = self.cells.edges, np.zeros(self.near.size)
        if self.column.type in NUMERIC and not self.column.bounds:
            for i in np.flatnonzero(self.histogram.sure & (self.room() > 1)):
                if grids.spans_magnitudes(edges[i], edges[i + 1]):
                    spans[i] = abs(np.log2(edges[i + 1] / edges[i]))
        return spans

    def split(self, weight: float, always: bool) -> bool:
        """Cut the intervals into pieces. More pieces show more of the shape, but each adds noise to any range."""
        edges, mass, room = self.cells.edges, self._filled(), self.room()
        deviation = self.deviation(weight)
        pieces = np.rint(
            mass / max(3 * deviation, _PIECE * np.sqrt(mass.sum() * deviation), mass.sum() / 400)
        )
        if mass.any():  # the column may end anywhere within its outer intervals
            ends = np.flatnonzero(mass)[[0, -1]]
            pieces[ends] = np.maximum(pieces[ends], mass[ends] / (3 * deviation))
        if self.whole:
            pieces = np.where((room < _MOST_PIECES) & (mass > _CLEAR_VALUE * deviation * room), room, pieces)
        octaves = self.octaves()
        pieces, urgent = np.maximum(pieces, np.ceil(octaves)), octaves > 0
        if self.column.type == "integer" and mass[room == 1].sum() > 0.6 * mass.sum():
            # Among codes, the rows of a narrow interval are likely to have one or two of its values.
            codes = (mass > 4 * deviation) & (np.diff(edges) <= _MOST_PIECES)
            pieces, urgent = np.where(codes, room, pieces), urgent | codes
        pieces = np.clip(pieces, 1, room).astype(np.intp)
        if not always and mass[pieces > 2].sum() <= 0.05 * mass.sum() and not (urgent & (pieces > 1)).any():
            return False
        # Parts that are each too faint to count must not lose what is known of their whole.
        self.refine(self.cut(pieces), weight, urgent, BESIDE[self.meter.norm])
        return True

    def lumps(self) -> Floats:
        """Each interval's rows, if it is wide and has many in a column that is otherwise known value by value."""
        seen = self.histogram
        is_small = self.whole & (np.abs(seen.edges[:-1]) < _MOST_PIECES)  # and so is no absurd value
        rows = np.where(seen.sure | (is_small & (seen.scores > BESIDE[self.meter.norm] - 0.5)), seen.mass, 0)
        wide = rows * (~seen.single & (self.room() > 1))
        if not 0 < wide.sum() <= _LUMPY * (rows.sum() + self.mass[: self.cells.listed.size].sum()):
            return np.zeros(wide.size)
        if self.whole:  # between other values, rows can be spread evenly with little harm
            first, last = np.flatnonzero(rows)[[0, -1]]
            wide[first + 1 : last] *= np.diff(seen.edges)[first + 1 : last] > _MOST_PIECES
        return np.asarray(wide * (wide > _LUMP * self.rows))

    def are_small_numbers(self, intervals: NDArray[np.bool_]) -> bool:
        """Whether these intervals are narrow or start near zero, so that their likely values can all be counted."""
        low, high = self.cells.edges[:-1][intervals], self.cells.edges[1:][intervals]
        return self.whole and bool(np.all((high - low <= _MOST_PIECES) | (np.abs(low) < _MOST_PIECES)))

    def count_each_value(self, intervals: NDArray[np.bool_], weight: float) -> None:
        """The first whole numbers of these intervals, which are joined again where none stands out."""
        edges = self.cells.edges
        steps = np.append(np.arange(1, _MOST_PIECES), _MOST_PIECES * 2 ** np.arange(4))
        cuts = [np.minimum(edges[i] + steps, edges[i + 1]) for i in np.flatnonzero(intervals)]
        self.near |= intervals
        self.refine(Cells(self.cells.listed, np.unique(np.concatenate([edges, *cuts]))), weight, intervals)

    def check_far_rows(self, weight: float) -> None:
        """Count again the likeliest few intervals far from the data, if rows are missing that they could explain.

        They were picked for standing out, so it is the new count alone that must be clear.
        """
        seen, window = self.histogram, np.ones(3)
        if self.near.all():
            return
        far = ~self.near & ~seen.sure
        rows = np.convolve(seen.mass * far, window, "same")
        scores = rows / np.sqrt(np.convolve(seen.variance, window, "same"))
        best = int(np.argmax(scores))
        placed = seen.mass[~far].sum() + self.mass[: self.cells.listed.size].sum() + self.mass[-1]
        if scores[best] < 2.5 or not _WORTH_KEEPING * self.rows < rows[best] < 3 * (self.rows - placed):
            return
        picked = np.flatnonzero(far & (np.abs(np.arange(far.size) - best) <= 1) & (seen.scores > 1))
        if picked.size and far[picked[0] : picked[-1]].all():
            low, high = seen.edges[picked[0]], seen.edges[picked[-1] + 1]
            noisy = self._count(Cells(self.cells.listed, np.array([-np.inf, low, high, np.inf])), weight)
            if noisy.values[-4] > BESIDE[self.meter.norm] * deviation_of(noisy):
                self.near[picked] = True
                place, noise = self.cells.listed.size + picked, deviation_of(noisy) ** 2
                gain = self.variance[place] / (self.variance[place].sum() + noise)
                self.mass[place] += gain * (noisy.values[-4] - self.mass[place].sum())
                self.variance[place] *= noise / (self.variance[place].sum() + noise)  # right for their sum

    def is_in_doubt(self) -> bool:
        """Whether an interval of one value, or one past the sure ones, has too many rows to dismiss."""
        seen = self.histogram
        doubtful, sure = (seen.scores > 2) & ~seen.sure & self.near, np.flatnonzero(seen.sure)
        if sure.size:
            inner = slice(sure[0], sure[-1])
            doubtful[inner] &= seen.single[inner]
        return bool(seen.mass[doubtful].sum() > _WORTH_KEEPING * self.mass[self.intervals].sum())

    def code_leaves(self) -> NDArray[np.intp]:
        """For each of `grids.SMALL_CODES`, the leaf that holds it alone, or -1."""
        seen = self.histogram
        if self.column.type != "integer" or not seen.mass.size:
            return np.full(grids.SMALL_CODES.size, -1)
        place = Cells(np.zeros(0), seen.edges).place(grids.SMALL_CODES)[:-1]
        alone = seen.single[place] & (seen.edges[place + 1] == grids.SMALL_CODES)
        return np.where(alone, self.cells.listed.size + place, -1)

    def find_precision(self, weight: float, most: float) -> None:
        """The coarsest step, such as a cent or an hour, that nearly every value in a wide interval is a multiple of.

        Numbers that seem to heap on round ones are counted again, if the column's cost stays within `most`.
        """
        steps = STEPS.get(self.column.type)
        if not steps or not self.spread_rows():
            return
        formula = Precision((self.name,), tuple(steps), tuple(self.found))
        classes = self.records.derived(self.name, formula).coded(
            [(self.name, Cells(np.arange(len(steps) + 1.0)))]
        )
        noisy = self.meter.add_noise(classes.marginal((0,)), self._pay(weight), "find precision")
        counts, deviation = noisy.values[:-2], deviation_of(noisy)
        rounded = counts[np.array([*steps, 0]) > 1].sum() - 0.2 * counts.sum()  # a fifth are so by chance
        if (
            self.column.type in NUMERIC
            and counts.sum() / 50 < deviation < rounded / 4
            and self.spent + 4 * weight <= most
        ):
            noisy = self.meter.add_noise(classes.marginal((0,)), self._pay(4 * weight), "find precision")
            counts, deviation = (counts + 4 * noisy.values[:-2]) / 5, deviation_of(noisy)
        clear = np.flatnonzero(counts > max(4 * deviation, 0.02 * counts.sum()))
        finest = int(clear[-1]) if clear.size else len(steps)
        if not clear.size and self.found.size > 2:  # the common values are all there is to go by
            finest = int(np.nan_to_num(Precision((), tuple(steps)).of(self.found)).max())
        while counts[finest + 1 :].sum() > max(
            2 * deviation, 0.2 * counts.sum()
        ):  # each faint, but many together
            finest += 1
        while finest < len(steps) and self._passes_over_rows(steps[finest]):
            finest += 1
            while finest < len(steps) and steps[finest] in PART_STEPS and counts[finest] < 2.5 * deviation:
                finest += 1  # tenths are likelier than halves or quarters that were not seen
        self.step = steps[finest] if finest < len(steps) else 0
        # Some values are a multiple of a coarser step by chance.
        heaped = np.flatnonzero(counts[:finest] > max(2.5 * deviation, 0.02 * counts.sum()))
        shares = counts[heaped] / max(np.maximum(counts[: finest + 1], 0).sum(), 1)
        chance = self.step / np.array(steps)[heaped]
        self.heaps = [
            (steps[i], int(999 * (share - even)) / 1000)  # rounded down, so that they sum to less than 1
            for i, share, even in zip(heaped, shares, chance, strict=True)
            if share > 1.5 * even
        ]

    def _passes_over_rows(self, step: float) -> bool:
        """Whether intervals that hold no multiple of this step have many rows."""
        edges, rows = self.cells.edges, self.histogram.sure * self._filled()
        return bool(
            rows[density.multiples(edges[:-1], edges[1:], step) == 0].sum() > _WORTH_KEEPING * rows.sum()
        )

    def _is_unplaced(self, kept: Histogram) -> bool:
        """Whether too little is known to draw from: one bin of the first grid, one value among many, or a trace."""
        uncut = kept.mass.size == 1 and not kept.single[0] and np.isin(kept.edges, self.first_edges).all()
        others = self.rows - self.mass[-1] - self.mass[: self.cells.listed.size].sum() - kept.mass.sum()
        is_one_of_many = kept.mass.size == 1 and others > max(
            0.6 * kept.mass[0], 2 * np.sqrt(self.variance[-1])
        )
        is_mostly_noise = kept.mass.sum() < min(
            _FEW_ROWS * self.rows, _TRACE * np.sqrt(np.median(kept.variance))
        )
        return (
            bool(uncut or is_one_of_many or (is_mostly_noise and not self.cells.listed.size))
            and not self.column.bounds
        )

    def leaves(self) -> Leaves:
        """Noise in an empty leaf would make up values that cannot occur, so doubtful leaves are emptied."""
        column, deviation, listed = self.column, np.sqrt(self.variance), slice(self.cells.listed.size)
        cells, variance, moved = self.cells, self.variance, 0.0
        mass = np.where(self.mass > 4 * deviation, self.mass, 0)
        if not is_closed(column):
            mass[listed] = np.maximum(self.mass[listed], deviation[listed])
            # Of so many codes that nobody has, noise alone lifts few above this.
            own, chance = slice(self.labelled), np.sqrt(2 * np.log(self.labelled + 1))
            mass[own] = np.where(self.mass[own] > chance * deviation[own], self.mass[own], 0)
        elif column.type == "boolean" and not column.values and mass[listed].any():
            pass  # nobody has said that both answers occur, so each must stand out
        elif is_categorical(column):
            mass[listed] = np.maximum(
                self.mass[listed] - deviation[listed] ** 2 / np.maximum(self.mass[listed], 1e-9), 0
            )
        else:
            order = np.argsort(cells.listed)
            mass[order] = smoothed(self.mass[order], float(deviation[0]))
        if self.near.size:
            mass[self.intervals] = mass[-2] = 0  # there is no spelling for a number outside every interval
            kept = supported(self.histogram, cells.listed)
            if kept and not self._is_unplaced(kept):
                room = partial(density.room_for, step=self.step, heaps=self.heaps, listed=cells.listed)
                rows = np.where(kept.sure | kept.single | (room(kept.edges) > 0), kept.mass, 0)
                edges, interval, shares = density.sloped(kept.edges, rows, ~kept.single, room, self.whole)
                cells = Cells(cells.listed, edges + 0.0)
                moved = moved_rows(self.histogram, kept) if column.type in NUMERIC else 0
                mass = np.concatenate([mass[listed], rows[interval] * shares, mass[-2:]])
                variance = np.concatenate([variance[listed], kept.variance[interval] * shares, variance[-2:]])
        if is_closed(column):  # nor is there one for an undeclared value
            mass[-2:] = 0, mass[-2:].sum()
        if not mass.any():  # nothing stands out, but what is declared is still better than nothing
            mass[: cells.rest] = is_closed(column) or bool(column.bounds)
        seen, found = self.histogram, np.sort(self.found)
        counted = np.union1d(found, seen.edges[1:][seen.single & (seen.sure | (seen.scores > _COUNTED))])
        return Leaves(
            column, cells, mass, variance, self.step, found, self.heaps, moved=moved, counted=counted
        )
