"""From a table's columns to the variables of its model: what each column is, and in which form it is best held.

Privacy. Every look at the data is a noisy marginal of a column or a formula, a noisy count in `identifiers` or
`once_each`, or a step of `binning`. Which are taken follows from names, declarations and earlier noisy outputs.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.binning.codes import existing_values
from dither._internal.binning.discovery import Discovery
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.binning.lost_values import search_again
from dither._internal.binning.units import Units
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.bounding.formulas import (
    DAY,
    SPELLINGS,
    Difference,
    Formula,
    IsClock,
    Nearness,
    Reads,
    TimeSpelling,
    WhichOne,
)
from dither._internal.core.release import Progress
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.kinds.synth.arithmetic import ROUGH, Worked, find_arithmetic
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.dummies import dummy_groups
from dither._internal.kinds.synth.empty_cells import EmptyPatterns, find_patterns
from dither._internal.kinds.synth.identifiers import Repeats, is_named_as_code, is_named_as_id, words
from dither._internal.kinds.synth.once_each import find_once
from dither._internal.kinds.synth.recodings import (
    AnyRecoding,
    Cycles,
    DayOfMonth,
    DigitsDate,
    Dummy,
    Duration,
    TimeText,
)
from dither._internal.spec import ColumnSpec, Rule
from dither._internal.spec.columns import NUMERIC, TEMPORAL

_REPEATS, _DEAREST_TEST, _CYCLE = 0.04, 0.2, 0.6  # what each costs, where a declared column costs 1
_MOST_FOR_STRUCTURE = 0.6  # of what is left once the columns are found
_TEST_NOISE = 1 / 200  # of the rows
_KEY_SIGNAL = 60  # rows over noise that are enough to find the range of a key
_SOME, _NEARLY_ALL = 0.1, 0.8  # of a column's values
_ROUGH_NOISE = 1 / 40
_STARTS = 3  # how many earlier times are tried as the start of a duration
_WEEKDAY = ColumnSpec(type="integer", values=tuple(range(7)), category=True)
_HOUR = ColumnSpec(type="integer", values=tuple(range(24)))
_DIGITS: tuple[Literal[6, 8, 12, 14], ...] = (6, 8, 12, 14)
_TESTED = "\0tested"  # no real column can have this name


@dataclass
class Variables:
    """`records` has a column for each of `leaves`."""

    records: Records
    discovery: Discovery
    fixed: set[str]  # those that all rows of a unit share
    leaves: dict[str, Leaves] = field(default_factory=dict)
    recodings: list[AnyRecoding] = field(default_factory=list)  # in the order in which they are made
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # for decoders, beyond their leaves
    few: set[str] = field(default_factory=set)  # columns with far fewer values than rows
    codes: set[str] = field(default_factory=set)  # whole numbers that are named as codes
    empty: EmptyPatterns | None = None
    worked: list[Worked] = field(default_factory=list)
    given: list[str] = field(default_factory=list)  # the times of other tables that recodings read
    once: str | None = None  # a column that no unit repeats
    repeats: dict[str, Repeats] = field(default_factory=dict)

    @classmethod
    def find(
        cls,
        records: Records,
        columns: Mapping[str, ColumnSpec],
        discovery: Discovery,
        units: Units | None,
        fixed: set[str],
        rules: Sequence[Rule],
        keys: Collection[str],
        progress: Progress,
        anchor: Callable[["Variables"], None] | None = None,
    ) -> "Variables":
        """`keys` are the columns that are declared to be unique. `anchor` ties times to those of other tables."""
        found = cls(records, discovery, set(fixed))
        found._columns(columns, units, keys, progress)
        with discovery.meter.limited(_MOST_FOR_STRUCTURE):
            ruled = {name for rule in rules for name in rule.columns}
            if units and not any(rule.unique and units.column in rule.unique for rule in rules):
                varying = {n: each for n, each in found.leaves.items() if n not in {*fixed, *found.settings}}
                found.once = find_once(records, varying, units, discovery)
            found._dummies(ruled)
            found._arithmetic(ruled)
            times = [name for name in columns if name not in keys and found._time_text(name)]
            for name in columns:
                found._digits(name)
            found._durations([rule.order for rule in rules if rule.order])
            found.settings |= {name: {} for name in times}  # they have no date, so nothing more applies
            if anchor:
                anchor(found)
            for name in columns:
                found._day_of_month(name)
                found._cycles(name)
            by_row = {name: found.leaves[name] for name in columns if name not in found.fixed}
            found.empty = find_patterns(found.records, by_row, discovery.further())
        named = {
            n: each
            for n, each in found.leaves.items()
            if found.settings.get(n, {}).get("stand_ins", 0) <= 0.5
        }
        found.leaves |= search_again(found.records, named, discovery.meter, discovery.rows)
        found._stand_ins()
        return found

    def decoders(self, cells: Mapping[str, Indices]) -> list[Decoder]:
        decoders = []
        for name, leaves in self.leaves.items():
            existing = existing_values(leaves, name in self.few, name in self.codes).tolist()
            settings = {"existing": existing, "once": name == self.once} | self.settings.get(name, {})
            decoders.append(Decoder.of(name, leaves, cells[name], name in self.fixed, **settings))
        return decoders

    def needs_measuring(self, rule: Rule) -> bool:
        """Whether the model should see the rule's columns together, so that few rows need repair."""
        durations = [{each.start, each.column} for each in self.recodings if isinstance(each, Duration)]
        held = rule.column or rule.unique or (rule.order and set(rule.order) in durations)
        return not held and 1 < len(rule.columns) <= 3

    def plain_numbers(self, rules: Sequence[Rule]) -> list[str]:
        """The quantities that are drawn row by row, and that no rule or formula reads."""
        taken = {*self.fixed, *self.settings, *self.codes, self.once}
        taken.update(*(rule.columns for rule in rules if not rule.column))
        taken.update(*(each.reads for each in self.recodings), *(each.sources for each in self.worked))
        taken.update(each.column for each in self.worked)
        return [
            name
            for name, leaves in self.leaves.items()
            if leaves.column.type in NUMERIC and self.is_quantity(name) and name not in taken
        ]

    def _columns(
        self,
        columns: Mapping[str, ColumnSpec],
        units: Units | None,
        keys: Collection[str],
        progress: Progress,
    ) -> None:
        """Find each column's leaves. Identifiers are told apart first, so that they cost little."""
        records, discovery = self.records, self.discovery
        repeats = self.repeats = {
            name: Repeats.measure(records, name, discovery.meter, discovery.amount(_REPEATS))
            for name, column in columns.items()
            if column.type in ("text", *NUMERIC) and not (column.listed or column.spanned or name in keys)
        }
        holders = {name: sum(units.counts) if units and name in self.fixed else None for name in columns}
        unique = {
            name
            for name, seen in repeats.items()
            if (seen.distinct_among(count) > 0.85 if (count := holders[name]) else seen.unique)
        }
        unique.update(keys)
        ids = {
            name: column
            for name, column in columns.items()
            if name in unique
            and not column.listed
            and (
                column.type == "text" or (column.type == "integer" and (name in keys or is_named_as_id(name)))
            )
        }
        self.few = {name for name, seen in repeats.items() if seen.few}
        others = {name: column for name, column in columns.items() if name not in ids}
        self.codes = {
            name
            for name, column in others.items()
            if column.type == "integer" and is_named_as_code(name) and not (column.listed or column.category)
        }
        rows = float(units.rows.sum()) if units else discovery.rows
        found = {name: self._identifier(name, column, rows) for name, column in ids.items()}
        # These come last, as they share out what is spare.
        found |= discovery.all_leaves(records, others, progress, self.few, self.codes)
        for name, column in columns.items():
            leaves = found[name]
            if column.type == "text" and not column.listed:
                share = (
                    1.0 if name in unique else repeats[name].distinct_among(holders[name] or leaves.mass[-2])
                )
                if leaves.cells.listed.size:  # the rare values of a category often occur once too
                    made_up = share > 0.85 and leaves.mass[-2] > 0.3 * leaves.mass[:-1].sum()
                else:
                    made_up = share > 0.5 or is_named_as_id(name)
                if made_up:
                    self.settings[name] = {"stand_ins": share or repeats[name].most_distinct}
            elif name in unique and _has_values(leaves) and column.type != "boolean":
                dense = np.ptp(leaves.quantiles([0.1, 0.9])) < 1.5 * (holders[name] or rows)
                if name in ids or (dense and column.type == "integer"):
                    leaves = replace(leaves, unlinked=True)
                if leaves.unlinked or name in keys:
                    self.settings[name] = {"unique": True, "existing": []}
            self.leaves[name] = leaves

    def _stand_ins(self) -> None:
        """Text that is still nearly all too rare to show, after every search, is of more use made up."""
        for name, seen in self.repeats.items():
            leaves = self.leaves[name]
            is_lost = leaves.mass[-2] > _NEARLY_ALL * leaves.mass[:-1].sum()
            if leaves.column.type == "text" and is_lost and name not in self.settings:
                self.settings[name] = {
                    "stand_ins": seen.distinct_among(leaves.mass[-2]) or seen.most_distinct
                }

    def _identifier(self, name: str, column: ColumnSpec, rows: float) -> Leaves:
        """Text needs only its share of empty cells, and a number its rough range."""
        discovery = self.discovery
        if column.type == "text":
            leaves = discovery.presence(self.records, name, column)
            return leaves if leaves.mass[-2] else replace(leaves, mass=np.array([discovery.rows, 0]))
        noise = discovery.meter.multiplier(discovery.unit) * self.records.cap
        effort = float(np.clip((_KEY_SIGNAL * noise / discovery.rows) ** 2, 0.02, 1))
        quantity = column.model_copy(update={"category": False, "rollup": None})
        leaves = discovery.scaled(effort).leaves(self.records, name, quantity)
        if _has_values(leaves):
            return leaves
        counted = Cells(np.zeros(0), np.array([0, np.ceil(rows)]))
        return Leaves(quantity, counted, np.array([discovery.rows, 0, 0]), np.full(3, noise**2))

    def _test_cost(self, noise: float) -> float:
        """What brings the noise in a count down to this share of all rows, where a declared column costs 1."""
        further = self.discovery.further()
        ratio = further.meter.multiplier(further.unit) * self.records.cap / (noise * further.rows)
        return max(ratio**further.meter.norm, 0.002)

    def count(
        self, formula: Formula, classes: int, purpose: str, noise: float = _TEST_NOISE
    ) -> tuple[Floats, float]:
        """The noisy rows for which the formula gives 0, 1 and so on, and the noise in each.

        That is the `noise` asked for, as a share of all rows, unless it would cost much.
        """
        further = self.discovery.further()
        amount = further.amount(min(self._test_cost(noise), _DEAREST_TEST))
        cells = Cells(np.arange(float(classes)))
        marginal = self.records.derived(_TESTED, formula).coded([(_TESTED, cells)]).marginal((0,))
        noisy = further.meter.add_noise(marginal, amount, purpose)
        return noisy.values[:classes], deviation_of(noisy)

    def _nearly_always(self, formula: Formula) -> bool:
        (failed, passed), deviation = self.count(formula, 2, "see which numbers are dates or times")
        return bool(
            passed > 8 * deviation and failed < max(min(3.5 * deviation, 0.25 * passed), 0.01 * passed)
        )

    def recode(self, recoding: AnyRecoding) -> None:
        self.recodings.append(recoding)
        self.records = _derived(self.records, recoding)

    def is_quantity(self, name: str) -> bool:
        leaves = self.leaves[name]
        return _has_values(leaves) and not (
            is_categorical(leaves.column) or leaves.column.listed or leaves.unlinked
        )

    def _arithmetic(self, ruled: Collection[str]) -> None:
        """A column that follows from others needs no links of its own. Those that a rule names are left alone."""
        numbers = {
            name: leaves
            for name, leaves in self.leaves.items()
            if leaves.column.type in NUMERIC
            and self.is_quantity(name)
            and name not in {*ruled, *self.settings}
        }
        self.worked = find_arithmetic(
            numbers,
            self.fixed,
            lambda formula, noise: self.count(formula, 3, "look for rules", noise),
            tests=int(_DEAREST_TEST / self._test_cost(ROUGH)),
        )
        for each in self.worked:
            self.leaves[each.column] = replace(
                self.leaves[each.column], unlinked=each.operation != "remainder"
            )

    def _dummies(self, ruled: Collection[str]) -> None:
        """Columns of 0 and 1 that spell out one category are modelled as that category."""
        for shares in dummy_groups({name: each for name, each in self.leaves.items() if name not in ruled}):
            group, ones = list(shares), np.array(list(shares.values()))
            counts, deviation = self.count(WhichOne(tuple(group)), len(group) + 2, "look for rules")
            # The rows that would have several 1s if the columns were unrelated.
            alone = sum(one * np.prod(1 - np.delete(ones, i)) for i, one in enumerate(ones))
            by_chance = (1 - np.prod(1 - ones) - alone) * self.discovery.rows
            if by_chance < 5 * deviation or counts[-1] > 0.02 * by_chance + 2.5 * deviation:
                continue
            which, has_none = self._new_name(group[0], "which"), counts[-2] > 3 * deviation
            for name in group:
                self.recode(Dummy(column=name, declared=self.leaves[name].column, group=group, which=which))
                self.leaves[name] = replace(self.leaves[name], unlinked=True)
            variable = ColumnSpec(type="integer", values=tuple(range(len(group) + has_none)), category=True)
            leaves = self.discovery.further().leaves(self.records, which, variable)
            self.leaves[which] = replace(leaves, mass=np.append(leaves.mass[:-1], 0))
            if self.fixed.issuperset(group):
                self.fixed.add(which)
            else:
                self.fixed.difference_update(group)

    def _time_text(self, name: str) -> bool:
        """Text that spells times of day becomes such a time, unless nearly all of its values were found."""
        leaves, formula = self.leaves[name], TimeSpelling((name,))
        if (
            leaves.column.type != "text"
            or leaves.column.listed
            or leaves.mass[-2] <= _SOME * leaves.mass[:-1].sum()
        ):
            return False
        spellings = formula.read(leaves.cells.listed)
        if spellings.size and np.mean(spellings > 0) < _NEARLY_ALL:
            return False
        purpose, classes = "see which text is times of day", 1 + int(np.prod(SPELLINGS))
        values = leaves.mass[:-1].sum()
        (failed,), _ = self.count(formula, 1, purpose, _ROUGH_NOISE * values / self.discovery.rows)
        if failed > values / 2:
            return False
        counts, deviation = self.count(formula, classes, purpose)
        spelled = counts[1:].reshape(SPELLINGS)
        half, seconds = np.unravel_index(spelled.sum(axis=2).argmax(), SPELLINGS[:2])
        _, bare, padded = usual = spelled[half, seconds]
        if usual.sum() < 8 * deviation or counts[0] > max(3.5 * deviation, 0.02 * usual.sum()):
            return False
        recoding = TimeText(
            column=name,
            declared=leaves.column,
            half=int(half),
            seconds=bool(seconds),
            padded=bool(bare < max(padded, 3.5 * deviation)),
        )
        self.recode(recoding)
        self.leaves[name] = self.discovery.further().leaves(self.records, name, recoding.variable)
        self.settings.pop(name, None)
        self.few.discard(name)
        return True

    def _digits(self, name: str) -> None:
        """Whole numbers that spell dates, such as 20250131, or times of day, such as 1745."""
        leaves = self.leaves[name]
        if leaves.column.type != "integer" or not self.is_quantity(name) or name in self.settings:
            return
        low, middle, high = leaves.quantiles([0.1, 0.5, 0.9])
        for digits in _DIGITS:
            recoding = DigitsDate(column=name, declared=leaves.column, digits=digits)
            formula, years = recoding.formulas[0][1], np.array([low, high]) / 10 ** (digits - 4)
            if years[0] > 1600 and years[1] < 2600 and self._nearly_always(Reads((name,), formula)):
                self.recode(recoding)
                self.leaves[name] = self.discovery.further().leaves(self.records, name, recoding.variable)
                return
        for length, hour in ((4, 100), (6, 10_000)):
            could_be = low >= 0 and middle > 3 * hour and high < 27 * hour and high - low > hour
            if could_be and self._nearly_always(IsClock((name,), length)):
                self.settings[name] = {"clock": length}
                self.leaves[name] = _within_hours(leaves, hour)

    def _durations(self, orders: Sequence[tuple[str, str]]) -> None:
        """A time that stays near an earlier one, or the second column of an order, becomes a difference."""
        own, starts = dict(self.leaves), dict[str, str]()
        usable = [name for name in own if self.is_quantity(name) and name not in self.settings]
        times = [name for name in usable if own[name].column.type in TEMPORAL]
        trials = [(end, [start]) for start, end in orders if start in usable and end in usable]
        trials += [(end, times[:i][-_STARTS:]) for i, end in enumerate(times)]
        tried, records, made = set[tuple[str, str]](), self.records, dict[str, Duration]()
        for end, candidates in trials:
            distances = {}
            for start in candidates:
                unfit = end in starts or end in _ancestry(start, starts) or (start, end) in tried
                if not unfit and (start in self.fixed or end not in self.fixed):
                    tried.add((start, end))
                    distances[start] = self._distance(_difference(start, end, own), own[end])
            if distances and min(distances.values()) < np.inf:
                starts[end] = min(distances, key=distances.__getitem__)
                made[end] = self.duration(records, _difference(starts[end], end, own), own[end])
        # An end is made into a difference only after it has served as the start of others.
        for end in sorted(made, key=lambda name: -len(_ancestry(name, starts))):
            self.recode(made[end])

    def _distance(self, difference: Difference, end: Leaves) -> float:
        """A score that is lower the nearer two columns keep, and infinite if they are not near."""
        reach = float(np.ptp(end.quantiles([0.25, 0.75]))) / 4 / difference.step
        counts, deviation = self.count(
            Nearness(difference.sources, difference, reach), 5, "look for durations"
        )
        near, far, alone = counts[:3].sum(), counts[3], counts[4]
        if near < max(3 * far, 8 * deviation) or alone > max(3 * deviation, 0.01 * near):
            return np.inf
        return float(counts[:4] @ np.arange(4) / (near + max(far, 0)))

    def duration(self, records: Records, difference: Difference, own: Leaves) -> Duration:
        start, end = difference.sources
        whole = own.whole or difference.step != 1
        variable = ColumnSpec(type="integer" if whole else "number")
        leaves = self.leaves[end] = self.discovery.further().leaves(
            records.derived(end, difference), end, variable
        )
        self.few.discard(end)
        self.codes.discard(end)
        if start not in self.fixed:
            self.fixed.discard(end)
        low, usual, high = leaves.quantiles([0.1, 0.5, 0.9]) if _has_values(leaves) else (0, 0, 0)
        first, last = own.quantiles([0, 1])
        slack = max(abs(low), abs(high)) * difference.step
        return Duration(
            column=end,
            declared=own.column,
            start=start,
            lengths=difference.lengths,
            step=difference.step,
            span=(first - slack, last + slack),
            usual=np.ceil(usual) if whole else usual,
        )

    def _day_of_month(self, name: str) -> None:
        """Whole numbers that are named as a day, a month and perhaps a year, and have the ranges of those."""
        if "day" not in words(name):
            return

        def part(word: str, least: int, most: int) -> str | None:
            wanted = [word if each == "day" else each for each in words(name)]
            for other, leaves in self.leaves.items():
                if words(other) == wanted and leaves.column.type == "integer" and _has_values(leaves):
                    low, high = leaves.quantiles([0.01, 0.99])
                    return other if low >= least - 1 and high <= most else None
            return None

        month, year, days = part("month", 1, 13), part("year", 1800, 2200), self.leaves[name]
        if not month or not part("day", 1, 35) or any(self.leaves[each].unlinked for each in (name, month)):
            return
        all_days = days.quantiles([0.95])[0] > 24 and not _spikes(days, 0.1).size
        weekly = year and all_days and (name not in self.fixed or {month, year} <= self.fixed)
        weekday = self._new_name(name, "weekday") if weekly else None
        self.recode(DayOfMonth(column=name, declared=days.column, month=month, year=year, weekday=weekday))
        if weekday:
            self._cycle(weekday, _WEEKDAY, name)

    def _cycles(self, name: str) -> None:
        """The weekday and the hour become variables, where a time's bins are too wide to show them."""
        leaves = self.leaves[name]
        if leaves.column.type not in TEMPORAL or not self.is_quantity(name) or name in self.settings:
            return
        day = DAY if leaves.column.type == "timestamp" else 1
        first, early, late, last = leaves.quantiles([0, 0.05, 0.95, 1])
        widths, mass = np.diff(leaves.cells.edges), leaves.mass[:-2]

        def hides(period: float) -> bool:
            return bool(leaves.step < period * 7 and mass[widths > period].sum() > 0.3 * mass.sum())

        weekly = late - early > 14 * day and hides(day)
        hourly = day > 1 and late - early > 2 * day and leaves.step < DAY and hides(DAY / 24)
        if not (weekly or hourly) or existing_values(leaves, False).size:
            return
        weekday = self._new_name(name, "weekday") if weekly else None
        hour = self._new_name(name, "hour") if hourly else None
        spikes = _spikes(leaves, 0.05).tolist()
        self.recode(
            Cycles(
                column=name,
                declared=leaves.column,
                weekday=weekday,
                hour=hour,
                span=(first + 1, last),
                spikes=spikes,
            )
        )
        for variable, column in ((weekday, _WEEKDAY), (hour, _HOUR)):
            if variable:
                self._cycle(variable, column, name)

    def _cycle(self, name: str, column: ColumnSpec, source: str) -> None:
        """A weekday or hour that is far rarer than the others, and within the noise of none, does not occur."""
        leaves = self.discovery.further().scaled(_CYCLE).leaves(self.records, name, column)
        mass = leaves.mass.copy()
        mass[:-2] *= mass[:-2] > np.minimum(3 * np.sqrt(leaves.variance[:-2]), mass[:-2].max() / 4)
        self.leaves[name] = replace(leaves, mass=mass)
        if source in self.fixed:
            self.fixed.add(name)

    def _new_name(self, column: str, part: str) -> str:
        name = f"{column} ({part})"
        while name in self.leaves:
            name += "'"
        return name


