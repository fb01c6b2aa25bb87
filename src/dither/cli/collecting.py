"""The commands of local differential privacy, from a new collection to its estimates."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from dither.cli.options import Intervals, Json, Output
from dither.cli.setup import Delimiter, Encoding, Sheet, Skip
from dither.errors import InputError

if TYPE_CHECKING:
    from dither.client import Collection

app = typer.Typer(
    help="""Collect from clients that add their own noise, so that the server need not be trusted.

    Example: dither collect simulate visits.csv browser --epsilon 2 -o estimates.csv
    """,
    epilog="""\b
    Trust            Steps
    local            new, encode, estimate
    shuffle          new, encode, shuffle, estimate
    two-aggregator   new, encode, roster and sum on each side, estimate""",
    no_args_is_help=True,
    rich_markup_mode=None,
)


class Side(StrEnum):
    a = "a"
    b = "b"


def _count(flag: str, meaning: str) -> Any:
    return Option(flag, metavar="N", help=meaning)


def _file(meaning: str, *flags: str) -> Any:
    return Option(*flags or ("--output", "-o"), metavar="FILE", help=meaning)


Spec = Annotated[Path, Argument(metavar="COLLECTION", help="The collection's .toml file.")]
Files = Annotated[list[Path], Argument(metavar="FILE...", help="Files, or folders of them.")]
Epsilon = Annotated[str | None, Option("--epsilon", metavar="E", help="The privacy loss of one report.")]
Method = Annotated[
    str | None,
    Option(
        "--method",
        metavar="M",
        help="response, unary, hashing, hadamard, rappor, sketch, hadamard-sketch, words, mean or histogram. "
        "By default, the most accurate.",
    ),
]
Bounds = Annotated[
    tuple[str, str] | None,
    Option("--bounds", metavar="LOW HIGH", help="Clients report a number within these."),
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="One of the method's settings; repeat it.")
]
Consistent = Annotated[
    bool, Option("--consistent", help="No negative counts: less error, but no longer unbiased.")
]
State = Annotated[Path, _file("The client's budget and remembered answers. Keep it.", "--state")]
Used = Annotated[Path, _file("The ids of earlier batches. Keep it.", "--state")]
Which = Annotated[Side, Option("--side", help="Which aggregator this is.")]


def _read(path: Path) -> "Collection":
    from dither.client import Collection

    return Collection.read(path)


def _settings(pairs: list[str] | None) -> dict[str, str]:
    if odd := [pair for pair in pairs or () if "=" not in pair]:
        raise InputError(f"--set takes NAME=VALUE, such as buckets=256, and not {odd[0][:40]!r}.")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs or ())}


@app.command()
def new(
    collection: Spec,
    epsilon: Epsilon = None,
    values: Annotated[
        str | None, Option("--values", metavar="A,B", help="The public values to count.")
    ] = None,
    values_file: Annotated[
        Path | None, _file("The same, as lines of a .txt file or a table's first column.", "--values-file")
    ] = None,
    other: Annotated[
        str | None, Option("--other", metavar="VALUE", help="The listed value that unlisted ones count as.")
    ] = None,
    bounds: Bounds = None,
    method: Method = None,
    reports: Annotated[int, _count("--reports", "The most that one client ever sends.")] = 1,
    per_day: Annotated[int | None, _count("--per-day", "The most that it sends in a day.")] = None,
    remember: Annotated[
        int | None, _count("--remember", "Keep one lasting answer each for N values.")
    ] = None,
    trust: Annotated[
        str, Option("--trust", metavar="WHO", help="local, shuffle or two-aggregator.")
    ] = "local",
    min_batch: Annotated[int | None, _count("--min-batch", "The smallest crowd that hides a report.")] = None,
    delta: Annotated[
        str | None, Option("--delta", metavar="D", help="With a crowd; by default 1e-9.")
    ] = None,
    settings: Settings = None,
    population: Annotated[
        int | None, _count("--population", "Reports expected, to forecast accuracy.")
    ] = None,
    reason: Annotated[str | None, Option("--reason", metavar="TEXT", help="Why this budget.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the label, and write nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Write the public file that clients and the server share, and show its label.

    Example: dither collect new browser.toml --values firefox,chrome,safari --epsilon 2
    """
    from dither.cli import console
    from dither.client import new_collection
    from dither.collect.columns import read_list
    from dither.collect.labelling import collection_label
    from dither.files import check_writable
    from dither.report import label_text

    if values is not None and values_file:
        raise InputError("Give either --values or --values-file, and not both.")
    check_writable(collection.expanduser(), [".toml"])
    listed = None if values is None else values.split(",")
    made = new_collection(
        collection.stem,
        epsilon=epsilon,
        values=read_list(values_file, console.tell_steward_once()) if values_file else listed,
        other=other,
        bounds=bounds,
        method=method,
        reports=reports,
        per_day=per_day,
        remember=remember,
        trust=trust,
        min_batch=min_batch,
        delta=delta,
        settings=_settings(settings),
        population=population,
        reason=reason,
    )
    found = collection_label(made)
    if not dry_run:
        made.write(collection)
    print(found.to_json() if as_json else label_text(found))
    if not dry_run:
        console.say(f"\nWrote {collection}. Next: dither collect encode {collection} VALUE --state FILE")


