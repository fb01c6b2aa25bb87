"""Telling which places of a long sequence are occupied, from their noisy weights. All of this is post-processing.

A weight too faint to stand alone can be clear beside its neighbours. A hidden Markov model follows the level of the
weights, which drifts along the sequence and is nothing outside it or in a long gap. Places can also be empty by kind,
as Saturdays are for some shops, and the chance of that is learned. Weights are in deviations of their noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices

_LEVELS = np.array([0, 0.4, 0.8, 1.3, 1.9, 2.7, 3.9, 5.6, 8, 12])  # higher weights count as the last
_USEFUL = _LEVELS > 1  # at lower levels, neither whether a place is occupied nor its figures could be told
_SCATTER = 0.3  # of a weight about its level, as a share of that
_ODD = 0.02  # the chance that a weight has nothing to do with its level
_DRIFT, _JUMP = 0.04, 0.001  # the chances of moving to a given next level, and to any other
_DENSE, _SPARSE = 0.9, 0.15  # first guesses at the chance that a place within the sequence is occupied
_RAREST = 0.02  # the least chance of an empty one
_PASSES = 4
_SPANS = (4, 16, 64, 256)  # of the runs that are searched for any weight
_CLEAR_RUN = 5.5  # deviations, under Gaussian noise
_MARGIN = 16  # places either side of those runs
_MOST_DOUBT, _MOST_FALSE = 0.4, 0.02  # the chance that a shown place is empty: for each, and on average
_GAP = 5  # places in a row that are not shown, of kinds that are mostly occupied, which end a run
_STRETCH = 6  # places that bear witness to an end
_BEGUN = 3.5  # deviations, for such a stretch together
_END = {False: 2.75, True: 3.6}  # what Gaussian and Laplace noise pass 3 times in 1,000
_SURE = {False: 3.7, True: 6.0}  # and once in 10,000 times


@dataclass(frozen=True)
class Lattice:
    """Regularly spaced places. Each way of sorting them into kinds gives every one a small number."""

    places: Indices
    kinds: tuple[Indices, ...]


@dataclass(frozen=True)
class Judged:
    """By place."""

    shown: NDArray[np.bool_]
    doubts: Floats  # the chance that it is empty
    sizes: Floats  # its likely weight, if it is not
    bars: Floats  # a weight above which it is shown for certain


def judge(
    weights: Floats, certain: NDArray[np.bool_], lattices: Sequence[Lattice], laplace: bool, alone: float
) -> Judged:
    """`certain` places are known to be occupied, and a weight above `alone` needs no neighbours."""
    certain = certain | (weights > alone)
    capped = np.minimum(weights, _LEVELS[-1])
    doubts, sizes, bars = np.where(certain, 0.0, 1.0), np.maximum(weights, 1), np.full(weights.size, alone)
    best = _best_fit(capped, certain, lattices, laplace, alone)
    if best is None:
        return Judged(certain, doubts, sizes, bars)
    places = best.places
    doubts[places] = np.where(certain[places], 0, best.doubts)
    sizes[places] = np.where(weights[places] >= _LEVELS[-1], sizes[places], np.maximum(best.levels, 1))
    bars[places[best.useful]] = min(_SURE[laplace], alone)
    shown = certain | (weights > bars)

    likely = places[(doubts[places] < _MOST_DOUBT) & best.useful]
    likely = likely[np.argsort(doubts[likely], kind="stable")]
    shown[likely[np.cumsum(doubts[likely]) <= _MOST_FALSE * np.arange(1, likely.size + 1)]] = True
    usual = places[best.usual]
    shown[usual] &= _within_ends(capped[usual], shown[usual], (certain | (weights > bars))[usual], laplace)
    return Judged(shown, doubts, sizes, bars)


def _within_ends(
    weights: Floats, shown: NDArray[np.bool_], sure: NDArray[np.bool_], laplace: bool
) -> NDArray[np.bool_]:
    """A day outside the data's range or in a long gap would mislead most, so each run's ends must be clear."""
    within, places = np.zeros(shown.size, bool), np.flatnonzero(shown)
    firsts = np.flatnonzero(shown & (sure | _has_begun(weights, laplace)))
    lasts = np.flatnonzero(shown & (sure | _has_begun(weights[::-1], laplace)[::-1]))
    for run in np.split(places, np.flatnonzero(np.diff(places) > _GAP) + 1):
        first, last = run[np.isin(run, firsts)], run[np.isin(run, lasts)]
        if first.size and last.size:
            within[first[0] : last[-1] + 1] = True
    return within


def _has_begun(weights: Floats, laplace: bool) -> NDArray[np.bool_]:
    """Whether the sequence clearly begins at each place or before it.

    It begins there if every short stretch from there is clear, so that one lucky weight cannot carry empty ones.
    """
    running, places = np.cumsum(np.pad(weights, (_STRETCH + 1, _STRETCH))), np.arange(weights.size) + _STRETCH
    onwards = [(running[places + k] - running[places]) / np.sqrt(k) for k in range(1, _STRETCH + 1)]
    so_far = (running[places + 1] - running[places + 1 - _STRETCH]) / np.sqrt(_STRETCH)
    return np.asarray((np.min(onwards, axis=0) > _END[laplace]) | (so_far > _BEGUN))


@dataclass(frozen=True)
class _Fit:
    places: Indices
    evidence: float  # the logarithm of how much likelier their weights are than under noise alone
    doubts: Floats
    levels: Floats
    usual: NDArray[np.bool_]  # of a kind that is mostly occupied
    useful: NDArray[np.bool_]  # and also at a level that can be told from noise


def _best_fit(
    weights: Floats, certain: NDArray[np.bool_], lattices: Sequence[Lattice], laplace: bool, alone: float
) -> _Fit | None:
    """The likeliest pattern. Scattered keys, such as codes, can pass for short runs unless that is tried too."""
    parts = []
    for lattice in lattices:
        near = _near_weight(weights[lattice.places], certain[lattice.places], laplace, alone)
        if near.size:
            parts.append(Lattice(lattice.places[near], tuple(kind[near] for kind in lattice.kinds)))
    if not parts:
        return None
    dense = [_fit(weights, certain, part, laplace, _DENSE) for part in parts]
    best = int(np.argmax([fit.evidence for fit in dense]))
    sparse = _fit(weights, certain, parts[best], laplace, _SPARSE)
    return sparse if sparse.evidence > dense[best].evidence else dense[best]


def _fit(weights: Floats, certain: NDArray[np.bool_], lattice: Lattice, laplace: bool, guess: float) -> _Fit:
    """By expectation-maximisation, from a `guess` at the share of places that are occupied."""
    places = lattice.places
    kinds = lattice.kinds or (np.zeros(places.size, np.intp),)
    seen = weights[places, None]
    noise = np.exp(-np.sqrt(2) * np.abs(seen)) / np.sqrt(2) if laplace else _normal(seen, 1)
    if_empty = np.where(certain[places, None], 1e-30, noise + 1e-30)
    if_occupied = (1 - _ODD) * _normal(seen - _LEVELS, np.hypot(1, _SCATTER * _LEVELS))
    if_occupied += _ODD / _LEVELS[-1] * (seen > 0)
    if_occupied[:, 0] = 0
    open_chances = [np.full(places.size, guess ** (1 / len(kinds))) for _ in kinds]
    for _ in range(_PASSES):
        chance = np.minimum(np.prod(open_chances, axis=0), 1 - _RAREST)[:, None] * (_LEVELS > 0)
        likelihoods = chance * if_occupied + (1 - chance) * if_empty
        states, evidence = _forward_backward(likelihoods / if_empty)
        occupied = states * chance * if_occupied / likelihoods
        # Low levels cannot tell empty places from others, so they do not teach.
        within, filled = states @ _USEFUL, occupied @ _USEFUL
        for i, kind in enumerate(kinds):
            others = np.prod([np.ones(places.size), *open_chances[:i], *open_chances[i + 1 :]], axis=0)
            share = (np.bincount(kind, filled) + guess) / (np.bincount(kind, within * others) + 1)
            open_chances[i] = np.minimum(share, 1)[kind]
    usual = chance[:, -1] > 0.5
    return _Fit(places, evidence, 1 - occupied.sum(axis=1), states @ _LEVELS, usual, usual & (within > 0.5))


def _normal(distances: Floats, deviations: Floats | float) -> Floats:
    result: Floats = np.exp(-((distances / deviations) ** 2) / 2) / (deviations * np.sqrt(2 * np.pi))
    return result


def _near_weight(weights: Floats, certain: NDArray[np.bool_], laplace: bool, alone: float) -> Indices:
    """The places in or near a run whose total weight noise cannot explain."""
    running, near = np.append(0, np.cumsum(weights)), _widened(certain, _MARGIN)
    for span in _SPANS:
        if span < weights.size:
            # Sums of a few Laplace noises have heavier tails than Gaussian noise.
            needed = _CLEAR_RUN + laplace * max(alone - _CLEAR_RUN, 0) / np.sqrt(span)
            clear = np.zeros(weights.size, bool)
            starts = np.flatnonzero(running[span:] - running[:-span] > needed * np.sqrt(span))
            clear[starts + span // 2] = True
            near |= _widened(clear, span // 2 + _MARGIN)
    return np.flatnonzero(near)


def _widened(marked: NDArray[np.bool_], by: int) -> NDArray[np.bool_]:
    running, places = np.append(0, np.cumsum(marked)), np.arange(marked.size)
    return np.asarray(running[np.minimum(places + by + 1, marked.size)] > running[np.maximum(places - by, 0)])


def _forward_backward(likelihoods: Floats) -> tuple[Floats, float]:
    """Each place's chance of each level, and the logarithm of the likelihood of them all."""
    size = _LEVELS.size
    moves = _JUMP + _DRIFT * (np.eye(size, k=1) + np.eye(size, k=-1))
    moves[0, 1] = moves[1, 0] = _JUMP
    moves += np.diag(1 - moves.sum(axis=1))
    forward, totals, state = np.empty_like(likelihoods), np.empty(len(likelihoods)), np.eye(size)[0]
    for i, likelihood in enumerate(likelihoods):
        state = state @ moves * likelihood
        totals[i] = state.sum()
        forward[i] = state = state / totals[i]
    backward = moves[0]
    for i in reversed(range(len(likelihoods))):
        forward[i] *= backward
        backward = moves @ (likelihoods[i] * backward)
        backward /= backward.sum()
    return forward / forward.sum(axis=1, keepdims=True), float(np.log(totals).sum())
