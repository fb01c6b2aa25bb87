"""Checking a request for a synthetic table, and turning it into a plan from public facts."""

from collections.abc import Mapping, Sequence

from dither._internal.accounting import Gaussian, Laplace, Loss, rough
from dither._internal.errors import InputError
from dither._internal.mechanisms import Meter
from dither._internal.noise import Source
from dither._internal.relational import Divisible
from dither._internal.release import Accuracy
from dither._internal.spec import ColumnSpec, ProjectSpec, TableSpec, find_name
from dither._internal.synth import discovery
from dither._internal.synth.decoding import OTHER
from dither._internal.synth.methods import METHODS, SELECTING
from dither._internal.synth.plan import SynthPlan
from dither._internal.synth.saved import SavedModel, most_rows
from dither._internal.synth.units import typed_id

MAX_COLUMNS = 300
_WIDE = 150
_MAX_PRESERVED = 4
_TYPICAL_SIGNAL = 1000


def plan_synth(
    spec: ProjectSpec,
    table: str,
    offered: Loss,
    *,
    method: str = "auto",
    rows: int | None = None,
    columns: Sequence[str] = (),
    drop: Sequence[str] = (),
    target: str | None = None,
    preserve: Sequence[Sequence[str]] = (),
    limits: Mapping[int, float] | None = None,
) -> SynthPlan:
    """`limits` gives the largest acceptable mean distance of 1-way and 2-way marginals."""
    name = find_name(table, spec.tables, "table")
    declared = spec.tables[name]
    if declared.public:
        raise InputError(f"{name} is public, so it can be shared as it is.")
    kept = _kept(name, declared, columns, drop)
    modelled = {title: declared.columns[title] for title in kept if title != declared.id_column}
    if not 0 < len(modelled) <= MAX_COLUMNS:
        raise InputError(
            f"Synthesis takes 1 to {MAX_COLUMNS} columns besides the unit's, not {len(modelled)}. "
            "Use --columns or --drop."
        )
    SavedModel.check_rows(rows, most_rows(len(kept)))
    target = target and find_name(target, modelled, "synthesised column")
    groups = sorted(
        {tuple(sorted({find_name(c, modelled, "synthesised column") for c in group})) for group in preserve}
    )
    if any(not 2 <= len(group) <= _MAX_PRESERVED for group in groups):
        raise InputError(
            f"--preserve takes 2 to {_MAX_PRESERVED} different columns, as in --preserve age,income."
        )
    limits = dict(limits or {})
    if any(not 0 < limit < 1 or ways > len(modelled) for ways, limit in limits.items()):
        raise InputError(
            "An error limit is a distance between 0 and 1, such as 0.05; a 2-way one needs two columns."
        )
    method, why = _method(
        find_name(method, ["auto", *METHODS], "method"), len(modelled), bool(target or groups)
    )
    if any(declared.id_column in rule.columns for rule in declared.rules):
        raise InputError(f"A rule names {declared.id_column}, whose values are made up. Remove that rule.")
    _require_exact(modelled)

    unlisted = discovery.unlisted(modelled, offered)
    cost = discovery.needed_cost(modelled, offered)
    meter = Meter(cost, Source())
    discovery.concentrate(meter, modelled)
    noise = _noise(meter, modelled, spec.unit.population)
    margin = rough(2 * noise)
    description = f"A count in one column is within about ±{margin:,.0f} units (95%)."
    if unlisted:
        description += (
            f" Categories with fewer than about {rough(5 * noise, 1):,.0f} units may become {OTHER}."
        )
    return SynthPlan(
        request=f"synthetic copy of {name}" + (f" ({', '.join(kept)})" if columns or drop else ""),
        identity=[name, method, kept, target, groups, sorted(limits.items())],
        cost=cost,
        reads=Divisible({name: kept}),
        names=[name],
        accuracy=[Accuracy(column="each column", margin=margin, description=description)],
        mechanisms=[
            (Gaussian if meter.norm == 2 else Laplace).name,
            *["exponential mechanism"] * (method in SELECTING),
        ],
        notes=[f"The method is {method}{why}. Its rows are made up, and are no one's."],
        # Units of many rows count for less each, as most have fewer rows than the cap.
        units_needed=int(rough((100 if declared.id_column else 25) * noise)),
        remedy="Leave columns out with --drop, declare values and bounds in dither.toml, or spend more.",
        table=name,
        kept=kept,
        columns=modelled,
        id_column=typed_id(declared),
        rules=[rule for rule in declared.rules if set(rule.columns) <= set(modelled)],
        method=method,
        target=target,
        preserve=groups,
        limits=limits,
        rows=rows,
        size=(rows or 0) * len(kept) // 2,  # half a byte a cell, which few columns go below
    )


def _kept(name: str, table: TableSpec, columns: Sequence[str], drop: Sequence[str]) -> list[str]:
    wanted, unwanted = (
        {find_name(title, table.columns, "column", name) for title in titles} for titles in (columns, drop)
    )
    return [title for title in table.columns if title not in unwanted and (title in wanted or not wanted)]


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
