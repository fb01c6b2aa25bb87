"""What the server's side of `dither collect` checks, writes and prints."""

import sys
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from dither._internal.atomic import check_writable
from dither._internal.cli.console import print_json, say
from dither._internal.cli.delivery import intervals_hint, is_book, require_apart, write_plot
from dither._internal.core.release import Answer, Label, Tables
from dither._internal.errors import InputError
from dither._internal.files.write import print_csv
from dither._internal.kinds.collect.estimates import Estimates
from dither._internal.kinds.collect.trusted.intake import Intake, files_in, rejections
from dither._internal.kinds.collect.trusted.simulation import Simulation
from dither._internal.pages.estimates import answer_text
from dither._internal.pages.text import fields
from dither._internal.project.labels import save_label
from dither._internal.report.label import collected
from dither._internal.spec import show

_NOT_PRIVATE = (
    "NOT PRIVATE: a simulation takes its values from the data, shows true figures and is charged to no budget. "
    "Use it to choose settings, and do not publish it."
)


def writable(path: Path | None, suffixes: Collection[str], kept: Sequence[Path]) -> Path | None:
    if path is None:
        return None
    target = path.expanduser()
    check_writable(target, suffixes)
    require_apart([target], kept)
    return target


def batch_paths(
    spec: Path, files: Sequence[Path], state: Path, output: Path
) -> tuple[list[Path], Path, Path]:
    inputs = files_in(files)
    if output.suffix.lower() == ".gz":
        raise InputError(f"{output} would be plain text. Name it otherwise, and compress it afterwards.")
    writable(output, [output.suffix.lower()], [spec, state, *inputs])
    return inputs, state.expanduser(), output.expanduser()


def report(taken: Intake, output: Path, as_json: bool) -> None:
    say(f"Wrote {output}, from {taken.accepted:,} reports. {rejections(taken.rejected)}")
    if as_json:
        print_json({"accepted": taken.accepted, "rejected": taken.rejected})


def write_label(label: Label, path: Path) -> None:
    save_label(label, path)
    say(f"Wrote {path}.")


def _show(
    found: Tables, path: Path | None, intervals: bool, facts: dict[str, object] | None, private: bool = False
) -> tuple[str, str]:
    """Returns a line for the summary, which is empty unless the intervals were left out."""
    answer = found._answer(None)
    table, as_csv = answer.with_intervals, not (path or facts or sys.stdout.isatty())
    if path:
        found._write_tables(path, None, intervals, private)
        say(f"Wrote {len(table):,} rows to {path}.")
    if facts:
        print_json(facts | {"estimates": [dict(zip(table.names, row, strict=True)) for row in table.rows()]})
    elif as_csv:
        print_csv(answer.table(intervals), sys.stdout)
    elif not path:
        print(answer_text(answer))
    sys.stdout.flush()
    as_columns = not is_book(path) if path else as_csv
    return "Intervals", intervals_hint("--intervals adds them") if as_columns and not intervals else ""


def deliver(found: Estimates, path: Path | None, page: Path | None, intervals: bool, as_json: bool) -> None:
    label = found.label
    assert label.collection
    hint = _show(found, path, intervals, {"label": label.to_dict()} if as_json else None)
    if page:
        write_label(label, page)
    taken = f"{label.collection.accepted:,} accepted. {rejections(Counter(label.collection.rejected))}"
    summary: list[tuple[str, str | Sequence[str]]] = [("Reports", taken), *collected(label)]
    say("\n" + fields([*summary, ("Accuracy", label.accuracy[0].description), ("Notes", label.notes), hint]))


def deliver_simulation(
    result: Simulation, path: Path | None, plot: Path | None, intervals: bool, as_json: bool, in_order: bool
) -> None:
    label, table = result.label, result.table
    facts = {"private": False, "clients": result.clients, "request": label.request, "error": result.error}
    facts |= {"margin": label.accuracy[0].margin, "covered": result.covered}
    found = Tables({"simulation": Answer(table, ("value", "estimate"))})
    hint = _show(found, path, intervals, dict(facts) if as_json else None, private=True)
    if plot:
        from dither._internal.kinds.collect.trusted.simulation_plot import simulation_plot

        write_plot(simulation_plot(result, in_order), plot, private=True)
    outcome = "Nothing stood out from the noise. Try more clients or a larger epsilon."
    if result.error is not None:
        outcome = (
            f"The root mean squared error is {show(result.error, digits=3)}. "
            f"{result.covered:,} of {len(table):,} intervals hold the truth."
        )
    if len(table) > 1 and result.truth.max() < (label.accuracy[0].margin or 0):
        outcome += (
            " No count is as large as its margin. Try more clients, a larger epsilon or fewer values; "
            "for a number, give --bounds."
        )
    summary: list[tuple[str, str | Sequence[str]]] = [
        ("Method", f"{label.request}; {label.mechanisms[0].cost} for each report."),
        ("Expected", label.accuracy[0].description),
        ("Measured", outcome),
        ("Missed", ", ".join(value for value, _ in result.missed)),
        hint,
        ("Steward only", _NOT_PRIVATE),
    ]
    say("\n" + fields(summary))
