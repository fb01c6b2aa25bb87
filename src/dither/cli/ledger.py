"""The commands that read the ledger."""

import json
from pathlib import Path
from typing import Annotated

import typer

import dither
from dither.cli.options import HERE, Folder, Json

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def ledger(context: typer.Context, as_json: Json = False, project: Folder = HERE) -> None:
    """Show the budget and everything charged to it.

    Example: dither ledger --json
    """
    if context.invoked_subcommand:
        context.obj = as_json, project  # the options may stand before the subcommand too
        return
    from dither.report import ledger_text

    facts = dither.open(project).ledger()
    print(json.dumps(facts, indent=2) if as_json else ledger_text(facts))


@app.command()
def verify(
    context: typer.Context,
    head: Annotated[
        str | None,
        typer.Option("--head", metavar="HASH", help="A head noted earlier, which must still be there."),
    ] = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Look for entries that were edited or removed.

    Example: dither ledger verify
    """
    from dither.report.ledger import verification_text

    json_before, project_before = context.obj
    folder: Path = project_before if project == HERE else project
    found = dither.Project(folder.expanduser().absolute()).verify(head)
    print(json.dumps(found, indent=2) if as_json or json_before else verification_text(found))
    if found["problems"]:
        raise typer.Exit(1)
