"""Methods for a public list of values. Anything off the list counts as one more value, or as `other`."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.noise import Source, bernoulli, randomized_response
from dither._internal.kinds.collect.trusted.methods.method import Codes, Method, Setting, Terms
from dither._internal.kinds.collect.trusted.payloads import (
    Counts,
    Rows,
    bytes_for,
    coin_rows,
    count_ones,
    one_bit,
    pack,
    parity,
    unpack,
    well_filled,
)
from dither._internal.kinds.collect.trusted.values import coded
from dither._internal.spec import odds_down

MAX_UNARY = 65_536  # values
_NUMBER = 3  # bytes of each integer in a payload
_MAX_BUCKETS = 1024


def list_size(terms: Terms) -> int:
    return len(terms.values) + (terms.other is None)


class Listed(Method):
    domain = "listed"

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.size, self.odds = list_size(terms), odds_down(terms.loss)
        self.once = self.forever = terms.loss
        if not terms.values or self.size < 2:
            raise ValueError("this method needs a list of values, and two if one of them is `other`.")

    def codes(self, values: Sequence[object]) -> Codes:
        places = {value: place for place, value in enumerate(self.terms.values)}
        other = self.size - 1 if self.terms.other is None else places[self.terms.other]

        def place(text: str) -> int:
            # A column of whole numbers with gaps is often saved as 3.0.
            return places.get(text if text in places else re.sub(r"^(-?\d+)\.0+$", r"\1", text), other)

        return coded(values, place, np.int64)


class Supporting(Listed):
    """A report supports its client's value with chance `own`, and each other value with chance `stray`."""

    own: float
    stray: float
    gap: float

    def _supports(self, own: Fraction, stray: Fraction) -> None:
        self.own, self.stray, self.gap = float(own), float(stray), float(own - stray)
        self.noise = float(stray * (1 - stray) / (own - stray) ** 2)


class RandomizedResponse(Supporting):
    """The value itself, or another.

    Privacy. Every report has one of two chances, whose ratio is the odds, and those are below exp(epsilon).
    """

    title = "randomized response"

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.width, self.cells = _NUMBER, self.size
        self._supports(self.odds / (self.odds + self.size - 1), 1 / (self.odds + self.size - 1))

    def answer(self, source: Source, codes: Codes, setup: Rows) -> Rows:
        return pack(randomized_response(source, self.odds, codes, self.size), _NUMBER)

    def possible(self, payloads: Rows) -> NDArray[np.bool_]:
        return unpack(payloads) < self.size

    def add(self, tally: Counts, payloads: Rows) -> None:
        np.add.at(tally, unpack(payloads), 1)


class Unary(Supporting):
    """One bit for each value (Wang, Blocki, Li and Jha, 2017).

    Privacy. The value's own bit is a fair coin, and each other is 1 with chance q = 1 / (odds + 1). Changing the
    value swaps the laws of two bits, which changes the chance of a report by at most (1 - q) / q, the odds.
    """

    title = "optimised unary encoding"

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        if self.size > MAX_UNARY:
            raise ValueError(f"unary encoding takes at most {MAX_UNARY:,} values. Use hashing.")
        self.width, self.cells = bytes_for(self.size), self.size
        self._supports(Fraction(1, 2), 1 / (self.odds + 1))

    def answer(self, source: Source, codes: Codes, setup: Rows) -> Rows:
        rows = coin_rows(source, 1 / (self.odds + 1), codes.size, self.size)
        at, mask = one_bit(codes)
        rows[at] = rows[at] & ~mask | mask * source.below(2, codes.size)
        return rows

    def possible(self, payloads: Rows) -> NDArray[np.bool_]:
        return well_filled(payloads, self.size)

    def add(self, tally: Counts, payloads: Rows) -> None:
        tally += count_ones(payloads, self.size)


