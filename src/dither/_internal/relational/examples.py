"""Training examples, grouped by the unit that owns them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dither._internal.mechanisms import Bounded
from dither._internal.mechanisms.training import RADIUS, Summands
from dither._internal.relational.blocks import run_starts
from dither._internal.relational.vectors import Indices

Arrays = tuple[NDArray[Any], ...]

_CHUNK = 256


@dataclass(frozen=True, eq=False)
class Examples:
    """An opaque handle on arrays with a row for each example. Their types, and the shapes of their rows, are public.

    Privacy. A unit's vector is computed from `per_unit` draws of its own examples, and is clipped as a whole. So the
    number of examples that it has changes neither the sensitivity nor the size of any array.
    """

    _arrays: Arrays = field(repr=False)
    _order: Indices = field(repr=False)  # of the examples, by unit
    _starts: Indices = field(repr=False)  # each unit's first place in that order, and last the end

    @classmethod
    def of(cls, arrays: Sequence[ArrayLike], owners: ArrayLike | None = None) -> "Examples":
        """Without `owners`, each example is a unit. The arrays are not copied."""
        held = tuple(map(np.asarray, arrays))
        unit = np.arange(len(held[0])) if owners is None else np.asarray(owners)
        if any(len(array) != unit.size for array in held):
            raise ValueError("the arrays and the owners differ in length")
        order = np.argsort(unit, kind="stable")
        return cls(held, order, np.append(np.flatnonzero(run_starts(unit[order])), unit.size))

    @property
    def _units(self) -> int:
        return self._starts.size - 1

    def count(self) -> Bounded:
        """The number of units."""
        return Bounded(np.array([self._units], np.int64), 1, 1)

    def blank(self, units: int, per_unit: int) -> Arrays:
        """Zeros in place of the examples of so many units."""
        return tuple(np.zeros((units, per_unit, *array.shape[1:]), array.dtype) for array in self._arrays)

    def summands(self, vectors: Callable[..., NDArray[Any]], clip: float, per_unit: int = 1) -> Summands:
        """`vectors` takes arrays of shape (units, per_unit, ...), and returns a row for each unit.

        It is trusted to compute each row from that unit's examples alone, and to raise on no value.
        """

        def total(units: Indices, seed: int | None) -> NDArray[np.int64]:
            summed = np.zeros(vectors(*self.blank(1, per_unit)).size, np.int64)
            for arrays, held in self._chunks(units, per_unit, _CHUNK, seed):
                summed += on_grid(vectors(*arrays).reshape(_CHUNK, -1)[:held], clip).sum(axis=0)
            return summed

        return Summands(self._units, total, clip)

    def _chunks(
        self, units: Indices, per_unit: int, size: int, seed: int | None
    ) -> Iterator[tuple[Arrays, int]]:
        """The examples of `size` units at a time, and how many of those are real.

        The last chunk is filled up with blanks, as the rounding of one unit's arithmetic could otherwise depend on
        how many others there are. A unit's examples are cut into `per_unit` equal stretches, with a draw from each.
        """
        shape = (units.size, per_unit)
        within = np.full(shape, 0.5) if seed is None else np.random.default_rng(seed).random(shape)
        first, sizes = self._starts[units, None], (self._starts[units + 1] - self._starts[units])[:, None]
        places = ((np.arange(per_unit) + within) * sizes / per_unit).astype(np.intp)
        drawn = self._order[first + np.minimum(places, sizes - 1)]
        for start in range(0, units.size, size):
            rows, chunk = drawn[start : start + size], self.blank(size, per_unit)
            for target, array in zip(chunk, self._arrays, strict=True):
                target[: len(rows)] = array[rows]
            yield chunk, len(rows)


def on_grid(vectors: NDArray[Any], clip: float) -> NDArray[np.int64]:
    """Each row as integers of length at most RADIUS, which stands for `clip`. A row that is not finite is zero.

    Entries are rounded towards zero, which shortens a row. The margin covers the rounding error of its length.
    """
    with np.errstate(all="ignore"):
        scaled = np.asarray(vectors, np.float64) / clip
        lengths = np.sqrt(np.square(scaled).sum(axis=1, keepdims=True))
        scaled *= RADIUS * (1 - 1e-7) / np.maximum(lengths, 1)
        return np.where(np.isfinite(lengths), scaled, 0).astype(np.int64)
