"""The command for nested tables that add up."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context

import dither
from dither._internal.cli.options import (
    Intervals,
    Shared,
    Table,
    Weight,
    names_option,
    option,
    requested,
    with_options,
)
from dither._internal.errors import InputError


@with_options(Shared)
def hierarchy(
    context: Context,
    table: Table,
    levels: Annotated[
        list[str], names_option("--levels", "The geography's columns, from the largest areas down.")
    ],
    geography: Annotated[
        Path, option("--geography", "FILE", "A public file with a row for each smallest area.")
    ],
    by: Annotated[list[str] | None, names_option("--by", "Columns to break each area down by.")] = None,
    weight: Weight = None,
    shares: Annotated[
        str, option("--shares", "X,Y,Z", "Budget shares: for the total, then each level.")
    ] = "",
    invariant: Annotated[
        str | None,
        option("--invariant", "LEVEL", "Publish this level's totals exactly and unprotected."),
    ] = None,
    microdata: Annotated[
        Path | None, option("--microdata", "FILE", "Also write the counts as rows, for free.")
    ] = None,
    measurements: Annotated[
        Path | None,
        option("--measurements", "FILE", "Also write the unbiased noisy counts, for free."),
    ] = None,
    intervals: Intervals = False,
    **options: Any,
) -> None:
    """Count rows in nested areas, so that the tables add up.

    Example: dither hierarchy people --levels state,county --by sex --geography counties.csv --epsilon 1
    """
    from dither._internal.cli.delivery import require_apart, run_plan
    from dither._internal.files.write import TABLE_SUFFIXES

    shared = Shared(**options)
    opened = dither.open(shared.project)
    wanted = {"counts": shared.output, "microdata": microdata, "measurements": measurements}
    paths = {name: opened._output(path, TABLE_SUFFIXES) for name, path in wanted.items() if path}
    if paths and not shared.output:
        raise InputError("Say where the counts should go too, as in -o counts.csv.")
    require_apart(paths.values(), [geography])
    given = requested(context, opened.hierarchy, microdata=bool(microdata), measurements=bool(measurements))
    plan = opened.hierarchy(**given)
    run_plan(opened, plan, shared, paths=paths, intervals=intervals)
