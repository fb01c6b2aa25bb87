"""Whole numbers that agree exactly. All of this is post-processing.

The margins that tables share are rounded first, from the grand total down. Each table is then rounded to the margins
that it has. With one or two of those, that can always be done within the limits. With more it nearly always can, and
otherwise a few rows are added to the whole book.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.kinds.query.book.agreement import Cells
from dither._internal.kinds.query.book.basis import Axes, closure, spread_over, summed

_SCALINGS = 30
_FURTHER, _MISSED = (
    3.0,
    1000.0,
)  # the costs of each step beyond the nearest two numbers, and away from a margin
_MOST_SEARCHED = 20_000  # cells of a table for which whole numbers are searched
_NODES = 20


def rounded(
    tables: Mapping[Axes, Floats], known: Mapping[Axes, Cells], is_positive: bool
) -> dict[Axes, Floats]:
    """`tables` must nearly agree, and have every margin among them. So does the result, exactly."""
    fixed: dict[Axes, Floats] = {}
    for axes in _shared(list(tables)):
        margins = {face: fixed[face] for face in _largest([face for face in fixed if set(face) < set(axes)])}
        target = _scaled(tables[axes], axes, margins, known[axes], is_positive)
        whole = _nearest(target, axes, margins, known[axes]) if margins else np.rint(target)
        fixed[axes] = _with_margins(whole, axes, margins)
        if is_positive:
            _lift(fixed, axes, tables)
    return {
        axes: next(summed(values, table, axes) for table, values in fixed.items() if set(axes) <= set(table))
        for axes in tables
    }


def _largest(tables: Sequence[Axes]) -> list[Axes]:
    return [table for table in tables if not any(set(table) < set(other) for other in tables)]


def _shared(tables: Sequence[Axes]) -> list[Axes]:
    """The largest tables and all that they have in common, the smallest first."""
    found = {(), *_largest(tables)}
    while new := {tuple(a for a in one if a in other) for one, other in combinations(found, 2)} - found:
        found |= new
    return [axes for axes in closure(found) if axes in found]


def _scaled(
    values: Floats, axes: Axes, margins: Mapping[Axes, Floats], known: Cells, is_positive: bool
) -> Floats:
    """Moved most of the way to its margins, so that rounding has little left to do."""
    room = np.where(known.most > known.least, 1e-6, 0.0)
    for _ in range(_SCALINGS if len(margins) > 1 else 2):
        for face, margin in margins.items():
            base = values + room if is_positive else room
            gaps = (margin - summed(values, axes, face)) / np.maximum(summed(base, axes, face), 1e-300)
            values = np.clip(values + base * spread_over(gaps, face, axes), known.least, known.most)
    return values


def _nearest(target: Floats, axes: Axes, margins: Mapping[Axes, Floats], known: Cells) -> Floats:
    """Whole numbers within the limits that have these margins, or come as near to them as could be found."""
    if np.abs(target - np.rint(target)).max() < 1e-3:
        whole = np.rint(target)
        if all((summed(whole, axes, face) == margin).all() for face, margin in margins.items()):
            return whole
    from scipy import optimize, sparse

    floor = np.floor(target)
    cells = np.flatnonzero(known.most > known.least)
    groups, gaps = [], []
    for face, margin in margins.items():
        numbers = np.broadcast_to(
            spread_over(np.arange(margin.size * 1.0).reshape(margin.shape), face, axes), floor.shape
        )
        places = numbers.ravel()[cells].astype(np.intp), np.arange(cells.size)
        groups.append(sparse.csr_array((np.ones(cells.size), places), shape=(margin.size, cells.size)))
        gaps.append((margin - summed(floor, axes, face)).ravel())
    sums, gap = sparse.vstack(groups), np.concatenate(gaps)
    low, part, above, below = (
        a.ravel()[cells] for a in (floor, target - floor, known.most - floor, floor - known.least)
    )
    slack = sparse.eye_array(gap.size)
    # The unknowns: a cell's step up to the next number, its further steps up, its steps down, and each margin's misses.
    costs = np.concatenate([1 - 2 * part, _FURTHER - part, _FURTHER + part, np.full(2 * gap.size, _MISSED)])
    most = np.concatenate(
        [np.minimum(above, 1), np.maximum(above - 1, 0), below, np.full(2 * gap.size, np.inf)]
    )
    result = optimize.milp(
        costs,
        constraints=optimize.LinearConstraint(sparse.hstack([sums, sums, -sums, slack, -slack]), gap, gap),
        bounds=optimize.Bounds(0, most),
        # With two margins the problem is a flow, whose best solution is whole by itself.
        integrality=int(len(margins) > 2 and cells.size <= _MOST_SEARCHED),
        options={"node_limit": _NODES, "mip_rel_gap": 0.5},
    )
    if result.x is None:
        return np.rint(target)
    up, further, down = np.rint(result.x[: 3 * cells.size]).reshape(3, -1)
    floor.ravel()[cells] = low + up + further - down
    return floor


def _with_margins(whole: Floats, axes: Axes, margins: Mapping[Axes, Floats]) -> Floats:
    """What a margin still lacks goes into the fullest slice. As the margins agree, that spoils none before it."""
    whole = np.array(whole)
    fullest = [int(np.argmax(summed(np.abs(whole), axes, (axis,)))) for axis in axes]
    for face, margin in margins.items():
        into = tuple(
            slice(None) if axis in face else place for axis, place in zip(axes, fullest, strict=True)
        )
        whole[into] += margin - summed(whole, axes, face)
    return whole


def _lift(fixed: Mapping[Axes, Floats], axes: Axes, tables: Mapping[Axes, Floats]) -> None:
    """Fill each negative cell of one table with rows, which are added to every table so that they still agree."""
    for cell in np.argwhere(fixed[axes] < 0):
        row = {table[0]: int(np.argmax(values)) for table, values in tables.items() if len(table) == 1}
        row |= dict(zip(axes, map(int, cell), strict=True))
        count = -fixed[axes][tuple(cell)]
        for table, values in fixed.items():
            values[tuple(row[axis] for axis in table)] += count
