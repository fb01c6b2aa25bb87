"""A label as a page that needs no script, font or network."""

from dither._internal.core.release import Label
from dither._internal.pages.html import render
from dither._internal.report import label as words
from dither._internal.report.label_odds import GRADES, is_seeded
from dither._internal.report.plain_label import PlainLabel


def label_html(label: Label) -> str:
    from dither._internal.advice.registry import SOURCES
    from dither._internal.pages.figures import inline_svg
    from dither._internal.report.plots import peers_plot

    placing = words.placing(label)
    budget, total, own = (part.loss.amount for part in (label.budget, label.total, label.guarantee))
    return render(
        "label.html",
        label=label,
        heading=words.title(label),
        plain=PlainLabel.of(label),
        seeded=is_seeded(label),
        grades=GRADES,
        notes=words.notes(label),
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
