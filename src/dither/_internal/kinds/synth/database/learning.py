"""Learning one table of a database, after those above it.

First comes a model of its own columns, as for a table by itself. Then its groups are measured and linked with their
parents, and last each row is linked with what is above it and with its siblings.

Privacy. The arguments are in `table_fit`, `references`, `anchors`, `sequences` and `link_search`. Each table's records
hold every unit to that table's own cap, whatever columns they take from others.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dither._internal.binning.units import Units, count_rows, measure_units
from dither._internal.core.bounding import Records
from dither._internal.core.bounding.linked import GROUP, joined
from dither._internal.core.mechanisms import Meter
from dither._internal.core.release import Progress
from dither._internal.files import Table
from dither._internal.kinds.synth.cells import SIZE, UNIT
from dither._internal.kinds.synth.database import names, scales, totals
from dither._internal.kinds.synth.database.anchors import is_time, tie_times
from dither._internal.kinds.synth.database.drawing import Drawing, draw_groups
from dither._internal.kinds.synth.database.level import Level
from dither._internal.kinds.synth.database.link_search import LinkSearch, Pair, Variable
from dither._internal.kinds.synth.database.members import Member
from dither._internal.kinds.synth.database.names import PACE, UNITS
from dither._internal.kinds.synth.database.pairs import Graded, graded, group_pairs, row_pairs
from dither._internal.kinds.synth.database.references import References
from dither._internal.kinds.synth.database.rows import Rows
from dither._internal.kinds.synth.database.saved import draw_table
from dither._internal.kinds.synth.database.saved_table import SavedTable
from dither._internal.kinds.synth.database.sequences import Sequences
from dither._internal.kinds.synth.database.terms import Term
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.table_fit import Fitted
from dither._internal.spec import NUMERIC

_PROBE_UNITS = (2000, 20_000)  # at least and at most
_PROBE_ROWS, _MOST_PROBE_ROWS, _FEWEST_PROBE_UNITS = 40_000, 120_000, 300
# A table's own columns get this share of its budget, where a column's rows over its noise are few, and are many.
_FOR_OWN_COLUMNS, _SIGNALS = (0.8, 0.65), (300, 1500)
_FOR_GROUP_LINKS = 0.12  # of what is left, for each variable of a group


@dataclass(frozen=True)
class Learned:
    table: SavedTable
    fitted: Fitted | None
    links: Graded


@dataclass
class Learner:
    public: Mapping[str, Table]
    meter: Meter
    generator: np.random.Generator
    progress: Progress
    levels: dict[str, Level] = field(default_factory=dict)
    is_noise: bool = False  # whether the count of units may be nothing but noise
    real_rows: dict[str, float] = field(default_factory=dict)  # noisy counts, of the units first
    probes: dict[str, Rows] = field(default_factory=dict)  # synthetic rows

    def start_from(self, parents: Records) -> float:
        """Where no table has the units as its rows. It gives their noisy number."""
        units = None if parents.single else measure_units(parents, self.meter, UNIT, "integer", 8)
        parents, rows = self._counted(parents, units)
        self.levels[UNITS] = Level(parents, rows)
        self.real_rows[UNITS] = _uncapped(rows, units)
        self.probes[UNITS] = _probe_units(self.real_rows[UNITS])
        return self.real_rows[UNITS]

    def _counted(self, records: Records, units: Units | None) -> tuple[Records, float]:
        records = records.capped(units.cap).with_sizes(SIZE) if units else records
        counted = count_rows(records, self.meter)
        if not self.levels and counted.values[0] < counted.margin(1e-9)[0]:
            self.is_noise = True
        return records, max(float(counted.values[0]), 1)

    def learn(self, member: Member, records: Records) -> Learned:
        """It spends all that the meter has."""
        outline, meter = member.outline, self.meter
        above = None if outline.parent is None else self.levels[outline.parent]
        key = names.address(member.parent_key) if member.parent_key else GROUP
        if above:
            records = joined(records, GROUP, above.records, key, above.handed_down)
        units = (
            None
            if member.single
            else measure_units(records, meter, UNIT, "integer", len(member.fit.columns) + 4)
        )
        records, rows = self._counted(records, units)
        found = References.find(member, records, rows, above, self.public, meter)
        with meter.limited(_own_share(found) if above else 1):
            fitted = self._own_columns(member, found, units, above)
        rows = fitted.rows if fitted else rows
        table = SavedTable.model_construct(
            outline=outline,
            rows=_uncapped(rows, units),
            model=fitted and fitted.model,
            units=units,
            lookups=found.lookups,
            inherited=found.inherited,
            numbered=found.numbered,
        )
        level, links = Level.of(member, table, found.records, rows, fitted), Graded()
        if above:
            leaves = fitted.variables.leaves if fitted else {}
            sequences = Sequences(table, level.records, rows, leaves, above, meter, self.generator)
            table, level.records = sequences.measure(key), sequences.records
            groups = {
                name: sequences.variables.pop(name) for name in (table.cell(d.name) for d in table.of_groups)
            }
            table = self._with_group_links(table, groups, above, links)
            level.variables |= sequences.variables
            level.inherit(above, key, groups)
            table = self._with_totals(table, level, above, key)
            table = self._with_row_links(table, level, links)
            if outline.one_to_one:
                above.lift(level, key, [table.cell(each.name) for each in table.decoders])
        else:
            self.probes[UNITS] = _probe_units(table.rows)
            self.probes[table.name] = draw_table(table, self.probes, 0, self.public, self.generator).rows
        self.levels[table.name], self.real_rows[table.name] = level, table.rows
        return Learned(SavedTable.model_validate(dict(table)), fitted, links)

    def _own_columns(
        self, member: Member, found: References, units: Units | None, above: Level | None
    ) -> Fitted | None:
        if not found.columns:
            return None
        order, fit = member.outline.order, member.fit
        # The time that orders the rows is never the end of a duration, so it comes first.
        columns = dict(sorted(found.columns.items(), key=lambda each: each[0] != order))
        times = [title for title, column in columns.items() if title == order or is_time(title, column)]
        anchors = [*found.anchors, *(above.anchors if above else ())]
        hidden = {name for each in found.lookups for name in list(each.attributes)[1:]}
        kept = [name for name in (*found.columns, *fit.computed) if name not in hidden]
        fit = replace(fit, kept=kept, columns=columns, first_time=order)
        anchor = partial(tie_times, anchors, [title for title in times if title in member.declared], order)
        return fit.run(found.records, self.meter, self.generator, self.progress, units, anchor)

    def _with_group_links(
        self, table: SavedTable, groups: Mapping[str, Variable], above: Level, links: Graded
    ) -> SavedTable:
        """A parent's number of rows, and their start and span, against all that is known of it."""
        parent = table.outline.parent or UNITS
        pairs, terms = group_pairs(list(groups), list(above.variables), above.has_siblings), list[Term]()
        share = _FOR_GROUP_LINKS * (len(groups) if above.variables else 1)
        above.variables = {**groups, **above.variables}

        def drawn(terms: list[Term]) -> Rows:
            draw_groups(table.model_copy(update={"terms": terms}), self.probes[parent], self.generator)
            return self.probes[parent]

        if pairs:
            with self.meter.limited(share):
                search = self._search(above, pairs)
                terms = search.run(drawn)
                links |= graded(table, search, drawn(terms), above.variables)
        above.settle()
        return table.model_copy(
            update={"terms": terms, "rows": self.real_rows[parent] * _mean(table.of_groups[0])}
        )

    def _with_totals(self, table: SavedTable, level: Level, above: Level, key: str) -> SavedTable:
        if not above.numbers:
            return table
        parent, types = table.outline.parent or UNITS, table.outline.columns
        made = draw_table(table, self.probes, _PROBE_ROWS // 2, self.public, self.generator)
        recoded = {each.column for each in table.model.recodings} if table.model else set()
        loaded = {each.name for each in table.decoders}.union(*(each.copies for each in table.lookups))
        children = {
            name: made.columns[name] for name in types if name in loaded - recoded and types[name] in NUMERIC
        }
        parents = {title: self.probes[parent].values[names.value(parent, title)] for title in above.numbers}
        tried = totals.candidates(parents, children, made.rows.group)
        found = totals.confirmed(tried, above.records, key, level.records, above.rows, self.meter)
        return table.model_copy(update={"totals": found})

    def _with_row_links(self, table: SavedTable, level: Level, links: Graded) -> SavedTable:
        parents = self.probes[table.outline.parent or UNITS]
        per_unit = table.rows / max(next(iter(self.real_rows.values())), 1)
        most = int(np.clip(_FEWEST_PROBE_UNITS * per_unit, _PROBE_ROWS, _MOST_PROBE_ROWS))

        def linked(terms: list[Term]) -> SavedTable:
            return table.model_copy(update={"terms": [*table.terms, *terms]})

        def drawn(terms: list[Term]) -> Rows:
            return Drawing.below(linked(terms), parents, most, self.public, self.generator)

        search = self._search(level, row_pairs(table, level.variables))
        finished = linked(search.run(drawn))
        probe = self.probes[table.name] = draw_table(
            finished, self.probes, most, self.public, self.generator
        ).rows
        links |= graded(table, search, probe, level.variables)
        level.variables.pop(table.cell(PACE), None)
        level.settle()
        return finished

    def _search(self, level: Level, pairs: Sequence[Pair]) -> LinkSearch:
        return LinkSearch(
            level.records, level.rows, level.variables, pairs, self.meter, self.generator, self.progress
        )


def _probe_units(units: float) -> Rows:
    return Rows.units(int(np.clip(3 * units, *_PROBE_UNITS)))


def _own_share(found: References) -> float:
    """With little signal, single columns are nearly all that can be learned."""
    amount = found.meter.share(1 / max(len(found.columns), 1))
    signal = scales.signal(found.records, found.rows, found.meter, amount)
    return float(np.interp(np.log(signal), np.log(_SIGNALS), _FOR_OWN_COLUMNS))


def _mean(count: Decoder) -> float:
    edges, mass = np.array(count.edges), np.array(count.mass[:-2])
    return float((edges[1:] + edges[:-1] + 1) @ mass / 2 / max(mass.sum(), 1e-9))


def _uncapped(rows: float, units: Units | None) -> float:
    return float(rows * (units.rows.sum() / units.weight.sum() if units else 1))