def _derived(records: Records, recoding: AnyRecoding) -> Records:
    for name, formula in recoding.formulas:
        records = records.derived(name, formula)
    return records


def _has_values(leaves: Leaves) -> bool:
    return bool(leaves.mass[:-2].any())


def _spikes(leaves: Leaves, share: float) -> Floats:
    """The whole numbers that each have more than this share of the rows."""
    cells, mass = leaves.cells, leaves.mass[:-2]
    single = np.append(np.ones(cells.listed.size, np.bool_), np.diff(cells.edges) <= 1)
    return np.asarray(np.append(cells.listed, cells.edges[1:])[single & (mass > share * mass.sum())])


def _within_hours(leaves: Leaves, hour: int) -> Leaves:
    """Rows that were spread over minutes past 59 go back to the real minutes of the nearest hour."""
    edges, mass = leaves.cells.edges, leaves.mass.copy()
    hours, rest = np.divmod(edges + 1, hour)
    real = np.diff(hours * 0.6 * hour + np.minimum(rest, 0.6 * hour)) / np.diff(edges)
    nearest = np.unique(((edges[1:] + edges[:-1]) / 2 + 0.2 * hour) // hour, return_inverse=True)[1]
    kept = mass[:-2] * real
    mass[:-2] = (
        kept * (np.bincount(nearest, mass[:-2]) / np.maximum(np.bincount(nearest, kept), 1e-9))[nearest]
    )
    return replace(leaves, mass=mass)


def _ancestry(name: str, starts: Mapping[str, str]) -> list[str]:
    return [name, *_ancestry(starts[name], starts)] if name in starts else [name]


def _difference(start: str, end: str, leaves: Mapping[str, Leaves]) -> Difference:
    """Counted in the coarsest step that both columns have, such as an hour or a cent."""
    first, second = (DAY if leaves[name].column.type == "date" else 1 for name in (start, end))
    steps = [leaves[end].step, leaves[start].step * first / second if first == second else leaves[end].step]
    return Difference((start, end), (first, second), min(steps) or 1)
