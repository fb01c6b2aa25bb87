"""Apple's sequence fragment puzzle, which lets the server find words that nobody listed."""

import string
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.noise import Source
from dither._internal.kinds.collect.trusted.methods.method import Codes, Method, Setting, Terms
from dither._internal.kinds.collect.trusted.methods.sketches import MAX_CELLS, CountMeanSketch
from dither._internal.kinds.collect.trusted.payloads import Counts, Rows, pack
from dither._internal.kinds.collect.trusted.values import Keys, coded, hashed, key

TAGS = 256
UNKNOWN = "?"  # stands for any character outside the alphabet
_MAX_ALPHABET = 62


class Words(Method):
    """The word in one sketch, and in another two of its letters with a short hash of the whole, its tag.

    Privacy. Where the two letters start does not depend on the word. Given that, a report is two independent
    count-mean sketch reports, whose epsilons add up to the whole.
    """

    title = "sequence fragment puzzle"
    domain = "text"
    settings = ("hashes", "buckets", "length", "alphabet", "word_share")

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.length, share = terms.whole("length", 2, 16), terms.chance("word_share")
        letters = terms.settings["alphabet"]
        if self.length % 2 or not Decimal("0.01") <= share <= Decimal("0.99"):
            raise ValueError("the setting length must be even, and word_share from 0.01 to 0.99.")
        if not isinstance(letters, str) or not 0 < len(set(letters.lower())) == len(letters) <= _MAX_ALPHABET:
            raise ValueError(f"the alphabet must be text with 1 to {_MAX_ALPHABET} different characters.")
        if letters != letters.lower() or UNKNOWN in letters:
            raise ValueError(f"the alphabet must be in lower case, and {UNKNOWN} is kept for all else.")
        self.symbols = ("", UNKNOWN, *letters)  # the first fills a word up to its length
        self.starts = self.length // 2
        self.word = CountMeanSketch(replace(terms, epsilon=terms.loss * share))
        self.fragment = CountMeanSketch(replace(terms, epsilon=terms.loss * (1 - share)))
        self.width, self.cells = 1 + 2 * self.word.width, (1 + self.starts) * self.word.cells
        self.once = self.forever = terms.loss
        self.noise = self.word.noise
        if self.cells > MAX_CELLS:
            raise ValueError(f"its sketches would have over {MAX_CELLS:,} cells. Lower hashes or buckets.")

    @classmethod
    def defaults(cls, terms: Terms) -> dict[str, Setting]:
        sketch: dict[str, Setting] = {"hashes": 256, "buckets": 1024}
        return sketch | {"length": 10, "alphabet": string.ascii_lowercase, "word_share": Decimal("0.25")}

    def spelled(self, text: str) -> str:
        """The word as it is counted."""
        return "".join(c if c in self.symbols else UNKNOWN for c in text.lower()[: self.length])

    def key_and_tag(self, word: str) -> tuple[int, int]:
        whole = key(self.terms.salt, word)
        return whole, whole >> 56

    def fragment_keys(self, numbers: Counts) -> Keys:
        """Of fragments numbered as (tag, first symbol, second symbol) in mixed radix."""
        return hashed(np.uint64(key(self.terms.salt, "")), numbers)

    def codes(self, values: Sequence[object]) -> Codes:
        """The word's key, and then the number of its fragment at each start."""
        radix = len(self.symbols)

        def code(text: str) -> list[int]:
            word = self.spelled(text)
            whole, tag = self.key_and_tag(word)
            digits = [*map(self.symbols.index, word), *[0] * (self.length - len(word))]
            return [
                whole,
                *((tag * radix + digits[i]) * radix + digits[i + 1] for i in range(0, self.length, 2)),
            ]

        return coded(values, code, np.uint64).reshape(-1, 1 + self.starts)

    def answer(self, source: Source, codes: Codes, setup: Rows) -> Rows:
        start = source.below(self.starts, len(codes))
        fragments = self.fragment_keys(codes[np.arange(len(codes)), 1 + start])
        word = self.word.answer(source, codes[:, 0], setup)
        return np.hstack([pack(start, 1), word, self.fragment.answer(source, fragments, setup)])

    def possible(self, payloads: Rows) -> NDArray[np.bool_]:
        word, fragment = np.hsplit(payloads[:, 1:], 2)
        return (payloads[:, 0] < self.starts) & self.word.possible(word) & self.fragment.possible(fragment)

    def add(self, tally: Counts, payloads: Rows) -> None:
        word, fragment = np.hsplit(payloads[:, 1:], 2)
        words, *fragments = tally.reshape(1 + self.starts, -1)
        self.word.add(words, word)
        for start, sketch in enumerate(fragments):
            self.fragment.add(sketch, fragment[payloads[:, 0] == start])
