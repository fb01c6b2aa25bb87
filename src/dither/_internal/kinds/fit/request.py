"""Checking a request for a linear model or naive Bayes, and turning it into a plan from public facts."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, cast, get_args

from dither._internal.binning import discovery
from dither._internal.binning.leaves import is_categorical
from dither._internal.binning.units import typed_id
from dither._internal.core.accounting import Gaussian, Laplace
from dither._internal.core.mechanisms import PreviewMeter
from dither._internal.core.ownership import Catalog
from dither._internal.core.ownership.weight_checks import check_weights
from dither._internal.core.release import Accuracy, Options
from dither._internal.errors import InputError
from dither._internal.kinds.fit.interval_plan import IntervalFitPlan
from dither._internal.kinds.fit.plan import ANSWER, FitPlan
from dither._internal.kinds.fit.saved import Family
from dither._internal.kinds.fit.trusted.complete_rows import check_rows
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnSpec, Names, ProjectSpec, find_name, rough
from dither._internal.spec.model_columns import chosen_columns
from dither._internal.spec.weights import weight_column, weight_note

MAX_COLUMNS = 100
_UNITS, _INTERVAL_UNITS = 30, 60  # that a fit needs, in deviations of the noise on one column
_REMEDY = "Leave columns out with --drop, declare values and bounds in dither.toml, or spend more."
_HOPELESS_SHARE = 0.5
_FOR_PREDICTION = (
    "Weights are noisy, and drawn towards 0 for rare values. They are for prediction. "
    "For tests, fit with --intervals."
)


@dataclass(frozen=True)
class FitOptions(Options):
    """Plan a `linear`, `logistic` or `naive-bayes` model of one column, from the others.

    With `intervals`, a regression's weights are the ordinary ones, with standard errors, p-values and 95% intervals.
    `weight` names a column of survey weights.
    """

    table: str
    target: str
    _: KW_ONLY
    model: str = "auto"
    columns: Names = ()
    drop: Names = ()
    intervals: bool = False
    weight: str | None = None

    def plan(self, catalog: Catalog) -> FitPlan | IntervalFitPlan:
        spec, offered = catalog.spec, self.offered(catalog.spec)
        name, target, features, weight = self._columns(spec)
        declared = spec.tables[name]
        family = _family(self.model, target, declared.columns[target])
        if self.intervals and family == "naive-bayes":
            raise InputError(
                "Naive Bayes has no intervals, as its weights take the columns to be independent. "
                "Use --model logistic, or leave out --intervals."
            )
        used = {title: declared.columns[title] for title in (*features, target)}
        if family != "linear" and used[target].type in NUMERIC:
            used[target] = used[target].model_copy(update={"category": True, "bounds": None})
        discovery.unlisted(used, offered)
        cost = discovery.needed_cost(used, offered)
        meter = PreviewMeter(cost)
        discovery.concentrate(meter, used)
        needed = int(
            rough(
                (_INTERVAL_UNITS if self.intervals else _UNITS)
                * meter.multiplier(meter.share(0.3 / len(used)))
            )
        )
        request = f"{family} model of {target} in {name}, from {', '.join(features)}"
        identity: list[object] = [name, family, target, features]
        if weight:
            request += f", weighted by {weight}"
            identity.append({"weight": weight})
        shared: dict[str, Any] = {
            "cost": cost,
            "reads": {name: list(dict.fromkeys(filter(None, [*used, weight])))},
            "names": [ANSWER],
            "mechanisms": [(Gaussian if meter.norm == 2 else Laplace).name],
            "units_needed": needed,
            "hopeless_share": _HOPELESS_SHARE,
            "remedy": _REMEDY,
            "table": name,
            "family": family,
            "target": target,
            "columns": used,
            "weight": (weight, declared.columns[weight]) if weight else None,
        }
        few = f"With under about {needed:,} units,"
        if self.intervals:
            return IntervalFitPlan(
                request=f"{request}, with intervals",
                identity=[*identity, "intervals"],
                accuracy=[
                    Accuracy(column=target, margin=None, description=f"{few} intervals are wide or absent.")
                ],
                notes=_interval_notes(family, None if spec.row_unit else spec.unit.name, weight),
                check=partial(check_rows, name, list(used), weight, _HOPELESS_SHARE * needed),
                **shared,
            )
        return FitPlan(
            request=request,
            identity=identity,
            accuracy=[Accuracy(column=target, margin=None, description=f"{few} the model is mostly noise.")],
            notes=[_FOR_PREDICTION, *([weight_note(weight)] if weight else [])],
            check=partial(check_weights, name, weight) if weight else None,
            id_column=typed_id(declared),
            **shared,
        )

    def _columns(self, spec: ProjectSpec) -> tuple[str, str, list[str], str | None]:
        """The table, the target, the features and the survey weight, which is a feature only if it is named as one."""
        name, target, features = chosen_columns(spec, self.table, self.target, self.columns, self.drop)
        weight = None if self.weight is None else weight_column(spec, name, self.weight)
        if weight == target:
            raise InputError(
                f"{target} cannot be both the target and the survey weight. Name another column."
            )
        if not self.columns:
            features = [title for title in features if title != weight]
        if not features:
            raise InputError(f"No column of {name} is left to predict {target} from.")
        if len(features) > MAX_COLUMNS or any(spec.tables[name].columns[title].shape for title in features):
            raise InputError(
                f"These models take up to {MAX_COLUMNS} columns, and no images. Use --columns or --drop."
            )
        return name, target, features, weight


def _interval_notes(family: Family, unit: str | None, weight: str | None) -> list[str]:
    method = "least squares" if family == "linear" else "maximum likelihood"
    clustered = f", and for each {unit} having several rows" if unit else ""
    notes = [
        f"Weights estimate those of {method} in the population. Standard errors allow for sampling and for "
        f"noise{clustered}. Rows with a missing value, or with a value too rare to have a level, are left out."
    ]
    if weight:
        design = (
            "The sampling that they allow for is of units one by one, with no strata or clusters of a survey."
        )
        notes += [design, weight_note(weight)]
    return notes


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
