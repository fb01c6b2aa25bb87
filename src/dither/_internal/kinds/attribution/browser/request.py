"""Checking a request to simulate browsers, and turning it into a plan from public facts."""

import math
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from dither._internal.core.mechanisms import Bounded
from dither._internal.core.mechanisms.additive import Geometric
from dither._internal.core.ownership import Catalog
from dither._internal.core.release import Accuracy, Options
from dither._internal.errors import InputError
from dither._internal.kinds.attribution import arguments
from dither._internal.kinds.attribution.browser.options import MILLION
from dither._internal.kinds.attribution.browser.plan import BrowserPlan
from dither._internal.kinds.attribution.browser.settings import Settings, read_settings
from dither._internal.kinds.attribution.trusted.browsers import ALLOWANCE, Browsers
from dither._internal.kinds.attribution.trusted.events import MAX_EVENTS, EventLog
from dither._internal.spec import Days, PathLike, show, sqrt_down

_FALSE_ALARM = 0.01  # the chance that intervals are opened although no report was at risk


@dataclass(frozen=True)
class BrowserOptions(Options):
    """Plan the noisy sums of what browsers would report for a log of events, given a file of public `settings`."""

    events: str
    settings: PathLike

    def plan(self, catalog: Catalog) -> BrowserPlan:
        offered, settings = self.offered(catalog.spec), read_settings(Path(self.settings).expanduser())
        spec = catalog.spec
        table = arguments.private_table(spec, self.events)
        if not (unit := spec.tables[table].unit) or spec.unit.period:
            raise InputError(
                "A browser keeps its budgets from one event to the next, so the log needs a unit column that names the "
                "browser, in a project with no period. Make one with `dither init LOG --unit COLUMN`."
            )
        log, cost = EventLog.of(spec, table), offered.without_delta()
        epsilon = cost.amount if cost.currency == "epsilon" else sqrt_down(2 * cost.amount)
        weights = [math.floor(ALLOWANCE / (epsilon * query.scale)) for query in settings.queries]
        for query, weight in zip(settings.queries, weights, strict=True):
            if weight * query.max_value > ALLOWANCE:
                least = query.max_value / query.scale
                raise InputError(
                    f"One report of the largest value for {query.title!r} would cost more than this release. Give "
                    f"--{cost.currency} {show(least if cost.currency == 'epsilon' else least**2 / 2)} or "
                    "more, or lower "
                    "that query's epsilon."
                )
            if not weight:
                raise InputError(
                    f"The noise for {query.title!r} is too large beside this release's cost to be held exactly. "
                    "Spend less, or lower that query's maxValue."
                )
        noise = Geometric(epsilon)
        reach = noise.margin(Bounded(np.zeros(1, np.int64), ALLOWANCE, 1))
        margins = [
            math.ceil(reach / weight - 0.5) for weight in weights
        ]  # values are rounded to whole numbers
        described = settings.model_dump(mode="json", exclude={"public_suffixes"})
        columns = list(dict.fromkeys([unit, log.time, *log.columns.values()]))
        browsers = Browsers(table, columns, unit, log, settings, weights)
        return BrowserPlan(
            request=f"histograms of {table}, budgeted on each device, for {_listed(settings)}",
            identity=[table, described, sorted(settings.public_suffixes)],
            cost=cost,
            reads={table: columns},
            names=["result"],
            accuracy=[
                Accuracy(
                    column=f"value of {query.title}",
                    margin=margin,
                    description=f"Within ±{margin:,} (95%), unless budgets turn out to hold reports back.",
                )
                for query, margin in zip(settings.queries, margins, strict=True)
            ],
            mechanisms=[noise.name],
            notes=_promise(settings, spec.unit.name, epsilon, catalog.days),
            check=browsers.check,
            browsers=browsers,
            noise=noise,
            margins=margins,
            alarm=ALLOWANCE / float(epsilon) * math.log(0.5 / _FALSE_ALARM),
        )


def _listed(settings: Settings) -> str:
    shown = [
        f"{q.site} ({q.histogram_size:,} cells, epsilon {q.epsilon:g}, maxValue {q.max_value:,})"
        for q in settings.queries[:5]
    ]
    return ", ".join(shown) + (
        f" and {len(settings.queries) - 5:,} more" if len(settings.queries) > 5 else ""
    )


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
        f"Intervals have no upper end if a noisy signal shows that reports may have been held back, by a budget or by "
        f"the limit of {MAX_EVENTS:,} events for one {unit}. Noise can hide a few such browsers.",
    ]
