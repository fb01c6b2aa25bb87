"""A query's expected margins and groups at each cost, and the least cost for a margin.

Privacy. The figures follow from declarations, released profiles and trials on a released synthetic copy. No function
here is given a private table.
"""

import math
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from dither._internal.advice.trials import Trial
from dither._internal.core.release import Answer, Outcome
from dither._internal.kinds.query.expected_groups import ExpectedGroups, expected_groups
from dither._internal.kinds.query.plan import QueryPlan
from dither._internal.kinds.query.preview import DERIVED, column_title
from dither._internal.remote.forecasts import (
    Basis,
    Expected,
    ExpectedAccuracy,
    ExpectedColumn,
    ExpectedRows,
    LeastCost,
)
from dither._internal.server.wording import for_analyst
from dither._internal.spec import NUMERIC, rough, show

Priced = Callable[[Fraction], QueryPlan]

_STEPS = [Fraction(step) for step in ("1", "1.5", "2", "3", "5", "7")]
_DECADES = 4  # below the dearest cost, at most
_ANCHORS = (3, 6)  # the fewest and most costs at which a copy is tried; those between are interpolated
_REPEATS = 3  # at each, if there is time
_SECONDS = 4  # of processor time, that a forecast aims to spend on trials
_NOISY = 0.5  # a margin of this share of its figure says little
_SOURCES: dict[Basis, str] = {
    "profile": "From the steward's declarations and profile. A synthetic copy from the steward would tell more.",
    "declared": "From the steward's declarations. A profile or a synthetic copy from the steward would tell more.",
    "nothing": "Nothing public says how accurate this will be. Ask the steward for a synthetic copy or a profile.",
}
_RARE_GROUPS = "A copy has fewer rare groups than the real data, so the real answer may show more."
_LARGE_UNITS = (
    "Nothing released shows the very largest units. If a few are far larger than the rest, real margins will be "
    "several times wider, or open."
)
_TOO_FEW = "There are too few units for this cost, so its interval will be very wide or open."
_MORE = "Use coarser groups, list the ones that you want with WHERE column IN (...), or spend more."


def ladder(least: Fraction, most: Fraction) -> list[Fraction]:
    """Round costs from the least to the most, with both of those."""
    most = Fraction(show(most, down=True, digits=3))
    least = min(max(least, most / 10**_DECADES), most)
    powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
    between = (step * Fraction(10) ** power for power in powers for step in _STEPS)
    return sorted({least, most, *(cost for cost in between if least < cost < most)})


@dataclass(frozen=True)
class _Seen:
    """In trials at one cost. Margins are by table and column, and are infinite where intervals are open."""

    margins: Mapping[tuple[str, str], float]
    relative: Mapping[tuple[str, str], float]
    rows: Mapping[str, float]

    @classmethod
    def of(cls, plan: QueryPlan, outcomes: Sequence[Outcome]) -> "_Seen":
        margins, relative, rows = {}, {}, {}
        for statement in plan.statements:
            name, answers = statement.name, [outcome.answers[statement.name] for outcome in outcomes]
            rows[name] = float(np.median([len(answer.with_intervals) for answer in answers]))
            planned = [column.name for column in statement.columns]
            for column in statement.columns:
                if column.has_interval and not column.is_list and column.parts[0].type in NUMERIC:
                    typical = np.median([_typical(each, column.name, planned) for each in answers], axis=0)
                    margins[name, column.name], relative[name, column.name] = map(float, typical)
        return cls(margins, relative, rows)

    def towards(self, dearer: "_Seen", share: float) -> "_Seen":
        """Margins fall as a power of the cost, so they are interpolated in logarithms."""

        def mixed(ours: float, theirs: float) -> float:
            return float(ours ** (1 - share) * theirs**share) if ours and theirs else max(ours, theirs)

        return _Seen(
            {key: mixed(value, dearer.margins[key]) for key, value in self.margins.items()},
            {key: mixed(value, dearer.relative[key]) for key, value in self.relative.items()},
            {
                key: math.floor(mixed(value + 1, dearer.rows[key] + 1) + 0.25) - 1
                for key, value in self.rows.items()
            },
        )


