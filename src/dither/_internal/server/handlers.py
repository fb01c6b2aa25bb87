"""What a worker does for an analyst: the project's own calls, on a snapshot, with only safe words coming back.

An error from planning follows from the request and public facts, so it is passed on. So is a refusal by the
budget. Nothing else is.
"""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from dither._internal.core import sql
from dither._internal.core.gate.gate import Gate
from dither._internal.core.gate.periods import MAX_RUNS
from dither._internal.core.gate.reuse import Standing
from dither._internal.core.ledger import Account, Charge, Claim
from dither._internal.core.ownership.snapshot import Snapshot
from dither._internal.core.release import Guarantee, Label, Release
from dither._internal.errors import BudgetError, EngineError, InputError, StaleError
from dither._internal.files.write import print_csv
from dither._internal.project.bound_plan import FREE, Plan
from dither._internal.project.project import Project
from dither._internal.project.stored_answers import PlanFromRelease
from dither._internal.project.workspace import policy_of
from dither._internal.remote.messages import Released, Request
from dither._internal.report.label_page import label_html
from dither._internal.report.ledger import left_facts, loss_of
from dither._internal.report.preview import Planned
from dither._internal.server.limits import Limits
from dither._internal.server.refusals import BAD_TOKEN, Refusal, for_analyst, stewards_business
from dither._internal.spec import Days, During, Loss, ProjectSpec, calendar, show

_FIRST_YEAR = 1970


@dataclass(frozen=True)
class Ask:
    """To plan or to release."""

    request: Request
    dry_run: bool


@dataclass(frozen=True)
class Look:
    """At a release that is the analyst's to see."""

    release: int
    form: Literal["answer", "csv", "label", "page"]
    table: str | None = None


@dataclass(frozen=True)
class Job:
    analyst: str
    digest: str  # of their token, which may be replaced while the job waits
    spec: ProjectSpec
    snapshot: Path
    task: Ask | Look


