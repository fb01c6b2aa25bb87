"""What a stream publishes, and with what noise. It is all public, and is fixed when the stream opens."""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, reduce
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms.continual import Counter, Counters, Limits, Selector
from dither._internal.core.mechanisms.factorisation import Factorisation
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of
from dither._internal.kinds.stream.dropped import Dropped
from dither._internal.kinds.stream.measures import Measure, Z, with_ends
from dither._internal.kinds.stream.trusted.history import NO_KEY, History, Tally, declared_values, ends, grid
from dither._internal.kinds.stream.trusted.steps import Versioned
from dither._internal.spec import NUMERIC, ColumnSpec, ProjectSpec, folded

_STRAY = 0.01  # the chance that a stream ever shows a group of other values that has no rows


def key_count(keys: Mapping[str, ColumnSpec], others: bool = False) -> int:
    """The combinations of declared values, with or without `others`. It is 0 if any values must be found."""
    return math.prod(len(column.values) + others if column.values else 0 for column in keys.values())


def id_mark(spec: ProjectSpec, table: str) -> str:
    """The decimal mark with which unit ids are read. Under another, `1.234` would be a new unit with new limits."""
    root = spec.tables[spec.lineage(table)[-1]]
    return root.columns[root.unit].decimal if root.unit and root.columns[root.unit].type == "integer" else "."


