"""The commands for synthetic tables."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dither
from dither.cli.options import HERE, Delta, DryRun, During, Epsilon, Folder, Fresh, Json, Output, Rho
from dither.cli.releases import Table, run_plan
from dither.errors import InputError

Rows = Annotated[
    int | None, Option("--rows", metavar="N", help="By default, a noisy count of the real rows.")
]
Target = Annotated[
    str | None, Option("--target", metavar="COLUMN", help="The column that will be predicted.")
]
_METHODS = "auto, aim, mst, privbayes, privsyn, copula, projection or mwem."


def synth(
    table: Table,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    output: Output = None,
    method: Annotated[str, Option("--method", metavar="M", help=_METHODS)] = "auto",
    rows: Rows = None,
    column: Annotated[
        list[str] | None, Option("--column", metavar="NAME", help="Only these; repeat it.")
    ] = None,
    drop: Annotated[
        list[str] | None, Option("--drop", metavar="NAME", help="All but these; repeat it.")
    ] = None,
    target: Target = None,
    preserve: Annotated[
        list[str] | None, Option("--preserve", metavar="A,B", help="Columns to measure together; repeat it.")
    ] = None,
    max_1way: Annotated[
        float | None,
        Option("--max-1way", metavar="X", help="Withhold it if columns are further off than this."),
    ] = None,
    max_2way: Annotated[
        float | None,
        Option("--max-2way", metavar="X", help="Withhold it if pairs are further off than this."),
    ] = None,
    save_model: Annotated[
        Path | None, Option("--save-model", metavar="FILE", help="Write the model, for `dither sample`.")
    ] = None,
    during: During = None,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    project: Folder = HERE,
) -> None:
    """Make a synthetic copy of a table.

    Example: dither synth orders --epsilon 1 -o synthetic.csv
    """
    opened = dither.open(project)
    plan = opened.synth(
        table,
        epsilon=epsilon,
        rho=rho,
        delta=delta,
        method=method,
        rows=rows,
        columns=column or (),
        drop=drop or (),
        target=target,
        preserve=preserve or (),
        max_1way=max_1way,
        max_2way=max_2way,
        during=during,
    )
    if output is None and not dry_run:
        raise InputError("Say where the rows should go, as in -o synthetic.csv.")
    if save_model and output and opened.check_output(save_model, (".json",)).resolve() == output.resolve():
        raise InputError("The rows and the model need different files.")
    release = run_plan(opened, plan, output, False, fresh, dry_run)
    if release and save_model:
        release.save_model(save_model)


def sample(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `dither synth --save-model`.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Write .csv, .parquet or .json.")],
    rows: Rows = None,
    seed: Annotated[
        int | None, Option("--seed", metavar="N", help="Draw other rows. This costs no privacy.")
    ] = None,
) -> None:
    """Draw more synthetic rows from a saved model, for free.

    Example: dither sample model.json --rows 100000 -o more.csv
    """
    if output.resolve() == model.resolve():
        raise InputError("The rows would overwrite the model. Write somewhere else.")
    dither.sample(model, rows=rows, seed=seed).write(output)


def evaluate(
    table: Table,
    synthetic: Annotated[Path, Argument(metavar="SYNTHETIC", help="A file of synthetic rows.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The report.")] = Path(
        "evaluation.html"
    ),
    target: Target = None,
    quasi: Annotated[
        list[str] | None, Option("--quasi", metavar="COLUMN", help="A column that helps identify; repeat it.")
    ] = None,
    sensitive: Annotated[
        str | None, Option("--sensitive", metavar="COLUMN", help="A column to keep secret.")
    ] = None,
    during: During = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Compare a synthetic table with the real one. For the steward only: the report is not private.

    Example: dither evaluate orders synthetic.csv --target returned
    """
    from dither.cli.console import say

    scores = dither.open(project).evaluate(
        table, synthetic, output=output, target=target, quasi=quasi or (), sensitive=sensitive, during=during
    )
    distances = (f"{name}: {value:.3f}" for name, value in scores["distances"].items() if value is not None)
    print(json.dumps(scores, indent=2) if as_json else "\n".join(distances))
    say(f"Wrote {output}. {scores['warning']}")
