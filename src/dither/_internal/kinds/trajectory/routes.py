"""Walks between zones: where they start and end, how long they are, and which zone follows which."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.kinds.trajectory.curves import Curve
from dither._internal.kinds.trajectory.weighted_draws import normalised, pick
from dither._internal.postprocess.saved_model import Reals, Wholes, require

MAX_ZONES, MAX_VISITS = 256, 128
_BATCH = 10_000  # walks


@dataclass(frozen=True, eq=False)
class Routes:
    pairs: Reals  # trips, by their first and last zone
    visits: Curve  # the number of zones in a walk
    moves: Reals  # how many lead from each zone to each other
    turning: float  # a factor on the chance of going straight back
    contexts: Wholes  # present * zones + previous, in order, for the rows of `informed`
    informed: Reals  # the chance of each next zone, by the present one and the one before

    def __post_init__(self) -> None:
        zones = len(self.pairs)
        square = self.pairs.shape == self.moves.shape == (zones, zones) and 0 < zones <= MAX_ZONES
        tables = (self.pairs, self.moves, self.informed, np.array(self.turning))
        require(square and all((table >= 0).all() for table in tables), "a table of moves is malformed")
        require(
            self.contexts.ndim == 1 and self.informed.size == self.contexts.size * zones,
            "a context is missing",
        )

    def walks(self, count: int, generator: np.random.Generator) -> tuple[Indices, Indices]:
        """The number of zones in each walk, and all their zones in turn."""
        zones = len(self.pairs)
        cells = Curve.of(np.arange(zones**2 + 1.0), self.pairs.ravel()).draw(count, generator)
        first, last = np.divmod(np.minimum(cells.astype(int), zones**2 - 1), zones)
        sizes, visited = [], []
        for start in range(0, count, _BATCH):
            a, b = first[start : start + _BATCH], last[start : start + _BATCH]
            steps = pick(self._reach[:, b, a].T * self._lengths, generator.random(a.size))
            walked = self._bridged(a, b, steps, generator)
            sizes.append(steps + 1)
            visited.append(walked[walked >= 0])
        return np.concatenate(sizes), np.concatenate(visited)

    @cached_property
    def _reach(self) -> Floats:
        """By steps, end and start: the chance of being there after that many."""
        powers, moves = [np.eye(len(self.moves))], normalised(self.moves)
        for _ in range(int(np.clip(self.visits.at(np.ones(1))[0], 4, MAX_VISITS))):
            powers.append(powers[-1] @ moves.T)
        return np.array(powers)

    @cached_property
    def _lengths(self) -> Floats:
        """Weights on the numbers of steps, such that walks between all pairs together have the measured ones."""
        reach, pairs = self._reach.reshape(len(self._reach), -1), self.pairs.T.ravel()
        wanted = np.diff(self.visits.below(np.linspace(0.5, len(reach) + 0.5, len(reach) + 1))) + 1e-6
        weights = wanted.copy()
        for _ in range(30):
            found = weights * (reach @ (pairs / (weights @ reach + 1e-30)))
            weights = normalised(weights * np.clip(wanted / (normalised(found) + 1e-30), 0.5, 2))
        return weights

    def _bridged(
        self, first: Indices, last: Indices, steps: Indices, generator: np.random.Generator
    ) -> Indices:
        """A row for each walk, filled out with -1. Each step is weighed by the chance of still ending in time."""
        zones, walked = len(self.pairs), np.full((first.size, steps.max() + 1), -1)
        informed, walked[:, 0] = self.informed.reshape(-1, zones), first
        for step in range(1, walked.shape[1]):
            going = np.flatnonzero(steps >= step)
            here = walked[going, step - 1]
            chances = self.moves[here]
            if step > 1:
                before = walked[going, step - 2]
                chances[np.arange(going.size), before] *= self.turning
                row = np.searchsorted(self.contexts, here * zones + before)
                known = np.append(self.contexts, -1)[row] == here * zones + before
                chances[known] = informed[row[known]] + 1e-6 * normalised(chances[known])
            walked[going, step] = pick(
                chances * self._reach[steps[going] - step, last[going]], generator.random(going.size)
            )
        return walked
