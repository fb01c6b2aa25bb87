"""Variables that follow from others, as a year does from a month. The SQL alone shows this.

A table that has a month then has its year too, at no cost, and so must agree with the tables of years.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import duckdb
import numpy as np
from sqlglot import exp

from dither._internal.core.sql.context import Context
from dither._internal.core.sql.syntax import Node
from dither._internal.errors import InputError
from dither._internal.files import notepad
from dither._internal.kinds.query.bands import only_column, possible_pairs, steps_of
from dither._internal.kinds.query.book.basis import Axes
from dither._internal.kinds.query.book.layout import MAX_CELLS, MAX_KEYS, Book
from dither._internal.kinds.query.book.variables import Domain
from dither._internal.kinds.query.meaning import text_of
from dither._internal.kinds.query.stored.cells import KeyCells, Mask
from dither._internal.spec import ProjectSpec

_MOST_COMPARED = 8  # variables of one column


@dataclass(frozen=True)
class Link:
    sources: Axes
    axis: int  # the variable that follows from them
    allowed: Mask  # by the sources' cells, and then by its own
    is_settled: bool  # each named cell of the sources allows just one

    @property
    def axes(self) -> Axes:
        return tuple(sorted((*self.sources, self.axis)))

    @property
    def mask(self) -> Mask:
        """By `axes`."""
        return np.moveaxis(self.allowed, -1, self.axes.index(self.axis))


def links_of(spec: ProjectSpec, book: Book, domains: Sequence[Domain]) -> list[Link]:
    written = [link for axis in range(len(domains)) if (link := _as_written(spec, book, domains, axis))]
    done = {link.axes for link in written}
    return [*written, *(link for link in _on_grid(spec, book, domains) if link.axes not in done)]


def extended(table: Axes, links: Sequence[Link], sizes: Sequence[int]) -> Axes:
    """With the variables that follow from its own, as far as there is room."""
    axes = set(table)
    for link in [*links] * 2:
        fits = len(axes) < MAX_KEYS + 2 and math.prod(sizes[axis] for axis in {*axes, link.axis}) <= MAX_CELLS
        if link.is_settled and axes >= set(link.sources) and fits:
            axes.add(link.axis)
    return tuple(sorted(axes))


def _as_written(spec: ProjectSpec, book: Book, domains: Sequence[Domain], axis: int) -> Link | None:
    """If its expression is made of other variables."""
    node, others = book.variables[axis].node, {text_of(each.node): i for i, each in enumerate(book.variables)}

    def source(part: Node) -> int | None:
        return (
            others.get(text_of(part))
            if isinstance(part, exp.Condition) and text_of(part) != text_of(node)
            else None
        )

    parts = list(node.walk(prune=lambda part: source(part) is not None))
    if any(isinstance(part, exp.Column) and source(part) is None for part in parts):
        return None
    sources = tuple(sorted({found for part in parts if (found := source(part)) is not None}))
    shape = [len(domains[each]) for each in sources]
    if not sources or math.prod(shape) * len(domains[axis]) > MAX_CELLS:
        return None
    codes = np.unravel_index(np.arange(math.prod(shape)), shape)
    keys = [domains[each].stored(book.variables[each], own) for each, own in zip(sources, codes, strict=True)]
    with notepad() as connection, suppress(InputError, duckdb.Error):  # a link is only a help
        values, guessed, _ = KeyCells(Context(spec, connection), keys, codes[0].size).evaluated(
            node, condition=book.variables[axis].key.facts.type == "boolean"
        )
        places = domains[axis].places()
        cells = np.array([places.get(value, len(domains[axis]) - 1) for value in values.columns[0].tolist()])
        allowed = (cells[:, None] == np.arange(len(domains[axis]))) | guessed[:, None]
        return Link(sources, axis, allowed.reshape(*shape, -1), is_settled=True)
    return None


def _on_grid(spec: ProjectSpec, book: Book, domains: Sequence[Domain]) -> Iterator[Link]:
    """Between two variables that read the same column."""
    types = {
        name: kind
        for m in book.members
        for each in m.section.aggregations
        for name, kind in each.meaning.types.items()
    }
    read = [only_column(variable.node) for variable in book.variables]
    for column in dict.fromkeys(filter(None, read)):
        axes = [axis for axis, own in enumerate(read) if own == column][:_MOST_COMPARED]
        if len(axes) > 1 and types[column] != "number":
            found = steps_of(spec, types[column], [book.variables[axis].node for axis in axes])
            steps = sorted(
                ((a, s) for a, s in zip(axes, found, strict=True) if s), key=lambda p: -len(domains[p[0]])
            )
            for (fine, ours), (coarse, theirs) in combinations(steps, 2):
                if len(domains[fine]) * len(domains[coarse]) <= MAX_CELLS:
                    yield from _link(fine, coarse, possible_pairs(ours, theirs), domains)


def _link(fine: int, coarse: int, pairs: set[tuple[Any, Any]], domains: Sequence[Domain]) -> Iterator[Link]:
    ours, theirs = domains[fine].places(), domains[coarse].places()
    if theirs.keys() <= {value for _, value in pairs}:
        allowed = np.zeros((len(domains[fine]), len(domains[coarse])), bool)
        for one, other in (pair for pair in pairs if pair[0] in ours):
            allowed[ours[one], theirs.get(other, -1)] = True
        is_settled = bool(allowed.sum(axis=1).max() == 1)
        allowed[~allowed.any(axis=1)] = True
        yield Link((fine,), coarse, allowed, is_settled)
