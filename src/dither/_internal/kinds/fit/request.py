"""Checking a request for a linear model or naive Bayes, and turning it into a plan from public facts."""

from dataclasses import KW_ONLY, dataclass
from typing import cast, get_args

from dither._internal.binning import discovery
from dither._internal.binning.leaves import is_categorical
from dither._internal.binning.units import typed_id
from dither._internal.core.accounting import Gaussian, Laplace
from dither._internal.core.mechanisms import PreviewMeter
from dither._internal.core.ownership import Catalog
from dither._internal.core.release import Accuracy, Options
from dither._internal.errors import InputError
from dither._internal.kinds.fit.plan import ANSWER, FitPlan
from dither._internal.kinds.fit.saved import Family
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnSpec, Names, find_name, rough
from dither._internal.spec.model_columns import chosen_columns

MAX_COLUMNS = 100


@dataclass(frozen=True)
class FitOptions(Options):
    """Plan a `linear`, `logistic` or `naive-bayes` model of one column, from the others."""

    table: str
    target: str
    _: KW_ONLY
    model: str = "auto"
    columns: Names = ()
    drop: Names = ()

    def plan(self, catalog: Catalog) -> FitPlan:
        spec, offered = catalog.spec, self.offered(catalog.spec)
        name, target, features = chosen_columns(spec, self.table, self.target, self.columns, self.drop)
        declared = spec.tables[name]
        if len(features) > MAX_COLUMNS or any(declared.columns[title].shape for title in features):
            raise InputError(
                f"These models take up to {MAX_COLUMNS} columns, and no images. Use --columns or --drop."
            )
        family = _family(self.model, target, declared.columns[target])
        used = {title: declared.columns[title] for title in (*features, target)}
        if family != "linear" and used[target].type in NUMERIC:
            used[target] = used[target].model_copy(update={"category": True, "bounds": None})
        discovery.unlisted(used, offered)
        cost = discovery.needed_cost(used, offered)
        meter = PreviewMeter(cost)
        discovery.concentrate(meter, used)
        needed = int(rough(30 * meter.multiplier(meter.share(0.3 / len(used)))))
        return FitPlan(
            request=f"{family} model of {target} in {name}, from {', '.join(features)}",
            identity=[name, family, target, features],
            cost=cost,
            reads={name: list(used)},
            names=[ANSWER],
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
            hopeless_share=0.5,
            remedy="Leave columns out with --drop, declare values and bounds in dither.toml, or spend more.",
            table=name,
            family=family,
            target=target,
            columns=used,
            id_column=typed_id(declared),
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
