"""What the label says of a hierarchy. It rests on public facts and noisy outputs alone."""

import math
from collections.abc import Sequence

import numpy as np

from dither._internal.core.release import Accuracy
from dither._internal.kinds.hierarchy.design import Design
from dither._internal.kinds.hierarchy.intervals import DEVIATIONS, UNEVEN, Intervals, Removed
from dither._internal.spec import rough


def expected_accuracy(
    titles: Sequence[str], design: Design, noise: float, single: bool, weighted: bool
) -> list[Accuracy]:
    """By level, before anything is measured."""
    ending = "" if single else ", times the rows that one unit may count for, and more if that removes any"
    if weighted:
        ending = ", times a unit's weight: about twice the mean for small counts, and up to the heaviest for large ones"
    result = []
    for level, (total, _, cell) in enumerate(design.errors * noise * DEVIATIONS[design.norm]):
        sentence = f"{_within(design, level, rough(cell), rough(total))}{ending}."
        result.append(
            Accuracy(column=titles[level], margin=None if ending else rough(cell), description=sentence)
        )
    return result


def accuracy(
    titles: Sequence[str],
    design: Design,
    intervals: Sequence[Intervals],
    clipped: tuple[float, float] | None,
    weighted: bool = False,
) -> list[Accuracy]:
    """By level, from the intervals. A margin is half the width that nineteen in twenty of them stay within."""
    likely, most = clipped or (None, None)
    result = []
    for level, ends in enumerate(intervals):
        halves = np.maximum((ends.high - ends.low) / 2, ends.noise)
        if np.isinf(halves).any():
            why = "be very heavy" if weighted else "have very many rows"
            margin, sentence = None, f"Counts have a lower end only, as a few units may {why}"
        else:
            margin, total = (
                rough(float(np.quantile(part, 0.95, method="higher")))
                for part in (halves[:, :-1], halves[:, -1])
            )
            sentence = _within(design, level, margin, total)
        result.append(
            Accuracy(
                column=titles[level],
                margin=margin,
                description=f"{sentence}.",
                clipped=likely,
                clipped_at_most=most,
            )
        )
    return result


def _within(design: Design, level: int, cell: float, total: float) -> str:
    sentence = f"A count is typically within ±{cell:,.12g} (95%)"
    if level < design.exact:
        return f"{sentence}, and the total is exact" if design.shape else "Counts are exact"
    return f"{sentence}, and an area's total within ±{total:,.12g}" if design.shape else sentence


def notes(geography: str, columns: Sequence[str], unknown: Sequence[str], threshold: float) -> list[str]:
    result = [
        f"The geography, {geography}, is taken to be public. Every area appears, and rows outside it are left out.",
        "Counts cannot be negative, so empty cells are too high on average, and others slightly too low. "
        "Intervals allow for that.",
    ]
    if unknown:
        result.append(
            f"Values of {', '.join(unknown)} that fewer than about {rough(threshold):,.0f} units have "
            "are not named. Declare them in dither.toml to keep them all, and to save budget."
        )
    if columns:
        result.append(
            "Missing and unnamed values share an empty category, which appears if it clearly has rows. "
            "If it does not, the few rows that it has may be missing from the totals, beyond their margins."
        )
    return result


def invariant(table: str, level: str | None) -> str:
    scope = f"each {level}, and so in every larger area" if level else "the whole geography"
    return f"the number of rows of {table} in {scope}"


def guarantee_left(unit: str, level: str | None) -> str:
    which, place = (f", and in which {level}", f"each {level}") if level else ("", "the geography")
    return (
        f"Exact totals can reveal whether one {unit} is in the data{which}, to someone who knows the others. This "
        f"release's guarantee is for replacing one {unit} by any other with as many rows in {place}; the noise is "
        "set for that. Other releases count such a change as two units."
    )


def shares_note(titles: Sequence[str], design: Design) -> str:
    shares = (
        f"{title} {sum(tables.values()):.0%}" for title, tables in zip(titles, design.shares, strict=True)
    )
    return f"The budget for counts is shared between levels as: {', '.join(shares)}."


def weight_notes(hidden: Removed, seen: float, usual: float) -> list[str]:
    """`usual` is a weight that most units stay within."""
    share = hidden.likely / (seen + hidden.likely)
    amount = f"about {share:.0%}" if share >= 0.01 else "under 1%"
    heaviest = f"Weights too rare to be seen are put at {amount} of the total, and all counts are scaled up to match."
    if math.isinf(hidden.high):
        heaviest = "The heaviest weights could not be measured, so the true counts may be far higher."
    notes = [
        f"Counts are sums of weights, rounded. {heaviest}",
        "Intervals allow for that. They can miss a few units that are far heavier than the others in their area.",
    ]
    if usual < 0.5:
        notes.append(
            "Most weights are well below 1, so whole counts hide detail. Multiply the weights to keep it."
        )
    return notes


def limit_notes(rows: int, removed: Removed, kept: float) -> list[str]:
    share, _ = removed.shares(kept)
    amount = f"about {share:.0%}" if share >= 0.01 else "under 1%"
    effect = f"That removed {amount} of the rows, and all counts are scaled up to match."
    if math.isinf(removed.high):
        effect = "Too few units showed how many rows that removed, so the true counts may be far higher."
    return [
        f"A unit counts for at most {rows:,} row{'s' if rows > 1 else ''}; larger ones are scaled down. {effect}",
        "Intervals allow for that. They can miss a few units that are far larger than the rest, or a count that "
        f"lost over {UNEVEN} times its share.",
    ]
