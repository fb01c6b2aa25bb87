"""The plan for nested tables that add up.

Privacy. Each measurement is a table of counts over one level's areas, which one unit moves by its weight at most
(`trusted.areas`). Which tables are measured, and for how much, depends on public facts and earlier noisy outputs.
The published counts are computed from the measurements and the invariants alone. With survey weights a table has a
layer for each class of weight, and one unit moves all layers together by 1 at most.

Invariants are exact totals. They tell apart any two data sets that differ by a unit in the geography, so what is left
to protect is a unit's replacement by another with as many rows in each of those areas. Every input to the meter is a
sum of non-negative vectors, one for each unit, so a replacement moves it by at most twice the sensitivity in L1, and
root 2 times in L2. That doubles epsilon or rho, and so the plan spends only half of its charge. Keys that only one of
the two units holds show with probability at most delta on either side, as before.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Records
from dither._internal.core.mechanisms import Meter
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Answer, Outcome, Plan, Progress, Release
from dither._internal.files import Table, column_of
from dither._internal.kinds.hierarchy import (
    discovery,
    estimates,
    intervals,
    label_notes,
    tables,
    weight_classes,
)
from dither._internal.kinds.hierarchy.design import Columns, Design
from dither._internal.kinds.hierarchy.discovery import Values
from dither._internal.kinds.hierarchy.estimates import Estimate, Measurement
from dither._internal.kinds.hierarchy.geography import Geography
from dither._internal.kinds.hierarchy.intervals import Removed
from dither._internal.kinds.hierarchy.rounding import Counts
from dither._internal.kinds.hierarchy.trusted.areas import (
    AreaLookup,
    area_counts,
    area_weights,
    unprotected_totals,
)
from dither._internal.spec import ColumnSpec, round_down

WHOLE = "total"  # the name of the top level
MAX_COUNTS, MAX_WEIGHTED_COUNTS = 15_000_000, 2_000_000
_VALUES_SHARE, _LIMIT_SHARE, _REMOVED_SHARE = Fraction(15, 100), Fraction(8, 100), Fraction(11, 100)
_CLEARLY = 4.5  # deviations


def most_counts(weighted: bool) -> int:
    """Areas of all levels, times cells. A weighted count is measured in each class of weight."""
    return MAX_WEIGHTED_COUNTS if weighted else MAX_COUNTS


@dataclass(frozen=True)
class Amounts:
    """The epsilon or rho for each job."""

    values: Fraction
    limit: Fraction  # on a unit's rows, or the classes of its weight
    removed: Fraction
    counts: Fraction

    @classmethod
    def of(cls, meter: Meter, design: Design, undeclared: bool, single: bool, weighted: bool) -> "Amounts":
        """This puts the meter in the mode that the design needs."""
        if design.norm == 2:
            meter.concentrate(keep_delta=undeclared)
        usable = meter.left.amount / (2 if design.exact else 1)
        values, limit = usable * _VALUES_SHARE * undeclared, usable * _LIMIT_SHARE * (weighted or not single)
        # Exact totals show it for free, and so do classes of weight.
        removed = usable * _REMOVED_SHARE * (not (single or design.exact or weighted))
        return cls(values, limit, removed, usable - values - limit - removed)

    def for_a_tail(self) -> "Amounts":
        """Twice as much for the removed rows, as doubt about them can outweigh the noise of large counts."""
        return replace(self, removed=2 * self.removed, counts=self.counts - self.removed)


def _has_rest(layers: Sequence[Measurement], column: int) -> bool:
    """Whether the column's last category clearly has rows, in one layer or in the first few together."""
    rests = [layer.values.take(-1, axis=column + 1) for layer in layers]
    clearness = np.array([rest.sum() for rest in rests]) / (layers[0].deviation * math.sqrt(rests[0].size))
    together = np.cumsum(clearness) / np.sqrt(np.arange(1, clearness.size + 1))
    return bool(max(clearness.max(), together.max()) > _CLEARLY)


