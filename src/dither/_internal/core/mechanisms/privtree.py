"""PrivTree (Zhang, Xiao and Xie, 2016) for a tree of contexts, with discrete noise. Its cost ignores the depth.

A node is a context: the last few symbols before an event. Its score is the weight of its events, less that of their
commonest symbol. A node at depth d, from 0 at the roots, splits if b + Z > 0, where b = max(score - d * D, -D) and Z is
discrete Laplace with ratio r = exp(-1 / scale). The decay D is an integer with r^D <= 1 / fan-out. Every child of a
node that splits is tested, empty or not, and only which nodes split is released.

Privacy. Add one grid point of weight to one event. Scores rise by 0 or 1, and only along one path from a root. Since
a score is the least, over symbols, of the weight of all the other symbols, it never rises from parent to child. So
a = score - d * D falls by at least D at each step of that path.

The chance of a split is p(b) = r^(1 - b) / (1 + r) for b <= 1, and 1 - r^b / (1 + r) for b >= 0. Raising b by 1
multiplies it by exp(1 / scale) if b <= 0. If b >= 1, the factor is 1 + r^b (1 - r) / (1 + r - r^b), which is at most
exp(r^b / scale). Nodes with a < -D have the same b as before. At most one has -D <= a < 0, and it adds 1 / scale to
the log-ratio. Those with a >= 0 add at most (1 + r^D + r^2D + ...) / scale <= f / ((f - 1) scale), for fan-out f.
At most one tested node on the path does not split, and its chance falls, by a factor of at most exp(1 / scale).

So the log-ratio of any tree lies in [-1, k] / scale, for k = (2f - 1) / (f - 1). A unit is at most S grid points,
added one at a time, which gives [-S, k S] / scale. That is epsilon-DP for epsilon = k S / scale. A loss confined to
an interval of length L is also L^2 / 8-zCDP (Cesar and Rogers, 2021), and here L = (k + 1) S / scale. Stopping at a
public depth, or once enough nodes have split, releases a function of the whole tree.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Integers
from dither._internal.core.mechanisms.values import Private
from dither._internal.spec import Currency, sqrt_down

Context = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Histories(Private):
    """Weighted events. A unit only adds events, whose weights are not negative and total at most `sensitivity`."""

    _before: NDArray[Any] = field(repr=False)  # a row of symbols for each event, from the latest back
    _following: NDArray[Any] = field(repr=False)
    _weights: NDArray[np.int64] = field(repr=False)
    fanout: int  # symbols run from 0 to one less, and there are at least two
    sensitivity: int

    def _reading(self) -> Counter[Context]:
        weights = Counter[Context]()
        events = np.column_stack([self._before, self._following]).tolist()
        for event, weight in zip(events, self._weights.tolist(), strict=True):
            weights[tuple(event)] += weight
        return weights

    def _moved(self, before: Counter[Context], after: Counter[Context]) -> float:
        added, removed = (after - before).total(), (before - after).total()
        return math.inf if added and removed else (added + removed) / self.sensitivity


def share_of_epsilon(fanout: int, amount: Fraction, currency: Currency) -> Fraction:
    """The epsilon for which plain Laplace noise has the scale that the tree needs, which is S / scale above."""
    k = Fraction(2 * fanout - 1, fanout - 1)
    return amount / k if currency == "epsilon" else sqrt_down(8 * amount) / (k + 1)


def decay(fanout: int, scale: Fraction) -> int:
    return math.floor(scale * Fraction(math.log(fanout) * (1 + 1e-12))) + 1


def grow(histories: Histories, noised: Callable[[Integers], Integers], step: int, most: int) -> list[Context]:
    """The first `most` contexts that split, shortest first. `step` is the decay."""
    fanout, split = histories.fanout, list[Context]()
    parents: list[Context] = [()]
    events = np.arange(histories._weights.size)
    parent = np.zeros(events.size, np.intp)
    for depth in range(histories._before.shape[1]):
        node = parent * fanout + histories._before[events, depth]
        scores = _scores(node, histories._following[events], histories._weights[events], fanout, len(parents))
        biased = np.maximum(scores.astype(object) - depth * step, -step)
        chosen = np.flatnonzero(noised(biased) > 0)
        place = np.full(scores.size, -1)
        place[chosen] = np.arange(chosen.size)
        parents = [(*parents[child // fanout], child % fanout) for child in chosen.tolist()]
        split += parents
        if not parents or len(split) >= most:
            break
        events, parent = events[place[node] >= 0], place[node][place[node] >= 0]
    return split[:most]


def _scores(node: Integers, following: Integers, weights: Integers, fanout: int, parents: int) -> Integers:
    cells, cell = np.unique(node * fanout + following, return_inverse=True)
    counts = np.zeros(cells.size, np.int64)
    np.add.at(counts, cell, weights)
    total, largest = np.zeros((2, parents * fanout), np.int64)
    np.add.at(total, cells // fanout, counts)
    np.maximum.at(largest, cells // fanout, counts)
    scores: Integers = total - largest
    return scores
