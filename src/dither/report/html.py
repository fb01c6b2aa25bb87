"""Pages that need no script, font or network."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from dither.accounting import show
from dither.evaluate import Evaluation
from dither.release import Label
from dither.report.text import NOT_PRIVATE


def _render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("dither.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["amount"] = show
    return environment.get_template(template).render(values)


def label_html(label: Label) -> str:
    budget, total, own = (part.loss.amount for part in (label.budget, label.total, label.guarantee))
    return _render(
        "label.html",
        label=label,
        not_private=NOT_PRIVATE,
        own_share=float(100 * own / budget),
        other_share=float(100 * (total - own) / budget),
    )


def evaluation_html(evaluation: Evaluation) -> str:
    return _render("evaluation.html", e=evaluation)
