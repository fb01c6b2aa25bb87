"""The commands for models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dither
from dither.cli.kinds.table import Columns, Drop
from dither.cli.options import HERE, Delta, DryRun, During, Epsilon, Folder, Fresh, Output, Rho
from dither.cli.releases import SaveModel, Table, run_saving
from dither.errors import InputError


def fit(
    table: Table,
    target: Annotated[str, Option("--target", metavar="COLUMN", help="The column to predict.")],
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    model: Annotated[str, Option("--model", metavar="M", help="logistic, linear or naive-bayes.")] = "auto",
    columns: Columns = None,
    drop: Drop = None,
    output: Output = None,
    save_model: SaveModel = None,
    during: During = None,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    project: Folder = HERE,
) -> None:
    """Fit a regression or naive Bayes, and give its weights.

    Example: dither fit orders --target returned --epsilon 1 --save-model model.json
    """
    opened = dither.open(project)
    plan = opened.fit(
        table,
        target,
        model=model,
        columns=columns or (),
        drop=drop or (),
        epsilon=epsilon,
        rho=rho,
        delta=delta,
        during=during,
    )
    run_saving(opened, plan, output, save_model, fresh, dry_run)


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `dither fit --save-model`.")],
    rows: Annotated[Path, Argument(metavar="FILE", help="Rows with the model's columns.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Write .csv, .parquet or .json.")],
) -> None:
    """Predict from a saved model, for free. Predictions are only as private as the rows.

    Example: dither predict model.json new.csv -o predictions.csv
    """
    if output.resolve() in (model.resolve(), rows.resolve()):
        raise InputError("The predictions would overwrite an input. Write somewhere else.")
    dither.predict(model, rows).write(output)
