"""Apple's sketches, for any text ("Learning with Privacy at Scale", 2017)."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.noise import Source, bernoulli
from dither._internal.kinds.collect.trusted.methods.method import Codes, Method, Setting, Terms
from dither._internal.kinds.collect.trusted.payloads import (
    Counts,
    Rows,
    coin_rows,
    count_by_group,
    one_bit,
    pack,
    parity,
    unpack,
)
from dither._internal.kinds.collect.trusted.values import Keys, coded, hashed, key
from dither._internal.spec import odds_down

MAX_CELLS = 1 << 26


class Hashed(Method):
    domain = "text"

    def codes(self, values: Sequence[object]) -> Codes:
        return coded(values, lambda text: key(self.terms.salt, text), np.uint64)


class Sketch(Hashed):
    """A client draws one of several hash functions, and reports on its value's bucket under that one."""

    settings = ("hashes", "buckets")
    flip: Fraction  # the chance that a bit is turned over

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.hashes = terms.whole("hashes", 1, 65_536)
        self.buckets = terms.whole("buckets", 8, 65_536, power_of_two=True)
        self.once = self.forever = terms.loss
        if self.hashes * self.buckets > MAX_CELLS:
            raise ValueError(f"hashes times buckets may be at most {MAX_CELLS:,}. Lower one of them.")

    def bucket(self, keys: Keys, number: NDArray[Any] | int) -> Counts:
        return (hashed(keys, number) & np.uint64(self.buckets - 1)).view(np.int64)


class CountMeanSketch(Sketch):
    """One bit for each bucket.

    Privacy. The hash function does not depend on the value. Changing the value changes at most two bits before
    they are flipped, and each is kept with odds below exp(epsilon / 2).
    """

    title = "count-mean sketch"

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.width, self.cells = 2 + self.buckets // 8, self.hashes * (self.buckets + 1)
        self.flip = 1 / (odds_down(terms.loss / 2) + 1)
        self.noise = float(self.flip * (1 - self.flip) / (1 - 2 * self.flip) ** 2)

    @classmethod
    def defaults(cls, terms: Terms) -> dict[str, Setting]:
        return {"hashes": 1024, "buckets": 1024}

    def answer(self, source: Source, codes: Codes, setup: Rows) -> Rows:
        number = source.below(self.hashes, codes.size)
        rows = coin_rows(source, self.flip, codes.size, self.buckets)
        at, mask = one_bit(self.bucket(codes, number))
        rows[at] ^= mask
        return np.hstack([pack(number, 2), rows])

    def possible(self, payloads: Rows) -> NDArray[np.bool_]:
        return unpack(payloads[:, :2]) < self.hashes

    def add(self, tally: Counts, payloads: Rows) -> None:
        count_by_group(tally.reshape(self.hashes, -1), unpack(payloads[:, :2]), payloads[:, 2:])


class HadamardSketch(Sketch):
    """One bit of the bucket's Hadamard row.

    Privacy. The hash function and the column do not depend on the value, and the bit is kept with odds below
    exp(epsilon).
    """

    title = "Hadamard count-mean sketch"

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.width, self.cells = 5, self.hashes * self.buckets
        self.flip = 1 / (odds_down(terms.loss) + 1)
        self.noise = float((1 - 2 * self.flip) ** -2)

    @classmethod
    def defaults(cls, terms: Terms) -> dict[str, Setting]:
        return {"hashes": 256, "buckets": 8192}

    def answer(self, source: Source, codes: Codes, setup: Rows) -> Rows:
        number, column = source.below(self.hashes, codes.size), source.below(self.buckets, codes.size)
        bit = parity(column & self.bucket(codes, number)) ^ bernoulli(source, self.flip, codes.size)
        return np.hstack([pack(number, 2), pack(column, 2), pack(bit, 1)])

    def possible(self, payloads: Rows) -> NDArray[np.bool_]:
        number, column, bit = map(unpack, np.hsplit(payloads, [2, 4]))
        return (number < self.hashes) & (column < self.buckets) & (bit < 2)

    def add(self, tally: Counts, payloads: Rows) -> None:
        number, column, bit = map(unpack, np.hsplit(payloads, [2, 4]))
        np.add.at(tally, number * self.buckets + column, 1 - 2 * bit)
