"""Columns that never repeat within a unit, such as the year of a panel: finding one, and keeping it so.

Privacy. The only look at the data is `Records.repeating`, with noise, in which each unit has one vote. Which columns
are tested follows from noisy counts. The rest is post-processing.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from dither._internal.arrays import Indices, run_starts
from dither._internal.binning.discovery import Discovery
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.binning.units import Units
from dither._internal.core.bounding import Records
from dither._internal.files import Column
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.kinds.synth.draft import Draft

_MOST_TESTS, _DEAREST_TEST = 4, 0.2  # the latter where a declared column costs 1
_LEAST_CHANCE = 0.03  # the share of units that chance must give a repeat, for a rule to matter
_MOST_OTHER = 0.03  # the share of rows whose value may be too rare to show
_CROWDED = 1.3  # rows of one value for each unit, past which noise cannot explain them
_SHARP, _BLUNT = 1 / 80, 1 / 10  # the noise in a test, as a share of the units that chance gives a repeat
_STRAY = 0.02  # the share of those that may really have one
_SWAPS, _COPIES = 50, 40  # rounds
_NEAREST, _FURTHEST = 2, 50  # how far a row goes to swap, in units


def find_once(
    records: Records, leaves: Mapping[str, Leaves], units: Units, discovery: Discovery
) -> str | None:
    """Of these columns, the one with the fewest values that nearly no unit repeats."""
    chances = {name: _repeats_by_chance(each, units) for name, each in leaves.items()}
    for name in sorted(chances, key=lambda name: -chances[name])[:_MOST_TESTS]:
        further, expected = discovery.further(), chances[name]
        if expected < _LEAST_CHANCE * sum(units.counts):
            break
        enough = (further.meter.multiplier(further.unit) / (_SHARP * expected)) ** further.meter.norm
        amount = further.amount(float(np.clip(enough, 0.002, _DEAREST_TEST)))
        if further.meter.multiplier(amount) > _BLUNT * expected:
            break
        noisy = further.meter.add_noise(records.repeating(name), amount, "see which columns never repeat")
        if noisy.values[0] < _STRAY * expected + 2.5 * deviation_of(noisy):
            return name
    return None


def _repeats_by_chance(leaves: Leaves, units: Units) -> float:
    """The units that would repeat a value if rows were drawn separately, or 0 if some plainly must."""
    usable = leaves.column.type in ("integer", "date") or is_categorical(leaves.column)
    if not usable or leaves.unlinked or not leaves.mass[:-2].any():
        return 0
    if leaves.mass[-2] > _MOST_OTHER * leaves.mass.sum():  # the copy writes all of those alike
        return 0
    shares = leaves.mass[:-2] / leaves.mass.sum()
    widths = np.diff(leaves.cells.edges) / (leaves.step or 1)
    each = shares / np.append(np.ones(leaves.cells.listed.size), np.maximum(widths, 1))
    if each.max() * units.rows.sum() > _CROWDED * sum(units.counts):
        return 0
    pairs = units.sizes * (units.sizes - 1) / 2
    return float(units.counts @ -np.expm1(-(shares @ each) * pairs))


def key_of(columns: Sequence[Column]) -> Indices:
    """Rows that agree on all these columns get one number. A row with a missing value gets -1, and repeats nothing."""
    key = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        values, codes = np.unique(column.data, return_inverse=True)
        key = np.unique(key * values.size + codes, return_inverse=True)[1]
    return np.where(np.any([np.ma.getmaskarray(column) for column in columns], axis=0), -1, key)


def _earlier(unit: Indices, key: Indices) -> Indices:
    """For each row, how many before it have its unit and its key."""
    pairs = unit.astype(np.int64) * (key.max() + 2) + key + 1
    order = np.argsort(pairs, kind="stable")
    starts = np.arange(order.size)[run_starts(pairs[order])]
    counts = np.empty(order.size, np.intp)
    counts[order] = np.arange(order.size) - np.repeat(starts, np.diff(starts, append=order.size))
    return np.where(key < 0, 0, counts)


def traded(order: Indices, unit: Indices, key: Indices, generator: np.random.Generator) -> Indices:
    """`order` puts rows into units, and like units are neighbours. A row that repeats a key trades places nearby.

    Whole rows move, so each column keeps its shape and its links with the rest of its row. One that finds no trade
    gives way to a copy of a row that fits.
    """
    order, sizes, base = order.copy(), np.bincount(unit), int(key.max()) + 2
    reaches = [*np.geomspace(_NEAREST, _FURTHEST, _SWAPS), *np.geomspace(_NEAREST, _FURTHEST, _COPIES)]
    for turn, reach in enumerate(reaches):
        own = key[order]
        repeats = _earlier(unit, own) > 0
        if not (rows := np.flatnonzero(repeats)).size:
            break
        distance = generator.uniform(-reach, reach, rows.size)
        if turn % 2 and turn < _SWAPS:  # with another row that must move
            others = rows[np.clip(np.arange(rows.size) + distance.astype(np.intp), 0, rows.size - 1)]
        else:
            others = np.clip(rows + (distance * sizes[unit[rows]]).astype(np.intp), 0, order.size - 1)
        held = (unit * base + own)[own >= 0]
        helps = ~np.isin(unit[rows] * base + own[others], held)
        if turn >= _SWAPS:
            order[rows[helps]] = order[others[helps]]
            continue
        helps &= repeats[others] | ~np.isin(unit[others] * base + own[rows], held)
        pairs = np.array([rows[helps], others[helps]])
        pairs = pairs[:, (np.bincount(pairs.ravel(), minlength=order.size)[pairs] == 1).all(axis=0)]
        order[pairs] = order[pairs[::-1]]
    return order


def split_at_repeats(draft: Draft, groups: Sequence[Sequence[str]], generator: np.random.Generator) -> Draft:
    """No unit repeats any of these groups of columns. A row that still does is split off into a further unit."""
    if draft.unit is None or not groups:
        return draft
    unit, made = draft.unit, draft.columns
    for group in groups:
        key = key_of([made[name] for name in group])
        unit = np.unique(_earlier(unit, key) * (unit.max() + 1) + unit, return_inverse=True)[1]
    unit = generator.permutation(unit.max() + 1)[unit]
    return Draft(made, unit).take(np.argsort(unit, kind="stable"))