def _typical(answer: Answer, column: str, planned: Sequence[str]) -> tuple[float, float]:
    """The median margin of its figures, and the median share of a figure that its margin is.

    A PIVOT spreads a planned column over several that are named by the data, so those are taken together.
    """
    titles = [column] if column in answer.estimated else [t for t in answer.estimated if t not in planned]
    table = answer.with_intervals
    titles = [title for title in titles if table.select([title]).types[0] in NUMERIC]
    if not (titles and len(table)):
        return math.inf, math.inf
    figure, low, high = (
        np.concatenate([np.ma.filled(table[title + end].astype(float), np.nan) for title in titles])
        for end in ("", "_low", "_high")
    )
    with np.errstate(all="ignore"):
        margins = (high - low) / 2
        both = np.nan_to_num([margins, margins / np.abs(figure)], nan=np.inf, posinf=np.inf)
    margin, relative = np.median(both, axis=1)
    return margin, relative


class Forecaster:
    """With a `trial`, it runs the query at a few of the `costs`, with seeded noise. A slow one is run less often."""

    def __init__(self, priced: Priced, costs: Sequence[Fraction], trial: Trial | None = None) -> None:
        self._priced, self._costs = cache(priced), costs
        self._anchors: list[Fraction] = []
        self._seen: list[_Seen] = []
        if trial:
            self._try(trial)

    def _try(self, trial: Trial) -> None:
        run = cache(lambda cost, seed: trial(self._priced(cost), seed))
        start = time.process_time()
        run(self._costs[-1], 0)
        runs = int(_SECONDS / max(time.process_time() - start, 1e-3))
        count = min(int(np.clip(runs, *_ANCHORS)), len(self._costs))
        seeds = range(_REPEATS if runs >= _REPEATS * count else 1)
        self._anchors = [self._costs[round(place)] for place in np.linspace(0, len(self._costs) - 1, count)]
        self._seen = [
            _Seen.of(self._priced(cost), [run(cost, seed) for seed in seeds]) for cost in self._anchors
        ]

    def forecast(self, margin: float | None, copy: int | None) -> ExpectedAccuracy:
        points, plan = [self.at(cost) for cost in self._costs], self._priced(self._costs[-1])
        basis, notes = self._basis(plan, points), []
        if basis == "copy" and plan.thresholds:
            notes.append(_RARE_GROUPS)
        if basis in ("copy", "profile") and _depends_on_sizes(plan):
            notes.append(_LARGE_UNITS)
        return ExpectedAccuracy(
            currency=plan.cost.currency,
            basis=basis,
            source=_SOURCES.get(basis, f"From trials on the synthetic copy in release {copy}."),
            points=points,
            least=None if margin is None else self._least(margin, points),
            notes=notes,
        )

    def _basis(self, plan: QueryPlan, points: Sequence[Expected]) -> Basis:
        if self._seen:
            return "copy"
        if any(section.profiles for section in plan.sections):
            return "profile"
        last = points[-1]
        figures = [*(each.margin for each in last.columns), *(each.expected for each in last.groups)]
        return "declared" if any(figure is not None for figure in figures) else "nothing"

    def at(self, cost: Fraction) -> Expected:
        plan, seen = self._priced(cost), self._seen_at(cost)
        several, accuracy = len(plan.statements) > 1, {entry.column: entry for entry in plan.accuracy}
        columns, groups, warnings = list[ExpectedColumn](), list[ExpectedRows](), list[str]()
        units = max(plan.units.values(), default=0)
        is_noise = not seen and 0 < units < plan.units_needed
        for statement in plan.statements:
            name, own = statement.name, list[str]()
            is_empty = seen is not None and not seen.rows[name]
            for column in (column.name for column in statement.columns if column.has_interval):
                if seen and (name, column) in seen.margins:
                    columns.append(_tried(name, column, seen))
                    if seen.relative[name, column] > _NOISY and not is_empty:
                        own.append(column)
                else:
                    entry = accuracy[column_title(statement, column, several)]
                    margin, text = entry.margin and rough(entry.margin, 3), for_analyst(entry.description)
                    if is_noise and _depends_on_sizes(plan):  # the search for their sizes would fail
                        margin, text = None, _TOO_FEW
                    columns.append(
                        ExpectedColumn(table=name, name=column, margin=margin, relative=None, text=text)
                    )
            said = [f"Typical figures of {', '.join(own)} will say little at this cost."] if own else []
            if public := expected_groups(plan, statement):
                expected = ExpectedGroups(public.threshold, round(seen.rows[name])) if seen else public
                groups.append(_rows(name, expected))
                said[:0] = _emptiness(expected)
            warnings += [f"{name}: {text}" if several else text for text in said]
        if is_noise:
            warnings.append(
                f"With about {rough(units):,.0f} units, the answer will be mostly noise at this cost."
            )
        return Expected(cost=show(cost, digits=17), columns=columns, groups=groups, warnings=warnings)

    def _seen_at(self, cost: Fraction) -> _Seen | None:
        if not self._seen:
            return None
        above = bisect_left(self._anchors, cost)
        if self._anchors[above] == cost:
            return self._seen[above]
        low, high = self._anchors[above - 1 : above + 1]
        return self._seen[above - 1].towards(self._seen[above], math.log(cost / low) / math.log(high / low))

    def _least(self, margin: float, points: Sequence[Expected]) -> LeastCost:
        """The least cost, to two digits, at which every aggregate that is shown as it is has that margin."""
        plan = self._priced(self._costs[-1])
        derived = [entry.description == DERIVED for entry in plan.accuracy]

        def margins(point: Expected) -> dict[str, float]:
            columns = zip(point.columns, derived, strict=True)
            return {
                each.name if len(plan.names) == 1 else f"{each.table}.{each.name}": (
                    math.inf if each.margin is None else each.margin
                )
                for each, is_derived in columns
                if not is_derived or (all(derived) and self._seen)
            }

        def reaches(point: Expected) -> bool:
            return max(margins(point).values(), default=math.inf) <= margin

        currency, wanted = plan.cost.currency, f"±{margin:,.12g}"
        first = next((i for i, point in enumerate(points) if reaches(point)), None)
        if first is None:
            name, best = max(margins(points[-1]).items(), key=lambda item: item[1], default=("it", math.inf))
            text = f"No margin is known for {name}, so no cost can be offered for {wanted}."
            if best < math.inf:
                text = f"Even {currency} {points[-1].cost} gives {name} a margin of about ±{best:,.12g}."
            return LeastCost(margin=margin, cost=None, text=text)
        low, high = self._costs[max(first - 1, 0)], self._costs[first]
        while low < (middle := Fraction(show((low + high) / 2, down=True, digits=2))):
            low, high = (low, middle) if reaches(self.at(middle)) else (middle, high)
        cost = show(high, digits=17)
        return LeastCost(
            margin=margin, cost=cost, text=f"The least that should reach {wanted} is {currency} {cost}."
        )


