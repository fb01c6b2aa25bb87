"""The plan for a comparison of groups.

Privacy. The compiled rows each have one owner (`figures`). They reach this plan as opaque handles, whose aggregates are
bounded for each unit and leave only through the meter. The groups, the caps and the noise are chosen from public facts
and earlier noisy outputs alone.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.accounting import laplace_is_better
from dither._internal.core.bounding import Grouped
from dither._internal.core.mechanisms import Meter, StepBudget
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Outcome, Plan, Progress
from dither._internal.files import Table
from dither._internal.kinds.compare import inference
from dither._internal.kinds.compare.answer import answer_of
from dither._internal.kinds.compare.figures import Figures
from dither._internal.kinds.compare.groups import Crowd, Groups, crowd_of, find_groups, size_groups
from dither._internal.kinds.compare.label_notes import Wording
from dither._internal.kinds.compare.listing import Listing
from dither._internal.kinds.compare.means import (
    CORRELATION_SHARE,
    Means,
    measure_correlations,
    measure_means,
    measure_ratios,
)

_PRESENT = 5  # deviations of its noise that a count must pass, to show a group that need not be there


@dataclass(frozen=True, kw_only=True)
class ComparePlan(Plan):
    kind = "compare"

    figures: Figures
    listed: Listing  # the groups that are measured whether or not they are found
    selects: bool  # whether more are looked for in the data
    control: Table | None
    wording: Wording

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        figures = self.figures
        progress("Finding each unit's figure", 0)
        grouped = data.grouped(figures.rows, [figures.key], int(self.selects), figures.asks)
        if self.selects:
            groups = find_groups(grouped, meter, figures.one_group, self.listed)
        else:
            groups = size_groups(grouped, figures.value.ask, meter, self.listed)
        if not len(groups.keys):
            return Outcome({"result": answer_of(groups.keys, groups.sizes)}, notes=self.wording.no_figures())

        progress("Measuring the groups", 0.5)
        series = grouped.series(figures.value.ask, groups.keys)
        crowd = crowd_of(series, groups, meter, figures.one_group)
        if not laplace_is_better(meter.left, 1, crowd.most_groups):
            meter.concentrate()
        budget = StepBudget(meter, meter.share(1 - CORRELATION_SHARE if crowd.most_groups > 1 else 1))
        if measured := self._measure(grouped, groups, crowd, budget):
            return self._compared(groups, crowd, *measured, meter)
        units = meter.add_noise(series.counts().bounded(1, 1), meter.left.amount, "count each group").values
        shown = np.flatnonzero(groups.expected)
        answer = answer_of(groups.keys.take(shown), units[shown])
        return Outcome({"result": answer}, notes=self.wording.no_figures())

    def _measure(
        self, grouped: Grouped, groups: Groups, crowd: Crowd, budget: StepBudget
    ) -> tuple[Means, Means | None] | None:
        """The means, or the ratios and the means of their denominators."""
        value, per = self.figures.value, self.figures.per
        series = grouped.series(value.ask, groups.keys)
        if per:
            denominators = grouped.series(per.ask, groups.keys)
            return measure_ratios(series, denominators, (value.span, per.span), crowd, budget)
        means = measure_means(series, value.span, crowd, budget)
        return None if means is None else (means, None)

    def _compared(
        self, groups: Groups, crowd: Crowd, means: Means, denominators: Means | None, meter: Meter
    ) -> Outcome:
        is_shown = groups.expected | (means.units > max(_PRESENT * means.units_deviation, 0.5))
        means = replace(means, is_usable=means.is_usable & is_shown)
        control, is_compared, differences = (
            self._control(groups, means.is_usable),
            means.is_usable.copy(),
            None,
        )
        if control is not None:
            correlations = np.zeros(len(groups.keys))
            if crowd.most_groups > 1:
                correlations = measure_correlations(means, control, crowd, meter, meter.left.amount)
            differences = inference.differences(means, control, correlations)
            is_compared[control] = False
        estimates = inference.group_means(means)
        if not denominators:
            span = self.figures.value.span
            estimates = replace(
                estimates, low=estimates.low.clip(span.low), high=estimates.high.clip(max=span.high)
            )
        answer = answer_of(groups.keys, means.units, estimates, means.is_usable, differences, is_compared)
        answer = replace(answer, with_intervals=answer.with_intervals.take(np.flatnonzero(is_shown)))
        return Outcome(
            {"result": answer},
            self.wording.accuracy(means, estimates, differences, is_compared),
            self.wording.notes(groups.keys, is_shown, control, crowd, means, denominators),
        )

    def _control(self, groups: Groups, is_usable: NDArray[np.bool_]) -> int | None:
        """The one that was named, or else the first that has a mean. No other ever stands in for a named one."""
        if self.control is None:
            return int(np.argmax(is_usable)) if is_usable.any() else None
        place = groups.keys.rows().index(self.control.rows()[0])
        return place if is_usable[place] else None
