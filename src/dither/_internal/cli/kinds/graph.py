"""The options for a synthetic graph."""

from typing import Annotated, NamedTuple

from dither._internal.cli.options import option


class Options(NamedTuple):
    attribute: Annotated[
        str | None,
        option("--attribute", "COLUMN", "For a graph: the column of the node list by which nodes mix."),
    ] = None
