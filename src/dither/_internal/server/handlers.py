"""What a worker does for an analyst: the project's own calls, on a snapshot, with only safe words coming back.

An error from planning follows from the request and public facts, so it is passed on. So is a refusal by the
budget. Nothing else is.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from dither._internal.core import sql
from dither._internal.core.gate.gate import Gate
from dither._internal.core.gate.periods import MAX_RUNS
from dither._internal.core.gate.reuse import Standing
from dither._internal.core.ledger import Account, Charge, Claim
from dither._internal.core.ownership.snapshot import Snapshot
from dither._internal.core.release import Guarantee, Label, Release
from dither._internal.errors import BudgetError, InputError, StaleError
from dither._internal.kinds.query.plan import QueryPlan
from dither._internal.kinds.query.stored.menu import menu
from dither._internal.project.bound_plan import FREE, Plan
from dither._internal.project.project import Project
from dither._internal.project.stored_answers import PlanFromRelease, answering_release, stored_tables
from dither._internal.project.workspace import policy_of
from dither._internal.remote.messages import Book, Books, Planned, Query, Released, Request
from dither._internal.report.label_page import label_html
from dither._internal.report.ledger import left_facts, loss_of
from dither._internal.server.cautions import cautions
from dither._internal.server.copies import Copies
from dither._internal.server.downloads import Download, download
from dither._internal.server.forecasts import ladder
from dither._internal.server.jobs import Job, ListBooks, Look, Try
from dither._internal.server.limits import Limits
from dither._internal.server.refusals import BAD_TOKEN, Refusal, stewards_business
from dither._internal.server.sql_faults import refusal_of
from dither._internal.server.sql_slips import mended
from dither._internal.server.trials import Trials, expected_of
from dither._internal.server.wording import analysts_label, for_analyst
from dither._internal.spec import Days, During, Loss, ProjectSpec, calendar, show

_FIRST_YEAR = 1970
_NOTHING = ("0", "0")
_BOOKS = 20  # the latest that are listed, of those given to an analyst and of all theirs


class Handler(Project):
    """One for each worker. It keeps its ledger, and so reads only what is new in it."""

    _job: Job

    def __init__(
        self,
        folder: Path,
        work: Path,
        limits: Limits,
        measuring: Callable[[Charge, float], AbstractContextManager[object]],
        trying: Callable[[], AbstractContextManager[object]],
    ) -> None:
        super().__init__(folder)
        self._work, self._limits, self._measuring = work, limits, measuring
        self._trials = Trials(Copies(work.parent), trying)
        self._ledger_spec: object = None
        self._unit_seconds = 0.0  # of the plan in hand
        self._charging: tuple[Request, Loss] | None = None  # the request in hand, and its plan's cost
        self._menus: dict[tuple[int, bool], Book | None] = {}  # by release, and whether with its comments
        self._menus_spec: ProjectSpec | None = None

    def do(self, job: Job) -> str | Download:
        self._job, task = job, job.task
        self._charging = None
        if job.spec.ledger != self._ledger_spec:
            self._ledger.use(job.spec.ledger)
            self._ledger_spec = job.spec.ledger
        self._require_token(self._gate().account())
        if isinstance(task, ListBooks):
            return self._books().model_dump_json()
        if isinstance(task, Look):
            return self._look(task)
        if isinstance(task, Try):
            return self._try(task)
        self._require_allowance(task.request)
        plan = self._plan(task.request)
        if task.action == "plan":
            return self._preview(plan, task.request).to_json()
        if isinstance(plan, PlanFromRelease):
            release = self._from_release(plan, task.request.fresh)
            if task.action != "release":
                stem = f"table-from-release-{release.label.release}"
                return download(release, task.action, task.table, self._work, stem)
        elif task.action == "release":
            release = self._sendable(self._release(plan, task.request))
        else:
            raise Refusal("input", "Give from_release. Any other answer is downloaded from your history.")
        return Released.of(release).model_dump_json()

    def _try(self, task: Try) -> str:
        request, gate = task.request, self._gate()
        account = gate.account()
        if request.from_release is not None:
            raise Refusal(
                "input", "An answer from a release is free already. Ask for it, or leave out from_release."
            )
        self._refuse_if_suspended(account)
        if task.action == "trial":
            release, copy = self._trials.trial(self._plan(request), self._job.spec)
            self._require_small(release)
            return Released.of(release, copy).model_dump_json()
        has_cost = request.epsilon is not None or request.rho is not None
        if request.margin is not None and (has_cost or not 0 < request.margin < math.inf):
            raise Refusal("input", "A margin is a positive number, and is given in place of a cost.")
        any_cost = {} if has_cost else {str(account.budget.currency): show(account.budget.amount, down=True)}
        plan = self._plan(request.model_copy(update={"margin": None, **any_cost}))
        costs = [plan.cost.amount] if has_cost else self._affordable(plan)
        return self._trials.forecast(plan, request, costs, self._job.spec).model_dump_json()

    def _affordable(self, plan: Plan) -> list[Fraction]:
        """An analyst who can afford nothing is shown the costs that they could ask the steward for."""
        account, claim, name = plan._gate.account(), plan._gate.claim(plan._plan), self._job.analyst
        least = self._limits.least_for(account.analysts[name].allowance)
        left = min(account.allowance(name).left(claim).amount, account.balance().left(claim).amount)
        return ladder(least, left if left > 0 and left >= least else account.budget.amount)

    def _release(self, plan: Plan, request: Request) -> Release:
        self._unit_seconds, self._charging = plan._plan.unit_seconds, (request, plan.cost)
        try:
            if plan._plan.is_free:
                self._require_unsuspended(self._gate().account())
            else:
                if not request.allows(plan.cost) and not self._known_standing(plan, request.fresh).paid:
                    self._require_agreed_cost()
                if not plan._gate.standing(plan._plan, fresh=request.fresh).paid:
                    self._require_least(plan)
            release = plan.release(fresh=request.fresh, notify=lambda *_: None)
        except BudgetError as error:
            raise Refusal("budget", for_analyst(str(error))) from None
        except StaleError as error:
            raise Refusal("input", for_analyst(str(error))) from None
        if release.reused and release.label.release:
            self._ledger.record_share(self._job.analyst, release.label.release)
        return release

    def _require_agreed_cost(self) -> None:
        if self._charging and not self._charging[0].allows(cost := self._charging[1]):
            raise Refusal(
                "cost",
                f"This would now cost {cost}, which is more than you agreed to. Nothing was spent. "
                "Preview it again.",
            )

    def _from_release(self, plan: PlanFromRelease, fresh: bool) -> Release:
        self._refuse_if_suspended(self._gate().account())
        if fresh:
            raise Refusal("input", "Give either fresh, which pays for a new answer, or from_release.")
        release = plan.release()
        self._require_small(release)
        return replace(release, label=analysts_label(release.label))

    def _gate(self, during: During = None, each: bool = False) -> Gate:
        job, days = self._job, None if during is None else Days.parse(during)
        spec = job.spec.during(days) if days and not each else job.spec
        snapshot = Snapshot(spec, job.snapshot, self._work, days=days, unit_rows=self._limits.unit_rows)

        def policy(account: Account, cost: Loss) -> None:
            """The gate calls this under the ledger's lock."""
            self._require_token(account)
            self._require_unsuspended(account)
            self._require_agreed_cost()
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

    def _require_allowance(self, request: Request) -> None:
        allowance = self._gate().account().analysts[self._job.analyst].allowance
        if not allowance.amount and getattr(request, "from_release", None) is None:
            raise Refusal(
                "budget",
                "Your token has no allowance. Try queries on a synthetic copy, or build tables from a release "
                "(from_release), if you were given one.",
            )

    def _asked(self, request: Request, **changes: Any) -> Plan:
        plan: Plan = getattr(self, request.method)(**request.arguments() | changes)
        return plan

    def _plan(self, request: Request) -> Plan:
        try:
            plan = self._asked(request)
            _require_plausible(plan._gate.claim(plan._plan), self._job.spec)
            self._limits.require_bounded(plan._plan.unit_seconds)
        except InputError as error:
            if isinstance(request, Query):
                meant = mended(
                    error, request.sql, self._job.spec, lambda guess: self._asked(request, sql=guess)
                )
                raise refusal_of(error, request.sql, request.dialect, meant) from None
            raise refusal_of(error, None) from None
        return plan

    def _refuse_if_suspended(self, account: Account) -> None:
        try:
            self._require_unsuspended(account)
        except BudgetError as error:
            raise Refusal("budget", str(error)) from None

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

    def _preview(self, plan: Plan, request: Request) -> Planned:
        fresh = request.fresh
        if isinstance(plan, PlanFromRelease):
            planned = plan._preview(fresh)
            shown: dict[str, Any] = dict(planned) | {"label": analysts_label(planned.label)}
            return Planned(
                **shown,
                max_cost=_NOTHING,
                covers=planned.label.covers,
                needs_fresh=False,
                free_from=None,
                can_try=False,
                expected=None,
            )
        gate, refusal, free_from = plan._gate, None, None
        claim, standing = gate.claim(plan._plan), self._known_standing(plan, fresh)
        is_free = bool(standing.paid or plan._plan.is_free)
        if is_free:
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
            if isinstance(plan._plan, QueryPlan) and (free_from := answering_release(plan._plan, gate)):
                verdict += (
                    f" Release {free_from} can answer it for free, with figures that agree with its own."
                )
        can_try = self._trials.can_try(plan)
        cost, label = Guarantee.of(plan.cost), gate.preview(plan._plan, paid=bool(standing.paid))
        return Planned(
            cost=cost,
            names=plan.names,
            stored=standing.answered.release if standing.answered else None,
            refusal=refusal,
            verdict=verdict,
            label=analysts_label(label),
            max_cost=_NOTHING if is_free else cost.exact,
            covers=label.covers,
            needs_fresh=bool(standing.outdated),
            free_from=free_from,
            can_try=can_try,
            expected=None if is_free or can_try else expected_of(plan),
            cautions=[] if is_free else cautions(request, gate, plan._plan.reads),
        )

    def _known_standing(self, plan: Plan, fresh: bool) -> Standing:
        """Without others' releases, or guesses at what they have asked could be tried without a trace."""
        gate = plan._gate
        standing = gate.standing(plan._plan, fresh=fresh)
        is_theirs = standing.paid and standing.paid not in gate.account().releases_of(self._job.analyst)
        return Standing() if is_theirs else standing

    def _look(self, task: Look) -> str | Download:
        if task.form == "label" or task.form == "page":
            label = self._own(self.label(task.release))
            return label.to_json() if task.form == "label" else label_html(label)
        release = self._sendable(self.recall(task.release))
        if task.form == "answer":
            return Released.of(release).model_dump_json()
        return download(release, task.form, task.table, self._work, f"release-{task.release}")

    def _books(self) -> Books:
        gate, books = self._gate(), list[Book]()
        account = gate.account()
        queries = [each for each in account.releases_of(self._job.analyst) if each.kind == "query"]
        given = [each for each in queries if each.claim.analyst != self._job.analyst]
        if self._job.spec != self._menus_spec:
            self._menus, self._menus_spec = {}, self._job.spec
        for charge in reversed(queries):
            if charge.release in account.labels and (
                charge in given[-_BOOKS:] or charge in queries[-_BOOKS:]
            ):
                # The steward's titles are for readers, but another analyst's are not.
                key = charge.release, charge.claim.analyst in (None, self._job.analyst)
                if key not in self._menus:
                    self._menus[key] = _book(gate, charge, charge.request if key[1] else unremarked(charge))
                books += filter(None, [self._menus[key]])
        return Books(books=books)

    def _own(self, label: Label) -> Label:
        """Someone else's wording of the same request can carry comments that are not meant for this analyst."""
        label = analysts_label(label)
        charge = self._gate().account().charges[label.release - 1] if label.release else None
        if charge and charge.claim.analyst != self._job.analyst:
            return label.model_copy(update={"request": unremarked(charge)})
        return label

    def _sendable(self, release: Release) -> Release:
        self._require_small(release)
        label = self._own(release.label) if release.reused else analysts_label(release.label)
        return replace(release, label=label)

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


def _book(gate: Gate, charge: Charge, request: str) -> Book | None:
    with suppress(InputError):  # one that is lost, or that no longer fits the tables, has nothing to offer
        if (stored := stored_tables(gate, charge)) and (tables := menu(request, gate.warehouse, stored)):
            covers = str(charge.claim.days) if charge.claim.days else None
            return Book(
                release=charge.release, date=charge.time, covers=covers, weight=stored.weight, tables=tables
            )
    return None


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
