"""The options for synthetic images."""

from typing import Annotated, NamedTuple

from dither._internal.cli.options import option


class Options(NamedTuple):
    device: Annotated[str | None, option("--device", "D", "For images: cpu, or such as cuda.")] = None


class Synth(NamedTuple):
    epochs: Annotated[float | None, option("--epochs", "N", "For images: passes of training.")] = None
