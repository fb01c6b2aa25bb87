"""Which tables a release keeps: each that it showed, and every margin of its books."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dither._internal.kinds.query.aggregates import Aggregate
from dither._internal.kinds.query.book.basis import closure
from dither._internal.kinds.query.book.layout import MAX_CELLS, Member
from dither._internal.kinds.query.book.members import FROM_BOOK, codes_of, shown_cells
from dither._internal.kinds.query.book.tables import BookTables
from dither._internal.kinds.query.estimates import Estimate
from dither._internal.kinds.query.meaning import Quantity, text_of
from dither._internal.kinds.query.released import ReleasedTable
from dither._internal.kinds.query.sections import Section, are_null
from dither._internal.kinds.query.stages import Results
from dither._internal.kinds.query.statement import Composed
from dither._internal.kinds.query.stored.tables import StoredFigure, StoredKey, StoredTable


def kept_tables(sections: Sequence[Section], results: Results) -> list[StoredTable]:
    tables = [table for book in results.books for table in _margins(book)]
    members = {member.section.table: (member, book) for book in results.books for member in book.book.members}
    for section in sections:
        released = results.released[section.table]
        is_changed = not released.is_agreed and any(
            isinstance(each.result, Composed) and len({made.table for made in each.aggregations}) > 1
            for each in section.statements
        )
        # One whose figures were moved to fit its subtotals would give other numbers than were shown.
        if 0 < len(released) <= MAX_CELLS and not (section.waits_for or is_changed):
            tables.append(_own_table(section, released, *members.get(section.table, (None, None))))
    return [table for table in tables if table.figures]


def _own_table(
    section: Section, released: ReleasedTable, member: Member | None, tables: BookTables | None
) -> StoredTable:
    first, keys = section.aggregations[0], []
    for place, column in enumerate(released.key_names):
        if member and tables:
            domain, values = tables.domains[member.axes[column]], released.keys[column].tolist()
            places = domain.places()
            codes = np.array([places.get(value, len(domain) - 1) for value in values], np.intp)
            keys.append(domain.stored(tables.book.variables[member.axes[column]], codes))
            continue
        own, is_lump = released.keys.select([column]), any(place in each for each in section.catch_alls)
        others = np.flatnonzero(are_null(own, [0]) & is_lump).tolist()
        keys.append(
            StoredKey.of(text_of(first.meaning.keys[column]), first.key_names[column], own, others=others)
        )
    figures = {
        column: StoredFigure.of(
            made.meaning.quantities[column],
            [*first.meaning.tests, *made.meaning.filters[column]],
            _as_shown(released.estimates[column], aggregate),
        )
        for made in section.aggregations
        for column, aggregate in made.aggregates.items()
        if not member or column in member.parts or aggregate.function not in FROM_BOOK
    }
    return StoredTable(
        source=first.meaning.source,
        tests=list(first.meaning.tests),
        rows=len(released),
        keys=keys,
        figures=list(figures.values()),
        is_complete=released.is_complete or released.is_agreed,
        doubt=0 if released.is_agreed else released.doubt,
    )


def _as_shown(estimate: Estimate, aggregate: Aggregate) -> Estimate:
    return replace(estimate, values=np.rint(estimate.values)) if aggregate.is_integer else estimate


def _margins(tables: BookTables) -> Iterator[StoredTable]:
    book, meaning = tables.book, tables.book.host.aggregations[0].meaning
    quantities = _quantities(tables)
    for table in closure(book.tables_of(book.size)):
        cells = shown_cells(tables, table)
        keys = [
            tables.domains[axis].stored(book.variables[axis], codes)
            for axis, codes in codes_of(tables, table, cells).items()
        ]
        figures = [
            StoredFigure.of(
                quantity,
                [*meaning.tests, *filters],
                found.take(cells),
                tables.centres[aggregate.argument].value if aggregate.function == "centred" else 0,
            )
            for (quantity, filters), aggregate in quantities.items()
            if (found := tables.figure(aggregate).get(table))
        ]
        yield StoredTable(
            source=meaning.source, tests=list(meaning.tests), rows=cells.size, keys=keys, figures=figures
        )


def _quantities(tables: BookTables) -> dict[tuple[Quantity, tuple[str, ...]], Aggregate]:
    """All that the book can give, with the tests of each. A mean brings its count and its sum."""
    found: dict[tuple[Quantity, tuple[str, ...]], Aggregate] = {(Quantity("count"), ()): tables.rows}
    for member in tables.book.members:
        for made in member.section.aggregations:
            for column in (column for column in made.aggregates if column not in member.parts):
                aggregate, quantity = member.aggregates[column], made.meaning.quantities[column]
                functions = [aggregate.function] if aggregate.function in FROM_BOOK else []
                if ("centred", aggregate.argument) in tables.measured and not aggregate.other:
                    functions = [*FROM_BOOK, "centred"] if functions else []
                for function in functions:
                    key = quantity._replace(function=function), tuple(made.meaning.filters[column])
                    found[key] = Aggregate(function, aggregate.argument)
    return found
