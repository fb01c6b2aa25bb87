"""A section's own table, from its book.

Privacy. What the book has not measured, such as a median, is measured here in the book's cells, as in any section.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Indices
from dither._internal.core.bounding import Grouped
from dither._internal.core.mechanisms import Schedule
from dither._internal.core.sql.summaries import REST
from dither._internal.files import Table
from dither._internal.kinds.query.aggregates import Aggregate
from dither._internal.kinds.query.book.basis import Axes
from dither._internal.kinds.query.book.layout import Member, Part
from dither._internal.kinds.query.book.tables import BookTables
from dither._internal.kinds.query.estimates import Estimate, added, mean_of
from dither._internal.kinds.query.measurements import Measurer, in_order
from dither._internal.kinds.query.released import ReleasedTable, as_floats, gaps_of
from dither._internal.kinds.query.scales import Crowd
from dither._internal.kinds.query.sections import Section

FROM_BOOK = ("count", "sum", "avg")


def shown_cells(tables: BookTables, table: Axes) -> Indices:
    """Those that can have rows, and any other that rounding has given some."""
    shown = tables.support.possible(table, or_shown=True).ravel()
    if rows := tables.figure(tables.rows).get(table):
        shown = shown | (rows.values != 0)
    return np.flatnonzero(shown)


def codes_of(tables: BookTables, table: Axes, cells: Indices) -> dict[int, Indices]:
    """By variable: the place of each of these cells among its values."""
    shape = [tables.sizes[axis] for axis in table]
    return dict(zip(table, np.unravel_index(cells, shape), strict=True)) if table else {}


def are_others(
    tables: BookTables, codes: dict[int, Indices], axes: Sequence[int], count: int
) -> NDArray[np.bool_]:
    """The cells that only hold values which were too rare to be found."""
    others = np.zeros(count, bool)
    for axis in axes:
        if not tables.domains[axis].has_missing:
            others |= codes[axis] == tables.sizes[axis] - 1
    return others


def released_member(
    member: Member, tables: BookTables, grouped_for: Callable[[Section], Grouped], schedule: Schedule
) -> ReleasedTable:
    section, table, axes = member.section, member.table, list(member.axes.values())
    cells = shown_cells(tables, table)
    for axis, values in member.chosen.items():
        places = tables.domains[axis].places()
        cells = cells[np.isin(codes_of(tables, table, cells)[axis], [places[value] for value in values])]
    others = are_others(tables, codes_of(tables, table, cells), axes, cells.size)
    if not any(aggregate.function in FROM_BOOK for aggregate in section.aggregates):
        cells, others = cells[~others], others[~others]
    keys, codes = Table.single(REST, others, "boolean"), codes_of(tables, table, cells)
    for column, axis in reversed(list(member.axes.items())):
        keys = tables.domains[axis].keys.take(codes[axis]).renamed([column]).beside(keys)
    own = _measured_alone(member, tables, keys.take(~others), cells[~others], grouped_for, schedule)
    places_of_own = np.where(others, -1, np.cumsum(~others) - 1)
    estimates = {}
    for column, aggregate in member.aggregates.items():
        if aggregate.function not in FROM_BOOK:
            estimates[column] = own[section.columns[column]].placed(places_of_own)
        elif column in member.parts:
            estimates[column] = _of_part(member, member.parts[column], aggregate, tables, cells)
        elif found := tables.figure(aggregate).get(table):
            estimates[column] = found.take(cells)
        else:
            estimates[column] = Estimate.unknown(cells.size)
    selections = {column: s for column, axis in member.axes.items() if (s := tables.domains[axis].selection)}
    missing, doubt, size_ratio = np.max(list(map(gaps_of, selections.values())) or [(0, 0, 1)], axis=0)
    return ReleasedTable(
        family=section.aggregations[0].family,
        keys=keys,
        found=tuple(selections),
        aggregates=section.columns,
        estimates=estimates,
        held_back={},
        missing=float(missing),
        doubt=float(doubt),
        held_back_size=float(size_ratio),
        audience=None,
        is_complete=not missing,
        is_agreed=True,
    )


def _of_part(
    member: Member, part: Part, aggregate: Aggregate, tables: BookTables, cells: Indices
) -> Estimate:
    finer = member.table_of(part)
    if not (found := tables.figure(part.base).get(finer)):
        return Estimate.unknown(cells.size)
    codes = codes_of(tables, finer, np.arange(found.values.size))
    own = np.zeros(found.values.size, np.intp)
    for axis in member.table:
        own = own * tables.sizes[axis] + codes[axis]
    rows = np.full(own.max() + 1, cells.size)
    rows[cells] = np.arange(cells.size)
    group, values = rows[own], as_floats(tables.domains[part.axis].keys, "value")[codes[part.axis]]
    if part.base.function == "avg":
        places = np.full(cells.size + 1, -1)
        places[group[values == 1]] = np.flatnonzero(values == 1)
        return found.placed(places[:-1])
    given = np.isfinite(values) & tables.support.possible(finer).ravel()
    total = added(found, np.where(given, values, 0), group, cells.size)
    domain = tables.domains[part.axis]
    is_flag = not (part.is_of_values and tables.support.possible((part.axis,))[-1] and not domain.has_missing)
    if not (part.is_of_values and aggregate.function == "avg"):
        total = total.within(0 if part.base.function == "count" else -np.inf, np.inf)
        return total if is_flag else _with_other_values(total)
    count = added(found, given.astype(np.float64), group, cells.size)
    means = total.values / np.maximum(count.values, 1e-300)
    centred = added(found, np.where(given, values - np.append(means, 0)[group], 0), group, cells.size)
    mean = mean_of(centred, count, means, has_bounds=True).within(0, 1)
    mean = replace(mean, values=np.where(count.values > 0, mean.values, np.nan))
    return mean if is_flag else _with_other_values(mean)


def _with_other_values(estimate: Estimate) -> Estimate:
    """What was taken for a flag has turned out to have rarer values too, of unknown size."""
    return replace(
        estimate,
        interval=lambda miss: (estimate.interval(miss)[0], np.full(estimate.values.size, np.inf)),
        note="It leaves out the rare values other than 0 and 1, and takes those to be larger.",
    )


def _measured_alone(
    member: Member,
    tables: BookTables,
    keys: Table,
    cells: Indices,
    grouped_for: Callable[[Section], Grouped],
    schedule: Schedule,
) -> dict[Aggregate, Estimate]:
    section, rows = member.section, tables.measured[tables.book.size]
    wanted = [aggregate for aggregate in section.aggregates if aggregate.function not in FROM_BOOK]
    if not (wanted and cells.size):
        schedule.drop(section.total_weight)
        return dict.fromkeys(wanted, Estimate.unknown(0))
    sizes = np.ones(cells.size)
    if rows:
        counts = rows.totals[member.table]
        sizes = np.maximum(counts.values, 2 * counts.deviation)[cells]
        sizes = np.maximum(
            sizes * tables.units * section.spread / max(rows.totals[()].values[0], sizes.max()), 1
        )
    crowd = Crowd(sizes, section.spread, min(tables.units, sizes.sum()))
    measurer = Measurer(
        section, grouped_for(section), keys.select(list(member.axes)) if member.axes else None, crowd
    )
    for own, shared in member.needs.items():
        joint = tables.measured[shared]
        measurer.totals[own] = joint.totals[member.table].take(cells) if joint else None
        if own[0] == "centred":
            measurer.centres[own[1]] = tables.centres[shared[1]]
    for need in in_order(filter(section.weight, section.needs)):
        measurer.measure(need, schedule.step_budget(section.weight(need)))
    return {aggregate: measurer.estimate(aggregate) for aggregate in wanted}
