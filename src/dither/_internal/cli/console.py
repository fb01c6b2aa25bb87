"""Results go to standard output; progress and notes go to standard error."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from dither._internal.errors import InputError

if TYPE_CHECKING:
    import rich.progress

Facts = TypeVar("Facts")

_bars: list["rich.progress.Progress"] = []  # on the screen now
said_yes = ContextVar("said_yes", default=False)  # whether the command was given --yes


def say_yes(given: bool) -> bool:
    """Typer calls this with the option --yes, so a command has only to list it."""
    said_yes.set(given)
    return given


def say(text: str) -> None:
    from dither._internal.files import printable

    with _without_bars():
        print(printable(text), file=sys.stderr)


def print_json(facts: Any) -> None:
    print(json.dumps(facts, indent=2, ensure_ascii=False, default=str), flush=True)


def print_facts(facts: Facts, text: Callable[[Facts], str], as_json: bool) -> None:
    if as_json:
        print_json(facts)
    else:
        print(text(facts), flush=True)


def abandon_output() -> None:
    """After printing has failed. Otherwise Python flushes again as it exits, and fails again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _note(message: str, serious: bool) -> None:
    from dither._internal.pages.text import steward_note

    say(steward_note(message, serious))


def confirm(question: str) -> bool:
    """Stop unless whoever is at the terminal agrees. False if there is nobody to ask, and no --yes.

    Typer's own prompt writes a space to standard output.
    """
    if said_yes.get():
        return True
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    with _without_bars():
        print(f"{question} [y/N]: ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("Stopped. Nothing was spent.")
    return True


def tell_steward(message: str, serious: bool) -> bool:
    """At a terminal, a serious warning is a chance to stop before the charge."""
    _note(message, serious)
    return serious and confirm("Go on anyway?")


def tell_steward_once() -> Callable[[str, bool], bool]:
    """For a run of many releases, which may be unattended: nothing is asked, and nothing is said twice."""

    def tell(message: str, serious: bool) -> bool:
        _note(message, serious)
        return said_yes.get()

    return cache(tell)


@contextmanager
def progress_bar(doing: str = "Reading the files") -> Iterator[Callable[[str, float], None]]:
    """At a terminal, a bar that pulses until it is told what is being done, and what share of it is done."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from dither._internal.files import printable

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=None)
        _bars.append(bar)
        try:
            yield lambda now, done: bar.update(task, description=printable(now), total=1, completed=done)
        finally:
            _bars.remove(bar)


@contextmanager
def _without_bars() -> Iterator[None]:
    for bar in _bars:
        bar.stop()
    try:
        yield
    finally:
        for bar in _bars:
            bar.start()