def _depends_on_sizes(plan: QueryPlan) -> bool:
    """Whether a count or a sum has no public limit on what one unit adds."""
    return any(
        kind in ("count", "sum", "centred")
        and not (section.adds_one_row(argument) and (kind == "count" or argument.bounds))
        for section in plan.sections
        for kind, argument in section.needs
    )


def _tried(table: str, column: str, seen: _Seen) -> ExpectedColumn:
    margin, relative = (
        rough(value, 2) if math.isfinite(value) else None
        for value in (seen.margins[table, column], seen.relative[table, column])
    )
    if margin is None:
        text = "Most intervals will have an open end." if seen.rows[table] else "No figure is expected."
    else:
        share = "" if relative is None else f", {rough(100 * relative):,.12g}% of a typical figure"
        text = f"Within about ±{margin:,.12g} (95%){share}."
    return ExpectedColumn(table=table, name=column, margin=margin, relative=relative, text=text)


def _rows(table: str, groups: ExpectedGroups) -> ExpectedRows:
    number, threshold = groups.number, None
    if number is None:
        text = "Nothing public says how many groups will appear."
    elif not number:
        text = "No group is expected."
    else:
        about = "At most about" if groups.is_ceiling else "About"
        text = f"{about} {number:,} {'group' if number == 1 else 'groups'} should appear."
    if groups.threshold:
        threshold, most = (max(rough(each), 1) for each in groups.threshold)
        text += f" Groups with fewer than about {threshold:,.0f} units will be held back"
        text += f", and one with up to {most:,.0f} may be." if most > threshold else "."
    is_guess = groups.is_ceiling and number
    return ExpectedRows(table=table, expected=None if is_guess else number, threshold=threshold, text=text)


def _emptiness(groups: ExpectedGroups) -> list[str]:
    if groups.number == 0:
        return [f"This is likely to come back with no rows, and would still be charged. {_MORE}"]
    if groups.may_be_empty and groups.threshold:
        return [
            f"Unless a group has about {max(rough(groups.threshold.least), 1):,.0f} units or more, this will come back "
            f"with no rows, and would still be charged. {_MORE}"
        ]
    return []
