"""Results that print well at a prompt, in a notebook and in a workbook."""

from functools import singledispatch
from pathlib import Path
from typing import Any


@singledispatch
def as_text(result: object) -> str:
    """`report.display` registers how each kind of result looks. Every public entry point imports it."""
    return object.__repr__(result)


@singledispatch
def as_html(result: object) -> str | None:
    """With None, a notebook shows the text."""
    return None


@singledispatch
def write_book(result: object, names: list[str], path: Path, private: bool) -> None:
    """Write these tables of the result as one workbook or data package."""
    raise NotImplementedError


@singledispatch
def with_labels(result: object, name: str) -> Any:
    """That table's `Answer`, with a column of labels after each column of labelled codes."""
    raise NotImplementedError


class Shown:
    def __repr__(self) -> str:
        return as_text(self)

    __str__ = __repr__

    def _repr_html_(self) -> str | None:
        return as_html(self)
