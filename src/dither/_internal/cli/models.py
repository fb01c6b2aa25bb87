"""The commands for models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import dither
from dither._internal.cli.console import progress_bar, tell_steward
from dither._internal.cli.options import (
    Columns,
    Drop,
    Json,
    Output,
    SaveModel,
    Shared,
    Table,
    Weight,
    option,
    requested,
    with_options,
)


@with_options(Shared)
def fit(
    context: Context,
    table: Table,
    target: Annotated[str, option("--target", "COLUMN", "The column to predict.")],
    model: Annotated[str, option("--model", "M", "logistic, linear or naive-bayes.")] = "auto",
    columns: Columns = None,
    drop: Drop = None,
    weight: Weight = None,
    intervals: Annotated[
        bool, Option("--intervals", help="Fit for tests: give standard errors, p-values and 95% intervals.")
    ] = False,
    save_model: SaveModel = None,
    **options: Any,
) -> None:
    """Fit a regression or naive Bayes, and give its weights.

    Example: dither fit orders --target returned --epsilon 1 --save-model model.json
    """
    from dither._internal.cli.delivery import run_plan

    shared = Shared(**options)
    opened = dither.open(shared.project)
    plan = opened.fit(**requested(context, opened.fit))
    run_plan(opened, plan, shared, model=save_model)


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `dither fit --save-model`.")],
    rows: Annotated[Path, Argument(metavar="FILE", help="Rows with the model's columns.")],
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Predict from a saved model, for free. Predictions are only as private as the rows.

    Example: dither predict model.json new.csv -o predictions.csv
    """
    from dither._internal.cli.delivery import Delivery, require_apart

    require_apart([output], [model, rows])
    with progress_bar("Predicting"):
        found = dither.predict(model, rows, notify=tell_steward)
    Delivery({found.names[0]: output} if output else {}, as_json=as_json).deliver(found)
