"""The plan for fitting a linear model or naive Bayes, and the checks on its request.

Privacy. The table reaches this plan as an opaque handle in which each unit weighs a bounded number of rows. Ranges and
categories come from `synth.discovery`. The arguments for the rest are in `regression` and `bayes`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast, get_args

import numpy as np

from dither._internal.accounting import Gaussian, Laplace, Loss
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of
from dither._internal.learn.classical.bayes import naive_bayes
from dither._internal.learn.classical.features import Feature, commonest
from dither._internal.learn.classical.regression import as_terms, linear_weights, logistic_weights
from dither._internal.learn.classical.saved import Family, SavedFit
from dither._internal.learn.columns import chosen_columns
from dither._internal.mechanisms import Meter
from dither._internal.noise import Source
from dither._internal.relational import Cells, PrivateData, Records
from dither._internal.release import Accuracy, Answer, Outcome, Plan, Progress
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnSpec, ColumnType, ProjectSpec, find_name
from dither._internal.synth import discovery
from dither._internal.synth.leaves import Leaves, is_categorical
from dither._internal.synth.units import measure_units

MAX_COLUMNS, MAX_CLASSES, MAX_FEATURES = 100, 30, 1000
_COUNT_SHARE = 0.01
_DISCOVERY = 0.8  # of what synthesis would spend on single columns
_ANSWER = "coefficients"


@dataclass(frozen=True, kw_only=True)
class FitPlan(Plan):
    kind = "fit"

    table: str
    family: Family
    target: str
    columns: Mapping[str, ColumnSpec]  # the features, and last the target
    id_column: tuple[str, ColumnType] | None  # None if each row is a unit

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        records = data.records(self.table, self.columns)
        if self.cost.delta:
            meter.concentrate(keep_delta=not all(map(discovery.is_closed, self.columns.values())))
        if self.id_column:
            records = records.capped(measure_units(records, meter, *self.id_column, len(self.columns)).cap)
        counted = meter.add_noise(
            records.sizes().bounded(records.cap, 1), meter.share(_COUNT_SHARE), "count rows"
        )
        leaves = discovery.discover(
            records, self.columns, meter, max(counted.values[0], 1), _DISCOVERY, progress
        )
        target = leaves.pop(self.target)
        if self.family != "linear" and not target.cells.listed.size:
            note = f"No value of {self.target} was common enough to show, so there is no model. Declare its values."
            return Outcome(
                {_ANSWER: Answer(Table(("column",), ("text",), (column_of([], "text"),)), ("column",))},
                notes=[note],
            )
        model = self._fitted(records, leaves, target, meter, progress)
        clamped = [
            Accuracy(
                column=term.name,
                margin=None,
                description="It is clamped from {:.6g} to {:.6g}.".format(*term.bounds),
            )
            for term in model.terms
            if term.bounds
        ]
        capped = [f"A unit with over {records.cap:,} rows is weighted down to that many."] * bool(
            self.id_column
        )
        table = model.coefficients()
        return Outcome(
            {_ANSWER: Answer(table, table.names)}, clamped, [*self.notes, *capped], model.model_dump_json()
        )

    def _fitted(
        self, records: Records, leaves: dict[str, Leaves], target: Leaves, meter: Meter, progress: Progress
    ) -> SavedFit:
        kept = commonest(target, MAX_CLASSES * (self.family != "linear"))
        classes, types = Cells(target.cells.listed[kept]), [each.column.type for each in leaves.values()]
        features = [Feature.of(name, each, MAX_FEATURES // len(leaves)) for name, each in leaves.items()]
        variables = [(each.name, each.cells) for each in features]
        if self.family == "naive-bayes":
            intercepts, terms = naive_bayes(
                records, leaves, (self.target, classes), target.mass[kept] + 1, meter
            )
        elif self.family == "logistic":
            coded = records.coded([*variables, (self.target, classes)]).without_last(classes.rest)
            intercepts, terms = as_terms(
                features, types, logistic_weights(coded, features, kept.size, meter, progress)
            )
        else:
            wanted = Feature.of(self.target, target, 0)
            coded = records.coded([*variables, (self.target, wanted.cells)]).without_last(wanted.cells.rest)
            intercepts, terms = as_terms(features, types, linear_weights(coded, features, wanted, meter))
        return SavedFit(
            family=self.family,
            target=self.target,
            type=target.column.type,
            classes=classes.listed.tolist(),
            intercepts=np.asarray(intercepts),
            terms=terms,
            seed=0,
        )


def plan_fit(
    spec: ProjectSpec,
    table: str,
    target: str,
    offered: Loss,
    model: str,
    columns: Sequence[str],
    drop: Sequence[str],
) -> FitPlan:
    name, target, features = chosen_columns(spec, table, target, columns, drop)
    declared = spec.tables[name]
    if len(features) > MAX_COLUMNS or any(declared.columns[title].shape for title in features):
        raise InputError(
            f"These models take up to {MAX_COLUMNS} columns, and no images. Use --column or --drop."
        )
    family = _family(model, target, declared.columns[target])
    used = {title: declared.columns[title] for title in (*features, target)}
    if family != "linear" and used[target].type in NUMERIC:
        used[target] = used[target].model_copy(update={"category": True, "bounds": None})
    discovery.unlisted(used, offered)
    closed = all(map(discovery.is_closed, used.values()))
    meter = Meter(offered.without_delta() if closed and offered.currency == "rho" else offered, Source())
    cost = meter.left
    if cost.delta:
        meter.concentrate(keep_delta=not closed)
    needed = int(float(f"{30 * meter.multiplier(meter.share(0.3 / len(used))):.2g}"))
    return FitPlan(
        request=f"{family} model of {target} in {name}, from {', '.join(features)}",
        identity=[name, family, target, features],
        cost=cost,
        reads={name: list(used)},
        names=[_ANSWER],
        accuracy=[
            Accuracy(
                column=target,
                margin=None,
                description=f"With under about {needed:,} units, the model is mostly noise.",
            )
        ],
        mechanisms=[(Gaussian if meter.norm == 2 else Laplace).name],
        notes=[
            "Weights are noisy, and drawn towards 0 for rare values. They are for prediction, not for tests."
        ],
        units_needed=needed,
        remedy="Leave columns out with --drop, declare values and bounds in dither.toml, or spend more.",
        table=name,
        family=family,
        target=target,
        columns=used,
        id_column=(declared.id_column, declared.columns[declared.id_column].type)
        if declared.id_column
        else None,
    )


def _family(asked: str, target: str, column: ColumnSpec) -> Family:
    family = find_name(asked, ["auto", *get_args(Family)], "model called")
    if column.type in TEMPORAL:
        raise InputError(f"{target} is a {column.type}. Predict a number or a category.")
    if family == "auto" and column.type == "integer" and not column.category:
        raise InputError(
            f"{target} could be a class or an amount. Choose --model logistic or --model linear."
        )
    if family == "auto":
        family = "logistic" if is_categorical(column) else "linear"
    if family == "linear" and is_categorical(column):
        raise InputError(f"{target} is a category, so it needs --model logistic or naive-bayes.")
    return cast(Family, family)