@app.command()
def encode(
    collection: Spec,
    state: State,
    value: Annotated[str | None, Argument(metavar="[VALUE]", help="One client's value.")] = None,
    file: Annotated[
        Path | None, _file("A table of many clients' values, in place of VALUE.", "--file")
    ] = None,
    column: Annotated[
        str | None, Option("--column", metavar="COLUMN", help="Which holds the values.")
    ] = None,
    unit: Annotated[
        str | None, Option("--unit", metavar="COLUMN", help="Which says whose each row is.")
    ] = None,
    row_unit: Annotated[bool, Option("--row-unit", help="Each row is a different client.")] = False,
    outputs: Annotated[
        list[Path] | None, _file("Add the reports to this file; give two for two aggregators.")
    ] = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
    skip: Skip = None,
) -> None:
    """Randomise a value, or a column of them, within each client's cap.

    Example: dither collect encode browser.toml firefox --state me.state -o reports.txt
    """
    from dither.cli.collecting_client import encode_file, encode_value

    if (value is None) == (file is None):
        raise InputError("Give either one VALUE or --file, and not both.")
    if file is None:
        if column or unit or row_unit:
            raise InputError("--column, --unit and --row-unit go with --file.")
        encode_value(collection, state, value, outputs or [])
        return
    if column is None or (unit is None) != row_unit:
        raise InputError(
            "With --file, give --column, and say who the clients are: --unit COLUMN or --row-unit."
        )
    from dither.project.tables import given_layout

    layout = given_layout(encoding=encoding, delimiter=delimiter, sheet=sheet, skip=skip)
    encode_file(collection, state, file, column, unit, layout, outputs or [])


@app.command()
def status(collection: Spec, state: State, as_json: Json = False) -> None:
    """Show what a client has spent. This is for the client alone.

    Example: dither collect status browser.toml --state me.state
    """
    from dither.accounting import show
    from dither.client import Client

    found = Client(collection, state).status()
    text = (
        f"Sent {found['sent']:,} of {found['reports']:,} reports, and spent epsilon {show(found['epsilon'])} "
        f"of {show(found['cap'])}."
    )
    if not state.expanduser().exists():
        print(f"There is no {state}, so this is a client that has not begun.", file=sys.stderr)
    if found["remember"]:
        text += f" Remembers {found['remembered']:,} of at most {found['remember']:,} answers."
    print(json.dumps(found, indent=2) if as_json else text)


@app.command()
def shuffle(
    collection: Spec,
    files: Files,
    state: Used,
    output: Annotated[Path, _file("The new batch, for the server.")],
    as_json: Json = False,
) -> None:
    """As the shuffler: mix new reports into one batch, without their ids or their order.

    Example: dither collect shuffle browser.toml inbox --state shuffler.state -o batch-1.txt
    """
    from dither.cli import collecting_server as server
    from dither.collect import batches
    from dither.noise import Source

    inputs, used, target = server.batch_paths(collection, files, state, output)
    server.report(batches.shuffle(_read(collection), inputs, used, target, Source()), output, as_json)


@app.command()
def roster(
    collection: Spec,
    files: Files,
    side: Which,
    state: Used,
    output: Annotated[Path, _file("The ids, for the other aggregator.")],
    as_json: Json = False,
) -> None:
    """As an aggregator: list the new shares that have arrived, so that both sides add up the same ones.

    Example: dither collect roster browser.toml inbox --side a --state a.state -o a.roster
    """
    from dither.cli import collecting_server as server
    from dither.collect import batches

    inputs, used, target = server.batch_paths(collection, files, state, output)
    server.report(batches.roster(_read(collection), side.value, inputs, used, target), output, as_json)


@app.command("sum")
def add_up(
    collection: Spec,
    files: Files,
    side: Which,
    rosters: Annotated[list[Path], _file("Give it twice, for each aggregator's roster.", "--roster")],
    state: Used,
    output: Annotated[Path, _file("This side's sum, for the server.")],
    as_json: Json = False,
) -> None:
    """As an aggregator: add up the shares that are on both rosters.

    Example: dither collect sum browser.toml inbox --side a --roster a.roster --roster b.roster --state a.state -o a.sum
    """
    from dither.cli import collecting_server as server
    from dither.collect import batches

    inputs, used, target = server.batch_paths(collection, files, state, output)
    listed = [path.expanduser() for path in rosters]
    taken = batches.add_up(_read(collection), side.value, inputs, listed, used, target)
    server.report(taken, output, as_json)


