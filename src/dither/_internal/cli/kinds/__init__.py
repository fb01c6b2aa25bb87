"""The options that `dither synth` and `dither evaluate` have for each kind of data.

A kind lists them as the fields of named tuples, under the names that `Project` takes them by.
"""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, TypeVar

from dither._internal.cli.options import option

Kind = Annotated[str | None, option("--kind", "KIND", "table, trajectory, graph or image.")]
Command = TypeVar("Command", bound=Callable[..., None])


def with_options(*groups: type, before: str) -> Callable[[Command], Command]:
    """Show Typer the groups' fields in place of the command's `**options`, ahead of its parameter `before`."""

    def decorate(command: Command) -> Command:
        own = [each for each in signature(command).parameters.values() if each.kind is not each.VAR_KEYWORD]
        place = [each.name for each in own].index(before)
        own[place:place] = [each for group in groups for each in signature(group).parameters.values()]
        command.__signature__ = Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in own])  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in own}
        return command

    return decorate


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}
