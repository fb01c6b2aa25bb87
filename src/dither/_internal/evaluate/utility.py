"""How much of the real table's structure the synthetic one has, beside two baselines.

The real columns *shuffled* apart keep their shapes and lose every link. The real units *resampled*, as many as the
copy has, differ from the real table by chance alone.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dither._internal.arrays import Floats, Indices, totals
from dither._internal.evaluate.reading import Side
from dither._internal.evaluate.shared_cells import Pair

_MAX_TRIPLES = 300
_MAX_TRAINING_ROWS = 50_000
_STEPS = 150
_SMALL = (0.002, 0.05)  # the shares of rows that make a small subgroup


@dataclass(frozen=True)
class RowWeights:
    """What each sampled row counts for. The resampled table is the real rows under other weights."""

    real: Floats
    made: Floats
    resampled: Floats

    @classmethod
    def of(cls, real: Side, made: Side, generator: np.random.Generator) -> "RowWeights":
        ours, theirs = (side.weights[side.sample] for side in (real, made))
        owners = np.unique(real.owners[real.sample], return_inverse=True)[1]
        units = int(owners.max()) + 1
        drawn = generator.integers(units, size=max(1, round(units * theirs.size / ours.size)))
        return cls(
            ours / ours.mean(), theirs / theirs.mean(), ours * np.bincount(drawn, minlength=units)[owners]
        )


def _shares(pairs: Sequence[Pair], weights: RowWeights) -> list[Floats]:
    """Of each combination of cells: in the real table, in the copy, and resampled."""
    shape = [pair.size for pair in pairs]
    ours, theirs = pairs[0].real.astype(np.intp), pairs[0].made.astype(np.intp)
    for pair in pairs[1:]:
        for cells, more in ((ours, pair.real), (theirs, pair.made)):
            cells *= pair.size
            cells += more
    sides = (ours, weights.real), (theirs, weights.made), (ours, weights.resampled)
    counts = (totals(cells, each, math.prod(shape)) for cells, each in sides)
    return [(each / each.sum()).reshape(shape) for each in counts]


def _shuffled(joint: Floats) -> Floats:
    """The shares that these columns would have if they were unrelated."""
    axes = range(joint.ndim)
    margins = (joint.sum(tuple(other for other in axes if other != axis), keepdims=True) for axis in axes)
    return np.asarray(functools.reduce(np.multiply, margins))


def _distance(real: Floats, made: Floats) -> float:
    return float(np.abs(real - made).sum() / 2)


def _association(joint: Floats) -> float:
    """Cramér's V, a correlation from 0 to 1 that works for categories too."""
    expected = _shuffled(joint)
    fewest = min(np.count_nonzero(joint.sum(axis=axis)) for axis in (0, 1))
    squared = np.divide((joint - expected) ** 2, expected, out=np.zeros_like(joint), where=expected > 0).sum()
    return math.sqrt(squared / (fewest - 1)) if fewest > 1 else 0.0


@dataclass(frozen=True)
class Histogram:
    column: str
    labels: list[str]
    real: list[float]
    synthetic: list[float]
    distance: float
    resampled: float  # the distance that chance gives


@dataclass(frozen=True)
class Link:
    columns: tuple[str, str]
    distance: float
    independent: float  # the distance that the real columns would have if shuffled apart
    real: float  # correlation
    synthetic: float
    resampled: float  # the distance that chance gives
    kept: float  # how far the copy departs from its own columns shuffled, in the directions that the real table does
    strength: float  # and in any direction, as `independent` is for the real table
    unseen: float  # the share of the copy's rows in combinations that the real table lacks


@dataclass(frozen=True)
class Subgroup:
    column: str
    value: str
    real_share: float
    synthetic_share: float
    distance: float | None  # mean, over the other columns, within the subgroup; None if it has vanished


@dataclass(frozen=True)
class Prediction:
    target: str
    baseline: float  # always guessing the commonest value
    from_real: float
    from_synthetic: float


def histograms(pairs: Sequence[Pair], weights: RowWeights) -> list[Histogram]:
    shares = [_shares([pair], weights) for pair in pairs]
    return [
        Histogram(
            pair.name,
            pair.labels,
            real.tolist(),
            made.tolist(),
            _distance(real, made),
            _distance(real, again),
        )
        for pair, (real, made, again) in zip(pairs, shares, strict=True)
    ]


def link(columns: tuple[str, str], real: Floats, made: Floats, resampled: Floats) -> Link:
    ours, theirs = real - _shuffled(real), made - _shuffled(made)
    return Link(
        columns,
        distance=_distance(real, made),
        independent=float(np.abs(ours).sum() / 2),
        real=_association(real),
        synthetic=_association(made),
        resampled=_distance(real, resampled),
        kept=float((np.sign(ours) * theirs).sum() / 2),
        strength=float(np.abs(theirs).sum() / 2),
        unseen=float(made[real == 0].sum()),
    )


