"""Fitting a model to the columns of one table.

Privacy. The table reaches this as an opaque handle in which each unit weighs a bounded number of rows. The
arguments for its uses are in `units`, `weights`, `discovery`, `rare_values` and `lost_values` of `binning`, and in
`variable_search`, `population`, `task`, `dependency_search`, `link_check` and `error_limits` here.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.binning import discovery
from dither._internal.binning.units import Units, count_rows, fixed_columns, measure_units
from dither._internal.binning.weights import choose_weight_cap
from dither._internal.core.bounding import Records
from dither._internal.core.mechanisms import Meter
from dither._internal.core.release import Accuracy, Progress
from dither._internal.graphical.junction import Clique, JunctionTree
from dither._internal.graphical.model import Layout, Model
from dither._internal.kinds.synth import error_limits, label_notes
from dither._internal.kinds.synth.cells import SIZE, prepare
from dither._internal.kinds.synth.dependency_search import DependencySearch
from dither._internal.kinds.synth.doubt import Doubt
from dither._internal.kinds.synth.link_check import check_links
from dither._internal.kinds.synth.methods import METHODS
from dither._internal.kinds.synth.population import Population, measure_total
from dither._internal.kinds.synth.samplers import GraphicalSampler, Sampler
from dither._internal.kinds.synth.saved import SavedModel, most_rows
from dither._internal.kinds.synth.task import Task
from dither._internal.kinds.synth.variable_search import find_variables
from dither._internal.kinds.synth.variables import Variables
from dither._internal.postprocess.saved_model import new_seed
from dither._internal.spec import ColumnSpec, ColumnType, Rule

_CHECK_SHARE = 0.08
_RULES_SHARE, _LINKS_SHARE = 0.05, 0.025  # of what is left for the model
_PROBE_ROWS = 50_000
_ROWS_OF_NOISE = 1000


@dataclass(frozen=True)
class Fitted:
    model: SavedModel
    accuracy: list[Accuracy]
    notes: list[str]
    variables: Variables
    rows: float  # a noisy count of the records' weight
    withheld: bool = False  # it failed an error limit, and the notes say how


@dataclass(frozen=True, kw_only=True)
class TableFit:
    """What is asked of a table's model. All of it is public."""

    kept: Sequence[str]  # the output's columns
    columns: Mapping[str, ColumnSpec]  # those that are modelled
    id_column: tuple[str, ColumnType] | None = None  # None if each row is a unit
    weight: tuple[str, ColumnSpec] | None = None  # the column of survey weights
    rules: Sequence[Rule]
    keys: Sequence[str]  # the modelled columns that are known to be unique
    computed: Mapping[str, ColumnSpec]  # the columns that rules give
    method: str
    target: str | None
    preserve: Sequence[Sequence[str]]
    first_time: str | None = (
        None  # a column that is not to be held as its distance from another of the table's
    )
    limits: Mapping[int, float] = field(default_factory=dict)

    @property
    def labelled(self) -> list[object]:
        """What labels add to the request's identity: their codes, and not their words."""
        codes = {name: each.labelled_codes for name, each in self.columns.items() if each.labelled_codes}
        return [{"labelled": codes}] if codes else []

    def run(
        self,
        records: Records,
        meter: Meter,
        generator: np.random.Generator,
        progress: Progress,
        units: Units | None = None,
        anchor: Callable[[Variables], None] | None = None,
    ) -> Fitted:
        """It spends all that the meter has. `units` are given if they have been measured already."""
        for_check = meter.share(_CHECK_SHARE) if self.limits else 0
        unweighted, cap, total, population = records, None, None, None
        if self.weight:
            name, declared = self.weight
            cap = choose_weight_cap(records, meter, declared, len(self.columns))
            records, total = records.weighted(cap.cap), measure_total(records, meter, cap)
            whole = declared.type == "integer"
            population = Population(column=name, whole=whole, total=total.value if total else None)
        if self.id_column:
            units = measure_units(records, meter, *self.id_column, len(self.columns))
        fixed = set[str]()
        if units:
            fixed = fixed_columns(records, list(self.columns), meter)
            records = records.capped(units.cap).with_sizes(SIZE)
        counted = count_rows(records, meter)
        weight = max(float(counted.values[0]), 1)
        if cap:  # the copy is to be as long as the sample
            counted = count_rows(unweighted.capped(records.cap), meter)
        with meter.limited(1 - float(for_check / meter.left.amount)):
            budget = discovery.Discovery.of(records, self.columns, meter, weight, 1, keeps_rare=True)
            budget = replace(budget.sparing(records.cap), uses_labels=True)
            variables = find_variables(
                records, self.columns, budget, units, fixed, self._facing_rules, self.keys, progress, anchor
            )
        records, leaves = variables.records, variables.leaves

        terms = [each.sources for each in variables.worked if len(each.sources) == 2]
        together = [
            *self.preserve,
            *terms,
            *(rule.columns for rule in self.rules if variables.needs_measuring(rule)),
        ]
        task, cells = prepare(
            records,
            leaves,
            units,
            weight,
            meter,
            generator,
            progress,
            with_views=self.method == "aim",
            target=self.target,
            together=together,
        )
        task.budget -= for_check
        for_rules, for_links = task.share(_RULES_SHARE), task.share(_LINKS_SHARE)
        task.budget -= for_rules + for_links
        search = DependencySearch(records, leaves, cells, variables.fixed, task, for_rules)
        task.find_rules = search.find_fixed
        sampler = self._learn(task)
        probe = sampler.sample(_PROBE_ROWS, generator, balanced=False)[: task.columns]
        rules = search.finish(probe, variables.empty)
        orders = search.find_orders(probe, variables.plain_numbers(self.rules), rules)
        # With all that is unspent.
        for_links = meter.share(float(1 - for_check / meter.left.amount) * (1 - 1e-9))
        links, usual_error = check_links(records, leaves, cells, task, probe, for_links)
        doubt = None
        if isinstance(sampler, GraphicalSampler):
            doubt = Doubt.of(task, len(sampler.sizes), list(leaves.values()), links, usual_error)
        capped_rows = float(counted.values[0]) if cap else task.rows
        real_rows = capped_rows * (units.rows.sum() / units.weight.sum() if units else 1)
        # A count that is itself mostly noise should not decide to write millions of rows.
        most = most_rows(len(self.kept)) if counted.values[0] > counted.margin(1e-9)[0] else _ROWS_OF_NOISE
        model = SavedModel(
            names=list(self.kept),
            decoders=variables.decoders(cells),
            recodings=variables.recodings,
            empty=variables.empty,
            dependencies=rules,
            worked=variables.worked,
            orders=orders,
            computed=dict(self.computed),
            given=variables.given,
            sampler=sampler,
            units=units,
            population=population,
            rules=list(self.rules),
            doubt=doubt,
            rows=min(max(round(real_rows), 1), most),
            seed=new_seed(generator),
        )
        accuracy, notes = label_notes.describe(model, task, leaves, links, cap.moved if cap else 0)
        notes = [*(label_notes.weighting(model, cap, total) if cap else ()), *notes]
        for group in task.too_large:
            names = ", ".join(list(cells)[column] for column in group)
            notes.append(
                f"The model had no room to measure {names} together. Preserve fewer or coarser columns."
            )
        if self.limits:
            if cap and cap.heaviest and cap.heaviest > cap.cap:  # the check must see what the cap changed
                merged = [(name, replace(leaves[name].cells, merged=cell)) for name, cell in cells.items()]
                real = error_limits.reweighted(records.weighted(cap.heaviest), merged, meter)
            else:
                real = task.data, task.rows
            passed, verdicts = error_limits.check(model, task, self.limits, *real)
            if not passed:
                return Fitted(model, [], verdicts, variables, task.rows, withheld=True)
            notes += verdicts
        return Fitted(model, accuracy, notes, variables, task.rows)

    @property
    def _facing_rules(self) -> list[Rule]:
        """An order's second column may become a duration, so one that ends in `first_time` is turned round."""
        return [
            Rule(order=rule.order[::-1]) if rule.order and rule.order[1] == self.first_time else rule
            for rule in self.rules
        ]

    def _learn(self, task: Task) -> Sampler:
        if len(task.varied) > 1:
            return METHODS[self.method](task)
        task.measure_all([(column,) for column in task.varied or [0]])  # there are no links to learn
        singles: dict[Clique, Floats] = {
            (column,): np.log(task.shares((column,))) for column in range(task.columns)
        }
        tree = JunctionTree.covering(task.sizes[: task.columns], singles)
        return GraphicalSampler.of(Model(Layout(tree, list(singles)), singles))
