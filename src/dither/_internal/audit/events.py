"""Looking for an event that is much likelier on one input than on the other.

An event is a statistic of the output on one side of a threshold. Statistics are fitted on one sample, and the event
is picked on a second. Nothing here needs to be right for an audit to be valid, as it counts on a third.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.audit.outputs import Outputs

Pair = tuple[Outputs, Outputs]
Score = Callable[[Outputs], Floats]
Key = Callable[[Outputs], NDArray[Any]]

_CLOSE_LOOK = 4  # how many leading numbers are examined bit by bit and in pairs, and how many forms alone
_CAUTION = 2.5  # standard errors by which a candidate is marked down, so that a fluke seldom wins
_UNEXPLAINED = 1.01  # how much better a learned event must look than one that can be spelled out
_TAIL = np.geomspace(1e-5, 0.02, 30)
_LEVELS = np.concatenate([[0], _TAIL, np.linspace(0.03, 0.97, 95), 1 - _TAIL[::-1], [1]])


@dataclass(frozen=True)
class Statistic:
    title: str
    score: Score  # NaN where the output has no such thing
    learned: bool = False  # if so, its scale means nothing to a reader


@dataclass(frozen=True)
class Event:
    statistic: Statistic
    sign: int
    threshold: float
    likelier: int  # which input makes it likelier
    promise: float  # a cautious guess at the ratio of its probabilities

    def scores(self, outputs: Outputs) -> Floats:
        """The event is that the score is at least the threshold."""
        return _sorted(self.sign * self.statistic.score(outputs))

    def __str__(self) -> str:
        if self.statistic.learned:
            return f"a pattern learned from {self.statistic.title}"
        return f"{self.statistic.title} is at {'least' if self.sign > 0 else 'most'} {self.sign * self.threshold:.6g}"


def best_event(fitting: Pair, picking: Pair, delta: float, titles: Sequence[str] = ()) -> Event:
    """`titles` says what each number of an output is."""
    events = []
    for statistic in _statistics(fitting, titles):
        scores = [statistic.score(outputs) for outputs in picking]
        for sign in (1, -1):
            sides = [_sorted(sign * side) for side in scores]
            levels = thresholds(sides)
            ranges = [_wilson(reaching(side, levels), side.size) for side in sides]
            for likelier in (0, 1) if levels.size else ():
                ratios = (ranges[likelier][0] - delta) / ranges[1 - likelier][1]
                best = int(np.argmax(ratios))
                events.append(Event(statistic, sign, float(levels[best]), likelier, float(ratios[best])))
    return max(events, key=lambda event: event.promise / (_UNEXPLAINED if event.statistic.learned else 1))


def thresholds(sides: Sequence[Floats]) -> Floats:
    known = [side[np.isfinite(side)] for side in sides]
    return np.unique(
        np.concatenate([[], *(side[(_LEVELS * (side.size - 1)).astype(int)] for side in known if side.size)])
    )


def reaching(ordered: Floats, levels: Floats | float) -> Any:
    """How many of these sorted scores are at least each level."""
    return ordered.size - np.searchsorted(ordered, levels)


def _sorted(scores: Floats) -> Floats:
    return np.sort(np.where(np.isnan(scores), -np.inf, scores))


def _wilson(hits: Floats, trials: int) -> tuple[Floats, Floats]:
    centre, scale = hits + _CAUTION**2 / 2, trials + _CAUTION**2
    half = _CAUTION * np.sqrt(hits * (trials - hits) / max(trials, 1) + _CAUTION**2 / 4)
    return (centre - half) / scale, (centre + half) / scale


def _statistics(fitting: Pair, titles: Sequence[str]) -> Iterator[Statistic]:
    """The plainest come first, and win ties."""
    width = fitting[0].numbers.shape[1]
    titles = titles or (
        ["the output"] if width == 1 else [f"number {i + 1} of the output" for i in range(width)]
    )
    columns = [partial(_column, i) for i in range(width)]

    def learned(title: str, *keys: Key) -> Statistic:
        tables = [_log_ratios(key, fitting) for key in keys]
        return Statistic(title, lambda outputs: np.sum([table(outputs) for table in tables], axis=0), True)

    yield from map(Statistic, titles, columns)
    yield learned("the output's form (its length, keys, text, booleans or error)", _forms)
    if not width:
        return
    if width > 1:
        yield Statistic("the sum of the numbers", lambda o: np.nansum(o.numbers, axis=1))
        yield Statistic("the largest number", lambda o: np.fmax.reduce(o.numbers, axis=1))
        yield Statistic("the smallest number", lambda o: np.fmin.reduce(o.numbers, axis=1))
        for i, j in combinations(range(min(width, _CLOSE_LOOK)), 2):
            yield Statistic(f"{titles[i]} minus {titles[j]}", partial(_difference, i, j))
        yield Statistic("a weighted sum of the numbers", _discriminant(fitting), True)
    yield learned("the sizes of the numbers", _forms, *(_bins(column, fitting) for column in columns))
    forms, runs = np.unique(fitting[0].forms, return_counts=True)
    for form in forms[np.argsort(-runs)[:_CLOSE_LOOK]] if forms.size > 1 else ():
        yield Statistic("the last number of outputs of one form", partial(_last_if, form), True)
    last = _bins(_last, fitting)
    yield learned("the output's form and its last number", lambda o: o.forms * 1000 + last(o))
    yield learned("the exact outputs", _whole)
    for title, column in zip(titles[:_CLOSE_LOOK], columns, strict=False):
        yield Statistic(f"the power of two of the lowest bit set in {title}", partial(_lowest_bit, column))
        yield learned(f"the sign, exponent and last bits of {title}", partial(_outer_bits, column))
        yield learned(f"the last bits of the whole part of {title}", partial(_remainder, column))


def _log_ratios(key: Key, fitting: Pair) -> Score:
    """For each key, how much likelier it was on the first input. Keys never seen score 0."""
    seen, codes = np.unique(np.concatenate([key(side) for side in fitting]), return_inverse=True)
    first, second = (
        np.bincount(part, minlength=seen.size) + 1 for part in np.split(codes, [len(fitting[0])])
    )
    ratios = np.log(first / first.sum() * second.sum() / second)

    def score(outputs: Outputs) -> Floats:
        keys = key(outputs)
        place = np.minimum(np.searchsorted(seen, keys), seen.size - 1)
        return np.where(seen[place] == keys, ratios[place], 0)

    return score


def _bins(score: Score, fitting: Pair) -> Key:
    values = np.concatenate([score(side) for side in fitting])
    values = np.sort(values[~np.isnan(values)])
    count = min(round(values.size ** (1 / 3)), 40)
    # NaN falls past them.
    edges = np.append(values[np.arange(1, count) * values.size // max(count, 1)], np.inf)
    # A value equal to an edge gets a bin of its own.
    return lambda outputs: (
        np.searchsorted(edges, score(outputs)) + np.searchsorted(edges, score(outputs), "right")
    )


def _discriminant(fitting: Pair) -> Score:
    """Fisher's direction, which finds noise that several numbers share."""
    first, second = (np.nan_to_num(side.numbers) for side in fitting)
    both = np.concatenate([first, second])
    scale = np.maximum(both.std(axis=0), 1e-100)
    sides = np.repeat([1 / max(len(first), 1), -1 / max(len(second), 1)], [len(first), len(second)])
    weights = np.linalg.lstsq((both - both.mean(axis=0)) / scale, sides, rcond=1e-12)[0] / scale
    # Row by row: a matrix product may round a row differently according to its place.
    return lambda outputs: (np.nan_to_num(outputs.numbers) * weights).sum(axis=1)


