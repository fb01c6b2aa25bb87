"""How one count or sum's budget is shared between a book's tables, for the least total squared error.

It follows from the tables' sizes and priorities, which are public by now.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from dither._internal.core.mechanisms import Norm
from dither._internal.kinds.query.aggregates import Need
from dither._internal.kinds.query.book.basis import Axes, subsets
from dither._internal.kinds.query.book.layout import MAX_CELLS, MAX_KEYS, Book
from dither._internal.kinds.query.book.parts import with_parts

USUAL_SIZE = 10  # of a variable whose values are still to be found
_TOTAL = 0.1  # the least share for the grand total, where every cell's tail is judged from it


@dataclass(frozen=True)
class Design:
    sizes: Sequence[int]
    norm: Norm
    shares: Mapping[Axes, float]  # of the budget, for each table that is measured
    of_residuals: bool  # whether only the residual of each is
    weight: float = 1  # among other measurements: with this, its cells get on average the noise that those do

    def cells(self, table: Axes) -> int:
        return math.prod(self.sizes[axis] for axis in table)

    def deviation(self, table: Axes) -> float:
        """Of the noise in each cell, beside that of one table with the whole budget."""
        return math.sqrt(
            sum(
                _kept(axes, self.sizes) / self._precision(axes) * (self.cells(axes) / self.cells(table)) ** 2
                for axes in subsets(table)
                if _kept(axes, self.sizes)
            )
        )

    def _precision(self, axes: Axes) -> float:
        if self.of_residuals:
            return self.shares[axes] / _kept(axes, self.sizes)
        return sum(
            float(share ** (2 / self.norm)) * self.cells(axes) / self.cells(table)
            for table, share in self.shares.items()
            if set(axes) <= set(table)
        )


def expected_sizes(book: Book) -> list[int]:
    """Before any value has been found."""
    return [
        len(each.listed) + 1
        if not each.finder
        else len(each.finder.profiled_keys[0]) + 1
        if each.finder.profiled_keys
        else USUAL_SIZE
        for each in book.variables
    ]


def expected_weight(book: Book, norm: Norm) -> float:
    """Of all its joint measurements."""
    book = with_parts(book, ())
    return sum(design_for(book, need, expected_sizes(book), norm).weight for need in book.needs)


def design_for(book: Book, need: Need, sizes: Sequence[int], norm: Norm) -> Design:
    # By itself, a table would get a budget in proportion to its demand. These weights on errors have the same effect.
    weights, apart = defaultdict[Axes, float](float), 0.0
    for demand in (each for each in book.demands if each.need == need):
        shown = math.prod(count / sizes[axis] for axis, count in demand.shown.items())
        weights[demand.table] += shown * demand.weight ** (1 + 2 / norm)
        apart += shown * demand.weight * math.prod(sizes[axis] for axis in demand.table)
    of_residuals = book.host.rows.single and norm == 2
    shares = _for_residuals(weights, sizes) if of_residuals else _for_tables(weights, sizes, norm)
    if book.host.searches(need):
        shares[()] = max(shares.get((), 0), _TOTAL * sum(shares.values()))
    total = sum(shares.values())
    design = Design(sizes, norm, {axes: share / total for axes, share in shares.items()}, of_residuals)
    error = sum(
        weight * design.cells(table) * design.deviation(table) ** 2 for table, weight in weights.items()
    )
    return Design(sizes, norm, design.shares, of_residuals, (error / apart) ** (norm / 2))


def _kept(axes: Axes, sizes: Sequence[int]) -> float:
    """The share of one row's squared length that is in the residual."""
    return math.prod(1 - 1 / sizes[axis] for axis in axes)


def _for_residuals(weights: Mapping[Axes, float], sizes: Sequence[int]) -> dict[Axes, float]:
    """The optimum of ResidualPlanner: the root of what a residual's noise costs the tables, times its sensitivity."""
    costs = defaultdict[Axes, float](float)
    for table, weight in weights.items():
        for axes in subsets(table):
            costs[axes] += weight * math.prod(sizes[a] if a in axes else 1 / sizes[a] for a in table)
    return {axes: _kept(axes, sizes) * math.sqrt(cost) for axes, cost in costs.items() if _kept(axes, sizes)}


def _for_tables(weights: Mapping[Axes, float], sizes: Sequence[int], norm: Norm) -> dict[Axes, float]:
    """Tables are measured as they are. Two are merged into one while reading both from that gives less error."""

    def cells(table: Axes) -> int:
        return math.prod(sizes[axis] for axis in table)

    def share(table: Axes, weight: float) -> float:
        return float((weight * cells(table)) ** (1 / (1 + 2 / norm)))

    clusters = dict(weights)
    while True:
        gain, best = 0.0, None
        for one, other in combinations(clusters, 2):
            union = tuple(sorted({*one, *other}))
            merged = {one, other, union} & clusters.keys()
            saved = sum(share(each, clusters[each]) for each in merged)
            saved -= share(union, sum(clusters[each] for each in merged))
            if saved > gain and (union in merged or (cells(union) <= MAX_CELLS and len(union) <= MAX_KEYS)):
                gain, best = saved, (union, merged)
        if best is None:
            return {table: share(table, weight) for table, weight in clusters.items()}
        clusters[best[0]] = sum([clusters.pop(each) for each in sorted(best[1])])
