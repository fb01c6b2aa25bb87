"""The model of a synthetic database, or of one table with histories, from which more can be drawn for free."""

import math
import re
from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, model_validator

from dither._internal.arrays import Indices
from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.errors import InputError
from dither._internal.files import Column, Table, column_of
from dither._internal.kinds.synth.conditions import Condition
from dither._internal.kinds.synth.database import names
from dither._internal.kinds.synth.database.drawing import Drawing
from dither._internal.kinds.synth.database.names import PACE, POSITION, TURN, UNIT_SIZE, UNITS
from dither._internal.kinds.synth.database.public_tables import PublicTable
from dither._internal.kinds.synth.database.rows import Rows
from dither._internal.kinds.synth.database.saved_table import Pointer, SavedTable
from dither._internal.kinds.synth.database.values import Made, lift, with_values
from dither._internal.kinds.synth.saved import most_rows
from dither._internal.postprocess.drawn_rows import made_up_ids
from dither._internal.postprocess.saved_model import Saved, Stored, require
from dither._internal.spec import ColumnType, Reference

_FEWEST_UNITS = 2000  # that are drawn, so that links are fitted to enough rows
_SPARE = 1.05  # drawn beyond what seems needed
_TRIES = 4


class Keys(Stored):
    """As the project file has them."""

    key: list[str] = Field(default_factory=list)
    references: list[Reference] = Field(default_factory=list)


