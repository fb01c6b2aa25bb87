"""Planning nested tables that add up."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dither._internal import release as spine
from dither._internal.accounting import Amount, Loss
from dither._internal.files.foreign import origin_of
from dither._internal.hierarchy import plan_hierarchy
from dither._internal.project.arguments import During, Names, Source, column_names
from dither._internal.project.planned import Plan
from dither._internal.relational import Warehouse

if TYPE_CHECKING:
    from dither._internal.project.project import Project


def hierarchy(
    project: "Project",
    table: str,
    *,
    levels: Names,
    geography: Source,
    by: Names = (),
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    shares: str | Sequence[Amount] = (),
    invariant: str | None = None,
    microdata: bool = False,
    measurements: bool = False,
    during: During = None,
) -> Plan:
    """Plan counts for every area of a public geography, in which children add up to their parents.

    `microdata` and `measurements` add tables of those names to `counts`, and cost nothing.
    """

    def plan(warehouse: Warehouse, offered: Loss) -> spine.Plan:
        return plan_hierarchy(
            warehouse,
            table,
            origin_of(geography, "geography"),
            offered,
            levels=column_names(levels, warehouse.spec),
            by=column_names(by, warehouse.spec),
            shares=[*filter(str.strip, shares.split(","))] if isinstance(shares, str) else list(shares),
            invariant=invariant,
            extras=[
                name for name, wanted in (("microdata", microdata), ("measurements", measurements)) if wanted
            ],
        )

    return project._bind(plan, epsilon, rho, delta, during)
