"""Playing an event log to one simulated browser for each unit, and adding up their reports.

Privacy. The guarantee is the project's usual one, for a unit with all its events, and does not rest on the draft's
budgets. A cell is held in grid points, `weight` of them for each unit of value, and Laplace noise of scale
ALLOWANCE / epsilon points is added to every cell. A unit's reports are added only while their values fit in
ALLOWANCE points, and a histogram adds up to at most its value. So one unit moves the vector by at most ALLOWANCE in
L1, whatever its browser's random draws were. Those therefore need not be secret, and ordinary randomness will do.
Weights are rounded down, so no query has less noise than the draft asks.

The allowance is taken by the value of each conversion, whether or not it matched. Were it taken by the histogram, the
impressions of one epoch could decide which later reports count, and the draft's budgets do not pay for that.

One more cell tells whether reports may have been held back. A unit for which that is possible puts the rest of its
allowance there, and scales its reports down if that is less than `_SIGNAL`. So it still moves the vector by at most
ALLOWANCE. Within the events that are played, its conversions alone decide this too.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from dither._internal.core.mechanisms import Bounded
from dither._internal.core.ownership import PrivateData
from dither._internal.kinds.attribution.browser.settings import Settings
from dither._internal.kinds.attribution.trusted.device import Device
from dither._internal.kinds.attribution.trusted.events import MAX_EVENTS, EventLog, Report, Row
from dither._internal.notes import Note

ALLOWANCE = 2**32  # sums are exact for 2^31 units
_SIGNAL = ALLOWANCE // 8
_SURVEYED = 20_000  # rows that are tried out for the steward


@dataclass(frozen=True)
class Browsers:
    table: str
    columns: Sequence[str]
    unit: str  # its column
    log: EventLog
    settings: Settings
    weights: Sequence[int]  # for each query

    def sums(self, data: PrivateData, salt: str) -> Bounded:
        """The histograms of all queries, end to end, and then the cell for reports that may have been held back."""
        queries = self.settings.queries
        sizes = [query.histogram_size for query in queries]
        places = {
            query.batch: (start, weight)
            for query, start, weight in zip(queries, accumulate(sizes, initial=0), self.weights, strict=False)
        }
        points = np.zeros(sum(sizes) + 1, np.int64)
        for rows in self._browsers(data):
            own, used, incomplete = Counter[int](), 0, len(rows) > MAX_EVENTS
            for report in self._play(rows, salt):
                if isinstance(report, Report) and (place := places.get(report.batch)):
                    start, weight = place
                    needed = weight * report.options.value
                    fits = used + needed <= ALLOWANCE
                    incomplete |= report.at_risk or not fits
                    if fits:
                        used += needed
                        own.update(
                            {start + index: weight * value for index, value in report.histogram.items()}
                        )
            room = min(used, ALLOWANCE - _SIGNAL) if incomplete else used
            for cell, amount in own.items():
                points[cell] += amount * room // used
            if incomplete:
                points[-1] += ALLOWANCE - room
        return Bounded(points, ALLOWANCE, 1)

    def check(self, data: PrivateData) -> Sequence[Note]:
        batches = {query.batch for query in self.settings.queries}
        problems, tried, reports = Counter[str](), 0, 0
        for rows in self._browsers(data):
            for report in self._play(rows, ""):
                if isinstance(report, str):
                    problems[report] += 1
                elif report.batch in batches:
                    reports += 1
                else:
                    problems["a site, histogramSize, epsilon and maxValue that no query has"] += 1
            if (tried := tried + len(rows)) >= _SURVEYED:
                break
        notes = [
            Note(f"{self.table}: of {tried:,} events tried, {count:,} have {problem}, and add nothing.")
            for problem, count in problems.most_common(5)
        ]
        if not reports:
            notes.append(Note("No event that was tried gives a report for any query.", serious=True))
        return notes

    def _browsers(self, data: PrivateData) -> Sequence[Sequence[Row]]:
        return data.units(self.table, self.columns).trusted_rows()

    def _play(self, rows: Sequence[Row], salt: str) -> Iterator[Report | str]:
        """A browser's draws follow from its own id, so that no other unit's rows can move them."""
        draws = random.Random(f"{salt} {min(ascii(row[self.unit]).lower() for row in rows)}")
        return self.log.play(rows, Device(self.settings, draws.random), self.settings)
