"""Results that print well at a prompt and in a notebook."""


class Shown:
    """How each one looks is for `report` to say, so this is the one place that imports from a higher layer."""

    def __repr__(self) -> str:
        from dither._internal.report.showing import as_text

        return as_text(self)

    __str__ = __repr__

    def _repr_html_(self) -> str | None:
        from dither._internal.report.showing import as_html

        return as_html(self)
