"""The commands that publish running totals, batch after batch."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import dither
from dither._internal.cli.console import print_json, progress_bar, say, tell_steward
from dither._internal.cli.options import (
    HERE,
    Delta,
    DryRun,
    Epsilon,
    Folder,
    Fresh,
    Intervals,
    Json,
    Output,
    Rho,
    Table,
    Yes,
    names_option,
    option,
    requested,
)
from dither._internal.errors import InputError, LedgerError

if TYPE_CHECKING:
    from dither._internal.cli.delivery import Delivery
    from dither._internal.core.release import Release

app = typer.Typer(
    help="""Publish running totals after every batch, under one charge.

    Example: dither stream open sales orders --by country --steps 365 --max-keys 2 --max-rows 20 --epsilon 1
    """,
    no_args_is_help=True,
    rich_markup_mode=None,
)

Name = Annotated[str, Argument(metavar="NAME", help="The stream's name.")]


def _limit(flag: str, meaning: str) -> Any:
    return option(flag, "N", meaning)


@app.command("open")
def open_stream(
    context: typer.Context,
    name: Name,
    table: Table,
    steps: Annotated[int, _limit("--steps", "How many batches the charge covers.")],
    by: Annotated[list[str] | None, names_option("--by", "Key columns, with declared values or not.")] = None,
    sums: Annotated[
        list[str] | None, names_option("--sum", "Columns to sum, which need declared bounds.")
    ] = None,
    max_keys: Annotated[
        int | None, _limit("--max-keys", "Keys that one unit can ever count towards.")
    ] = None,
    max_rows: Annotated[
        int | None, _limit("--max-rows", "Rows of one unit that ever count, for each key.")
    ] = None,
    max_batch_rows: Annotated[int | None, _limit("--max-batch-rows", "The same, within one batch.")] = None,
    min_audience: Annotated[
        int | None, _limit("--min-audience", "Never show a key with under N units.")
    ] = None,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Pay once for all of a stream's steps. Its batches will be read as TABLE is.

    Example: dither stream open sales orders --by country --steps 365 --max-keys 2 --max-rows 20 --epsilon 1
    """
    from dither._internal.cli import delivery

    stream = dither.open(project).stream(name)
    plan = stream.plan(**requested(context, stream.plan))
    if dry_run:
        return delivery.preview(plan, fresh, as_json)
    with progress_bar():
        release = plan.release(fresh=fresh, notify=tell_steward)
    if as_json:
        print_json(
            {"release": release.label.release, "reused": release.reused, "label": release.label.to_dict()}
        )
    delivery.summarise(release)
    say(f"\nNext: dither stream add {stream.name} FILE")


@app.command()
def add(
    name: Name,
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="The new rows: a file, folder or pattern.")
    ] = None,
    batch: Annotated[str | None, option("--batch", "NAME", "Names the batch; by default its path.")] = None,
    during: Annotated[
        str | None, option("--during", "TIME", "In place of a file, the table's rows on these days.")
    ] = None,
    empty: Annotated[bool, Option("--empty", help="Take a step with no new rows.")] = False,
    yes: Yes = False,
    output: Output = None,
    intervals: Intervals = False,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Add a batch, and publish the totals so far. The same batch again gives the same answer.

    Example: dither stream add sales orders-2025-03-01.csv -o totals.csv
    """
    from dither._internal.cli.delivery import Delivery, require_apart
    from dither._internal.files.write import TABLE_SUFFIXES

    if (file is not None) + (during is not None) + empty != 1:
        raise InputError(
            "Give the batch's file, or --during for days of the table, or --empty for no new rows."
        )
    opened = dither.open(project)
    stream, paths = opened.stream(name), {"totals": opened._output(output, TABLE_SUFFIXES)} if output else {}
    require_apart([output], [Path(file) if file else None])
    with progress_bar("Adding the batch"):
        step = stream.add(file, during=during, batch=batch, notify=tell_steward)
    _deliver(
        step, Delivery(paths, intervals, as_json), f"dither stream export {stream.name} --step {step.number}"
    )
    say(f"Step {step.number:,} of {stream.status()['steps']:,} is the batch {step.batch}.")
    if step.reused:
        say(f"It was added on {step.date[:10]}, and this is the stored answer.")


@app.command()
def export(
    name: Name,
    step: Annotated[int | None, _limit("--step", "By default the latest.")] = None,
    every: Annotated[bool, Option("--all", help="Every step so far, in one table.")] = False,
    output: Output = None,
    intervals: Intervals = False,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Write out earlier steps again, for free.

    Example: dither stream export sales --all -o history.parquet
    """
    from dither._internal.cli.delivery import Delivery

    if every and step is not None:
        raise InputError("Give either --step or --all, and not both.")
    opened = dither.open(project)
    totals = opened.stream(name).all_steps() if every else opened.stream(name).step(step)
    again = (
        f"dither stream export {name}"
        + (" --all" if every else "")
        + (f" --step {step}" if step is not None else "")
    )
    _deliver(totals, Delivery(opened._outputs(output, totals), intervals, as_json), again)


@app.command()
def close(name: Name, as_json: Json = False, project: Folder = HERE) -> None:
    """End a stream for good, and delete what it remembers of units. No budget comes back.

    Example: dither stream close sales
    """
    stream = dither.open(project).stream(name)
    stream.close()
    if as_json:
        print_json(stream.status())
    say(f"The stream {name} takes no more batches. Its steps can still be exported.")


@app.command()
def status(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="By default, every stream.")] = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Show how far a stream has come, and how accurate it is now.

    Example: dither stream status sales
    """
    from dither._internal.project.streams import streams

    opened = dither.open(project)
    chosen = streams(opened) if name is None else [opened.stream(name)]
    found, failed = [], None
    for stream in chosen:
        try:
            found.append(stream.status())
        except LedgerError as error:  # one damaged stream does not hide the others
            failed = error
    if failed and not found:
        raise failed
    if as_json:
        print_json(found if name is None else found[0])
    else:
        print(
            "\n\n".join(map(_status_text, found))
            or "There are no streams. Open one with `dither stream open`."
        )
    if failed:
        raise failed


def _deliver(totals: "Release", delivery: "Delivery", again: str) -> None:
    from dither._internal.project.streams import Step

    facts = (
        {"step": totals.number, "batch": totals.batch, "date": totals.date}
        if isinstance(totals, Step)
        else {}
    )
    delivery.deliver(totals, again, **facts)
    if not len(totals._table(None, False)):
        say("No key has had enough units to be shown yet. Its rows are kept, and will count once it is.")


def _status_text(status: dict[str, Any]) -> str:
    from dither._internal.kinds.stream.plan import figure
    from dither._internal.pages.text import fields
    from dither._internal.report.label import NOT_PRIVATE

    latest = [f"{item['batch']}, added on {item['date'][:10]}" for item in status["batches"][-1:]]
    return fields(
        [
            ("Stream", [status["request"], *([NOT_PRIVATE] if not status["private"] else [])]),
            ("Cost", f"{status['cost']}, for all steps. `dither label {status['release']}` shows its label."),
            (
                "Steps",
                f"{status['taken']:,} of {status['steps']:,} taken"
                + ", and no more can be" * status["ended"],
            ),
            ("Latest batch", latest),
            ("Keys shown", f"{status['keys']:,}"),
            ("Noise", [f"{name}: ±{figure(margin)} (95%)" for name, margin in status["margins"].items()]),
        ]
    )
