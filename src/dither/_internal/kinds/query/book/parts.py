"""Aggregates that a book reads off a table with one more variable, so that they agree with its other tables."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from dither._internal.core.sql.names import columns_of
from dither._internal.kinds.query.aggregates import Aggregate, needs_of
from dither._internal.kinds.query.book.layout import MAX_KEYS, Book, Member, Part, Variable, sorted_values
from dither._internal.kinds.query.meaning import text_of
from dither._internal.kinds.query.splits import Split


def with_parts(book: Book, flags: Collection[int]) -> Book:
    """`flags` are the variables that have been found to be 0 or 1. Variables are added."""
    variables, members = list(book.variables), []
    for member in book.members:
        parts = {}
        for column, split in _splits(member, book):
            texts = [text_of(variable.node) for variable in variables]
            axis = texts.index(text) if (text := text_of(split.node)) in texts else len(variables)
            # A key that is still to be found may lose a rare value to its last cell.
            if axis < len(book.variables) and book.variables[axis].finder and axis not in flags:
                continue
            if _is_worthwhile(book, member, split, axis in flags):
                if axis == len(variables):
                    values = [False, True] if split.key.facts.type == "boolean" else [0, 1]
                    variables.append(
                        Variable(split.node, text, split.key, sorted_values(values, split.key), None)
                    )
                parts[column] = Part(axis, split.base, split.is_of_values)
        members.append(_without(member, parts, book))
    return replace(book, variables=variables, members=members)


def _splits(member: Member, book: Book) -> Iterator[tuple[str, Split]]:
    """Over the book's rows."""
    for made in member.section.aggregations:
        change = made.renaming(book.host.aggregations[0])
        for column, split in made.splits.items():
            key = replace(split.key, sql=change(split.key.sql))
            yield column, replace(split, key=key, base=split.base.with_sql(change))


def _is_worthwhile(book: Book, member: Member, split: Split, is_found_flag: bool) -> bool:
    """Where units have many rows, a few of those are better measured by themselves, unless other tables show them."""
    facts = split.key.facts
    is_flag = facts.type == "boolean" or facts.bounds == (0, 1)
    is_tied = columns_of(split.node) <= columns_of(*(variable.node for variable in book.variables))
    is_count = split.base == Aggregate("count", book.size[1])
    is_measured = is_count or any(split.base in each.aggregates.values() for each in book.members)
    return (
        (is_flag or is_found_flag)
        and is_measured
        and (is_tied or (is_count and book.host.rows.single))
        and len(member.table) < MAX_KEYS
    )


def _without(member: Member, parts: dict[str, Part], book: Book) -> Member:
    """It no longer needs what only these parts did."""
    others = [aggregate for column, aggregate in member.aggregates.items() if column not in parts]
    means = [replace(aggregate, function="avg") for aggregate in others if aggregate.function == "sum"]
    needed = {book.size, *needs_of(others), *needs_of(means)}
    return replace(
        member, parts=parts, needs={own: need for own, need in member.needs.items() if need in needed}
    )
