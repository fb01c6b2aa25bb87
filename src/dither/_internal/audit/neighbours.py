"""Pairs of neighbouring inputs that often expose a fault, for each common meaning of "neighbouring"."""

import math
from collections.abc import Callable
from typing import Any

from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.spec import find_name

Pairs = list[tuple[Any, Any]]


def _number(size: int) -> Pairs:
    """One whole number, which moves by 1."""
    return [(start, start + 1) for start in (0, 1, -1, size, 100, 10**6)]


def _counts(size: int) -> Pairs:
    """A list of counts, of which one moves by 1."""
    starts = [0] * size, [1] * size, [100] * size, list(range(size))
    return [
        (start, [n + (i == place) for i, n in enumerate(start)])
        for start in starts
        for place in (0, size - 1)
    ]


def _queries(size: int) -> Pairs:
    """A list of answers, each of which moves by up to 1, either way."""
    half, rest = size // 2, size - size // 2
    others = [[2] * size, [0] * size, [0] * half + [2] * rest, [2] * half + [0] * rest]
    for odd, usual in ((2, 1), (0, 1), (2, 0), (0, 2)):
        others += [[odd] + [usual] * (size - 1), [usual] * (size - 1) + [odd]]
    return [*(([1] * size, other) for other in others), ([1] * half + [0] * rest, [0] * half + [1] * rest)]


def _records(size: int) -> Pairs:
    """A list of people's values, to which one is added."""
    hostile = (0, 1, -1, 1e9, -1e9, math.inf, math.nan)
    starts: list[list[float]] = [[0] * size, [1] * size]
    return [([], [1]), *((start, [*start, value]) for start in starts for value in hostile)]


_KINDS: dict[str, Callable[[int], Pairs]] = {
    "number": _number,
    "counts": _counts,
    "queries": _queries,
    "records": _records,
}


def pairs_of(kind: str, size: int) -> Pairs:
    return _KINDS[find_name(kind, _KINDS, "kind of input")](whole_number("The size", size, most=1000))
