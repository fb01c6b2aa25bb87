"""Designing a collection, and trying it before it ships."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dither._internal.cli.collect.options import (
    Bounds,
    Consistent,
    Epsilon,
    Method,
    Settings,
    Spec,
    count_option,
    file_option,
    parse_settings,
    read_collection,
)
from dither._internal.cli.console import progress_bar, say, tell_steward_once
from dither._internal.cli.options import Intervals, Json, LabelOutput, LayoutOptions, option, with_options
from dither._internal.errors import InputError


def new(
    collection: Spec,
    epsilon: Epsilon = None,
    values: Annotated[str | None, option("--values", "A,B", "The public values to count.")] = None,
    values_file: Annotated[
        Path | None,
        file_option("The same, as lines of a .txt file or a table's first column.", "--values-file"),
    ] = None,
    other: Annotated[
        str | None, option("--other", "VALUE", "The listed value that unlisted ones count as.")
    ] = None,
    bounds: Bounds = None,
    method: Method = None,
    reports: Annotated[int, count_option("--reports", "The most that one client ever sends.")] = 1,
    per_day: Annotated[int | None, count_option("--per-day", "The most that it sends in a day.")] = None,
    remember: Annotated[
        int | None, count_option("--remember", "Keep one lasting answer each for N values.")
    ] = None,
    trust: Annotated[str, option("--trust", "WHO", "local, shuffle or two-aggregator.")] = "local",
    min_batch: Annotated[
        int | None, count_option("--min-batch", "The smallest crowd that hides a report.")
    ] = None,
    delta: Annotated[str | None, option("--delta", "D", "With a crowd; by default 1e-9.")] = None,
    settings: Settings = None,
    population: Annotated[
        int | None, count_option("--population", "Reports expected, to forecast accuracy.")
    ] = None,
    reason: Annotated[str | None, option("--reason", "TEXT", "Why this budget.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the label, and write nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Write the public file that clients and the server share.

    Example: dither collect new browser.toml --values firefox,chrome,safari --epsilon 2
    """
    from dither._internal.atomic import check_writable
    from dither._internal.kinds.collect.design import new_collection
    from dither._internal.kinds.collect.label import collection_label
    from dither._internal.kinds.collect.trusted.columns import read_list
    from dither._internal.report.label import label_text

    if values is not None and values_file:
        raise InputError("Give either --values or --values-file, and not both.")
    check_writable(collection.expanduser(), [".toml"])
    listed = None if values is None else values.split(",")
    made = new_collection(
        collection.stem,
        epsilon=epsilon,
        values=read_list(values_file, tell_steward_once()) if values_file else listed,
        other=other,
        bounds=bounds,
        method=method,
        reports=reports,
        per_day=per_day,
        remember=remember,
        trust=trust,
        min_batch=min_batch,
        delta=delta,
        settings=parse_settings(settings),
        population=population,
        reason=reason,
    )
    found = collection_label(made)
    if not dry_run:
        made.write(collection)
    print(found.to_json() if as_json else label_text(found))
    if not dry_run:
        say(f"\nWrote {collection}. Next: dither collect encode {collection} VALUE --state FILE")


def show_label(
    collection: Spec,
    output: LabelOutput = None,
    as_json: Json = False,
) -> None:
    """Show what a collection promises, for one report and in all.

    Example: dither collect label browser.toml -o label.html
    """
    from dither._internal.cli.collect import outputs
    from dither._internal.kinds.collect.label import collection_label
    from dither._internal.project.labels import LABEL_FORMS
    from dither._internal.report.label import label_text

    found = collection_label(read_collection(collection))
    if page := outputs.writable(output, LABEL_FORMS, [collection]):
        outputs.write_label(found, page)
    if as_json or not output:
        print(found.to_json() if as_json else label_text(found))


@with_options(LayoutOptions)
def simulate(
    file: Annotated[Path, Argument(metavar="FILE", help="A table of real values.")],
    column: Annotated[str, Argument(metavar="COLUMN", help="Each of its cells is one client's value.")],
    epsilon: Epsilon = None,
    method: Method = None,
    bounds: Bounds = None,
    settings: Settings = None,
    collection: Annotated[
        Path | None, file_option("Try this collection, in place of --epsilon.", "--collection")
    ] = None,
    clients: Annotated[int | None, count_option("--clients", "Draw this many from the rows.")] = None,
    weight: Annotated[
        str | None, option("--weight", "COLUMN", "How many clients each row stands for.")
    ] = None,
    consistent: Consistent = False,
    seed: Annotated[int | None, Option("--seed", metavar="N", min=0, help="Repeat the same noise.")] = None,
    output: Annotated[
        Path | None, file_option("Write .csv, .parquet, .json, .xlsx or .zip, with a .png beside it.")
    ] = None,
    intervals: Intervals = False,
    as_json: Json = False,
    **layout: Any,
) -> None:
    """Plot estimates against the truth for a column of your own. This is not private.

    Example: dither collect simulate visits.csv browser --epsilon 2 -o estimates.csv
    """
    from dither._internal.cli.collect import outputs
    from dither._internal.files.write import TABLE_SUFFIXES
    from dither._internal.kinds.collect.trusted import simulation
    from dither._internal.kinds.collect.trusted.columns import read_columns
    from dither._internal.project.tables import given_layout

    if bool(collection) == bool(epsilon is not None or method or bounds or settings):
        raise InputError(
            "Give the loss of one report, as in --epsilon 2, or else --collection FILE with no other settings."
        )
    opened = read_collection(collection) if collection else None
    table = outputs.writable(output, TABLE_SUFFIXES, [file])
    plot = outputs.writable(table and table.with_suffix(".png"), [".png"], [])
    weights, numeric = [weight] if weight else [], bool(opened.bounds if opened else bounds)
    found = read_columns(
        file,
        [column, *weights],
        given_layout(**layout),
        tell_steward_once(),
        numbers=[*([column] if numeric else []), *weights],
        spelled=bool(opened),
    )
    cells, kind = found.columns[0], found.types[0]
    people = simulation.Population.of(cells, kind, found.columns[1] if weight else None, clients, seed)
    opened = opened or simulation.collection_for(
        people, epsilon, method, bounds, parse_settings(settings), seed
    )
    with progress_bar("Simulating"):
        result = simulation.simulate(opened, people, seed, consistent)
    outputs.deliver_simulation(result, table, plot, intervals, as_json, in_order=numeric or kind != "text")
    if missing := len(cells) - cells.count():
        say(f"{missing:,} rows with no value were left out.")
