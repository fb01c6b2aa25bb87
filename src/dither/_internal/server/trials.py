"""What an analyst can learn of a query for free: its answer from a synthetic copy, and its expected accuracy.

Privacy. A plan is made as for a release, from public facts, and is then run only on a staged copy. The gate is asked
for its account and for stored answers, and never to release.
"""

import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from fractions import Fraction

from dither._internal.advice.trials import trials_on
from dither._internal.core.ledger import Charge
from dither._internal.core.release import Release
from dither._internal.core.sql.dialects import translate
from dither._internal.kinds.query.plan import PUBLIC, QueryPlan
from dither._internal.kinds.query.planning import compile_request
from dither._internal.project.bound_plan import Plan
from dither._internal.project.profiles import Profiles
from dither._internal.remote.forecasts import Expected, ExpectedAccuracy
from dither._internal.remote.messages import Query
from dither._internal.server.copies import NO_COPY, Copies
from dither._internal.server.forecasts import Forecaster
from dither._internal.server.refusals import Refusal
from dither._internal.server.wording import analysts_label
from dither._internal.spec import Loss, ProjectSpec, parse_amount


def expected_of(plan: Plan) -> Expected | None:
    """At its own cost, from public facts."""
    query = plan._plan
    if not isinstance(query, QueryPlan):
        return None
    return Forecaster(lambda _: query, [query.cost.amount]).at(query.cost.amount)


class Trials:
    """`trying` is held while a copy's rows are read, and keeps that within the service's limits."""

    def __init__(self, copies: Copies, trying: Callable[[], AbstractContextManager[object]]) -> None:
        self._copies, self._trying = copies, trying

    def can_try(self, plan: Plan) -> bool:
        return (
            isinstance(plan._plan, QueryPlan)
            and not plan._plan.is_free
            and isinstance(self._copies.covering(plan._gate, plan._plan.reads), Charge)
        )

    def trial(self, plan: Plan, spec: ProjectSpec) -> tuple[Release, int]:
        """With the number of the copy. `spec` is the project's, for all days."""
        gate, query = plan._gate, plan._plan
        if query.is_free:
            raise Refusal("input", f"{PUBLIC} Run it as it is.")
        copy = self._copies.covering(gate, query.reads)
        if isinstance(copy, str):
            raise Refusal("input", copy)
        staged = self._copies.staged(gate, copy, spec)
        with self._trying(), trials_on(staged, query.reads, gate.each) as trial:
            outcome = trial(query, secrets.randbits(63))
        mark = (
            f"A trial: these figures are from the made-up rows of the synthetic copy in release {copy.release}, with "
            "the noise that this cost would get. They are not real, and nothing was spent."
        )
        label = gate.preview(query, paid=False).model_copy(
            update={"accuracy": list(outcome.accuracy), "notes": [mark, *outcome.notes]}
        )
        return Release(outcome.answers, analysts_label(label), False, _stored=False), copy.release

    def forecast(
        self, plan: Plan, request: Query, costs: Sequence[Fraction], spec: ProjectSpec
    ) -> ExpectedAccuracy:
        """`plan` is the request at any cost, which shows that it is a valid one."""
        gate, reads, budget = plan._gate, plan._plan.reads, spec.budget.loss
        if plan._plan.is_free:
            return ExpectedAccuracy(
                currency=budget.currency, basis="declared", source=PUBLIC, points=[], least=None, notes=[]
            )
        sql = translate(request.sql, request.dialect, gate.warehouse.spec)
        compiled = compile_request(sql, gate.warehouse, Profiles(gate), request.min_audience, request.weight)

        def priced(amount: Fraction) -> QueryPlan:
            if request.delta is None:
                return compiled.priced(budget.share(amount))
            return compiled.priced(Loss(budget.currency, amount, parse_amount("delta", request.delta)))

        copy = self._copies.covering(gate, reads)
        if isinstance(copy, str):
            found = Forecaster(priced, costs).forecast(request.margin, None)
            return found if copy == NO_COPY else found.model_copy(update={"notes": [copy, *found.notes]})
        staged = self._copies.staged(gate, copy, spec)
        with self._trying(), trials_on(staged, reads, gate.each) as trial:
            forecaster = Forecaster(priced, costs, trial)
        return forecaster.forecast(request.margin, copy.release)
