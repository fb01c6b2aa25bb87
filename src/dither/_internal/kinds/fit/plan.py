"""The plan for fitting a linear model or naive Bayes.

Privacy. The table reaches this plan as an opaque handle in which each unit weighs a bounded number of rows. Ranges and
categories come from `binning.discovery`, and the cap on survey weights from `binning.weights`. The
arguments for the rest are in `regression` and `bayes`.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dither._internal.binning import discovery
from dither._internal.binning.leaves import Leaves
from dither._internal.binning.units import count_rows, measure_units
from dither._internal.binning.weights import choose_weight_cap
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Accuracy, Answer, Outcome, Plan, Progress
from dither._internal.files import Table, column_of
from dither._internal.kinds.fit.bayes import naive_bayes
from dither._internal.kinds.fit.features import Feature, commonest
from dither._internal.kinds.fit.regression import as_terms, linear_weights, logistic_weights
from dither._internal.kinds.fit.saved import Family, SavedFit
from dither._internal.spec import ColumnSpec, ColumnType

MAX_CLASSES, MAX_FEATURES = 30, 1000
_DISCOVERY = 0.8  # of what synthesis would spend on single columns
ANSWER = "coefficients"


@dataclass(frozen=True, kw_only=True)
class FitPlan(Plan):
    kind = "fit"

    table: str
    family: Family
    target: str
    columns: Mapping[str, ColumnSpec]  # the features, and last the target
    id_column: tuple[str, ColumnType] | None  # None if each row is a unit
    weight: tuple[str, ColumnSpec] | None  # the column of survey weights

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        records = data.records(self.table, self.columns, self.weight[0] if self.weight else None)
        discovery.concentrate(meter, self.columns)
        notes = list(self.notes)
        if self.weight:
            chosen = choose_weight_cap(records, meter, self.weight[1], len(self.columns))
            records = records.weighted(chosen.cap)
            capped = f"A survey weight over {chosen.cap:,.6g} counts for that much."
            notes.append(
                capped if chosen.heaviest else "Noise hid the survey weights, so all rows count alike."
            )
        if self.id_column:
            records = records.capped(measure_units(records, meter, *self.id_column, len(self.columns)).cap)
        counted = count_rows(records, meter)
        leaves = discovery.discover(
            records, self.columns, meter, max(counted.values[0], 1), _DISCOVERY, progress
        )
        target = leaves.pop(self.target)
        if self.family != "linear" and not target.cells.listed.size:
            note = f"No value of {self.target} was common enough to show, so there is no model. Declare its values."
            empty = Table(("column",), ("text",), (column_of([], "text"),))
            return Outcome({ANSWER: Answer(empty, empty.names)}, notes=[note])
        model = self._fitted(records, leaves, target, meter, progress)
        clamped = [
            Accuracy(column=term.name, margin=None, description=f"It is clamped {term.span}.")
            for term in model.terms
            if term.bounds
        ]
        if self.id_column:
            notes.append(f"A unit with over {records.cap:,} rows is weighted down to that many.")
        table = model.coefficients()
        return Outcome({ANSWER: Answer(table, table.names)}, clamped, notes, model.model_dump_json())

    def _fitted(
        self, records: Records, leaves: dict[str, Leaves], target: Leaves, meter: Meter, progress: Progress
    ) -> SavedFit:
        kept = commonest(target, 0 if self.family == "linear" else MAX_CLASSES)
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
