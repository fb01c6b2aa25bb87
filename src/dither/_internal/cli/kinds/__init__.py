"""The options that `dither synth` and `dither evaluate` have for each kind of data.

A kind lists them as the fields of named tuples, under the names that `Project` takes them by.
"""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, TypeVar

from dither._internal.cli.options import option

Kind = Annotated[str | None, option("--kind", "KIND", "table, trajectory, graph or image.")]


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}
