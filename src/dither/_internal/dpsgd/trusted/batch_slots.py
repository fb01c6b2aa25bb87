"""Which row of which chunk each sampled unit is computed in.

Privacy. A kernel may round a row differently by its place in a chunk, as MKL does by alignment on some processors. If
units filled the rows in order, one more unit would move all that follow it, and so change their vectors a little. So
rows are sorted into kinds that gave the same bits on made-up inputs. Each unit draws a kind by itself and takes the
next free row of that kind: others decide which of those it gets, which changes nothing. Trials see no private value.
They are evidence and not proof, and kernels are trusted to round a row without regard to what other rows hold.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Indices

Trial = Callable[[np.random.Generator], NDArray[Any] | None]
"""Runs one made-up unit in every row, and gives what each row computed, or None if it failed."""

_EARLY_TRIALS, _LATER_TRIALS = 40, 4  # rows that differ in one short sum can agree seven times in eight
_ENOUGH = 16


class BatchSlots:
    """For one function on chunks of `rows` units."""

    def __init__(self, rows: int) -> None:
        self._rows, self.steps, self._trials = rows, 0, 0
        self._kinds: Indices = np.zeros(rows, np.intp)

    @property
    def kinds(self) -> Indices:
        """Until enough trials have shown rows to be alike, each is a kind of its own."""
        return self._kinds if self._trials >= _ENOUGH else np.arange(self._rows)

    def review(self, trial: Trial) -> None:
        """Call this before each step. Weights such as zeros can hide a difference, so steps 2, 4, 8... try again."""
        self.steps += 1
        if self.steps & (self.steps - 1):
            return
        rng = np.random.default_rng(self.steps)
        for _ in range(_EARLY_TRIALS if self.steps <= 2 else _LATER_TRIALS):
            results = trial(rng)
            if results is None or not np.isfinite(results).all() or not results.any():
                continue
            self._trials += 1
            if any((results[row] != results[first]).any() for row, first in enumerate(self._kinds)):
                self._split(results)

    def _split(self, results: NDArray[Any]) -> None:
        """A kind is named by its first row."""
        firsts: dict[tuple[int, bytes], int] = {}
        keys = zip(self._kinds.tolist(), map(np.ndarray.tobytes, results), strict=True)
        self._kinds = np.array([firsts.setdefault(key, row) for row, key in enumerate(keys)], np.intp)

    def chunks(self, units: int, seed: int | None) -> Iterator[tuple[Indices, Indices]]:
        """For each chunk: which of the units are in it, and their rows, in rising order.

        With no seed, every unit has the kind of the first row.
        """
        kinds, first = self.kinds, np.zeros(units, np.intp)
        drawn = kinds[
            first if seed is None else np.random.default_rng([seed, 0, 1]).integers(self._rows, size=units)
        ]
        slots = np.empty(units, np.intp)
        for kind in np.unique(drawn):
            members, rows = np.flatnonzero(drawn == kind), np.flatnonzero(kinds == kind)
            chunk, place = np.divmod(np.arange(members.size), rows.size)
            slots[members] = chunk * self._rows + rows[place]
        order = np.argsort(slots)
        for members in np.split(order, np.flatnonzero(np.diff(slots[order] // self._rows)) + 1):
            if members.size:
                yield members, slots[members] % self._rows
