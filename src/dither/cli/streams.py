"""The commands that publish running totals, batch after batch."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import dither
from dither.cli.options import HERE, Delta, DryRun, Epsilon, Folder, Fresh, Intervals, Json, Output, Rho
from dither.cli.releases import Table
from dither.errors import InputError, LedgerError

if TYPE_CHECKING:
    from dither.project import Project
    from dither.project.streams import Stream
    from dither.release import Release

app = typer.Typer(
    help="""Publish running counts and sums after every batch, under one charge.

    Example: dither stream open sales orders --by country --steps 365 --max-keys 2 --max-rows 20 --epsilon 1
    """,
    no_args_is_help=True,
    rich_markup_mode=None,
)

Name = Annotated[str, Argument(metavar="NAME", help="The stream's name.")]


def _limit(flag: str, meaning: str) -> Any:
    return Option(flag, metavar="N", help=meaning)


@app.command("open")
def open_stream(
    name: Name,
    table: Table,
    steps: Annotated[int, _limit("--steps", "How many batches the charge covers.")],
    by: Annotated[
        list[str] | None, Option("--by", metavar="A,B", help="Key columns, with declared values or not.")
    ] = None,
    sums: Annotated[
        list[str] | None, Option("--sum", metavar="A,B", help="Columns to sum, which need declared bounds.")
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
    project: Folder = HERE,
) -> None:
    """Pay once for all of a stream's steps. Its batches will be read as TABLE is.

    Example: dither stream open sales orders --by country --steps 365 --max-keys 2 --max-rows 20 --epsilon 1
    """
    from dither.cli import console
    from dither.report.text import fields

    opened, stream = _find(project, name)
    columns = {title for titles in opened.schema.values() for title in titles}

    def split(given: list[str] | None) -> list[str]:
        return [part for text in given or () for part in ([text] if text in columns else text.split(","))]

    plan = stream.plan(
        table,
        steps=steps,
        by=split(by),
        sums=split(sums),
        max_keys=max_keys,
        max_rows=max_rows,
        max_batch_rows=max_batch_rows,
        min_audience=min_audience,
        epsilon=epsilon,
        rho=rho,
        delta=delta,
    )
    if dry_run:
        print(plan.describe(fresh=fresh))
        return
    release = plan.release(fresh=fresh, notify=console.tell_steward)
    console.summarise(release)
    accuracy = [f"{item.column}: {item.description}" for item in release.label.accuracy]
    console.say(fields([("Accuracy", accuracy), ("Next", f"dither stream add {stream.name} FILE")]))


@app.command()
def add(
    name: Name,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="The new rows: a file, folder or pattern.")
    ] = None,
    batch: Annotated[
        str | None, Option("--batch", metavar="NAME", help="Names the batch; by default its path.")
    ] = None,
    empty: Annotated[bool, Option("--empty", help="Take a step with no new rows.")] = False,
    output: Output = None,
    intervals: Intervals = False,
    project: Folder = HERE,
) -> None:
    """Add a batch, and publish the totals so far. The same batch again gives the same answer.

    Example: dither stream add sales orders-2025-03-01.csv -o totals.csv
    """
    from dither.cli import console
    from dither.files import Files

    if (file is None) != empty:
        raise InputError("Give the batch's file, or --empty for a step with no new rows, but not both.")
    opened, stream = _find(project, name)
    paths = console.output_paths(opened, output, ["totals"])
    if file and any(map(Files(file.expanduser().absolute()).would_read, paths.values())):
        raise InputError(f"{output} would be a part of the batch. Write somewhere else.")
    step = stream.add(file, batch=batch, notify=console.tell_steward)
    _deliver(step, paths, intervals, f"dither stream export {stream.name} --step {step.number}")
    again = f" It was added on {step.date[:10]}, and this is the stored answer." * step.reused
    console.say(f"Step {step.number:,} of {stream.status()['steps']:,} is the batch {step.batch}.{again}")


@app.command()
def export(
    name: Name,
    step: Annotated[int | None, _limit("--step", "By default the latest.")] = None,
    every: Annotated[bool, Option("--all", help="Every step so far, in one table.")] = False,
    output: Output = None,
    intervals: Intervals = False,
    project: Folder = HERE,
) -> None:
    """Write out earlier steps again, for free.

    Example: dither stream export sales --all -o history.parquet
    """
    from dither.cli import console

    if every and step is not None:
        raise InputError("Give either --step or --all, and not both.")
    opened, stream = _find(project, name)
    totals = stream.all_steps() if every else stream.step(step)
    _deliver(totals, console.output_paths(opened, output, totals.names), intervals, "dither stream export")


@app.command()
def close(name: Name, project: Folder = HERE) -> None:
    """End a stream for good, and delete what it remembers of units. No budget comes back.

    Example: dither stream close sales
    """
    from dither.cli.console import say

    _find(project, name)[1].close()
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
    from dither.project.streams import streams

    chosen = streams(dither.open(project)) if name is None else [_find(project, name)[1]]
    found, failed = [], None
    for stream in chosen:
        try:
            found.append(stream.status())
        except LedgerError as error:  # one damaged stream does not hide the others
            failed = error
    if failed and not found:
        raise failed
    if as_json:
        print(json.dumps(found if name is None else found[0], indent=2))
    else:
        print(
            "\n\n".join(map(_status_text, found))
            or "There are no streams. Open one with `dither stream open`."
        )
    if failed:
        raise failed


def _find(folder: Path, name: str) -> tuple["Project", "Stream"]:
    opened = dither.open(folder)
    return opened, opened.stream(name)


def _deliver(totals: "Release", paths: dict[str, Path], intervals: bool, again: str) -> None:
    from dither.cli import console

    console.deliver(totals, paths, intervals, export=again)
    if not len(totals._table(None, False)):
        console.say(
            "No key has had enough units to be shown yet. Its rows are kept, and will count once it is."
        )


def _status_text(status: dict[str, Any]) -> str:
    from dither.report.label import NOT_PRIVATE
    from dither.report.text import fields
    from dither.stream.plan import figure

    latest = [f"{item['batch']}, added on {item['date'][:10]}" for item in status["batches"][-1:]]
    return fields(
        [
            ("Stream", [status["request"], *[NOT_PRIVATE] * (not status["private"])]),
            ("Cost", f"{status['cost']}, for all steps. `dither label {status['release']}` shows its label."),
            (
                "Steps",
                f"{status['taken']:,} of {status['steps']:,} taken"
                + ", and no more can be" * status["ended"],
            ),
            ("Latest batch", latest),
            ("Keys shown", f"{status['keys']:,}"),
            ("Accuracy", [f"{name}: ±{figure(margin)} (95%)" for name, margin in status["margins"].items()]),
        ]
    )
