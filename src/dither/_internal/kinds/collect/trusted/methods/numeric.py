"""Microsoft's methods for a number within bounds (Ding, Kulkarni and Yekhanin, 2017)."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.noise import Source, bernoulli
from dither._internal.kinds.collect.trusted.methods.method import Codes, Method, Setting, Terms
from dither._internal.kinds.collect.trusted.payloads import (
    Counts,
    Rows,
    bytes_for,
    coin_rows,
    count_ones,
    one_bit,
    pack,
    uniform_rows,
    unpack,
    well_filled,
)
from dither._internal.kinds.collect.trusted.values import as_number
from dither._internal.spec import log_up, odds_down

_FINE = 32  # bits of a value's position between two grid points
_SORTED = 1 << 20  # random numbers sorted at once


class Numeric(Method):
    """An answer turns bits over with chance `turn`, and each report does so again with chance `flip`."""

    domain = "number"

    def __init__(self, terms: Terms, changed: int) -> None:
        """`changed` is how many bits can differ between two values."""
        super().__init__(terms)
        if terms.bounds is None:
            raise ValueError("this method needs bounds, such as 0 and 100.")
        self.low, self.high = terms.bounds
        self._turn, self.flip = 1 / (odds_down(terms.loss / changed) + 1), terms.chance("flip")
        if self.flip >= Fraction(1, 2):
            raise ValueError("the setting flip must be below 0.5, or reports would say nothing.")
        wrong = self._turn + self.flip - 2 * self._turn * self.flip  # just one of them happens
        self.wrong, self.gap = float(wrong), float(1 - 2 * wrong)
        self.forever, self.once = terms.loss, min(terms.loss, changed * log_up((1 - wrong) / wrong))

    def held(self, values: Sequence[object]) -> NDArray[np.float64]:
        """Within the bounds, or NaN."""
        numbers: NDArray[np.float64] = np.fromiter(map(as_number, values), float, len(values))
        return np.clip(numbers, self.low, self.high)


class Mean(Numeric):
    """1BitMean. The value is rounded to a grid at random, by an offset that a client which remembers keeps.

    Privacy. Whatever the value, the bit is 1 with a chance between `turn` and 1 - `turn`, whose ratio is below
    exp(epsilon). The offset does not depend on the value, and what is not a number counts as the middle.
    """

    title = "one-bit mean"
    settings = ("steps", "flip")

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms, 1)
        self.steps, self.width, self.cells = terms.whole("steps", 1, 65_536), 1, 1
        self.noise = ((self.high - self.low) / self.gap) ** 2 / 4  # at worst, for the sum of the values

    @classmethod
    def defaults(cls, terms: Terms) -> dict[str, Setting]:
        return {"steps": 1, "flip": 0}

    def codes(self, values: Sequence[object]) -> Codes:
        share = np.nan_to_num((self.held(values) - self.low) / (self.high - self.low), nan=0.5)
        return np.rint(share * (self.steps << _FINE)).astype(np.int64)

    def setup(self, source: Source, count: int) -> Rows:
        return uniform_rows(source, count, _FINE // 8)

    def rounded(self, codes: Codes, setup: Rows) -> Codes:
        return (codes + unpack(setup)) >> _FINE

    def answer(self, source: Source, codes: Codes, setup: Rows) -> Rows:
        high = source.below(self.steps, codes.size) < codes
        return pack(high ^ bernoulli(source, self._turn, codes.size), 1)

    def refresh(self, source: Source, answers: Rows) -> Rows:
        return answers ^ pack(bernoulli(source, self.flip, len(answers)), 1)

    def possible(self, payloads: Rows) -> NDArray[np.bool_]:
        return payloads[:, 0] < 2

    def add(self, tally: Counts, payloads: Rows) -> None:
        tally += np.count_nonzero(payloads)


class Histogram(Numeric):
    """dBitFlip. A client picks some of the equal buckets, and says of each whether its value lies there.

    Privacy. The pick does not depend on the value. Changing the value changes at most two bits, and each is kept
    with odds below exp(epsilon / 2). What is not a number lies in no bucket, which changes no more bits.
    """

    title = "d-bit histogram"
    settings = ("buckets", "bits", "flip")

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms, 2)
        self.buckets = terms.whole("buckets", 2, 1024)
        self.bits = terms.whole("bits", 1, self.buckets)
        self.width, self.cells = 2 * bytes_for(self.buckets), 2 * self.buckets
        self.noise = self.buckets / self.bits * self.wrong * (1 - self.wrong) / self.gap**2
        steps = np.arange(self.buckets + 1)
        self.edges = self.low + (self.high - self.low) * steps / self.buckets

    @classmethod
    def defaults(cls, terms: Terms) -> dict[str, Setting]:
        return {"buckets": 10, "bits": terms.settings.get("buckets", 10), "flip": 0}

    def codes(self, values: Sequence[object]) -> Codes:
        held = self.held(values)
        return np.where(np.isnan(held), self.buckets, np.searchsorted(self.edges[1:-1], held, side="right"))

    def setup(self, source: Source, count: int) -> Rows:
        picked = np.ones((count, self.buckets), np.bool_)
        if self.bits < self.buckets:
            step = _SORTED // self.buckets
            for start in range(0, count, step):
                part = picked[start : start + step]
                part[:] = np.argsort(source.below(1 << 62, part.size).reshape(part.shape), axis=1) < self.bits
        return np.packbits(picked, axis=1)

    def answer(self, source: Source, codes: Codes, setup: Rows) -> Rows:
        rows = coin_rows(source, self._turn, codes.size, self.buckets)
        at, mask = one_bit(codes % self.buckets)
        rows[at] ^= mask * (codes < self.buckets)
        return np.hstack([setup, rows & setup])

    def refresh(self, source: Source, answers: Rows) -> Rows:
        picked, said = np.hsplit(answers, 2)
        return np.hstack([picked, said ^ coin_rows(source, self.flip, len(answers), self.buckets) & picked])

    def possible(self, payloads: Rows) -> NDArray[np.bool_]:
        picked, said = np.hsplit(payloads, 2)
        right: NDArray[np.bool_] = np.bitwise_count(picked).sum(axis=1) == self.bits
        right &= ~np.any(said & ~picked, axis=1)
        return right & well_filled(picked, self.buckets)

    def add(self, tally: Counts, payloads: Rows) -> None:
        tally += np.concatenate([count_ones(half, self.buckets) for half in np.hsplit(payloads, 2)])
