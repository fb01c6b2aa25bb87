"""Sharing each conversion among the touches before it, in time that grows as n log n.

A conversion's touches are a run of the sorted touches. The run is cut into blocks of 1, 2, 4, ... touches by the
binary digits of its length, so no pair of a touch and a conversion is ever listed.

Privacy. Blocks are placed from the run's own end, and nothing is subtracted from a running total. So the same
floating-point operations give a unit's credit, to the last bit, whoever else is in the arrays.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, totals

Integers = NDArray[np.int64]
Model = Literal["last-touch", "first-touch", "linear", "time-decay"]


class Touches:
    """Touches sorted by lane and then by time. A lane is one unit's clicks, or its impressions."""

    def __init__(self, lane: Integers, time: Integers) -> None:
        self._time = time
        self._moments, rank = np.unique(time, return_inverse=True)
        self._places = lane * (self._moments.size + 1) + rank

    def between(self, lane: Integers, first: Integers, last: Integers) -> tuple[Integers, Integers]:
        """The run of each lane's touches from `first` to `last`, both included, as its start and its stop."""
        base = lane * (self._moments.size + 1)
        start = np.searchsorted(self._places, base + np.searchsorted(self._moments, first))
        stop = np.searchsorted(self._places, base + np.searchsorted(self._moments, last, "right"))
        return start, np.maximum(start, stop)

    def winners(self, start: Integers, stop: Integers, model: Model) -> tuple[Integers, Integers]:
        """The part of each non-empty run that earns credit. Touches at one time win together."""
        if model == "last-touch":
            return np.searchsorted(self._places, self._places[stop - 1]), stop
        if model == "first-touch":
            return start, np.searchsorted(self._places, self._places[start], "right")
        return start, stop

    def share(self, start: Integers, stop: Integers, amounts: list[Floats], half_life: float) -> list[Floats]:
        """What each touch gets of each amount, when a touch's weight halves with every `half_life` of age."""
        time, length = self._time, stop - start
        sizes = [1 << power for power in range(int(length.max(initial=0)).bit_length())]

        def decay(earlier: Integers, later: Integers) -> Floats:
            # A gap is negative only between two lanes, where the result is multiplied by zero or never used.
            weights: Floats = np.exp2(-np.maximum(later - earlier, 0) / half_life)
            return weights

        def blocks(size: int) -> tuple[Integers, Integers, Floats]:
            """The runs with a block of this size, its last touch, and that one's weight beside the run's last."""
            runs = np.flatnonzero(length & size)
            last = stop[runs] - 1 - (length[runs] & (size - 1))
            return runs, last, decay(time[last], time[stop[runs] - 1])

        whole, block = np.zeros(length.size), np.ones(time.size)  # a block is known by its last touch
        for size in sizes:
            runs, last, weight = blocks(size)
            whole[runs] += block[last] * weight
            block[size:] += block[:-size] * decay(time[:-size], time[size:])
        shares = [np.zeros(time.size) for _ in amounts]
        for size in reversed(sizes):
            halves = decay(time[:-size], time[size:])
            runs, last, weight = blocks(size)
            for share, amount in zip(shares, amounts, strict=True):
                share[:-size] += share[size:] * halves  # each block of twice the size pays its earlier half
                share += totals(last, amount[runs] / whole[runs] * weight, time.size)
        return shares
