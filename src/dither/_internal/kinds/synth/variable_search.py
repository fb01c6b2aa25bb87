"""From a table's columns to the variables of its model: what each column is, and which follow from others.

Privacy. Every look at the data is a noisy marginal of a column or a formula, a noisy count in `identifiers` or
`once_each`, or a step of `binning` or `time_variables`. Which are taken follows from names, declarations and earlier
noisy outputs.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dither._internal.binning.discovery import Discovery
from dither._internal.binning.leaves import Leaves
from dither._internal.binning.lost_values import search_again
from dither._internal.binning.units import Units
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.bounding.formulas import WhichOne
from dither._internal.core.release import Progress
from dither._internal.kinds.synth.arithmetic import ROUGH, find_arithmetic
from dither._internal.kinds.synth.dummies import dummy_groups
from dither._internal.kinds.synth.empty_cells import find_patterns
from dither._internal.kinds.synth.identifiers import Repeats, is_named_as_code, is_named_as_id
from dither._internal.kinds.synth.once_each import find_once
from dither._internal.kinds.synth.recodings import Dummy
from dither._internal.kinds.synth.time_variables import (
    find_cycles,
    find_day_of_month,
    find_digits,
    find_durations,
    find_time_text,
)
from dither._internal.kinds.synth.variables import DEAREST_TEST, NEARLY_ALL, Variables, has_values
from dither._internal.spec import ColumnSpec, Rule
from dither._internal.spec.columns import NUMERIC

_REPEATS = 0.04  # what it costs to tell identifiers, where a declared column costs 1
_MOST_FOR_STRUCTURE = 0.6  # of what is left once the columns are found
_KEY_SIGNAL = 60  # rows over noise that are enough to find the range of a key


def find_variables(
    records: Records,
    columns: Mapping[str, ColumnSpec],
    discovery: Discovery,
    units: Units | None,
    fixed: set[str],
    rules: Sequence[Rule],
    keys: Collection[str],
    progress: Progress,
    anchor: Callable[[Variables], None] | None = None,
) -> Variables:
    """`keys` are the columns that are declared to be unique. `anchor` ties times to those of other tables."""
    found = Variables(records, discovery, set(fixed))
    _columns(found, columns, units, keys, progress)
    with discovery.meter.limited(_MOST_FOR_STRUCTURE):
        ruled = {name for rule in rules for name in rule.columns}
        if units and not any(rule.unique and units.column in rule.unique for rule in rules):
            varying = {n: each for n, each in found.leaves.items() if n not in {*fixed, *found.settings}}
            found.once = find_once(records, varying, units, discovery)
        _dummies(found, ruled)
        _arithmetic(found, ruled)
        times = [name for name in columns if name not in keys and find_time_text(found, name)]
        for name in columns:
            find_digits(found, name)
        find_durations(found, [rule.order for rule in rules if rule.order])
        found.settings |= {name: {} for name in times}  # they have no date, so nothing more applies
        if anchor:
            anchor(found)
        for name in columns:
            find_day_of_month(found, name)
            find_cycles(found, name)
        by_row = {name: found.leaves[name] for name in columns if name not in found.fixed}
        found.empty = find_patterns(found.records, by_row, discovery.further())
    named = {
        n: each for n, each in found.leaves.items() if found.settings.get(n, {}).get("stand_ins", 0) <= 0.5
    }
    found.leaves |= search_again(found.records, named, discovery.meter, discovery.rows)
    _stand_ins(found)
    return found


def _columns(
    found: Variables,
    columns: Mapping[str, ColumnSpec],
    units: Units | None,
    keys: Collection[str],
    progress: Progress,
) -> None:
    """Find each column's leaves. Identifiers are told apart first, so that they cost little."""
    records, discovery = found.records, found.discovery
    repeats = found.repeats = {
        name: Repeats.measure(records, name, discovery.meter, discovery.amount(_REPEATS))
        for name, column in columns.items()
        if column.type in ("text", *NUMERIC) and not (column.listed or column.spanned or name in keys)
    }
    holders = {name: sum(units.counts) if units and name in found.fixed else None for name in columns}
    unique = {
        name
        for name, seen in repeats.items()
        if (seen.distinct_among(count) > 0.85 if (count := holders[name]) else seen.unique)
    }
    unique.update(keys)
    ids = {
        name: column
        for name, column in columns.items()
        if name in unique
        and not column.listed
        and (column.type == "text" or (column.type == "integer" and (name in keys or is_named_as_id(name))))
    }
    found.few = {name for name, seen in repeats.items() if seen.few}
    others = {name: column for name, column in columns.items() if name not in ids}
    found.codes = {
        name
        for name, column in others.items()
        if column.type == "integer" and is_named_as_code(name) and not (column.listed or column.category)
    }
    rows = float(units.rows.sum()) if units else discovery.rows
    searched = {name: _identifier(found, name, column, rows) for name, column in ids.items()}
    # These come last, as they share out what is spare.
    searched |= discovery.all_leaves(records, others, progress, found.few, found.codes)
    for name, column in columns.items():
        leaves = searched[name]
        if column.type == "text" and not column.listed:
            share = 1.0 if name in unique else repeats[name].distinct_among(holders[name] or leaves.mass[-2])
            if leaves.cells.listed.size:  # the rare values of a category often occur once too
                made_up = share > 0.85 and leaves.mass[-2] > 0.3 * leaves.mass[:-1].sum()
            else:
                made_up = share > 0.5 or is_named_as_id(name)
            if made_up:
                found.settings[name] = {"stand_ins": share or repeats[name].most_distinct}
        elif name in unique and has_values(leaves) and column.type != "boolean":
            dense = np.ptp(leaves.quantiles([0.1, 0.9])) < 1.5 * (holders[name] or rows)
            if name in ids or (dense and column.type == "integer"):
                leaves = replace(leaves, unlinked=True)
            if leaves.unlinked or name in keys:
                found.settings[name] = {"unique": True, "existing": []}
        found.leaves[name] = leaves


