"""Selecting group keys from an unknown domain.

Privacy. Each round is the meter's thresholded noise on weights of length at most 1 for each unit. Keys found in
one round are public, so the next may leave them out and let each unit put its whole weight on the others.
The last round may also list dates or whole numbers in advance (`sequences`). The list follows from keys already found,
and which of it to show follows from that round's noisy weights.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Grouped, key_shares
from dither._internal.core.mechanisms import Meter, Noisy, StepBudget
from dither._internal.files import Table
from dither._internal.kinds.query import sequences
from dither._internal.kinds.query.sections import Section

PURPOSE = "choose which groups to show"


@dataclass(frozen=True)
class Selection:
    keys: Table
    weights: Floats  # roughly, how many units each key has
    threshold: float | None  # of the last round, in units; None if only a profile's keys were used
    coverage: Noisy  # units' weights outside these keys and inside, where each splits 1 between its rows
    counts: Noisy | None = None  # the weights, where they are counts of rows
    faint: sequences.Faint | None = None  # if some keys are shown below the threshold, as part of a sequence


def key_cap(section: Section) -> int:
    """How many keys one unit can support. The threshold grows only with the logarithm of this."""
    return 1 if section.rows.single else 100 if section.wide else 6


def round_shares(section: Section) -> list[float]:
    """Each round's share of what the earlier rounds left.

    A cheap first round finds the common keys. Often that is all of them, and the rest of the step budget is saved.
    """
    if section.keys_give_count:
        return [1]
    rounds = [0.08, 0.25] if section.wide else [0.1]
    return [*rounds[bool(section.profiled_keys) :], 1]


def _coverage_share(section: Section) -> float:
    """Of the step budget, for each estimate of what is held back. Totals and shares over groups depend on it."""
    return 0.12 if section.is_read_across else 0.04


def last_round_share(section: Section) -> float:
    """The least share of the step budget that the last round gets, which sets the threshold."""
    return (1 - 2 * _coverage_share(section)) * math.prod(1 - share for share in round_shares(section)[:-1])


class Threshold(NamedTuple):
    """The units that a key needs. It can be the higher figure if units spread widely, or the last round is skipped."""

    least: float
    most: float


def expected_threshold(meter: Meter, section: Section, budget_share: float, delta: Fraction) -> Threshold:
    """`budget_share` is the part of the meter's budget that goes to finding this section's keys."""

    def of_round(measured: Section, is_last: bool) -> float:
        share, (*earlier, _) = last_round_share(measured), round_shares(measured)
        if earlier and not is_last:
            share *= earlier[-1] / (1 - earlier[-1])
        return threshold_in_units(meter, meter.share(budget_share * share), delta, key_cap(measured))

    widest = replace(section, spread=section.widest_spread)
    return Threshold(of_round(section, True), max(of_round(section, False), of_round(widest, False)))


def threshold_in_units(meter: Meter, amount: Fraction, delta: Fraction, cap: int) -> float:
    shares = key_shares(cap, meter.norm)
    return meter.threshold(shares, meter.calibrate(shares[0], amount), delta) / shares[0]


def select_keys(grouped: Grouped, section: Section, step_budget: StepBudget, delta: Fraction) -> Selection:
    meter, cap = step_budget.meter, key_cap(section)
    keys, weights = section.profiled_keys or (None, np.zeros(0))
    each = _coverage_share(section)
    check, last_check = step_budget.take(each), step_budget.take(each / (1 - each))
    threshold, noisy, faint = None, None, None
    shares = round_shares(section) if delta else []
    for share in shares:
        if share < 1 and keys is not None and not len(keys) and sequences.may_follow(section):
            continue  # keys that are all faint are better found in the last round, as a sequence
        if keys is not None and share == 1:
            best = threshold_in_units(meter, step_budget.left, delta, cap)
            coverage = meter.add_noise(grouped.coverage(keys), check, "estimate what is held back")
            if coverage.values[0] < best:  # too little is left for even one more key to pass
                return Selection(keys, weights, threshold, coverage)
        elif share == 1:
            step_budget.left += check
        amount, slack = step_budget.take(share), delta * Fraction(share)
        delta -= slack
        window = sequences.window(section, keys) if share == 1 else None
        candidates = grouped.candidates(keys, cap, meter.norm, window.keys if window else None)
        found, noisy = meter.select_keys(candidates, amount, slack, PURPOSE)
        threshold = threshold_in_units(meter, amount, slack, cap)
        sizes = noisy.values
        if window:
            found, noisy, sizes, faint = sequences.sift(window, keys, weights, found, noisy, threshold)
            threshold = faint.threshold
        keys = found if keys is None else keys.above(found)
        weights = np.concatenate([weights, sizes])
    assert keys is not None
    coverage = meter.add_noise(grouped.coverage(keys), last_check, "estimate what is held back")
    return Selection(keys, weights, threshold, coverage, noisy if section.keys_give_count else None, faint)
