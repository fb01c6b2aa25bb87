"""The plan that adds noise to the reports of simulated browsers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.additive import Geometric
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Accuracy, Answer, Outcome, Plan, Progress
from dither._internal.files import Table, column_of
from dither._internal.kinds.attribution.trusted.browsers import Browsers

_INCOMPLETE = (
    "Some browsers converted often enough for budgets to hold reports back, so values may be too low and their "
    "intervals have no upper end. Spend more, or lower the queries' epsilon."
)


@dataclass(frozen=True, kw_only=True)
class BrowserPlan(Plan):
    kind = "on-device attribution"

    browsers: Browsers
    noise: Geometric
    margins: Sequence[int]
    alarm: float  # past this many points, the last cell shows that reports may have been held back

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        progress("Playing events", 0)
        queries = self.browsers.settings.queries
        sizes = [query.histogram_size for query in queries]
        sums = self.browsers.sums(data, salt=meter.public_generator().bytes(16).hex())
        *noisy, signal = meter.run(self.noise, sums, "add up the reports")
        incomplete = signal > self.alarm
        values = np.rint(np.array(noisy, np.float64) / np.repeat(self.browsers.weights, sizes))
        margins = np.repeat(self.margins, sizes)
        numbers = (np.concatenate([np.arange(size) for size in sizes]), values, values - margins)
        high = column_of(values + margins, "integer", missing=incomplete)
        titles = column_of([query.title for query in queries for _ in range(query.histogram_size)], "text")
        table = Table(
            ("query", "index", "value", "value_low", "value_high"),
            ("text", "integer", "integer", "integer", "integer"),
            (titles, *(column_of(column, "integer") for column in numbers), high),
        )
        answers = {"result": Answer(table, table.names[:3])}
        if not incomplete:
            return Outcome(answers, self.accuracy, self.notes)
        accuracy = [
            Accuracy(
                column=entry.column,
                margin=None,
                description=f"Noise is within ±{margin:,} (95%), and the truth may be higher by any amount.",
            )
            for entry, margin in zip(self.accuracy, self.margins, strict=True)
        ]
        return Outcome(answers, accuracy, [*self.notes, _INCOMPLETE])
