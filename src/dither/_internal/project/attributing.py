"""Planning reports on advertising. `attribute` and `match` check any JSON value, and open no file that it names."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from dither._internal import release as spine
from dither._internal.accounting import Amount, Loss
from dither._internal.attribution import days_read, plan_attribution, plan_match, read_request
from dither._internal.project.arguments import During, PathLike
from dither._internal.project.planned import Plan
from dither._internal.query import QueryPlan, plan_query
from dither._internal.relational import Warehouse
from dither._internal.spec import Days

if TYPE_CHECKING:
    from dither._internal.project.project import Project


def attribute(
    project: "Project",
    impressions: str,
    conversions: str,
    *,
    by: str | Sequence[str] = (),
    model: str = "last-touch",
    lookback: str = "7d",
    measures: str | Sequence[str] = (),
    value: str | None = None,
    click: str | None = None,
    view_lookback: str | None = None,
    half_life: str | None = None,
    impression_time: str | None = None,
    conversion_time: str | None = None,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    during: During = None,
) -> Plan:
    """Plan a report of the conversions that each group of impressions earned, with other `measures` on request."""
    spec = project._gate().warehouse.spec
    request = read_request(
        spec,
        impressions,
        conversions,
        by=by,
        model=model,
        lookback=lookback,
        measures=measures,
        value=value,
        click=click,
        view_lookback=view_lookback,
        half_life=half_life,
        impression_time=impression_time,
        conversion_time=conversion_time,
        days=None if during is None else Days.parse(during),
    )
    days = days_read(spec, request.journeys)
    gates = partial(project._gate, str(days) if days else None)
    warehouse = gates().warehouse
    plan = plan_attribution(request, warehouse, spec.budget.loss.portion(epsilon, rho, delta), _as_query)
    return Plan(plan, warehouse.spec, gates)


def match(
    project: "Project",
    table: str,
    ids: Collection[str | int],
    *,
    column: str | None = None,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    during: During = None,
) -> Plan:
    """Plan a count of the table's units that are on a list of ids, in the unit column or in another `column`."""

    def plan(warehouse: Warehouse, offered: Loss) -> spine.Plan:
        return plan_match(warehouse.spec, table, ids, column, offered)

    return project._bind(plan, epsilon, rho, delta, during)


def on_device(
    project: "Project",
    events: str,
    settings: PathLike,
    *,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    during: During = None,
) -> Plan:
    """Plan the noisy sums of what browsers would report for a log of events, given a file of public `settings`."""
    from dither._internal.attribution.browser import plan_browsers, read_settings

    def plan(warehouse: Warehouse, offered: Loss) -> spine.Plan:
        return plan_browsers(warehouse, events, read_settings(Path(settings).expanduser()), offered)

    return project._bind(plan, epsilon, rho, delta, during)


def _as_query(sql: str, warehouse: Warehouse, offered: Loss) -> tuple[QueryPlan, Mapping[str, float]]:
    plan = plan_query(sql, warehouse, offered, {})
    return plan, {column: scaled.factor for column, scaled in plan.scaled.items()}
