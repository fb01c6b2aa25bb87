"""The commands for models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context

import dither
from dither._internal.cli.console import progress_bar, tell_steward
from dither._internal.cli.options import (
    HERE,
    Columns,
    Delta,
    Drop,
    DryRun,
    During,
    Epsilon,
    Folder,
    Fresh,
    Json,
    Output,
    Rho,
    SaveModel,
    Table,
    Yes,
    option,
    requested,
)


def fit(
    context: Context,
    table: Table,
    target: Annotated[str, option("--target", "COLUMN", "The column to predict.")],
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    model: Annotated[str, option("--model", "M", "logistic, linear or naive-bayes.")] = "auto",
    columns: Columns = None,
    drop: Drop = None,
    output: Output = None,
    save_model: SaveModel = None,
    during: During = None,
    fresh: Fresh = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Fit a regression or naive Bayes, and give its weights.

    Example: dither fit orders --target returned --epsilon 1 --save-model model.json
    """
    from dither._internal.cli.delivery import run_plan

    opened = dither.open(project)
    plan = opened.fit(**requested(context, opened.fit))
    run_plan(opened, plan, output, model=save_model, fresh=fresh, dry_run=dry_run, as_json=as_json)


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
