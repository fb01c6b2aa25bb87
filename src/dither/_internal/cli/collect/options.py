"""What the commands of `dither collect` share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dither._internal.cli.options import option
from dither._internal.cli.wildcards import expand_wildcards
from dither._internal.errors import InputError

if TYPE_CHECKING:
    from dither._internal.kinds.collect.collection import Collection


class Side(StrEnum):
    a = "a"
    b = "b"


def count_option(flag: str, meaning: str) -> Any:
    return option(flag, "N", meaning)


def file_option(meaning: str, *flags: str) -> Any:
    return Option(*flags or ("--output", "-o"), metavar="FILE", help=meaning)


Spec = Annotated[Path, Argument(metavar="COLLECTION", help="The collection's .toml file.")]
Files = Annotated[
    list[Path], Argument(metavar="FILE...", help="Files, or folders of them.", callback=expand_wildcards)
]
Epsilon = Annotated[str | None, Option("--epsilon", metavar="E", help="The privacy loss of one report.")]
Method = Annotated[
    str | None,
    Option(
        "--method",
        metavar="M",
        help="response, unary, hashing, hadamard, rappor, sketch, hadamard-sketch, words, mean or histogram. "
        "By default, the most accurate.",
    ),
]
Bounds = Annotated[
    tuple[str, str] | None,
    Option("--bounds", metavar="LOW HIGH", help="Clients report a number within these."),
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="One of the method's settings; repeat it.")
]
Consistent = Annotated[
    bool, Option("--consistent", help="No negative counts: less error, but no longer unbiased.")
]
State = Annotated[Path, file_option("The client's budget and remembered answers. Keep it.", "--state")]
Used = Annotated[Path, file_option("The ids of earlier batches. Keep it.", "--state")]
Which = Annotated[Side, Option("--side", help="Which aggregator this is.")]


def read_collection(path: Path) -> "Collection":
    from dither._internal.kinds.collect.collection import Collection

    return Collection.read(path)


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    if odd := [pair for pair in pairs or () if "=" not in pair]:
        raise InputError(f"--set takes NAME=VALUE, such as buckets=256, and not {odd[0][:40]!r}.")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs or ())}
