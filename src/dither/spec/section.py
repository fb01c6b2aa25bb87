"""What every part of the project file has in common."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from dither.errors import InputError, suggest


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def find_name(name: str, known: Iterable[str], kind: str, where: str = "") -> str:
    """The entry of `known` that equals `name` in any letter case."""
    names = list(known)
    for candidate in names:
        if candidate.casefold() == name.strip().casefold():
            return candidate
    raise InputError(f"There is no {kind} {name!r}{where and ' in ' + where}. {suggest(name, names)}")