def _stand_ins(found: Variables) -> None:
    """Text that is still nearly all too rare to show, after every search, is of more use made up."""
    for name, seen in found.repeats.items():
        leaves = found.leaves[name]
        is_lost = leaves.mass[-2] > NEARLY_ALL * leaves.mass[:-1].sum()
        if leaves.column.type == "text" and is_lost and name not in found.settings:
            found.settings[name] = {"stand_ins": seen.distinct_among(leaves.mass[-2]) or seen.most_distinct}


def _identifier(found: Variables, name: str, column: ColumnSpec, rows: float) -> Leaves:
    """Text needs only its share of empty cells, and a number its rough range."""
    discovery = found.discovery
    if column.type == "text":
        leaves = discovery.presence(found.records, name, column)
        return leaves if leaves.mass[-2] else replace(leaves, mass=np.array([discovery.rows, 0]))
    noise = discovery.meter.multiplier(discovery.unit) * found.records.cap
    effort = float(np.clip((_KEY_SIGNAL * noise / discovery.rows) ** 2, 0.02, 1))
    quantity = column.model_copy(update={"category": False, "rollup": None})
    leaves = discovery.scaled(effort).leaves(found.records, name, quantity)
    if has_values(leaves):
        return leaves
    counted = Cells(np.zeros(0), np.array([0, np.ceil(rows)]))
    return Leaves(quantity, counted, np.array([discovery.rows, 0, 0]), np.full(3, noise**2))


def _arithmetic(found: Variables, ruled: Collection[str]) -> None:
    """A column that follows from others needs no links of its own. Those that a rule names are left alone."""
    numbers = {
        name: leaves
        for name, leaves in found.leaves.items()
        if leaves.column.type in NUMERIC and found.is_quantity(name) and name not in {*ruled, *found.settings}
    }
    found.worked = find_arithmetic(
        numbers,
        found.fixed,
        lambda formula, noise: found.count(formula, 3, "look for rules", noise),
        tests=int(DEAREST_TEST / found.test_cost(ROUGH)),
    )
    for each in found.worked:
        found.leaves[each.column] = replace(found.leaves[each.column], unlinked=each.operation != "remainder")


def _dummies(found: Variables, ruled: Collection[str]) -> None:
    """Columns of 0 and 1 that spell out one category are modelled as that category."""
    for shares in dummy_groups({name: each for name, each in found.leaves.items() if name not in ruled}):
        group, ones = list(shares), np.array(list(shares.values()))
        counts, deviation = found.count(WhichOne(tuple(group)), len(group) + 2, "look for rules")
        # The rows that would have several 1s if the columns were unrelated.
        alone = sum(one * np.prod(1 - np.delete(ones, i)) for i, one in enumerate(ones))
        by_chance = (1 - np.prod(1 - ones) - alone) * found.discovery.rows
        if by_chance < 5 * deviation or counts[-1] > 0.02 * by_chance + 2.5 * deviation:
            continue
        which, has_none = found.new_name(group[0], "which"), counts[-2] > 3 * deviation
        for name in group:
            found.recode(Dummy(column=name, declared=found.leaves[name].column, group=group, which=which))
            found.leaves[name] = replace(found.leaves[name], unlinked=True)
        variable = ColumnSpec(type="integer", values=tuple(range(len(group) + has_none)), category=True)
        leaves = found.discovery.further().leaves(found.records, which, variable)
        found.leaves[which] = replace(leaves, mass=np.append(leaves.mass[:-1], 0))
        if found.fixed.issuperset(group):
            found.fixed.add(which)
        else:
            found.fixed.difference_update(group)
