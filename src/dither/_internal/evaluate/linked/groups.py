"""A table's rows, grouped by their parents, and distances between the real groups and the copy's.

There are two baselines. The real rows are *shuffled* among the parents, which keep their numbers of children. And
the real parents are *resampled* with their rows, as many as the copy has.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats, Indices, tally
from dither._internal.evaluate import fidelity, utility
from dither._internal.evaluate.findings import Finding, percent
from dither._internal.evaluate.reading import MAX_ROWS


@dataclass(frozen=True)
class Groups:
    side: int  # whose rows these are: 0 for the real table, and 1 for the copy
    rows: Indices  # those that have a parent, with siblings together
    parents: Indices  # of those rows
    count: int  # of parents, with the childless

    @classmethod
    def of(cls, side: int, parents: Indices, count: int) -> "Groups":
        """From each row's parent, or a negative number. Siblings come in a random order."""
        rows = np.random.default_rng(side).permutation(np.flatnonzero(parents >= 0))
        rows = rows[np.argsort(parents[rows], kind="stable")]
        return cls(side, rows, parents[rows], count)

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.parents, minlength=self.count)

    def in_order(self, times: Floats) -> "Groups":
        """Without the rows that have no time."""
        own = times[self.rows]
        order = np.lexsort((own, self.parents))
        order = order[~np.isnan(own[order])]
        return Groups(self.side, self.rows[order], self.parents[order], self.count)

    def neighbours(self) -> tuple[Indices, Indices, Indices]:
        """Rows, the sibling that comes next after each, and their parent."""
        first = some_of(np.flatnonzero(self.parents[1:] == self.parents[:-1]))
        return self.rows[first], self.rows[first + 1], self.parents[first]


def some_of(positions: Indices) -> Indices:
    """As many as the scores use."""
    if positions.size <= MAX_ROWS:
        return positions
    return np.sort(np.random.default_rng(0).permutation(positions)[:MAX_ROWS])


@dataclass(frozen=True)
class Distances:
    """From the real data."""

    copy: float
    shuffled: float
    resampled: float

    @classmethod
    def mean(cls, several: Sequence["Distances"]) -> "Distances":
        return cls(
            *np.mean([(each.copy, each.shuffled, each.resampled) for each in several], axis=0).tolist()
        )


@dataclass(frozen=True)
class Shares:
    """Of each cell, or of each combination of cells."""

    real: Floats
    made: Floats
    shuffled: Floats
    resampled: Floats

    @classmethod
    def of(cls, cells: Sequence[Sequence[Indices]], shape: Sequence[int], resampled: Floats) -> "Shares":
        """The cells are the real ones, the copy's and the shuffled. `resampled` weighs the real ones."""
        counts = [*(tally(each, shape) for each in cells), tally(cells[0], shape, resampled)]
        return cls(*((each / (each.sum() or 1)).reshape(shape) for each in counts))

    @property
    def distances(self) -> Distances:
        others = self.made, self.shuffled, self.resampled
        return Distances(
            *(float(np.abs(self.real - each).sum() / 2) if each.any() else 1.0 for each in others)
        )

    def link(self, one: str, other: str) -> utility.Link:
        return utility.link((one, other), self.real, self.made, self.resampled)

    def histogram(self, title: str, labels: Sequence[str]) -> utility.Histogram:
        """Without the cells that neither has."""
        used, distances = np.flatnonzero(self.real + self.made), self.distances
        real, made = self.real[used].tolist(), self.made[used].tolist()
        return utility.Histogram(
            title, [labels[i] for i in used.tolist()], real, made, distances.copy, distances.resampled
        )


def wrong_shape(
    histogram: utility.Histogram, parents: int, check: str, column: str, subject: str, detail: str
) -> list[Finding]:
    """`parents` are those of the side that has fewer."""
    excess = fidelity.excess_distance(histogram, parents)
    if excess < fidelity.NOTED:
        return []
    message = (
        f"{subject} the wrong shape: {percent(histogram.distance)} would have to change, against "
        f"{percent(histogram.resampled)} by chance. {detail}"
    )
    return [
        Finding(
            fidelity.distance_level(histogram.distance, excess), check, [column], histogram.distance, message
        )
    ]
