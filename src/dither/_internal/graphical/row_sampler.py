"""Drawing cells for rows with far less error than independent draws would have. All post-processing."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, tally

Codes = NDArray[np.int32]

_MAX_BALANCED_ROWS = 200_000  # with more, chance is a small part of the error
_MAX_OTHERS = 30
_MAX_WORK = 3_000_000
_SWEEPS, _PAIRS = 25, 1000


def allot(
    weights: Floats, context: Indices, generator: np.random.Generator, others: Sequence[Indices] = ()
) -> NDArray[np.intp]:
    """For each row, a cell drawn from weights[context].

    Rows that share a context get each cell's expected number of them to within one. They get them in random
    order, so no correlation is invented, and what correlation chance leaves with `others` is then reduced.
    """
    weights = weights + 1e-300
    weights /= weights.sum(axis=1, keepdims=True)
    ladder = (np.minimum(np.cumsum(weights, axis=1), 1) + np.arange(len(weights))[:, None]).ravel()
    shuffled = generator.permutation(context.size)
    order = shuffled[np.argsort(context[shuffled].astype(np.min_scalar_type(len(weights))), kind="stable")]
    group, counts = context[order].astype(np.intp), np.bincount(context, minlength=len(weights))
    starts = np.cumsum(counts) - counts
    point = (
        group
        + (np.arange(context.size) - starts[group] + generator.random(len(weights))[group]) / counts[group]
    )
    cells = np.empty(context.size, np.intp)
    width = weights.shape[1]
    cells[order] = np.clip(np.searchsorted(ladder, point, side="right") - group * width, 0, width - 1)
    if len(others) and context.size <= _MAX_BALANCED_ROWS and weights.max(axis=1).min() < 1 - 1e-9:
        _balance(cells, weights, context, others[-_MAX_OTHERS:], order, generator)
    return cells


def deal(weights: Floats, rows: int, generator: np.random.Generator) -> NDArray[np.intp]:
    """As `allot`, for so many rows that all have the same weights."""
    return allot(weights[None], np.zeros(rows, np.intp), generator)


def _balance(
    cells: NDArray[np.intp],
    weights: Floats,
    context: Indices,
    others: Sequence[Indices],
    order: Indices,
    generator: np.random.Generator,
) -> None:
    """Swap cells between rows of one context, where that brings joint counts with `others` nearer to expected.

    Such a swap changes no count that the context determines. `order` lists the rows by context.
    """
    width, sizes = weights.shape[1], [int(other.max()) + 1 for other in others]
    if max(weights.shape) * sum(sizes) > _MAX_WORK:
        return
    # Others' cells, numbered apart.
    spots = np.column_stack(others) + np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    total = sum(sizes)
    by_context = np.hstack(
        [tally([context, o], [len(weights), n]).reshape(-1, n) for o, n in zip(others, sizes, strict=True)]
    )
    seen = np.hstack(
        [tally([cells, o], [width, n]).reshape(-1, n) for o, n in zip(others, sizes, strict=True)]
    )
    excess = (seen - weights.T @ by_context).ravel()
    counts = np.bincount(context)
    starts = np.cumsum(counts) - counts
    # Swaps are judged one by one but made together, so only as many are made as seldom meet in one count.
    most = int(np.clip(np.count_nonzero(seen) / len(others) / 3, 2, _PAIRS / 6))
    for _ in range(_SWEEPS):
        a = generator.integers(0, cells.size, _PAIRS)
        b = order[starts[context[a]] + generator.integers(0, counts[context[a]])]
        a, b = a[cells[a] != cells[b]], b[cells[a] != cells[b]]
        ours, theirs, here, there = cells[a, None] * total, cells[b, None] * total, spots[a], spots[b]
        gain = excess[ours + here] + excess[theirs + there] - excess[theirs + here] - excess[ours + there]
        gain = (gain - 2 * (here != there)).sum(axis=1)
        best = np.argsort(-gain)[:most]
        _, which, uses = np.unique([a[best], b[best]], return_inverse=True, return_counts=True)
        best = best[(gain[best] > 0) & (uses[which].reshape(2, -1) == 1).all(axis=0)]
        for change, cell, spot in (
            (-1, ours, here),
            (-1, theirs, there),
            (1, theirs, here),
            (1, ours, there),
        ):
            np.add.at(excess, (cell[best] + spot[best]).ravel(), float(change))
        cells[a[best]], cells[b[best]] = cells[b[best]], cells[a[best]]
