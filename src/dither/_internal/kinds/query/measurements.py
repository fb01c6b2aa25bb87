"""Taking one section's measurements, each once, and building its aggregates from them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import GRID, Ask, Grouped, Series, Vectors
from dither._internal.core.mechanisms import Noisy, Schedule, StepBudget
from dither._internal.files import Table
from dither._internal.kinds.query import estimates, left_out, regression
from dither._internal.kinds.query.aggregates import ALL_ROWS, Aggregate, Argument, Need, pair_of
from dither._internal.kinds.query.centres import Centre, choose_centre
from dither._internal.kinds.query.distinct import measure_distinct
from dither._internal.kinds.query.estimates import Estimate
from dither._internal.kinds.query.keys import Selection, select_keys
from dither._internal.kinds.query.pairs import Pairs, Variable
from dither._internal.kinds.query.quantiles import measure_quantiles
from dither._internal.kinds.query.scales import HEAVY_SQUARES, Amounts, Crowd, Location, locate
from dither._internal.kinds.query.sections import MAX_GROUPS, SHORTLIST, Section, crossed
from dither._internal.kinds.query.sums import measure_sum
from dither._internal.kinds.query.trusted.split_sums import split_sums
from dither._internal.postprocess.totals import Totals

_ORDER = ("count", "units", "distinct", "sum", "centred", "squares", "products", "residuals", "quantiles")
_MISSING = 0.03  # the weight of a look for missing values
_RARE = 0.001  # missing values are ignored only if fewer than this share of units can have any


@dataclass(frozen=True)
class Measured:
    keys: Table | None
    estimates: dict[Aggregate, Estimate]
    selection: Selection | None
    held_back: dict[Aggregate, Estimate]  # over all the groups that were not selected


def measure_section(
    section: Section, grouped: Grouped, schedule: Schedule, delta: Fraction, units: float | None
) -> Measured:
    selection, keys, sizes, held_back = None, section.public_keys, np.ones(1), {}
    if section.private:
        selection = select_keys(grouped, section, schedule.step_budget(section.keys_weight), delta)
        keys, sizes = selection.keys, selection.weights
        if section.public_keys:
            largest = np.sort(np.argsort(-sizes, kind="stable")[: MAX_GROUPS // len(section.public_keys)])
            keys = crossed(keys.take(largest), section.public_keys)
        held_back = left_out.held_back(section, grouped, selection, schedule)
    if keys is not None and not len(keys):
        schedule.drop(section.total_weight - section.keys_weight)
        return Measured(keys, dict.fromkeys(section.aggregates, Estimate.unknown(0)), selection, held_back)
    evidence = []
    if section.public_keys and keys:
        sizes = np.ones(len(keys))
        if section.popularity_weight:
            presence = grouped.series(None, keys).counts().presence().bounded(1, schedule.meter.norm)
            amount = schedule.step_budget(section.popularity_weight).take()
            noisy = schedule.meter.add_noise(presence, amount, "estimate group sizes")
            sizes = np.maximum(noisy.values, 2 * noisy.deviation + 1)
            evidence.append(Totals.of(noisy))
    elif keys is None and units:
        sizes = np.array([units])
    smooth = bool(selection and selection.faint and selection.faint.count and not section.public_keys)
    measurer = Measurer(section, grouped, keys, Crowd(sizes, section.spread, units, smooth=smooth))
    if section.shortlist:
        measurer.shorten(*section.shortlist, schedule.step_budget(SHORTLIST))
        evidence = []
    if selection and selection.counts:
        measurer.adopt_counts(selection.counts, selection)
    needs = in_order(filter(section.weight, section.needs))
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
    keys, found = measurer.keys, {aggregate: measurer.estimate(aggregate) for aggregate in section.aggregates}
    if keys and section.catch_alls:
        kept = left_out.shown_groups(
            keys, section.catch_alls, [*evidence, *filter(None, measurer.totals.values())]
        )
        keys, found = keys.take(kept), {aggregate: each.take(kept) for aggregate, each in found.items()}
    return Measured(keys, found, selection, held_back)


def in_order(needs: Iterable[Need]) -> list[Need]:
    """Each after those that it builds on."""
    return sorted(needs, key=lambda need: _ORDER.index(need[0]))


class Measurer:
    def __init__(self, section: Section, grouped: Grouped, keys: Table | None, crowd: Crowd) -> None:
        self._section, self._grouped, self.keys, self._crowd = section, grouped, keys, crowd
        self.totals: dict[Need, Totals | None] = {}  # None where too few units showed their size
        self.centres: dict[Argument, Centre] = {}
        self._ready: dict[Aggregate, Estimate] = {}
        self._imputed: set[Argument] = set()
        self._pairs: dict[Argument, Pairs] = {}

    def _series(self, ask: Ask | None) -> Series:
        return self._grouped.series(ask, self.keys)

    def _vectors(self, kind: str, argument: Argument) -> Vectors:
        if kind == "sum":
            return self._series(argument.averaged).sums()
        counts = self._series(argument.counted).counts()
        return counts.presence() if kind == "units" else counts

    def _amounts(self, kind: str, argument: Argument, norm: int) -> Amounts:
        if kind == "units":
            return Amounts(whole=True, most=self._crowd.sizes.size ** (1 / norm))
        return self._section.amounts(kind, argument)

    def shorten(self, ranked: Aggregate, length: int, step_budget: StepBudget) -> None:
        """Keep the groups that lead on a rough measurement. With fewer groups, units are shorter."""
        if self.keys is None or len(self.keys) <= 2 * length:
            return
        kind, argument = ranked.function, ranked.argument
        amounts = self._amounts(kind, argument, step_budget.meter.norm)
        rough = measure_sum(
            self._vectors(kind, argument), self._crowd, step_budget, amounts, "shortlist the top groups"
        )
        leaders = np.sort(np.argsort(-(rough.values if rough else self._crowd.sizes), kind="stable")[:length])
        self.keys, self._crowd = (
            self.keys.take(leaders),
            replace(self._crowd, sizes=self._crowd.sizes[leaders]),
        )

    def adopt_counts(self, counts: Noisy, selection: Selection) -> None:
        self.totals["count", ALL_ROWS] = Totals.of(counts)
        if selection.faint:
            bars, least = selection.faint.bars, np.where(selection.faint.listed, 0.0, 1.0)
            self._ready[Aggregate("count")] = estimates.thresholded(counts, bars, least)
        else:
            self._ready[Aggregate("count")] = estimates.thresholded(counts, selection.threshold or 0)

    def measure(self, need: Need, step_budget: StepBudget) -> None:
        (kind, argument), meter = need, step_budget.meter
        self._crowd = replace(self._crowd, rows=None)
        if kind not in ("count", "units", "distinct") and (count := self._count(argument)):
            rows = np.maximum(count.values, count.deviation + 1e-9)
            sizes = rows if self._section.adds_one_row(argument) else self._crowd.sizes
            self._crowd = replace(self._crowd, rows=rows, sizes=sizes)
        match kind:
            case "distinct":
                series = self._series(argument.numbered)
                self.totals[need] = measure_distinct(
                    series, self._section.rows.single, self._crowd, step_budget
                )
            case "centred":
                self.totals[need] = self._centred(argument, step_budget)
            case "squares":
                self.totals[need] = self._squares(argument, step_budget)
            case "products":
                self.totals[need] = self._products(argument, step_budget)
            case "residuals":
                pairs = self._pairs.get(argument)
                self.totals[need] = pairs.measure_residuals(self._crowd, step_budget) if pairs else None
            case "quantiles":
                self._quantiles(argument, step_budget)
            case _ if self._section.searches(need):
                amounts, purpose = (
                    self._amounts(kind, argument, meter.norm),
                    "sums" if kind == "sum" else "counts",
                )
                vectors = self._vectors(kind, argument)
                self.totals[need] = measure_sum(
                    vectors, self._crowd, step_budget, amounts, f"measure {purpose}"
                )
            case _:
                noisy = self._unclipped(kind, argument, step_budget)
                self.totals[need] = Totals.of(noisy)
                self._ready[Aggregate(kind, argument)] = estimates.measured(noisy)

    def _unclipped(self, kind: str, argument: Argument, step_budget: StepBudget) -> Noisy:
        """Where public facts settle what one unit may add."""
        vectors, meter = self._vectors(kind, argument), step_budget.meter
        if argument.threshold:
            return meter.add_noise(
                split_sums(vectors, argument.threshold), step_budget.take(), "measure split sums"
            )
        if kind == "sum":
            most = self._amounts(kind, argument, meter.norm).most
            return meter.add_noise(
                vectors.bounded(most, meter.norm, GRID), step_budget.take(), "measure sums"
            )
        return meter.add_noise(vectors.bounded(1, meter.norm, 1), step_budget.take(), "measure counts")

    def shares_row_count(self, argument: Argument, step_budget: StepBudget) -> bool:
        """Whether a mean can divide by COUNT(*), because next to no unit has a missing value.

        As many as the look could overlook must also be lost in the noise, once they are spread over the groups.
        """
        section, ask, meter = self._section, argument.counted, step_budget.meter
        if (
            ("count", ALL_ROWS) not in section.needs
            or not ask
            or argument.weight
            or Aggregate("count", argument) in section.aggregates
        ):
            return False
        margin, groups = 3 * meter.multiplier(step_budget.left), self._crowd.sizes.size
        units = self._crowd.units or self._crowd.sizes.sum()
        if 2 * margin > _RARE * units or margin > groups * meter.multiplier(meter.share(0.5)):
            return False
        gaps = meter.add_noise(self._grouped.incomplete(ask), step_budget.take(), "look for missing values")
        if gaps.values[0] < margin:
            self._imputed.add(argument)
        return argument in self._imputed

    def _centred(self, argument: Argument, step_budget: StepBudget) -> Totals | None:
        series, meter, purpose = self._series(argument.averaged), step_budget.meter, "measure means"
        units = self._crowd.units or self._crowd.sizes.sum()
        centre = self.centres[argument] = choose_centre(series, self._section, argument, units, step_budget)
        if centre.fills_bounds:
            bounded = series.sums(centre.value).bounded(centre.reach, meter.norm)
            return Totals.of(meter.add_noise(bounded, step_budget.take(), purpose))
        return measure_sum(series.sums(centre.value), self._crowd, step_budget, centre.amounts, purpose)

    def _scale(self, argument: Argument) -> float:
        """Roughly, how far values lie from their mean. If most are equal, only the mean shows where the rest are."""
        centre = self.centres[argument]
        offsets = np.nan_to_num(self._mean(argument).values - centre.value)
        return max(centre.reach, float(np.abs(offsets).mean()))

    def _squares(self, argument: Argument, step_budget: StepBudget) -> Totals | None:
        """Squares are taken in units of the values' own spread, which keeps them among the magnitudes searched."""
        means: Floats = np.nan_to_num(self._mean(argument).values)
        scale, amounts = self._scale(argument), Amounts(heavy=HEAVY_SQUARES)
        if self._section.adds_one_row(argument) and argument.bounds:
            farthest = np.maximum(means - argument.bounds[0], argument.bounds[1] - means).max()
            amounts = Amounts(most=(farthest / scale) ** 2 or 1, heavy=HEAVY_SQUARES)
        squares = self._series(argument.listed).squares(means, scale)
        found = measure_sum(squares, self._crowd, step_budget, amounts, "measure variances")
        return found and found.scaled(scale**2)

    def _products(self, pair: Argument, step_budget: StepBudget) -> Totals | None:
        assert pair.partner
        y, x = (
            Variable(
                self._mean(each), self._scale(each), each.bounds if self._section.adds_one_row(each) else None
            )
            for each in (replace(pair, partner=None), pair.partner)
        )
        if np.isnan(y.mean.values + x.mean.values).all():
            return None
        pairs = Pairs(self._series(pair.paired), y, x)
        if self.totals.get(("squares", pair.partner)):
            pairs = pairs.about_rough_line(step_budget)
        self._pairs[pair] = pairs
        return pairs.measure_products(self._crowd, step_budget)

    def _quantiles(self, argument: Argument, step_budget: StepBudget) -> None:
        wanted = [
            a
            for a in self._section.aggregates
            if a.argument == argument and a.function.startswith("quantile")
        ]
        series, crowd = self._series(argument.listed), self._crowd
        where = locate(series, step_budget)
        if where is None and not argument.bounds:
            self._ready |= dict.fromkeys(wanted, Estimate.unknown(crowd.sizes.size))
            return
        if where is None:
            where = Location(np.array(argument.bounds), np.array([0.0, 1.0]), 0)
        elif self.keys is None:
            crowd = Crowd(np.array([where.counts.sum()]), 1, float(where.counts.sum()))
        fractions = sorted({aggregate.fraction for aggregate in wanted})
        results = measure_quantiles(
            series,
            crowd,
            self._section.adds_one_row(argument),
            where,
            fractions,
            argument.integer,
            step_budget,
        )
        self._ready |= {aggregate: results[aggregate.fraction] for aggregate in wanted}

    def _count(self, argument: Argument) -> Totals | None:
        return self.totals.get(
            ("count", ALL_ROWS if argument.presence in self._imputed else argument.presence)
        )

    def _mean(self, argument: Argument) -> Estimate:
        centred, count = self.totals["centred", argument], self._count(argument)
        if not (centred and count):
            return Estimate.unknown(self._crowd.sizes.size)
        return estimates.mean(centred, count, self.centres[argument].value, argument.bounds)

    def estimate(self, aggregate: Aggregate) -> Estimate:
        argument = aggregate.argument
        estimate = (
            self._ready.get(aggregate) or self._built(aggregate) or Estimate.unknown(self._crowd.sizes.size)
        )
        if argument.presence in self._imputed:
            estimate = replace(
                estimate, note="Missing values are too rare to show, and count as typical ones."
            )
        if aggregate.function.startswith(("avg", "var", "stddev")) and not argument.bounds:
            estimate = estimate.without_guesses()
        return estimate.within(*aggregate.possible)

    def _built(self, aggregate: Aggregate) -> Estimate | None:
        function, argument = aggregate.function, aggregate.argument
        if aggregate.other:
            return self._of_pairs(aggregate)
        if function == "avg":
            return self._mean(argument)
        for (kind, measured), totals in self.totals.items():
            if (kind, measured) == (function, argument):
                return estimates.total(totals) if totals else None
        count, other = (
            self._count(argument),
            self.totals["centred" if function == "sum" else "squares", argument],
        )
        if not (count and other):
            return None
        if function == "sum":
            return estimates.total(other, count.scaled(self.centres[argument].value))
        variance = estimates.variance(other, count, self._mean(argument), aggregate.is_of_sample)
        return variance.through(_signed_root) if function.startswith("stddev") else variance

    def _of_pairs(self, aggregate: Aggregate) -> Estimate | None:
        y, x = pair_of(aggregate, self._section.aggregates)
        pair = replace(y, partner=x)
        count, products = self._count(y), self.totals["products", pair]
        if not (count and products):
            return None
        squares, residuals = self.totals.get(("squares", x)), self.totals.get(("residuals", pair))
        moments = regression.Moments(
            count, self._mean(y), self._mean(x), self._pairs[pair].slope, products, squares, residuals
        )
        return regression.estimate(aggregate.function, moments, aggregate.is_of_sample)


def _signed_root(values: Floats) -> Floats:
    return np.copysign(np.sqrt(np.abs(values)), values)
