"""How much of the real table's structure the synthetic one has."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats, Indices, tally
from dither._internal.evaluate.shared_cells import Pair

_MAX_TRIPLES = 300
_MAX_TRAINING_ROWS = 50_000
_STEPS = 150
_SMALL = (0.002, 0.05)  # the shares of rows that make a small subgroup


def _shares(pairs: Sequence[Pair]) -> tuple[Floats, Floats]:
    shape = [pair.size for pair in pairs]
    real = tally([pair.real for pair in pairs], shape, pairs[0].weights[0])
    made = tally([pair.made for pair in pairs], shape, pairs[0].weights[1])
    return (real / real.sum()).reshape(shape), (made / made.sum()).reshape(shape)


def _distance(real: Floats, made: Floats) -> float:
    return float(np.abs(real - made).sum() / 2)


def _association(joint: Floats) -> float:
    """Cramér's V, a correlation from 0 to 1 that works for categories too."""
    expected = np.outer(joint.sum(axis=1), joint.sum(axis=0))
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


@dataclass(frozen=True)
class Link:
    columns: tuple[str, str]
    distance: float
    independent: float  # the distance that the real columns would have if shuffled apart
    real: float  # correlation
    synthetic: float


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


def histograms(pairs: Sequence[Pair]) -> list[Histogram]:
    shares = [_shares([pair]) for pair in pairs]
    return [
        Histogram(pair.name, pair.labels, real.tolist(), made.tolist(), _distance(real, made))
        for pair, (real, made) in zip(pairs, shares, strict=True)
    ]


def links_and_subgroups(pairs: Sequence[Pair]) -> tuple[list[Link], list[Subgroup]]:
    links, within = [], {pair.name: np.zeros(pair.size) for pair in pairs}
    for one, other in itertools.combinations(pairs, 2):
        real, made = _shares([one, other])
        apart = _distance(real, np.outer(real.sum(axis=1), real.sum(axis=0)))
        links.append(
            Link((one.name, other.name), _distance(real, made), apart, _association(real), _association(made))
        )
        for pair, axis in ((one, 1), (other, 0)):
            ours, theirs = (
                joint / np.maximum(joint.sum(axis, keepdims=True), 1e-300) for joint in (real, made)
            )
            within[pair.name] += np.abs(ours - theirs).sum(axis) / (2 * (len(pairs) - 1))
    subgroups = [
        Subgroup(pair.name, label, float(real), float(made), float(distance) if made else None)
        for pair in pairs
        for label, real, made, distance in zip(pair.labels, *_shares([pair]), within[pair.name], strict=True)
        if _SMALL[0] <= real <= _SMALL[1] and label not in pair.ranges
    ]
    return links, sorted(subgroups, key=lambda group: -(1 if group.distance is None else group.distance))


def three_way(pairs: Sequence[Pair], generator: np.random.Generator) -> float | None:
    triples: Sequence[Sequence[int]] = (
        list(itertools.combinations(range(len(pairs)), 3))
        if math.comb(len(pairs), 3) <= 2 * _MAX_TRIPLES
        else [generator.choice(len(pairs), 3, replace=False).tolist() for _ in range(_MAX_TRIPLES)]
    )
    return (
        float(np.mean([_distance(*_shares([pairs[i] for i in triple])) for triple in triples]))
        if triples
        else None
    )


def prediction(pairs: Sequence[Pair], target: Pair, generator: np.random.Generator) -> Prediction | None:
    """Logistic regression on the other columns' cells, trained on each table and tested on held-out real rows."""
    others = [pair for pair in pairs if pair is not target]
    if not others or target.real.size < 10:
        return None
    offsets = np.cumsum([0, *(pair.size for pair in others)])
    real = np.array([pair.real for pair in others]) + offsets[:-1, None]
    made = np.array([pair.made for pair in others]) + offsets[:-1, None]
    test, train = np.split(
        generator.permutation(target.real.size)[:_MAX_TRAINING_ROWS],
        [min(target.real.size, _MAX_TRAINING_ROWS) // 3],
    )
    some = generator.permutation(target.made.size)[:_MAX_TRAINING_ROWS]

    real_weights, made_weights = target.weights

    def right(guesses: Indices | np.intp) -> float:
        return float(np.average(guesses == target.real[test], weights=real_weights[test]))

    def accuracy(features: Indices, answers: Indices, row_weights: Floats) -> float:
        weights = _train(features, answers, row_weights, offsets[-1], target.size)
        return right(_scores(weights, real[:, test]).argmax(axis=0))

    baseline = right(np.bincount(target.real[train], real_weights[train]).argmax())
    return Prediction(
        target.name,
        baseline,
        accuracy(real[:, train], target.real[train], real_weights[train]),
        accuracy(made[:, some], target.made[some], made_weights[some]),
    )


def _scores(weights: Floats, features: Indices) -> Floats:
    return np.array([row[features].sum(axis=0) for row in weights])


def _train(features: Indices, answers: Indices, row_weights: Floats, cells: int, classes: int) -> Floats:
    """Gradient descent with momentum and a unit ridge penalty, each cell's step scaled by its count."""
    weights, velocity = np.zeros((classes, cells)), np.zeros((classes, cells))
    counts = np.bincount(features.ravel(), np.tile(row_weights, len(features)), cells)
    step = 2 / (len(features) * (counts + 5))
    for _ in range(_STEPS if classes < 6 else _STEPS // 3):
        scores = _scores(weights, features)
        errors = np.exp(scores - scores.max(axis=0))
        errors /= errors.sum(axis=0)
        errors[answers, np.arange(answers.size)] -= 1
        errors *= row_weights
        gradient = np.array(
            [np.bincount(features.ravel(), np.tile(row, len(features)), cells) for row in errors]
        )
        velocity = 0.9 * velocity - step * (gradient + weights)
        weights += velocity
    return weights
