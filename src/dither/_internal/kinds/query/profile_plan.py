"""A plan that buys a table's rough size, common keys and ranges once, for later plans to reuse.

Privacy. Every step is one of the bounded measurements that queries use, taken through the meter.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta

import numpy as np

from dither._internal.core.accounting import Gaussian, Laplace
from dither._internal.core.bounding import Ask, Series, clamped
from dither._internal.core.mechanisms import Meter, Schedule, StepBudget
from dither._internal.core.ownership import Catalog, Divisible, PrivateData
from dither._internal.core.release import Accuracy, Answer, Options, Outcome, Plan, Progress
from dither._internal.core.sql.context import Context
from dither._internal.core.sql.tables import scan
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of, connect
from dither._internal.kinds.query.estimates import MISS
from dither._internal.kinds.query.keys import PURPOSE
from dither._internal.kinds.query.profiles import COLUMNS
from dither._internal.kinds.query.scales import locate
from dither._internal.postprocess import magnitudes
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnType, Names, column_names, find_name, rough

_KEY_CAP = 50

Fact = tuple[str | None, str, str | None, float | None]


@dataclass(frozen=True, kw_only=True)
class ProfilePlan(Plan):
    kind = "profile"

    rows: str
    version: str
    single: bool
    keyed: dict[str, str]  # the SQL of each column whose keys are wanted
    ranged: dict[str, tuple[Ask, ColumnType]]

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        if self.cost.delta:
            meter.concentrate(keep_delta=bool(self.keyed))
        steps = 1 + len(self.keyed) + len(self.ranged)
        schedule = Schedule(meter, steps)
        whole = data.grouped(self.rows, [], 0, [ask for ask, _ in self.ranged.values()])
        facts: list[Fact] = [(None, "version", self.version or None, None)]

        step_budget, sizes = schedule.step_budget(1), whole.series(None, None).counts()
        units = meter.add_noise(
            sizes.presence().bounded(1, 1), step_budget.take(1 if self.single else 0.2), "measure counts"
        )
        facts.append((None, "units", None, max(0.0, round(units.values[0]))))
        busy = 1.0
        if not self.single:
            lengths = sizes.lengths(np.ones(1), 1, magnitudes.MAGNITUDES, 1)
            counts = magnitudes.occupied(
                meter.add_noise(lengths, step_budget.take(), "see how many rows units have")
            )
            busy = (
                float(np.ceil(magnitudes.quantiles(magnitudes.MAGNITUDES, counts, [0.99])[0]))
                if counts.any()
                else 1
            )
        facts.append((None, "rows per unit, at most", None, busy))

        for done, (name, (ask, kind)) in enumerate(self.ranged.items(), start=1):
            progress(f"Profiling {name}", done / steps)
            facts += _range_facts(name, kind, whole.series(ask, None), schedule.step_budget(1))
        for done, (name, sql) in enumerate(self.keyed.items()):
            progress(f"Profiling {name}", (1 + len(self.ranged) + done) / steps)
            candidates = data.grouped(self.rows, [sql], 1, []).candidates(
                None, 1 if self.single else _KEY_CAP, meter.norm
            )
            delta = meter.left.delta / (len(self.keyed) - done)
            keys, noisy = meter.select_keys(candidates, schedule.step_budget(1).take(), delta, PURPOSE)
            for (key,), weight in zip(keys.rows(), noisy.values, strict=True):
                facts.append((name, "key", None if key is None else str(key), round(weight)))
        margin = rough(units.margin(MISS)[0], 3)
        accuracy = [Accuracy(column="units", margin=margin, description=f"Within ±{margin:,g} (95%).")]
        return Outcome({"profile": Answer(_as_table(facts), COLUMNS)}, accuracy, self.notes)


def _range_facts(name: str, kind: ColumnType, series: Series, step_budget: StepBudget) -> list[Fact]:
    where = locate(series, step_budget, share=0.3 if kind in TEMPORAL else 0.5)
    if where is None:
        return []
    low, high = where.range
    # Many plans will reuse this centre, so it is trimmed: noise in one far bin can drag a plain mean.
    centre = float(magnitudes.quantiles(where.edges, where.counts, np.linspace(0.1, 0.9, 9)).mean())
    facts: list[Fact] = []
    for fact, value in (("low", low), ("centre", centre), ("high", high)):
        day = None
        if kind in TEMPORAL and -6e10 < value < 2.5e11:
            day = (datetime(1970, 1, 1) + timedelta(seconds=value)).date().isoformat()
        facts.append((name, fact, day, value if abs(value) > 1e-9 else 0.0))
    return [*facts, (name, "noise", None, where.deviation)]


def _as_table(facts: Sequence[Fact]) -> Table:
    types: tuple[ColumnType, ...] = ("text", "text", "text", "number")
    columns = (
        column_of([blank if cell is None else cell for cell in cells], kind, [cell is None for cell in cells])
        for cells, kind, blank in zip(zip(*facts, strict=True), types, ("", "", "", 0), strict=True)
    )
    return Table(COLUMNS, types, tuple(columns))


@dataclass(frozen=True)
class ProfileOptions(Options):
    """Plan to buy a table's rough size, keys and ranges, which later queries then reuse for free."""

    table: str
    _: KW_ONLY
    columns: Names = ()

    def plan(self, catalog: Catalog) -> ProfilePlan:
        spec, offered = catalog.spec, self.offered(catalog.spec)
        columns = column_names(self.columns, spec)
        name = find_name(self.table, spec.tables, "table")
        declared = spec.tables[name]
        if declared.public:
            raise InputError(f"{name} is public, so it can be read without spending anything.")
        wanted = [
            find_name(column, declared.columns, "column", name) for column in columns or declared.columns
        ]
        with connect() as connection:
            context = Context(spec, connection)
            rows = scan(context, name)
        keyed, ranged = {}, {}
        for binding in rows.bindings:
            column = declared.columns[binding.name]
            if binding.name not in wanted or context.facts[binding.column].ids or column.values:
                continue
            if column.type in ("text", "boolean", "integer") and offered.delta:
                keyed[binding.name] = binding.column
            if column.type in NUMERIC + TEMPORAL and not column.bounds:
                value = (
                    f"epoch({binding.column})"
                    if column.type in TEMPORAL
                    else f"CAST({binding.column} AS DOUBLE)"
                )
                ranged[binding.name] = (Ask(clamped(value), "each"), column.type)
        return ProfilePlan(
            request=f"profile of {name}" + (f" ({', '.join(wanted)})" if columns else ""),
            identity=[name, sorted(set(wanted))],
            cost=offered if keyed else offered.without_delta(),
            reads=Divisible({name: wanted}),
            names=["profile"],
            mechanisms=[Gaussian.name if keyed or offered.currency == "rho" else Laplace.name],
            notes=[
                "Ranges and keys are those that many units share; rare extremes and rare keys are not seen. "
                "A key's estimate is its weight in units, where a unit with several keys counts partly for each."
            ],
            rows=rows.sql,
            version=str(declared.version or ""),
            single=rows.single,
            keyed=keyed,
            ranged=ranged,
        )
