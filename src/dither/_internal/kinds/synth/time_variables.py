"""Columns that are times: those spelled as text or digits, durations, and patterns by weekday and hour.

Privacy. Every look at the data is a noisy marginal of a formula, or a step of `binning`. Which are taken follows from
names, declarations and earlier noisy outputs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.binning.codes import existing_values
from dither._internal.binning.leaves import Leaves
from dither._internal.core.bounding import Records
from dither._internal.core.bounding.formulas import (
    DAY,
    SPELLINGS,
    Difference,
    Formula,
    IsClock,
    Nearness,
    Reads,
    TimeSpelling,
)
from dither._internal.kinds.synth.identifiers import words
from dither._internal.kinds.synth.recodings import Cycles, DayOfMonth, DigitsDate, Duration, TimeText
from dither._internal.kinds.synth.variables import NEARLY_ALL, Variables, has_values
from dither._internal.spec import ColumnSpec
from dither._internal.spec.columns import TEMPORAL

_CYCLE = 0.6  # what a weekday or an hour costs, where a declared column costs 1
_SOME = 0.1  # of a column's values
_ROUGH_NOISE = 1 / 40
_STARTS = 3  # how many earlier times are tried as the start of a duration
_WEEKDAY = ColumnSpec(type="integer", values=tuple(range(7)), category=True)
_HOUR = ColumnSpec(type="integer", values=tuple(range(24)))
_DIGITS: tuple[Literal[6, 8, 12, 14], ...] = (6, 8, 12, 14)


def find_time_text(found: Variables, name: str) -> bool:
    """Text that spells times of day becomes such a time, unless nearly all of its values were found."""
    leaves, formula = found.leaves[name], TimeSpelling((name,))
    if (
        leaves.column.type != "text"
        or leaves.column.listed
        or leaves.mass[-2] <= _SOME * leaves.mass[:-1].sum()
    ):
        return False
    spellings = formula.read(leaves.cells.listed)
    if spellings.size and np.mean(spellings > 0) < NEARLY_ALL:
        return False
    purpose, classes = "see which text is times of day", 1 + int(np.prod(SPELLINGS))
    values = leaves.mass[:-1].sum()
    (failed,), _ = found.count(formula, 1, purpose, _ROUGH_NOISE * values / found.discovery.rows)
    if failed > values / 2:
        return False
    counts, deviation = found.count(formula, classes, purpose)
    spelled = counts[1:].reshape(SPELLINGS)
    half, seconds = np.unravel_index(spelled.sum(axis=2).argmax(), SPELLINGS[:2])
    _, bare, padded = usual = spelled[half, seconds]
    if usual.sum() < 8 * deviation or counts[0] > max(3.5 * deviation, 0.02 * usual.sum()):
        return False
    recoding = TimeText(
        column=name,
        declared=leaves.column,
        half=int(half),
        seconds=bool(seconds),
        padded=bool(bare < max(padded, 3.5 * deviation)),
    )
    found.recode(recoding)
    found.leaves[name] = found.discovery.further().leaves(found.records, name, recoding.variable)
    found.settings.pop(name, None)
    found.few.discard(name)
    return True


def find_digits(found: Variables, name: str) -> None:
    """Whole numbers that spell dates, such as 20250131, or times of day, such as 1745."""
    leaves = found.leaves[name]
    if leaves.column.type != "integer" or not found.is_quantity(name) or name in found.settings:
        return
    low, middle, high = leaves.quantiles([0.1, 0.5, 0.9])
    for digits in _DIGITS:
        recoding = DigitsDate(column=name, declared=leaves.column, digits=digits)
        formula, years = recoding.formulas[0][1], np.array([low, high]) / 10 ** (digits - 4)
        if years[0] > 1600 and years[1] < 2600 and _nearly_always(found, Reads((name,), formula)):
            found.recode(recoding)
            found.leaves[name] = found.discovery.further().leaves(found.records, name, recoding.variable)
            return
    for length, hour in ((4, 100), (6, 10_000)):
        could_be = low >= 0 and middle > 3 * hour and high < 27 * hour and high - low > hour
        if could_be and _nearly_always(found, IsClock((name,), length)):
            found.settings[name] = {"clock": length}
            found.leaves[name] = _within_hours(leaves, hour)


def _nearly_always(found: Variables, formula: Formula) -> bool:
    (failed, passed), deviation = found.count(formula, 2, "see which numbers are dates or times")
    return bool(passed > 8 * deviation and failed < max(min(3.5 * deviation, 0.25 * passed), 0.01 * passed))


def find_durations(found: Variables, orders: Sequence[tuple[str, str]]) -> None:
    """A time that stays near an earlier one, or the second column of an order, becomes a difference."""
    own, starts = dict(found.leaves), dict[str, str]()
    usable = [name for name in own if found.is_quantity(name) and name not in found.settings]
    times = [name for name in usable if own[name].column.type in TEMPORAL]
    trials = [(end, [start]) for start, end in orders if start in usable and end in usable]
    trials += [(end, times[:i][-_STARTS:]) for i, end in enumerate(times)]
    tried, records, made = set[tuple[str, str]](), found.records, dict[str, Duration]()
    for end, candidates in trials:
        distances = {}
        for start in candidates:
            unfit = end in starts or end in _ancestry(start, starts) or (start, end) in tried
            if not unfit and (start in found.fixed or end not in found.fixed):
                tried.add((start, end))
                distances[start] = _distance(found, _difference(start, end, own), own[end])
        if distances and min(distances.values()) < np.inf:
            starts[end] = min(distances, key=distances.__getitem__)
            made[end] = as_duration(found, records, _difference(starts[end], end, own), own[end])
    # An end is made into a difference only after it has served as the start of others.
    for end in sorted(made, key=lambda name: -len(_ancestry(name, starts))):
        found.recode(made[end])


def _distance(found: Variables, difference: Difference, end: Leaves) -> float:
    """A score that is lower the nearer two columns keep, and infinite if they are not near."""
    reach = float(np.ptp(end.quantiles([0.25, 0.75]))) / 4 / difference.step
    counts, deviation = found.count(Nearness(difference.sources, difference, reach), 5, "look for durations")
    near, far, alone = counts[:3].sum(), counts[3], counts[4]
    if near < max(3 * far, 8 * deviation) or alone > max(3 * deviation, 0.01 * near):
        return np.inf
    return float(counts[:4] @ np.arange(4) / (near + max(far, 0)))


def as_duration(found: Variables, records: Records, difference: Difference, own: Leaves) -> Duration:
    start, end = difference.sources
    whole = own.whole or difference.step != 1
    variable = ColumnSpec(type="integer" if whole else "number")
    leaves = found.leaves[end] = found.discovery.further().leaves(
        records.derived(end, difference), end, variable
    )
    found.few.discard(end)
    found.codes.discard(end)
    if start not in found.fixed:
        found.fixed.discard(end)
    low, usual, high = leaves.quantiles([0.1, 0.5, 0.9]) if has_values(leaves) else (0, 0, 0)
    first, last = own.quantiles([0, 1])
    slack = max(abs(low), abs(high)) * difference.step
    return Duration(
        column=end,
        declared=own.column,
        start=start,
        lengths=difference.lengths,
        step=difference.step,
        span=(first - slack, last + slack),
        usual=np.ceil(usual) if whole else usual,
    )


def find_day_of_month(found: Variables, name: str) -> None:
    """Whole numbers that are named as a day, a month and perhaps a year, and have the ranges of those."""
    if "day" not in words(name):
        return

    def part(word: str, least: int, most: int) -> str | None:
        wanted = [word if each == "day" else each for each in words(name)]
        for other, leaves in found.leaves.items():
            if words(other) == wanted and leaves.column.type == "integer" and has_values(leaves):
                low, high = leaves.quantiles([0.01, 0.99])
                return other if low >= least - 1 and high <= most else None
        return None

    month, year, days = part("month", 1, 13), part("year", 1800, 2200), found.leaves[name]
    if not month or not part("day", 1, 35) or any(found.leaves[each].unlinked for each in (name, month)):
        return
    all_days = days.quantiles([0.95])[0] > 24 and not _spikes(days, 0.1).size
    weekly = year and all_days and (name not in found.fixed or {month, year} <= found.fixed)
    weekday = found.new_name(name, "weekday") if weekly else None
    found.recode(DayOfMonth(column=name, declared=days.column, month=month, year=year, weekday=weekday))
    if weekday:
        _cycle(found, weekday, _WEEKDAY, name)


def find_cycles(found: Variables, name: str) -> None:
    """The weekday and the hour become variables, where a time's bins are too wide to show them."""
    leaves = found.leaves[name]
    if leaves.column.type not in TEMPORAL or not found.is_quantity(name) or name in found.settings:
        return
    day = DAY if leaves.column.type == "timestamp" else 1
    first, early, late, last = leaves.quantiles([0, 0.05, 0.95, 1])
    widths, mass = np.diff(leaves.cells.edges), leaves.mass[:-2]

    def hides(period: float) -> bool:
        return bool(leaves.step < period * 7 and mass[widths > period].sum() > 0.3 * mass.sum())

    weekly = late - early > 14 * day and hides(day)
    hourly = day > 1 and late - early > 2 * day and leaves.step < DAY and hides(DAY / 24)
    if not (weekly or hourly) or existing_values(leaves, False).size:
        return
    weekday = found.new_name(name, "weekday") if weekly else None
    hour = found.new_name(name, "hour") if hourly else None
    spikes = _spikes(leaves, 0.05).tolist()
    found.recode(
        Cycles(
            column=name,
            declared=leaves.column,
            weekday=weekday,
            hour=hour,
            span=(first + 1, last),
            spikes=spikes,
        )
    )
    for variable, column in ((weekday, _WEEKDAY), (hour, _HOUR)):
        if variable:
            _cycle(found, variable, column, name)


