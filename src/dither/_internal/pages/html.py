"""Pages that need no script, font or network."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from dither._internal.pages.scores import score_figure, score_title
from dither._internal.spec import percent, show


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("dither._internal.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(
        amount=show, percent=percent, score_title=score_title, score_figure=score_figure
    )
    return environment.get_template(template).render(values)
