"""The plan that adds noise to the reports of simulated browsers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.additive import Geometric
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Answer, Outcome, Plan, Progress
from dither._internal.files import Table, column_of
from dither._internal.kinds.attribution.trusted.browsers import Browsers


@dataclass(frozen=True, kw_only=True)
class BrowserPlan(Plan):
    kind = "on-device attribution"

    browsers: Browsers
    noise: Geometric
    margins: Sequence[int]

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        progress("Playing events", 0)
        queries = self.browsers.settings.queries
        sizes = [query.histogram_size for query in queries]
        sums = self.browsers.sums(data, salt=meter.public_generator().bytes(16).hex())
        noisy = meter.run(self.noise, sums, "add up the reports")
        values = np.rint(np.array(noisy, np.float64) / np.repeat(self.browsers.weights, sizes))
        margins = np.repeat(self.margins, sizes)
        numbers = (
            np.concatenate([np.arange(size) for size in sizes]),
            values,
            values - margins,
            values + margins,
        )
        titles = column_of([query.title for query in queries for _ in range(query.histogram_size)], "text")
        table = Table(
            ("query", "index", "value", "value_low", "value_high"),
            ("text", "integer", "integer", "integer", "integer"),
            (titles, *(column_of(column, "integer") for column in numbers)),
        )
        return Outcome({"result": Answer(table, table.names[:3])}, self.accuracy, self.notes)
