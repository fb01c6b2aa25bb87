"""Choosing from a pool of made-up trips, so that they have the measured distributions. It is post-processing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices
from dither._internal.kinds.trajectory.curves import Curve

POOL = 4  # trips are made for each that is kept

_ROUNDS, _CLASSES = 60, 12
_STEP = 4  # for all goals together; if they pull one way, a larger one overshoots by more each round
_SURE = 6  # the largest log-odds of being chosen, either way, so that a goal out of reach cannot decide alone


class Goal(NamedTuple):
    """Entries, each of one trip and in one cell, and the share of them that each cell should have."""

    trip: Indices
    cell: Indices
    shares: Floats
    weight: float = 1

    @classmethod
    def along(cls, curve: Curve, values: NDArray[Any]) -> "Goal":
        """One value for each trip, or NaN, in classes that the curve makes about equal."""
        known, edges = np.flatnonzero(values >= 0), curve.at(np.linspace(0, 1, _CLASSES + 1))
        edges = np.unique(np.rint(edges) + 0.5 if values.dtype.kind == "i" else edges)[:-1]
        return cls(
            known, np.searchsorted(edges, values[known]), np.diff(curve.below(edges), prepend=0, append=1)
        )


def chosen(pool: int, count: int, goals: Sequence[Goal], generator: np.random.Generator) -> NDArray[np.bool_]:
    """Exactly `count` trips. Each round favours the trips whose entries are in cells that have too few."""
    odds, step = np.zeros(pool), _STEP / sum(goal.weight for goal in goals)
    entries = [np.maximum(np.bincount(goal.trip, minlength=pool), 1) for goal in goals]
    for _ in range(_ROUNDS):
        chances = _chances(odds, count)
        for goal, each in zip(goals, entries, strict=True):
            found = np.bincount(goal.cell, chances[goal.trip], goal.shares.size)
            wanted = goal.shares * found.sum() / goal.shares.sum()
            odds += (
                step
                * goal.weight
                * np.bincount(goal.trip, ((wanted - found) / (wanted + found + 1))[goal.cell], pool)
                / each
            )
        odds = np.clip(odds - np.quantile(odds, 1 - count / pool), -_SURE, _SURE)
    ranks = np.argsort(np.argsort(generator.logistic(size=pool) - odds))
    return ranks < count


def _chances(odds: Floats, count: int) -> Floats:
    """With the log-odds shifted alike, until about `count` would be chosen."""
    shift = 0.0
    for _ in range(4):
        chances = 1 / (1 + np.exp(-odds - shift))
        shift += np.clip((count - chances.sum()) / (chances @ (1 - chances) + 1e-9), -2, 2)
    return np.asarray(chances)
