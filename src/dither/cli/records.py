"""The commands that read back what was released. All are free."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dither
from dither.cli.console import print_json, progress_bar, say, someone_is_watching, tell_steward, tell_steward_once
from dither.cli.options import HERE, Folder, Table, Sql, SqlFile, Epsilon, Rho, Delta, During, Columns, Drop, Fresh, DryRun, Output, Plot, LabelOutput, SaveModel, Intervals, Json, Encoding, Delimiter, Sheet, Skip, Multiline, option, output_option, names_option

Number = Annotated[
    int | None, Argument(metavar="[RELEASE]", help="Its number in the ledger; by default the latest.")
]


def label(
    release: Number = None,
    as_json: Json = False,
    output: LabelOutput = None,
    schema: Annotated[bool, Option("--schema", help="Print the JSON Schema of labels.")] = False,
    project: Folder = HERE,
) -> None:
    """Show what a release promised, and what that is worth.

    Example: dither label -o label.html
    """
    if schema:
        from importlib.resources import files

        print(files("dither.advice").joinpath("label.schema.json").read_text(encoding="utf-8"), end="")
        return
    from dither.report import label_text

    opened = dither.open(project)
    if output:
        opened.write_label(output, release)
        say(f"Wrote {output}.")
    if as_json or not output:
        found = opened.label(release)
        print(found.to_json() if as_json else label_text(found))


def export(
    release: Number = None, output: Output = None, intervals: Intervals = False, as_json: Json = False, project: Folder = HERE
) -> None:
    """Write out an earlier release again.

    Example: dither export 2 -o answer.parquet
    """
    from dither.cli.delivery import Delivery
    from dither.files import GEOJSON, TABLE_SUFFIXES
    from dither.files.pictures import IMAGE_SUFFIXES

    opened = dither.open(project)
    found = opened.recall(release)
    special = {"trajectory": (*TABLE_SUFFIXES, GEOJSON), "image": IMAGE_SUFFIXES}
    suffixes = special.get(found.label.kind, TABLE_SUFFIXES)
    Delivery(opened._outputs(output, found.names, suffixes) if output else {}, intervals, as_json).deliver(found)
