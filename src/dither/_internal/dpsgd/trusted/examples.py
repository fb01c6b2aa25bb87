"""Training examples, grouped by the unit that owns them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dither._internal.arrays import Indices, run_starts
from dither._internal.core.mechanisms import Bounded

Arrays = tuple[NDArray[Any], ...]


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

    def made_up(self, units: int, per_unit: int, rng: np.random.Generator) -> Arrays:
        """So many copies of one random unit.

        Values are from 0 to 1, which suits classes, indices and shares alike. In the first array, which holds the
        inputs, bytes take any value, and numbers have signs half of the time.
        """
        copies = self.blank(units, per_unit)
        for array in copies:
            shape, inputs = array.shape[1:], array is copies[0]
            if array.dtype.kind == "f":
                array[:] = rng.uniform(-rng.integers(2) if inputs else 0, 1, shape)
            else:
                array[:] = rng.integers(256 if inputs and array.dtype == np.uint8 else 2, size=shape)
        return copies

    def _draws(self, units: Indices, per_unit: int, seed: int | None) -> Indices:
        """Example numbers by unit and draw. A unit's examples are cut into equal stretches, with a draw from each."""
        shape = (units.size, per_unit)
        within = np.full(shape, 0.5) if seed is None else np.random.default_rng(seed).random(shape)
        first, sizes = self._starts[units, None], (self._starts[units + 1] - self._starts[units])[:, None]
        places = ((np.arange(per_unit) + within) * sizes / per_unit).astype(np.intp)
        return self._order[first + np.minimum(places, sizes - 1)]

    def _chunk(self, draws: Indices, rows: Indices, size: int) -> Arrays:
        """These draws in these rows, among blanks. With a fixed size, rounding cannot depend on how many are real."""
        chunk = self.blank(size, draws.shape[1])
        for target, array in zip(chunk, self._arrays, strict=True):
            target[rows] = array[draws]
        return chunk
