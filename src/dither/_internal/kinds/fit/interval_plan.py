"""The plan for a regression whose weights have standard errors and intervals.

Privacy. The complete rows reach this plan as an opaque handle in which each unit weighs one row. Levels and rough
scales come from `binning.discovery`. In the histogram of survey weights, each unit has one vote. The argument for the
rest is in `newton`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from dither._internal.binning import discovery
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.binning.units import count_rows
from dither._internal.binning.weights import weight_edges
from dither._internal.core.bounding import Records
from dither._internal.core.mechanisms import Meter
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Outcome, Plan, Progress
from dither._internal.kinds.fit.encoding import Category, Encoding, Number, Variable
from dither._internal.kinds.fit.inference import Coefficient, weights_answer
from dither._internal.kinds.fit.plan import ANSWER, MAX_CLASSES
from dither._internal.kinds.fit.saved import OTHER, Family
from dither._internal.kinds.fit.sparse_target import scaled_target
from dither._internal.kinds.fit.trusted.complete_rows import complete_records
from dither._internal.postprocess import magnitudes
from dither._internal.spec import ColumnSpec

MAX_WEIGHTS = 200
_FOR_CATEGORY, _FOR_NUMBER = 0.45, 0.16  # of what synthesis would spend on each; a rough scale is enough
_FOR_WEIGHTS = 0.02  # of the budget
_UNSEEN_WEIGHTS = 100  # how uneven survey weights are taken to be if noise hides them
_LEVEL, _CLASS = 30, 10  # the units that each needs, in deviations of the noise that the whole budget buys
_FEWEST = 20  # units in a level, however slight the noise
_NOTICED = 0.01
_NAMED = 6  # weights or columns in a note


@dataclass(frozen=True, kw_only=True)
class IntervalFitPlan(Plan):
    kind = "fit"

    table: str
    family: Family
    target: str
    columns: Mapping[str, ColumnSpec]  # the features, and last the target
    weight: tuple[str, ColumnSpec] | None

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        from dither._internal.kinds.fit.contrasts import Contrasts  # these three import SciPy
        from dither._internal.kinds.fit.newton import Newton
        from dither._internal.kinds.fit.trusted.design import Design

        records = complete_records(data, self.table, self.columns, self.weight[0] if self.weight else None)
        discovery.concentrate(meter, self.columns)
        units = max(float(count_rows(records, meter).values[0]), 1)
        mean_weight, unevenness = self._weights(records, meter)
        leaves = self._leaves(records, meter, units, progress)
        noise = meter.multiplier(meter.left.amount)
        of_target = leaves.pop(self.target)
        target, reach = self._target(of_target, _CLASS * noise), 0.0
        is_hidden = False
        if isinstance(target, Number):
            target, found = scaled_target(target, of_target, records, meter)
            reach, is_hidden = found or 0.0, found is None
        if isinstance(target, Category) and target.units.size < 2:
            note = (
                f"Under two values of {self.target} were common enough to show, so there is no model. Declare its "
                "values, or spend more."
            )
            return Outcome({ANSWER: weights_answer([], classes=True)}, notes=[note])
        encoding = Encoding.of(leaves, target, max(_LEVEL * noise, _FEWEST), MAX_WEIGHTS)
        design = Design.of(records, encoding, mean_weight)
        estimate = Newton(design, meter, units, unevenness, reach).fit(progress)
        if is_hidden:
            estimate = replace(
                estimate, failure=f"too few units have another {self.target} than the usual one"
            )
        model = Contrasts(encoding, estimate).model()
        assert model.inference
        coefficients = model.inference.coefficients
        notes = [
            *_missing_intervals(coefficients, estimate.failure),
            *self.notes,
            *_level_notes(encoding),
            *_left_out_notes(encoding, {**leaves, self.target: of_target}),
        ]
        answer = weights_answer(coefficients, classes=self.family != "linear")
        return Outcome({ANSWER: answer}, notes=notes, model=model.model_dump_json())

    def _leaves(self, records: Records, meter: Meter, units: float, progress: Progress) -> dict[str, Leaves]:
        found: dict[str, Leaves] = {}
        for categorical, share in ((True, _FOR_CATEGORY), (False, _FOR_NUMBER)):
            columns = {
                name: each for name, each in self.columns.items() if is_categorical(each) == categorical
            }
            if columns:
                usable = share * len(columns) / len(self.columns)
                found |= discovery.discover(records, columns, meter, units, usable, progress)
        return {name: found[name] for name in self.columns}

    def _target(self, leaves: Leaves, least: float) -> Variable:
        if self.family == "linear":
            return Number.of(self.target, leaves)
        second = np.sort(np.append(leaves.mass[:-2], [0, 0]))[-2]
        return Category.of(self.target, leaves, min(max(least, _FEWEST), second), MAX_CLASSES, pool=False)

    def _weights(self, records: Records, meter: Meter) -> tuple[float, float]:
        """The mean survey weight, and how many times that a heavy one is. Neither need be exact."""
        if not self.weight:
            return 1, 1
        edges = weight_edges(self.weight[1])
        histogram = records.weight_histogram(edges)
        counts = magnitudes.occupied(
            meter.add_noise(histogram, meter.share(_FOR_WEIGHTS), "see how heavy the weights are")
        )
        if not counts.any():
            return 1, _UNSEEN_WEIGHTS
        weights = magnitudes.quantiles(edges, counts, np.linspace(0.02, 0.98, 49))
        return float(weights.mean()), max(float(np.quantile(weights, 0.9) / weights.mean()), 1)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _missing_intervals(coefficients: list[Coefficient], failure: str) -> Iterator[str]:
    if failure:
        yield (
            f"No weight has an interval, as {failure}. The weights may be far off. Use fewer columns, declare bounds "
            "for those with extreme values, or spend more."
        )
    elif unknown := list(dict.fromkeys(each.term for each in coefficients if each.std_error is None)):
        yield (
            f"These weights have no interval, and may be far off: {_some(unknown)}. Noise hides a weight if too few "
            "units bear on it, or if other columns nearly determine its column."
        )


def _left_out_notes(encoding: Encoding, leaves: Mapping[str, Leaves]) -> Iterator[str]:
    for each in (*encoding.features, encoding.target):
        if isinstance(each, Category):
            lost = 1 - each.units.sum() / max(leaves[each.name].mass.sum(), 1)
            if lost > _NOTICED:
                yield f"About {lost:.0%} of the units are left out, as their {each.name} is too rare to have a level."


def _level_notes(encoding: Encoding) -> Iterator[str]:
    categories = [each for each in encoding.features if isinstance(each, Category)]
    if pooled := [each.name for each in categories if each.units.size > each.cells.listed.size]:
        yield f"Values of {_some(pooled)} that are too rare for a weight of their own share the level {OTHER}."
    if single := [each.name for each in categories if each.units.size == 1]:
        yield f"Only one level of {_some(single)} was common enough, so it has no weight."
    if isinstance(target := encoding.target, Category):
        yield f"Weights add to the log-odds of their class against {target.name} = {target.names[0]}."
