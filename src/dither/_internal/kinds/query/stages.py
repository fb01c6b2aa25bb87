"""Measuring the sections in turn, where the rows of a later one may read what an earlier one released.

Privacy. A released table holds only outputs of the meter, so to a later section it is public. Each section, and each
repeat of one, is paid for through the same meter.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Grouped
from dither._internal.core.mechanisms import Meter, Schedule
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Progress
from dither._internal.core.sql.context import Figure
from dither._internal.files import Table
from dither._internal.kinds.query import regime
from dither._internal.kinds.query.aggregates import Aggregate, asks_of
from dither._internal.kinds.query.aggregations import with_tables
from dither._internal.kinds.query.book.layout import Book
from dither._internal.kinds.query.book.members import released_member
from dither._internal.kinds.query.book.run import find_values
from dither._internal.kinds.query.book.tables import BookTables
from dither._internal.kinds.query.estimates import MISS, Ends, Estimate
from dither._internal.kinds.query.keys import Selection
from dither._internal.kinds.query.measurements import Measured, measure_section
from dither._internal.kinds.query.released import ReleasedTable
from dither._internal.kinds.query.sections import REPEAT, Section
from dither._internal.kinds.query.within_bands import within_bands

_FAR = 1e18  # for the open end of an interval
_LEANS = "Its interval allows for the noise in the figures that chose its rows."
_LACKS = "It leaves out the rows of groups that were too small to have a figure of their own."


@dataclass
class Results:
    released: dict[str, ReleasedTable] = field(default_factory=dict)
    selections: dict[str, Selection | None] = field(default_factory=dict)  # of the sections outside books
    books: list[BookTables] = field(default_factory=list)


def measure_all(
    sections: Sequence[Section],
    books: Sequence[Book],
    data: PrivateData,
    meter: Meter,
    min_audience: int | None,
    progress: Progress,
) -> Results:
    progress("Grouping rows", 0)
    groups = {
        section.table: _grouped(data, section, {})
        for section in sections
        if not section.waits_for and (regime.needs_probe(section) or not section.joint)
    }
    settled = regime.settle(meter, sections, books, [groups.get(section.table) for section in sections])
    shapes = {section.table: shape for section, shape in zip(sections, settled, strict=True)}
    sections = [replace(section, spread=shapes[section.table].spread) for section in sections]

    def grouped_for(section: Section) -> Grouped:
        return groups.pop(section.table, None) or _grouped(data, section, {})

    results = Results()
    runs = find_values(books, sections, data, meter, max((shape.units or 0 for shape in settled), default=0))
    kept = {member.section.table for run in runs for member in run.book.members}
    sections = [each if each.table in kept else replace(each, joint=frozenset()) for each in sections]
    schedule = Schedule(meter, sum(each.whole_weight for each in sections) + sum(run.weight for run in runs))
    for run in runs:
        progress("Measuring", len(results.released) / (len(sections) + 1))
        results.books.append(tables := run.measure(data, schedule))
        for member in run.book.members:
            released = released_member(member, tables, grouped_for, schedule)
            results.released[member.section.table] = within_bands(
                data.spec, member.section.aggregations, released
            )
    for section in [each for each in sections if not each.joint]:
        progress("Measuring", (len(results.released) + 1) / (len(sections) + 1))
        earlier, shape = {name: results.released[name] for name in section.waits_for}, shapes[section.table]
        if section.waits_for:
            grouped = _grouped(data, section, {name: each.table() for name, each in earlier.items()})
            shape = regime.shape_of(meter, section, grouped, regime.probe_amount(meter, sections))
            planned, section = section, replace(section, spread=shape.spread)
            schedule.drop(planned.whole_weight - section.whole_weight)
        else:
            grouped = grouped_for(section)
        finding = sum(each.finds_keys and each.table not in results.released for each in sections)
        measured = measure_section(
            section, grouped, schedule, meter.left.delta / max(1, finding), shape.units
        )
        if section.repeats:
            measured = _allowing_for_noise(section, measured, data, earlier, schedule, shape.units)
        if any(earlier[name].missing for name in section.lacks):
            measured = replace(measured, estimates={a: _lacking(a, e) for a, e in measured.estimates.items()})
        released = within_bands(data.spec, section.aggregations, ReleasedTable.of(section, measured))
        results.released[section.table] = released.with_audience(min_audience)
        results.selections[section.table] = measured.selection
    return results


def _grouped(data: PrivateData, section: Section, tables: Mapping[str, Table]) -> Grouped:
    keys = [key.sql for key in section.keys]
    return data.grouped(with_tables(section.rows.sql, tables), keys, section.private, asks_of(section.needs))


def _allowing_for_noise(
    section: Section,
    measured: Measured,
    data: PrivateData,
    earlier: Mapping[str, ReleasedTable],
    schedule: Schedule,
    units: float | None,
) -> Measured:
    """Rows were chosen by noisy figures and not the true ones. Measuring again at their ends shows what that may do.

    The third repeat moves figures in turn up and down, as for the two edges of a band. It stands for its opposite too.
    """
    weight, meter = REPEAT * section.total_weight, schedule.meter
    if measured.keys is not None and not len(measured.keys):
        schedule.drop(weight * section.repeats)
        return measured
    again = replace(
        section, private=0, public_keys=measured.keys, catch_alls=(), profiled_keys=None, top=None
    )
    shifts: dict[Aggregate, list[Floats]] = {aggregate: [] for aggregate in measured.estimates}
    figures = [Figure(name, column) for name, table in sorted(earlier.items()) for column in table.estimates]
    figures = [each for each in figures if {each, Figure(each.table, "")} & section.leans_on]
    for turn in range(section.repeats):
        ends = {figure: turn if turn < 2 else i % 2 for i, figure in enumerate(figures)}
        tables = {name: _at_ends(name, table, ends) for name, table in earlier.items()}
        share = schedule.step_budget(weight).left / meter.share(1)
        own = Schedule(meter, again.total_weight / float(share))
        found = measure_section(again, _grouped(data, again, tables), own, meter.left.delta, units)
        for aggregate, estimate in measured.estimates.items():
            shift = np.nan_to_num(found.estimates[aggregate].values - estimate.values, nan=0)
            shifts[aggregate] += [shift] if turn < 2 else [shift, -shift]
    return replace(
        measured, estimates={a: _widened(a, e, np.array(shifts[a])) for a, e in measured.estimates.items()}
    )


def _at_ends(name: str, table: ReleasedTable, ends: Mapping[Figure, int]) -> Table:
    values = {
        figure.column: np.clip(table.estimates[figure.column].interval(MISS)[end], -_FAR, _FAR)
        for figure, end in ends.items()
        if figure.table == name
    }
    return table.table(values)


def _widened(aggregate: Aggregate, estimate: Estimate, shifts: Floats) -> Estimate:
    down, up = np.minimum(shifts.min(axis=0), 0), np.maximum(shifts.max(axis=0), 0)

    def interval(miss: float) -> Ends:
        (low, high), values = estimate.interval(miss), estimate.values
        known = np.isfinite(values)
        low, high = (
            np.where(known, values + sign * np.hypot(end - values, shift), end)
            for sign, end, shift in ((-1, low, down), (1, high, up))
        )
        return low, high

    return replace(estimate, interval=interval, note=f"{estimate.note} {_LEANS}".strip()).within(
        *aggregate.possible
    )


def _lacking(aggregate: Aggregate, estimate: Estimate) -> Estimate:
    """More rows can only raise a count. A sum moves away from zero, and anything else either way."""

    def interval(miss: float) -> Ends:
        (low, high), far = estimate.interval(miss), np.full(estimate.values.size, np.inf)
        if aggregate.is_count:
            return low, far
        if aggregate.function == "sum":
            return np.where(estimate.values >= 0, low, -far), np.where(estimate.values >= 0, far, high)
        return -far, far

    return replace(estimate, interval=interval, note=f"{estimate.note} {_LACKS}".strip()).within(
        *aggregate.possible
    )
