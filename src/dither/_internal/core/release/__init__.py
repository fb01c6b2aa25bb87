"""The one path for every release: plan, gate, release and label."""

from dither._internal.core.release.column_labels import find_labelled
from dither._internal.core.release.frames import accuracy_lines
from dither._internal.core.release.label import (
    Accuracy,
    Collected,
    Declaration,
    Facts,
    Guarantee,
    Label,
    Labelled,
    Mechanism,
    Quality,
    Risk,
    Sharing,
    Trust,
    Unit,
    how_often,
    read_label,
    record_sentence,
)
from dither._internal.core.release.options import Cost, Options
from dither._internal.core.release.plan import Outcome, Plan, Progress
from dither._internal.core.release.result import Answer, Release, Sampled, Tables
from dither._internal.core.release.shown import Shown, as_html, as_text, with_labels, write_book
