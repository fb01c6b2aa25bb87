"""The answer of a query over released tables, as the table that was asked for. Nothing here sees private data."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dither._internal.core.release import Accuracy, Answer
from dither._internal.core.sql.pivots import MAX_COLUMNS
from dither._internal.files import Table, column_of, connect
from dither._internal.files.table import json_cells
from dither._internal.kinds.query.answers import with_ends
from dither._internal.kinds.query.label_notes import describe
from dither._internal.kinds.query.released import ReleasedTable, as_floats
from dither._internal.kinds.query.simulation import Simulation
from dither._internal.kinds.query.statement import Column, Composed, Widening
from dither._internal.kinds.query.subtotals import Subtotals
from dither._internal.spec import NUMERIC


def composed_answer(
    columns: Sequence[Column], query: Composed, released: Mapping[str, ReleasedTable]
) -> tuple[Answer, list[Accuracy], list[str]]:
    used = {name: table for name, table in released.items() if name in query.sql}
    measured = Subtotals(
        {name: t.with_others_as_groups() if query.is_by_group else t for name, t in used.items()}
    )
    parts = [part for column in columns for part in column.parts]
    with connect(threads=1) as connection:
        for name, table in query.public.items():
            with table.as_sql(connection) as rows:
                connection.execute(f"CREATE TABLE {name} AS FROM {rows}")
        simulation = Simulation(connection, query, parts, measured)
        ends = {i: simulation.ends(i) for i in simulation.estimated}
    shown, places = simulation.shown, iter(range(len(parts)))
    for i, (low, high) in ends.items():  # where nothing is known, any number would mislead
        if not parts[i].plain:
            shown[f"out{i}"][np.isinf(low) & np.isinf(high)] = np.ma.masked
    table, accuracy = shown.select([]), []
    for column in columns:
        own = [next(places) for _ in column.parts]
        pieces = [
            with_ends(
                shown.select([f"out{i}"]).renamed([column.name]),
                ends.get(i, [as_floats(shown, f"out{i}")] * 2),
            )
            if column.has_interval
            else shown.select([f"out{i}"]).renamed([column.name])
            for i in own
        ]
        table = table.beside(_as_lists(pieces) if column.is_list else pieces[0])
        if column.has_interval:
            accuracy.append(simulation.describe(column.name, [i for i in own if i in ends], pieces))
    answer = Answer(table, tuple(column.name for column in columns))
    if query.pivot:
        answer, accuracy = _pivoted(answer, query.pivot, accuracy)
    return answer, accuracy, simulation.notes()


def _as_lists(pieces: Sequence[Table]) -> Table:
    """Each column of these tables as one list, written as JSON."""
    first = pieces[0]
    lists = (
        zip(*(map(_short, json_cells(piece[name])) for piece in pieces), strict=True) for name in first.names
    )
    columns = tuple(
        column_of([json.dumps(row, ensure_ascii=False) for row in rows], "text") for rows in lists
    )
    return Table(first.names, tuple("text" for _ in columns), columns)


def _short(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _pivoted(long: Answer, pivot: Widening, accuracy: Sequence[Accuracy]) -> tuple[Answer, list[Accuracy]]:
    """With columns for each value of the key that was released. A cell whose group was held back is empty."""
    table, suffixes, count = long.with_intervals, pivot.suffixes, len(pivot.suffixes)
    groups, key, cells = long.asked[: -count - 1], long.asked[-count - 1], long.asked[-count:]
    keys = table.select(groups).rows() if groups else [()] * len(table)
    places: dict[Any, int] = {}
    row = np.array([places.setdefault(each, len(places)) for each in keys], np.intp)
    wide, asked = table.select(groups).take(np.unique(row, return_index=True)[1]), list(groups)
    described, own = {each.column for each in accuracy}, []
    values = table[key].tolist()
    for value in sorted({each for each in values if each is not None})[: MAX_COLUMNS // count]:
        source = np.full(len(places), -1)
        chosen = np.flatnonzero([each == value for each in values])
        source[row[chosen]] = chosen
        for cell, suffix in zip(cells, suffixes, strict=True):
            name = f"{str(value).lower() if isinstance(value, bool) else value}{suffix}" or "_"
            while {name.casefold(), f"{name}_low".casefold(), f"{name}_high".casefold()} & {
                n.casefold() for n in wide.names
            }:
                name += "_1"
            ends = ["", "_low", "_high"] if cell in long.estimated else [""]
            part = table.select([cell + end for end in ends]).take(source)
            columns = tuple(np.ma.masked_where(source < 0, column) for column in part.columns)
            wide = wide.beside(Table(tuple(name + end for end in ends), part.types, columns))
            asked.append(name)
            if cell in described and part.types[0] in NUMERIC:
                figure, low, high = (as_floats(part, each)[source >= 0] for each in part.names)
                own.append(describe(name, figure - low, high - figure, [], None))
    if not asked:
        return Answer(table.select([key]).renamed(["value"]).take(slice(0)), ("value",)), []
    return Answer(wide.take(slice(pivot.limit)), tuple(asked)), own
