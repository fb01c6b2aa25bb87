"""What the label says of a book."""

from collections.abc import Sequence

from dither._internal.kinds.query.book.layout import Book
from dither._internal.kinds.query.book.tables import BookTables
from dither._internal.kinds.query.subtotals import OTHER
from dither._internal.spec import rough


def agreement_note(book: Book, statements: int) -> str:
    """`statements` is how many the request has."""
    names = sorted({each.name for member in book.members for each in member.section.statements})
    which = "The tables" if len(names) == statements else _listed(names)
    return f"{which} are measured together, so that their counts and sums add up to the same totals."


def book_notes(tables: BookTables, statements: int) -> list[str]:
    notes, whole = [agreement_note(tables.book, statements)], []
    used = {axis for member in tables.book.members for axis in member.table}
    for axis in sorted(used):
        name, domain = tables.book.variables[axis].name, tables.domains[axis]
        has_last = tables.support.possible((axis,))[-1]
        threshold = domain.selection and domain.selection.threshold
        rare = (
            f"with fewer than about {rough(threshold):,.0f} units"
            if threshold
            else "that the profile did not find"
        )
        if not has_last:
            whole += [name] if domain.selection else []
        elif not domain.selection:
            notes.append(f"An empty {name} stands for rows with no value, or one that is not declared.")
        elif domain.has_missing:
            notes.append(f"An empty {name} stands for rows with no value, and for any values {rare}.")
        elif domain.values.types == ("text",):
            notes.append(f"Values of {name} {rare} are counted together as {OTHER}.")
        else:
            notes.append(f"Values of {name} {rare} are counted together, under an empty key.")
    if whole:
        notes.append(f"Any values of {_listed(whole)} that are not shown have too few rows to be seen.")
    if any(len(member.axes) > 1 for member in tables.book.members):
        notes.append("Combinations of keys appear whether or not they have rows.")
    return notes


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
