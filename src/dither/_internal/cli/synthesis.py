"""The commands for synthetic data."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import dither
from dither._internal.cli.console import progress_bar, tell_steward
from dither._internal.cli.kinds import Kind, given
from dither._internal.cli.kinds import graph as graphs
from dither._internal.cli.kinds import image as images
from dither._internal.cli.kinds import table as tables
from dither._internal.cli.kinds import trajectory as trips
from dither._internal.cli.options import Json, Output, SaveModel, Shared, option, requested, with_options
from dither._internal.errors import InputError

Rows = Annotated[
    int | None,
    option("--rows", "N", "By default, a noisy count of the real rows, trips, or units of a database."),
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
    Shared,
)
def synth(
    context: Context,
    table: Annotated[
        str | None, Argument(metavar="TABLE", help="A private table of the project; leave it out with --all.")
    ] = None,
    all: Annotated[bool, Option("--all", help="Copy every private table, with keys that join.")] = False,
    order: Annotated[
        list[str] | None,
        option("--order", "[TABLE.]COLUMN", "Sorts a history or a trip; repeat it for each table."),
    ] = None,
    kind: Kind = None,
    method: Annotated[str, option("--method", "M", _METHODS)] = "auto",
    rows: Rows = None,
    save_model: SaveModel = None,
    **options: Any,
) -> None:
    """Make synthetic tables, trips, a graph or images.

    Example: dither synth orders --epsilon 1 -o synthetic.csv
    """
    from dither._internal.cli.delivery import run_plan

    shared = Shared(*(options.pop(name) for name in Shared._fields))
    opened = dither.open(shared.project)
    options = given({**options, "method": method, "rows": rows, "order": ",".join(order or ()) or None})
    if all and shared.output is None and not shared.dry_run:
        raise InputError("Say where the tables should go, as in -o copy/ or -o copy.duckdb.")
    plan = opened.synth(**requested(context, opened.synth), notify=tell_steward, **options)
    if shared.output is None and not shared.dry_run:
        raise InputError("Say where the rows should go, as in -o synthetic.csv.")
    run_plan(opened, plan, shared, model=save_model)


def sample(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `dither synth --save-model`.")],
    output: Output = None,
    rows: Rows = None,
    where: Annotated[
        str | None, option("--where", "SQL", "Draw only rows that meet this, or units that have one.")
    ] = None,
    copies: Annotated[
        int | None, option("--copies", "M", "Draw M tables that differ as much as the model may be off.")
    ] = None,
    seed: Annotated[int | None, option("--seed", "N", "Draw other rows. This costs no privacy.")] = None,
    as_json: Json = False,
) -> None:
    """Draw more synthetic rows from a saved model, for free.

    Example: dither sample model.json --rows 100000 -o more.csv
    """
    from dither._internal.cli.delivery import Delivery, require_apart
    from dither._internal.project.workspace import by_file, by_table

    require_apart([output], [model])
    with progress_bar("Drawing rows"):
        drawn = dither.sample(model, rows=rows, where=where, copies=copies, seed=seed)
    paths = by_table(output, drawn.names) if output else {}
    require_apart(by_file(paths), [model])
    Delivery(paths, as_json=as_json).deliver(drawn)
