"""Measuring books: first the values of all their variables, and then each count and sum.

Privacy. Every step is paid for through the meter. Which tables stay in a book, and how its budget is shared, follow
from the values that were found and from noisy numbers of units.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dither._internal.core.mechanisms import Meter, Norm, Schedule
from dither._internal.core.ownership import PrivateData
from dither._internal.kinds.query.aggregates import Need, asks_of
from dither._internal.kinds.query.book.design import Design, design_for, expected_weight
from dither._internal.kinds.query.book.joint import JointMeasurer
from dither._internal.kinds.query.book.layout import MAX_CELLS, Book, Member
from dither._internal.kinds.query.book.links import links_of
from dither._internal.kinds.query.book.parts import with_parts
from dither._internal.kinds.query.book.tables import BookTables
from dither._internal.kinds.query.book.variables import Domain, found_domain
from dither._internal.kinds.query.sections import Section

_SPARSE = (
    0.5  # deviations of noise; a table whose cells average fewer units than this has its keys found by itself
)


@dataclass(frozen=True)
class BookRun:
    """A book whose values are known."""

    book: Book
    domains: Sequence[Domain]
    units: float | None
    norm: Norm

    @cached_property
    def designs(self) -> dict[Need, Design]:
        sizes = [len(domain) for domain in self.domains]
        return {need: design_for(self.book, need, sizes, self.norm) for need in self.book.needs}

    @property
    def weight(self) -> float:
        return sum(design.weight for design in self.designs.values())

    def measure(self, data: PrivateData, schedule: Schedule) -> BookTables:
        book = self.book
        keys = [variable.key.sql for variable in book.variables]
        grouped = data.grouped(book.host.aggregations[0].plain_rows, keys, 0, asks_of(book.needs))
        measurer = JointMeasurer(book.host, grouped, [domain.values for domain in self.domains], self.units)
        summed = {
            a.argument for each in book.members for a in each.aggregates.values() if a.function == "sum"
        }
        for need, design in self.designs.items():
            shown = book.tables_of(need)
            measurer.measure(need, design, shown, need[1] in summed, schedule.step_budget(design.weight))
        return BookTables(book, self.domains, links_of(data.spec, book, self.domains), measurer)


def find_values(
    books: Sequence[Book], sections: Sequence[Section], data: PrivateData, meter: Meter, units: float
) -> list[BookRun]:
    """`sections` are all the request's, with their spreads. Tables that turn out too sparse leave their books."""
    books = [_with_spreads(book, {section.table: section for section in sections}) for book in books]
    finders = [finder for book in books for finder in book.finders]
    weights = [each.whole_weight for each in (*sections, *finders)]
    schedule = Schedule(meter, sum(weights) + sum(expected_weight(book, meter.norm) for book in books))
    # Some delta is kept for the sections that find their own keys, and for those that may come to.
    finding = len(finders) + sum(section.finds_keys for section in sections) + bool(finders)
    runs = []
    for book in books:
        domains = []
        for variable in book.variables:
            if finder := variable.finder:
                grouped = data.grouped(finder.rows.sql, [variable.key.sql], 1, [])
                domains.append(found_domain(variable, finder, grouped, schedule, meter.left.delta / finding))
                finding -= 1
            else:
                domains.append(Domain(variable.listed))
        seen = [float(each.selection.coverage.values.sum()) for each in domains if each.selection]
        own = max(sum(seen) / len(seen), 1) if seen else units if len(books) == 1 else 0
        most = min(MAX_CELLS, own * book.host.spread / (_SPARSE * meter.multiplier(schedule.peek(1))))
        if members := [each for each in book.members if _fits(each, domains, most)]:
            whole = with_parts(
                replace(book, members=members), [i for i, d in enumerate(domains) if d.is_flag]
            )
            domains += [Domain(variable.listed) for variable in whole.variables[len(domains) :]]
            runs.append(BookRun(whole, domains, own or None, meter.norm))
    return runs


def _with_spreads(book: Book, sections: dict[str, Section]) -> Book:
    members = [replace(member, section=sections[member.section.table]) for member in book.members]
    spreads = sorted(member.section.spread for member in members if member.axes)
    variables = []
    for axis, variable in enumerate(book.variables):
        own = min(member.section.spread for member in members if axis in member.axes.values())
        variables.append(replace(variable, finder=variable.finder and replace(variable.finder, spread=own)))
    return Book(replace(book.host, spread=spreads[len(spreads) // 2]), variables, members, book.size)


def _fits(member: Member, domains: Sequence[Domain], most: float) -> bool:
    """A table of several keys has a cell for every combination. If those are mostly empty, it would be mostly noise."""
    sizes = [len(domains[axis]) for axis in member.table]
    is_found = any(domains[axis].selection for axis in member.table)

    return math.prod(sizes) <= (most if is_found and sum(size > 2 for size in sizes) > 1 else MAX_CELLS)
