"""The commands for a team of analysts: the service, and their tokens."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import dither
from dither.cli.options import HERE, Delta, Epsilon, Folder, Json, Rho
from dither.errors import InputError, needing

Name = Annotated[str, Argument(metavar="NAME", help="The analyst, as the ledger will show them.")]
Until = Annotated[str | None, Option("--until", metavar="DAY", help="The token's last day.")]
_MONTHLY = "Renew the allowance on the first of each month."


def serve(
    port: Annotated[int, Option("--port", metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[
        str, Option("--host", metavar="ADDRESS", help="By default, this machine only.")
    ] = "127.0.0.1",
    workers: Annotated[
        int, Option("--workers", metavar="N", min=1, max=256, help="Queries run at once.")
    ] = 2,
    time_limit: Annotated[
        float,
        Option("--time-limit", metavar="SECONDS", help="Stop a query after this long. Its charge stays."),
    ] = 60,
    memory: Annotated[float, Option("--memory", metavar="GB", help="The most that one query may use.")] = 4,
    disk: Annotated[float, Option("--disk", metavar="GB", help="The most that one query may spill.")] = 20,
    max_rows: Annotated[int, Option("--max-rows", metavar="N", min=1, help="Of one answer.")] = 100_000,
    rate: Annotated[
        int, Option("--rate", metavar="N", min=1, help="Requests a minute for each token.")
    ] = 1200,
    pace: Annotated[
        float,
        Option("--pace", metavar="SECONDS", help="Measuring seems to take this long, or 2, 4, ... times it."),
    ] = 0.1,
    min_cost: Annotated[
        str | None,
        Option("--min-cost", metavar="X", help="The least epsilon or rho that a query may ask for."),
    ] = None,
    max_stops: Annotated[
        int,
        Option("--max-stops", metavar="N", min=1, help="Suspend a token after this many stopped queries."),
    ] = 3,
    certificate: Annotated[
        Path | None, Option("--certificate", metavar="FILE", help="For HTTPS, in PEM.")
    ] = None,
    key: Annotated[
        Path | None, Option("--key", metavar="FILE", help="The certificate's private key.")
    ] = None,
    project: Folder = HERE,
) -> None:
    """Let analysts query over HTTP and in a browser, without seeing a row.

    Example: dither serve --port 8000
    """
    from dither.accounting import parse_amount
    from dither.cli.console import say

    with needing("server", "The service"):
        from dither.server import Limits, run_service
    opened = dither.open(project)
    least = None if min_cost is None else parse_amount(opened.ledger()["left"]["currency"], min_cost)
    if key and not certificate:
        raise InputError("--key goes with --certificate. Give both.")
    limits = Limits(workers, time_limit, memory, disk, max_rows, rate, pace, least, max_stops)
    run_service(opened.folder, limits, host, port, certificate, key, say)


tokens = typer.Typer(
    rich_markup_mode=None,
    no_args_is_help=True,
    help="Issue and revoke analysts' tokens.\n\nExample: dither token add marketing --epsilon 1",
)


@tokens.command()
def add(
    name: Name,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    monthly: Annotated[bool, Option("--monthly", help=_MONTHLY)] = False,
    until: Until = None,
    project: Folder = HERE,
) -> None:
    """Print a new token, with an allowance inside the project's budget.

    Example: dither token add marketing --epsilon 0.5 --monthly
    """
    from dither.cli.console import say

    opened = dither.open(project)
    print(
        opened.add_token(name, epsilon=epsilon, rho=rho, delta=delta, monthly=monthly, until=until),
        flush=True,
    )
    say(
        "Pass it on now: only its hash is kept. All tokens draw on the project's one budget, until that is used up."
    )


@tokens.command()
def change(
    name: Name,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    monthly: Annotated[bool | None, Option("--monthly/--once", help=_MONTHLY)] = None,
    until: Until = None,
    project: Folder = HERE,
) -> None:
    """Change a token's terms, and lift its suspension if it has one.

    Example: dither token change marketing --epsilon 1
    """
    dither.open(project).change_token(
        name, epsilon=epsilon, rho=rho, delta=delta, monthly=monthly, until=until
    )
    list_tokens(project=project)


@tokens.command()
def revoke(name: Name, project: Folder = HERE) -> None:
    """End a token at once. What it spent stays spent.

    Example: dither token revoke marketing
    """
    dither.open(project).revoke_token(name)
    list_tokens(project=project)


@tokens.command("list")
def list_tokens(as_json: Json = False, project: Folder = HERE) -> None:
    """Show each analyst's allowance and spending.

    Example: dither token list --json
    """
    from dither.report.ledger import analysts_text

    analysts = dither.open(project).ledger()["analysts"]
    print(json.dumps(analysts, indent=2) if as_json else analysts_text(analysts))