def links_and_subgroups(pairs: Sequence[Pair], weights: RowWeights) -> tuple[list[Link], list[Subgroup]]:
    links, within = [], {pair.name: np.zeros(pair.size) for pair in pairs}
    for one, other in itertools.combinations(pairs, 2):
        real, made, resampled = _shares([one, other], weights)
        links.append(link((one.name, other.name), real, made, resampled))
        for pair, axis in ((one, 1), (other, 0)):
            ours, theirs = (
                joint / np.maximum(joint.sum(axis, keepdims=True), 1e-300) for joint in (real, made)
            )
            within[pair.name] += np.abs(ours - theirs).sum(axis) / (2 * (len(pairs) - 1))
    subgroups = [
        Subgroup(pair.name, label, float(real), float(made), float(distance) if made else None)
        for pair in pairs
        for label, real, made, distance in zip(
            pair.labels, *_shares([pair], weights)[:2], within[pair.name], strict=True
        )
        if _SMALL[0] <= real <= _SMALL[1] and label not in pair.ranges
    ]
    return links, sorted(subgroups, key=lambda group: -(1 if group.distance is None else group.distance))


def three_way(
    pairs: Sequence[Pair], weights: RowWeights, generator: np.random.Generator
) -> list[float | None]:
    """The mean distances of the copy, of the shuffled table and of the resampled one."""
    triples: Sequence[Sequence[int]] = (
        list(itertools.combinations(range(len(pairs)), 3))
        if math.comb(len(pairs), 3) <= 2 * _MAX_TRIPLES
        else [generator.choice(len(pairs), 3, replace=False).tolist() for _ in range(_MAX_TRIPLES)]
    )
    distances = []
    for triple in triples:
        real, made, resampled = _shares([pairs[i] for i in triple], weights)
        distances.append([_distance(real, other) for other in (made, _shuffled(real), resampled)])
    return list(np.mean(distances, axis=0).tolist()) if distances else [None] * 3


def prediction(
    pairs: Sequence[Pair], target: Pair, weights: RowWeights, generator: np.random.Generator
) -> Prediction | None:
    """Logistic regression on the other columns' cells, trained on each table and tested on held-out real rows."""
    others = [pair for pair in pairs if pair is not target]
    if not others or target.real.size < 10:
        return None
    test, train = np.split(
        generator.permutation(target.real.size)[:_MAX_TRAINING_ROWS],
        [min(target.real.size, _MAX_TRAINING_ROWS) // 3],
    )
    some = generator.permutation(target.made.size)[:_MAX_TRAINING_ROWS]
    sizes = [pair.size for pair in others]
    tested = _indicators([pair.real[test] for pair in others], sizes)

    def right(guesses: Indices | np.intp) -> float:
        return float(np.average(guesses == target.real[test], weights=weights.real[test]))

    def accuracy(cells: Sequence[Indices], answers: Indices, row_weights: Floats) -> float:
        fitted = _train(_indicators(cells, sizes), len(others), answers, row_weights, target.size)
        return right((tested @ fitted).argmax(axis=1))

    return Prediction(
        target.name,
        right(np.bincount(target.real[train], weights.real[train]).argmax()),
        accuracy([pair.real[train] for pair in others], target.real[train], weights.real[train]),
        accuracy([pair.made[some] for pair in others], target.made[some], weights.made[some]),
    )


def _indicators(columns: Sequence[Indices], sizes: Sequence[int]) -> Any:
    """A sparse matrix with a line for each row, and a 1 for each cell that the row is in."""
    from scipy.sparse import csr_array

    cells = np.column_stack(columns) + np.cumsum([0, *sizes[:-1]])
    starts = np.arange(0, cells.size + 1, len(columns))
    return csr_array((np.ones(cells.size), cells.ravel(), starts), (len(cells), sum(sizes)))


def _train(features: Any, columns: int, answers: Indices, row_weights: Floats, classes: int) -> Floats:
    """Gradient descent with momentum and a unit ridge penalty, each cell's step scaled by its count."""
    weights, velocity = np.zeros((2, features.shape[1], classes))
    step = 2 / (columns * (features.T @ row_weights + 5))[:, None]
    for _ in range(_STEPS if classes < 6 else _STEPS // 3):
        scores = features @ weights
        errors = np.exp(scores - scores.max(axis=1, keepdims=True))
        errors /= errors.sum(axis=1, keepdims=True)
        errors[np.arange(answers.size), answers] -= 1
        velocity = 0.9 * velocity - step * (features.T @ (errors * row_weights[:, None]) + weights)
        weights += velocity
    return np.asarray(weights)