class Design(Versioned):
    """In format 1, dropped rows are not measured, and rows with undeclared values of a key are left out."""

    format: int = 2
    table: str
    id_mark: str
    steps: int
    keys: dict[str, ColumnSpec]
    sums: dict[str, ColumnSpec]
    limits: Limits  # in rows
    min_audience: int
    rho: str  # for the noise of each counter, as a fraction
    delta: str  # for selecting keys, and 0 if they are all declared
    exponents: tuple[int, int]  # of the factorisations for measures, and for selection and dropped rows
    bands: tuple[int, ...] = ()  # where each band of a unit's dropped rows ends
    band_rhos: tuple[str, ...] = ()

    @cached_property
    def measures(self) -> list[Measure]:
        corrected = not self.keys and self.limits.in_all > 1  # with a limit of 1, the count is of units
        measures = [Measure(self._unused("count"), corrected=corrected)]
        for title, column in self.sums.items():
            (worth, points), (low, high) = grid(column), ends(column)
            whole = column.type == "integer" and max(-low, high) <= 2**31  # so that totals fit 64 bits
            name = self._unused(f"sum_{title}")
            measures.append(Measure(name, worth, points, whole, low, high, corrected))
        return measures

    @cached_property
    def counters(self) -> list[Counter]:
        """One for each measure."""
        factors = Factorisation(self.steps, self.exponents[0])
        return [
            Counter(f"measure {i}", factors, self.limits.times(measure.points), Fraction(self.rho))
            for i, measure in enumerate(self.measures)
        ]

    @cached_property
    def band_counters(self) -> list[Counter]:
        """One for each band of dropped rows."""
        factors, bands = Factorisation(self.steps, self.exponents[1]), self.tally.band_limits
        return [
            Counter(f"band {i}", factors, limits, Fraction(rho))
            for i, (limits, rho) in enumerate(zip(bands, self.band_rhos, strict=True))
        ]

    @cached_property
    def selector(self) -> Selector | None:
        """A floor of half the noise raises the threshold by about 6%, and spares drawing noise for rare keys."""
        if not Fraction(self.delta):
            return None
        factors = Factorisation(self.steps, self.exponents[1])
        counter = Counter("selection", factors, Limits(self.limits.keys, 1, 1), Fraction(self.rho))
        return Selector(
            counter, max(self.min_audience, math.ceil(counter.deviations[-1] / 2)), Fraction(self.delta)
        )

    @property
    def finds_keys(self) -> bool:
        return self.selector is not None

    @property
    def tally(self) -> Tally:
        return Tally(self.table, self.keys, self.sums, self.limits, self.bands, keeps_others=self.format > 1)

    @property
    def columns(self) -> tuple[str, ...]:
        """Of an answer without its intervals."""
        return (self._unused("step"), *self.keys, *(measure.name for measure in self.measures))

    def margins(self) -> dict[str, Floats]:
        """What each measure's noise stays within 95% of the time, at each step."""
        pairs = zip(self.measures, self.counters, strict=True)
        return {measure.name: Z * counter.deviations * measure.worth for measure, counter in pairs}

    def answers(self, request: "Design") -> bool:
        """Whether a request is for this very stream, although its noise may be shared out otherwise today."""
        limits = request.limits
        if not self.tally.keeps_others:
            limits = replace(limits, keys=min(limits.keys, key_count(self.keys) or limits.keys))
        noise = {"format", "rho", "delta", "bands", "band_rhos"}
        same = request.model_copy(update={"limits": limits})
        return self.model_dump_json(exclude=noise) == same.model_dump_json(exclude=noise)

    def require_fit(self, spec: ProjectSpec) -> None:
        """Values and bounds stay as they were at the opening, whatever is declared now. Keys keep their types."""
        if self.table not in spec.tables:
            raise InputError(f"The stream reads the table {self.table}. Put it back in dither.toml.")
        if id_mark(spec, self.table) != self.id_mark:
            raise InputError(
                "The unit column is no longer read as when the stream opened, so people could count twice. "
                "Put its type and decimal back in dither.toml."
            )
        declared = spec.tables[self.table].columns
        for title, column in (self.keys | self.sums).items():
            allowed = (column.type,) if title in self.keys else NUMERIC
            if title not in declared or declared[title].type not in allowed:
                raise InputError(
                    f"The stream reads {self.table}.{title} as {column.type}. Put that back in dither.toml."
                )

    def measure(self, history: History, counters: Counters, step: int, before: Table | None) -> Table:
        """A step's answer: the running totals of every key that is declared, was shown before, or passes now.

        Privacy. The keys that get totals are public, and the counters for totals and for dropped rows have noise of
        their own. Every group of other values gets totals at every step, and only those decide whether it is shown.
        """
        shown = before.select(list(self.keys)) if self.selector and before is not None else self._first_keys()
        if self.selector:
            shown = shown.above(
                counters.select_keys(self.selector, step, history.audiences(self.selector.floor, shown))
            )
        keys, amounts = history.totals(shown)
        totals = [
            counters.running_sums(counter, step, increments)
            for counter, increments in zip(self.counters, amounts, strict=True)
        ]
        deviations = [float(counter.deviations[step - 1]) for counter in self.counters]
        lost = self._dropped(history, counters, step)
        answer = Table(self.columns[:1], ("integer",), (column_of(np.full(len(keys), step), "integer"),))
        if self.keys:
            answer = answer.beside(keys.renamed(list(self.keys)))
        for measure, points, deviation in zip(self.measures, totals, deviations, strict=True):
            answer = answer.beside(measure.columns(points, deviation, lost, totals[0], deviations[0]))
        if self.selector:
            return answer
        return answer.take(self._worth_showing(keys, totals[0] / deviations[0], before))

    def as_shown(self, answer: Table, row_unit: bool) -> Table:
        """A stored answer. If rows could be dropped and were not measured, the ends that they would move are open."""
        if self.bands or row_unit:
            return answer
        opened = {name for measure in self.measures for name in measure.movable_ends}
        columns = (
            column_of(column, kind, True) if name in opened else column
            for name, kind, column in zip(answer.names, answer.types, answer.columns, strict=True)
        )
        return Table(answer.names, answer.types, tuple(columns))

    def _dropped(self, history: History, counters: Counters, step: int) -> Dropped | None:
        if not self.bands:
            return None
        pairs = zip(self.band_counters, history.dropped(), strict=True)
        bands = np.concatenate([counters.running_sums(counter, step, rows) for counter, rows in pairs])
        return Dropped.of(bands, np.array([counter.deviations[step - 1] for counter in self.band_counters]))

    def _worth_showing(self, keys: Table, scores: Floats, before: Table | None) -> NDArray[np.bool_]:
        """The declared keys, and the groups of other values whose count has ever stood clear of its noise.

        `scores` are the counts, in deviations.
        """
        others = np.flatnonzero(np.any([column.mask for column in keys.columns], axis=0))
        shown = np.ones(len(keys), np.bool_)
        if others.size:
            earlier = set() if before is None else set(before.select(list(self.keys)).rows())
            clear = scores[others] > -NormalDist().inv_cdf(_STRAY / (others.size * self.steps))
            shown[others] = clear | [key in earlier for key in keys.take(others).rows()]
        return shown

    def _first_keys(self) -> Table:
        """Every combination of declared values and the missing one. There is none if any values must be found."""
        values = [declared_values(column) for column in self.keys.values() or [NO_KEY]]
        if self.keys and self.tally.keeps_others and not self.selector:
            values = [
                table.above(Table.single("value", table["value"][:1], table.types[0], missing=True))
                for table in values
            ]
        places = np.indices([len(table) for table in values]).reshape(len(values), -1)
        return reduce(Table.beside, (table.take(at) for table, at in zip(values, places, strict=True)))

    def _unused(self, name: str) -> str:
        """A name that no key column has, with or without the ends of an interval."""
        taken = set(map(folded, self.keys))
        while taken & set(map(folded, with_ends(name))):
            name = f"_{name}"
        return name
