"""Random bytes, and exactly uniform integers made from them."""

import hashlib
import os

import numpy as np

from dither._internal.arrays import Integers

WORD_LIMIT = 2**62
"""Magnitudes below this are held in int64, which leaves room to add two of them."""


class Source:
    """The operating system's cryptographic generator. It keeps no state, so a fork cannot repeat it."""

    def read(self, count: int) -> bytes:
        return os.urandom(count)

    def below(self, bound: int, size: int) -> Integers:
        """`size` independent integers, each uniform on 0 to `bound` - 1."""
        if bound == 1:
            return np.zeros(size, np.int64)
        if bound > WORD_LIMIT:
            return self._below_wide(bound, size)
        width = next((n for n in (1, 2, 4) if bound <= 256**n // 16), 8)
        # Words past the last whole multiple of the bound would favour small remainders.
        largest = 256**width // bound * bound - 1
        words = np.frombuffer(self.read(size * width), f"<u{width}")
        draws: Integers = (words % bound).astype(np.int64)
        rejected = np.flatnonzero(words > largest)
        if rejected.size:
            draws[rejected] = self.below(bound, rejected.size)
        return draws

    def _below_wide(self, bound: int, size: int) -> Integers:
        width = bound.bit_length() // 8 + 2
        raw = self.read(size * width)
        words = np.array([int.from_bytes(raw[i : i + width]) for i in range(0, len(raw), width)], object)
        draws: Integers = words % bound
        rejected = np.flatnonzero(words >= 256**width // bound * bound)
        if rejected.size:
            draws[rejected] = self._below_wide(bound, rejected.size)
        return draws


class BulkSource(Source):
    """OpenSSL's cryptographic generator, which is several times quicker where megabytes are needed.

    It is seeded from the operating system, and again after a fork.
    """

    def read(self, count: int) -> bytes:
        import ssl

        return ssl.RAND_bytes(count)


class SeededSource(Source):
    """A repeatable stream for tests and audits. Whoever knows the seed can remove the noise."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._reads = 0

    def read(self, count: int) -> bytes:
        self._reads += 1
        return hashlib.shake_128(f"{self._seed}/{self._reads}".encode()).digest(count)
