"""The label as one page that needs no script, font or network."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from dither.accounting import show
from dither.release import Label
from dither.report.text import NOT_PRIVATE


def label_html(label: Label) -> str:
    environment = Environment(
        loader=PackageLoader("dither.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["amount"] = show
    budget, total, own = (part.loss.amount for part in (label.budget, label.total, label.guarantee))
    return environment.get_template("label.html").render(
        label=label,
        not_private=NOT_PRIVATE,
        own_share=float(100 * own / budget),
        other_share=float(100 * (total - own) / budget),
    )
