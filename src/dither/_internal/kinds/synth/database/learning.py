"""Learning one table of a database, after those above it.

First comes a model of its own columns, as for a table by itself. Then its groups are measured and linked with their
parents, and last each row is linked with what is above it and with its siblings.

Privacy. The arguments are in `table_fit`, `references`, `anchors`, `sequences` and `link_search`. Each table's records
hold every unit to that table's own cap, whatever columns they take from others.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dither._internal.binning.units import Units, count_rows, measure_units
from dither._internal.core.bounding import Records
from dither._internal.core.bounding.formulas import DAY
from dither._internal.core.bounding.linked import GROUP, joined, numbered
from dither._internal.core.bounding.time_formulas import Year
from dither._internal.core.mechanisms import Meter
from dither._internal.core.release import Progress
from dither._internal.files import Table
from dither._internal.kinds.synth.cells import SIZE, UNIT
from dither._internal.kinds.synth.database import names, scales, totals
from dither._internal.kinds.synth.database.anchors import Anchor, is_time, tie_times
from dither._internal.kinds.synth.database.drawing import Drawing, draw_groups
from dither._internal.kinds.synth.database.level import Level
from dither._internal.kinds.synth.database.link_search import LinkSearch, Pair, Variable
from dither._internal.kinds.synth.database.members import Member
from dither._internal.kinds.synth.database.names import GAP, PACE, UNIT_SIZE, UNITS
from dither._internal.kinds.synth.database.references import References
from dither._internal.kinds.synth.database.rows import Rows
from dither._internal.kinds.synth.database.saved import draw_table
from dither._internal.kinds.synth.database.saved_table import SavedTable
from dither._internal.kinds.synth.database.sequences import Sequences
from dither._internal.kinds.synth.database.terms import Relation, Term, ranked_cells
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.link_check import Link, coarse_cells
from dither._internal.kinds.synth.recodings import DigitsDate
from dither._internal.kinds.synth.table_fit import Fitted
from dither._internal.spec import NUMERIC, TEMPORAL

_PROBE_UNITS = (2000, 20_000)  # at least and at most
_PROBE_ROWS, _MOST_PROBE_ROWS, _FEWEST_PROBE_UNITS = 40_000, 120_000, 300
# A table's own columns get this share of its budget, where a column's rows over its noise are few, and are many.
_FOR_OWN_COLUMNS, _SIGNALS = (0.8, 0.65), (300, 1500)
_FOR_GROUP_LINKS = 0.12  # of what is left, for each variable of a group


@dataclass(frozen=True)
class Learned:
    table: SavedTable
    fitted: Fitted | None
    links: dict[tuple[str, str, Relation], Link]  # by the titles of two variables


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
        leaves = fitted.variables.leaves if fitted else {}
        level = _level(member, table, found.records, rows, fitted, above)
        links: dict[tuple[str, str, Relation], Link] = {}
        if above:
            sequences = Sequences(table, level.records, rows, leaves, above, meter, self.generator)
            table = sequences.measure(key)
            groups = {
                name: sequences.variables.pop(name) for name in (table.cell(d.name) for d in table.of_groups)
            }
            table = self._group_links(table, groups, above, links)
            table = table.model_copy(
                update={"rows": self.real_rows[outline.parent or UNITS] * _mean(table.of_groups[0])}
            )
            level.records = joined(
                sequences.records, GROUP, above.records, key, {n: v.size for n, v in groups.items()}
            )
            level.variables |= sequences.variables | above.variables
            table = self._row_links(table, level, above, key, links)
            level.variables.pop(table.cell(PACE), None)
            if outline.one_to_one:
                _lift(table, level, above, key)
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

    def _with_totals(self, table: SavedTable, level: Level, above: Level, key: str, most: int) -> SavedTable:
        parent = table.outline.parent or UNITS
        made = draw_table(table, self.probes, min(most, _PROBE_ROWS // 2), self.public, self.generator)
        recoded = {each.column for each in table.model.recodings} if table.model else set()
        loaded = {
            *(each.name for each in table.decoders),
            *(name for each in table.lookups for name in each.copies),
        }
        types = table.outline.columns
        children = {
            name: made.columns[name] for name in types if name in loaded - recoded and types[name] in NUMERIC
        }
        parents = {title: self.probes[parent].values[names.value(parent, title)] for title in above.numbers}
        tried = totals.candidates(parents, children, made.rows.group)
        found = totals.confirmed(tried, above.records, key, level.records, above.rows, self.meter)
        return table.model_copy(update={"totals": found})

    def _group_links(
        self,
        table: SavedTable,
        groups: Mapping[str, Variable],
        above: Level,
        links: dict[tuple[str, str, Relation], Link],
    ) -> SavedTable:
        """A parent's number of rows, and their start and span, against all that is known of it."""
        variables, parents = {**groups, **above.variables}, self.probes[table.outline.parent or UNITS]
        pairs = []
        for i, name in enumerate(groups):
            pairs += [Pair(name, given) for given in (*list(groups)[:i], *above.variables)]
            pairs += [Pair(name, name, each) for each in ("previous", "habit") if above.has_siblings]

        def drawn(terms: list[Term]) -> Rows:
            draw_groups(table.model_copy(update={"terms": terms}), parents, self.generator)
            return parents

        terms: list[Term] = []
        if pairs:
            with self.meter.limited(_FOR_GROUP_LINKS * len(groups) if above.variables else _FOR_GROUP_LINKS):
                search = LinkSearch(
                    above.records, above.rows, variables, pairs, self.meter, self.generator, self.progress
                )
                terms = search.run(drawn)
                links |= _titled(
                    search.check(drawn(terms), _worth_a_grade(pairs, variables, _cells(table))), variables
                )
        above.variables = {name: replace(each, decoder=None) for name, each in variables.items()}
        return table.model_copy(update={"terms": terms})

    def _row_links(
        self,
        table: SavedTable,
        level: Level,
        above: Level,
        key: str,
        links: dict[tuple[str, str, Relation], Link],
    ) -> SavedTable:
        parent, variables = table.outline.parent or UNITS, level.variables
        parents, pairs = self.probes[parent], _row_pairs(table, variables)
        per_unit = table.rows / max(next(iter(self.real_rows.values())), 1)
        most = int(np.clip(_FEWEST_PROBE_UNITS * per_unit, _PROBE_ROWS, _MOST_PROBE_ROWS))

        def linked(terms: list[Term]) -> SavedTable:
            return table.model_copy(update={"terms": [*table.terms, *terms]})

        if above.numbers:
            table = self._with_totals(table, level, above, key, most)
        search = LinkSearch(
            level.records, level.rows, variables, pairs, self.meter, self.generator, self.progress
        )
        terms = search.run(
            lambda terms: Drawing.below(linked(terms), parents, most, self.public, self.generator)
        )
        probe = self.probes[table.name] = draw_table(
            linked(terms), self.probes, most, self.public, self.generator
        ).rows
        links |= _titled(search.check(probe, _worth_a_grade(pairs, variables, _cells(table))), variables)
        level.variables = {name: replace(each, decoder=None) for name, each in variables.items()}
        return linked(terms)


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


