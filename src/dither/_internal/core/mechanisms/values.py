"""What goes into a mechanism, and what comes out.

The inputs are opaque. Their underscored fields are private data, which only mechanisms and replays may read. Their
other fields are public. Whoever makes one vouches for its sensitivity: `bounding`, `declare`, or a `trusted` folder.
"""

import math
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Integers
from dither._internal.core.accounting import Distribution
from dither._internal.core.noise import Source

Norm = Literal[1, 2]
Keys = TypeVar("Keys")

FINE = 1 << 20
"""The fewest grid points into which a sensitivity is divided, where values are real."""

Sieve = Callable[[Source, Integers], tuple[NDArray[np.intp], Integers]]
"""Adds noise to weights, and gives the places of those that pass a threshold, with their noisy values."""

_CHECKED_BLOCKS = 16


@dataclass(frozen=True, eq=False)
class Private(ABC):
    """An input to a mechanism. It declares how far one unit can move it, in a form that a replay can check."""

    @abstractmethod
    def _reading(self) -> Any:
        """A copy of the private content, which outlives the data."""

    @abstractmethod
    def _moved(self, before: Any, after: Any) -> float:
        """The distance between two readings, as a share of what one unit is declared able to cause."""


def _share(changes: Iterable[int], sensitivity: int, norm: Norm) -> float:
    """Whether this passes 1 is decided in integers."""
    length, allowed = sum(abs(change) ** norm for change in changes), sensitivity**norm
    if length <= allowed:
        return float((length / allowed) ** (1 / norm)) if length else 0.0
    return max((length / allowed) ** (1 / norm), math.nextafter(1, 2)) if allowed else math.inf


def _changes(before: NDArray[Any], after: NDArray[Any]) -> list[int]:
    moved = before != after
    return [int(new) - int(old) for old, new in zip(before[moved], after[moved], strict=True)]


@dataclass(frozen=True, eq=False)
class Bounded(Private):
    """An integer vector of public length that one unit moves by at most `sensitivity` in `norm`."""

    _values: NDArray[np.int64] = field(repr=False)
    sensitivity: int
    norm: Norm
    step: float | NDArray[np.float64] = 1.0  # what one grid point is worth, overall or in each cell

    def _reading(self) -> NDArray[np.int64]:
        return self._values.copy()

    def _moved(self, before: NDArray[np.int64], after: NDArray[np.int64]) -> float:
        if before.shape != after.shape:
            return math.inf
        return _share(_changes(before, after), self.sensitivity, self.norm)


@dataclass(frozen=True, eq=False)
class Scores(Private):
    """Integer scores of public candidates. One unit moves each by at most `sensitivity`, either way."""

    _values: NDArray[np.int64] = field(repr=False)
    sensitivity: int
    step: float = 1.0

    def _reading(self) -> NDArray[np.int64]:
        return self._values.copy()

    def _moved(self, before: NDArray[np.int64], after: NDArray[np.int64]) -> float:
        if before.shape != after.shape:
            return math.inf
        return _share([max(map(abs, _changes(before, after)), default=0)], self.sensitivity, 1)


@dataclass(frozen=True, eq=False)
class Candidates(Private, Generic[Keys]):
    """Weights on the keys that occur in the data, in key order; even their number is private.

    A unit that holds t keys adds `shares[t - 1]` to each of them, and never to more than `len(shares)`.
    A key that no unit adds to is absent.
    """

    _values: NDArray[np.int64] = field(repr=False)
    _keys_at: Callable[[NDArray[np.intp]], Keys] = field(repr=False)
    shares: tuple[int, ...]
    norm: Norm

    @property
    def sensitivity(self) -> int:
        return self.shares[0]

    def _sifted(self, source: Source, sieve: Sieve) -> tuple[Keys, Integers]:
        """Every weight goes through the sieve exactly once."""
        passed, noised = sieve(source, self._values)
        return self._keys_at(passed), noised

    def _gathered(self) -> tuple[Keys, Integers]:
        """Every key, and its exact weight."""
        return self._keys_at(np.arange(self._values.size)), self._values

    def _reading(self) -> list[tuple[Any, int]]:
        keys: Any
        keys, weights = self._gathered()
        listed = keys.tolist() if isinstance(keys, np.ndarray) else keys.rows()
        return list(zip(listed, weights.tolist(), strict=True))

    def _moved(self, before: list[tuple[Any, int]], after: list[tuple[Any, int]]) -> float:
        old, new = dict(before), dict(after)
        both = old | new
        alone = [both[key] for key in old.keys() ^ new.keys()]
        if (len(old), len(new)) != (len(before), len(after)) or len(alone) > len(self.shares):
            return math.inf
        return max(
            _share((new.get(key, 0) - old.get(key, 0) for key in both), self.sensitivity, self.norm),
            _share([max(alone, default=0)], self.shares[len(alone) - 1], 1),
        )


