"""Two exponential mechanisms for graphs whose neighbours differ in one edge. The meter pays for and runs them.

A choice whose log-ratios of outcome probabilities between neighbours lie in one interval of length x around zero is
x-DP and, as a bounded range, x^2 / 8-zCDP (Cesar and Rogers, 2021). So both are epsilon-DP and epsilon^2 / 8-zCDP.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.core import noise
from dither._internal.core.mechanisms.values import Private
from dither._internal.core.noise import exponential_choices
from dither._internal.spec import round_down

Labels = NDArray[np.int64]

LINK = 64  # the score of one link, so that public terms can be fractions of it
_PROPOSALS = 4096
_CELLS = 1_000_000  # scores held at once


@dataclass(frozen=True, eq=False)
class Ballot:
    """The public side of a vote in which every node chooses one of `choices` communities."""

    turns: list[Labels]  # the nodes that choose together; each node is in exactly one
    choices: int
    degrees: NDArray[np.float64]  # as estimated

    def expected(self, nodes: Labels, volumes: NDArray[np.float64]) -> Labels:
        """The links that chance would give these nodes into communities of these volumes.

        Taking this from the score makes it the gain in modularity, so that no community swallows the rest.
        """
        chance = np.outer(self.degrees[nodes], volumes / max(self.degrees.sum(), 1))
        return np.rint(LINK * chance).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Links(Private):
    """A symmetric sparse matrix of ones, in which one edge is two entries."""

    _matrix: Any = field(repr=False)
    ballot: Ballot

    def _reading(self) -> Any:
        return self._matrix.copy()

    def _moved(self, before: Any, after: Any) -> float:
        return float(abs(before - after).sum() / 2) if before.shape == after.shape else math.inf

    def _counts(self, nodes: Labels, labels: Labels) -> Labels:
        """Each node's links into each community."""
        rows, choices = self._matrix[nodes], self.ballot.choices
        chooser, chosen = np.repeat(np.arange(nodes.size), np.diff(rows.indptr)), labels[rows.indices]
        cells = (chooser * choices + chosen)[chosen >= 0]
        return np.bincount(cells, minlength=nodes.size * choices).reshape(nodes.size, choices)


def vote(source: noise.Source, links: Links, epsilon: Fraction) -> Labels:
    """Turn by turn, each node joins a community with a weight of exp(epsilon * (its links there - a public term)).

    Privacy. This is an adaptive sequence of one choice for each node. A choice depends on the ballot, and on the
    node's edges to those that had an earlier turn, whose labels are earlier outputs. Given those, adding an edge
    changes no choice but that of its later end, which the ballot alone decides, and none if both ends share a turn.
    There it raises one community's weight by exp(epsilon) and no other, so each log-ratio is epsilon - z or -z, for
    one z from 0 to epsilon. Every community is on offer, linked or not.
    """
    ballot = links.ballot
    size, rate = ballot.degrees.size, round_down(epsilon / LINK)
    if not np.array_equal(np.sort(np.concatenate(ballot.turns)), np.arange(size)):
        raise ValueError("each node must have exactly one turn")
    labels = np.full(size, -1)
    for turn in ballot.turns:
        volumes = np.bincount(labels + 1, ballot.degrees, ballot.choices + 1)[1:].astype(float)
        chosen = [
            exponential_choices(
                source, LINK * links._counts(part, labels) - ballot.expected(part, volumes), rate
            )
            for part in np.array_split(turn, 1 + turn.size * ballot.choices // _CELLS)
        ]
        labels[turn] = np.concatenate(chosen)
    return labels


@dataclass(frozen=True, eq=False)
class Laddered(Private):
    """A count, and a bound on how far one unit moves it from here. One unit moves the bound by at most 1."""

    _value: int = field(repr=False)
    _bound: int = field(repr=False)

    def _reading(self) -> tuple[int, int]:
        return self._value, self._bound

    def _moved(self, before: tuple[int, int], after: tuple[int, int]) -> float:
        change, allowed = abs(after[0] - before[0]), min(before[1], after[1])
        return max(abs(after[1] - before[1]), change / allowed if allowed else math.inf if change else 0)


def ladder(source: noise.Source, count: Laddered, epsilon: Fraction) -> int:
    """The ladder mechanism (Zhang, Cormode, Procopiuc, Srivastava and Xiao, 2015).

    Rung 0 is the count, and rung r is the next bound + r - 1 integers on either side. An integer's weight is
    exp(-epsilon * rung / 2).

    Privacy. A neighbour's count is within its own first rung of ours, and its rung r + 1 is at least as wide as our
    rung r. So whatever our first r rungs reach, its first r + 1 do: an integer's rung moves by at most 1, and this is
    the exponential mechanism.

    The draw is exact. The sum r of two geometric draws has a weight of (r + 1) exp(-epsilon * r / 2). It comes with
    one of 2 (bound + 1) (r + 1) equally likely slots, and is kept if rung r has that many integers.
    """
    bound, scale = count._bound, 1 / round_down(epsilon / 2)
    width = 2 * (bound + 1)
    while True:
        draws = noise.discrete_laplace(source, scale, 2 * _PROPOSALS)
        # Folding -1 - k onto k makes a two-sided geometric draw one-sided.
        rungs = np.maximum(draws, -1 - draws).reshape(2, -1).sum(axis=0)
        columns = source.below(width, _PROPOSALS)
        hopeful = (rungs > 0) | (columns == 0)
        for rung, column in zip(rungs[hopeful].tolist(), columns[hopeful].tolist(), strict=True):
            if not rung:
                return count._value
            slot = column + width * int(source.below(rung + 1, 1)[0])
            if slot < 2 * (bound + rung - 1):
                below = (rung - 1) * bound + (rung - 1) * (rung - 2) // 2
                return count._value + int(below + slot // 2 + 1) * (1 if slot % 2 else -1)