class SavedDatabase(Saved):
    kind: Literal["database"] = "database"
    tables: list[SavedTable] = Field(min_length=1)  # parents first
    units: PositiveInt  # a noisy count of the real ones
    whole: bool  # whether a number of rows is one of units, and not of the rows of the only table
    public: dict[str, PublicTable] = Field(default_factory=dict)
    keys: dict[str, Keys] = Field(default_factory=dict)
    orders: dict[str, str] = Field(default_factory=dict)
    plain_ids: bool = (
        False  # whether ids that are text are bare numbers, so that they join those that are not
    )
    asked: int | None = None  # the number of rows that its release was drawn with

    @model_validator(mode="after")
    def _whole(self) -> Self:
        above: dict[str, set[str]] = {UNITS: set()}  # the cells and values that each table's rows have
        lineages, everything = {UNITS: {UNITS}}, {table.name: table.outline.columns for table in self.tables}
        for i, table in enumerate(self.tables):
            outline, parent = table.outline, table.outline.parent or UNITS
            require(parent in above and table.name not in above, "a table has no parent")
            require(outline.parent is not None or not i, "two tables hold the units")
            above[parent] |= {table.cell(each.name) for each in table.of_groups}
            own = {table.cell(each.name) for each in table.sequence}
            given = above[parent] | own | {table.cell(each) for each in (PACE, POSITION, TURN, UNIT_SIZE)}
            require(all(term.given in given for term in table.terms), "a link has no variable")
            read = {*table.inherited.values(), *(table.model.given if table.model else ())}
            for each in table.lookups:
                public = self.public.get(each.table)
                used = {*each.key, *each.matches, *each.copies.values(), *each.times.values()}
                require(public and used <= set(public.names), "a public column is missing")
                lengths = {len(each.popularity), *map(len, each.attributes.values())}
                require(public and lengths == {len(public.columns[0])}, "a public table has the wrong length")
                read = read - set(each.times) | set(each.matches.values())
            require(read <= above[parent], "a value has no source")
            require(
                all(names.value(parent, each.column) in above[parent] for each in table.totals),
                "a total has no column",
            )
            shared = (
                name(table.name, each)
                for each in outline.shared
                for name in (names.value, names.spelled_date, names.year)
            )
            above[table.name], lineages[table.name] = given | set(shared), lineages[parent] | {table.name}
            above[parent] |= own if outline.one_to_one else set()
            require(set(outline.ids.values()) <= lineages[table.name], "an id has no source")
            require(
                all(each.key in everything.get(each.table, ()) for each in outline.pointers.values()),
                "no target",
            )
        return self

    @property
    def usual(self) -> int:
        return self.units if self.whole else max(round(self.tables[0].rows), 1)

    @property
    def most(self) -> int:
        return min(
            self._most_rows(table) * self.usual // math.ceil(table.rows + 1) + 1 for table in self.tables
        )

    def _most_rows(self, table: SavedTable) -> int:
        return most_rows(len(table.outline.columns) * len(self.tables))

    def check_rows(self, rows: int | None) -> None:
        if rows is not None:
            whole_number(f"The number of {'units' if self.whole else 'rows'}", rows, most=self.most)

    def varied(self, generator: np.random.Generator) -> "SavedDatabase":
        """Another model that could as well have been the population's, to draw one of several copies from."""
        tables = [
            table.model_copy(
                update={
                    "model": table.model and table.model.varied(generator),
                    "terms": [term.varied(generator) for term in table.terms],
                }
            )
            for table in self.tables
        ]
        return self.model_copy(update={"tables": tables})

    def sample(
        self,
        rows: int | None,
        generator: np.random.Generator,
        where: str | None = None,
        balanced: bool = True,
    ) -> dict[str, Table]:
        """With a condition, a database has the units that have a row which meets it, and a table has such rows.

        By default there are then about as many as in the real data.
        """
        holder, condition = self._condition(where) if where is not None else (self.tables[0], None)
        wanted, found = min(rows or self.usual, self.most), 0
        most = math.ceil(self.units * self.most / self.usual)
        units = max(math.ceil(wanted * self.units / self.usual), min(self.units, _FEWEST_UNITS))
        units = units if self.whole else math.ceil(units * _SPARE)
        for _ in range(_TRIES):
            made = self._drawn(units, generator, balanced)
            own = made[holder.name]
            met = np.ones(len(own.rows), np.bool_)
            if condition:
                met = condition.met_by(_table(holder, own.columns, condition.names))
            chosen = np.flatnonzero(met)
            if self.whole:
                chosen = np.unique(own.rows.lineage[UNITS][met]) if condition else np.arange(units)
            found = chosen.size
            wanted = max(round(found * self.units / units), 1) if condition and not rows else wanted
            if found >= wanted or units >= most:
                break
            units = min(math.ceil(units * min(_SPARE**3 * wanted / max(found - found**0.5, 1e-9), 100)), most)
            units = min(units, 10 * self.units) if not found else units
        if found < wanted and condition:
            raise InputError(
                f"Only {found:,} of the synthetic {'units' if self.whole else 'rows'} that were drawn have {where}. "
                "Check the spelling, widen the condition, or ask for fewer."
            )
        if not self.whole:
            return self._keyed(made, {holder.name: chosen[:wanted]}, generator)
        kept = {
            name: np.flatnonzero(np.isin(each.rows.lineage[UNITS], chosen[:wanted]))
            for name, each in made.items()
        }
        return self._keyed(made, kept, generator)

    def _condition(self, text: str) -> tuple[SavedTable, Condition]:
        """It is about the table that it names, or else the first that has all its columns."""
        refusals, tables = [], self.tables
        for table in self.tables:
            bare = re.sub(
                rf"('[^']*')|(?<![\w.])\"?{re.escape(table.name)}\"?\.", r"\1", text, flags=re.IGNORECASE
            )
            if bare != text:
                text, tables = bare, [table]
                break
        for table in tables:
            outline = table.outline
            made_up = {*outline.ids, *outline.pointers, *(table.model.made_up if table.model else ())}
            try:
                return table, Condition(text, outline.columns, made_up)
            except InputError as error:
                refusals.append(error)
        others = [each for each in refusals if not str(each).startswith("There is no column")]
        if others or len(refusals) == 1:
            raise (others or refusals)[0]
        raise InputError(f"No table has all the columns of the condition {text}. Name those of one table.")

    def _drawn(self, units: int, generator: np.random.Generator, balanced: bool) -> dict[str, Made]:
        public, above = {name: each.table() for name, each in self.public.items()}, {UNITS: Rows.units(units)}
        made = {}
        for table in self.tables:
            own = made[table.name] = draw_table(
                table, above, 2 * self._most_rows(table), public, generator, balanced
            )
            above[table.name] = own.rows
        for table in reversed(self.tables):
            for each in table.totals:
                each.apply(
                    made[table.outline.parent or UNITS].columns,
                    made[table.name].columns,
                    made[table.name].rows.group,
                )
        return made

    def _keyed(
        self, made: Mapping[str, Made], kept: Mapping[str, Indices], generator: np.random.Generator
    ) -> dict[str, Table]:
        """The kept rows, with their keys. A row's id is its number among all that were drawn."""
        columns, numbers, units = {}, {}, {}
        for table in self.tables:
            own, places = made[table.name], kept[table.name]
            lineage = {name: rows[places] for name, rows in own.rows.lineage.items()} | {table.name: places}
            columns[table.name] = {name: column[places] for name, column in own.columns.items()}
            numbers[table.name] = {name: lineage[holder] for name, holder in table.outline.ids.items()}
            units[table.name] = lineage[UNITS]
        for table in self.tables:
            outline, own_columns = table.outline, columns[table.name]
            for name, ids in numbers[table.name].items():
                own_columns[name] = self._ids(ids, outline.columns[name])
            for name, pointer in outline.pointers.items():
                ids, is_found = _pointed(pointer, table.name, numbers, units, generator)
                own_columns[name] = self._ids(ids, outline.columns[name])
                own_columns[name][~is_found | (own_columns[names.is_empty(name)].filled(0) == 1)] = (
                    np.ma.masked
                )
        return {
            table.name: _table(table, columns[table.name], tuple(table.outline.columns))
            for table in self.tables
        }

    def _ids(self, numbers: Indices, kind: ColumnType) -> Column:
        if not numbers.size or (kind == "text" and self.plain_ids):
            return column_of([str(number + 1) for number in numbers.tolist()], kind)
        return made_up_ids(numbers, kind)