def _cycle(found: Variables, name: str, column: ColumnSpec, source: str) -> None:
    """A weekday or hour that is far rarer than the others, and within the noise of none, does not occur."""
    leaves = found.discovery.further().scaled(_CYCLE).leaves(found.records, name, column)
    mass = leaves.mass.copy()
    mass[:-2] *= mass[:-2] > np.minimum(3 * np.sqrt(leaves.variance[:-2]), mass[:-2].max() / 4)
    found.leaves[name] = replace(leaves, mass=mass)
    if source in found.fixed:
        found.fixed.add(name)


def _spikes(leaves: Leaves, share: float) -> Floats:
    """The whole numbers that each have more than this share of the rows."""
    cells, mass = leaves.cells, leaves.mass[:-2]
    single = np.append(np.ones(cells.listed.size, np.bool_), np.diff(cells.edges) <= 1)
    return np.asarray(np.append(cells.listed, cells.edges[1:])[single & (mass > share * mass.sum())])


def _within_hours(leaves: Leaves, hour: int) -> Leaves:
    """Rows that were spread over minutes past 59 go back to the real minutes of the nearest hour."""
    edges, mass = leaves.cells.edges, leaves.mass.copy()
    hours, rest = np.divmod(edges + 1, hour)
    real = np.diff(hours * 0.6 * hour + np.minimum(rest, 0.6 * hour)) / np.diff(edges)
    nearest = np.unique(((edges[1:] + edges[:-1]) / 2 + 0.2 * hour) // hour, return_inverse=True)[1]
    kept = mass[:-2] * real
    mass[:-2] = (
        kept * (np.bincount(nearest, mass[:-2]) / np.maximum(np.bincount(nearest, kept), 1e-9))[nearest]
    )
    return replace(leaves, mass=mass)


def _ancestry(name: str, starts: Mapping[str, str]) -> list[str]:
    return [name, *_ancestry(starts[name], starts)] if name in starts else [name]


def _difference(start: str, end: str, leaves: Mapping[str, Leaves]) -> Difference:
    """Counted in the coarsest step that both columns have, such as an hour or a cent."""
    first, second = (DAY if leaves[name].column.type == "date" else 1 for name in (start, end))
    steps = [leaves[end].step, leaves[start].step * first / second if first == second else leaves[end].step]
    return Difference((start, end), (first, second), min(steps) or 1)
