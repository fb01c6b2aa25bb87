"""Planning nested tables that add up."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from dither.accounting import Amount
from dither.files.foreign import origin_of
from dither.hierarchy import HierarchyPlan, plan_hierarchy
from dither.project.planned import Plan
from dither.project.tables import During, Source
from dither.release import Notify, Progress, Release, log_diagnostic

if TYPE_CHECKING:
    from dither.project.project import Project


def hierarchy(
    project: "Project",
    table: str,
    *,
    levels: str | Sequence[str],
    geography: Source,
    by: str | Sequence[str] = (),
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
    warehouse = project._gate(during).warehouse
    plan = plan_hierarchy(
        warehouse,
        table,
        origin_of(geography, "geography"),
        warehouse.spec.budget.loss.portion(epsilon, rho, delta),
        levels=_listed(levels),
        by=_listed(by),
        shares=_listed(shares),
        invariant=invariant,
        extras=["microdata"] * microdata + ["measurements"] * measurements,
    )
    return _Hierarchy(plan, warehouse.spec, partial(project._gate, during))


def _listed(given: str | Sequence[Any]) -> list[Any]:
    return list(filter(str.strip, given.split(",")) if isinstance(given, str) else given)


class _Hierarchy(Plan):
    _plan: HierarchyPlan

    @property
    def names(self) -> list[str]:
        return [*self._plan.names, *self._plan.extras]

    def release(
        self,
        *,
        fresh: bool = False,
        seed: int | None = None,
        notify: Notify = log_diagnostic,
        progress: Progress | None = None,
    ) -> Release:
        return self._plan.with_extras(
            super().release(fresh=fresh, seed=seed, notify=notify, progress=progress)
        )
