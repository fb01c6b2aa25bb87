"""When trips start, and the time between their points. `measurements` has the privacy argument."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.kinds.trajectory.curves import Curve, octaves, smoothed
from dither._internal.kinds.trajectory.measurements import TripMeasurer
from dither._internal.kinds.trajectory.partitions import Span
from dither._internal.kinds.trajectory.tracks import Tracks
from dither._internal.kinds.trajectory.trusted.handles import Trips
from dither._internal.postprocess.shrinkage import scaled_to, shrunk

DAY = 86_400  # seconds

DEPARTURES, HOURS, PACES = "when trips start", "time of day", "time between points"
WEIGHTS: dict[str, float] = {DEPARTURES: 2, HOURS: 2, PACES: 2}

_ZOOM_SHARE = 0.025


@dataclass(frozen=True)
class Timing:
    """What is public about a table's times."""

    span: Span
    declared: bool  # the span is the data's own, and not just all that is possible
    daily: bool  # times are seconds, with midnight at 0


@dataclass(frozen=True, eq=False)
class Clock:
    span: Span
    departures: Curve  # over the span's keys
    hours: Curve | None  # the second of the day, where trips start over many days
    paces: Curve | None  # None where a trip has one time

    def times(self, tracks: Tracks, generator: np.random.Generator) -> Floats:
        count = tracks.starts.size
        starts = self.span.times(self.departures.draw(count, generator))
        if self.hours:
            starts += self.hours.draw(count, generator) - starts % DAY
        paces = self.paces.draw(count, generator) if self.paces else np.zeros(count)
        turn = np.arange(tracks.trip.size) - tracks.starts[tracks.trip]
        if self.span.last is not None:  # a trip that would run past the end is hurried
            starts = np.clip(starts, self.span.first, self.span.last)
            paces = np.minimum(paces, (self.span.last - starts) / np.maximum(tracks.sizes - 1, 1))
        return starts[tracks.trip] + paces[tracks.trip] * turn


def measure_clock(measurer: TripMeasurer, trips: Trips, timing: Timing, packed: bool) -> tuple[Clock, bool]:
    """The clock, and whether the times of departure stood out from the noise."""
    span, tally = timing.span, partial(trips.departures, timing.span)
    found = (
        (0.0, 1.0) if timing.declared else measurer.zoom(tally, 0, 1, _ZOOM_SHARE, "find the span of time")
    )
    low, high = found or (0, 1)
    edges = np.linspace(low, high, int(np.clip(measurer.clarity(DEPARTURES) / 3, 4, 200)) + 1)
    departures = smoothed(measurer.measure(tally(edges), DEPARTURES), edges) or Curve.between(low, high)
    hours = paces = None
    if timing.daily and np.ptp(span.times(departures.at(np.array([0.1, 0.9])))) > 4 * DAY:
        edges = np.linspace(0, DAY, 25 if measurer.clarity(HOURS) > 50 else 9)
        noisy = measurer.measure(trips.hours(edges), HOURS)
        hours = Curve.of(
            edges, shrunk(noisy.values, scaled_to(noisy.values, np.diff(edges)), noisy.deviation)
        )
    else:
        measurer.skip(HOURS)
    if packed:
        measurer.skip(PACES)
    else:
        paces = measurer.curve(
            trips.paces, lambda steps: np.append(0, octaves(2**-7, 2**37, steps)), PACES, Curve.between(1, 60)
        )
    return Clock(span, departures, hours, paces), found is not None
