"""The options for a synthetic table."""

from typing import Annotated, NamedTuple

from typer import Option

Target = Annotated[
    str | None, Option("--target", metavar="COLUMN", help="The column that will be predicted.")
]
Columns = Annotated[list[str] | None, Option("--column", metavar="NAME", help="Only these; repeat it.")]
Drop = Annotated[list[str] | None, Option("--drop", metavar="NAME", help="All but these; repeat it.")]


class Synth(NamedTuple):
    columns: Columns = None
    drop: Drop = None
    target: Target = None
    preserve: Annotated[
        list[str] | None, Option("--preserve", metavar="A,B", help="Columns to measure together; repeat it.")
    ] = None
    max_1way: Annotated[
        float | None,
        Option("--max-1way", metavar="X", help="Withhold it if columns are further off than this."),
    ] = None
    max_2way: Annotated[
        float | None,
        Option("--max-2way", metavar="X", help="Withhold it if pairs are further off than this."),
    ] = None


class Evaluate(NamedTuple):
    target: Target = None
    quasi: Annotated[
        list[str] | None, Option("--quasi", metavar="COLUMN", help="A column that helps identify; repeat it.")
    ] = None
    sensitive: Annotated[
        str | None, Option("--sensitive", metavar="COLUMN", help="A column to keep secret.")
    ] = None
