"""Many coins of one bias, eight to a byte, each with exactly that bias."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.noise.source import Source

_SLOTS = 1 << 16
_BATCH = 1 << 17  # bytes made at once; small enough to stay in the processor's cache


def biased_bytes(source: Source, probability: Fraction, size: int) -> NDArray[np.uint8]:
    """`size` bytes, whose bits are independent and each 1 with exactly this probability.

    Sixteen random bits choose a slot of a table in which each byte has its share of slots, rounded down. A draw of
    one of the few spare slots is settled in the same way, by a table of what the rounding left out.
    """
    if not 0 <= probability <= 1:
        raise ValueError("a probability lies between 0 and 1")
    draws = np.empty(size, np.uint8)
    for start in range(0, size, _BATCH):
        draws[start : start + _BATCH] = _drawn(source, probability, min(_BATCH, size - start), 0)
    return draws


def _drawn(source: Source, probability: Fraction, size: int, depth: int) -> NDArray[np.uint8]:
    table, _ = _table(probability, depth)
    slots = np.frombuffer(source.read(2 * size), "<u2")
    draws = table.take(slots, mode="clip")
    spare = np.flatnonzero(slots >= table.size)
    if spare.size:
        draws[spare] = _drawn(source, probability, spare.size, depth + 1)
    return draws


@lru_cache(maxsize=128)
def _table(probability: Fraction, depth: int) -> tuple[NDArray[np.uint8], tuple[Fraction, ...]]:
    """The byte in each slot that is not spare, and the chance left over for a byte with 0 to 8 ones."""
    if depth:
        weights = _table(probability, depth - 1)[1]
    else:
        weights = tuple(probability**ones * (1 - probability) ** (8 - ones) for ones in range(9))
    whole = sum(math.comb(8, ones) * weight for ones, weight in enumerate(weights))
    shares = [_SLOTS * weight / whole for weight in weights]
    slots = [math.floor(shares[byte.bit_count()]) for byte in range(256)]
    return np.repeat(np.arange(256, dtype=np.uint8), slots), tuple(share % 1 for share in shares)
