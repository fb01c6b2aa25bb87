"""The most time that one unit's rows can add to a request, by which the service paces its answers."""

from collections.abc import Sequence

from dither._internal.kinds.query.aggregates import asks_of, needs_of
from dither._internal.kinds.query.book.layout import Book
from dither._internal.kinds.query.book.parts import with_parts
from dither._internal.kinds.query.plan import workloads
from dither._internal.kinds.query.sections import Section

_REGROUPED_ROW = 1e-6  # seconds, to put one row in one of a book's tables for a look and a measurement


def unit_seconds(sections: Sequence[Section], books: Sequence[Book]) -> float:
    return sum(map(_of_section, sections)) + sum(map(_of_book, books))


def _running(section: Section, sqls: Sequence[str], passes: int) -> float:
    return sum(each.total(sqls, passes) for each in workloads([section]))


def _of_section(section: Section) -> float:
    """With keys, the rows are read once to find the groups, and once more to reduce them."""
    passes = 2 if section.keys else 1
    run = [section.rows.sql, *(key.sql for key in section.keys)] * passes
    return (1 + section.repeats) * _running(
        section, [*run, *(ask.sql for ask in asks_of(section.needs))], passes
    )


def _of_book(book: Book) -> float:
    """Beside what its sections may run alone, it reads its host's rows twice for each search and twice to measure.

    An expression is costed by the statement that wrote it, in that statement's own terms.
    """
    passes = 2 * (len(book.finders) + 1)
    seconds = _running(book.host, [book.host.aggregations[0].plain_rows] * passes, passes)
    for section in (member.section for member in book.members):
        splits = [split for made in section.aggregations for split in made.splits.values()]
        asks = asks_of([*section.needs, *needs_of(split.base for split in splits)])
        keys = [key.sql for key in section.aggregations[0].plain_keys.values()] * 4
        seconds += _running(
            section, [*keys, *[split.key.sql for split in splits] * 2, *(ask.sql for ask in asks)], 2
        )
    most = with_parts(book, range(len(book.variables)))
    tables = len(book.demands) + len(most.demands) + len(most.needs)
    return seconds + sum(each.rows for each in workloads([book.host])) * tables * _REGROUPED_ROW
