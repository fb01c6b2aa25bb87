"""Checking a request for synthetic tables, and turning it into a plan from public facts."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import partial
from typing import Any

from dither._internal.binning import discovery
from dither._internal.binning.units import typed_id
from dither._internal.core.accounting import Gaussian, Laplace
from dither._internal.core.mechanisms import Meter, PreviewMeter
from dither._internal.core.ownership import Catalog, Divisible
from dither._internal.core.ownership.weight_checks import check_weights
from dither._internal.core.release import Accuracy, Options, Plan
from dither._internal.errors import InputError
from dither._internal.kinds.synth.database.choices import Choices, order_column
from dither._internal.kinds.synth.database.members import all_members, lone_member
from dither._internal.kinds.synth.database.plan import DatabasePlan
from dither._internal.kinds.synth.decoders import OTHER
from dither._internal.kinds.synth.fit_request import (
    MAX_COLUMNS,
    kept_columns,
    kept_rules,
    key_columns,
    table_fit,
)
from dither._internal.kinds.synth.methods import SELECTING
from dither._internal.kinds.synth.plan import SynthPlan
from dither._internal.kinds.synth.saved import SavedModel, most_rows
from dither._internal.spec import (
    ColumnSpec,
    Database,
    Loss,
    Names,
    ProjectSpec,
    column_names,
    find_name,
    listed,
    rough,
    weight_column,
    weight_note,
)

_TYPICAL_SIGNAL = 1000
_WEIGHTS_COST = 2  # by how much survey weights typically multiply the noise


@dataclass(frozen=True)
class TableOptions(Options):
    """A synthetic table, or with `all` every private table, whose columns are then named as TABLE.COLUMN.

    `order` names the column that puts a unit's rows in order. With a `weight`, the copy stands for the weighted
    population. `max_1way` and `max_2way` are the largest acceptable mean distances of its marginals.
    """

    table: str | None = None
    _: KW_ONLY
    all: bool = False
    order: Names = ()
    method: str = "auto"
    rows: int | None = None
    columns: Names = ()
    drop: Names = ()
    weight: str | None = None
    target: str | None = None
    preserve: Sequence[Names] = ()
    max_1way: float | None = None
    max_2way: float | None = None

    def plan(self, catalog: Catalog) -> Plan:
        spec, order = catalog.spec, column_names(self.order, catalog.spec)
        is_plain = (self.weight, self.max_1way, self.max_2way) != (None, None, None)
        if is_plain and (self.all or order):
            raise InputError(
                "--weight and error limits are for one table whose rows are drawn separately. "
                "Leave them out, or leave out --all and --order."
            )
        if self.all:
            return self._of_all(catalog, order)
        plan = self.priced(spec, self.offered(spec))
        column = None if is_plain else order_column(plan.table, spec.tables[plan.table], plan.fit, order)
        if column is None:
            return plan
        common = {each.name: getattr(plan, each.name) for each in fields(Plan)}
        if order:
            common |= {
                "request": f"{plan.request}, in order of {column}",
                "identity": [*plan.identity, {"order": column}],
            }
        common["mechanisms"] = _mechanisms(plan.cost, plan.fit.columns, selects=True)
        member = lone_member(plan.table, spec.tables[plan.table], plan.fit, column)
        return DatabasePlan(**common, members=[member], whole=False, rows=self.rows)

    def priced(self, spec: ProjectSpec, offered: Loss) -> SynthPlan:
        """One table, whose rows are drawn separately."""
        columns, drop = column_names(self.columns, spec), column_names(self.drop, spec)
        preserve = [column_names(group, spec) for group in listed(self.preserve)]
        name = find_name(self.table or "", spec.tables, "table")
        declared = spec.tables[name]
        if declared.public:
            raise InputError(f"{name} is public, so it can be shared as it is.")
        kept = kept_columns(name, declared, columns, drop)
        weight = None if self.weight is None else weight_column(spec, name, self.weight)
        rules, keys = kept_rules(declared, kept, weight), key_columns(spec, name)
        made_up = declared.id_column, weight
        fit, why = table_fit(declared, kept, made_up, rules, keys, self.method, self.target, preserve)
        if not fit.columns:
            raise InputError(
                f"Synthesis takes 1 to {MAX_COLUMNS} columns besides the unit's{' and the weight' if weight else ''}, "
                "not 0. Use --columns or --drop."
            )
        SavedModel.check_rows(self.rows, most_rows(len(kept)))
        limits = {
            ways: limit for ways, limit in ((1, self.max_1way), (2, self.max_2way)) if limit is not None
        }
        if any(not 0 < limit < 1 or ways > len(fit.columns) for ways, limit in limits.items()):
            raise InputError(
                "An error limit is a distance between 0 and 1, such as 0.05; a 2-way one needs two columns."
            )
        request = f"synthetic copy of {name}" + (f" ({', '.join(kept)})" if columns or drop else "")
        weights = [weight] if weight else []
        expected = _expected(fit.columns, offered, spec, bool(declared.id_column), weight)
        return SynthPlan(
            **expected,
            request=request + (f", weighted by {weight}" if weight else ""),
            identity=[
                name,
                fit.method,
                kept,
                fit.target,
                fit.preserve,
                sorted(limits.items()),
                *weights,
                *fit.labelled,
            ],
            reads=Divisible({name: list(dict.fromkeys([*kept, *weights]))}),
            names=[name],
            mechanisms=_mechanisms(expected["cost"], fit.columns, fit.method in SELECTING),
            notes=[
                f"The method is {fit.method}{why}. Its rows are made up, and are no one's.",
                *map(weight_note, weights),
            ],
            check=partial(check_weights, name, weight) if weight else None,
            table=name,
            fit=replace(
                fit,
                id_column=typed_id(declared),
                weight=(weight, declared.columns[weight]) if weight else None,
                limits=limits,
            ),
            rows=self.rows,
            size=(self.rows or 0) * len(kept) // 2,  # half a byte a cell, which few columns go below
        )

    def _of_all(self, catalog: Catalog, order: Sequence[str]) -> DatabasePlan:
        spec, database = catalog.spec, Database(catalog.spec.tables)
        choices = Choices(
            database,
            order=order,
            columns=column_names(self.columns, spec),
            drop=column_names(self.drop, spec),
            target=self.target,
            preserve=[column_names(group, spec) for group in listed(self.preserve)],
        )
        members, public = all_members(catalog, choices, self.method)
        SavedModel.check_rows(self.rows, most_rows(1))
        modelled = {
            f"{each.name}.{title}": own for each in members for title, own in each.fit.columns.items()
        }
        # The links of a table cost about as much as three more columns.
        links = {f"{each.name} {i}": ColumnSpec(type="boolean") for each in members for i in range(3)}
        expected = _expected(modelled | links, self.offered(spec), spec, not spec.row_unit, None)
        orders = [f"{each.name}.{each.outline.order}" for each in members if each.outline.order]
        narrowed = [f"{each.name} ({', '.join(each.outline.columns)})" for each in members]
        titles = narrowed if choices.columns or choices.drop else database.private
        return DatabasePlan(
            **expected,
            request=f"synthetic copy of {', '.join(titles)}"
            + (f", in order of {', '.join(orders)}" if orders else ""),
            identity=["all", [each.identity for each in members]],
            reads=Divisible(
                {each.name: list(each.outline.columns) for each in members}
                | {name: table.names for name, table in public.items()}
            ),
            names=database.private,
            mechanisms=_mechanisms(expected["cost"], modelled, selects=True),
            notes=["Its rows are made up, and are no one's."],
            members=members,
            whole=True,
            public=public,
            keys={
                name: (spec.tables[name].key or (), database.foreign_keys(name))
                for name in (*public, *database.private)
            },
            rows=self.rows,
        )


def _expected(
    columns: Mapping[str, ColumnSpec], offered: Loss, spec: ProjectSpec, has_ids: bool, weight: str | None
) -> dict[str, Any]:
    """The fields of a plan that say what it costs, how accurate it should be, and how many units it needs."""
    unlisted = discovery.unlisted(columns, offered)
    cost = discovery.needed_cost(columns, offered)
    noise = _noise(_meter(cost, columns), columns, spec.unit.population)
    margin = rough(2 * noise)
    description = f"A count in one column is within about ±{margin:,.0f} units (95%)."
    if weight:
        description += (
            f" Each is one at the cap on {weight}, which is typically two to four times the mean weight."
        )
    if unlisted:
        description += (
            f" Categories with fewer than about {rough(5 * noise, 1):,.0f} units may become {OTHER}."
        )
    # Units of many rows count for less each, as most have fewer rows than the cap.
    needed = (100 if has_ids else 25) * noise * (_WEIGHTS_COST if weight else 1)
    return {
        "cost": cost,
        "accuracy": [
            Accuracy(column="each column", margin=None if weight else margin, description=description)
        ],
        "units_needed": int(rough(needed)),
        "hopeless_share": 0.125 if has_ids else 0.5,  # its units may have one row each after all
        "remedy": "Leave columns out with --drop, declare values and bounds in dither.toml, or spend more.",
    }


def _meter(cost: Loss, columns: Mapping[str, ColumnSpec]) -> Meter:
    meter = PreviewMeter(cost)
    discovery.concentrate(meter, columns)
    return meter


def _mechanisms(cost: Loss, columns: Mapping[str, ColumnSpec], selects: bool) -> list[str]:
    noise = (Gaussian if _meter(cost, columns).norm == 2 else Laplace).name
    return [noise, *(["exponential mechanism"] if selects else [])]


def _noise(meter: Meter, columns: Mapping[str, ColumnSpec], population: int | None) -> float:
    signal = population / meter.multiplier(meter.share(1 / len(columns))) if population else _TYPICAL_SIGNAL
    return meter.multiplier(meter.share(discovery.first_values_share(len(columns), signal)))
