"""The accuracy and notes of a release with many tables, short enough to read. Its label has them in full."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dither._internal.core.release import Answer, Tables
from dither._internal.report.exports.reliability import interval_ends, margins
from dither._internal.report.table_remarks import split_note
from dither._internal.spec import rough

_NAMED = 3  # tables, at the start of a note
_FIGURE = re.compile(r"(?<![\w.-])(\d+(?:,\d{3})*(?:\.\d+)?)(?![\w-])")
_RANGE = re.compile(r"\d%? to \d")


def short_accuracy(result: Tables) -> list[str]:
    """A line for each table that has estimates."""
    answers = {name: answer for name, answer in result._answers.items() if answer.estimated}
    lines = [f"{name}: {_margins_text(answer)}" for name, answer in answers.items()]
    return (
        ["Typical 95% margins, and the widest where it is far more. The label says more.", *lines]
        if lines
        else []
    )


def _margins_text(answer: Answer) -> str:
    if not len(answer.with_intervals):
        return "no group was released"
    return "; ".join(f"{name} {_margin_text(answer, name)}" for name in answer.estimated)


def _margin_text(answer: Answer, name: str) -> str:
    figures = answer.with_intervals.select([name])
    low, high = interval_ends(answer, name)
    found = margins(figures, low.columns[0], high.columns[0])
    if found is None:
        return "has its intervals beside it"
    closed, given = found.columns[0].compressed(), int(figures.columns[0].count())
    if not closed.size:
        return "is open-ended" if given else "has no figure"
    typical, widest = float(np.median(closed)), float(closed.max())
    worse = [f"up to {_rounded(widest)}"] if widest > 2 * typical else []
    if given > closed.size:
        worse.append(f"{given - closed.size:,} open-ended")
    return f"±{_rounded(typical)}" + (f" ({', '.join(worse)})" if worse else "")


def _rounded(margin: float) -> str:
    return f"{rough(margin, 3):,.12g}"


def short_notes(notes: Sequence[str], names: Sequence[str]) -> list[str]:
    """Tables' notes that differ only in their figures stand once, with the range of each figure."""
    alike: dict[tuple[str, ...], list[tuple[list[str], list[str]]]] = defaultdict(list)
    for note in notes:
        about, text = split_note(note, names)
        parts = _around_figures(text) if about else [text]
        alike[tuple(parts[::2])].append((about, parts[1::2]))
    merged = []
    for words, uses in alike.items():
        ranges = [_range(figures) for figures in zip(*(figures for _, figures in uses), strict=True)]
        text = "".join(word + figure for word, figure in zip(words, [*ranges, ""], strict=True))
        tables = [name for name in names if any(name in about or not about for about, _ in uses)]
        merged.append(text if len(tables) == len(names) else f"{_some(tables)}: {text}")
    return merged


def _around_figures(text: str) -> list[str]:
    """Words and figures by turns. Ranges cannot be merged, and numbers before a colon may be part of a key's SQL."""
    if _RANGE.search(text):
        return [text]
    keys, colon, rest = text.rpartition(": ")
    first, *others = _FIGURE.split(rest)
    return [keys + colon + first, *others]


def _range(figures: Sequence[str]) -> str:
    ordered = sorted(set(figures), key=lambda figure: float(figure.replace(",", "")))
    return ordered[0] if len(ordered) == 1 else f"{ordered[0]}-{ordered[-1]}"


def _some(tables: Sequence[str]) -> str:
    if len(tables) <= _NAMED:
        return ", ".join(tables)
    return f"{', '.join(tables[: _NAMED - 1])} and {len(tables) - _NAMED + 1} other tables"
