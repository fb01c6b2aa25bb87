"""Finding the groups, their rough sizes, and how many of them one unit is in.

Privacy. Keys that are not public pass the meter's threshold. The other two measurements are histograms in which a unit
has a weight of 1 in all.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Ask, Grouped, Series, key_shares
from dither._internal.core.mechanisms import Meter
from dither._internal.files import Table
from dither._internal.kinds.compare.listing import MAX_GROUPS, Listing
from dither._internal.kinds.compare.trusted.unit_figures import groups_per_unit

SELECTION_SHARE = 0.2
SIZES_SHARE = 0.04
OVERLAP_SHARE = 0.06
_MOST_KEYS = 6  # that one unit supports, where groups must be found
_RARE = 0.01  # the share of units that may be in more groups than are allowed for
_GROUP_COUNTS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, MAX_GROUPS])


@dataclass(frozen=True)
class Groups:
    keys: Table  # in order, with the missing value last
    expected: NDArray[np.bool_]  # those that get a row however few units they have
    sizes: Floats  # roughly, with each unit shared between its groups; 0 where noise hides them


@dataclass(frozen=True)
class Crowd:
    """What is roughly known of the units, before their figures are looked at."""

    units: float
    typical_group: float
    most_groups: int = 1  # a unit that is in more has the weight of so many


def key_cap(one_group: bool) -> int:
    return 1 if one_group else _MOST_KEYS


def selection_cost(meter: Meter, one_group: bool) -> tuple[Fraction, Fraction]:
    """Where units are in many groups, Gaussian noise may be better later, and half of delta is kept for it."""
    keeps_half = not one_group and meter.left.currency == "epsilon"
    return meter.share(SELECTION_SHARE), meter.left.delta / (2 if keeps_half else 1)


def selection_threshold(meter: Meter, one_group: bool) -> float:
    """The units that a group needs for an even chance of being found."""
    (amount, delta), shares = selection_cost(meter, one_group), key_shares(key_cap(one_group), meter.norm)
    return meter.threshold(shares, meter.calibrate(shares[0], amount), delta) / shares[0]


def find_groups(grouped: Grouped, meter: Meter, one_group: bool, listed: Listing) -> Groups:
    """The keys that pass the threshold, with any that are `listed` anyway."""
    candidates = grouped.candidates(None, key_cap(one_group), meter.norm)
    found, noisy = meter.select_keys(
        candidates, *selection_cost(meter, one_group), "choose which groups to show"
    )
    largest = np.argsort(-noisy.values, kind="stable")[:MAX_GROUPS]
    keys = listed.keys.above(found.take(largest))
    expected = np.arange(len(keys)) < listed.expected
    expected[len(listed.keys) :] = True
    return _in_order(keys, expected, np.concatenate([np.zeros(len(listed.keys)), noisy.values[largest]]))


def size_groups(grouped: Grouped, ask: Ask, meter: Meter, listed: Listing) -> Groups:
    shared = grouped.series(ask, listed.keys).counts().bounded(1, 1)
    noisy = meter.add_noise(shared, meter.share(SIZES_SHARE), "see how large the groups are")
    sizes = np.where(noisy.values > noisy.margin(0.1 / len(listed.keys)), noisy.values, 0)
    return _in_order(listed.keys, np.arange(len(listed.keys)) < listed.expected, sizes)


def _in_order(keys: Table, expected: NDArray[np.bool_], sizes: Floats) -> Groups:
    """Each key once."""
    places: dict[object, list[int]] = {}
    for place, (key,) in enumerate(keys.rows()):
        places.setdefault(key, []).append(place)
    ordered = [places[key] for key in sorted(places, key=lambda key: (key is None, key))]
    return Groups(
        keys.take(np.array([same[0] for same in ordered], np.intp)),
        np.array([expected[same].any() for same in ordered], np.bool_),
        np.array([sizes[same].max() for same in ordered]),
    )


def crowd_of(series: Series, groups: Groups, meter: Meter, one_group: bool) -> Crowd:
    seen = np.sort(groups.sizes[groups.sizes > 0])
    units, typical = max(seen.sum(), 1), seen[(seen.size - 1) // 2] if seen.size else 1
    if one_group or series.size < 2:
        return Crowd(units, typical)
    possible = max(int(groups.expected.sum()), seen.size, 2)
    edges = np.append(_GROUP_COUNTS[possible > _GROUP_COUNTS], possible)
    noisy = meter.add_noise(
        groups_per_unit(series, edges), meter.share(OVERLAP_SHARE), "see how units spread over groups"
    )
    at_least = np.cumsum(noisy.values[::-1])[::-1]
    noise = noisy.deviation[0] * np.sqrt(np.arange(edges.size, 0, -1))
    is_clear = (at_least > 3 * noise) | (noisy.values > noisy.margin(0.01 / edges.size))
    last = int(np.flatnonzero(is_clear & (at_least > _RARE * units)).max(initial=0))
    usual = np.average(edges[: last + 1], weights=np.maximum(noisy.values[: last + 1], 1e-9))
    return Crowd(units, typical * usual, int(edges[last]))
