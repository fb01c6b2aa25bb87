"""Tying a table's times to those of the rows above it, and of the public rows that it refers to.

A time that keeps near another is held as its distance from that. One that is never before another, or never after, is
kept so.

Privacy. Each pair of times is tested by a noisy marginal of a formula. Which pairs are tried follows from names, types
and earlier noisy outputs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dither._internal.binning.leaves import Leaves
from dither._internal.core.bounding.formulas import DAY, Difference
from dither._internal.core.bounding.time_formulas import Offset
from dither._internal.kinds.synth.identifiers import words
from dither._internal.kinds.synth.recodings import Bound, Duration, Within
from dither._internal.kinds.synth.time_variables import as_duration
from dither._internal.kinds.synth.variables import Variables
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnSpec, ColumnType

_TIME_WORDS = {"date", "day", "week", "month", "year", "time", "timestamp", "wave"}
_MOST_ANCHORS = 8  # that are tried for one column
_NEAR, _STRAY, _ALONE = 0.7, 0.005, 0.01  # shares of the rows
_SURE = 0.1  # the share of later rows that noise may hide, where a time is taken to be never later


class Anchor(NamedTuple):
    name: str  # of the value
    title: str
    type: ColumnType
    step: float = 0  # that all its values are multiples of, if it is known
    quartiles: tuple[float, float] | None = None  # if it is offered as any number, and not as a time


class _Test(NamedTuple):
    anchor: Anchor
    difference: Difference
    distance: float  # lower the nearer the two keep
    is_near: bool
    is_floor: bool
    is_ceiling: bool


def is_time(title: str, column: ColumnSpec) -> bool:
    """A number is one if it is named so, as with days from the start of a course."""
    is_quantity = column.type in NUMERIC and not column.category
    return column.type in TEMPORAL or (is_quantity and not _TIME_WORDS.isdisjoint(words(title)))


def tie_times(
    anchors: Sequence[Anchor], columns: Sequence[str], order: str | None, variables: Variables
) -> None:
    """`anchors` has the likeliest first. A column that is already a duration follows its own start."""
    ends = {each.column for each in variables.recodings if isinstance(each, Duration)}
    for name in columns:
        leaves = variables.leaves[name]
        if name in ends or name in variables.settings or not variables.is_quantity(name):
            continue
        fitting = [each for each in anchors if _are_alike(each, name, leaves.column)]
        if (
            name == order and leaves.column.type in NUMERIC
        ):  # any number can end a history, as a follow-up time does
            fitting += [each for each in anchors if each.quartiles and _overlaps(each.quartiles, leaves)]
        fitting = list(dict.fromkeys(fitting))[:_MOST_ANCHORS]
        tests = sorted((_test(each, name, variables) for each in fitting), key=lambda test: test.distance)
        floor = next((_bound(test) for test in tests if test.is_floor), None)
        ceiling = next((_bound(test) for test in tests if test.is_ceiling and not test.is_floor), None)
        if floor or ceiling:
            low, high = leaves.quantiles([0, 1])
            variables.recode(
                Within(column=name, declared=leaves.column, floor=floor, ceiling=ceiling, span=(low, high))
            )
        near = next(
            (
                test
                for test in tests
                if test.is_near and not test.anchor.quartiles and name not in variables.fixed
            ),
            None,
        )
        if near:
            variables.recode(as_duration(variables, variables.records, near.difference, leaves))
        read = [*(each.time for each in (floor, ceiling) if each), *([near.anchor.name] if near else [])]
        variables.given += [each for each in dict.fromkeys(read) if each not in variables.given]


def _are_alike(anchor: Anchor, title: str, column: ColumnSpec) -> bool:
    if column.type in TEMPORAL:
        return anchor.type in TEMPORAL
    return anchor.type in NUMERIC and bool(_TIME_WORDS & set(words(title)) & set(words(anchor.title)))


def _overlaps(quartiles: tuple[float, float], leaves: Leaves) -> bool:
    """Whether a number is of about the size and spread of this column."""
    low, high, top = leaves.quantiles([0.25, 0.75, 1])
    return bool(low < quartiles[1] and quartiles[0] < top and quartiles[1] - quartiles[0] > (high - low) / 10)


def _bound(test: _Test) -> Bound:
    return Bound(time=test.anchor.name, lengths=test.difference.lengths)


def _difference(anchor: Anchor, name: str, leaves: Leaves) -> Difference:
    """Counted in the coarsest step that both have."""
    first, second = (DAY if kind == "date" else 1 for kind in (anchor.type, leaves.column.type))
    theirs = anchor.step if first == second else leaves.step
    return Difference((anchor.name, name), (first, second), min(theirs, leaves.step) or 1)


def _test(anchor: Anchor, name: str, variables: Variables) -> _Test:
    leaves = variables.leaves[name]
    difference = _difference(anchor, name, leaves)
    reach = float(np.ptp(leaves.quantiles([0.25, 0.75]))) / 4 / difference.step
    counts, deviation = variables.count(
        Offset(difference.sources, difference, reach), 7, "set times against others"
    )
    both = float(counts[:6].sum())
    if both < 15 * deviation:
        return _Test(anchor, difference, np.inf, False, False, False)
    stray = max(_STRAY * both, 3.5 * deviation)
    return _Test(
        anchor,
        difference,
        distance=float(np.average([3, 2, 0, 1, 2, 3], weights=np.maximum(counts[:6] - deviation, 1e-9))),
        is_near=bool(counts[1:5].sum() > _NEAR * both and counts[6] < max(3 * deviation, _ALONE * both)),
        is_floor=bool(counts[:2].sum() < stray),
        is_ceiling=bool(counts[3:6].sum() < stray < _SURE * both),
    )
