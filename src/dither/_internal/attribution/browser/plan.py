"""The plan that plays an event log to one simulated browser for each unit, and adds up the reports with noise.

Privacy. The guarantee is the project's usual one, for a unit with all its events, and does not rest on the draft's
budgets. A cell is held in grid points, `weight` of them for each unit of value, and Laplace noise of scale
_ALLOWANCE / epsilon points is added to every cell. A unit's reports are added only while their values fit in
_ALLOWANCE points, and a histogram adds up to at most its value. So one unit moves the vector by at most _ALLOWANCE in
L1, whatever its browser's random draws were. Those therefore need not be secret, and ordinary randomness will do.
Weights are rounded down, so no query has less noise than the draft asks.

The allowance is taken by the value of each conversion, whether or not it matched. Were it taken by the histogram, the
impressions of one epoch could decide which later reports count, and the draft's budgets do not pay for that.
"""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate

import duckdb
import numpy as np

from dither._internal.accounting import Loss, show, sqrt_down
from dither._internal.attribution import arguments
from dither._internal.attribution.browser.device import Device
from dither._internal.attribution.browser.events import MAX_EVENTS, EventLog, Report, Row
from dither._internal.attribution.browser.options import MILLION
from dither._internal.attribution.browser.settings import Settings
from dither._internal.errors import InputError
from dither._internal.files import Note, Table, column_of
from dither._internal.mechanisms import Bounded, Meter
from dither._internal.mechanisms.additive import Geometric
from dither._internal.relational import PrivateData, Warehouse
from dither._internal.release import Accuracy, Answer, Outcome, Plan, Progress
from dither._internal.spec import Days

_ALLOWANCE = 2**32  # sums are exact for 2^31 units
_SURVEYED = 20_000  # rows that are tried out for the steward


@dataclass(frozen=True, kw_only=True)
class BrowserPlan(Plan):
    kind = "on-device attribution"

    table: str
    unit: str  # its column
    log: EventLog
    settings: Settings
    noise: Geometric
    weights: Sequence[int]  # for each query
    margins: Sequence[int]

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        progress("Playing events", 0)
        queries = self.settings.queries
        sizes = [query.histogram_size for query in queries]
        places = {
            query.batch: (start, weight)
            for query, start, weight in zip(queries, accumulate(sizes, initial=0), self.weights, strict=False)
        }
        secret, points = meter.public_generator().bytes(16).hex(), np.zeros(sum(sizes), np.int64)
        for rows in self._browsers(data):
            left = _ALLOWANCE
            for report in self._play(rows, secret):
                if isinstance(report, Report) and (place := places.get(report.batch)):
                    start, weight = place
                    if (needed := weight * report.options.value) <= left:
                        left -= needed
                        for index, value in report.histogram.items():
                            points[start + index] += weight * value
        noisy = meter.run(self.noise, Bounded(points, _ALLOWANCE, 1), "add up the reports")
        values = np.rint(np.array(noisy, np.float64) / np.repeat(self.weights, sizes))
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

    def diagnose(self, data: PrivateData) -> Sequence[Note]:
        try:
            browsers = self._browsers(data)
        except (duckdb.Error, MemoryError):  # a failure that the data caused must not be had for free
            return ()
        batches = {query.batch for query in self.settings.queries}
        problems, tried, reports = Counter[str](), 0, 0
        for rows in browsers:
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
        return notes + [Note("No event that was tried gives a report for any query.", serious=True)] * (
            not reports
        )

    def _browsers(self, data: PrivateData) -> Sequence[Sequence[Row]]:
        return data.units(self.table, list(self.reads[self.table])).trusted_rows()

    def _play(self, rows: Sequence[Row], secret: str) -> Iterator[Report | str]:
        """A browser's draws follow from its own id, so that no other unit's rows can move them."""
        draws = random.Random(f"{secret} {min(ascii(row[self.unit]).lower() for row in rows)}")
        return self.log.play(rows, Device(self.settings, draws.random), self.settings)


