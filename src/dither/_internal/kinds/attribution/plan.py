"""The plan for an attribution report: credit is worked out within each unit, and then measured as a query.

Privacy. `trusted.journeys` makes tables in which a unit's rows depend on that unit alone. Adding a unit to the two
logs therefore adds one unit to those tables, and the query plan over them has the guarantee that it has over any: it
chooses groups and limits privately, and bounds each unit's whole contribution. Joining its answers is post-processing.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from dither._internal.core.bounding import LARGEST
from dither._internal.core.mechanisms import Meter
from dither._internal.core.ownership import Catalog, PrivateData
from dither._internal.core.release import Accuracy, Answer, Outcome, Plan, Progress
from dither._internal.core.sql import domains
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of, quote
from dither._internal.kinds.attribution.request import MEASURES, Report
from dither._internal.kinds.attribution.trusted.journeys import CREDIT, EXPOSURE, Journeys
from dither._internal.spec import ColumnSpec, Loss, ProjectSpec, TableSpec

_CREDIT_SECONDS = 5e-6  # for each row of a unit

Planner = Callable[[str, Catalog, Loss], tuple[Plan, Mapping[str, float]]]
"""Plans SQL. It also gives the expected margins that are multiples of what one unit may add."""


@dataclass(frozen=True, kw_only=True)
class AttributionPlan(Plan):
    kind = "attribution"

    journeys: Journeys
    tables: Mapping[str, str]  # what `report` reads for credit, and for exposure if that is measured
    report: Plan
    rules: Sequence[str]  # notes that hold before and after the release

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        progress("Crediting touches", 0)
        self.journeys.derive(data, self.tables["credit"], self.tables.get("exposure"))
        outcome = self.report.run(data, meter, progress)
        answer = reduce(lambda a, b: _joined(a, b, self.journeys.by), outcome.answers.values())
        return Outcome(
            {"result": answer}, list(map(_untitled, outcome.accuracy)), [*self.rules, *outcome.notes]
        )


def plan_attribution(request: Report, catalog: Catalog, offered: Loss, planner: Planner) -> AttributionPlan:
    """Credit and exposure are separate statements. A unit sees many groups and converts in few, and limits that
    suit the one would cut much of the other."""
    spec, journeys = catalog.spec, request.journeys
    columns = spec.tables[journeys.touches.table].columns
    unlisted = [name for name in journeys.by if not _is_listed(columns[name])]
    if unlisted and not offered.delta:
        raise InputError(
            f"Finding the values of {unlisted[0]!r} in the data needs a delta above 0. Declare them instead, as "
            'values = ["a", "b"] for the column in dither.toml.'
        )
    mark = "_" * max(len(name) for name in [*spec.tables, *columns])  # so that no new name is a user's
    keys = list(map(quote, journeys.by))
    tables, statements, derived = {}, [], {}
    for part, amounts in (("credit", CREDIT), ("exposure", EXPOSURE)):
        measures = [
            f'{function}({amount}{mark}) AS "{name}"'
            for name, (function, amount) in MEASURES.items()
            if name in request.measures and amount in amounts
        ]
        if measures:
            table = tables[part] = part + mark
            derived[table] = _declared(spec, journeys, {amount: amount + mark for amount in amounts})
            grouping = f" GROUP BY {', '.join(keys)}" if keys else ""
            statements.append(
                f"-- name: {part}\nSELECT {', '.join([*keys, *measures])} FROM {table}{grouping}"
            )
    # A credited value is clipped like any other, so nothing is split. Nor does everyone convert.
    unit = spec.unit.model_copy(update={"split": {}, "population": None})
    seen = spec.model_copy(update={"tables": derived, "unit": unit})
    report, factors = planner(";\n".join(statements), catalog.with_spec(seen), offered)
    rules = _rules(spec)
    touch_columns = [journeys.touches.time, *journeys.by, journeys.click.column if journeys.click else None]
    return AttributionPlan(
        request=str(request),
        identity=request.identity,
        cost=report.cost,
        reads={
            journeys.touches.table: list(filter(None, touch_columns)),
            journeys.conversions.table: list(filter(None, [journeys.conversions.time, journeys.value])),
        },
        names=["result"],
        accuracy=[_expected(_untitled(c), factors.get(c.column), spec.unit.title) for c in report.accuracy],
        mechanisms=report.mechanisms,
        notes=[*rules, *dict.fromkeys(report.notes)],
        units_needed=report.units_needed,
        hopeless_share=report.hopeless_share,
        audiences=[
            journeys.audience(spec, unlisted, each.threshold) for each in report.audiences[:1] if unlisted
        ],
        remedy="Use coarser groups or fewer measures, declare the groups in dither.toml, or spend more.",
        unit_seconds=report.unit_seconds + (catalog.unit_rows or 0) * _CREDIT_SECONDS,
        check=partial(journeys.check, credit_only="exposure" not in tables),
        journeys=journeys,
        tables=tables,
        report=report,
        rules=rules,
    )


def _is_listed(column: ColumnSpec) -> bool:
    """Whether its declaration lists every value, by the rules for queries. Not all bounds make a list."""
    known = domains.declared("value", column)
    return known is not None and known.exhaustive


def _declared(spec: ProjectSpec, journeys: Journeys, amounts: Mapping[str, str]) -> TableSpec:
    """One of the tables of `Journeys`, with these names for its amounts."""
    touches = spec.tables[journeys.touches.table]
    bounds = journeys.value and spec.tables[journeys.conversions.table].columns[journeys.value].bounds
    count = ColumnSpec(type="integer", bounds=(0, int(LARGEST)))
    real = ColumnSpec(type="number", bounds=(0, LARGEST))
    kinds = {
        # The type decides only how a total is shown: shares of tied touches are added before they are rounded.
        "conversions": count if journeys.model.endswith("touch") else real,
        "value": real if bounds and bounds[0] >= 0 else ColumnSpec(type="number"),
        "impressions": ColumnSpec(type="integer", bounds=(1, int(LARGEST))),
    }
    columns = {column: touches.columns[column] for column in journeys.by}
    columns |= {name: kinds.get(amount, count) for amount, name in amounts.items()}
    return touches.model_copy(
        update={"columns": columns, "unit": None, "via": None, "time": None, "rules": ()}
    )


def _joined(left: Answer, right: Answer, by: Sequence[str]) -> Answer:
    """The groups of `left`, with the measures of both. Those of `right` are empty where it held a group back."""
    ours, theirs = left.with_intervals, right.with_intervals
    place = {row[: len(by)]: i for i, row in enumerate(theirs.rows())}
    found = np.array([place.get(row[: len(by)], -1) for row in ours.rows()], np.intp)
    added = theirs.select(theirs.names[len(by) :])
    empty = Table(added.names, added.types, tuple(column_of([0], kind, [True]) for kind in added.types))
    return Answer(ours.beside(added.above(empty).take(found)), left.asked + right.asked[len(by) :])


def _untitled(column: Accuracy) -> Accuracy:
    return column.model_copy(update={"column": column.column.rpartition(".")[2]})


def _expected(column: Accuracy, factor: float | None, unit: str) -> Accuracy:
    if factor is None:
        return column
    within, added = f"Within about ±{factor:.3g}", column.column.replace("unattributed", "conversions")
    description = {
        "reach": f"{within} if each {unit} is in one group, and more if in several.",
        "frequency": "Impressions divided by reach; the larger the reach, the narrower its interval.",
    }.get(column.column, f"{within} times the {added} that one {unit} may add.")
    return column.model_copy(update={"description": description})


def _rules(spec: ProjectSpec) -> list[str]:
    notes = [
        "A conversion with no touch in its lookback is credited to no group. Rows with no time are left out."
    ]
    if period := spec.unit.period:
        notes.append(
            f"A unit spans one {period}, so a touch earns credit only for conversions of the same {period}, "
            "whatever the lookback."
        )
    return notes
