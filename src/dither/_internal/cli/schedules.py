"""The commands for releases that dither.toml declares."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import dither
from dither._internal.cli.console import (
    confirm,
    print_facts,
    print_json,
    progress_bar,
    say,
    tell_steward_once,
)
from dither._internal.cli.options import HERE, Folder, Json, Plot, Yes, option
from dither._internal.errors import BudgetError, InputError

if TYPE_CHECKING:
    from dither._internal.advice.forecast import Step

_EXIT = {"unapproved": 1, "failed": InputError.exit_status, "refused": BudgetError.exit_status}


def run(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="By default, every declared release.")
    ] = None,
    retry: Annotated[
        bool, Option("--retry", help="Pay again for those that were charged and did not finish.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Look ahead to the horizon. It spends nothing.")
    ] = False,
    during: Annotated[str | None, option("--during", "TIME", "Only the periods within this time.")] = None,
    yes: Yes = False,
    output: Plot = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Make the declared releases that are due. It is safe to repeat, as from cron.

    Example: dither run --dry-run -o horizon.png
    """
    from dither._internal.cli.delivery import write_plot
    from dither._internal.report.schedule import forecast_plot, forecast_text, steps_text

    opened = dither.open(project)
    if dry_run:
        forecast = opened.forecast(*names or ())
        write_plot(forecast_plot(forecast), output or opened.folder / "horizon.png")
        print(forecast.to_json() if as_json else forecast_text(forecast))
        return
    if output:
        raise InputError("-o is for the plot of --dry-run. Each release names its own output in dither.toml.")
    with progress_bar() as progress:
        steps = opened.run(
            *names or (), retry=retry, during=during, notify=tell_steward_once(), progress=progress
        )
    if as_json:
        print_json(list(map(asdict, steps)))
    else:
        print(steps_text(steps), flush=True)
    _say_where_intervals_are(opened, steps)
    raise Exit(max(_EXIT.get(step.status, 0) for step in steps))


def _say_where_intervals_are(project: "dither.Project", steps: Sequence["Step"]) -> None:
    from dither._internal.cli.delivery import intervals_hint

    latest = {step.release: step.number for step in steps if step.status == "released"}
    for name, declared in project._gate().warehouse.spec.releases.items() if latest else ():
        if name in latest and declared.sql and not declared.intervals:
            how = f"intervals = true in dither.toml or `dither export {latest[name]} --intervals` adds them"
            say(f"{name}: {intervals_hint(how)}")


def approve(
    name: Annotated[str, Argument(metavar="NAME", help="A release that dither.toml declares.")],
    reason: Annotated[str, option("--reason", "TEXT", "Why; it is kept in the ledger.")] = "",
    until: Annotated[str | None, option("--until", "DATE", "Its last day in force.")] = None,
    by: Annotated[str, option("--by", "WHO", "Who signs it off.")] = "",
    revoke: Annotated[
        bool, Option("--revoke", help="Withdraw the approval, and free what it reserved.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the planned label and its total.")] = False,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Sign off a declared release, and reserve its budget.

    Example: dither approve daily_views --until 2027-06-30 --reason "Reviewed for the open data portal"
    """
    from dither._internal.pages.text import fields
    from dither._internal.project import schedules
    from dither._internal.report.ledger import approval_text

    if revoke and dry_run:
        raise InputError("--dry-run shows what would be approved, so it does not go with --revoke.")
    opened, shown = dither.open(project), None
    if dry_run:
        _show_planned(opened, name, as_json)
        return
    if reason and until and not (revoke or as_json):
        shown = _show_planned(opened, name, as_json)
        confirm("Approve it?")
    schedules.approve(opened, name, reason, until, by, revoke, shown)
    approvals = {each["release"].casefold(): each for each in opened.ledger()["approvals"]}
    print_facts(
        approvals[name.strip().casefold()], lambda each: fields([("Recorded", approval_text(each))]), as_json
    )


def _show_planned(project: "dither.Project", name: str, as_json: bool) -> str:
    """Print a declared release's label and total. Returns the digest of what was shown."""
    from dither._internal.pages.text import fields
    from dither._internal.project.declared import Declared
    from dither._internal.report.label import label_text
    from dither._internal.report.schedule import outlook

    (declared,) = Declared.find(project, [name])
    digest, label, forecast = declared.digest, declared.typical.label, project.forecast(name)
    if as_json:
        print_json({"label": label.to_dict(), "forecast": forecast.to_dict()})
    else:
        schedule = (
            f"Every {declared.spec.every}: {len(declared.occurrences):,} releases, each like the one above."
        )
        print(label_text(label), fields([("Schedule", schedule), *outlook(forecast)]), sep="\n\n", end="\n\n")
    return digest
