"""A label's guarantee as odds: of 100 guesses between two equally likely answers, how many can be right.

Every figure is worked out from the label's guarantees, so a label that was stored without one gets it too.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from dither._internal.core.accounting.groups import delta_growth
from dither._internal.core.release import Guarantee, Label


class Grade(NamedTuple):
    """A word on Dither's own scale, with the most right guesses and the largest delta that it admits."""

    word: str
    right: int
    delta: float


GRADES = (Grade("strong", 75, 1e-5), Grade("moderate", 90, 1e-4), Grade("weak", 99, 1e-2))
VERY_WEAK = "very weak"


@dataclass(frozen=True)
class Odds:
    """The most right guesses in 100, on average, at one question."""

    total: int  # from all releases, over all periods
    grade: str
    parts: tuple[tuple[str, int], ...] = ()  # from less than that, or more, each under its title


NO_PROMISE = Odds(100, VERY_WEAK)


def is_seeded(label: Label) -> bool:
    return not (label.private and label.risk.holds)


def whole_total(label: Label) -> Guarantee:
    """What one person has lost to all releases, whatever the unit's period."""
    return label.horizon.total if label.horizon else label.total


def record_delta(label: Label) -> float:
    """The total's delta for a changed record, which is a removal and an addition.

    A collection's neighbours already differ in a record. A rho with no delta of its own covers both steps as four
    times that rho, which converts at the same second delta.
    """
    total = whole_total(label)
    if label.collection or not total.loss.delta:
        return total.delta
    return min(1.0, total.delta * delta_growth(total.epsilon, 2))


def has_exact_totals(label: Label) -> bool:
    """Whether Dither itself published totals without noise, which leaves the label no figure for a record."""
    return bool(label.invariants) and label.risk.best_guess == 1 and label.risk.record_guess is None


def trusts_a_crowd(label: Label) -> bool:
    """Whether a collection's figures are better than each client's own noise would give."""
    facts = label.collection
    return facts is not None and (label.guarantee, label.total) != (facts.local_report, facts.local_total)


def presence_odds(label: Label) -> Odds:
    return NO_PROMISE if label.collection else _odds(label, twice=False)


def record_odds(label: Label) -> Odds:
    """A changed record is a removal and an addition, except in a collection, whose neighbours differ in a record."""
    return _odds(label, twice=not label.collection)


def _odds(label: Label, twice: bool) -> Odds:
    if is_seeded(label) or has_exact_totals(label):
        return NO_PROMISE

    def right(guarantee: Guarantee) -> int:
        attack = guarantee.attack.on_record if twice else guarantee.attack
        # Rounded up. The first rounding keeps an error in the last bit from turning 75 into 76.
        return math.ceil(round(100 * attack.best_guess, 9))

    total = whole_total(label)
    count, chance = right(total), record_delta(label) if twice else total.delta
    grade = next((word for word, most, delta in GRADES if count <= most and chance <= delta), VERY_WEAK)
    return Odds(count, grade, tuple((title, right(part)) for title, part in _parts(label)))


def _parts(label: Label) -> list[tuple[str, Guarantee]]:
    if facts := label.collection:
        parts = [("From one report", label.guarantee)] if facts.reports > 1 else []
        return parts + (
            [("If the go-between or the crowd cheats", facts.local_total)] if trusts_a_crowd(label) else []
        )
    if not (horizon := label.horizon):
        return [("This release alone", label.guarantee), ("At the publisher's limit", label.budget)]
    period = (label.unit.period or "period").removeprefix("1 ")
    found = [
        ("This release alone", horizon.release),
        (f"About a single {period}", label.total),
        ("At the lifetime limit", horizon.cap),
    ]
    return [(title, part) for title, part in found if part]
