"""Finding words that nobody listed, by joining the frequent fragments that share a tag."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from statistics import NormalDist

import numpy as np

from dither._internal.kinds.collect.estimators import Guess, discoveries, sketched
from dither._internal.kinds.collect.trusted.methods.words import TAGS, Words
from dither._internal.kinds.collect.trusted.payloads import Counts

_LEAST_SCORE = 2.5  # standard errors, for a fragment to be tried
_MAX_PRODUCT = 4000  # words tried for one tag
_FALSE_SHARES = (0.02, 0.005)  # among the words with sure fragments, and among the rest

Piece = tuple[float, str]  # a fragment's score and its letters


def counted(method: Words, tally: Counts, reports: int, words: list[str]) -> Guess:
    keys = np.array([method.key_and_tag(word)[0] for word in words], np.uint64)
    return sketched(method.word, tally[: method.word.cells], reports, keys)


def discover(method: Words, tally: Counts, reports: int) -> list[str]:
    """The words whose own sketch confirms them, most frequent first.

    That sketch has noise of its own, so the fragments may decide how words are grouped for the test. The few whose
    every fragment is beyond doubt are tested apart from the many that chance could have put together.
    """
    weakest = dict(_joined(method, _pieces(method, tally)))
    words = list(weakest)
    guess = counted(method, tally, reports, words)
    scores = guess.estimate / np.sqrt(guess.variance)
    certain = -NormalDist().inv_cdf(1 / (TAGS * len(method.symbols) ** 2))
    sure = np.array([score > certain for score in weakest.values()], np.bool_)
    groups = np.flatnonzero(sure), np.flatnonzero(~sure)
    tests = zip(groups, _FALSE_SHARES, strict=True)
    found = np.concatenate([group[discoveries(scores[group], share)] for group, share in tests])
    return [words[i] for i in found[np.argsort(-guess.estimate[found])]]


def _pieces(method: Words, tally: Counts) -> dict[int, list[list[Piece]]]:
    """For each tag and each start, the likely fragments, best first."""
    radix = len(method.symbols)
    numbers = np.arange(TAGS * radix**2)
    numbers = numbers[(numbers // radix % radix > 0) | (numbers % radix == 0)]  # nothing follows a word's end
    keys = method.fragment_keys(numbers)
    pieces: dict[int, list[list[Piece]]] = defaultdict(lambda: [[] for _ in range(method.starts)])
    for start, sketch in enumerate(tally.reshape(1 + method.starts, -1)[1:]):
        if not (reports := int(sketch.reshape(method.fragment.hashes, -1)[:, -1].sum())):
            return {}
        guess = sketched(method.fragment, sketch, reports, keys)
        scores = guess.estimate / np.sqrt(guess.variance)
        likely = np.flatnonzero(scores > _LEAST_SCORE)
        for i in likely[np.argsort(-scores[likely])]:
            tag, pair = divmod(int(numbers[i]), radix**2)
            pieces[tag][start].append((scores[i], "".join(method.symbols[s] for s in divmod(pair, radix))))
    return pieces


def _joined(method: Words, pieces: dict[int, list[list[Piece]]]) -> Iterator[tuple[str, float]]:
    """Each word that has the tag of its fragments, with the score of the weakest."""
    for tag, starts in pieces.items():
        for choices in _lengths(starts):
            while math.prod(map(len, choices)) > _MAX_PRODUCT:
                min((each for each in choices if each[1:]), key=lambda each: each[-1]).pop()
            for parts in product(*choices):
                word = "".join(letters for _, letters in parts)
                if word and method.key_and_tag(word)[1] == tag:
                    yield word, min(parts)[0]


def _lengths(starts: list[list[Piece]]) -> Iterator[list[list[Piece]]]:
    """For each length of word, the fragments that have the right number of letters at each start."""
    for length in range(1, 2 * len(starts) + 1):
        yield [
            [piece for piece in each if len(piece[1]) == min(max(length - 2 * start, 0), 2)]
            for start, each in enumerate(starts)
        ]
