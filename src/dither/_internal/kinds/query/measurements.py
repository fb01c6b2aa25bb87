"""Taking one section's measurements, each once, and building its aggregates from them."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dither._internal.core.bounding import GRID, Ask, Grouped, Series, Vectors
from dither._internal.core.mechanisms import Noisy, Schedule, StepBudget
from dither._internal.files import Table
from dither._internal.kinds.query import estimates
from dither._internal.kinds.query.aggregates import ALL_ROWS, Aggregate, Argument, Need
from dither._internal.kinds.query.clip_bounds import CLIP_SHARE, Clip, Crowd, Location, choose_clip, locate
from dither._internal.kinds.query.distinct import measure_distinct
from dither._internal.kinds.query.estimates import Estimate
from dither._internal.kinds.query.keys import Selection, select_keys
from dither._internal.kinds.query.quantiles import measure_quantiles
from dither._internal.kinds.query.sections import MAX_GROUPS, SHORTLIST, Section, crossed
from dither._internal.kinds.query.trusted.split_sums import split_sums

_ORDER = ("count", "units", "distinct", "sum", "centred", "squares", "quantiles")
_MISSING = 0.03  # the weight of a look for missing values
_RARE = 0.001  # missing values are ignored only if fewer than this share of units can have any


@dataclass(frozen=True)
class Measured:
    keys: Table | None
    estimates: dict[Aggregate, Estimate]
    selection: Selection | None


@dataclass(frozen=True)
class _Sum:
    noisy: Noisy
    clip: Clip
    centre: float = 0


def measure_section(
    section: Section, grouped: Grouped, schedule: Schedule, delta: Fraction, units: float | None
) -> Measured:
    selection, keys, sizes = None, section.public_keys, np.ones(1)
    if section.private:
        selection = select_keys(grouped, section, schedule.step_budget(section.keys_weight), delta)
        keys, sizes = selection.keys, selection.weights
        if section.public_keys:
            largest = np.sort(np.argsort(-sizes, kind="stable")[: MAX_GROUPS // len(section.public_keys)])
            keys = crossed(keys.take(largest), section.public_keys)
    if keys is not None and not len(keys):
        schedule.drop(section.total_weight - section.keys_weight)
        nothing = Estimate(np.zeros(0), lambda _: (np.zeros(0), np.zeros(0)))
        return Measured(keys, dict.fromkeys(section.aggregates, nothing), selection)
    if section.public_keys and keys:
        sizes = np.ones(len(keys))
        if section.popularity_weight:
            presence = grouped.series(None, keys).counts().presence().bounded(1, schedule.meter.norm)
            amount = schedule.step_budget(section.popularity_weight).take()
            noisy = schedule.meter.add_noise(presence, amount, "estimate group sizes")
            sizes = np.maximum(noisy.values, 2 * noisy.deviation + 1)
    elif keys is None and units:
        sizes = np.array([units])
    measurer = _Measurer(section, grouped, keys, Crowd(sizes, section.wide, units))
    if section.shortlist:
        measurer.shorten(*section.shortlist, schedule.step_budget(SHORTLIST))
    if selection and selection.counts:
        measurer.adopt_counts(selection.counts, selection.threshold or 0)
    needs = sorted(filter(section.weight, section.needs), key=lambda need: _ORDER.index(need[0]))
    weights = {need: section.weight(need) for need in needs}
    for kind, argument in needs:
        if kind == "count" and measurer.shares_row_count(
            argument, StepBudget(schedule.meter, schedule.peek(_MISSING))
        ):
            # COUNT(*) now does both jobs, so it takes over half of this weight.
            spare = weights.pop((kind, argument)) / 2
            schedule.drop(spare if ("count", ALL_ROWS) in weights else 2 * spare)
            if ("count", ALL_ROWS) in weights:
                weights["count", ALL_ROWS] += spare
    for need, weight in weights.items():
        measurer.measure(need, schedule.step_budget(weight))
    return Measured(measurer.keys, {a: measurer.estimate(a) for a in section.aggregates}, selection)


class _Measurer:
    def __init__(self, section: Section, grouped: Grouped, keys: Table | None, crowd: Crowd) -> None:
        self._section, self._grouped, self.keys, self._crowd = section, grouped, keys, crowd
        self._single = section.rows.single
        self._sums: dict[Need, _Sum] = {}
        self._ready: dict[Aggregate, Estimate] = {}
        self._imputed: set[Argument] = set()

    def _series(self, ask: Ask | None) -> Series:
        return self._grouped.series(ask, self.keys)

    def _fixed(self, limit: float) -> Clip:
        return Clip(np.full(self._crowd.sizes.size, limit or 1.0))

    def _vectors(self, kind: str, argument: Argument) -> Vectors:
        if kind == "sum":
            return self._series(argument.averaged).sums()
        counts = self._series(argument.counted).counts()
        return counts.presence() if kind == "units" else counts

    def _sum(
        self,
        vectors: Vectors,
        step_budget: StepBudget,
        purpose: str,
        clip: Clip | None,
        bias_matters: float = 1,
        grid: int = GRID,
    ) -> _Sum:
        clip = clip or choose_clip(vectors, self._crowd, step_budget, bias_matters)
        return _Sum(
            step_budget.meter.add_noise(
                vectors.bounded(clip.limits, step_budget.meter.norm, grid), step_budget.take(), purpose
            ),
            clip,
        )

    def shorten(self, ranked: Aggregate, length: int, step_budget: StepBudget) -> None:
        """Keep the groups that lead on a rough measurement. With fewer groups, less is clipped."""
        if self.keys is None or len(self.keys) <= 2 * length:
            return
        rough = self._sum(
            self._vectors(ranked.function, ranked.argument), step_budget, "shortlist the top groups", None
        )
        leaders = np.sort(np.argsort(-rough.noisy.values, kind="stable")[:length])
        self.keys, self._crowd = (
            self.keys.take(leaders),
            replace(self._crowd, sizes=self._crowd.sizes[leaders]),
        )

    def adopt_counts(self, counts: Noisy, threshold: float) -> None:
        self._sums["count", ALL_ROWS] = _Sum(counts, self._fixed(1))
        self._ready[Aggregate("count")] = estimates.thresholded(counts, threshold).within(0, np.inf)

    def measure(self, need: Need, step_budget: StepBudget) -> None:
        kind, argument = need
        match kind:
            case "count" | "units":
                one_each = not self._section.searches(need)
                shown = self._section.needs[need] > 0.5
                self._sums[need] = self._sum(
                    self._vectors(kind, argument),
                    step_budget,
                    "measure counts",
                    self._fixed(1) if one_each else None,
                    1 if shown else 0.5,
                    1 if one_each else GRID,
                )
            case "distinct":
                series = self._series(argument.numbered)
                self._ready[Aggregate("distinct", argument)] = measure_distinct(
                    series, self._single, step_budget
                )
            case "sum" if argument.threshold:
                sums = split_sums(self._vectors(kind, argument), argument.threshold)
                noisy = step_budget.meter.add_noise(sums, step_budget.take(), "measure split sums")
                self._sums[need] = _Sum(noisy, self._fixed(argument.threshold))
            case "sum":
                bounds = self._row_bounds(argument, step_budget)
                clip = bounds and self._fixed(max(map(abs, bounds)))
                self._sums[need] = self._sum(self._vectors(kind, argument), step_budget, "measure sums", clip)
            case "centred":
                self._sums[need] = self._centred(argument, step_budget)
            case "squares":
                self._sums[need] = self._squares(argument, step_budget)
            case "quantiles":
                self._quantiles(argument, step_budget)

    def shares_row_count(self, argument: Argument, step_budget: StepBudget) -> bool:
        """Whether a mean can divide by COUNT(*), because next to no unit has a missing value."""
        section, ask = self._section, argument.counted
        if (
            ("count", ALL_ROWS) not in section.needs
            or not ask
            or Aggregate("count", argument) in section.aggregates
        ):
            return False
        margin = 3 * step_budget.meter.multiplier(step_budget.left)
        if 2 * margin > _RARE * (self._crowd.units or self._crowd.sizes.sum()):
            return False
        gaps = step_budget.meter.add_noise(
            self._grouped.incomplete(ask), step_budget.take(), "look for missing values"
        )
        if gaps.values[0] < margin:
            self._imputed.add(argument)
        return argument in self._imputed

    def _weighted(self, ask: Ask, argument: Argument, step_budget: StepBudget) -> Series:
        """The values, with each unit weighted as in their count, so that the two make a true ratio."""
        series = self._series(ask)
        return (
            series
            if self._single
            else series.capped(self._count(argument).clip.limits, step_budget.meter.norm)
        )

    def _row_bounds(self, argument: Argument, step_budget: StepBudget) -> tuple[float, float] | None:
        """Bounds on a unit's one value: declared, or from a profile that saw about as well as we would."""
        if not self._single or argument.bounds:
            return argument.bounds if self._single else None
        seen = self._section.profiled(argument)
        sharp = seen and seen.deviation <= 2 * step_budget.meter.multiplier(
            step_budget.left * Fraction(CLIP_SHARE)
        )
        return (seen.low, seen.high) if seen and sharp else None

    def _centred(self, argument: Argument, step_budget: StepBudget) -> _Sum:
        clip, seen = None, self._section.profiled(argument)
        if bounds := self._row_bounds(argument, step_budget):
            centre, clip = sum(bounds) / 2, self._fixed((bounds[1] - bounds[0]) / 2)
        elif seen:
            centre = seen.centre
        elif where := locate(self._series(argument.averaged).unit_means(), step_budget):
            centre = where.centre
        else:
            centre = sum(argument.bounds or (0,)) / 2
        sums = self._weighted(argument.averaged, argument, step_budget).sums(centre)
        return replace(self._sum(sums, step_budget, "measure means", clip, bias_matters=0.5), centre=centre)

    def _squares(self, argument: Argument, step_budget: StepBudget) -> _Sum:
        """Squares are taken in units of the mean's own limit, which keeps them among the magnitudes searched."""
        means, scale = self._mean(argument).values, float(self._sums["centred", argument].clip.limits.min())
        clip = None
        if self._single and argument.bounds:
            farthest = np.maximum(means - argument.bounds[0], argument.bounds[1] - means)
            clip = Clip(np.maximum(farthest / scale, 1) ** 2)
        squares = self._weighted(argument.listed, argument, step_budget).squares(means, scale)
        found = self._sum(squares, step_budget, "measure variances", clip)
        noisy = found.noisy
        return replace(
            found, noisy=replace(noisy, values=noisy.values * scale**2, step=noisy.step * scale**2)
        )

    def _quantiles(self, argument: Argument, step_budget: StepBudget) -> None:
        wanted = [
            a
            for a in self._section.aggregates
            if a.argument == argument and a.function.startswith("quantile")
        ]
        series, crowd = self._series(argument.listed), self._crowd
        where = locate(series, step_budget)
        found = where is not None
        if where is None:
            where = Location(np.array(argument.bounds or (0.0, 1.0)), np.array([0.0, 1.0]), 0)
        elif self.keys is None:
            crowd = Crowd(np.array([where.counts.sum()]), False, float(where.counts.sum()))
        fractions = sorted({aggregate.fraction for aggregate in wanted})
        results = measure_quantiles(
            series, crowd, self._single, where, fractions, argument.integer, step_budget
        )
        for aggregate in wanted:
            estimate = results[aggregate.fraction]
            self._ready[aggregate] = estimate if found or argument.bounds else estimate.unbounded()

    def _count(self, argument: Argument) -> _Sum:
        return self._sums["count", ALL_ROWS if argument.presence in self._imputed else argument.presence]

    def _mean(self, argument: Argument) -> Estimate:
        centred = self._sums["centred", argument]
        mean = estimates.ratio(centred.noisy, self._count(argument).noisy).through(
            lambda v: v + centred.centre
        )
        return mean.within(*argument.bounds) if argument.bounds else mean

    def estimate(self, aggregate: Aggregate) -> Estimate:
        function, argument = aggregate.function, aggregate.argument
        low, high = argument.bounds or (-np.inf, np.inf)
        if ready := self._ready.get(aggregate):
            return ready.within(0, np.inf) if aggregate.is_count else ready.within(low, high)
        if aggregate.is_count:
            parts = [self._sums["units" if function == "units" else "count", argument]]
            estimate = estimates.measured(parts[0].noisy).within(0, np.inf)
            return replace(estimate, clipped=parts[0].clip.removed)
        if ("sum", argument) in self._sums:
            parts = [self._sums["sum", argument]]
            estimate = estimates.measured(parts[0].noisy)
        else:
            parts = [self._count(argument), self._sums["centred", argument]]
            count, centred = parts
            if function == "sum":
                estimate = estimates.total(count.noisy, centred.noisy, centred.centre)
            elif function == "avg":
                estimate = self._mean(argument)
            else:
                parts[1] = self._sums["squares", argument]
                estimate = estimates.variance(
                    parts[1].noisy, count.noisy, self._mean(argument), "samp" in function
                )
                estimate = estimate.through(np.sqrt) if function.startswith("stddev") else estimate
        if function == "sum":
            estimate = estimate.within(0 if low >= 0 else -np.inf, 0 if high <= 0 else np.inf)
        if shares := [part.clip.removed for part in parts if part.clip.removed]:
            estimate = replace(
                estimate, clipped=estimates.Removed(*(1 - np.prod(1 - np.array(shares), axis=0)))
            )
        if argument.presence in self._imputed:
            estimate = replace(
                estimate, note="Missing values are too rare to show, and count as typical ones."
            )
        return estimate if parts[-1].clip.found else estimate.unbounded()
