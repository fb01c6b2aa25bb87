"""The commands for synthetic data."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import dither
from dither._internal.cli.console import print_facts, progress_bar, say
from dither._internal.cli.kinds import Kind, given, with_options
from dither._internal.cli.kinds import graph as graphs
from dither._internal.cli.kinds import image as images
from dither._internal.cli.kinds import table as tables
from dither._internal.cli.kinds import trajectory as trips
from dither._internal.cli.options import (
    HERE,
    Delta,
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
    output_option,
)
from dither._internal.errors import InputError

Rows = Annotated[int | None, option("--rows", "N", "By default, a noisy count of the real rows, or trips.")]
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
    method: Annotated[str, option("--method", "M", _METHODS)] = "auto",
    rows: Rows = None,
    save_model: SaveModel = None,
    during: During = None,
    fresh: Fresh = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    project: Folder = HERE,
    **options: Any,
) -> None:
    """Make a synthetic copy of a table, trips, a graph or images.

    Example: dither synth orders --epsilon 1 -o synthetic.csv
    """
    from dither._internal.cli.delivery import run_plan

    opened = dither.open(project)
    options = given({**options, "method": method, "rows": rows})
    plan = opened.synth(table, kind=kind, epsilon=epsilon, rho=rho, delta=delta, during=during, **options)
    if output is None and not dry_run:
        raise InputError("Say where the rows should go, as in -o synthetic.csv.")
    run_plan(opened, plan, output, model=save_model, fresh=fresh, dry_run=dry_run, as_json=as_json)


def sample(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `dither synth --save-model`.")],
    output: Output = None,
    rows: Rows = None,
    seed: Annotated[int | None, option("--seed", "N", "Draw other rows. This costs no privacy.")] = None,
    as_json: Json = False,
) -> None:
    """Draw more synthetic rows from a saved model, for free.

    Example: dither sample model.json --rows 100000 -o more.csv
    """
    from dither._internal.cli.delivery import Delivery, require_apart

    require_apart([output], [model])
    with progress_bar("Drawing rows"):
        drawn = dither.sample(model, rows=rows, seed=seed)
    Delivery({drawn.names[0]: output} if output else {}, as_json=as_json).deliver(drawn)


@with_options(tables.Evaluate, trips.Columns, graphs.Options, images.Options, before="during")
def evaluate(
    table: Table,
    synthetic: Annotated[Path, Argument(metavar="SYNTHETIC", help="A file of synthetic rows.")],
    output: Annotated[Path, output_option("The report.")] = Path("evaluation.html"),
    kind: Kind = None,
    during: During = None,
    as_json: Json = False,
    project: Folder = HERE,
    **options: Any,
) -> None:
    """Compare synthetic data with the real data. For the steward only: the report is not private.

    Example: dither evaluate orders synthetic.csv --target returned
    """
    from dither._internal.cli.delivery import require_apart
    from dither._internal.pages.scores import scores_text

    require_apart([output], [synthetic])
    opened = dither.open(project)
    with progress_bar("Comparing"):
        scores = opened.evaluate(table, synthetic, kind=kind, output=output, during=during, **given(options))
    print_facts(scores, scores_text, as_json)
    say(f"Wrote {output}. {scores['warning']}")
