"""The command that compares groups."""

from typing import Annotated, Any

from typer import Context, Option

import dither
from dither._internal.cli.options import Shared, Table, option, requested, with_options


@with_options(Shared)
def compare(
    context: Context,
    table: Table,
    by: Annotated[str, option("--by", "EXPR", "The group of a row: a column or an SQL expression.")],
    value: Annotated[
        str | None, option("--value", "EXPR", "What to measure on each row. By default, rows are counted.")
    ] = None,
    statistic: Annotated[
        str | None, option("--statistic", "NAME", "A unit's figure: sum (the default), mean, rate or ratio.")
    ] = None,
    per: Annotated[str | None, option("--per", "EXPR", "Compare the ratio of --value to this.")] = None,
    where: Annotated[str | None, option("--where", "EXPR", "Use only the rows where this is true.")] = None,
    control: Annotated[
        str | None, option("--control", "GROUP", "The group to compare with, if not the first.")
    ] = None,
    cap: Annotated[float | None, option("--cap", "X", "Count no unit's figure as more than X.")] = None,
    intervals: Annotated[
        bool, Option("--intervals", help="Also add mean_low and mean_high to CSV and files.")
    ] = False,
    **options: Any,
) -> None:
    """Compare groups, with intervals and p-values.

    Example: dither compare orders --by variant --value amount --control A --epsilon 1
    """
    from dither._internal.cli.delivery import run_plan

    shared = Shared(**options)
    opened = dither.open(shared.project)
    run_plan(opened, opened.compare(**requested(context, opened.compare)), shared, intervals=intervals)
