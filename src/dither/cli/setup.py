"""The commands that make or change a project."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import dither
from dither.cli.options import HERE, Epsilon, Folder, Rho
from dither.errors import InputError

if TYPE_CHECKING:
    from dither.project import Project
    from dither.spec import ColumnSpec, Layout

Unit = Annotated[
    str | None, Option("--unit", metavar="COLUMN", help="The column that says whose each row is.")
]
Encoding = Annotated[
    str | None, Option("--encoding", metavar="NAME", help="Of text that is not Unicode or Western European.")
]
Delimiter = Annotated[
    str | None, Option("--delimiter", metavar="MARK", help="If it is not found; a mark, or tab.")
]
Sheet = Annotated[str | None, Option("--sheet", metavar="NAME", help="Of a workbook; by default the first.")]
Skip = Annotated[
    int | None, Option("--skip", metavar="N", help="Lines above the header, if they are not found.")
]
Multiline = Annotated[
    bool, Option("--multiline", help="Trust quoted text even where its lines look like rows.")
]
Time = Annotated[
    str | None, Option("--time", metavar="COLUMN", help="The column that says when each row happened.")
]
Lifetime = Annotated[
    str | None,
    Option("--lifetime", metavar="X", help="With a period: the most that a whole person may ever lose."),
]
LifetimeDelta = Annotated[
    str | None, Option("--lifetime-delta", metavar="D", help="Its delta; by default in proportion.")
]
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


def init(
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            help="Sensitive tables: CSV, Parquet, JSON Lines or xlsx files, or folders or quoted patterns of them. "
            "On Spark: Parquet, by path or URI, or catalog:NAME.",
        ),
    ],
    unit: Unit = None,
    row_unit: Annotated[bool, Option("--row-unit", help="Each row is a different person.")] = False,
    edge_unit: Annotated[
        bool, Option("--edge-unit", help="FILE is an edge list; protect each edge, and not whole people.")
    ] = False,
    node_unit: Annotated[
        bool, Option("--node-unit", help="FILE is an edge list; protect all the edges of each node.")
    ] = False,
    nodes: Annotated[
        str | None,
        Option("--nodes", metavar="FILE", help="A graph's public list of nodes, with the id first."),
    ] = None,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Annotated[
        str | None, Option("--delta", metavar="D", help="The budget's delta; by default 1e-9.")
    ] = None,
    reason: Annotated[
        str | None, Option("--reason", metavar="TEXT", help="Why this budget; labels quote it.")
    ] = None,
    public: Annotated[
        list[str] | None, Option("--public", metavar="FILE", help="A public table; repeat it.")
    ] = None,
    unit_name: Annotated[
        str | None, Option("--unit-name", metavar="WORD", help="What labels call a unit.")
    ] = None,
    time: Time = None,
    period: Annotated[
        str | None,
        Option("--period", metavar="day|week|month", help="Protect each person for this long at a time."),
    ] = None,
    timezone: Annotated[
        str | None, Option("--timezone", metavar="ZONE", help="Where days begin and end; by default UTC.")
    ] = None,
    lifetime: Lifetime = None,
    lifetime_delta: LifetimeDelta = None,
    split: Annotated[
        list[str] | None,
        Option(
            "--split", metavar="COLUMN=X", help="Per-record DP: protect fully up to this size; repeat it."
        ),
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    skip: Skip = None,
    multiline: Multiline = False,
    engine: Annotated[
        str | None, Option("--engine", metavar="duckdb|spark", help="Spark is for data past one machine.")
    ] = None,
    master: Annotated[
        str | None, Option("--master", metavar="URL", help="Where Spark runs; by default on this machine.")
    ] = None,
    project: Folder = HERE,
) -> None:
    """Start a project: name who is protected, and set the budget for all time.

    Example: dither init orders.csv --unit customer_id --epsilon 3 --delta 1e-7
    """
    from dither.cli.console import say, tell_steward

    created = dither.init(
        files,
        unit=unit,
        row_unit=row_unit,
        edge_unit=edge_unit,
        node_unit=node_unit,
        nodes=nodes,
        epsilon=epsilon,
        rho=rho,
        delta=delta,
        reason=reason,
        public=public or (),
        project=project,
        unit_name=unit_name,
        time=time,
        period=period,
        timezone=timezone,
        lifetime=lifetime,
        lifetime_delta=lifetime_delta,
        split=dict(map(_threshold, split or ())),
        sheet=sheet,
        encoding=encoding,
        delimiter=delimiter,
        skip=skip,
        multiline=multiline,
        engine=engine,
        master=master,
        notify=tell_steward,
    )
    names = list(created.schema)
    _show_schema(created, names)
    _show_budget(created)
    release = f"synth {names[0]}" if nodes else f'query "SELECT COUNT(*) FROM {names[0]}"'
    say(
        f"\nWrote {project / 'dither.toml'} and the ledger. Check the types above: they are treated as public.\n"
        f"Next: dither {release} "
        f"--{'epsilon 0.1' if epsilon else 'rho 0.001'}{' --during DATE' * bool(period)} --dry-run"
    )


def add(
    file: Annotated[
        str,
        Argument(
            metavar="FILE",
            help="A file, or a folder or quoted pattern of like files. On Spark, also a URI or catalog:NAME.",
        ),
    ],
    unit: Unit = None,
    public: Annotated[bool, Option("--public", help="Nothing in it needs protection.")] = False,
    via: Annotated[
        str | None, Option("--via", metavar="COLUMN=TABLE.KEY", help="Reach the unit through a foreign key.")
    ] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="By default, the file's name.")] = None,
    time: Time = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    skip: Skip = None,
    multiline: Multiline = False,
    project: Folder = HERE,
) -> None:
    """Put another table under the same budget.

    Example: dither add items.csv --via order_id=orders.id
    """
    from dither.cli.console import tell_steward

    opened = dither.open(project)
    added = opened.add(
        file,
        unit=unit,
        public=public,
        via=via,
        name=name,
        time=time,
        sheet=sheet,
        encoding=encoding,
        delimiter=delimiter,
        skip=skip,
        multiline=multiline,
        notify=tell_steward,
    )
    _show_schema(opened, [added])


def budget(
    reason: Annotated[str, Option("--reason", metavar="TEXT", help="Why; it is kept in the ledger.")],
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Annotated[
        str | None, Option("--delta", metavar="D", help="The new delta; by default unchanged.")
    ] = None,
    lifetime: Lifetime = None,
    lifetime_delta: LifetimeDelta = None,
    project: Folder = HERE,
) -> None:
    """Raise the budget. This weakens the promise, so the ledger records why.

    Example: dither budget --epsilon 4 --delta 2e-7 --reason "Approved for the annual report"
    """
    from dither.cli.console import say

    opened = dither.Project(project.expanduser().absolute())
    opened.raise_budget(
        reason=reason, epsilon=epsilon, rho=rho, delta=delta, lifetime=lifetime, lifetime_delta=lifetime_delta
    )
    _show_budget(opened)
    facts = opened.ledger()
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


def _show_schema(project: "Project", names: list[str]) -> None:
    from dither.report.text import grid, printable

    for name in names:
        table = project._file.spec().tables[name]
        rows = [[title, column.type, _spelling(column)] for title, column in table.columns.items()]
        shown = 3 if any(row[2] for row in rows) else 2
        print(printable(f"{name}: {', '.join([str(table.path), *_layout(table.layout)])}") + "\n")
        print(
            grid(["column", "type", "written"][:shown], [row[:shown] for row in rows], [False] * shown) + "\n"
        )


def _layout(layout: "Layout") -> list[str]:
    stated = layout.model_fields_set
    facts = {
        f"sheet {layout.sheet!r}": layout.sheet,
        layout.encoding: "encoding" in stated,
        f"separated by {_DELIMITERS.get(layout.delimiter, layout.delimiter)}": "delimiter" in stated,
        f"header on line {layout.skip + 1}": layout.skip,
        "without its units": layout.units,
        "without its totals": layout.totals,
    }
    return [fact for fact, holds in facts.items() if holds]


def _spelling(column: "ColumnSpec") -> str:
    facts = (
        column.format,
        "decimal comma" * (column.decimal == ","),
        column.symbol and f"with {column.symbol}",
    )
    return ", ".join(filter(None, facts))


def _show_budget(project: "Project") -> None:
    from dither.report.ledger import promise_text

    print(promise_text(project.ledger()))
