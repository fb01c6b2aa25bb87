"""What always holds between a real row and the rows that it joins: columns that agree, and times in order."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Indices
from dither._internal.evaluate.column_values import Marks
from dither._internal.evaluate.findings import NOTE, Finding, graded, of_rows, percent
from dither._internal.evaluate.linked.joins import Join, LinkedTable, more_often
from dither._internal.evaluate.patterns import briefly
from dither._internal.evaluate.sampled_rows import SCREEN, SUPPORT
from dither._internal.evaluate.shared_cells import Pair
from dither._internal.spec import NUMERIC, TEMPORAL

_EXCEPTIONS = 0.001  # of the real rows, which may be errors of entry
_TIME_NAME = re.compile(r"(^|[\W_])(date|day|days|time|week|month|year)($|[\W_])", re.IGNORECASE)
_ALL = slice(None)


@dataclass(frozen=True)
class _Column:
    """A column of the table or of one that it joins, as each of the table's rows sees it."""

    title: str
    pair: Pair
    rows: tuple[Indices, Indices]  # of its own table, or negative for none
    is_order: bool
    screened: Indices  # a few real rows

    def cells(self, side: int, some: Indices | slice = _ALL) -> tuple[NDArray[Any], Marks]:
        """The values, and whether there is one. Numbers and times are given as numbers."""
        rows, pair = self.rows[side][some], self.pair
        codes = pair.exact[side][rows.clip(0)]
        values = pair.values if pair.numbers is None else pair.numbers
        return values[codes.clip(max=pair.values.size - 1)], (rows >= 0) & (codes < pair.values.size)

    @cached_property
    def screen(self) -> tuple[NDArray[Any], Marks]:
        return self.cells(0, self.screened)

    @property
    def sort(self) -> str:
        kind = self.pair.kind
        return "number" if kind in NUMERIC else self.pair.values.dtype.kind if kind in TEMPORAL else kind

    @property
    def is_time(self) -> bool:
        """Such as days from the start of a course, if it is a number."""
        named = self.is_order or bool(_TIME_NAME.search(self.pair.name))
        return self.sort == "M" or (self.sort == "number" and named)


def joined_faults(
    table: LinkedTable, joins: Mapping[str, Sequence[Join]], parents: Mapping[str, Join]
) -> list[Finding]:
    """`joins` and `parents` are by the name of the table that they start from."""
    screened = np.random.default_rng(0).permutation(table.sides[0].rows)[:SCREEN]

    def columns(of: LinkedTable, rows: tuple[Indices, Indices]) -> list[_Column]:
        prefix = "" if of is table else f"{of.name}."
        return [
            _Column(prefix + name, pair, rows, pair is of.order, screened)
            for name, pair in of.columns.items()
            if pair.values.size
        ]

    def followed(rows: tuple[Indices, Indices], link: Join) -> tuple[Indices, Indices]:
        real, made = (
            np.where(own >= 0, on[own.clip(0)], own) for own, on in zip(rows, link.rows, strict=True)
        )
        return real, made

    name = table.name
    rows: tuple[Indices, Indices] = np.arange(table.sides[0].rows), np.arange(table.sides[1].rows)
    near = [columns(table, rows)]
    near += (columns(link.target, link.rows) for link in joins[name] if link is not parents.get(name))
    far: list[list[_Column]] = []  # what holds among these is checked with the parent
    while parent := parents.get(name):
        name, rows = parent.target.name, followed(rows, parent)
        far.append(columns(parent.target, rows))
        far += (
            columns(link.target, followed(rows, link))
            for link in joins[name]
            if link is not parents.get(name)
        )
    found = [
        finding
        for ones, others in (*itertools.combinations(near, 2), *itertools.product(near, far))
        for one, other in itertools.product(ones, others)
        if one.sort == other.sort
        for finding in list(_disagreement(table, one, other)) or _disorder(table, one, other)
    ]
    return [
        each for check in ("disagreement", "order") for each in briefly(f for f in found if f.check == check)
    ]


def _breaks(one: _Column, other: _Column, test: np.ufunc) -> tuple[Marks, Marks] | None:
    """The real rows and the copy's for which the test is true, if next to no real one is."""

    def broken(first: tuple[NDArray[Any], Marks], second: tuple[NDArray[Any], Marks]) -> tuple[Marks, int]:
        filled = first[1] & second[1]
        return filled & test(first[0], second[0]), int(filled.sum())

    marks, filled = broken(one.screen, other.screen)
    if filled < SUPPORT or marks.sum() > 5 * _EXCEPTIONS * filled:
        return None
    ours, filled = broken(one.cells(0), other.cells(0))
    theirs, _ = broken(one.cells(1), other.cells(1))
    return (ours, theirs) if ours.sum() <= _EXCEPTIONS * filled and theirs.any() else None


def _disagreement(table: LinkedTable, one: _Column, other: _Column) -> Iterator[Finding]:
    if not (breaks := _breaks(one, other, np.not_equal)):
        return
    ours, theirs = breaks
    values = one.screen[0][one.screen[1] & other.screen[1]]
    if np.count_nonzero(values != np.roll(values, 1)) < SUPPORT:  # columns of one value agree by chance
        return
    unusual, share = more_often(table, ours, theirs), float(theirs.mean())
    if unusual or not ours.any():
        message = f"{one.title} differs from {other.title} {_where(ours, theirs)}"
        level = graded(share, 0, 0.005) if unusual else NOTE
        yield Finding(level, "disagreement", [one.title, other.title], share, message)


def _disorder(table: LinkedTable, one: _Column, other: _Column) -> Iterator[Finding]:
    if not (one.is_time and other.is_time):
        return
    for word, test in (("before", np.less), ("after", np.greater)):
        if (breaks := _breaks(one, other, test)) and more_often(table, *breaks):
            ours, theirs = breaks
            share = float(theirs.mean())
            message = f"{one.title} is {word} {other.title} {_where(ours, theirs)}"
            yield Finding(graded(share, 0.01, 0.1), "order", [one.title, other.title], share, message)


def _where(ours: Marks, theirs: Marks) -> str:
    usual = f"so in {percent(ours.mean())} of real rows" if ours.any() else "never so in the real data"
    return f"in {of_rows(int(theirs.sum()), theirs.size)}. That is {usual}."
