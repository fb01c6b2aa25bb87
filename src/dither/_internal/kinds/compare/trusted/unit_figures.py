"""From each unit's figures to the inputs of mechanisms.

Privacy. A series here has one entry for each unit and group. Every function maps one unit's entries to new entries, or
to a vector, using those entries and public or noised parameters alone. `Vectors.bounded` then holds each unit's vector
to the stated length, whatever the figures are.
"""

from dataclasses import replace

import numpy as np

from dither._internal.arrays import Floats, totals
from dither._internal.core.bounding import Block, Entries, Series
from dither._internal.core.mechanisms import Bounded, Norm


def _group_counts(entries: Entries) -> Floats:
    """For each entry, the number of groups that its unit is in."""
    return totals(entries.unit, np.ones(entries.unit.size))[entries.unit]


def _weights(entries: Entries, most_groups: int, norm: Norm) -> Floats:
    """1, unless the unit is in more than `most_groups`. It never depends on the figures, which would bias a mean."""
    weights: Floats = np.minimum(1, most_groups / _group_counts(entries)) ** (1 / norm)
    return weights


def groups_per_unit(series: Series, edges: Floats) -> Bounded:
    """A histogram of units by their number of groups. Bin i ends at edges[i], and includes it."""

    def vote(entries: Entries) -> Block:
        counts = np.bincount(entries.unit)
        units = np.flatnonzero(counts)
        return Block(units, np.searchsorted(edges[:-1], counts[units]), np.ones(units.size))

    return series._vectors(vote, edges.size).bounded(1, 1)


def on_knots(
    series: Series, knots: Floats, far: tuple[float, float], most_groups: int, norm: Norm
) -> Bounded:
    """By group: the weight on each knot, with two more cells at each end for units beyond the knots and `far` beyond.

    A figure between two knots shares its weight between them so that their weighted mean is the figure. The cells of
    one group therefore give its number of units and its sum exactly, and its sum of squares closely.
    """
    width = knots.size + 4

    def share_out(entries: Entries) -> Block:
        value, weight = entries.value, _weights(entries, most_groups, norm)
        lower = np.clip(np.searchsorted(knots, value, "right") - 1, 0, knots.size - 2)
        upper_share = np.clip((value - knots[lower]) / (knots[lower + 1] - knots[lower]), 0, 1)
        first = lower + 2 - (value < knots[0]) - (value < far[0])
        second = lower + 3 + (value > knots[-1]) + (value > far[1])
        cells = np.column_stack([first, second])
        amounts = weight[:, None] * np.column_stack([1 - upper_share, upper_share])
        return Block(
            np.repeat(entries.unit, 2), (entries.group[:, None] * width + cells).ravel(), amounts.ravel()
        )

    return series._vectors(share_out, series.size * width).bounded(most_groups ** (1 / norm), norm)


def products_with_control(
    series: Series,
    control: int,
    centres: Floats,
    scales: Floats,
    caps: tuple[float, float],
    limit: float,
    norm: Norm,
) -> Bounded:
    """By group: the product of a unit's standardised figure there with its standardised figure in the control."""

    def multiply(entries: Entries) -> Block:
        scores = (np.clip(entries.value, *caps) - centres[entries.group]) / scales[entries.group]
        is_control = entries.group == control
        in_control = totals(entries.unit, np.where(is_control, scores, 0))[entries.unit]
        return entries.block(np.where(is_control, 0, scores * in_control))

    return series._vectors(multiply).bounded(limit, norm)


def numerators(pairs: Series, caps: tuple[float, float], ratios: Floats) -> Series:
    """What is left of each numerator after its group's ratio times its denominator.

    A unit whose denominator is cut to the caps has its numerator cut in proportion, and so keeps its own ratio.
    """

    def residual(entries: Entries) -> Entries:
        capped = np.clip(entries.partner, *caps)
        is_cut = np.abs(capped) < np.abs(entries.partner)
        kept = np.divide(capped, entries.partner, out=np.ones(capped.size), where=is_cut)
        return replace(entries, value=entries.value * kept - ratios[entries.group] * capped)

    return pairs._map(residual, pairs.size)
