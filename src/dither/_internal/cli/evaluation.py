"""The command that scores synthetic data."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dither
from dither._internal.cli.console import print_facts, progress_bar, say
from dither._internal.cli.kinds import Kind, given
from dither._internal.cli.kinds import graph as graphs
from dither._internal.cli.kinds import image as images
from dither._internal.cli.kinds import table as tables
from dither._internal.cli.kinds import trajectory as trips
from dither._internal.cli.options import HERE, During, Folder, Json, option, output_option, with_options


@with_options(tables.Evaluate, trips.Columns, graphs.Options, images.Options, before="during")
def evaluate(
    table: Annotated[
        str | None, Argument(metavar="TABLE", help="A private table of the project; leave it out with --all.")
    ] = None,
    synthetic: Annotated[
        Path | None,
        Argument(
            metavar="SYNTHETIC",
            help="A file of synthetic rows; with --all, a folder, .duckdb or .sqlite file.",
        ),
    ] = None,
    every_table: Annotated[
        bool, Option("--all", help="Judge a whole database, with its joins and links.")
    ] = False,
    order: Annotated[
        list[str] | None,
        option("--order", "[TABLE.]COLUMN", "Sorts a history or a trip; repeat it for each table."),
    ] = None,
    output: Annotated[Path, output_option("The report.")] = Path("evaluation.html"),
    kind: Kind = None,
    during: During = None,
    as_json: Json = False,
    project: Folder = HERE,
    **options: Any,
) -> None:
    """Judge synthetic data against the real data. For the steward only: the report is not private.

    Example: dither evaluate orders synthetic.csv --target returned
    """
    from dither._internal.cli.delivery import require_apart
    from dither._internal.pages.scores import scores_text
    from dither._internal.report.evaluation import evaluation_text

    if every_table and table and not synthetic:
        synthetic = Path(table)
        table = None
    require_apart([output], [synthetic, options["control"]])
    options = given(options | {"order": order or None})
    opened = dither.open(project)
    with progress_bar("Comparing"):
        scores = opened.evaluate(
            table, synthetic, all=every_table, kind=kind, output=output, during=during, **options
        )
    print_facts(scores, evaluation_text if "verdict" in scores else scores_text, as_json)
    say(f"Wrote {output}. {scores['warning']}")
