"""Whole numbers that agree exactly. All of this is post-processing.

The margins that tables share are rounded first, from the grand total down. Each table is then rounded to the margins
that it has. With one or two of those, that can always be done within the limits. With more it nearly always can, and
otherwise a few rows are added to the whole book.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.kinds.query.book.agreement import Cells
from dither._internal.kinds.query.book.basis import Axes, closure, spread_over, summed

_SCALINGS = 30
_FURTHER, _MISSED = (
    3.0,
    1000.0,
)  # the costs of each step beyond the nearest two numbers, and away from a margin
_SOLUTIONS = 30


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
    floor, cells = np.floor(target), np.flatnonzero(known.most > known.least)
    gaps = np.concatenate([(margin - summed(floor, axes, face)).ravel() for face, margin in margins.items()])
    # For each margin and cell: the place in `gaps` of the sum that the cell is in.
    places, start = [], 0
    for face, margin in margins.items():
        numbers = spread_over(start + np.arange(margin.size, dtype=float).reshape(margin.shape), face, axes)
        places.append(np.broadcast_to(numbers, floor.shape).ravel()[cells].astype(np.intp))
        start += margin.size
    parts, above, below = (
        each.ravel()[cells] for each in (target - floor, known.most - floor, floor - known.least)
    )
    floor.flat[cells] += _steps(parts, above, below, np.array(places), gaps)
    return floor


def _steps(parts: Floats, above: Floats, below: Floats, places: Indices, gaps: Floats) -> Floats:
    """By a linear program: whole steps for the cells that close the gaps, and are as near as can be to their `parts`.

    With two margins it is a flow, whose best solution is whole by itself. With more, the steps that are most nearly
    whole are raised, and it is solved again.
    """
    from scipy import optimize, sparse

    columns = np.tile(np.arange(parts.size), len(places))
    sums = sparse.csr_array((np.ones(places.size), (places.ravel(), columns)), shape=(gaps.size, parts.size))
    # The unknowns: a cell's first step up, its further steps up, its steps down, and each gap's misses either way.
    misses, count = sparse.eye_array(gaps.size), 3 * parts.size
    closed = optimize.LinearConstraint(sparse.hstack([sums, sums, -sums, misses, -misses]), gaps, gaps)
    costs = np.concatenate(
        [1 - 2 * parts, _FURTHER - parts, _FURTHER + parts, np.full(2 * gaps.size, _MISSED)]
    )
    most = np.concatenate(
        [np.minimum(above, 1), np.maximum(above - 1, 0), below, np.full(2 * gaps.size, np.inf)]
    )
    least, steps = np.zeros(costs.size), np.zeros(count)
    for _ in range(_SOLUTIONS):
        result = optimize.milp(costs, constraints=closed, bounds=optimize.Bounds(least, most))
        if result.x is None:
            break
        steps = result.x[:count]
        fractions = steps - np.floor(steps + 1e-6)
        if not (broken := np.count_nonzero(fractions > 1e-6)):
            break
        raised = np.argsort(-fractions, kind="stable")[: 1 + broken // 12]
        least[raised] = np.ceil(steps[raised])
    up, further, down = np.rint(steps).reshape(3, -1)
    total: Floats = up + further - down
    return total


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
        row = dict(zip(axes, map(int, cell), strict=True))
        for table in sorted(
            tables, key=len, reverse=True
        ):  # its other values are the commonest that go with those
            alike = tables[table][tuple(row.get(axis, slice(None)) for axis in table)]
            free = [axis for axis in table if axis not in row]
            row |= dict(zip(free, map(int, np.unravel_index(np.argmax(alike), alike.shape)), strict=True))
        count = -fixed[axes][tuple(cell)]
        for table, values in fixed.items():
            values[tuple(row[axis] for axis in table)] += count
