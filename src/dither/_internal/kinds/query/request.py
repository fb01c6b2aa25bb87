"""The options of a query."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass

from dither._internal.core.ownership import Catalog
from dither._internal.core.release import Options
from dither._internal.core.sql.dialects import dialect_hint, translate
from dither._internal.errors import InputError
from dither._internal.kinds.query.plan import QueryPlan
from dither._internal.kinds.query.planning import compile_request, plan_for_margin
from dither._internal.kinds.query.profiles import Profile
from dither._internal.spec import parse_amount


@dataclass(frozen=True)
class QueryOptions(Options):
    """Plan one or several SELECT statements, at a given cost or at the least cost that reaches `margin`.

    With a `weight`, each row counts for that column's value. With `from_release`, the answer is read off what that
    release measured, for free.
    """

    sql: str
    _: KW_ONLY
    margin: float | None = None
    min_audience: int | None = None
    each: bool = False
    dialect: str = "duckdb"
    weight: str | None = None
    from_release: int | None = None

    def plan(self, catalog: Catalog, profiles: Mapping[str, Profile]) -> QueryPlan:
        sql = translate(self.sql, self.dialect, catalog.spec)
        try:
            return self._planned(sql, catalog, profiles)
        except InputError as error:
            if self.dialect == "duckdb" and "--dialect" not in str(error) and (hint := dialect_hint(sql)):
                raise InputError(f"{error} {hint}") from None
            raise

    def _planned(self, sql: str, catalog: Catalog, profiles: Mapping[str, Profile]) -> QueryPlan:
        compiled = compile_request(sql, catalog, profiles, self.min_audience, self.weight)
        if self.margin is None:
            return compiled.priced(
                self.offered(catalog.spec) if compiled.sections else catalog.spec.budget.loss
            )
        if self.epsilon is not None or self.rho is not None:
            raise InputError("A margin decides the cost, so give it instead of epsilon or rho.")
        delta = None if self.delta is None else parse_amount("delta", self.delta)
        return plan_for_margin(compiled, self.margin, delta)
