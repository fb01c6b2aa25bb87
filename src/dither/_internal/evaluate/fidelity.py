"""Columns and links whose scores are too poor to rely on. Each must be well past what chance gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.evaluate.findings import CARE, NOT_FIT, NOTE, Finding, Level, graded, in_words, percent
from dither._internal.evaluate.shared_cells import Pair
from dither._internal.evaluate.utility import Histogram, Link, RowWeights
from dither._internal.spec import NUMERIC

_CHANCE = 2  # times the resampled distance: a fresh sample has about 1.4, as the real table is a sample too
_LINKED, _STRONG = 0.05, 0.2  # distances from the shuffled columns, beyond chance
NOTED = 0.1  # the least excess distance that is mentioned
_LOST = 0.25  # of a link


def excess_distance(histogram: Histogram, units: int) -> float:
    """What chance cannot explain. `units` are those of the smaller table."""
    # One resampling of a column with few cells can be lucky, so chance is at least what units of one row give.
    both = (np.array(histogram.real) + np.array(histogram.synthetic)) / 2
    chance = max(histogram.resampled, float(np.sqrt(both * (1 - both) / units).sum() / 2))
    return histogram.distance - _CHANCE * chance


def distance_level(distance: float, excess: float) -> Level:
    """Of a distance between two shapes, of which chance cannot explain the `excess`."""
    return NOT_FIT if distance >= 0.5 and excess >= 0.25 else graded(excess, 0.15)


def worse_than_shuffled(distance: float, shuffled: float, resampled: float) -> Iterator[Finding]:
    """By the mean distance of pairs. Where the real columns are hardly linked, any copy is a little worse."""
    excess = distance - max(shuffled, _CHANCE * resampled)
    if excess >= 0.02 and distance >= 1.25 * shuffled:
        message = (
            f"Pairs of columns are further from the real ones ({distance:.3f}) than the real columns shuffled apart "
            f"are ({shuffled:.3f}). Check any figure that is taken from this copy."
        )
        level = CARE if excess >= 0.05 and distance >= 1.5 * shuffled else NOTE
        yield Finding(level, "scores", [], None, message)


def distorted(pair: Pair, histogram: Histogram, weights: RowWeights, units: int) -> Iterator[Finding]:
    """`units` are those of the smaller table."""
    real, made = np.array(histogram.real), np.array(histogram.synthetic)
    excess = excess_distance(histogram, units)
    if excess >= NOTED:
        cell = int(np.argmax(np.abs(real - made)))
        label = histogram.labels[cell]
        what = (
            f"the bin from {label[:-1]}"
            if label in pair.ranges
            else "empty"
            if cell == pair.empty
            else f'"{label}"'
        )
        message = (
            f"{pair.name} has the wrong shape: {percent(histogram.distance)} of its rows would have to change, "
            f"against {percent(histogram.resampled)} by chance. Most of all, {what} has {percent(made[cell])} of "
            f"the copy's rows and {percent(real[cell])} of real ones."
        )
        if pair.kind in NUMERIC and pair.ranges and np.unique(pair.exact[1]).size <= 2:
            message += " If it holds the weights of a weighted copy, evaluate with --weight."
        level = distance_level(histogram.distance, excess)
        yield Finding(level, "distribution", [pair.name], histogram.distance, message)
    if excess < 0.15 and pair.kind in NUMERIC:
        yield from _shifted(pair, weights, units)


def _shifted(pair: Pair, weights: RowWeights, units: int) -> Iterator[Finding]:
    """Bins cannot see a tail that is too heavy, but the mean can."""
    assert pair.numbers is not None
    ours, theirs = (pair.numbers[codes] for codes in pair.exact)
    filled, also = ~np.isnan(ours), ~np.isnan(theirs)
    if not (weights.resampled[filled].any() and also.any()):
        return
    ours, theirs = ours[filled], theirs[also]
    mean, again = (np.average(ours, weights=each[filled]) for each in (weights.real, weights.resampled))
    spread = np.sqrt(np.average((ours - mean) ** 2, weights=weights.real[filled]))
    # One far value moves a fresh sample's mean too, and has a check of its own.
    gap = abs(np.average(theirs.clip(ours.min(), ours.max()), weights=weights.made[also]) - mean)
    if gap > 3 * abs(again - mean) + spread * (0.25 + 6 / np.sqrt(units * filled.mean())) > 0:
        made = np.average(theirs, weights=weights.made[also])
        message = f"{pair.name} averages {made:,.5g} in the copy, and {mean:,.5g} in the real table."
        yield Finding(CARE, "distribution", [pair.name], None, message)


@dataclass(frozen=True)
class KeptLinks:
    """Each list has its strongest first."""

    linked: int  # how many real links there are, beyond chance
    lost: list[Link]
    strong: list[Link]  # among the lost
    none: bool  # whether next to nothing is left of them all
    invented: list[Link]

    @classmethod
    def of(cls, links: Sequence[Link], real_size: float) -> "KeptLinks":
        """The real table has `real_size` times as many rows as the copy."""

        def chance(link: Link) -> float:
            """Unrelated columns seem this strongly linked, in the smaller table."""
            return link.resampled * float(max(1, real_size**-0.5))

        def beyond(link: Link) -> float:
            return link.independent - _CHANCE * chance(link)

        linked = sorted((link for link in links if beyond(link) >= _LINKED), key=beyond, reverse=True)
        kept = sum(link.kept for link in linked) / sum(link.independent for link in linked) if linked else 1
        lost = [link for link in linked if link.kept < _LOST * beyond(link)]
        invented = [
            link for link in links if link.strength - link.independent - _CHANCE * chance(link) >= _STRONG
        ]
        return cls(
            len(linked),
            lost,
            [link for link in lost if beyond(link) >= _STRONG],
            bool(lost) and kept < _LOST / 2,
            sorted(invented, key=lambda link: link.independent - link.strength),
        )


def poor_links(links: Sequence[Link], real_size: float) -> Iterator[Finding]:
    """The real table has `real_size` times as many rows as the copy."""

    def named(some: Sequence[Link]) -> tuple[str, list[str]]:
        columns = list(dict.fromkeys(name for link in some for name in link.columns))
        return in_words([" with ".join(link.columns) for link in some]), columns

    kept = KeptLinks.of(links, real_size)
    if kept.none:
        words, columns = named(kept.lost)
        message = (
            f"Links between columns are lost: the copy is little better than the real columns shuffled apart. "
            f"Use it for one column at a time. The strongest real links are {words}."
        )
        yield Finding(CARE, "links", columns, None, message)
    elif kept.lost:
        words, columns = named(kept.strong or kept.lost)
        message = (
            f"The copy has mostly lost {len(kept.strong or kept.lost):,} of the real table's {kept.linked:,} links "
            f"between columns: {words}."
        )
        yield Finding(CARE if kept.strong else NOTE, "links", columns, None, message)
    if kept.invented:
        words, columns = named(kept.invented)
        yield Finding(
            CARE, "links", columns, None, f"The copy has strong links that the real table lacks: {words}."
        )
