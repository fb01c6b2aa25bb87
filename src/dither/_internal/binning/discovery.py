"""Finding each column's categories, bins and precision privately: which steps of `search` it gets, and their cost.

Privacy. Every step goes through the meter. Which steps are taken follows from earlier noisy outputs alone.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dither._internal.binning.codes import are_sparse
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.binning.like_columns import share_scale
from dither._internal.binning.rare_values import search_together, takes_part
from dither._internal.binning.search import Search, is_closed
from dither._internal.core.bounding import Records
from dither._internal.core.mechanisms import Meter
from dither._internal.core.release import Progress
from dither._internal.errors import InputError
from dither._internal.spec import ColumnSpec, Loss

# What each step costs, where a declared column costs 1 in all. Most columns skip some of them.
_FIRST_VALUES, _MORE_VALUES, _RECOUNT = 0.6, 1.2, 0.25
_FIRST_BINS, _SPIKES, _SPLITS, _CONFIRM, _PRECISION = 0.3, 0.5, (0.9, 0.2, 0.15, 0.15), 0.9, 0.05
_MORE_SPIKES = (0.9, 0.1)  # and their recount
_PRESENCE = 0.1
# If columns are also searched together: what each one's own search costs then, and its first look for categories.
_BESIDE_RARE, _FIRST_BESIDE_RARE = 0.7, 0.3
_FEW_ROWS, _FROM_SPIKES = 4, 0.3  # with more rows for each unit, so much goes to bins instead
_MANY_LOST = 0.1  # of the rows; with fewer in no category, a column gets no second look of its own
_ZOOMS = (0.12, 0.12, 0.12)
_DEAREST = 2.5  # no column costs more
_MOST_OF_BUDGET = 0.9
_SPARING, _AMPLE_SIGNAL = Fraction(3, 5), 150  # an effort for bins, and the rows over noise that allow it
_FOR_CODES = 0.25  # of what is left after every column's search, at most
_FOR_LUMPS = 0.2  # likewise
_VALUE_SIGNAL, _SPIKE_SIGNAL = 7, 11  # a lump's rows over the noise, to count its values and to select one
_LOST_CODES = 0.04  # of the rows
_CODE_SIGNAL = 700  # rows over noise at which nearly all of a column's common codes are found
_MOST_OF_SPARE = 0.2  # of what is left after the table's own columns, for any one further column


def unlisted(columns: Mapping[str, ColumnSpec], offered: Loss) -> list[str]:
    """The columns whose categories must be found. That is refused if there is no delta."""
    names = [title for title, column in columns.items() if is_categorical(column) and not is_closed(column)]
    if names and not offered.delta:
        raise InputError(
            f"Finding the categories of {', '.join(names)} needs a delta above 0. "
            'Declare them instead, as values = ["a", "b"] in dither.toml.'
        )
    return names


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


@dataclass(frozen=True)
class Discovery:
    """The budget for finding columns."""

    meter: Meter
    rows: float  # a noisy count of the records' weight
    unit: Fraction  # what a declared column costs
    delta: Fraction  # for each column whose values are not declared
    reserved: Fraction  # the part of the meter that must be left
    keeps_rare: bool = False  # whether the columns are also searched together, which spares each some steps
    bins_effort: Fraction = Fraction(1)  # multiplies the cost of a column that is put into bins
    uses_labels: bool = False  # whether `labelled_codes` are counted, which makes them part of the request

    @classmethod
    def of(
        cls,
        records: Records,
        columns: Mapping[str, ColumnSpec],
        meter: Meter,
        rows: float,
        usable: float,
        keeps_rare: bool = False,
    ) -> "Discovery":
        """`usable` is the share of the meter that is not reserved. Some delta is kept for `further` columns."""
        signal = rows / (meter.multiplier(meter.share(1 / len(columns))) * records.cap)
        dearest = sum(1 if is_closed(column) else _DEAREST for column in columns.values())
        unit = meter.share(usable * min(_share_for(signal) / len(columns), _MOST_OF_BUDGET / dearest))
        delta = meter.left.delta / (1 + sum(not is_closed(column) for column in columns.values()))
        keeps_rare &= records.cap <= _FEW_ROWS  # a unit with many rows has many rare values
        found = cls(meter, rows, unit, delta, meter.left.amount - meter.share(usable), keeps_rare)
        return replace(found.scaled(_BESIDE_RARE), delta=delta / 2) if keeps_rare else found

    def scaled(self, factor: float) -> "Discovery":
        return replace(self, unit=self.amount(factor))

    def sparing(self, cap: int) -> "Discovery":
        """With less spent on bins where they stand well clear of the noise, which leaves more for links."""
        signal = self.rows / (self.meter.multiplier(self.unit) * cap)
        return replace(self, bins_effort=_SPARING) if signal > _AMPLE_SIGNAL else self

    def further(self) -> "Discovery":
        """The budget for one more column or test, once those of the table are found."""
        left = self.meter.left
        spare = self.meter.share(float(1 - self.reserved / left.amount) * _MOST_OF_SPARE / _DEAREST)
        return replace(
            self, unit=min(self.unit, spare), delta=min(self.delta, left.delta / 2), keeps_rare=False
        )

    def amount(self, weight: float) -> Fraction:
        return self.unit * Fraction(weight).limit_denominator(1000)

    def leaves(self, records: Records, name: str, column: ColumnSpec) -> Leaves:
        return self._search(records, name, column).leaves()

    def presence(self, records: Records, name: str, column: ColumnSpec) -> Leaves:
        """No more of a text column than how often it has a value."""
        search = Search(records, name, column, self.meter, self.unit, self.rows)
        search.refine(search.cells, _PRESENCE)
        return search.leaves()

    def all_leaves(
        self,
        records: Records,
        columns: Mapping[str, ColumnSpec],
        progress: Progress,
        few: Collection[str] = (),
        codes: Collection[str] = (),
    ) -> dict[str, Leaves]:
        """Numbered columns, such as the items Q2_1 and Q2_2 of a survey, lend each other evidence of their scale.

        `few` are the columns that are known to have far fewer values than rows, and `codes` those named as codes.
        """
        searches, series = {}, defaultdict[str, list[Search]](list)
        for done, (name, column) in enumerate(columns.items()):
            progress("Finding categories and bins", done / len(columns))
            searches[name] = self._search(records, name, column)
            if column.type == "integer" and (numbered := re.fullmatch(r"(.+\D)\d+", name)):
                series[numbered[1]].append(searches[name])
        if self.keeps_rare:
            usable = float(1 - self.reserved / self.meter.left.amount)
            search_together(list(searches.values()), self.meter, usable, self.meter.left.delta / 2)
        self._find_more_codes(
            [
                search
                for name, search in searches.items()
                if (name in few and are_sparse(search.found, search.step, search.whole))
                or (name in codes and search.found.size)
            ]
        )
        self._open_lumps([searches[name] for name in columns if name in few])
        for alike in series.values():
            if len(alike) > 2:
                share_scale(alike)
        return {name: search.leaves() for name, search in searches.items()}

    def _find_more_codes(self, searches: list[Search]) -> None:
        """Nothing may be made up between codes, so each one that is found keeps more of its column's shape."""
        codes = [search for search in searches if search.spread_rows() > _LOST_CODES * self.rows]
        spare = float((self.meter.left.amount - self.reserved) / (self.unit * self.bins_effort)) * _FOR_CODES
        delta = min(self.delta, self.meter.left.delta / (len(codes) + 1)) / 2
        for search in codes:
            enough = (_CODE_SIGNAL * search.deviation(1) / search.spread_rows()) ** self.meter.norm
            if (weight := min(spare / len(codes), enough)) > _SPIKES:
                search.find_values(0.85 * weight, 0.15 * weight, delta)

    def _open_lumps(self, searches: list[Search]) -> None:
        """Many rows in one wide interval may be a code, a fixed charge or the tail of a count. See which."""
        lumpy = [search for search in searches if search.lumps().any()]
        spare = float((self.meter.left.amount - self.reserved) / (self.unit * self.bins_effort)) * _FOR_LUMPS
        for search in sorted(lumpy, key=lambda each: -each.lumps() @ each.room()):  # the vaguest first
            lumps, delta = search.lumps(), min(self.delta, self.meter.left.delta) / 2
            is_small = search.are_small_numbers(lumps > 0)
            signal = _VALUE_SIGNAL if is_small else _SPIKE_SIGNAL
            enough = (signal * search.deviation(1) / lumps.max()) ** self.meter.norm
            weight = min(max(enough, _RECOUNT), spare, _DEAREST)
            if weight < max(enough / 2, _RECOUNT):
                continue
            if is_small:
                search.count_each_value(lumps > 0, weight)
                spare -= weight
            elif delta and lumps.max() > search.spread_rows() / 2:
                search.find_values(0.85 * weight, 0.15 * weight, delta)
                spare -= weight

    def _search(self, records: Records, name: str, column: ColumnSpec) -> Search:
        effort = 1 if is_closed(column) or is_categorical(column) else self.bins_effort
        search = Search(records, name, column, self.meter, self.unit * effort, self.rows)
        if is_closed(column):
            search.refine(search.cells, 1)
        elif self.uses_labels and column.labelled_codes:
            search.count_labelled(1)
            if search.mass[-2] > max(3 * search.deviation(1), _LOST_CODES * self.rows):
                search.find_values(_MORE_VALUES, _RECOUNT, self.delta / 2)
        elif is_categorical(column):
            search.find_values(
                _FIRST_BESIDE_RARE if self.keeps_rare else _FIRST_VALUES, _RECOUNT, self.delta / 2
            )
            least = _MANY_LOST * self.rows if self.keeps_rare else 0
            if search.mass[-2] > max(3 * search.deviation(_MORE_VALUES), least):
                search.find_values(_MORE_VALUES, _RECOUNT, self.delta / 2)
        else:
            self._find_bins(search)
            search.find_precision(_PRECISION, _DEAREST)
        return search

    def _find_bins(self, search: Search) -> None:
        def affordable(weight: float) -> float:
            return min(weight, round(_DEAREST - _PRECISION - search.spent, 3))

        # A unit with many rows shares one vote between its values, so spikes cost far more to find than bins do.
        moved = _FROM_SPIKES if search.records.cap > _FEW_ROWS else 0
        search.first_bins(_FIRST_BINS)
        if self.delta and search.spread_rows(wider_than=32) > 6 * search.deviation(_SPIKES - moved):
            search.find_values(_SPIKES - moved, _RECOUNT, self.delta / 2)
            listed = search.mass[: search.cells.listed.size]
            if listed.size > 2 and 0.02 * listed.sum() < search.spread_rows() < listed.sum() - listed.max():
                search.find_values(*_MORE_SPIKES, self.delta / 2)  # a few more may be all that there are
        for weight in _ZOOMS:
            if affordable(weight) < weight or not search.zoom(weight):
                break
        search.join_beside_zero()
        for i, usual in enumerate(_SPLITS):
            # Rows whose magnitude is unknown can matter much to a mean, so they get as good a look as the first.
            weight = _SPLITS[0] if search.octaves().max() > 3 else usual
            weight += 1.5 * moved if i == 0 else 0
            if affordable(weight) < 0.1 or not search.split(affordable(weight), always=i == 0):
                break
            lumps = search.lumps() > 0
            if i == 0 and lumps.any() and search.are_small_numbers(lumps) and affordable(_CONFIRM) >= 0.4:
                search.count_each_value(lumps, affordable(_CONFIRM))
            if i == 0 and affordable(_CONFIRM) >= 0.2:
                search.check_far_rows(affordable(_CONFIRM))
        gets_another_look = self.keeps_rare and takes_part(search)
        if affordable(_CONFIRM) >= 0.2 and search.is_in_doubt() and not gets_another_look:
            search.refine(search.cells, affordable(_CONFIRM))


def discover(
    records: Records,
    columns: Mapping[str, ColumnSpec],
    meter: Meter,
    rows: float,
    usable: float,
    progress: Progress,
) -> dict[str, Leaves]:
    """`rows` is a noisy count of the records' weight, and `usable` the share of the meter that is not reserved."""
    return Discovery.of(records, columns, meter, rows, usable).all_leaves(records, columns, progress)
