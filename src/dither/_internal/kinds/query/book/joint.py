"""Measuring one count or sum in all the tables of a book at once.

Privacy. Where each unit has one row, each measured table is bounded in L1 and gets noise of its own, either as it is or
through its `residual`. Where units have many rows, the tables lie end to end in one vector, which is bounded and
noised like any other. Sizes and centres are chosen from paid histograms first, as for a single table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Grouped, Series, Vectors, residual
from dither._internal.core.mechanisms import Meter, StepBudget
from dither._internal.files import Table
from dither._internal.kinds.query.aggregates import Argument, Need
from dither._internal.kinds.query.book.basis import Axes, Basis, closure
from dither._internal.kinds.query.book.design import Design
from dither._internal.kinds.query.centres import Centre, choose_centre
from dither._internal.kinds.query.scales import (
    Amounts,
    FirstClass,
    best_first_class,
    look_at_sizes,
    size_share,
)
from dither._internal.kinds.query.sections import Section
from dither._internal.kinds.query.sums import class_sizes
from dither._internal.postprocess.magnitudes import MAGNITUDES
from dither._internal.postprocess.size_classes import Layers, corrected
from dither._internal.postprocess.totals import Totals, multiplier
from dither._internal.spec import round_down

_PURPOSES = {"count": "measure counts", "sum": "measure sums", "centred": "measure means"}
_SIGNS = 0.02  # of a sum's budget, for a look at whether any unit's amount is negative
_CLEAR = 3.5  # deviations
_LEAST_NOISE = 1e-9
# Less than for one table: the first class is chosen for a middling table, which can do with a low one.
_SHARP_END = 0.15
_FALSE_ALARM = 0.0005
_WHOLE_STEP = 20  # deviations: faint noise on whole counts is 1 far more often than its deviation suggests
_GRID_ERROR = 1e-5  # of the first size class, for each unit


@dataclass(frozen=True)
class Joint:
    """A count or sum, by the flattened cells of every table and margin."""

    totals: Mapping[Axes, Totals]
    is_positive: bool  # no unit was seen to add a negative amount
    clearness: Mapping[
        int, float
    ]  # by variable: how far its last cell stands out, where chance gives up to 1


class JointMeasurer:
    def __init__(self, host: Section, grouped: Grouped, values: Sequence[Table], units: float | None) -> None:
        self._host, self._grouped, self._values = host, grouped, values
        self.units = units  # roughly, once anything has shown that
        self.measured: dict[Need, Joint | None] = {}  # None where too few units showed their size
        self.centres: dict[Argument, Centre] = {}

    def measure(
        self, need: Need, design: Design, shown: Sequence[Axes], is_summed: bool, step_budget: StepBudget
    ) -> None:
        """`shown` are the tables that need it. The count of rows must be the first to be measured."""
        (kind, argument), centre = need, None
        amounts = self._host.amounts(kind, argument)
        if kind == "centred":
            centre = choose_centre(
                self._series(need, [()]), self._host, argument, self.units or 1, step_budget
            )
            self.centres[argument], amounts = centre, centre.amounts
        is_positive = kind == "count" or (argument.bounds or (-1,))[0] >= 0
        if is_summed and not is_positive:
            is_positive = self._seems_positive(need, step_budget)
        first, sizes = None, np.array([amounts.most])
        if self._host.searches(need) and not (centre and centre.fills_bounds):
            first = self._first_class(need, centre, amounts, design, shown, step_budget)
            if first:
                sizes = class_sizes(first, amounts, sum(map(design.cells, design.shares)))
            elif amounts.whole and not amounts.signed:
                first = FirstClass(1.0, 0.0, 1.0, is_long=True)
                sizes = class_sizes(first, amounts, sum(map(design.cells, design.shares)))
            elif not np.isfinite(amounts.most):
                self.measured[need] = None
                return
        take = self._of_rows if self._host.rows.single else self._of_units
        tables, deviations = take(need, centre, sizes, amounts.signed, design, step_budget)
        basis = Basis(design.sizes, [*tables, *shown])
        precisions = {axes: max(deviation, _LEAST_NOISE) ** -2 for axes, deviation in deviations.items()}
        coefficients, variances = basis.combined(tables, precisions, design.of_residuals)

        def layers(table: Axes) -> Layers:
            values = basis.table(coefficients, table).reshape(len(coefficients), -1)
            spread = min(self._host.spread, values.shape[1])
            return Layers(
                values[0],
                values[1:].reshape(1 + amounts.signed, sizes.size - 1, values.shape[1]),
                sizes,
                np.full(sizes.size, basis.deviation(variances, table)),
                laplace=design.norm == 1,
                unit=self._host.spread ** (1 - 1 / design.norm),
                entry=self._host.spread ** (1 - 1 / design.norm) / spread,
                is_long=bool(first and first.is_long),
                sharp_end=_SHARP_END,
            )

        whole = layers(())
        signs = len(whole.later)
        # A unit with one row has no amounts that cancel, so if none was seen to be negative, no tail is supposed.
        if kind == "sum" and is_positive and amounts.signed and self._host.rows.single:
            is_positive = bool((whole.later[1] < _CLEAR * whole.deviations[0]).all())
            signs = 1 if is_positive else 2
        whole = replace(whole, later=whole.later[:signs])
        totals = {}
        for table in closure(shown):
            own = layers(table)
            own = replace(own, later=own.later[:signs], whole=whole)
            mass = first.mass if first and signs > 1 else 0
            totals[table] = corrected(own, self._shares(table, own), mass)
        grid_error = _GRID_ERROR * (self.units or 1)
        if kind == "count" and self._host.adds_one_row(argument):
            grid_error = min(1, _WHOLE_STEP * whole.deviations[0])
        clearness = {t[0]: _last_cell(layers(t), amounts.signed, grid_error) for t in totals if len(t) == 1}
        self.measured[need] = Joint(totals, is_positive, clearness)
        self.units = self.units or max(float(whole.first[0]), 1)

    def _series(self, need: Need, tables: Sequence[Axes]) -> Series:
        ask = need[1].counted if need[0] == "count" else need[1].averaged
        return self._grouped.marginals(ask, self._values, tables)

    def _vectors(self, need: Need, centre: Centre | None, tables: Sequence[Axes]) -> Vectors:
        series = self._series(need, tables)
        return series.counts() if need[0] == "count" else series.sums(centre.value if centre else 0)

    def _seems_positive(self, need: Need, step_budget: StepBudget) -> bool:
        signs = self._series(need, [()]).unit_means().histogram(np.array([-MAGNITUDES[0], np.inf]))
        noisy = step_budget.meter.add_noise(signs, step_budget.take(_SIGNS), "look for negative amounts")
        margin = noisy.margin(0.002)[0]
        return bool(noisy.values[0] < margin < noisy.values[1] / 4)

    def _shares(self, table: Axes, own: Layers) -> Floats:
        """Roughly, how the units are spread over a table's cells."""
        rows = next(iter(self.measured.values()), None)
        if rows:
            return np.maximum(rows.totals[table].values, rows.totals[table].deviation)
        return np.maximum(own.first, float(own.deviations[0]))

    def _first_class(
        self,
        need: Need,
        centre: Centre | None,
        amounts: Amounts,
        design: Design,
        shown: Sequence[Axes],
        step_budget: StepBudget,
    ) -> FirstClass | None:
        meter, tables = step_budget.meter, [()] if self._host.rows.single else list(design.shares)
        scales = np.ones(1) if self._host.rows.single else _scales(design)
        lengths = self._vectors(need, centre, tables).lengths(scales, meter.norm, MAGNITUDES, 1)
        noisy, counts = look_at_sizes(lengths, step_budget, size_share(self.units or 0, step_budget))
        self.units = self.units or float(counts.sum())
        typical = sorted(shown, key=design.cells)[len(shown) // 2]
        rows, shares = next(iter(self.measured.values()), None), np.ones(design.cells(typical))
        if rows:
            shares = np.maximum(rows.totals[typical].values, rows.totals[typical].deviation)
        deviation = meter.multiplier(step_budget.left) * design.deviation(typical)
        unit = self._host.spread ** (1 - 1 / meter.norm)
        first = best_first_class(noisy, counts, shares / shares.sum(), deviation / unit, amounts)
        return first and replace(first, mass=first.mass * unit)

    def _of_rows(
        self,
        need: Need,
        centre: Centre | None,
        sizes: Floats,
        signed: bool,
        design: Design,
        step_budget: StepBudget,
    ) -> tuple[dict[Axes, Floats], dict[Axes, float]]:
        """Noisy tables by layer, and their deviations. A unit's size class is the same in each, as it has one row."""
        meter, whole, tables, deviations = step_budget.meter, step_budget.take(), {}, {}
        for axes, share in design.shares.items():
            vectors, shape = self._vectors(need, centre, [axes]), [design.sizes[axis] for axis in axes]
            if need[0] == "count" and not need[1].weight:
                bounded = vectors.bounded(1, 1, 1)
            else:
                bounded = vectors.by_size(np.ones(vectors.size), sizes, 1, signed)
            measured = residual(bounded, shape) if design.of_residuals else bounded
            noisy = meter.add_noise(measured, _part(meter, whole, share), _PURPOSES[need[0]])
            tables[axes], deviations[axes] = noisy.values.reshape(-1, *shape), float(noisy.deviation[0])
        return tables, deviations

    def _of_units(
        self,
        need: Need,
        centre: Centre | None,
        sizes: Floats,
        signed: bool,
        design: Design,
        step_budget: StepBudget,
    ) -> tuple[dict[Axes, Floats], dict[Axes, float]]:
        """The same, with one size class for each unit in all tables."""
        meter, scales, tables, deviations = step_budget.meter, _scales(design), {}, {}
        bounded = self._vectors(need, centre, list(design.shares)).by_size(scales, sizes, meter.norm, signed)
        noisy = meter.add_noise(bounded, step_budget.take(), _PURPOSES[need[0]])
        values, start = noisy.values.reshape(-1, scales.size) * scales, 0
        for axes in design.shares:
            own = values[:, start : start + design.cells(axes)]
            tables[axes] = own.reshape(-1, *(design.sizes[axis] for axis in axes))
            deviations[axes] = float(noisy.deviation[0] * scales[start])
            start += design.cells(axes)
        return tables, deviations


def _last_cell(layers: Layers, signed: bool, grid_error: float) -> float:
    """Going by the measurements alone, as corrected totals give every cell a part of what was guessed."""
    first = abs(layers.first[-1]) if signed else layers.first[-1]
    later, deviation = layers.later[:, :, -1], layers.deviations[0]
    bars = [
        multiplier(layers.laplace, _FALSE_ALARM / tries) * deviation + grid_error
        for tries in (1, 1 + later.size)
    ]
    return float(max(first / bars[0], later.max(initial=0) / bars[1]))


def _scales(design: Design) -> Floats:
    """For tables that lie end to end: what each cell is divided by, so that each table has its share of a length."""
    shares = np.repeat(list(design.shares.values()), list(map(design.cells, design.shares)))
    scales: Floats = shares ** (-1 / design.norm)
    return scales


def _part(meter: Meter, whole: Fraction, share: float) -> Fraction:
    """Shares in floating point can add up to a little over 1."""
    return min(round_down(whole * Fraction(share)), meter.left.amount)