@dataclass(frozen=True, eq=False)
class Answers(Private):
    """Positions in `categories`, for a public list of respondents. One unit changes at most one of them."""

    _values: NDArray[np.int64] = field(repr=False)
    categories: tuple[Any, ...]

    def _reading(self) -> NDArray[np.int64]:
        return self._values.copy()

    def _moved(self, before: NDArray[np.int64], after: NDArray[np.int64]) -> float:
        return float(np.sum(before != after)) if before.shape == after.shape else math.inf


@dataclass(frozen=True, eq=False)
class Proposal(Private):
    """A value whose sensitivity is small only on some data, and how safely this data is among those.

    One unit moves `_distance` by at most 1. Wherever it is above 0, one unit moves `_value` by at most
    `sensitivity` grid points. With a sensitivity of 0 the value may be anything, and is then unchanged.
    """

    _value: Any = field(repr=False)
    _distance: int = field(repr=False)
    sensitivity: int
    step: float = 1.0

    def _reading(self) -> tuple[Any, int]:
        return self._value, self._distance

    def _moved(self, before: tuple[Any, int], after: tuple[Any, int]) -> float:
        distance = float(abs(after[1] - before[1]))
        if not (before[1] or after[1]):
            return distance
        change = after[0] - before[0] if self.sensitivity else int(repr(after[0]) != repr(before[0]))
        return max(distance, _share([change], self.sensitivity, 1))


@dataclass(frozen=True, eq=False)
class Estimator(Private):
    """Units in an order fixed by their content, and a function of any of them with values from 0 to FINE."""

    _units: Sequence[Any] = field(repr=False)
    _estimate: Callable[[Sequence[Any]], int] = field(repr=False)
    bounds: tuple[float, float]  # what 0 and FINE stand for

    def _by_block(self, places: Iterable[int], count: int) -> list[int]:
        blocks: list[list[Any]] = [[] for _ in range(count)]
        for unit, place in zip(self._units, places, strict=True):
            blocks[place].append(unit)
        return list(map(self._estimate, blocks))

    def _reading(self) -> list[int]:
        """Estimates on blocks dealt by content, of which one unit must change only its own."""
        places = (zlib.crc32(repr(unit).encode()) % _CHECKED_BLOCKS for unit in self._units)
        return self._by_block(places, _CHECKED_BLOCKS)

    def _moved(self, before: list[int], after: list[int]) -> float:
        return float(sum(old != new for old, new in zip(before, after, strict=True)))


@dataclass(frozen=True, eq=False)
class Budgeted(Private):
    """Units, the epsilon that each one allows, and a statistic that can be taken of any of them."""

    _units: Sequence[Any] = field(repr=False)
    _epsilons: NDArray[np.float64] = field(repr=False)
    _statistic: Callable[[Sequence[Any]], Private] = field(repr=False)
    blank: Private  # the statistic of no units, which shows its public fields

    def _reading(self) -> tuple[Counter[float], Any]:
        return Counter(self._epsilons.tolist()), self._statistic(self._units)._reading()

    def _moved(self, before: tuple[Counter[float], Any], after: tuple[Counter[float], Any]) -> float:
        units = (before[0] - after[0]).total() + (after[0] - before[0]).total()
        return max(units, self.blank._moved(before[1], after[1]))


@dataclass(frozen=True, eq=False)
class Noisy:
    """A mechanism's output. Anything may be done with it, at no further cost."""

    values: NDArray[np.float64]
    noise: Distribution
    step: float | NDArray[np.float64]

    @property
    def deviation(self) -> NDArray[np.float64]:
        return np.broadcast_to(self.noise.deviation * self.step, self.values.shape)

    def margin(self, miss: float) -> NDArray[np.float64]:
        """A distance that the noise in a cell exceeds with probability at most `miss`."""
        return np.broadcast_to(float(self.noise.tail(miss / 2)) * self.step, self.values.shape)
