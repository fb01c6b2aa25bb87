"""The options for a synthetic table."""

from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Option

from dither._internal.cli.options import Columns, Drop, Weight, names_option, option

Target = Annotated[str | None, option("--target", "COLUMN", "The column that will be predicted.")]


class Synth(NamedTuple):
    columns: Columns = None
    drop: Drop = None
    weight: Weight = None
    target: Target = None
    preserve: Annotated[
        list[str] | None, names_option("--preserve", "Columns to measure together; repeat it.")
    ] = None
    max_1way: Annotated[
        float | None, option("--max-1way", "X", "Withhold it if columns are further off.")
    ] = None
    max_2way: Annotated[float | None, option("--max-2way", "X", "The same, for pairs of columns.")] = None


class Evaluate(NamedTuple):
    weight: Weight = None
    target: Target = None
    quasi: Annotated[list[str] | None, names_option("--quasi", "Columns that an attacker knows.")] = None
    sensitive: Annotated[str | None, option("--sensitive", "COLUMN", "A column to keep secret.")] = None
    risk: Annotated[bool, Option("--risk", help="Also attack a synthetic table, beside a control.")] = False
    control: Annotated[
        Path | None, option("--control", "FILE", "For --risk: real rows that the copy was not made from.")
    ] = None
