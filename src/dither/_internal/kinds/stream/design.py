"""What a stream publishes, and with what noise. It is all public, and is fixed when the stream opens."""

import math
from fractions import Fraction
from functools import cached_property, reduce
from statistics import NormalDist

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms.continual import Counter, Counters, Limits, Selector
from dither._internal.core.mechanisms.factorisation import Factorisation
from dither._internal.core.release import Facts
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of
from dither._internal.kinds.stream.trusted.history import NO_KEY, History, Tally, declared_values, ends, grid
from dither._internal.kinds.stream.trusted.steps import Versioned
from dither._internal.spec import NUMERIC, ColumnSpec, ColumnType, ProjectSpec, folded

_Z = NormalDist().inv_cdf(0.975)


class Measure(Facts):
    """A released column: the count of rows, or the sum of a column."""

    name: str
    worth: float = 1  # of a grid point
    points: int = 1  # the most that one row can add
    whole: bool = True
    signed: bool = False

    def columns(self, points: Floats, deviation: float) -> Table:
        """The estimates, and their 95% intervals."""
        values, margin = points * self.worth, _Z * deviation * self.worth
        kind: ColumnType = "integer" if self.whole else "number"
        rows = np.array([values, values - margin, values + margin])
        if self.whole:
            rows = np.clip(np.round(rows), -(2**62), 2**62)
        else:  # digits far below the noise say nothing
            rows = np.round(rows, max(0, 3 - math.floor(math.log10(margin))))
        rows = (rows if self.signed else np.maximum(rows, 0)) + 0.0
        return Table(with_ends(self.name), (kind,) * 3, tuple(column_of(row, kind) for row in rows))


def with_ends(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def id_mark(spec: ProjectSpec, table: str) -> str:
    """The decimal mark with which unit ids are read. Under another, `1.234` would be a new unit with new limits."""
    root = spec.tables[spec.lineage(table)[-1]]
    return root.columns[root.unit].decimal if root.unit and root.columns[root.unit].type == "integer" else "."


class Design(Versioned):
    table: str
    id_mark: str
    steps: int
    keys: dict[str, ColumnSpec]
    sums: dict[str, ColumnSpec]
    limits: Limits  # in rows
    min_audience: int
    rho: str  # for the noise of each counter, as a fraction
    delta: str  # for selecting keys, and 0 if they are all declared
    exponents: tuple[int, int]  # of the factorisations for measures and for selection

    @cached_property
    def measures(self) -> list[Measure]:
        measures = [Measure(name=self._unused("count"))]
        for title, column in self.sums.items():
            (worth, points), (low, high) = grid(column), ends(column)
            whole = column.type == "integer" and max(-low, high) <= 2**31  # so that totals fit 64 bits
            name = self._unused(f"sum_{title}")
            measures.append(Measure(name=name, worth=worth, points=points, whole=whole, signed=low < 0))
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
        return Tally(self.table, self.keys, self.sums, self.limits)

    @property
    def columns(self) -> tuple[str, ...]:
        """Of an answer without its intervals."""
        return (self._unused("step"), *self.keys, *(measure.name for measure in self.measures))

    def margins(self) -> dict[str, Floats]:
        """Half the width of each measure's 95% interval, at each step."""
        pairs = zip(self.measures, self.counters, strict=True)
        return {measure.name: _Z * counter.deviations * measure.worth for measure, counter in pairs}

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

        Privacy. The keys that get totals are public, and the counters for totals have noise of their own.
        """
        shown = before.select(list(self.keys)) if self.selector and before is not None else self._first_keys()
        if self.selector:
            shown = shown.above(
                counters.select_keys(self.selector, step, history.audiences(self.selector.floor, shown))
            )
        keys, totals = history.totals(shown)
        answer = Table(self.columns[:1], ("integer",), (column_of(np.full(len(keys), step), "integer"),))
        if self.keys:
            answer = answer.beside(keys.renamed(list(self.keys)))
        for measure, counter, increments in zip(self.measures, self.counters, totals, strict=True):
            sums = counters.running_sums(counter, step, increments)
            answer = answer.beside(measure.columns(sums, counter.deviations[step - 1]))
        return answer

    def _first_keys(self) -> Table:
        """Every combination of declared values. There is none if any column's values must be found."""
        values = [declared_values(column) for column in self.keys.values() or [NO_KEY]]
        places = np.indices([len(table) for table in values]).reshape(len(values), -1)
        return reduce(Table.beside, (table.take(at) for table, at in zip(values, places, strict=True)))

    def _unused(self, name: str) -> str:
        """A name that no key column has, with or without the ends of an interval."""
        taken = set(map(folded, self.keys))
        while taken & set(map(folded, with_ends(name))):
            name = f"_{name}"
        return name
