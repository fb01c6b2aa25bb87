"""The commands for releases that dither.toml declares."""

import json
import sys
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Exit, Option, confirm

import dither
from dither.cli.explaining import Plot, write_plot
from dither.cli.options import HERE, Folder, Json
from dither.errors import BudgetError, InputError

_EXIT = {"unapproved": 1, "failed": InputError.exit_status, "refused": BudgetError.exit_status}


def run(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="By default, every declared release.")
    ] = None,
    retry: Annotated[
        bool, Option("--retry", help="Pay again for those that were charged and did not finish.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Look ahead to the horizon. Reads no rows, spends nothing.")
    ] = False,
    output: Plot = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Make the declared releases that are due. It is safe to repeat, as from cron.

    Example: dither run --dry-run -o horizon.png
    """
    from dither.cli import console
    from dither.report.schedule import forecast_plot, forecast_text, steps_text

    opened = dither.open(project)
    if dry_run:
        forecast = opened.forecast(*names or ())
        write_plot(forecast_plot(forecast), output or opened.folder / "horizon.png")
        print(forecast.to_json() if as_json else forecast_text(forecast))
        return
    if output:
        raise InputError("-o is for the plot of --dry-run. Each release names its own output in dither.toml.")
    with console.progress_bar() as progress:
        steps = opened.run(*names or (), retry=retry, notify=console.tell_steward_once(), progress=progress)
    print(json.dumps(list(map(asdict, steps)), indent=2, default=str) if as_json else steps_text(steps))
    raise Exit(max(_EXIT.get(step.status, 0) for step in steps))


def approve(
    name: Annotated[str, Argument(metavar="NAME", help="A release that dither.toml declares.")],
    reason: Annotated[str, Option("--reason", metavar="TEXT", help="Why; it is kept in the ledger.")] = "",
    until: Annotated[
        str | None, Option("--until", "--expires", metavar="DATE", help="Its last day in force.")
    ] = None,
    by: Annotated[str, Option("--by", metavar="WHO", help="Who signs it off.")] = "",
    revoke: Annotated[
        bool, Option("--revoke", help="Withdraw the approval, and free what it reserved.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the planned label and its total.")] = False,
    project: Folder = HERE,
) -> None:
    """Sign off a declared release from its planned label, and reserve its budget.

    Example: dither approve daily_views --until 2027-06-30 --reason "Reviewed for the open data portal"
    """
    from dither.project import scheduling
    from dither.project.declared import Declared
    from dither.report import label_text
    from dither.report.ledger import approval_text
    from dither.report.schedule import outlook
    from dither.report.text import fields

    opened, shown = dither.open(project), None
    if not revoke and (dry_run or (reason and until)):
        (declared,) = Declared.find(opened, [name])
        shown = declared.digest
        schedule = (
            f"Every {declared.spec.every}: {len(declared.occurrences):,} releases, each like the one above."
        )
        print(label_text(declared.typical.label), end="\n\n")
        print(fields([("Schedule", schedule), *outlook(opened.forecast(name))]), end="\n\n")
        if not dry_run and sys.stdin.isatty() and sys.stderr.isatty():
            confirm("Approve it?", abort=True, err=True)
    if not dry_run:
        scheduling.approve(opened, name, reason, until, by, revoke, shown)
        (recorded,) = (
            each
            for each in opened.ledger()["approvals"]
            if each["release"].casefold() == name.strip().casefold()
        )
        print(fields([("Recorded", approval_text(recorded))]))