class Handler(Project):
    """One for each worker. It keeps its ledger, and so reads only what is new in it."""

    _job: Job

    def __init__(
        self,
        folder: Path,
        work: Path,
        limits: Limits,
        measuring: Callable[[Charge, float], AbstractContextManager[object]],
    ) -> None:
        super().__init__(folder)
        self._work, self._limits, self._measuring = work, limits, measuring
        self._ledger_spec: object = None
        self._unit_seconds = 0.0  # of the plan in hand

    def do(self, job: Job) -> str:
        self._job, task = job, job.task
        if job.spec.ledger != self._ledger_spec:
            self._ledger.use(job.spec.ledger)
            self._ledger_spec = job.spec.ledger
        self._require_token(self._gate().account())
        if isinstance(task, Look):
            return self._look(task)
        plan = self._plan(task.request)
        if task.dry_run:
            return self._preview(plan, task.request.fresh).to_json()
        if isinstance(plan, PlanFromRelease):
            return self._from_release(plan, task.request.fresh)
        self._unit_seconds = plan._plan.unit_seconds
        try:
            if plan._plan.is_free:
                self._require_unsuspended(self._gate().account())
            elif not plan._gate.standing(plan._plan, fresh=task.request.fresh).paid:
                self._require_least(plan)
            release = plan.release(fresh=task.request.fresh, notify=lambda *_: None)
        except BudgetError as error:
            raise Refusal("budget", for_analyst(str(error))) from None
        except StaleError as error:
            raise Refusal("input", for_analyst(str(error))) from None
        if release.reused and release.label.release:
            self._ledger.record_share(job.analyst, release.label.release)
        return self._message(release)

    def _from_release(self, plan: PlanFromRelease, fresh: bool) -> str:
        self._require_unsuspended(self._gate().account())
        if fresh:
            raise Refusal("input", "Give either fresh, which pays for a new answer, or from_release.")
        release = plan.release()
        self._require_small(release)
        return Released.of(release).model_dump_json()

    def _gate(self, during: During = None, each: bool = False) -> Gate:
        job, days = self._job, None if during is None else Days.parse(during)
        spec = job.spec.during(days) if days and not each else job.spec
        snapshot = Snapshot(spec, job.snapshot, self._work, days=days, unit_rows=self._limits.unit_rows)

        def policy(account: Account, cost: Loss) -> None:
            """The gate calls this under the ledger's lock."""
            self._require_token(account)
            self._require_unsuspended(account)
            policy_of(spec, self.folder)(account, cost)

        return _ServedGate(
            snapshot,
            self._ledger,
            self._file.state,
            policy,
            each,
            analyst=job.analyst,
            measuring=lambda charge: self._measuring(charge, self._limits.shortest(self._unit_seconds)),
        )

    def _plan(self, request: Request) -> Plan:
        allowance = self._gate().account().analysts[self._job.analyst].allowance
        if not allowance.amount and getattr(request, "from_release", None) is None:
            raise Refusal(
                "budget",
                "Your token has no allowance. Give from_release in place of a cost, with a release from your history.",
            )
        try:
            plan: Plan = getattr(self, request.method)(**request.arguments())
            _require_plausible(plan._gate.claim(plan._plan), self._job.spec)
            self._limits.require_bounded(plan._plan.unit_seconds)
        except InputError as error:
            raise Refusal("input", for_analyst(_without_engine(error))) from None
        return plan

    def _require_token(self, account: Account) -> None:
        if account.analysts[self._job.analyst].digest != self._job.digest:
            raise Refusal("token", BAD_TOKEN)

    def _require_unsuspended(self, account: Account) -> None:
        if account.analysts[self._job.analyst].stops >= self._limits.stops:
            raise BudgetError(
                "Your token is suspended, as too many of its queries had to be stopped. Nothing was spent. "
                "Ask the steward to lift that."
            )

    def _require_least(self, plan: Plan) -> None:
        allowance = self._ledger.account().analysts[self._job.analyst].allowance
        cost, least = plan.cost, self._limits.least_for(allowance)
        if cost.amount < least:
            raise BudgetError(
                f"Here a query costs at least {cost.currency} {show(least)}. Nothing was spent."
            )

    def _preview(self, plan: Plan, fresh: bool) -> Planned:
        if isinstance(plan, PlanFromRelease):
            return plan._preview(fresh)
        gate, refusal = plan._gate, None
        claim, standing = gate.claim(plan._plan), gate.standing(plan._plan, fresh=fresh)
        if standing.paid and standing.paid not in gate.account().releases_of(self._job.analyst):
            standing = Standing()  # or guesses at what others have asked could be tried without a trace
        if standing.paid or plan._plan.is_free:
            verdict = standing.why_free if standing.paid else FREE
        elif standing.outdated:
            refusal = for_analyst(standing.obstacle).replace(" Nothing was spent.", "")
            verdict = f"It would be refused. {refusal}"
        else:
            left = loss_of(left_facts(gate.account().allowance(self._job.analyst).add(claim).left(claim)))
            verdict = f"It would cost {plan.cost}, and leave you {left.describe(down=True)}."
            try:
                self._require_least(plan)
                gate.admit(claim)
            except BudgetError as error:
                refusal = for_analyst(str(error)).replace(" Nothing was spent.", "")
                verdict = f"It would be refused. {refusal}"
            verdict = f"{verdict} {for_analyst(plan._alternative(gate))}".strip()
        label = gate.preview(plan._plan, paid=bool(standing.paid))
        accuracy = [
            item.model_copy(update={"description": for_analyst(item.description)}) for item in label.accuracy
        ]
        return Planned(
            cost=Guarantee.of(plan.cost),
            names=plan.names,
            stored=standing.answered.release if standing.answered else None,
            refusal=refusal,
            verdict=verdict,
            label=label.model_copy(update={"accuracy": accuracy}),
        )

    def _look(self, task: Look) -> str:
        if task.form in ("label", "page"):
            label = self._own(self.label(task.release))
            return label.to_json() if task.form == "label" else label_html(label)
        release = self.recall(task.release)
        if task.form == "answer":
            return self._message(release)
        self._require_small(release)
        try:
            table = release._table(task.table, intervals=True)
        except InputError as error:
            raise Refusal("input", str(error)) from None
        print_csv(table, text := io.StringIO())
        return text.getvalue()

    def _own(self, label: Label) -> Label:
        """Someone else's wording of the same request can carry comments that are not meant for this analyst."""
        charge = self._gate().account().charges[(label.release or 0) - 1]
        if charge.claim.analyst == self._job.analyst:
            return label
        return label.model_copy(update={"request": unremarked(charge)})

    def _message(self, release: Release) -> str:
        self._require_small(release)
        label = self._own(release.label) if release.reused else release.label
        return Released.of(replace(release, label=label)).model_dump_json()

    def _require_small(self, release: Release) -> None:
        rows = sum(len(release._table(name, False)) for name in release.names)
        if rows > self._limits.rows:
            if release.label.release is None or not release._stored:
                raise Refusal(
                    "size",
                    f"The answer has {rows:,} rows, and the service sends at most {self._limits.rows:,}.",
                )
            raise Refusal(
                "size",
                f"Release {release.label.release} has {rows:,} rows, and the service sends at most "
                f"{self._limits.rows:,}. Its charge stays. The steward can export it for you.",
            )


class _ServedGate(Gate):
    def account(self) -> Account:
        """Planning reads the account too, and what goes wrong there is no fault of the request."""
        with stewards_business():
            return super().account()


def _require_plausible(claim: Claim, spec: ProjectSpec) -> None:
    """Each period has a balance for ever, and those still to come are not an analyst's to spend."""
    if not (claim.days and (period := spec.unit.period)):
        return
    numbers = claim.days.numbers(period)
    now = calendar.number(calendar.today(spec.unit.timezone), period)
    if len(numbers) > MAX_RUNS or claim.days.first.year < _FIRST_YEAR or numbers[-1] > now:
        raise InputError(
            f"A request reads at most {MAX_RUNS:,} {period}s, from {_FIRST_YEAR} to the present one. Narrow `during`."
        )


def unremarked(charge: Charge) -> str:
    """A charge's request, without comments."""
    if charge.kind != "query":
        return charge.request
    return ";\n".join(tree.sql("duckdb", comments=False) for _, tree in sql.parse(charge.request))


def _without_engine(error: BaseException) -> str:
    """The engine's complaints come from a rehearsal on empty tables. Even so, its own words are left out."""
    text, cause = str(error), error
    while not isinstance(cause, EngineError) and cause.__context__:
        cause = cause.__context__
    return text.replace(str(cause), cause.plain) if isinstance(cause, EngineError) else text
