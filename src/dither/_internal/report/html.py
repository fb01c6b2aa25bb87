"""Pages that need no script, font or network."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from dither._internal.accounting import percent, show
from dither._internal.evaluate import Evaluation
from dither._internal.release import Label
from dither._internal.release.label import how_often
from dither._internal.report import label as words
from dither._internal.report.scores import score_figure, score_title


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("dither._internal.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(
        amount=show, how_often=how_often, percent=percent, score_title=score_title, score_figure=score_figure
    )
    return environment.get_template(template).render(values)


def label_html(label: Label) -> str:
    from dither._internal.advice.registry import SOURCES
    from dither._internal.report.figures import inline_svg
    from dither._internal.report.plots import peers_plot

    placing = words.placing(label)
    budget, total, own = (part.loss.amount for part in (label.budget, label.total, label.guarantee))
    return render(
        "label.html",
        label=label,
        heading=words.title(label),
        not_private=words.NOT_PRIVATE,
        plain_words=words.plain_words(label),
        span=words.span(label),
        lifetime=words.lifetime(label),
        totals=words.totals(label),
        sharing=words.sharing(label),
        access=words.access(label),
        not_protected=words.not_protected(label),
        placing=placing,
        plot=placing and inline_svg(peers_plot(label)),
        surveys=[SOURCES["kt"], SOURCES["dv"]],
        own_share=float(100 * own / budget),
        other_share=float(100 * (total - own) / budget),
    )


def evaluation_html(evaluation: Evaluation) -> str:
    return render("evaluation.html", e=evaluation)
