"""The command that scores synthetic data."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import dither
from dither._internal.cli.console import print_facts, progress_bar, say
from dither._internal.cli.kinds import Kind, given
from dither._internal.cli.kinds import graph as graphs
from dither._internal.cli.kinds import image as images
from dither._internal.cli.kinds import table as tables
from dither._internal.cli.kinds import trajectory as trips
from dither._internal.cli.options import HERE, During, Folder, Json, Table, output_option, with_options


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
    """Judge synthetic data against the real data. For the steward only: the report is not private.

    Example: dither evaluate orders synthetic.csv --target returned
    """
    from dither._internal.cli.delivery import require_apart
    from dither._internal.pages.scores import scores_text
    from dither._internal.report.evaluation import evaluation_text

    require_apart([output], [synthetic, options["control"]])
    opened = dither.open(project)
    with progress_bar("Comparing"):
        scores = opened.evaluate(table, synthetic, kind=kind, output=output, during=during, **given(options))
    print_facts(scores, evaluation_text if "verdict" in scores else scores_text, as_json)
    say(f"Wrote {output}. {scores['warning']}")