@app.command()
def estimate(
    collection: Spec,
    files: Files,
    candidates: Annotated[
        Path | None,
        _file("Text to count, as lines of a .txt file or a table's first column.", "--candidates"),
    ] = None,
    consistent: Consistent = False,
    output: Output = None,
    intervals: Intervals = False,
    label: Annotated[Path | None, _file("Write the label as .html, .json or .yaml.", "--label")] = None,
    as_json: Json = False,
) -> None:
    """As the server: estimate from reports, shuffled batches or both aggregators' sums.

    Example: dither collect estimate browser.toml reports.txt --intervals -o browsers.csv
    """
    from dither import collect
    from dither.cli import collecting_server as server
    from dither.cli.console import tell_steward_once
    from dither.collect.columns import read_list
    from dither.collect.intake import files_in
    from dither.files import TABLE_SUFFIXES

    opened, inputs = _read(collection), files_in(files)
    kept = [collection, *inputs, *filter(None, [candidates])]
    table = server.writable(output, TABLE_SUFFIXES, kept)
    page = server.writable(label, server.LABEL_FORMS, [*kept, *filter(None, [table])])
    wanted = read_list(candidates, tell_steward_once()) if candidates else None
    found = collect.estimate(opened, inputs, candidates=wanted, consistent=consistent)
    server.deliver(found, table, page, intervals, as_json)


@app.command("label")
def show_label(
    collection: Spec,
    output: Annotated[Path | None, _file("Write .html, .json, or .yaml for the OpenDP registry.")] = None,
    as_json: Json = False,
) -> None:
    """Show what a collection promises, for one report and for all that a client may send.

    Example: dither collect label browser.toml -o label.html
    """
    from dither.cli import collecting_server as server
    from dither.collect.labelling import collection_label
    from dither.report import label_text

    found = collection_label(_read(collection))
    if page := server.writable(output, server.LABEL_FORMS, [collection]):
        server.write_label(found, page)
    if as_json or not output:
        print(found.to_json() if as_json else label_text(found))


@app.command()
def simulate(
    file: Annotated[Path, Argument(metavar="FILE", help="A table of real values.")],
    column: Annotated[str, Argument(metavar="COLUMN", help="Each of its cells is one client's value.")],
    epsilon: Epsilon = None,
    method: Method = None,
    bounds: Bounds = None,
    settings: Settings = None,
    collection: Annotated[
        Path | None, _file("Try this collection, in place of --epsilon.", "--collection")
    ] = None,
    clients: Annotated[int | None, _count("--clients", "Draw this many from the rows.")] = None,
    weight: Annotated[
        str | None, Option("--weight", metavar="COLUMN", help="How many clients each row stands for.")
    ] = None,
    consistent: Consistent = False,
    seed: Annotated[int | None, Option("--seed", metavar="N", min=0, help="Repeat the same noise.")] = None,
    output: Annotated[Path | None, _file("Write .csv, .parquet or .json, with a .png beside it.")] = None,
    intervals: Intervals = False,
    as_json: Json = False,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
    skip: Skip = None,
) -> None:
    """Run a column through a collection, and plot the estimates against the truth. This is not private.

    Example: dither collect simulate visits.csv browser --epsilon 2 -o estimates.csv
    """
    from dither.cli import collecting_server as server
    from dither.cli.console import tell_steward_once
    from dither.collect import simulating
    from dither.collect.columns import read_columns
    from dither.files import TABLE_SUFFIXES, Files
    from dither.noise import BulkSource, SeededSource
    from dither.project.tables import given_layout

    if bool(collection) == bool(epsilon is not None or method or bounds or settings):
        raise InputError(
            "Give the loss of one report, as in --epsilon 2, or else --collection FILE with no other settings."
        )
    opened = _read(collection) if collection else None
    table = server.writable(output, TABLE_SUFFIXES, [])
    if table and Files(file.expanduser().absolute()).would_read(table):
        raise InputError(f"{output} would be a part of {file}. Write somewhere else.")
    plot = server.writable(table and table.with_suffix(".png"), [".png"], [])
    weights, numeric = [weight] if weight else [], bool(opened.bounds if opened else bounds)
    found = read_columns(
        file,
        [column, *weights],
        given_layout(encoding=encoding, delimiter=delimiter, sheet=sheet, skip=skip),
        tell_steward_once(),
        numbers=[*[column] * numeric, *weights],
        spelled=bool(opened),
    )
    cells, kind = found.columns[0], found.types[0]
    people = simulating.Population.of(cells, kind, found.columns[1] if weight else None, clients, seed)
    opened = opened or simulating.collection_for(people, epsilon, method, bounds, _settings(settings), seed)
    source = BulkSource() if seed is None else SeededSource(seed)
    result = simulating.simulate(opened, people, source, consistent)
    server.deliver_simulation(result, table, plot, intervals, as_json, in_order=numeric or kind != "text")
    if missing := len(cells) - cells.count():
        print(f"{missing:,} rows with no value were left out.", file=sys.stderr)
