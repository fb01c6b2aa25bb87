"""The commands for synthetic data."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dither
from dither.cli.kinds import Kind, given, with_options
from dither.cli.kinds import graph as graphs
from dither.cli.kinds import image as images
from dither.cli.kinds import table as tables
from dither.cli.kinds import trajectory as trips
from dither.cli.options import HERE, Delta, DryRun, During, Epsilon, Folder, Fresh, Json, Output, Rho
from dither.cli.releases import SaveModel, Table, run_saving
from dither.errors import InputError

Rows = Annotated[
    int | None, Option("--rows", metavar="N", help="By default, a noisy count of the real rows, or trips.")
]
_METHODS = (
    "For a table: aim, mst, privbayes, privsyn, copula, projection, mwem or merf. For trajectories: second-order, "
    "first-order or ngram. For a graph: communities, attributes, dk-1, dk-2, kronecker or bounded. "
    "For images: mixture, merf, vae, gan, sinkhorn or diffusion."
)


@with_options(
    tables.Synth,
    trips.Columns,
    trips.Synth,
    graphs.Options,
    images.Options,
    images.Synth,
    before="save_model",
)
def synth(
    table: Table,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    output: Output = None,
    kind: Kind = None,
    method: Annotated[str, Option("--method", metavar="M", help=_METHODS)] = "auto",
    rows: Rows = None,
    save_model: SaveModel = None,
    during: During = None,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    project: Folder = HERE,
    **options: Any,
) -> None:
    """Make a synthetic copy of a table, of the trips in one, of a graph or of images.

    Example: dither synth orders --epsilon 1 -o synthetic.csv
    """
    opened = dither.open(project)
    options = given({**options, "method": method, "rows": rows})
    plan = opened.synth(table, kind=kind, epsilon=epsilon, rho=rho, delta=delta, during=during, **options)
    if output is None and not dry_run:
        raise InputError("Say where the rows should go, as in -o synthetic.csv.")
    run_saving(opened, plan, output, save_model, fresh, dry_run)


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


@with_options(tables.Evaluate, trips.Columns, graphs.Options, images.Options, before="during")
def evaluate(
    table: Table,
    synthetic: Annotated[Path, Argument(metavar="SYNTHETIC", help="A file of synthetic rows.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The report.")] = Path(
        "evaluation.html"
    ),
    kind: Kind = None,
    during: During = None,
    as_json: Json = False,
    project: Folder = HERE,
    **options: Any,
) -> None:
    """Compare synthetic data with the real data. For the steward only: the report is not private.

    Example: dither evaluate orders synthetic.csv --target returned
    """
    from dither.cli.console import say

    scores = dither.open(project).evaluate(
        table, synthetic, kind=kind, output=output, during=during, **given(options)
    )
    distances = (f"{name}: {value:.3f}" for name, value in scores["distances"].items() if value is not None)
    print(json.dumps(scores, indent=2) if as_json else "\n".join(distances))
    say(f"Wrote {output}. {scores['warning']}")
