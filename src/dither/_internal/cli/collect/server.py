"""The commands of the shuffler, the aggregators and the server."""

from pathlib import Path
from typing import Annotated

from dither._internal.cli.collect.options import (
    Consistent,
    Files,
    Spec,
    Used,
    Which,
    file_option,
    read_collection,
)
from dither._internal.cli.console import progress_bar, tell_steward_once
from dither._internal.cli.options import Intervals, Json, Output


def shuffle(
    collection: Spec,
    files: Files,
    state: Used,
    output: Annotated[Path, file_option("The new batch, for the server.")],
    as_json: Json = False,
) -> None:
    """As the shuffler: mix new reports into one batch. Their ids and their order are lost.

    Example: dither collect shuffle browser.toml inbox --state shuffler.state -o batch-1.txt
    """
    from dither._internal.cli.collect import outputs
    from dither._internal.kinds.collect.trusted import batches

    inputs, used, target = outputs.batch_paths(collection, files, state, output)
    with progress_bar("Shuffling"):
        taken = batches.shuffle(read_collection(collection), inputs, used, target)
    outputs.report(taken, output, as_json)


def roster(
    collection: Spec,
    files: Files,
    side: Which,
    state: Used,
    output: Annotated[Path, file_option("The ids, for the other aggregator.")],
    as_json: Json = False,
) -> None:
    """As an aggregator: list the new shares that have arrived. Both sides then add up the same ones.

    Example: dither collect roster browser.toml inbox --side a --state a.state -o a.roster
    """
    from dither._internal.cli.collect import outputs
    from dither._internal.kinds.collect.trusted import batches

    inputs, used, target = outputs.batch_paths(collection, files, state, output)
    with progress_bar("Reading shares"):
        taken = batches.roster(read_collection(collection), side.value, inputs, used, target)
    outputs.report(taken, output, as_json)


def add_up(
    collection: Spec,
    files: Files,
    side: Which,
    rosters: Annotated[list[Path], file_option("Give it twice, for each aggregator's roster.", "--roster")],
    state: Used,
    output: Annotated[Path, file_option("This side's sum, for the server.")],
    as_json: Json = False,
) -> None:
    """As an aggregator: add up the shares that are on both rosters.

    Example: dither collect sum browser.toml inbox --side a --roster a.roster --roster b.roster --state a.state -o a.sum
    """
    from dither._internal.cli.collect import outputs
    from dither._internal.kinds.collect.trusted import batches

    inputs, used, target = outputs.batch_paths(collection, files, state, output)
    listed = [path.expanduser() for path in rosters]
    with progress_bar("Adding up shares"):
        taken = batches.add_up(read_collection(collection), side.value, inputs, listed, used, target)
    outputs.report(taken, output, as_json)


def estimate(
    collection: Spec,
    files: Files,
    candidates: Annotated[
        Path | None,
        file_option("Text to count, as lines of a .txt file or a table's first column.", "--candidates"),
    ] = None,
    consistent: Consistent = False,
    output: Output = None,
    intervals: Intervals = False,
    label: Annotated[Path | None, file_option("Write the label as .html, .json or .yaml.", "--label")] = None,
    as_json: Json = False,
) -> None:
    """As the server: estimate from reports, batches or sums.

    Example: dither collect estimate browser.toml reports.txt --intervals -o browsers.csv
    """
    from dither._internal.cli.collect import outputs
    from dither._internal.files.write import TABLE_SUFFIXES
    from dither._internal.kinds.collect import estimates
    from dither._internal.kinds.collect.trusted.columns import read_list
    from dither._internal.kinds.collect.trusted.intake import files_in
    from dither._internal.project.labels import LABEL_FORMS

    opened, inputs = read_collection(collection), files_in(files)
    kept = [collection, *inputs, *filter(None, [candidates])]
    table = outputs.writable(output, TABLE_SUFFIXES, kept)
    page = outputs.writable(label, LABEL_FORMS, [*kept, *filter(None, [table])])
    wanted = read_list(candidates, tell_steward_once()) if candidates else None
    with progress_bar("Reading reports"):
        found = estimates.estimate(opened, inputs, candidates=wanted, consistent=consistent)
    outputs.deliver(found, table, page, intervals, as_json)
