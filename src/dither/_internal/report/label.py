"""A label as text, and the wording that it shares with the page."""

from collections.abc import Sequence

from dither._internal.core.release import Guarantee, Label, Tables, accuracy_lines
from dither._internal.pages.text import fields, one_line
from dither._internal.report.plain_label import PlainLabel
from dither._internal.report.short_remarks import short_accuracy, short_notes
from dither._internal.spec import show

Fields = list[tuple[str, str | Sequence[str]]]

NOT_PRIVATE = "NOT PRIVATE: this release used seeded noise, which is for tests only."

_FEW_TABLES = 3  # with more, remarks are shortened
# Stored labels have these words, which mean little to the public.
_REWORDED = {
    "Table names, column names and types, and whatever dither.toml declares.": (
        "The names and types of tables and columns, and any ranges or lists of values that were set in advance."
    ),
    "Patterns that hold across many units: they are the point of the release.": (
        "Patterns that many share, and what those suggest about anyone: they are the point of the release."
    ),
    "The raw files, and anything published from them outside this project.": (
        "The original data, which the publisher holds, and anything published from it in other ways."
    ),
}
_SHARING = {
    "sender": "Sent by",
    "information": "What",
    "subjects": "About",
    "recipients": "Sent to",
    "terms": "On these terms",
    "purpose": "In order to",
    "region": "Region",
}


def sharing(label: Label) -> list[tuple[str, str | None]]:
    """The first five are always shown, so that a reader sees what was left unsaid."""
    stated = label.sharing.to_dict()
    return [(title, stated[key]) for i, (key, title) in enumerate(_SHARING.items()) if i < 5 or stated[key]]


def remarks(result: Tables) -> list[tuple[str, list[str]]]:
    """What goes wherever a release's figures are shown, under its headings."""
    if not (label := result._label):
        return []
    if len(result.names) > _FEW_TABLES:
        found = ("Accuracy", short_accuracy(result)), ("Notes", short_notes(label.notes, result.names))
    else:
        found = ("Accuracy", accuracy_lines(label)), ("Notes", label.notes)
    return [(heading, lines) for heading, lines in found if lines]


def plain_fields(label: Label) -> Fields:
    return [*PlainLabel.of(label).fields()]


def span(label: Label) -> str:
    return f"for {label.unit.period} at a time" if label.unit.period else "for all time"


def access(label: Label) -> str:
    if label.collection:
        return "Clients send reports, and cannot be asked anything else under this collection."
    if label.interactive:
        return "Interactive: recipients ask their own questions, all under one budget."
    return "One-off: recipients get this result, and cannot query the data."


def totals(label: Label) -> list[tuple[str, Guarantee]]:
    if facts := label.collection:
        rows = [
            ("One report", label.guarantee),
            (f"All {facts.reports:,} that a client may send", label.total),
        ]
        if facts.reports == 1:
            rows[1] = ("In all: a client reports once", label.total)
        if facts.remembered:
            rows.append(("Any number, of one unchanged value", facts.remembered))
        if facts.min_batch:
            rows += [("One report, with nobody trusted", facts.local_report)]
            rows += [("In all, with nobody trusted", facts.local_total)]
        return rows
    if not label.horizon:
        return [("This release", label.guarantee), ("All releases so far", label.total)]
    return [
        (f"Each {label.unit.name} overall, so far", label.horizon.total),
        (f"This release, for {label.unit.period}", label.guarantee),
        (f"All releases, for {label.unit.period}", label.total),
    ]


def lifetime(label: Label) -> list[str]:
    if not (horizon := label.horizon):
        return []
    cap = (
        f"The lifetime cap is {horizon.cap.loss}."
        if horizon.cap
        else "There is no lifetime cap, so this keeps growing."
    )
    own = f", of which this release is {horizon.release.loss}" if horizon.release else ""
    return [f"Over {horizon.span}, each {label.unit.name} loses {horizon.total}{own}. {cap}"]


def collected(label: Label) -> list[tuple[str, str]]:
    """The loss of one report, always beside that of all."""
    facts = label.collection
    assert facts is not None
    each, total = f"{label.guarantee} ({label.definition})", str(label.total)
    total += f", over the {facts.reports:,} reports that a client may ever send" if facts.reports > 1 else ""
    total += ", as a client reports only once" if facts.reports == 1 else ""
    if facts.per_day:
        total += f", at most {facts.per_day:,} a day"
    if facts.remembered and facts.reports > 1:
        total += f". Each value costs epsilon {show(facts.remembered.epsilon)}, however often it is reported"
    rows = [("One report", each), ("In all", total)]
    if facts.min_batch:
        alone = f"epsilon {show(facts.local_report.epsilon)} for one report, and {show(facts.local_total.epsilon)}"
        rows.append(("Without trust", f"{alone} in all"))
    return rows


def title(label: Label) -> str:
    if facts := label.collection:
        counted = "" if facts.accepted is None else f", from {facts.accepted:,} reports"
        return f"Collection {one_line(label.tables[0])} ({facts.id}){counted}"
    unnumbered = "Planned release" if label.status == "planned" else "An answer from public tables"
    heading = unnumbered if label.release is None else f"Release {label.release}, {label.date}"
    return heading + (" (charged, but withheld)" if label.status == "withheld" else "")


def not_protected(label: Label) -> list[str]:
    exact = [f"Published exactly, without noise: {item}" for item in label.invariants]
    return exact + [_REWORDED.get(item, item) for item in label.not_protected]


def notes(label: Label) -> list[str]:
    """A label's readers have never seen the steward's files."""
    return [note.replace(" in dither.toml", " in advance") for note in label.notes]


def summary_fields(label: Label) -> Fields:
    """The promise in figures, and its terms."""
    spent = [
        ("Guarantee", f"{label.guarantee} ({label.definition})"),
        (
            "Total spent" if label.release else "Total after",
            f"{label.total}, of a budget of {label.budget.loss}"
            + (f" {span(label)}" if label.horizon else ""),
        ),
    ]
    raises = [f"Raised on {item.date[:10]} to {item.budget.loss}: {item.reason}" for item in label.raises]
    return [
        ("Covers", label.covers or ""),
        ("Protects", f"{label.unit.description} That holds {span(label)}."),
        *(collected(label) if label.collection else spent),
        ("Whole person", " ".join(lifetime(label))),
        *((heading, value) for heading, value in sharing(label) if value),
        ("Reason", [label.reason or "The steward gives no reason for the budget.", *raises]),
        ("Not protected", not_protected(label)),
    ]


def detail_fields(label: Label) -> Fields:
    mechanisms = [f"{m.name}, to {m.purpose} ({m.cost})" if m.uses else m.name for m in label.mechanisms]
    return [
        ("Accuracy", [f"{item.column}: {item.description}" for item in label.accuracy]),
        ("Notes", notes(label)),
        ("Best attack", label.risk.sentence),
        ("Mechanisms", [*mechanisms, label.accounting]),
        ("Trust", [f"{label.trust.model.capitalize()}. {label.trust.description}", access(label)]),
        ("Among others", placing(label)),
    ]


def label_text(label: Label) -> str:
    summary = fields([("Request", label.request), *summary_fields(label)])
    details = fields(detail_fields(label))
    return "\n\n".join([title(label), fields(plain_fields(label)), summary, details])


def placing(label: Label) -> str:
    """Nothing for a plan, or where seeded noise has left no guarantee to compare."""
    if label.release is None or not label.risk.holds:
        return ""
    from dither._internal.advice import registry  # a release that only prints its answer has no need of it

    return registry.placing(label)
