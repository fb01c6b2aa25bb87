"""From a kind's options to a plan that is bound to its project."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import fields
from functools import partial
from importlib import import_module
from inspect import Parameter, signature
from typing import Any, Concatenate, ParamSpec, TypeVar

from dither._internal.core.ownership import Catalog
from dither._internal.core.release import Cost, Options
from dither._internal.errors import InputError, suggest
from dither._internal.kinds.attribution.plan import plan_attribution
from dither._internal.kinds.attribution.request import AttributionOptions, days_read
from dither._internal.kinds.query.plan import QueryPlan
from dither._internal.kinds.query.planning import plan_query
from dither._internal.kinds.query.request import QueryOptions
from dither._internal.notes import Notify, log_diagnostic
from dither._internal.project.bound_plan import Plan
from dither._internal.project.profiles import Profiles
from dither._internal.project.stored_answers import free_alternative, from_release
from dither._internal.project.workspace import Workspace
from dither._internal.spec import Amount, During, Loss, ProjectSpec, find_name

Arguments = ParamSpec("Arguments")
KindOptions = TypeVar("KindOptions", bound=Cost)
Owner = TypeVar("Owner")
Made = TypeVar("Made")

# Each kind of synthetic data: its folder, and its options. They are imported when they are used.
SYNTHETIC = {
    "table": ("synth", "TableOptions"),
    "trajectory": ("trajectory", "TrajectoryOptions"),
    "graph": ("graph", "GraphOptions"),
    "image": ("image", "ImageOptions"),
}


def method_of(
    options: Callable[Arguments, KindOptions], body: Callable[[Owner, KindOptions], Made]
) -> Callable[Concatenate[Owner, Arguments], Made]:
    """A method that has the fields of an options dataclass as its arguments, and its docstring."""

    def method(self: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Made:
        return body(self, options(*args, **kwargs))

    arguments = [Parameter("self", Parameter.POSITIONAL_ONLY), *signature(options).parameters.values()]
    shown = signature(method).replace(parameters=arguments)
    vars(method)["__signature__"], method.__doc__ = shown, options.__doc__
    return method


def bind(project: Workspace, options: Any) -> Plan:
    """`options` has a method `plan`, which takes the public side of the tables on its days."""
    gates = partial(project._gate, options.during)
    catalog: Catalog = gates().warehouse
    return Plan(options.plan(catalog), catalog.spec, gates)


def planner(options: Callable[Arguments, Options]) -> Callable[Concatenate[Workspace, Arguments], Plan]:
    return method_of(options, bind)


def _bind_query(project: Workspace, options: QueryOptions) -> Plan:
    if options.from_release is not None:
        return from_release(options, options.from_release, project._gate)
    gates = partial(project._gate, options.during, options.each)
    gate = gates()
    profiles = Profiles(gate)
    plan = options.plan(gate.warehouse, profiles)
    return Plan(plan, gate.warehouse.spec, gates, profiles, partial(free_alternative, plan))


def _bind_attribution(project: Workspace, options: AttributionOptions) -> Plan:
    """Its credit is measured by a query, and it reads earlier days than it reports on."""
    spec = project._gate().warehouse.spec
    report = options.report(spec)
    days = days_read(spec, report.journeys)
    gates = partial(project._gate, str(days) if days else None)
    warehouse = gates().warehouse
    return Plan(plan_attribution(report, warehouse, options.offered(spec), _as_query), warehouse.spec, gates)


def _as_query(sql: str, catalog: Catalog, offered: Loss) -> tuple[QueryPlan, Mapping[str, float]]:
    plan = plan_query(sql, catalog, offered, {})
    return plan, {column: scaled.factor for column, scaled in plan.scaled.items()}


query = method_of(QueryOptions, _bind_query)
attribute = method_of(AttributionOptions, _bind_attribution)


def synth(
    project: Workspace,
    table: str | None = None,
    *,
    all: bool = False,
    kind: str | None = None,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    during: During = None,
    notify: Notify = log_diagnostic,
    **options: Any,
) -> Plan:
    """Plan a synthetic copy of a table, or of `all` private tables with their keys, which it first records.

    Every `kind` takes `method`, and its other options are:

    - table: order, rows, columns, drop, weight, target, preserve, max_1way, max_2way
    - trajectory: rows, region, alphabet, trip, time, order, lat, lon, path, symbol, sequence, separator
    - graph: attribute
    - image: rows, epochs, device
    """
    if all == (table is not None):
        raise InputError("Name one table to copy, or give --all for every private table.")
    kind = named_kind(kind) or (
        "table" if table is None else usual_kind(project._gate().warehouse.spec, table)
    )
    options |= {"all": True} if all else {}
    folder, name = SYNTHETIC[kind]
    chosen = getattr(import_module(f"dither._internal.kinds.{folder}.request"), name)
    own = [field.name for field in fields(chosen)]
    require_known(options, [name for name in own if name not in ("table", *vars(Options()))], kind)
    if all:
        from dither._internal.project.keys import record_keys

        record_keys(project, notify)
    return bind(project, chosen(table, epsilon=epsilon, rho=rho, delta=delta, during=during, **options))


def named_kind(kind: str | None) -> str | None:
    return kind and find_name(kind, SYNTHETIC, "kind of synthetic data called")


def usual_kind(spec: ProjectSpec, table: str) -> str:
    columns = spec.tables[find_name(table, spec.tables, "table")].columns
    return "graph" if spec.graph else "image" if any(each.shape for each in columns.values()) else "table"


def require_known(given: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"With --kind {kind}, there is no option {name!r}. {suggest(name, known)}")
