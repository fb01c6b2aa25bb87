"""The commands for analysts' tokens."""

from typing import Annotated

import typer
from typer import Argument, Option

import dither
from dither._internal.cli.console import print_facts, say
from dither._internal.cli.options import HERE, Delta, Epsilon, Folder, Json, Rho, option

Name = Annotated[str, Argument(metavar="NAME", help="The analyst, as the ledger will show them.")]
Until = Annotated[str | None, option("--until", "DATE", "The token's last day.")]
Releases = Annotated[
    list[int] | None,
    option("--release", "N", "Give them a query to build on, a profile, or a copy to try on."),
]
_MONTHLY = "Renew the allowance on the first of each month."


app = typer.Typer(
    rich_markup_mode=None,
    no_args_is_help=True,
    help="Issue and revoke analysts' tokens.\n\nExample: dither token add marketing --epsilon 1",
)


@app.command()
def add(
    name: Name,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    monthly: Annotated[bool, Option("--monthly", help=_MONTHLY)] = False,
    until: Until = None,
    releases: Releases = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Print a new token, with an allowance from the budget.

    Example: dither token add marketing --epsilon 0.5 --monthly
    """
    token = dither.open(project).add_token(
        name, epsilon=epsilon, rho=rho, delta=delta, monthly=monthly, until=until, releases=releases or ()
    )
    print_facts({"name": name, "token": token}, lambda _: token, as_json)
    say(
        "Pass it on now: only its hash is kept. All tokens draw on the project's one budget, until that is used up."
    )


@app.command()
def change(
    name: Name,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Annotated[
        str | None, option("--delta", "D", "If it was never set, it stays in proportion to epsilon or rho.")
    ] = None,
    monthly: Annotated[bool | None, Option("--monthly/--once", help=_MONTHLY)] = None,
    until: Until = None,
    releases: Releases = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Change a token's terms, and lift its suspension if it has one.

    Example: dither token change marketing --epsilon 1
    """
    dither.open(project).change_token(
        name, epsilon=epsilon, rho=rho, delta=delta, monthly=monthly, until=until, releases=releases or ()
    )
    list_tokens(as_json, project)


@app.command()
def revoke(name: Name, as_json: Json = False, project: Folder = HERE) -> None:
    """End a token at once. What it spent stays spent.

    Example: dither token revoke marketing
    """
    dither.open(project).revoke_token(name)
    list_tokens(as_json, project)


@app.command("list")
def list_tokens(as_json: Json = False, project: Folder = HERE) -> None:
    """Show each analyst's allowance and spending.

    Example: dither token list --json
    """
    from dither._internal.report.ledger import analysts_text

    analysts = dither.open(project).ledger()["analysts"]
    print_facts(analysts, analysts_text, as_json)
