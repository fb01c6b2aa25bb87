"""The options for a synthetic graph."""

from typing import Annotated, NamedTuple

from typer import Option


class Options(NamedTuple):
    attribute: Annotated[
        str | None,
        Option(
            "--attribute",
            metavar="COLUMN",
            help="For a graph: the column of the node list by which nodes mix.",
        ),
    ] = None