def draw_table(
    table: SavedTable,
    above: Mapping[str, Rows],
    most: int,
    public: Mapping[str, Table],
    generator: np.random.Generator,
    balanced: bool = False,
) -> Made:
    """`above` has the rows of the tables that are drawn already. Its parents' get what later tables are drawn by."""
    outline = table.outline
    if outline.parent is None:
        rows = Drawing.of_units(table, len(above[UNITS]), public, generator, balanced)
        return with_values(table, rows, public, generator, balanced)
    made = with_values(
        table, Drawing.below(table, above[outline.parent], most, public, generator), public, generator
    )
    if outline.one_to_one:
        lift(table, made.rows, above[outline.parent])
    return made


def _table(table: SavedTable, columns: Mapping[str, Column], titles: tuple[str, ...]) -> Table:
    return Table(
        titles, tuple(table.outline.columns[each] for each in titles), tuple(columns[each] for each in titles)
    )


def _pointed(
    pointer: Pointer,
    table: str,
    numbers: Mapping[str, Mapping[str, Indices]],
    units: Mapping[str, Indices],
    generator: np.random.Generator,
) -> tuple[Indices, NDArray[np.bool_]]:
    """The id of some row of the target. It is of the same unit, if that has one besides the row itself."""
    ids, theirs, ours = numbers[pointer.table][pointer.key], units[pointer.table], units[table]
    if not ids.size:
        return np.zeros(ours.size, np.intp), np.zeros(ours.size, np.bool_)
    first, end = np.searchsorted(theirs, ours), np.searchsorted(theirs, ours, "right")
    has_own = end - first > (pointer.table == table)
    places = generator.integers(np.where(has_own, first, 0), np.where(has_own, end, ids.size))
    return ids[places], np.ones(ours.size, np.bool_)
