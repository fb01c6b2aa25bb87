"""Drawing the rows of one table for parents that are drawn already. All post-processing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, tally
from dither._internal.core.bounding.linked import ROWS
from dither._internal.core.bounding.siblings import Gap, Position, Turn
from dither._internal.files import Column, Table
from dither._internal.graphical.row_sampler import Codes
from dither._internal.kinds.synth.database import names, raking
from dither._internal.kinds.synth.database.courses import Course
from dither._internal.kinds.synth.database.histories import History, leaves_of
from dither._internal.kinds.synth.database.lookups import NONE, Lookup
from dither._internal.kinds.synth.database.names import (
    GAP,
    PACE,
    POSITION,
    SPAN,
    START,
    TURN,
    UNIT_SIZE,
    UNITS,
)
from dither._internal.kinds.synth.database.rows import Rows
from dither._internal.kinds.synth.database.saved_table import SavedTable
from dither._internal.kinds.synth.database.terms import Term, cell_count, cell_shares
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.numbers import as_column, as_doubles
from dither._internal.kinds.synth.recodings import DigitsDate, Duration, Within
from dither._internal.spec import ColumnSpec

_NUMBER = ColumnSpec(type="number")
_PROBE_ROWS = (20_000, 200_000)  # of the table's own model, at least and at most
_TYPICAL_TIMES = (10_000, 1_000_000)
_AT_ONE_MOMENT = 1000  # the ratio of the odds
_MOST_DROPPED = 0.3  # of the rows
_OWN_TERMS, _WEAKEST = 6, 0.002  # for each variable; and the least share of rows that such a link moves


def draw_groups(table: SavedTable, parents: Rows, generator: np.random.Generator) -> dict[str, Floats]:
    """For each parent: its number of rows in the table, and their start and span. `parents` gets their cells."""
    values: dict[str, Floats] = {}
    for least, decoder in enumerate(table.of_groups):
        name, where = table.cell(decoder.name), values[ROWS] >= least if least else None
        raking.draw(
            parents, name, decoder, cell_shares(decoder), table.terms_of(name), generator, where=where
        )
        values[decoder.name] = _numbers(decoder, parents.cells[name], generator)
        values[ROWS] = np.nan_to_num(values[ROWS]).clip(0, 1 if table.outline.one_to_one else None)
    return values


def _numbers(decoder: Decoder, cells: Indices, generator: np.random.Generator) -> Floats:
    values, applies = np.full(cells.size, np.nan), cells < cell_count(decoder)
    if applies.any():
        leaves = decoder.leaves(cells[applies].astype(np.int32), [], generator)
        values[applies] = as_doubles(decoder.values(leaves, generator))
    return values


def _sorted(values: Floats, ends: tuple[float, float]) -> Floats:
    """Those that are not missing, or else the ends."""
    return np.array(ends) if np.isnan(values).all() else np.sort(values[~np.isnan(values)])


def _cells_of(decoder: Decoder, values: Floats) -> Indices:
    return np.where(np.isnan(values), cell_count(decoder), np.array(decoder.cell)[leaves_of(decoder, values)])


def item_cell(table: SavedTable, lookup: Lookup) -> str:
    """Under which a row has the number of its public row."""
    return table.cell(names.item(lookup.columns[0]))


def heads(table: SavedTable, rows: Rows, decoder: Decoder) -> Indices | None:
    """For each row, the sibling whose value it has, which may be itself. None if no row takes another's."""
    flag = table.repeated(decoder.name)
    if not (flag or decoder.fixed):
        return None
    siblings = rows.siblings
    if not flag:  # the middle one stands best for all
        return np.asarray(siblings.starts[siblings.group] + siblings.size // 2)
    is_new = siblings.first | (rows.cells[table.cell(names.repeats(flag))] != 1)
    return np.maximum.accumulate(np.where(is_new, np.arange(len(rows)), 0))


@dataclass
class Drawing:
    """`rows` gets the cells of every variable, and the values of the history's."""

    table: SavedTable
    public: Mapping[str, Table]
    generator: np.random.Generator
    rows: Rows
    # A sample of the table's own model, by name of cell.
    _probe: dict[str, Codes] = field(default_factory=dict)

    @classmethod
    def of_units(
        cls,
        table: SavedTable,
        count: int,
        public: Mapping[str, Table],
        generator: np.random.Generator,
        balanced: bool,
    ) -> Rows:
        """For a table whose rows are the units. With nothing above it, its own model says all."""
        drawing = cls(table, public, generator, Rows.units(count))
        codes = table.model.codes(count, generator, balanced) if table.model else []
        drawing.rows.cells |= {
            table.cell(each.name): own for each, own in zip(table.decoders, codes, strict=True)
        }
        for lookup in table.lookups:
            drawing._choose(lookup)
        return drawing.rows

    @classmethod
    def below(
        cls,
        table: SavedTable,
        parents: Rows,
        most: int,
        public: Mapping[str, Table],
        generator: np.random.Generator,
    ) -> Rows:
        """There is at least one row. If there would be over `most`, the last units get none."""
        groups = draw_groups(table, parents, generator)
        counts = groups[ROWS].astype(np.int64)
        counts[0] += not counts.any()
        counts = np.diff(np.minimum(np.cumsum(counts), most), prepend=0)
        drawing = cls(table, public, generator, parents.children(table.outline.parent or UNITS, counts))
        drawing._start()
        if table.history:
            own = np.flatnonzero(counts)
            drawing._times(table.history, np.nan_to_num(groups[START][own]), groups[SPAN][own])
        last_attributes = {list(each.attributes)[-1]: each for each in table.lookups}
        for decoder in table.sequence:
            if course := table.courses.get(decoder.name):
                drawing._follow(decoder, course)
            elif decoder.name not in (GAP, *table.timed, *map(names.first, table.courses)):
                drawing._draw(decoder)
            if lookup := last_attributes.get(decoder.name):
                drawing._choose(lookup)
        return drawing.rows

    def _start(self) -> None:
        table, rows = self.table, self.rows
        sizes = np.bincount(rows.lineage[UNITS])[rows.lineage[UNITS]]
        rows.weights = np.minimum((table.units.cap if table.units else 1) / sizes, 1)
        if table.units:
            rows.cells[table.cell(UNIT_SIZE)] = table.units.cells.place(sizes)[:-1].astype(np.int16)
        self._keep(None)
        if table.model:
            codes = table.model.sampler.sample(
                int(np.clip(2 * len(rows), *_PROBE_ROWS)), self.generator, False
            )
            variables = [*(decoder.name for decoder in table.decoders), *([UNIT_SIZE] if table.units else [])]
            self._probe = {table.cell(name): own for name, own in zip(variables, codes, strict=False)}

    def _keep(self, places: Indices | None) -> None:
        rows = self.rows = self.rows if places is None else self.rows.take(places)
        for name, feature in ((POSITION, Position("")), (TURN, Turn(""))):
            rows.cells[self.table.cell(name)] = feature.of(rows.weights, rows.siblings).astype(np.int16)

    def _draw(self, decoder: Decoder) -> None:
        table, rows, name = self.table, self.rows, self.table.cell(decoder.name)
        terms = table.terms_of(name)
        if name not in self._probe:  # it is about the row before
            shares, where = cell_shares(decoder), ~rows.siblings.first
            terms = [*self._at_one_moment(decoder, terms), *terms]
            return raking.draw(rows, name, decoder, shares, terms, self.generator, where=where)
        shares = np.bincount(self._probe[name], minlength=cell_count(decoder)) / self._probe[name].size
        distinct = _single_cells(decoder) if {decoder.name} in table.once_in_group else None
        terms += self._own_terms(name, shares.size)
        return raking.draw(
            rows,
            name,
            decoder,
            shares,
            terms,
            self.generator,
            heads=heads(table, rows, decoder),
            distinct=distinct,
        )

    def _at_one_moment(self, decoder: Decoder, terms: list[Term]) -> list[Term]:
        """Unless it was measured, a value that runs on is taken to do so most of all where no time has passed."""
        table, history = self.table, self.table.history
        is_measured = any(term.given == table.cell(GAP) and term.relation == "same" for term in terms)
        if not history or not history.gap.mass[0] or is_measured or decoder not in table.repeats.values():
            return []
        counts = np.ones((cell_count(history.gap) + 1, 2))
        counts[0, 1] = _AT_ONE_MOMENT
        return [Term(variable=table.cell(decoder.name), given=table.cell(GAP), counts=counts.tolist())]

    def _own_terms(self, name: str, size: int) -> list[Term]:
        """The strongest links in the table's own model between a variable and earlier ones, in rising order."""
        found = []
        for given, codes in self._probe.items():
            if given in self.rows.cells and given != name:
                lines = max(int(codes.max()), int(self.rows.cells[given].max())) + 2
                table = tally([codes, self._probe[name]], [lines, size]).reshape(lines, size) / codes.size
                apart = np.outer(table.sum(axis=1), table.sum(axis=0))
                chance = np.sqrt(apart / codes.size).sum() * math.sqrt(2 / math.pi)
                found.append(((np.abs(table - apart).sum() - chance) / 2, given, table))
        strongest = sorted(found, key=lambda each: each[0])[-_OWN_TERMS:]
        return [
            Term(variable=name, given=given, counts=table.tolist())
            for strength, given, table in strongest
            if strength > _WEAKEST
        ]

    def _times(self, history: History, starts: Floats, spans: Floats) -> None:
        """`starts` and `spans` are those of each group."""
        table, rows, generator, siblings = self.table, self.rows, self.generator, self.rows.siblings
        above = {name: as_doubles(values[siblings.starts]) for name, values in rows.values.items()}
        ends = history.ends(above, starts, spans)
        others = siblings.size[siblings.starts] - 1
        pace = np.where(others, np.ceil((ends[2] - ends[1]) / np.maximum(others, 1)), np.nan)
        rows.cells[table.cell(PACE)] = _cells_of(history.gap, pace)[siblings.group].astype(np.int16)
        self._draw(history.gap)
        gaps = np.nan_to_num(_numbers(history.gap, rows.cells[table.cell(GAP)], generator))

        own = {decoder.name: decoder for decoder in table.decoders}
        typical = self._typical_times(history)
        known = _sorted(typical, history.window.ends)
        values = history.placed(
            history.times(ends, gaps, siblings), ends[0], siblings, known, own[history.variable], generator
        )
        low, high = (ends[i][siblings.group] * history.step for i in (0, 3))
        values = np.clip(values, low, high).round(9)
        values = values[np.lexsort((values, siblings.group))]
        rows.cells[table.cell(GAP)] = _cells_of(history.gap, Gap("", history.step).of(values, siblings))
        values[generator.random(values.size) < np.isnan(typical).mean()] = np.nan
        formulas = table.cycles.formulas if table.cycles else []
        for name, found in (
            (history.variable, values),
            *((name, each.of(values)) for name, each in formulas),
        ):
            self._set(own[name], found)

    def _follow(self, decoder: Decoder, course: Course) -> None:
        table, rows, generator = self.table, self.rows, self.generator
        changes = _numbers(course.change, rows.cells[table.cell(course.change.name)], generator)
        typical = _numbers(decoder, self._probe[table.cell(decoder.name)], generator)
        known, name = _sorted(typical, course.ends), table.cell(course.first.name)
        shares = course.first_shares(changes, rows.siblings, known, generator)
        raking.draw(
            rows, name, course.first, shares, table.terms_of(name), generator, where=rows.siblings.first
        )
        firsts = np.nan_to_num(_numbers(course.first, rows.cells[name], generator), nan=course.ends[0])
        values = course.values(firsts, changes, rows.siblings, known)
        values[generator.random(values.size) < np.isnan(typical).mean()] = np.nan
        self._set(decoder, values)

    def _set(self, decoder: Decoder, values: Floats) -> None:
        name = self.table.cell(decoder.name)
        self.rows.cells[name] = np.array(decoder.cell, np.int16)[leaves_of(decoder, values)]
        self.rows.values[name] = as_column(values, _NUMBER)

    def _typical_times(self, history: History) -> Floats:
        """As the table's own model draws them, each by itself."""
        table, generator = self.table, self.generator
        assert table.model
        codes = table.model.codes(int(np.clip(len(self.rows), *_TYPICAL_TIMES)), generator, balanced=False)
        drawn = {
            decoder.name: _numbers(decoder, own, generator)
            for decoder, own in zip(table.decoders, codes, strict=False)
            if decoder.name in table.timed
        }
        return table.cycles.decode(drawn) if table.cycles else drawn[history.variable]

    def _choose(self, lookup: Lookup) -> None:
        """A row for which the public table has nothing left is dropped."""
        table, rows, public = self.table, self.rows, self.public[lookup.table]
        decoders = [
            decoder for name in lookup.attributes for decoder in table.decoders if decoder.name == name
        ]
        by_time = [each for each in zip(lookup.columns, lookup.key, strict=True) if each[0] in table.timed]
        sources = None if by_time else heads(table, rows, decoders[0])
        sources = np.arange(len(rows)) if sources is None else sources
        cells = rows.cells[table.cell(decoders[0].name)]
        is_empty = (cells == decoders[0].cell[-1]) & (decoders[0].mass[-1] > 0)
        asking, items = (
            np.flatnonzero((sources == np.arange(len(rows))) & ~is_empty),
            np.full(len(rows), NONE),
        )
        if asking.size:
            wanted = [(decoder, rows.cells[table.cell(decoder.name)][asking]) for decoder in decoders]
            known = {title: rows.values[name][asking] for title, name in lookup.matches.items()}
            known |= {title: self._time(name)[asking] for name, title in by_time}
            items[asking] = lookup.choose(public, wanted, known, rows.group[asking], self.generator)
            if (
                known and (lacking := items[asking] == NONE).mean() > _MOST_DROPPED
            ):  # noise spoilt what was to match
                items[asking[lacking]] = lookup.choose(
                    public, wanted, {}, rows.group[asking], self.generator
                )[lacking]
            if by_time and names.item(lookup.columns[0]) in table.repeats:
                items = self._carried_on(lookup, items, by_time[0][1])
        items = rows.cells[item_cell(table, lookup)] = items[sources]
        for decoder in decoders:
            own = np.array(decoder.cell, np.int16)
            rows.cells[table.cell(decoder.name)] = own[np.append(lookup.attributes[decoder.name], -1)[items]]
        for name, title in lookup.times.items():
            rows.values[name] = as_column(np.append(public_times(public[title]), np.nan)[items], _NUMBER)
        is_kept = (items != NONE) | is_empty
        kept = np.flatnonzero(is_kept) if is_kept.any() else np.arange(1)
        if (anchor := order_anchor(table)) in lookup.times:
            kept = kept[np.lexsort((as_doubles(rows.values[anchor])[kept], rows.group[kept]))]
        self._keep(kept)

    def _time(self, name: str) -> Column:
        """The history's time in its column's own terms, which its variable need not be in."""
        assert self.table.model
        drawn = {each: as_doubles(values) for each, values in self.rows.values.items()}
        drawn[name] = drawn[self.table.cell(name)]
        for recoding in reversed(self.table.model.recodings):
            if recoding.column == name and isinstance(recoding, Duration | Within | DigitsDate):
                drawn[name] = recoding.decode(drawn)
        return as_column(drawn[name], _NUMBER)

    def _carried_on(self, lookup: Lookup, items: Indices, time: str) -> Indices:
        """The rest of a key can run on while its time changes, as a player's team does."""
        table, rows, public = self.table, self.rows, self.public[lookup.table]
        first = next(decoder for decoder in table.decoders if decoder.name in lookup.attributes)
        sources = heads(table, rows, first)
        assert sources is not None
        return lookup.carried_on(public, items, items[sources], time)


def order_anchor(table: SavedTable) -> str:
    """The value from which the time that orders the rows is counted, if any."""
    durations = (each for each in table.model.recodings if isinstance(each, Duration)) if table.model else ()
    return next((each.start for each in durations if each.column == table.outline.order), "")


def public_times(column: Column) -> Floats:
    """A missing one counts as the latest, as a deadline that is not set yet would be."""
    times = as_doubles(column)
    return np.nan_to_num(times, nan=np.nanmax(times))


def _single_cells(decoder: Decoder) -> NDArray[np.bool_]:
    """Those that hold one value."""
    values = np.concatenate([np.ones(len(decoder.listed)), np.diff(decoder.edges), [2, 2]])
    return np.asarray(np.bincount(decoder.cell, values * (np.array(decoder.mass) > 0)) == 1)
