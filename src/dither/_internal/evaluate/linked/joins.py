"""Following foreign keys in the real tables and in the copy, and the keys that lead nowhere."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.evaluate.column_values import Marks, holders, in_type, shown
from dither._internal.evaluate.findings import NOT_FIT, Finding, beyond_chance, graded, in_words, of_rows
from dither._internal.evaluate.reading import Side, distinct, joint_codes
from dither._internal.evaluate.shared_cells import Pair
from dither._internal.files import Column
from dither._internal.spec import Reference

NOT_FOUND, EMPTY = -1, -2
_UNUSED, _MOSTLY_UNUSED = 0.02, 0.15  # shares of the rows, beyond what a fresh sample would have


@dataclass(frozen=True)
class LinkedTable:
    """One table, with all its rows. A public table is its own copy."""

    name: str
    sides: tuple[Side, Side]  # the real table and the copy
    columns: Mapping[str, Pair]  # that both have
    scored: Sequence[Pair]  # without keys, ids, free text and lost columns
    order: Pair | None = None

    def has(self, names: Sequence[str]) -> bool:
        return all(name in self.sides[1].types for name in names)


@dataclass(frozen=True)
class Join:
    reference: Reference
    target: LinkedTable
    rows: tuple[Indices, Indices]  # on each side, as `find_rows` gives them


def shared_codes(columns: Sequence[Column]) -> list[Indices]:
    """Codes that are equal where the cells are. Columns of different types are compared as text."""
    if len({column.dtype for column in columns}) > 1:
        columns = [in_type(column, "text") for column in columns]
    return np.split(distinct(*columns)[1], np.cumsum([column.size for column in columns[:-1]]))


def find_rows(child: Side, columns: Sequence[str], target: Side, key: Sequence[str]) -> Indices:
    """For each row, the target's first row with that key, or NOT_FOUND or EMPTY."""
    parts, empty = [], np.zeros(child.rows, bool)
    for own, other in zip(columns, key, strict=True):
        cells = child.column(own)
        empty |= cells.mask
        parts.append(np.concatenate(shared_codes([cells, target.column(other)])))
    codes = joint_codes(parts)
    known, firsts = np.unique(codes[child.rows :], return_index=True)
    row = np.full(codes.max() + 1, NOT_FOUND)
    row[known] = firsts
    return np.where(empty, EMPTY, row[codes[: child.rows]])


def join(table: LinkedTable, reference: Reference, target: LinkedTable) -> Join:
    real, made = (
        find_rows(child, reference.column, other, reference.key)
        for child, other in zip(table.sides, target.sides, strict=True)
    )
    return Join(reference, target, (real, made))


def join_faults(table: LinkedTable, link: Join) -> Iterator[Finding]:
    """Rows that join nothing, unless the real table has as many."""
    made, columns, target = table.sides[1], list(link.reference.column), link.target.name
    ours, theirs = (rows == NOT_FOUND for rows in link.rows)
    if _is_fault(table, ours, theirs):
        row = int(theirs.argmax())
        example = ", ".join(shown(made.column(name).data[row], made.types[name]) for name in columns)
        message = (
            f"{' + '.join(columns)} joins no row of {target} in {of_rows(int(theirs.sum()), made.rows)}, "
            f"such as {example}.{_in_real(ours)}"
        )
        yield Finding(NOT_FIT, "orphans", columns, float(theirs.mean()), message)
    ours, theirs = (rows == EMPTY for rows in link.rows)
    if not link.reference.optional and _is_fault(table, ours, theirs):
        message = (
            f"{in_words(columns, 'or')}, which should name a row of {target}, is empty in "
            f"{of_rows(int(theirs.sum()), made.rows)}.{_in_real(ours)}"
        )
        yield Finding(NOT_FIT, "broken_key", columns, float(theirs.mean()), message)


def unused_keys(table: LinkedTable, link: Join) -> Iterator[Finding]:
    """Keys of a public table that no real row has. A fresh sample has about as many as one real unit alone holds."""
    (real, made), (ours, theirs), size = table.sides, link.rows, link.target.sides[0].rows
    held = holders(ours[ours >= 0], real.owners[ours >= 0], size)
    unused, columns = (theirs >= 0) & (held[theirs.clip(0)] == 0), list(link.reference.column)
    excess = unused.mean() - 2 * ((ours >= 0) & (held[ours.clip(0)] == 1)).mean()
    if excess >= _UNUSED and beyond_chance(real, made, 0, made.units_among(unused)):
        example = ", ".join(
            shown(made.column(name).data[unused.argmax()], made.types[name]) for name in columns
        )
        message = (
            f"{' + '.join(columns)} names a row of {link.target.name} that no real row does in "
            f"{of_rows(int(unused.sum()), made.rows)}, such as {example}."
        )
        yield Finding(
            graded(excess, _UNUSED, _MOSTLY_UNUSED), "invented_values", columns, float(unused.mean()), message
        )


def _is_fault(table: LinkedTable, ours: Marks, theirs: Marks) -> bool:
    return bool(theirs.any()) and (not ours.any() or more_often(table, ours, theirs))


def more_often(table: LinkedTable, ours: Marks, theirs: Marks) -> bool:
    """Whether the copy has the marked rows well beyond the real table's share of them."""
    real, made = table.sides
    return bool(theirs.mean() > 1.5 * ours.mean()) and beyond_chance(
        real, made, real.units_among(ours), made.units_among(theirs)
    )


def _in_real(marks: Marks) -> str:
    return f" That is so in {of_rows(int(marks.sum()), marks.size)} of the real table." if marks.any() else ""