def _level(
    member: Member,
    table: SavedTable,
    records: Records,
    rows: float,
    fitted: Fitted | None,
    above: Level | None,
) -> Level:
    """With the table's own variables, and the values that it hands down."""
    records, leaves = (fitted.variables.records, fitted.variables.leaves) if fitted else (records, {})
    graded = {
        each.column for each in (fitted.accuracy if fitted else ()) if each.quality in ("good", "rough")
    }
    level, sources = Level(records, rows, has_siblings=not member.outline.one_to_one), {}
    for decoder in table.decoders:
        name, own, fine = table.cell(decoder.name), leaves[decoder.name], np.array(decoder.cell)
        title = f"{table.name}.{names.shown(decoder.name)}" if decoder.name in graded else ""
        is_drawn = above and not own.unlinked
        level.variables[name] = Variable(
            name, title, coarse_cells(own, fine), ranked_cells(decoder), decoder=decoder if is_drawn else None
        )
        sources[name] = decoder.name, replace(own.cells, merged=fine)
    if table.units:
        name = table.cell(UNIT_SIZE)
        level.variables[name] = Variable(name, "", np.arange(table.units.cells.size), 0)
        sources[name] = SIZE, table.units.cells
    level.records = numbered(records, sources)
    spelled = {
        each.column: each
        for each in (table.model.recodings if table.model else ())
        if isinstance(each, DigitsDate)
    }
    recoded = {each.column for each in table.model.recodings} if table.model else set()
    for title in member.outline.shared:
        name, column = names.value(table.name, title), member.declared[title]
        level.values[title, column.type] = name
        if title in spelled:
            date, formula = (
                names.spelled_date(table.name, title),
                replace(spelled[title].formulas[0][1], sources=(name,)),
            )
            level.records = level.records.derived(date, formula)
            level.anchors.append(Anchor(date, title, spelled[title].variable.type))
        elif is_time(title, column):
            step = leaves[title].step if title in leaves and leaves[title].column == column else 0
            level.anchors.append(Anchor(name, title, column.type, step))
            if column.type in TEMPORAL:
                year = names.year(table.name, title)
                level.records = level.records.derived(
                    year, Year((name,), 1 if column.type == "date" else DAY)
                )
                level.anchors.append(Anchor(year, "year", "integer", 1))
        if (
            title in leaves
            and title not in recoded
            and column.type in NUMERIC
            and leaves[title].mass[:-2].any()
        ):
            level.numbers.append(title)
            low, high = leaves[title].quantiles([0.25, 0.75])
            level.anchors.append(Anchor(name, "", column.type, quartiles=(low, high)))
    if above:
        level.values, level.anchors = above.values | level.values, [*level.anchors, *above.anchors]
    return level


