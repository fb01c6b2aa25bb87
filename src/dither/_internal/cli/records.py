"""The commands that read back what was released. All are free."""

from typing import Annotated

from typer import Argument, Option

import dither
from dither._internal.cli.console import say
from dither._internal.cli.options import HERE, Folder, Intervals, Json, LabelOutput, Output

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

        print(
            files("dither._internal.advice").joinpath("label.schema.json").read_text(encoding="utf-8"), end=""
        )
        return
    from dither._internal.report.label import label_text

    opened = dither.open(project)
    if output:
        opened.write_label(output, release)
        say(f"Wrote {output}.")
    if as_json or not output:
        found = opened.label(release)
        print(found.to_json() if as_json else label_text(found))


def export(
    release: Number = None,
    output: Output = None,
    intervals: Intervals = False,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Write out an earlier release again.

    Example: dither export 2 -o tables.xlsx
    """
    from dither._internal.cli.delivery import Delivery

    opened = dither.open(project)
    found = opened.recall(release)
    Delivery(opened._outputs(output, found), intervals, as_json).deliver(found)
    opened._gate().delivered(found)