def _forms(outputs: Outputs) -> NDArray[np.int64]:
    return outputs.forms


def _column(i: int, outputs: Outputs) -> Floats:
    return outputs.numbers[:, i]


def _difference(i: int, j: int, outputs: Outputs) -> Floats:
    return outputs.numbers[:, i] - outputs.numbers[:, j]


def _last(outputs: Outputs) -> Floats:
    last: Floats = outputs.numbers[np.arange(len(outputs)), (~np.isnan(outputs.numbers)).sum(axis=1) - 1]
    return last


def _last_if(form: int, outputs: Outputs) -> Floats:
    return np.where(outputs.forms == form, _last(outputs), np.nan)


def _whole(outputs: Outputs) -> NDArray[np.uint64]:
    mixed = outputs.forms.astype(np.uint64)
    for bits in outputs.numbers.view(np.uint64).T:
        mixed = (mixed ^ bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return mixed


def _lowest_bit(score: Score, outputs: Outputs) -> Floats:
    """Floating-point noise added to 1 cannot set bits that it can set when added to 0 (Mironov, 2012)."""
    fraction, exponent = np.frexp(np.nan_to_num(score(outputs)))
    digits = (np.abs(fraction) * 2**53).astype(np.int64)
    return np.where(digits > 0, exponent - 53 + np.log2(np.maximum(digits & -digits, 1)), np.nan)


def _outer_bits(score: Score, outputs: Outputs) -> NDArray[np.uint64]:
    return score(outputs).view(np.uint64) & np.uint64(0xFFF0_0000_0000_0007)


def _remainder(score: Score, outputs: Outputs) -> Floats:
    return np.floor(np.nan_to_num(score(outputs))) % 16
