"""What the label says of a query's accuracy, and of what it left out. It never says more than the intervals do."""

from collections.abc import Sequence

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.release import Accuracy
from dither._internal.kinds.query.estimates import MISS, Estimate
from dither._internal.kinds.query.keys import Selection
from dither._internal.kinds.query.sections import Section
from dither._internal.kinds.query.sequences import Faint
from dither._internal.spec import rough

INTERVALS = "Intervals are for the true figures in this data. They do not cover sampling error."
ASSUMPTION = (
    "No private method can see a few very large units. Intervals assume that those are no more common than the "
    "sizes that could be seen suggest."
)


def _figure(value: float) -> str:
    return f"{rough(value, 3):,.12g}" if value >= 0 else f"-{_figure(-value)}"


def describe(
    name: str, below: Floats, above: Floats, used: Sequence[Estimate], outside: Estimate | None
) -> Accuracy:
    """`below` and `above` are how far each row's interval reaches. `outside` is the total of groups held back."""
    below, above = (np.nan_to_num(reach, nan=np.inf, posinf=np.inf) for reach in (below, above))
    margin = float(np.median(below + above)) / 2 if below.size else np.inf
    sentences = _reach_sentences(below, above) if below.size else ["No group was released."]
    likely = at_most = None
    if shares := [estimate.unseen for estimate in used if estimate.unseen]:
        likely, at_most = (round(max(part), 4) for part in zip(*shares, strict=True))
        if likely >= 0.02:
            sentences.append(
                f"Units too large and rare to measure are estimated to hold about {likely:.0%} of the total."
            )
    sentences += dict.fromkeys(estimate.note for estimate in used if estimate.note)
    held_back = None
    if outside:
        held_back, (low, high) = float(outside.values[0]), (float(end[0]) for end in outside.interval(MISS))
        sentences.append(f"Groups held back have about {_figure(held_back)} more ({_span(low, high)}).")
    return Accuracy(
        column=name,
        margin=rough(margin, 3) if np.isfinite(margin) else None,
        description=" ".join(sentences),
        clipped=likely,
        clipped_at_most=at_most,
        held_back=held_back,
    )


def _span(low: float, high: float) -> str:
    if np.isfinite(low):
        return f"{_figure(low)} to {_figure(high)}" if np.isfinite(high) else f"at least {_figure(low)}"
    return f"at most {_figure(high)}" if np.isfinite(high) else "it could be anything"


def _reach_sentences(below: Floats, above: Floats) -> list[str]:
    closed, several = np.isfinite(below + above), below.size > 1
    sentences = []
    if closed.any():
        down, up = (float(np.median(reach[closed])) for reach in (below, above))
        sentence = f"{'Typically within' if several else 'Within'} ±{_figure(max(down, up))}"
        if max(down, up) > 1.3 * min(down, up):
            which = "A typical" if several else "The"
            sentence = f"{which} true figure may be up to {_figure(down)} lower or {_figure(up)} higher"
        sentences.append(f"{sentence} (95%).")
        if (widest := np.maximum(below, above)[closed].max()) > 2 * max(down, up):
            sentences.append(f"The least certain may be off by {_figure(widest)}.")
    cases = {
        "could be far higher, so read the lower end as 'at least'": np.isfinite(below) & np.isinf(above),
        "could be far lower, so read the upper end as 'at most'": np.isinf(below) & np.isfinite(above),
        "could be anything, as there are too few units": np.isinf(below) & np.isinf(above),
    }
    for case, rows in cases.items():
        if rows.any():
            which = f"Of the {rows.size:,} figures, {rows.sum():,}" if several else "The true figure"
            sentences.append(f"{which} {case}.")
    return sentences


def key_notes(section: Section, selection: Selection | None) -> list[str]:
    notes = []
    if section.public_keys:
        notes.append("Every declared or public key appears, empty or not.")
    if section.catch_alls:
        notes[-1] += (
            " Rows with other or missing keys have an empty key, which appears if it clearly has rows."
        )
    if selection:
        note = "Only the groups that the profile found are shown."
        if selection.threshold:
            note = f"Groups with fewer than about {rough(selection.threshold):,.0f} units were held back."
        if selection.faint and selection.faint.count:
            note = _sequence_note(selection.faint)
        notes.append(note + _held_back(selection, section.rows.single and not section.audience))
        if selection.coverage.values[0] > selection.coverage.margin(MISS)[0]:
            if any(aggregate.function == "sum" for aggregate in section.aggregates):
                notes[-1] += " If their units are large, they hold more of a sum than that."
            if any(made.top for made in section.aggregations):
                notes[-1] += " One of them may belong among the rows shown."
    return notes


def _sequence_note(faint: Faint) -> str:
    empty = f"About {faint.empty:,.0f} of those may" if faint.empty >= 1.5 else "One of those may"
    return (
        f"Groups with fewer than about {rough(faint.threshold):,.0f} units were held back, except for "
        f"{faint.count:,} that continue a sequence. {empty} have no rows."
    )


def _held_back(selection: Selection, in_rows: bool) -> str:
    (outside, inside), margin = np.maximum(selection.coverage.values, 0), selection.coverage.margin(MISS)[0]
    if outside + inside <= 2 * margin:
        return " Too few units showed how much those hold."
    least, most = max(outside - margin, 0), outside + margin
    low, high = least / (least + inside + margin), most / (most + max(inside - margin, 0))
    share = f"{np.floor(100 * low):.0f}% to " if low >= 0.01 else "up to "
    share += f"{np.ceil(100 * high):.0f}%"
    if not in_rows:
        return f" On average, {share} of a unit's rows are in groups not shown."
    rows = f"about {rough(outside):,.0f} rows" if least else f"fewer than {rough(most):,.0f} rows"
    return f" Groups not shown have {rows}, {share} of all."
