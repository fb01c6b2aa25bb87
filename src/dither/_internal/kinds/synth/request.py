"""Checking a request for a synthetic table, and turning it into a plan from public facts."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial

from dither._internal.binning import discovery
from dither._internal.binning.units import typed_id
from dither._internal.core.accounting import Gaussian, Laplace
from dither._internal.core.mechanisms import Meter, PreviewMeter
from dither._internal.core.ownership import Catalog, Divisible
from dither._internal.core.ownership.weight_checks import check_weights
from dither._internal.core.release import Accuracy, Options
from dither._internal.errors import InputError
from dither._internal.kinds.synth import expressions
from dither._internal.kinds.synth.decoders import OTHER
from dither._internal.kinds.synth.methods import METHODS, SELECTING
from dither._internal.kinds.synth.plan import SynthPlan
from dither._internal.kinds.synth.saved import SavedModel, most_rows
from dither._internal.kinds.synth.table_fit import TableFit
from dither._internal.spec import (
    ColumnSpec,
    Loss,
    Names,
    ProjectSpec,
    Rule,
    TableSpec,
    column_names,
    find_name,
    listed,
    rough,
    weight_column,
    weight_note,
)

MAX_COLUMNS = 300
_WIDE = 150
_MAX_PRESERVED = 4
_TYPICAL_SIGNAL = 1000
_WEIGHTS_COST = 2  # by how much survey weights typically multiply the noise


@dataclass(frozen=True)
class TableOptions(Options):
    """A synthetic table. `max_1way` and `max_2way` are the largest acceptable mean distances of its marginals.

    With a `weight`, the copy stands for the weighted population.
    """

    table: str
    _: KW_ONLY
    method: str = "auto"
    rows: int | None = None
    columns: Names = ()
    drop: Names = ()
    weight: str | None = None
    target: str | None = None
    preserve: Sequence[Names] = ()
    max_1way: float | None = None
    max_2way: float | None = None

    def plan(self, catalog: Catalog) -> SynthPlan:
        return self.priced(catalog.spec, self.offered(catalog.spec))

    def priced(self, spec: ProjectSpec, offered: Loss) -> SynthPlan:
        columns, drop = column_names(self.columns, spec), column_names(self.drop, spec)
        preserve = [column_names(group, spec) for group in listed(self.preserve)]
        name = find_name(self.table, spec.tables, "table")
        declared = spec.tables[name]
        if declared.public:
            raise InputError(f"{name} is public, so it can be shared as it is.")
        kept = _kept(name, declared, columns, drop)
        weight = None if self.weight is None else weight_column(spec, name, self.weight)
        rules = _rules(declared, kept, weight)
        computed = {rule.column: declared.columns[rule.column] for rule in rules if rule.column}
        made_up = (declared.id_column, weight, *computed)
        modelled = {title: declared.columns[title] for title in kept if title not in made_up}
        if not 0 < len(modelled) <= MAX_COLUMNS:
            raise InputError(
                f"Synthesis takes 1 to {MAX_COLUMNS} columns besides the unit's{' and the weight' if weight else ''}, "
                f"not {len(modelled)}. Use --columns or --drop."
            )
        SavedModel.check_rows(self.rows, most_rows(len(kept)))
        target = self.target and find_name(self.target, modelled, "synthesised column")
        groups = sorted(
            {
                tuple(sorted({find_name(c, modelled, "synthesised column") for c in group}))
                for group in preserve
            }
        )
        if any(not 2 <= len(group) <= _MAX_PRESERVED for group in groups):
            raise InputError(
                f"--preserve takes 2 to {_MAX_PRESERVED} different columns, as in --preserve age,income."
            )
        limits = {
            ways: limit for ways, limit in ((1, self.max_1way), (2, self.max_2way)) if limit is not None
        }
        if any(not 0 < limit < 1 or ways > len(modelled) for ways, limit in limits.items()):
            raise InputError(
                "An error limit is a distance between 0 and 1, such as 0.05; a 2-way one needs two columns."
            )
        method, why = _method(
            find_name(self.method, ["auto", *METHODS], "method"), len(modelled), bool(target or groups)
        )
        _require_exact(modelled)

        unlisted = discovery.unlisted(modelled, offered)
        cost = discovery.needed_cost(modelled, offered)
        meter = PreviewMeter(cost)
        discovery.concentrate(meter, modelled)
        noise = _noise(meter, modelled, spec.unit.population)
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
        request = f"synthetic copy of {name}" + (f" ({', '.join(kept)})" if columns or drop else "")
        weights = [weight] if weight else []
        # Units of many rows count for less each, as most have fewer rows than the cap.
        needed = (100 if declared.id_column else 25) * noise * (_WEIGHTS_COST if weight else 1)
        return SynthPlan(
            request=request + (f", weighted by {weight}" if weight else ""),
            identity=[name, method, kept, target, groups, sorted(limits.items()), *weights],
            cost=cost,
            reads=Divisible({name: list(dict.fromkeys([*kept, *weights]))}),
            names=[name],
            accuracy=[
                Accuracy(column="each column", margin=None if weight else margin, description=description)
            ],
            mechanisms=[
                (Gaussian if meter.norm == 2 else Laplace).name,
                *(["exponential mechanism"] if method in SELECTING else []),
            ],
            notes=[
                f"The method is {method}{why}. Its rows are made up, and are no one's.",
                *map(weight_note, weights),
            ],
            check=partial(check_weights, name, weight) if weight else None,
            units_needed=int(rough(needed)),
            hopeless_share=0.125 if declared.id_column else 0.5,  # its units may have one row each after all
            remedy="Leave columns out with --drop, declare values and bounds in dither.toml, or spend more.",
            table=name,
            fit=TableFit(
                kept=kept,
                columns=modelled,
                id_column=typed_id(declared),
                weight=(weight, declared.columns[weight]) if weight else None,
                rules=rules,
                keys=[title for title in modelled if title in _keys(spec, name)],
                computed=computed,
                method=method,
                target=target,
                preserve=groups,
                limits=limits,
            ),
            rows=self.rows,
            size=(self.rows or 0) * len(kept) // 2,  # half a byte a cell, which few columns go below
        )


def _kept(name: str, table: TableSpec, columns: Sequence[str], drop: Sequence[str]) -> list[str]:
    wanted, unwanted = (
        {find_name(title, table.columns, "column", name) for title in titles} for titles in (columns, drop)
    )
    return [title for title in table.columns if title not in unwanted and (title in wanted or not wanted)]


def _rules(table: TableSpec, kept: Sequence[str], weight: str | None) -> list[Rule]:
    """Those whose columns are all in the copy."""
    unit = table.id_column
    if any(unit in rule.columns and len(rule.unique or ()) < 2 for rule in table.rules):
        raise InputError(f"A rule names {unit}, whose values are made up. Remove that rule.")
    if weight in kept and any(weight in rule.columns for rule in table.rules):
        raise InputError(
            f"A rule names {weight}, which is evened out in the copy. Remove the rule, or --drop it."
        )
    rules = [rule for rule in table.rules if set(rule.columns) <= set(kept)]
    for i, rule in enumerate(rules):
        if rule.column:
            expressions.check(rule, table.columns)
            later = [other for other in rules[i + 1 :] if not other.column or other.column == rule.column]
            if any(rule.column in other.columns for other in [*rules[:i], *later]):
                raise InputError(
                    f"{rule.column} is given by an expression, so only later expressions can name it. "
                    "Remove the other rule that names it, or move that expression down."
                )
    return rules


def _keys(spec: ProjectSpec, name: str) -> set[str]:
    """The columns that a rule makes unique, or that another table refers to."""
    referred = {table.via.key for table in spec.tables.values() if table.via and table.via.table == name}
    return referred | {
        rule.unique[0] for rule in spec.tables[name].rules if rule.unique and len(rule.unique) == 1
    }


def _require_exact(columns: Mapping[str, ColumnSpec]) -> None:
    """Synthesis holds numbers and times as floats."""
    for title, column in columns.items():
        for value in [*(column.values or ()), *(column.bounds or ())]:
            if (column.type == "integer" and abs(value) > 2**53) or getattr(value, "microsecond", 0):
                raise InputError(
                    f"{title} declares {value}, but synthesis keeps integers up to 2^53 and whole seconds. "
                    "Round it, or make the column text."
                )


def _method(asked: str, columns: int, steered: bool) -> tuple[str, str]:
    if steered and asked not in ("auto", "aim"):
        raise InputError(f"--target and --preserve steer the aim method, and {asked} has no use for them.")
    if asked != "auto":
        return asked, ""
    if steered:
        return "aim", ", the one that can be steered"
    if columns > _WIDE:
        return "privsyn", f", as fitting a model to over {_WIDE} columns is slow"
    return "aim", f", the most accurate in general, and quick enough for up to {_WIDE} columns"


def _noise(meter: Meter, columns: Mapping[str, ColumnSpec], population: int | None) -> float:
    signal = population / meter.multiplier(meter.share(1 / len(columns))) if population else _TYPICAL_SIGNAL
    return meter.multiplier(meter.share(discovery.first_values_share(len(columns), signal)))
