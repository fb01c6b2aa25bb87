"""RAPPOR (Erlingsson, Pihur and Korolova, 2014)."""

import math
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.noise import Source
from dither._internal.kinds.collect.trusted.methods.method import Codes, Setting, Terms
from dither._internal.kinds.collect.trusted.methods.sketches import Hashed
from dither._internal.kinds.collect.trusted.payloads import (
    Counts,
    Rows,
    bytes_for,
    coin_rows,
    count_by_group,
    one_bit,
    pack,
    unpack,
    well_filled,
)
from dither._internal.kinds.collect.trusted.values import Keys, hashed
from dither._internal.spec import log_up

_MAX_CELLS = 65_536
_DECIMALS = 15


class Rappor(Hashed):
    """The value's Bloom filter in the client's cohort, randomised once for good and again for each report.

    Privacy. The cohort does not depend on the value. Changing the value sets at most `hashes` bits and clears at
    most as many. An answer turns each bit over with chance f / 2, which bounds all reports made from it by
    2 hashes log((1 - f/2) / (f/2)). In one report a set bit is 1 with chance `own` and a clear one with chance
    `stray`, so that each pair of a set and a cleared bit costs the logarithm of their odds ratio.
    """

    title = "RAPPOR"
    settings = ("bits", "hashes", "cohorts", "f", "p", "q")

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.bits, self.hashes = terms.whole("bits", 2, 4096), terms.whole("hashes", 1, 8)
        self.cohorts = terms.whole("cohorts", 1, _MAX_CELLS // self.bits)
        self._f, self._p, self._q = f, p, q = terms.chance("f"), terms.chance("p"), terms.chance("q")
        if not (0 < f < 1 and p < q):
            raise ValueError("RAPPOR needs f above 0 and below 1, and p below q.")
        own, stray = f * (p + q) / 2 + (1 - f) * q, f * (p + q) / 2 + (1 - f) * p
        self.own, self.stray, self.gap = float(own), float(stray), float(own - stray)
        self.once = self.hashes * log_up(own * (1 - stray) / (stray * (1 - own)))
        self.forever = 2 * self.hashes * log_up((2 - f) / f)
        self.width, self.cells = 2 + bytes_for(self.bits), self.cohorts * (self.bits + 1)
        self.noise = float(stray * (1 - stray) / (own - stray) ** 2) / self.hashes
        if terms.epsilon is not None and self.once > terms.epsilon:
            raise ValueError(
                f"f, p and q give one report an epsilon of {float(self.once):.5g}, which is more than is stated. "
                "Change them, or leave epsilon out."
            )

    @classmethod
    def defaults(cls, terms: Terms) -> dict[str, Setting]:
        """Chrome's filter, with coins by which one report costs epsilon and an answer twice that."""
        shape: dict[str, Setting] = {"bits": 128, "hashes": 2, "cohorts": 32}
        if terms.settings.keys() & {"f", "p", "q"}:
            return shape
        hashes = terms.whole("hashes", 1, 8) if "hashes" in terms.settings else 2
        each = min(float(terms.loss) / (2 * hashes), 10) * (1 - 1e-6)
        f, p = 2 / (1 + math.exp(2 * each)), (1 - math.tanh(each / 2) / math.tanh(each)) / 2
        coarse = _DECIMALS if not 0.01 < each < 4 else 10
        rounded = [Decimal(math.ceil(chance * 10**coarse)).scaleb(-coarse) for chance in (f, p)]
        return shape | {"f": rounded[0], "p": rounded[1], "q": 1 - rounded[1]}

    def bloom(self, keys: Keys, cohort: Counts | int) -> list[Counts]:
        """Each key's bit under each hash function. Two may coincide."""
        numbers = (cohort * self.hashes + i for i in range(self.hashes))
        return [(hashed(keys, number) % np.uint64(self.bits)).view(np.int64) for number in numbers]

    def setup(self, source: Source, count: int) -> Rows:
        return pack(source.below(self.cohorts, count), 2)

    def answer(self, source: Source, codes: Codes, setup: Rows) -> Rows:
        filters = np.zeros((codes.size, self.width - 2), np.uint8)
        for at, mask in map(one_bit, self.bloom(codes, unpack(setup))):
            filters[at] |= mask
        return np.hstack([setup, filters ^ coin_rows(source, self._f / 2, codes.size, self.bits)])

    def refresh(self, source: Source, answers: Rows) -> Rows:
        if_set, if_clear = (coin_rows(source, coin, len(answers), self.bits) for coin in (self._q, self._p))
        return np.hstack([answers[:, :2], answers[:, 2:] & if_set | ~answers[:, 2:] & if_clear])

    def possible(self, payloads: Rows) -> NDArray[np.bool_]:
        return (unpack(payloads[:, :2]) < self.cohorts) & well_filled(payloads, self.bits)

    def add(self, tally: Counts, payloads: Rows) -> None:
        count_by_group(tally.reshape(self.cohorts, -1), unpack(payloads[:, :2]), payloads[:, 2:])
