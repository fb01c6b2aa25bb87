"""The commands that make or change a project."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import dither
from dither.cli.options import HERE, Encoding, Epsilon, Folder, Rho

if TYPE_CHECKING:
    from dither.project import Project

Unit = Annotated[
    str | None, Option("--unit", metavar="COLUMN", help="The column that says whose each row is.")
]


def init(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Sensitive CSV or Parquet files.")],
    unit: Unit = None,
    row_unit: Annotated[bool, Option("--row-unit", help="Each row is a different person.")] = False,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Annotated[
        str | None, Option("--delta", metavar="D", help="The budget's delta; by default 1e-9.")
    ] = None,
    reason: Annotated[
        str | None, Option("--reason", metavar="TEXT", help="Why this budget; labels quote it.")
    ] = None,
    public: Annotated[
        list[Path] | None, Option("--public", metavar="FILE", help="A public table; repeat it.")
    ] = None,
    unit_name: Annotated[
        str | None, Option("--unit-name", metavar="WORD", help="What labels call a unit.")
    ] = None,
    encoding: Encoding = None,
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
        epsilon=epsilon,
        rho=rho,
        delta=delta,
        reason=reason,
        public=public or (),
        project=project,
        unit_name=unit_name,
        encoding=encoding,
        notify=tell_steward,
    )
    names = list(created.schema)
    _show_schema(created, names)
    _show_budget(created)
    say(
        f"\nWrote {project / 'dither.toml'} and the ledger. Check the types above: they are treated as public.\n"
        f'Next: dither query "SELECT COUNT(*) FROM {names[0]}" --{"epsilon 0.1" if epsilon else "rho 0.001"} --dry-run'
    )


def add(
    file: Annotated[Path, Argument(metavar="FILE", help="A CSV or Parquet file.")],
    unit: Unit = None,
    public: Annotated[bool, Option("--public", help="Nothing in it needs protection.")] = False,
    via: Annotated[
        str | None, Option("--via", metavar="COLUMN=TABLE.KEY", help="Reach the unit through a foreign key.")
    ] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="By default, the file's name.")] = None,
    encoding: Encoding = None,
    project: Folder = HERE,
) -> None:
    """Put another table under the same budget.

    Example: dither add items.csv --via order_id=orders.id
    """
    from dither.cli.console import tell_steward

    opened = dither.open(project)
    added = opened.add(
        file, unit=unit, public=public, via=via, name=name, encoding=encoding, notify=tell_steward
    )
    _show_schema(opened, [added])


def budget(
    reason: Annotated[str, Option("--reason", metavar="TEXT", help="Why; it is kept in the ledger.")],
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Annotated[
        str | None, Option("--delta", metavar="D", help="The new delta; by default unchanged.")
    ] = None,
    project: Folder = HERE,
) -> None:
    """Raise the budget. This weakens the promise, so the ledger records why.

    Example: dither budget --epsilon 4 --delta 2e-7 --reason "Approved for the annual report"
    """
    from dither.cli.console import say

    opened = dither.Project(project.expanduser().absolute())
    opened.raise_budget(reason=reason, epsilon=epsilon, rho=rho, delta=delta)
    _show_budget(opened)
    facts = opened.ledger()
    if facts["budget"]["exact"][1] != "0" == facts["left"]["exact"][1]:
        say("No delta is left, and most releases need some. Raise it too, with --delta.")


def _show_schema(project: "Project", names: list[str]) -> None:
    from dither.report.text import grid

    schema = project.schema
    for name in names:
        print(grid([name, "type"], list(schema[name].items()), [False, False]) + "\n")


def _show_budget(project: "Project") -> None:
    from dither.release import Guarantee
    from dither.report import printable

    facts = project.ledger()
    print(printable(f"Each {facts['unit']} is protected, within a budget of {Guarantee(**facts['budget'])}."))
