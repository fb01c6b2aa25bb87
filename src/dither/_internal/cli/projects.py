"""The commands that make or change a project."""

from typing import Annotated, Any

from typer import Argument, Context, Option

import dither
from dither._internal.cli.console import print_facts, print_json, progress_bar, say, tell_steward
from dither._internal.cli.options import (
    HERE,
    Epsilon,
    Folder,
    Json,
    LayoutOptions,
    Rho,
    Yes,
    option,
    requested,
    with_options,
)
from dither._internal.errors import InputError

Unit = Annotated[str | None, option("--unit", "COLUMN", "The column that says whose each row is.")]
Time = Annotated[str | None, option("--time", "COLUMN", "The column that says when each row happened.")]
Tables = Annotated[
    list[str] | None,
    option("--table", "NAME", "Of a database; repeat it. By default, all that are about the unit."),
]
PublicLabels = Annotated[
    bool, Option("--public-labels", help="Publish even the rare labels of a Stata, SPSS or SAS file.")
]
Lifetime = Annotated[
    str | None,
    option("--lifetime", "X", "With a period: the most that a whole person may ever lose."),
]
LifetimeDelta = Annotated[str | None, option("--lifetime-delta", "D", "Its delta; by default in proportion.")]


@with_options(LayoutOptions, before="engine")
def init(
    context: Context,
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            help="Sensitive tables: data files, folders or quoted patterns of them, or a database's file or URL. "
            "On Spark: Parquet, by path or URI, or catalog:NAME.",
        ),
    ],
    unit: Unit = None,
    table: Tables = None,
    row_unit: Annotated[bool, Option("--row-unit", help="Each row is a different person.")] = False,
    edge_unit: Annotated[
        bool, Option("--edge-unit", help="FILE is an edge list; protect each edge, and not whole people.")
    ] = False,
    node_unit: Annotated[
        bool, Option("--node-unit", help="FILE is an edge list; protect all the edges of each node.")
    ] = False,
    nodes: Annotated[
        str | None,
        option("--nodes", "FILE", "A graph's public list of nodes, with the id first."),
    ] = None,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Annotated[str | None, option("--delta", "D", "The budget's delta; by default 1e-9.")] = None,
    reason: Annotated[str | None, option("--reason", "TEXT", "Why this budget; labels quote it.")] = None,
    public: Annotated[list[str] | None, option("--public", "FILE", "A public table; repeat it.")] = None,
    unit_name: Annotated[str | None, option("--unit-name", "WORD", "What labels call a unit.")] = None,
    time: Time = None,
    period: Annotated[
        str | None,
        option("--period", "day|week|month", "Protect each person for this long at a time."),
    ] = None,
    timezone: Annotated[
        str | None, option("--timezone", "ZONE", "Where days begin and end; by default UTC.")
    ] = None,
    lifetime: Lifetime = None,
    lifetime_delta: LifetimeDelta = None,
    split: Annotated[
        list[str] | None,
        option("--split", "COLUMN=X", "Per-record DP: protect fully up to this size; repeat it."),
    ] = None,
    engine: Annotated[
        str | None, option("--engine", "duckdb|spark", "Spark is for data past one machine.")
    ] = None,
    master: Annotated[
        str | None, option("--master", "URL", "Where Spark runs; by default on this machine.")
    ] = None,
    yes: Yes = False,
    public_labels: PublicLabels = False,
    as_json: Json = False,
    project: Folder = HERE,
    **layout: Any,
) -> None:
    """Name who is protected, and set the budget for all time.

    Example: dither init orders.csv --unit customer_id --epsilon 3 --delta 1e-7
    """
    from dither._internal.report.ledger import promise_text
    from dither._internal.report.schema import schema_text

    with progress_bar():
        thresholds = dict(map(_threshold, split or ()))
        created = dither.init(**requested(context, dither.init, split=thresholds), notify=tell_steward)
    names = list(created.schema)
    if as_json:
        print_json({"schema": created.schema, "ledger": created.ledger()})
    else:
        print(schema_text(created._file.spec(), names) + promise_text(created.ledger()))
    release = f"synth {names[0]}" if nodes else f'query "SELECT COUNT(*) FROM {names[0]}"'
    say(
        f"\nWrote {project / 'dither.toml'} and the ledger. Check the types above: they are treated as public.\n"
        f"Next: dither {release} "
        f"--{'epsilon 0.1' if epsilon else 'rho 0.001'}{' --during DATE' if period else ''} --dry-run"
    )


@with_options(LayoutOptions, before="yes")
def add(
    context: Context,
    file: Annotated[
        str,
        Argument(
            metavar="FILE",
            help="A file, a folder or quoted pattern of like files, or a database. "
            "On Spark, also a URI or catalog:NAME.",
        ),
    ],
    unit: Unit = None,
    table: Tables = None,
    public: Annotated[bool, Option("--public", help="Nothing in it needs protection.")] = False,
    via: Annotated[
        str | None, option("--via", "COLUMN=TABLE.KEY", "Reach the unit through a foreign key.")
    ] = None,
    name: Annotated[str | None, option("--name", "NAME", "By default, the file's name.")] = None,
    time: Time = None,
    yes: Yes = False,
    public_labels: PublicLabels = False,
    as_json: Json = False,
    project: Folder = HERE,
    **layout: Any,
) -> None:
    """Put another table under the same budget.

    Example: dither add items.csv --via order_id=orders.id
    """
    from dither._internal.report.schema import schema_text

    opened = dither.open(project)
    with progress_bar():
        added = opened.add(**requested(context, opened.add), notify=tell_steward)
    names = [added] if isinstance(added, str) else added
    if as_json:
        print_json({"schema": {name: opened.schema[name] for name in names}})
    else:
        print(schema_text(opened._file.spec(), names), end="")


def budget(
    context: Context,
    reason: Annotated[str, option("--reason", "TEXT", "Why; it is kept in the ledger.")],
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Annotated[str | None, option("--delta", "D", "The new delta; by default unchanged.")] = None,
    lifetime: Lifetime = None,
    lifetime_delta: LifetimeDelta = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Raise the budget. This weakens the promise, so the ledger records why.

    Example: dither budget --epsilon 4 --delta 2e-7 --reason "Approved for the annual report"
    """
    from dither._internal.report.ledger import promise_text

    opened = dither.Project(project.expanduser().absolute())
    opened.raise_budget(**requested(context, opened.raise_budget))
    print_facts(facts := opened.ledger(), promise_text, as_json)
    if facts["budget"]["exact"][1] != "0" == facts["left"]["exact"][1]:
        say("No delta is left, and most releases need some. Raise it too, with --delta.")


def _threshold(written: str) -> tuple[str, float]:
    column, _, most = written.rpartition("=")
    try:
        return column, float(most)
    except ValueError:
        raise InputError(
            f"--split is written COLUMN=THRESHOLD, as in payroll=100000, not {written!r}."
        ) from None
