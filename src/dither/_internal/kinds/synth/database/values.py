"""From the cells of a table's rows to their values. All post-processing."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.core.bounding.formulas import DAY
from dither._internal.core.bounding.time_formulas import Year
from dither._internal.files import Column, Table, column_of
from dither._internal.kinds.synth.database import names
from dither._internal.kinds.synth.database.drawing import heads, item_cell
from dither._internal.kinds.synth.database.histories import leaves_of
from dither._internal.kinds.synth.database.lookups import NONE
from dither._internal.kinds.synth.database.public_tables import coded, converted
from dither._internal.kinds.synth.database.rows import Rows
from dither._internal.kinds.synth.database.saved_table import SavedTable
from dither._internal.kinds.synth.database.terms import cell_count
from dither._internal.kinds.synth.draft import Draft
from dither._internal.kinds.synth.numbers import as_column, as_doubles
from dither._internal.kinds.synth.recodings import DigitsDate
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.spec import TEMPORAL, ColumnSpec


@dataclass(frozen=True)
class Made:
    """A table's rows, with every column but those that hold the keys of private rows."""

    rows: Rows
    columns: dict[str, Column]

    def take(self, places: Indices) -> "Made":
        return Made(self.rows.take(places), {name: column[places] for name, column in self.columns.items()})


def with_values(
    table: SavedTable,
    rows: Rows,
    public: Mapping[str, Table],
    generator: np.random.Generator,
    balanced: bool = False,
) -> Made:
    outline = table.outline
    columns = _own_columns(table, table.model, rows, generator, balanced) if table.model else {}
    columns |= {name: rows.values[source] for name, source in table.inherited.items()}
    for lookup in table.lookups:
        items = rows.cells[item_cell(table, lookup)]
        for name, title in (*zip(lookup.columns, lookup.key, strict=True), *lookup.copies.items()):
            columns[name] = converted(public[lookup.table], title, outline.columns[name])[items]
            columns[name][items == NONE] = np.ma.masked
    made = Made(rows, columns)
    if outline.order in columns:
        made = made.take(np.lexsort((coded(columns[outline.order])[1], rows.group)))
    for titles in outline.unique:
        if not set(titles) & {*table.numbered, *outline.pointers}:
            made = made.take(_firsts(table, made, titles))
    for decoder in table.decoders:
        if decoder.once:
            made = made.take(_firsts(table, made, [decoder.name], made.rows.group))
    made.columns.update(
        {n: column_of(made.rows.siblings.place + i, "integer") for n, i in table.numbered.items()}
    )
    _share(table, made)
    return made


def lift(table: SavedTable, rows: Rows, parents: Rows) -> None:
    """Give parents the cells of their only child, for their other children to be drawn by."""
    for decoder in table.decoders:
        name = table.cell(decoder.name)
        parents.cells[name] = np.full(len(parents), cell_count(decoder), np.int16)
        parents.cells[name][rows.group] = rows.cells[name]


def _own_columns(
    table: SavedTable, model: SavedModel, rows: Rows, generator: np.random.Generator, balanced: bool
) -> dict[str, Column]:
    decoders = model.decoders
    leaves = model.leaves(
        [rows.cells[table.cell(d.name)].astype(np.int32) for d in decoders], generator, balanced
    )
    known = {name: as_doubles(rows.values[table.cell(name)]) for name in (*table.timed, *table.courses)}
    for lookup in table.lookups:
        items = rows.cells[item_cell(table, lookup)]
        known |= {name: np.append(classes, np.nan)[items] for name, classes in lookup.attributes.items()}
    sources = [heads(table, rows, decoder) for decoder in decoders]
    for i, (decoder, source) in enumerate(zip(decoders, sources, strict=True)):
        if decoder.name in known:
            leaves[i] = leaves_of(decoder, known[decoder.name])
        elif source is not None:
            leaves[i] = leaves[i][source]
    model.impose(leaves, generator)

    made = {name: rows.values[name] for name in model.given}
    for decoder, own, source in zip(decoders, leaves, sources, strict=True):
        column = made[decoder.name] = decoder.values(own, generator)
        if decoder.name in known:  # unless a rule has changed it
            same = own == leaves_of(decoder, known[decoder.name])
            column[same] = as_column(known[decoder.name][same], decoder.declared)
        elif source is not None:
            made[decoder.name] = column[np.where(own == own[source], source, np.arange(len(rows)))]
    model.decode(made, generator)

    for decoder, source in zip(decoders, sources, strict=True):
        if source is None:
            made[decoder.name] = decoder.identified(
                made[decoder.name], rows.group if table.count else None, generator
            )
        elif decoder.unique or decoder.stand_ins:  # each run of rows gets one
            firsts, run = np.unique(source, return_inverse=True)
            each = (
                decoder
                if decoder.fixed
                else decoder.model_copy(update={"stand_ins": float(not decoder.unique)})
            )
            made[decoder.name] = each.identified(made[decoder.name][firsts], None, generator)[run]
    own_table = model.table_of(Draft(made, None), model.names)
    return dict(zip(own_table.names, own_table.columns, strict=True))


def _firsts(table: SavedTable, made: Made, titles: list[str], group: Indices | int = 0) -> Indices:
    """The rows that do not repeat an earlier one of their group in all these columns."""
    rows, ids = made.rows, table.outline.ids
    number, is_partial = np.zeros(len(rows), np.int64) + group, np.zeros(len(rows), np.bool_)
    for title in titles:
        if title in ids:
            codes = rows.lineage.get(ids[title], np.arange(len(rows)))
        else:
            codes = coded(made.columns[title])[1]
            is_partial |= np.ma.getmaskarray(made.columns[title])
        number = np.unique(number * (int(codes.max()) + 1) + codes, return_inverse=True)[1]
    is_partial[np.unique(number, return_index=True)[1]] = True  # an empty cell equals no other
    return np.flatnonzero(is_partial)


def _share(table: SavedTable, made: Made) -> None:
    """Values that tables below read."""
    values, shared = made.rows.values, [name for name in table.outline.shared if name in made.columns]
    values.update({names.value(table.name, name): made.columns[name] for name in shared})
    for name in shared:
        if (kind := table.outline.columns[name]) in TEMPORAL:
            years = Year((), 1 if kind == "date" else DAY).of(as_doubles(made.columns[name]))
            values[names.year(table.name, name)] = as_column(years, ColumnSpec(type="number"))
    for each in table.model.recodings if table.model else ():
        if isinstance(each, DigitsDate) and each.column in shared:
            dates = each.formulas[0][1].of(as_doubles(made.columns[each.column]))
            values[names.spelled_date(table.name, each.column)] = as_column(dates, ColumnSpec(type="number"))
