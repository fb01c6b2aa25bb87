"""Payloads as rows of bytes. Integers are big-endian, and bit 0 is the highest bit of the first byte."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.noise import Source, biased_bytes

Rows = NDArray[np.uint8]
Counts = NDArray[np.int64]


def pack(numbers: NDArray[Any], width: int) -> Rows:
    return numbers.astype(">u8").view(np.uint8).reshape(-1, 8)[:, 8 - width :]


def unpack(rows: Rows) -> Counts:
    numbers = np.zeros(len(rows), np.int64)
    for column in rows.T:
        numbers = numbers << 8 | column
    return numbers


def parity(numbers: NDArray[Any]) -> Counts:
    odd: Counts = np.bitwise_count(numbers).astype(np.int64) & 1
    return odd


def bytes_for(bits: int) -> int:
    return -(-bits // 8)


def _spare(bits: int) -> int:
    """The bits of the last byte that come after the last of `bits`."""
    return (1 << -bits % 8) - 1


def uniform_rows(source: Source, count: int, width: int) -> Rows:
    return np.frombuffer(source.read(count * width), np.uint8).reshape(count, width)


def coin_rows(source: Source, probability: Fraction, count: int, bits: int) -> Rows:
    """Rows of `bits` coins, filled up with zeros to whole bytes."""
    width = bytes_for(bits)
    rows = biased_bytes(source, probability, count * width).reshape(count, width)
    rows[:, -1] &= 255 - _spare(bits)
    return rows


def well_filled(rows: Rows, bits: int) -> NDArray[np.bool_]:
    clear: NDArray[np.bool_] = rows[:, -1] & _spare(bits) == 0
    return clear


def one_bit(places: NDArray[Any]) -> tuple[tuple[Counts, Counts], Rows]:
    """Where the bit at one place in each row lies: an index of bytes, and a mask within each."""
    places = places.astype(np.int64)
    return (np.arange(places.size), places >> 3), (128 >> (places & 7)).astype(np.uint8)


def count_ones(rows: Rows, bits: int) -> Counts:
    """How many rows have each bit set."""
    counts = np.zeros(8 * rows.shape[1], np.int64)
    for start in range(0, len(rows), 255):  # eight counts are added in one word, and none may pass 255
        spread = np.unpackbits(rows[start : start + 255]).view(np.uint64).reshape(-1, rows.shape[1])
        counts += spread.sum(axis=0).view(np.uint8)
    return counts[:bits]


def count_by_group(table: Counts, groups: Counts, rows: Rows) -> None:
    """Add to each group's line of `table` how many of its rows have each bit set, and last how many it has."""
    order = np.argsort(groups.astype(np.uint16), kind="stable")
    sizes = np.bincount(groups, minlength=len(table))
    table[:, -1] += sizes
    ends = np.cumsum(sizes)
    for group in np.flatnonzero(sizes):
        members = order[ends[group] - sizes[group] : ends[group]]
        table[group, :-1] += count_ones(rows[members], table.shape[1] - 1)
