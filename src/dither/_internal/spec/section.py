"""What every part of the project file has in common."""

import unicodedata
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from dither._internal.errors import InputError, suggest


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def folded(name: str) -> str:
    """The same for names that differ only in letter case, outer spaces or how accents are stored."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def find_name(name: str, known: Iterable[str], kind: str, where: str = "") -> str:
    """The entry of `known` that equals `name` in any letter case."""
    names = list(known)
    for candidate in names:
        if folded(candidate) == folded(name):
            return candidate
    raise InputError(f"There is no {kind} {name!r}{where and ' in ' + where}. {suggest(name, names)}")