class LocalHashing(Supporting):
    """Randomized response on a hash of the value into a few buckets (Wang, Blocki, Li and Jha, 2017).

    Each bit of the hash is the parity of the value's place under a random mask. Two values then collide with chance
    exactly 1 / buckets, and one Walsh-Hadamard transform of the tally finds the support of all values at once.

    Privacy. The masks do not depend on the value. Given them, a report is randomized response.
    """

    title = "optimised local hashing"
    settings = ("buckets",)

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.buckets = self.reach = terms.whole("buckets", 2, _MAX_BUCKETS, power_of_two=True)
        self._masks = self.buckets.bit_length() - 1
        self.width, self.cells = _NUMBER * (self._masks + 1), 1 << (self.size - 1).bit_length()
        self._supports(self.odds / (self.odds + self.buckets - 1), Fraction(1, self.buckets))

    @classmethod
    def defaults(cls, terms: Terms) -> dict[str, Setting]:
        odds, choices = odds_down(terms.loss), (1 << bits for bits in range(1, _MAX_BUCKETS.bit_length()))
        return {"buckets": min(choices, key=lambda buckets: (odds + buckets - 1) ** 2 / (buckets - 1))}

    def answer(self, source: Source, codes: Codes, setup: Rows) -> Rows:
        masks = [source.below(self.cells, codes.size) for _ in range(self._masks)]
        bucket = np.sum([parity(mask & codes) << bit for bit, mask in enumerate(masks)], axis=0)
        said = randomized_response(source, self.odds, bucket, self.buckets)
        return np.hstack([pack(numbers, _NUMBER) for numbers in (*masks, said)])

    def _fields(self, payloads: Rows) -> list[Counts]:
        return [unpack(field) for field in np.hsplit(payloads, self._masks + 1)]

    def possible(self, payloads: Rows) -> NDArray[np.bool_]:
        *masks, said = self._fields(payloads)
        fits: NDArray[np.bool_] = (said < self.buckets) & (np.max(masks, axis=0) < self.cells)
        return fits

    def add(self, tally: Counts, payloads: Rows) -> None:
        """The values that a report supports have as their transform one sign for each subset of its masks."""
        *masks, said = self._fields(payloads)
        signs = [1 - 2 * (said >> bit & 1) for bit in range(self._masks)]
        cell, sign = np.zeros_like(said), np.ones_like(said)
        tally[0] += said.size
        for subset in range(1, self.buckets):  # in Gray's order, where each differs from the last by one mask
            bit = (subset & -subset).bit_length() - 1
            cell ^= masks[bit]
            sign *= signs[bit]
            np.add.at(tally, cell, sign)


class Hadamard(Listed):
    """One number (Acharya, Sun and Zhang, 2019). A value favours those where its Hadamard row is +1, in its block.

    Privacy. With chance `signal` the report is uniform on the favoured half of one block, and otherwise on all
    blocks. So every report has one of two chances, whose ratio is 1 + 2 blocks signal / (1 - signal): the odds.
    """

    title = "Hadamard response"
    settings = ("blocks",)

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.blocks = terms.whole("blocks", 1, self.size)
        self.span = 1 << (-(-self.size // self.blocks)).bit_length()  # row 0 is all +1, so no value has it
        self.width, self.cells = _NUMBER, self.blocks * self.span
        self.signal = (self.odds - 1) / (self.odds - 1 + 2 * self.blocks)
        self.noise = float(1 / (self.blocks * self.signal**2))  # if values are spread over the blocks

    @classmethod
    def defaults(cls, terms: Terms) -> dict[str, Setting]:
        return {"blocks": max(1, min(math.floor(odds_down(terms.loss) / 2), list_size(terms)))}

    def places(self, codes: Codes) -> tuple[Counts, Counts]:
        """The block and the row of each."""
        return codes % self.blocks, codes // self.blocks + 1

    def answer(self, source: Source, codes: Codes, setup: Rows) -> Rows:
        block, row = self.places(codes)
        column = source.below(self.span, codes.size)
        column ^= parity(column & row) * (row & -row)  # pairs each column of -1 with one of +1
        favoured = bernoulli(source, self.signal, codes.size)
        said = np.where(favoured, block * self.span + column, source.below(self.cells, codes.size))
        return pack(said, _NUMBER)

    def possible(self, payloads: Rows) -> NDArray[np.bool_]:
        return unpack(payloads) < self.cells

    def add(self, tally: Counts, payloads: Rows) -> None:
        np.add.at(tally, unpack(payloads), 1)
