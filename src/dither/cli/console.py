"""Results go to standard output; progress and notes go to standard error."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from dither import release as spine
from dither.errors import InputError
from dither.files import TABLE_SUFFIXES, print_csv
from dither.project import Project
from dither.report import printable, table_text
from dither.report.text import fields


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _note(message: str, serious: bool) -> None:
    say(f"{'Warning' if serious else 'Note'} (steward only, not private): {message}")


def tell_steward(message: str, serious: bool) -> None:
    """At a terminal, a serious warning is a chance to stop before the charge."""
    _note(message, serious)
    if (
        serious
        and sys.stdin.isatty()
        and sys.stderr.isatty()
        and not typer.confirm("Go on anyway?", err=True)
    ):
        raise InputError("Stopped. Nothing was spent.")


def tell_steward_once() -> spine.Notify:
    """For a run of many releases, which may be unattended: nothing is asked, and nothing is said twice."""
    return cache(_note)


@contextmanager
def progress_bar() -> Iterator[spine.Progress]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("", total=1)

    def advance(doing: str, done: float) -> None:
        bar.start()  # not earlier, so that it never draws over a question
        bar.update(task, description=printable(doing), completed=done)

    try:
        yield advance
    finally:
        if not bar.disable:
            bar.stop()


def output_paths(
    project: Project, output: Path | None, names: list[str], suffixes: Sequence[str] = TABLE_SUFFIXES
) -> dict[str, Path]:
    return project._outputs(output, names, suffixes) if output else {}


def deliver(
    release: spine.Release,
    paths: dict[str, Path],
    intervals: bool,
    aligned: bool = False,
    export: str | None = None,
) -> None:
    """Write the files, or print: aligned columns for a person, CSV for a pipe."""
    again = f"`{export or f'dither export {release.label.release}'}` writes it again for free."
    if not paths:
        try:
            _print(release, intervals, aligned or sys.stdout.isatty())
        except BrokenPipeError:
            raise
        except OSError as error:
            # Otherwise Python tries to flush again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise InputError(
                f"Cannot print the result: {error.strerror}. {again * release._stored}"
            ) from None
    for name, path in paths.items():
        try:
            release.write(path, name, intervals=intervals)
        except InputError as error:
            if not release._stored:
                _print(release, intervals, aligned=False)
                again = "It could not be stored either, so it was printed instead. Keep that copy."
            raise InputError(f"{error} {again}") from None
        say(f"Wrote {len(release._table(name, False)):,} rows to {path}.")


def _print(release: spine.Release, intervals: bool, aligned: bool) -> None:
    for i, name in enumerate(release.names):
        if len(release.names) > 1:
            print(("\n" if i else "") + printable(f"-- {name}"))
        if aligned:
            print(table_text(release._table(name, intervals)))
        else:
            print_csv(release._table(name, intervals), sys.stdout)
    sys.stdout.flush()


def summarise(release: spine.Release) -> None:
    label = release.label
    assert label.date is not None
    left = f"Left: {(label.budget.loss - label.total.loss).describe(down=True)}"
    if label.horizon:
        left = f"Over {label.horizon.span}, each {label.unit.name} has now lost {label.horizon.total.loss}"
    cost = f"nothing: this is the stored answer of {label.date[:10]} (--fresh buys a new one)"
    accuracy = (
        [f"{item.column}: {item.description}" for item in label.accuracy]
        if label.kind not in ("synth", "profile", "stream")
        else []
    )
    each = f" for {label.unit.period}" * bool(label.horizon and not release.reused)
    paid = f"Cost {cost if release.reused else label.guarantee.loss}{each}. {left}."
    say("\n" + fields([(f"Release {label.release}", paid), ("Accuracy", accuracy), ("Notes", label.notes)]))
