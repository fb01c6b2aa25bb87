"""Dividing a charge between measurements of trips, and the measurements that all methods share.

Privacy. Each is one mechanism on the meter, on a sum of per-unit vectors that `Vectors.bounded` clips, or on a
histogram in which each unit has one vote. Bins, limits and shares of the charge come from public facts and from
earlier noisy results.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Vectors
from dither._internal.core.mechanisms import Meter, Noisy, Schedule
from dither._internal.kinds.trajectory.curves import Curve, main_run, smoothed
from dither._internal.kinds.trajectory.trusted.handles import Trips

_CAPS: Floats = np.exp2(np.arange(17.0))
_UNITS_SHARE, TRIPS_SHARE = 0.03, 0.015
_ZOOM_BINS, _FEW_BINS, _ZOOMS = 64, 12, 7
_ZOOM_CLARITY = 30  # the deviations of noise that all units together should make in a round
_UNBIASED = 1000  # the units that may be scaled down, in deviations of the noise that the whole charge buys


@dataclass
class TripMeasurer:
    meter: Meter
    generator: np.random.Generator
    weights: Mapping[str, float]  # of the steps that share whatever counting and zooming leave
    units: float = 1
    limit: float = 1  # a unit with more trips counts for this many
    schedule: Schedule = field(init=False)

    def __post_init__(self) -> None:
        self.schedule = Schedule(self.meter, sum(self.weights.values()))

    def count(self, trips: Trips) -> int | None:
        """The number of trips, unless noise hides it. This also sets the number of units, and the limit on one."""
        meter, each = self.meter, trips.count()
        noisy = meter.add_noise(
            each.lengths(np.ones(1), 1, _CAPS, 1), meter.share(_UNITS_SHARE), "see how many trips units have"
        )
        if not (run := main_run(noisy)):
            self.units = max(float(noisy.deviation[0]), 1)
            return None
        # The faint bins beside a run may be noise, which in a bin of large units would be millions of trips.
        clear = run.start + np.flatnonzero(
            noisy.values[run] >= min(3 * noisy.deviation[0], noisy.values[run].max())
        )
        kept = slice(run.start, clear[-1] + 1)
        counts, caps = np.maximum(noisy.values, 0)[kept], _CAPS[kept]
        self.units = max(float(counts.sum()), 1)
        self.limit = self.typical(counts, caps)
        counted = meter.add_noise(each.bounded(caps[-1], 1), meter.share(TRIPS_SHARE), "count trips")
        return max(round(np.clip(counted.values[0], self.units / 2, 2 * counts @ caps)), 1)

    def typical(self, counts: Floats, sizes: Floats) -> float:
        """A limit for units of these sizes. The less the noise matters, the fewer units it scales down."""
        spared = 1 - _UNBIASED * self.meter.multiplier(self.meter.left.amount) / self.units
        place = int(np.searchsorted(np.cumsum(counts) / max(counts.sum(), 1e-9), min(spared, 0.99)))
        return float(sizes[min(place, sizes.size - 1)]) if spared > 0 else 1

    def clarity(self, step: str, part: float = 1) -> float:
        """All units together, in deviations of the noise that this part of a step would have."""
        return self.units / self.meter.multiplier(self.schedule.peek(self.weights[step] * part))

    def amount(self, step: str, part: float = 1) -> Fraction:
        return self.schedule.step_budget(self.weights[step] * part).take()

    def skip(self, step: str) -> None:
        self.schedule.drop(self.weights[step])

    def measure(self, vectors: Vectors, step: str, part: float = 1, limit: float | None = None) -> Noisy:
        """A unit's trips seldom all fall in one cell, so its length in L2 is less than their number."""
        norm = self.meter.norm
        bounded = vectors.bounded(limit or self.limit ** (1 if norm == 1 else 0.75), norm)
        return self.meter.add_noise(bounded, self.amount(step, part), step)

    def curve(
        self, tally: Callable[[Floats], Vectors], bins: Callable[[float], Floats], step: str, otherwise: Curve
    ) -> Curve:
        """`bins` gives edges, with so many bins to each doubling. `otherwise` stands in where noise hides all."""
        edges = bins(float(np.clip(np.sqrt(self.clarity(step) / 12), 1, 8)))
        return smoothed(self.measure(tally(edges), step), edges) or otherwise

    def zoom(
        self,
        tally: Callable[[Floats], Vectors],
        low: float,
        high: float,
        most: float,
        purpose: str,
        circle: bool = False,
    ) -> tuple[float, float] | None:
        """The part of a range where the data lies, by histograms that close in on it, or None if it is not seen.

        Each round takes at most the share `most` of what is left. On a circle, the part may run past the ends.
        """
        meter, found, bins = self.meter, None, _ZOOM_BINS
        for turn in range(_ZOOMS):
            wanted = (_ZOOM_CLARITY * meter.multiplier(meter.left.amount) / self.units) ** meter.norm
            edges = np.linspace(low, high, bins + 1)
            amount = meter.share(float(np.clip(wanted, most / 20, most)))
            noisy = meter.add_noise(tally(edges).bounded(1, meter.norm), amount, purpose)
            width, turned = edges[1] - edges[0], _emptiest(noisy) if circle and not turn else 0
            counts = np.roll(noisy.values, -turned)
            run = main_run(Noisy(counts, noisy.noise, noisy.step))
            if not run and bins == _FEW_BINS:
                break
            if not run:  # the data may be spread too thinly over so many
                bins = _FEW_BINS
                continue
            spare = max(1 if bins > _FEW_BINS else 0.5, (run.stop - run.start) / 8)
            start, stop = (low + width * (turned + end) for end in (run.start - spare, run.stop + spare))
            if circle and stop - start < high - low and not turn:
                low, high = start, stop
            elif not turned:
                low, high = max(low, start), min(high, stop)
            found = low, high
            clear = np.maximum(counts - noisy.deviation, 0)[run]
            filled = clear.sum() ** 2 / (clear @ clear)  # bins
            if filled >= bins**0.5 / 2 or run.stop - run.start > bins / 2:
                break
        return found


def _emptiest(noisy: Noisy) -> int:
    """The middle of the longest stretch of a circle of bins in which none stands out."""
    full = np.flatnonzero(noisy.values > 3.5 * noisy.deviation)
    if not full.size:
        return 0
    gaps = np.diff(full, append=full[0] + noisy.values.size)
    return int(full[gaps.argmax()] + (gaps.max() + 1) // 2) % noisy.values.size
