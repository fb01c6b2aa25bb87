"""Rounding to whole numbers while sums stay exact. All of this is post-processing.

Ties are broken at random, so that no area or category gains from its place in the order.
"""

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.kinds.hierarchy.tree import Families

Counts = NDArray[np.int64]

_SOLVED = 40_000  # the most cells that are handed to the solver
_TIES = 1e-6


def apportion(values: Floats, families: Families, sums: Counts, generator: np.random.Generator) -> Counts:
    """Each family's sum in proportion to these non-negative values, by largest remainders."""
    weights = values + 1e-12
    shares = weights * (sums / families.sums(weights))[families.parent]
    counts: Counts = np.floor(shares).astype(np.int64)
    order = np.lexsort((counts - shares + _TIES * generator.random(counts.size), families.parent))
    rank = np.arange(counts.size) - families.starts[families.parent]
    counts[order] += rank < (sums - families.sums(counts))[families.parent]
    return counts


def round_tables(
    tables: Floats, families: Families, totals: Counts, above: Counts | None, generator: np.random.Generator
) -> Counts:
    """Counts near `tables`, by area and cell, that have these totals and add up to the parents' counts."""
    if above is None:
        return apportion(tables[0], Families(np.zeros(tables.size, np.intp)), totals, generator)[None]
    solved = None
    if 0 < np.count_nonzero(tables) <= _SOLVED:
        solved = by_solver(tables, families, totals, above, generator)
    return by_halving(tables, families, totals, above, generator) if solved is None else solved


def by_solver(
    tables: Floats, families: Families, totals: Counts, above: Counts, generator: np.random.Generator
) -> Counts | None:
    """The choice of cells to round up that moves them least, or None if no choice meets the sums.

    This is a transportation problem, so the vertex that HiGHS's simplex method ends at is whole.
    """
    from scipy.optimize import linprog
    from scipy.sparse import coo_array

    counts = np.floor(tables).astype(np.int64)
    area, cell = np.nonzero(tables)
    short = np.concatenate([totals - counts.sum(axis=1), (above - families.sums(counts)).ravel()])
    equations = np.concatenate([area, totals.size + families.parent[area] * above.shape[1] + cell])
    matrix = coo_array(
        (np.ones(equations.size), (equations, np.tile(np.arange(area.size), 2))), (short.size, area.size)
    )
    costs = 1 - 2 * (tables - counts)[area, cell] + _TIES * generator.random(area.size)
    result = linprog(costs, A_eq=matrix, b_eq=short, bounds=(0, 1), method="highs-ds")
    if not result.success:
        return None
    counts[area, cell] += np.rint(result.x).astype(np.int64)
    return counts


def by_halving(
    tables: Floats, families: Families, totals: Counts, above: Counts, generator: np.random.Generator
) -> Counts:
    """Deal each parent's counts between the two halves of its children, and so on down to single children.

    This is quick at any size, and meets the sums whatever `tables` holds.
    """
    running = np.zeros((len(tables) + 1, tables.shape[1]))
    np.cumsum(tables, axis=0, out=running[1:])
    running_total = np.append(0, np.cumsum(totals))
    counts = np.zeros(tables.shape, np.int64)  # a run of siblings keeps its counts in its first row
    counts[families.starts] = above
    start, end = families.starts, np.append(families.starts[1:], len(tables))
    while (several := end - start > 1).any():
        start, end = start[several], end[several]
        middle, both = (start + end) // 2, counts[start]
        share = (running[middle] - running[start] + 1e-12) / (running[end] - running[start] + 2e-12)
        target = both * share + _TIES * (generator.random(both.shape) - 0.5)
        counts[start] = _nearest(target, both, running_total[middle] - running_total[start])
        counts[middle] = both - counts[start]
        start, end = np.append(start, middle), np.append(middle, end)
    return counts


def _nearest(target: Floats, most: Counts, sums: Counts) -> Counts:
    """In each row, whole numbers near the target that lie from 0 to `most` and have that row's sum."""
    counts: Counts = np.clip(np.rint(target).astype(np.int64), 0, most)
    while (rows := np.flatnonzero(counts.sum(axis=1) != sums)).size:
        now = counts[rows]
        short = (sums[rows] - now.sum(axis=1))[:, None]
        way = np.sign(short)
        room = np.where(way > 0, most[rows] - now, now)
        rank = np.argsort(np.argsort(np.where(room > 0, way * (now - target[rows]), np.inf)))
        each = np.maximum(np.abs(short) // np.count_nonzero(room, axis=1, keepdims=True), 1)
        counts[rows] += way * np.minimum(room, each) * (rank < np.abs(short))
    return counts
