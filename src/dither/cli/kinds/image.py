"""The options for synthetic images."""

from typing import Annotated, NamedTuple

from typer import Option


class Options(NamedTuple):
    device: Annotated[
        str | None, Option("--device", metavar="D", help="For images: cpu, or such as cuda.")
    ] = None


class Synth(NamedTuple):
    epochs: Annotated[
        float | None, Option("--epochs", metavar="N", help="For images: passes of training.")
    ] = None
