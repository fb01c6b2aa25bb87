"""From files of reports to a table of estimates and its label."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from dither._internal.core.release import Answer, Label, Tables
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of
from dither._internal.kinds.collect import estimators, puzzle
from dither._internal.kinds.collect.collection import MAX_VALUES, Collection, PathLike
from dither._internal.kinds.collect.estimators import Guess
from dither._internal.kinds.collect.label import Z95, collection_label
from dither._internal.kinds.collect.trusted import batches
from dither._internal.kinds.collect.trusted.intake import files_in, intake, rejections
from dither._internal.kinds.collect.trusted.methods.listed import Hadamard, Listed, Supporting
from dither._internal.kinds.collect.trusted.methods.numeric import Histogram, Mean
from dither._internal.kinds.collect.trusted.methods.rappor import Rappor
from dither._internal.kinds.collect.trusted.methods.sketches import Sketch
from dither._internal.kinds.collect.trusted.methods.words import Words
from dither._internal.kinds.collect.trusted.payloads import Counts
from dither._internal.kinds.collect.trusted.values import as_text


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Tables):
    """How many reports had each value, or the mean. `label.collection` counts the lines accepted and rejected."""

    label: Label

    @property
    def _label(self) -> Label:
        return self.label


def estimate(
    collection: Collection | PathLike,
    files: PathLike | Iterable[PathLike],
    *,
    candidates: Iterable[object] | None = None,
    consistent: bool = False,
) -> Estimates:
    """`files` hold reports, a shuffler's batches or both aggregators' sums, as the collection's trust says."""
    collection = collection if isinstance(collection, Collection) else Collection.read(collection)
    wanted = candidates_for(collection, candidates)
    paths = files_in(map(Path, [files] if isinstance(files, str | os.PathLike) else files))
    rejected: Counter[str] = Counter()
    if collection.trust == "two-aggregator":
        tally, reports = batches.joined(collection, paths)
    else:
        tally = collection._method.empty()
        with intake(collection, "shuffled" if collection.trust == "shuffle" else "report") as taken:
            taken.take(paths)
            for _, payloads in taken.records():
                collection._method.add(tally, payloads)
        reports, rejected = taken.accepted, taken.rejected
    if not reports:
        advice = "Check that they were made with this collection."
        if collection.trust == "shuffle":
            advice = "The server may see only the batches that `dither collect shuffle` writes."
        raise InputError(
            f"Those files have no reports for {collection.name!r}. {rejections(rejected)} {advice}"
        )
    batches.require_crowd(collection, reports, rejected)
    return from_tally(collection, tally, reports, wanted, consistent, rejected)


def candidates_for(collection: Collection, given: Iterable[object] | None) -> list[str] | None:
    """The values to estimate, for a method that takes any text. None leaves words to be found."""
    method = collection._method
    if method.domain != "text":
        if given is not None:
            raise InputError(
                f"The method {collection.method} estimates what the collection declares. Give no candidates."
            )
        return None
    if isinstance(given, str):
        raise InputError("Give the candidates as a list, and not as one text.")
    if given is None and isinstance(method, Words):
        return None
    texts = map(as_text, (collection.values or ()) if given is None else given)
    wanted = list(
        dict.fromkeys(filter(None, map(method.spelled, texts) if isinstance(method, Words) else texts))
    )
    if not 0 < len(wanted) <= MAX_VALUES:
        raise InputError(
            f"The method {collection.method} can count only values that you name. Give 1 to {MAX_VALUES:,} "
            "candidates with --candidates FILE."
        )
    return wanted


def from_tally(
    collection: Collection,
    tally: Counts,
    reports: int,
    candidates: list[str] | None,
    consistent: bool,
    rejected: Counter[str],
) -> Estimates:
    method = collection._method
    values, guess, notes = guessed(collection, tally, reports, candidates)
    counts, margins = guess.estimate, Z95 * np.sqrt(guess.variance)
    columns = [counts, counts - margins, counts + margins]
    if consistent and values:
        low, high = (method.low, method.high) if isinstance(method, Mean) else (0, reports)
        if not isinstance(method, Mean):
            columns[0] = estimators.consistent(counts, reports, complete=isinstance(method, Listed))
        best, least, most = np.clip(columns, low, high)
        columns = [best, np.minimum(least, best), np.maximum(most, best)]
        notes.append("Estimates were moved to the nearest that are possible, so they are no longer unbiased.")
    named = column_of([value or "" for value in values], "text", [value is None for value in values])
    rounded = np.round(columns, 12 if isinstance(method, Mean) else 2) + 0.0  # which turns -0.0 into 0.0
    table = Table(
        ("value", "estimate", "estimate_low", "estimate_high"),
        ("text", "number", "number", "number"),
        (named, *(column_of(column, "number") for column in rounded)),
    )
    margin = float(np.median(margins)) if values else None
    label = collection_label(collection, reports, rejected, margin, notes)
    return Estimates({"estimates": Answer(table, ("value", "estimate"))}, label)


def guessed(
    collection: Collection, tally: Counts, reports: int, candidates: list[str] | None
) -> tuple[Sequence[str | None], Guess, list[str]]:
    """The values, their estimates, and what a reader should know of them."""
    method, wanted = collection._method, candidates or []
    listed: list[str | None] = list(collection.values or ())
    unlisted = []
    if collection.other is None:
        listed.append(None)
        unlisted.append("The row with no value counts all that are missing or not listed.")
    match method:
        case Supporting():
            return listed, estimators.supported(method, tally, reports), unlisted
        case Hadamard():
            return listed, estimators.hadamard(method, tally, reports), unlisted
        case Sketch():
            return wanted, estimators.sketched(method, tally, reports, method.codes(wanted)), []
        case Rappor():
            from dither._internal.kinds.collect import bloom

            note = "Among so many candidates, those that do not stand out from the noise are given as 0."
            crowded = len(wanted) > bloom.fitted_at_once(method)
            return (
                wanted,
                bloom.decode(method, tally, reports, method.codes(wanted)),
                ([note] if crowded else []),
            )
        case Words():
            words = wanted or puzzle.discover(method, tally, reports)
            notes = [
                f"Words are in lower case and cut to {method.length} characters, with ? for unknown ones."
            ]
            if not wanted:
                notes.append(
                    "Only words that stand out from the noise are found. The rarest of those are overestimated, "
                    "and up to 1 in 40 may be false."
                )
            return words, puzzle.counted(method, tally, reports, words), notes
        case Mean():
            note = "Values beyond the bounds count as the bound, and missing ones as the middle."
            return ["mean"], estimators.mean(method, tally, reports), [note]
    assert isinstance(method, Histogram)
    note = "Each bucket includes its lower end. Values beyond the bounds count in the first or the last."
    names = [f"{low:.12g} to {high:.12g}" for low, high in pairwise(method.edges)]
    return names, estimators.histogram(method, tally, reports), [note]