@dataclass(frozen=True, kw_only=True)
class HierarchyPlan(Plan):
    kind = "hierarchy"

    geography: Geography
    placing: AreaLookup
    columns: Mapping[str, ColumnSpec]
    weight: ColumnSpec | None  # of the column of survey weights
    design: Design  # its shape is a guess for columns whose values must be found

    @property
    def titles(self) -> list[str]:
        return [WHOLE, *self.geography.leaves.names]

    @property
    def least_rows(self) -> int:
        declared = map(discovery.declared_values, self.columns.values())
        return sum(self.geography.sizes) * math.prod(each.size for each in declared if each is not None)

    @property
    def _room(self) -> int:
        """The most cells that an area can have."""
        return most_counts(bool(self.weight)) // sum(self.geography.sizes)

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        generator = meter.public_generator()
        progress("Reading rows", 0)
        records = self.placing.records(data, list(self.columns))
        known = {name: discovery.declared_values(column) for name, column in self.columns.items()}
        listed = {name: values for name, values in known.items() if values is not None}
        unknown = {name: column for name, column in self.columns.items() if name not in listed}
        amounts = Amounts.of(meter, self.design, bool(unknown), records.single, bool(self.weight))
        if unknown:
            spare = self._room // math.prod(values.size for values in listed.values())
            listed |= discovery.find_values(records, unknown, meter, amounts.values, spare)
        listed = {name: listed[name] for name in self.columns}
        design = replace(self.design, shape=[max(values.size, 1) for values in listed.values()])
        count = self._weighted if self.weight else self._unweighted
        return count(records, listed, design, meter, amounts, generator, progress)

    def _unweighted(
        self,
        records: Records,
        listed: Mapping[str, Values],
        design: Design,
        meter: Meter,
        amounts: Amounts,
        generator: np.random.Generator,
        progress: Progress,
    ) -> Outcome:
        geography = self.geography
        noise, removed = meter.multiplier(amounts.counts), Removed()
        if not records.single:
            limit, abrupt = discovery.find_limit(records, meter, amounts.limit, design, noise)
            records, amounts = records.capped(limit), amounts if abrupt else amounts.for_a_tail()
        if amounts.removed:
            removed = discovery.find_removed(records, meter, amounts.removed)

        progress("Measuring", 0.1)
        shape, (measurements,) = self._measure(records, listed, design, meter, amounts.counts, None)
        exact = [unprotected_totals(records, areas) for areas in geography.areas[: design.exact]]
        pooled = estimates.upwards(geography.tree, shape, measurements)
        kept, deviation = pooled[0].total
        if exact and not records.single:
            removed = Removed.between(float(exact[0][0]), kept, deviation * intervals.DEVIATIONS[design.norm])
        scale = 1 + removed.likely / max(kept, _CLEARLY * deviation, 1)
        counts = self._counts([one.times(scale) for one in pooled], exact, generator, progress)
        ends = intervals.by_level(geography.tree, pooled, design.norm, counts, removed, exact)

        notes = [
            *self.notes,
            *([] if records.single else label_notes.limit_notes(records.cap, removed, kept)),
        ]
        return Outcome(
            {self.names[0]: tables.counts_answer(geography, self._categories(listed, shape), counts, ends)},
            label_notes.accuracy(self.titles, design, ends, None if records.single else removed.shares(kept)),
            [*notes, label_notes.shares_note(self.titles, design)],
            model=tables.packed(sorted(measurements, key=lambda one: one.level)),
        )

    def _weighted(
        self,
        records: Records,
        listed: Mapping[str, Values],
        design: Design,
        meter: Meter,
        amounts: Amounts,
        generator: np.random.Generator,
        progress: Progress,
    ) -> Outcome:
        assert self.weight
        classes = discovery.find_weight_classes(records, meter, amounts.limit, self.weight)
        progress("Measuring", 0.1)
        shape, layers = self._measure(records, listed, design, meter, amounts.counts, classes)
        weighted = weight_classes.combined(self.geography.tree, shape, layers, classes, design.norm)
        hidden, seen = weighted.hidden, max(weighted.total, classes[0])
        scale = 1 + min(hidden.likely / seen, 1)
        counts = self._counts([one.times(scale) for one in weighted.estimates], [], generator, progress)
        ends = intervals.of_weighted(weighted.levels, design.norm, counts, hidden)
        categories = self._categories(listed, shape)
        return Outcome(
            {self.names[0]: tables.counts_answer(self.geography, categories, counts, ends)},
            label_notes.accuracy(self.titles, design, ends, hidden.shares(seen), weighted=True),
            [
                *self.notes,
                *label_notes.weight_notes(hidden, seen, classes[0]),
                label_notes.shares_note(self.titles, design),
            ],
            model=tables.packed(sorted(weighted.measurements, key=lambda one: one.level)),
        )

    def with_extras(self, release: Release) -> Release:
        """The release with the further tables that were asked for. They follow from what is stored."""
        counts, answers = release._table(self.names[0], False), dict(release._answers)
        for name in self.extras:
            if name == "microdata":
                table = tables.microdata_table(self.geography, counts)
            else:
                table = tables.measurements_table(self.geography, counts, release._model or "")
            answers[name] = Answer(table, table.names)
        return replace(release, _answers=answers)

    def _measure(
        self,
        records: Records,
        listed: Mapping[str, Values],
        design: Design,
        meter: Meter,
        amount: Fraction,
        classes: Floats | None,
    ) -> tuple[tuple[int, ...], list[Sequence[Measurement]]]:
        """The shape of the tables, and their measurements: for each of the `classes` of weight, or once without any.

        The level that sees the whole best comes first, and shows which columns need a cell for other values.
        """
        names = list(listed)
        shares = {
            (i, table): Fraction(share)
            for i, each in enumerate(design.shares)
            for table, share in each.items()
        }
        per_share = amount / sum(shares.values())

        def measure(level: int, columns: Columns, shape: Sequence[int]) -> list[Measurement]:
            chosen = {names[i]: listed[names[i]] for i in columns}
            table = records, self.geography.areas[level], chosen, [shape[i] for i in columns]
            counts = area_counts(*table) if classes is None else area_weights(*table, classes)
            what = "counts" if len(columns) == len(names) else "marginals" if columns else "totals"
            purpose = f"measure {what} " + (f"by {self.titles[level]}" if level else "over all areas")
            noisy = meter.add_noise(counts, round_down(per_share * shares[level, columns]), purpose)
            axes = [size if i in columns else 1 for i, size in enumerate(shape)]
            layers = noisy.values.reshape(-1, design.sizes[level], *axes)
            return [Measurement(level, columns, layer, float(noisy.deviation[0])) for layer in layers]

        detail, sizes = tuple(range(len(names))), list(design.shape)
        widest = [values.size + 1 for values in listed.values()]
        most = most_counts(bool(self.weight))
        best = max(
            (i for i, areas in enumerate(design.sizes) if not i or areas * math.prod(widest) <= most),
            key=lambda i: shares[i, detail] ** (2 // design.norm) / design.sizes[i],
        )
        first = measure(best, detail, widest)
        for i in detail:
            if math.prod(sizes) // sizes[i] * widest[i] <= self._room and _has_rest(first, i):
                sizes[i] = widest[i]
        first = [replace(layer, values=layer.values[(slice(None), *map(slice, sizes))]) for layer in first]
        others = (measure(*other, sizes) for other in shares if other != (best, detail))
        return tuple(sizes), list(zip(first, *others, strict=True))

    def _counts(
        self,
        pooled: Sequence[Estimate],
        exact: Sequence[Counts],
        generator: np.random.Generator,
        progress: Progress,
    ) -> list[Counts]:
        counts = []
        for level in estimates.downwards(self.geography.tree, pooled, exact, generator):
            counts.append(level)
            progress("Making the tables add up", 0.3 + 0.7 * len(counts) / len(pooled))
        return counts

    def _categories(self, listed: Mapping[str, Values], shape: tuple[int, ...]) -> Table:
        """A row for each cell. The cell for missing and other values is empty."""
        kinds, columns = tuple(column.type for column in self.columns.values()), []
        for values, kind, codes in zip(listed.values(), kinds, np.indices(shape), strict=True):
            padded = np.append(values, np.zeros(1, values.dtype))
            columns.append(column_of(padded[codes.ravel()], kind, codes.ravel() == values.size))
        return Table(tuple(listed), kinds, tuple(columns))
