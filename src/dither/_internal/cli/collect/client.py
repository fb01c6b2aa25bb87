"""The client's commands."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dither._internal.cli.collect.options import Spec, State, file_option
from dither._internal.cli.console import print_facts, progress_bar
from dither._internal.cli.options import Json, LayoutOptions, option, with_options
from dither._internal.errors import InputError


@with_options(LayoutOptions)
def encode(
    collection: Spec,
    state: State,
    value: Annotated[str | None, Argument(metavar="[VALUE]", help="One client's value.")] = None,
    file: Annotated[
        Path | None, file_option("A table of many clients' values, in place of VALUE.", "--file")
    ] = None,
    column: Annotated[str | None, option("--column", "COLUMN", "Which holds the values.")] = None,
    unit: Annotated[str | None, option("--unit", "COLUMN", "Which says whose each row is.")] = None,
    row_unit: Annotated[bool, Option("--row-unit", help="Each row is a different client.")] = False,
    outputs: Annotated[
        list[Path] | None, file_option("Add the reports to this file; give two for two aggregators.")
    ] = None,
    **layout: Any,
) -> None:
    """As a client: randomise a value, or a column of them.

    Example: dither collect encode browser.toml firefox --state me.state -o reports.txt
    """
    from dither._internal.cli.collect.encode import encode_file, encode_value

    if (value is None) == (file is None):
        raise InputError("Give exactly one of VALUE and --file.")
    if file is None:
        if column or unit or row_unit:
            raise InputError("--column, --unit and --row-unit go with --file.")
        encode_value(collection, state, value, outputs or [])
        return
    if column is None or (unit is None) != row_unit:
        raise InputError(
            "With --file, give --column, and say who the clients are: --unit COLUMN or --row-unit."
        )
    from dither._internal.project.tables import given_layout

    given = given_layout(**layout)
    with progress_bar("Encoding") if outputs else nullcontext():  # printed reports would run through it
        encode_file(collection, state, file, column, unit, given, outputs or [])


def status(collection: Spec, state: State, as_json: Json = False) -> None:
    """Show what a client has spent. This is for the client alone.

    Example: dither collect status browser.toml --state me.state
    """
    from dither._internal.kinds.collect.trusted.client import Client
    from dither._internal.spec import show

    found = Client(collection, state).status()
    text = (
        f"Sent {found['sent']:,} of {found['reports']:,} reports, and spent epsilon {show(found['epsilon'])} "
        f"of {show(found['cap'])}."
    )
    if not state.expanduser().exists():
        print(f"There is no {state}, so this is a client that has not begun.", file=sys.stderr)
    if found["remember"]:
        text += f" Remembers {found['remembered']:,} of at most {found['remember']:,} answers."
    print_facts(found, lambda _: text, as_json)