def plan_browsers(warehouse: Warehouse, events: object, settings: Settings, offered: Loss) -> BrowserPlan:
    spec = warehouse.spec
    table = arguments.private_table(spec, events)
    if not (unit := spec.tables[table].unit) or spec.unit.period:
        raise InputError(
            "A browser keeps its budgets from one event to the next, so the log needs a unit column that names the "
            "browser, in a project with no period. Make one with `dither init LOG --unit COLUMN`."
        )
    log, cost = EventLog.of(spec, table), offered.without_delta()
    epsilon = cost.amount if cost.currency == "epsilon" else sqrt_down(2 * cost.amount)
    weights = [math.floor(_ALLOWANCE / (epsilon * query.scale)) for query in settings.queries]
    for query, weight in zip(settings.queries, weights, strict=True):
        if weight * query.max_value > _ALLOWANCE:
            least = query.max_value / query.scale
            raise InputError(
                f"One report of the largest value for {query.title!r} would cost more than this release. Give "
                f"--{cost.currency} {show(least if cost.currency == 'epsilon' else least**2 / 2)} or more, or lower "
                "that query's epsilon."
            )
        if not weight:
            raise InputError(
                f"The noise for {query.title!r} is too large beside this release's cost to be held exactly. "
                "Spend less, or lower that query's maxValue."
            )
    noise = Geometric(epsilon)
    reach = noise.margin(Bounded(np.zeros(1, np.int64), _ALLOWANCE, 1))
    margins = [math.ceil(reach / weight - 0.5) for weight in weights]  # values are rounded to whole numbers
    described = settings.model_dump(mode="json", exclude={"public_suffixes"})
    return BrowserPlan(
        request=f"histograms of {table}, budgeted on each device, for {_listed(settings)}",
        identity=[table, described, sorted(settings.public_suffixes)],
        cost=cost,
        reads={table: list(dict.fromkeys([unit, log.time, *log.columns.values()]))},
        names=["result"],
        accuracy=[
            Accuracy(
                column=f"value of {query.title}", margin=margin, description=f"Within ±{margin:,} (95%)."
            )
            for query, margin in zip(settings.queries, margins, strict=True)
        ],
        mechanisms=[noise.name],
        notes=_promise(settings, spec.unit.name, epsilon, warehouse.days),
        table=table,
        unit=unit,
        log=log,
        settings=settings,
        noise=noise,
        weights=weights,
        margins=margins,
    )


def _listed(settings: Settings) -> str:
    shown = [
        f"{q.site} ({q.histogram_size:,} cells, epsilon {q.epsilon:g}, maxValue {q.max_value:,})"
        for q in settings.queries[:5]
    ]
    return ", ".join(shown) + f" and {len(settings.queries) - 5:,} more" * (len(settings.queries) > 5)


def _promise(settings: Settings, unit: str, epsilon: Fraction, days: Days | None) -> list[str]:
    site, overall, quota = (
        Fraction(budget, MILLION)
        for budget in (
            settings.per_site_privacy_budget,
            settings.global_privacy_budget_per_epoch,
            settings.impression_site_quota_per_epoch,
        )
    )
    length, total = settings.privacy_budget_epoch_days, "and grows without limit"
    if days:
        epochs = -(-((days.last - days.first).days + 1) // length) + 1  # epochs start at a random hour
        total = f"to epsilon {show(epochs * overall)} over the {epochs:,} epochs that {days} can touch"
    return [
        "This is a simulation: the steward holds every event, and no report is encrypted.",
        f"Each {unit} keeps the W3C draft's budgets for every epoch of {length:,} days: epsilon {show(site)} for each "
        f"conversion site, {show(overall)} for all sites together, and {show(quota)} for each impression site.",
        "Those budgets cover one epoch's impressions, and take the conversions as known. The figure for a site "
        "holds only if sites do not adapt to each other's results. Under the draft alone, the loss adds up by "
        f"epoch, {total}.",
        "The guarantee on this label does not rest on them, and covers conversions too: over the whole log, each "
        f"{unit}'s reports count only until they have cost epsilon {show(epsilon)}. The draft's budgets start full "
        "in every release, and only the ledger adds releases up.",
        f"Intervals cover the noise, and not the reports that budgets held back or one {unit}'s events past the first "
        f"{MAX_EVENTS:,}.",
    ]
