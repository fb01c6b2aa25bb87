"""The commands for advertising: credit for conversions, and counts of listed ids."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context

import dither
from dither._internal.cli.options import Intervals, Shared, Table, option, requested, with_options
from dither._internal.errors import InputError

Text = str | None


@with_options(Shared)
def attribute(
    context: Context,
    impressions: Annotated[str, Argument(metavar="IMPRESSIONS", help="The table of impressions and clicks.")],
    conversions: Annotated[Text, Argument(metavar="CONVERSIONS", help="The table of conversions.")] = None,
    by: Annotated[list[str] | None, option("--by", "A,B", "Columns of IMPRESSIONS to report by.")] = None,
    model: Annotated[
        Text, option("--model", "M", "last-touch (the default), first-touch, linear or time-decay.")
    ] = None,
    lookback: Annotated[Text, option("--lookback", "TIME", "How old a touch may be; by default 7d.")] = None,
    measures: Annotated[
        list[str] | None,
        option("--measures", "A,B", "Also reach, frequency, impressions, clicks or unattributed."),
    ] = None,
    value: Annotated[Text, option("--value", "COLUMN", "Also credit this column of CONVERSIONS.")] = None,
    click: Annotated[
        Text, option("--click", "COLUMN[=VALUE]", "Which rows are clicks. They come before impressions.")
    ] = None,
    view_lookback: Annotated[
        Text, option("--view-lookback", "TIME", "With --click: the lookback for impressions, or none.")
    ] = None,
    half_life: Annotated[Text, option("--half-life", "TIME", "For time-decay; by default 7d.")] = None,
    impression_time: Annotated[Text, option("--impression-time", "COLUMN", "If there are several.")] = None,
    conversion_time: Annotated[Text, option("--conversion-time", "COLUMN", "If there are several.")] = None,
    on_device: Annotated[
        Path | None,
        option("--on-device", "FILE", "Play one log of events to W3C browsers with these settings."),
    ] = None,
    intervals: Intervals = False,
    **options: Any,
) -> None:
    """Credit conversions to the impressions and clicks before them.

    Example: dither attribute impressions conversions --by campaign --model last-touch --lookback 7d --epsilon 1
    """
    from dither._internal.cli.delivery import require_apart, run_plan

    shared = Shared(**options)
    opened = dither.open(shared.project)
    given = requested(context, opened.attribute)
    given |= {name: ",".join(given[name]) for name in ("by", "measures") if name in given}
    cost = {name: given.pop(name) for name in ("epsilon", "rho", "delta", "during") if name in given}
    if on_device:
        from dither._internal.kinds.attribution.browser.request import BrowserOptions
        from dither._internal.project.planners import bind

        if given.keys() != {"impressions"}:
            raise InputError(
                "With --on-device, name one table of events and no rules for credit: each event carries its own."
            )
        require_apart([shared.output], [on_device])
        plan = bind(opened, BrowserOptions(impressions, on_device, **cost))
    elif conversions is None:
        raise InputError(
            "Name the table of conversions too, as in `dither attribute impressions conversions`."
        )
    else:
        plan = opened.attribute(**given, **cost)
    run_plan(opened, plan, shared, intervals=intervals)


@with_options(Shared)
def match(
    context: Context,
    table: Table,
    file: Annotated[Path, Argument(metavar="FILE", help="The list: an id on each line, or a table.")],
    column: Annotated[
        Text, option("--column", "COLUMN", "The ids of TABLE; by default its unit column.")
    ] = None,
    list_column: Annotated[
        Text, option("--list-column", "COLUMN", "The ids of FILE, if it is a table.")
    ] = None,
    intervals: Intervals = False,
    **options: Any,
) -> None:
    """Count how many of a list of ids are in a table.

    Example: dither match conversions audience.txt --epsilon 0.1
    """
    from dither._internal.cli.delivery import require_apart, run_plan
    from dither._internal.files.read import Files
    from dither._internal.kinds.attribution.lists import read_ids
    from dither._internal.kinds.attribution.match_plan import id_column

    shared = Shared(**options)
    opened, listed = dither.open(shared.project), Files(file.expanduser().absolute())
    require_apart([shared.output], [file])
    warehouse = opened._gate().warehouse
    ids = read_ids(listed, list_column, id_column(warehouse.spec, table, column)[1], warehouse.work)
    plan = opened.match(ids=ids, **requested(context, opened.match))
    run_plan(opened, plan, shared, intervals=intervals)