def _lift(table: SavedTable, level: Level, above: Level, key: str) -> None:
    """As `values.lift` does for synthetic rows."""
    own = {name: level.variables[name] for name in (table.cell(decoder.name) for decoder in table.decoders)}
    above.records = joined(
        above.records, key, level.records, GROUP, {name: each.size for name, each in own.items()}
    )
    above.variables |= {name: replace(each, is_optional=True) for name, each in own.items()}


def _row_pairs(table: SavedTable, variables: Mapping[str, Variable]) -> list[Pair]:
    """The links that a row's variables could have beyond those of the table's own model, the likeliest first."""
    sequence = {table.cell(decoder.name): decoder for decoder in table.sequence}
    modelled = {table.cell(name) for name in (*(decoder.name for decoder in table.decoders), UNIT_SIZE)}
    gap, pace, timed = table.cell(GAP), table.cell(PACE), set(map(table.cell, table.timed))
    derived, firsts = (
        timed | set(map(table.cell, table.courses)),
        {each.first.name for each in table.courses.values()},
    )
    changes = {table.cell(each.change.name) for each in table.courses.values()}
    given = [name for name in variables if name not in (*sequence, pace)]
    first: list[Pair] = [Pair(gap, pace)] if table.history else []
    later: list[Pair] = []
    for i, (name, decoder) in enumerate(sequence.items()):
        if name in derived or not variables[name].decoder:
            continue
        earlier = [other for other in list(sequence)[:i] if variables[other].decoder]
        others = [
            other
            for other in (*earlier, *given)
            if not {name, other} <= modelled and not (decoder.name in firsts and other in {gap, *changes})
        ]
        if not (table.outline.one_to_one or decoder.name in firsts):
            if not (decoder.fixed or table.repeated(decoder.name)):
                first += [Pair(name, name, "previous"), Pair(name, name, "habit")]
            sides: Sequence[Relation] = ("previous", "next") if table.outline.order else ()
            later += [Pair(name, other, side) for other in earlier if other not in timed for side in sides]
        later += [Pair(name, other) for other in others]
    return [
        *first,
        *sorted(later, key=lambda pair: (pair.relation != "same", _nearness(pair.given, variables))),
    ]


def _nearness(name: str, variables: Mapping[str, Variable]) -> int:
    """A table's own variables come first among its level's, and then those of each table above."""
    return list(variables).index(name)


def _worth_a_grade(
    pairs: Sequence[Pair], variables: Mapping[str, Variable], own: Collection[str]
) -> set[Pair]:
    """Those that a reader would look at: a variable against one that is not its `own` table's, or against itself."""
    return {
        pair
        for pair in pairs
        if variables[pair.variable].title and variables[pair.given].title
        if (pair.relation == "same" and pair.given not in own)
        or pair == (pair.variable, pair.variable, "previous")
    }


def _cells(table: SavedTable) -> set[str]:
    return {table.cell(each.name) for each in (*table.of_groups, *table.sequence)}


def _titled(
    links: Mapping[Pair, Link], variables: Mapping[str, Variable]
) -> dict[tuple[str, str, Relation], Link]:
    return {
        (variables[p.variable].title, variables[p.given].title, p.relation): link for p, link in links.items()
    }
