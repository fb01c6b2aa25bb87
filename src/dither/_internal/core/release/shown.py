"""Results that print well at a prompt and in a notebook."""

from functools import singledispatch


@singledispatch
def as_text(result: object) -> str:
    """`report.display` registers how each kind of result looks. Every public entry point imports it."""
    return object.__repr__(result)


@singledispatch
def as_html(result: object) -> str | None:
    """With None, a notebook shows the text."""
    return None


class Shown:
    def __repr__(self) -> str:
        return as_text(self)

    __str__ = __repr__

    def _repr_html_(self) -> str | None:
        return as_html(self)
