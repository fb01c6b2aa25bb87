"""The commands that read, verify, move and recover the ledger."""

from pathlib import Path
from typing import Annotated

import typer

import dither
from dither._internal.cli.console import print_facts, print_json, say
from dither._internal.cli.options import HERE, Folder, Json, option
from dither._internal.errors import InputError

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def ledger(context: typer.Context, as_json: Json = False, project: Folder = HERE) -> None:
    """Show the budget and everything charged to it.

    Example: dither ledger --json
    """
    if context.invoked_subcommand:
        context.obj = as_json, project  # the options may stand before the subcommand too
        return
    from dither._internal.report.ledger import ledger_text

    facts = dither.open(project).ledger()
    print_facts(facts, ledger_text, as_json)


@app.command()
def verify(
    context: typer.Context,
    head: Annotated[
        str | None,
        option("--head", "HASH", "A head noted earlier, which must still be there."),
    ] = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Look for entries that were edited or removed.

    Example: dither ledger verify
    """
    from dither._internal.report.ledger import verification_text

    found = _project(context, project).verify(head)
    print_facts(found, verification_text, as_json or context.obj[0])
    if found["problems"]:
        raise typer.Exit(1)


@app.command()
def move(
    context: typer.Context,
    url: Annotated[str | None, typer.Argument(metavar="URL", help="postgresql://USER@HOST/DATABASE")] = None,
    schema: Annotated[
        str | None, option("--schema", "NAME", "One for each project; by default, dither.")
    ] = None,
    back: Annotated[bool, typer.Option("--back", help="Return it to the file dither.ledger.")] = False,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Move the ledger to PostgreSQL, for several machines to share.

    Example: dither ledger move postgresql://dither@localhost/privacy
    """
    if back == (url is not None):
        raise InputError("Give the database's URL, or --back, but not both.")
    place = _project(context, project).move_ledger(url, schema=schema)
    say(f"The ledger is now in {place}.")
    if as_json or context.obj[0]:
        print_json({"ledger": place})


@app.command()
def recover(
    context: typer.Context,
    reason: Annotated[str, option("--reason", "TEXT", "What happened; it is kept in the ledger.")],
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Go on from an old copy, counting all that was spent since.

    Example: dither ledger recover --reason "Restored from Monday's backup"
    """
    from dither._internal.report.ledger import ledger_text

    opened = _project(context, project)
    opened.recover_ledger(reason=reason)
    print_facts(opened.ledger(), ledger_text, as_json or context.obj[0])


def _project(context: typer.Context, folder: Path) -> "dither.Project":
    """Unlike `dither.open`, this does not need the ledger to be in order."""
    return dither.Project((context.obj[1] if folder == HERE else folder).expanduser().absolute())
