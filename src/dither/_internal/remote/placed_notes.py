"""Which of an answer's columns and rows each note of its label is about. It needs only the answer and the label."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
from pydantic import Field

from dither._internal.core.release import Answer, Facts, Label
from dither._internal.kinds.query.subtotals import OTHER
from dither._internal.report.table_remarks import accuracy_by_column, split_note

# Notes are stored as sentences, so those about groups are known by how they start.
_OF_GROUPS = re.compile(
    r"By .*?: |Groups |Every declared or public key|Only the groups|Combinations of keys|Its keys|Any values of"
)
_OF_LUMPS = re.compile(
    rf"An empty (.+?) stands for|Values of (.+?) (?:with fewer|that the)|{re.escape(OTHER)}, or"
)
_OF_ONE_PERIOD = re.compile(r"Each period was measured apart\. .* those of (.+)\.")
_OPEN_ENDS = {  # by whether the low and the high end are open
    (False, True): "The true figure could be far higher, so read the lower end as 'at least'.",
    (True, False): "The true figure could be far lower, so read the upper end as 'at most'.",
    (True, True): "The true figure could be anything, as there are too few units.",
}


class PlacedNote(Facts):
    text: str
    kind: Literal["accuracy", "caution", "groups", "general", "trial"]
    table: str | None = Field(default=None, description="Null if it is about the whole answer.")
    columns: list[str] = Field(default_factory=list)
    rows: list[int] | None = Field(default=None, description="Places among the table's rows; null for all.")


def placed_notes(answers: Mapping[str, Answer], label: Label) -> list[PlacedNote]:
    """Every note and accuracy entry of the label, and a caution on the rows whose intervals are open."""
    names, notes = list(answers), list[PlacedNote]()
    scope = next((f"In {found[1]}: " for found in map(_OF_ONE_PERIOD.match, label.notes) if found), "")
    for name, answer in answers.items():
        for column, entry in accuracy_by_column(label, name, names).items():
            columns = [column] if column in answer.asked else []
            notes.append(
                PlacedNote(text=scope + entry.description, kind="accuracy", table=name, columns=columns)
            )
        notes += _cautions(name, answer)
    for note in label.notes:
        about, text = split_note(note, names)
        placed = [found for name in about or names if (found := _about_groups(text, name, answers[name]))]
        general = [PlacedNote(text=text, kind="general", table=name) for name in about]
        notes += placed or general or [PlacedNote(text=text, kind="general")]
    return notes


def _cautions(name: str, answer: Answer) -> Iterator[PlacedNote]:
    for column in answer.estimated:
        figure, low, high = (
            np.ma.getmaskarray(answer.with_intervals[column + end]) for end in ("", "_low", "_high")
        )
        for (is_low_open, is_high_open), text in _OPEN_ENDS.items():
            if rows := np.flatnonzero(~figure & (low == is_low_open) & (high == is_high_open)).tolist():
                yield PlacedNote(text=text, kind="caution", table=name, columns=[column], rows=rows)


def _about_groups(text: str, name: str, answer: Answer) -> PlacedNote | None:
    keys = [column for column in answer.asked if column not in answer.estimated]
    if lump := _OF_LUMPS.match(text):
        named = lump[1] or lump[2]
        if not (keys := [key for key in keys if named in (key, None)]):
            return None
        cells = answer.with_intervals.select(keys).rows()
        rows = [place for place, row in enumerate(cells) if None in row or OTHER in row]
        return PlacedNote(text=text, kind="groups", table=name, columns=keys, rows=rows or None)
    if keys and _OF_GROUPS.match(text):
        return PlacedNote(text=text, kind="groups", table=name, columns=keys)
    return None
