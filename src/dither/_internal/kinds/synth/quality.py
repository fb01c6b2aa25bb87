"""Which columns and links of a copy are good, rough or lost. All of it comes from noisy measurements."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dither._internal.binning.leaves import Leaves
from dither._internal.core.release import Accuracy, Quality
from dither._internal.graphical.junction import Clique
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.link_check import Link
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.kinds.synth.task import MEAN_ABSOLUTE

_ROUGH, _LOST = 0.08, 0.5  # shares of a column's rows that may be misplaced
_BINS = 20  # in which a reader might look at a quantity
_NAMED = 5  # in a note
_QUALITIES: tuple[Quality, ...] = ("lost", "rough", "good")


def graded(
    model: SavedModel, columns: Mapping[int, Accuracy], leaves: Sequence[Leaves], links: Mapping[Clique, Link]
) -> tuple[list[Accuracy], list[str]]:
    """Each column's accuracy with its grades, and notes that sum those up. `columns` is by decoder."""
    grades = {
        i: _of_column(model.decoders[i], leaves[i], each.margin or 0)
        for i, each in columns.items()
        if each.column not in model.made_up
    }
    place = {each.column: i for i, each in columns.items()}
    for (
        worked
    ) in model.worked:  # the model has no cells for it, but its errors are those of its sources at least
        sources = [grades.get(place.get(name, -1), "rough") for name in worked.sources]
        grades[place[worked.column]] = min(sources, key=_QUALITIES.index)
    pairs = {
        pair: link.quality
        for pair, link in sorted(links.items(), key=lambda item: -item[1].strength - item[1].error)
        if link.quality and all(grades.get(i, "lost") != "lost" for i in pair)
    }
    accuracy = []
    for i, each in columns.items():
        if i not in grades:
            accuracy.append(Accuracy(column=each.column, margin=None, description="Made up."))
            continue
        own = {columns[sum(pair) - i].column: grade for pair, grade in pairs.items() if i in pair}
        description = f"{grades[i].capitalize()}. " + (
            each.description if any(model.decoders[i].mass[:-1]) else "It is empty."
        )
        accuracy.append(
            each.model_copy(update={"quality": grades[i], "links": own, "description": description})
        )
    named = {" with ".join(columns[i].column for i in pair): grade for pair, grade in pairs.items()}
    notes = [
        summary("Columns", {columns[i].column: grade for i, grade in grades.items()}),
        summary("Links", named),
    ]
    return accuracy, list(filter(None, notes))


def _of_column(decoder: Decoder, leaves: Leaves, misplaced: float) -> Quality:
    """`misplaced` is between cells. Within those, noise blurs a quantity, and rare values are moved."""
    mass = np.array(decoder.mass)
    if not mass[:-2].any():
        return "lost"
    spread = np.flatnonzero(mass[len(decoder.listed) : -2]) + len(decoder.listed)
    blur = MEAN_ABSOLUTE * np.sqrt(leaves.variance[spread].sum() * min(spread.size, _BINS)) / (2 * mass.sum())
    misplaced = math.hypot(max(misplaced, blur), leaves.moved / mass.sum())  # the two errors partly cancel
    if decoder.existing:
        misplaced += (
            mass[len(decoder.listed) : -2][~np.isin(decoder.edges[1:], decoder.existing)].sum() / mass.sum()
        )
    return "lost" if misplaced > _LOST else "rough" if misplaced > _ROUGH else "good"


def summary(what: str, grades: Mapping[str, Quality]) -> str:
    parts = []
    for quality in _QUALITIES:
        if names := [name for name, grade in grades.items() if grade == quality]:
            is_the_rest = quality == "good" and what == "Columns"
            parts.append(f"{len(names)} {quality}" + ("" if is_the_rest else f" ({_listed(names)})"))
    return f"{what}: {'; '.join(parts)}." if parts else ""


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {more} more" if more > 0 else "")
