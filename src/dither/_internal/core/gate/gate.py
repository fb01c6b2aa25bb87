"""The gate, through which every plan runs: check the files, charge the ledger, and only then lend the data.

Privacy. `_run` is the only caller of `measure`, and reaches it only with a charge that is in the ledger: a new one, or
an unfinished one whose ticket matches the rows. All else that the gate returns is a stored answer, or
from public tables alone.
"""

import logging
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from dither._internal.core.gate.agreement import require_agreement
from dither._internal.core.gate.answer_store import AnswerStore
from dither._internal.core.gate.checkpoints import read_checkpoint
from dither._internal.core.gate.contents import Contents, ContentsCache, difference
from dither._internal.core.gate.diagnostics import tell_steward
from dither._internal.core.gate.fingerprints import declarations, digest
from dither._internal.core.gate.metered_run import measure, uninterrupted
from dither._internal.core.gate.periods import MAX_RUNS
from dither._internal.core.gate.reuse import Records, Request, Standing
from dither._internal.core.gate.tickets import Ticket, Tickets, outcome_digest
from dither._internal.core.ledger import Account, Charge, Claim, Ledger, Policy, no_policy
from dither._internal.core.noise import SeededSource
from dither._internal.core.ownership import Reads
from dither._internal.core.ownership.loader import require_graph_plan
from dither._internal.core.ownership.warehouse import Checked, Warehouse
from dither._internal.core.release import Label, Outcome, Plan, Progress, Release, read_label
from dither._internal.core.release.label_builder import planned_label, relabelled, released_label, up_to_date
from dither._internal.errors import (
    BudgetError,
    InputError,
    LedgerError,
    OldCopyError,
    ReleaseError,
    StaleError,
    WithheldError,
)
from dither._internal.files import (
    private_folder,
    require_room,
    reserve,
    scratch_folder,
    take_turn,
    writing_in,
)
from dither._internal.notes import Notify, log_diagnostic

_RESERVE = 2_000_000  # bytes of disk that are held for the answer while it is measured
_TWIN_SECONDS = 15  # for which the same request from another machine is waited for
_log = logging.getLogger("dither")


class _Overtaken(Exception):
    """Another process has charged or finished the same request meanwhile, so it must be looked at again."""


def _require_accepted(label: Label) -> None:
    if label.status == "withheld":
        raise WithheldError(
            f"Release {label.release} is withheld, and its charge stays. {' '.join(label.notes)} "
            "Another try is a new charge: spend more on it, leave columns out, or relax the limit."
        )


@dataclass(frozen=True)
class _Run:
    """One call of `Gate.releasing`."""

    request: Request
    fresh: bool
    seed: int | None
    notify: Notify
    progress: Progress


@dataclass(frozen=True)
class Gate:
    warehouse: Warehouse
    ledger: Ledger
    state: Path  # a folder that only the steward can read
    policy: Policy = no_policy  # checked again under the ledger's lock
    each: bool = False  # every period of the warehouse's days is measured apart
    occurrence: str | None = None  # of a declared release
    analyst: str | None = None  # who asks through the service, and is told nothing that the steward would be
    measuring: Callable[[Charge], AbstractContextManager[object]] = nullcontext  # held while the data is lent

    @property
    def records(self) -> Records:
        answers = AnswerStore(self.state / "answers", self.ledger.store)
        return Records(answers, Tickets(self.state / "tickets"), self.state / "checkpoints")

    @property
    def _cache(self) -> ContentsCache:
        return ContentsCache(self.warehouse, self.state / "contents")

    def contents(self, reads: Reads) -> Contents:
        """What tells these tables' rows, on the warehouse's days, from any others."""
        return self._cache.current(reads)

    def change_since(self, charge: Charge, tables: Collection[str]) -> str | None:
        """What to say of the rows that this release read from these tables, unless they are the same."""
        return self._cache.change_since(self.records.answers.contents(charge), tables)

    def account(self) -> Account:
        """The ledger's account, once it is seen to agree with the project file."""
        answers = self.records.answers
        newest = answers.newest()
        account, spec = self.ledger.account(), self.warehouse.spec
        if newest > len(account.charges):
            raise LedgerError(
                f"Release {newest} exists, but the ledger ends at {len(account.charges)}: it is an old copy. "
                "Restore the latest one."
            )
        require_agreement(spec, account)
        self.warehouse.require_one_role_for_each_file()
        for charge in account.charges:  # a process may have died between storing an answer and saying so
            if charge.release not in account.labels and (label := answers.label(charge)):
                account.labels[charge.release] = label
                self._publish(charge, label)
        return account

    def _publish(self, charge: Charge, label: dict[str, Any]) -> None:
        with suppress(LedgerError):  # `account` takes the label from the store, and tries again
            self.records.answers.share(charge)
            self.ledger.record_label(charge, label)

    def lost_answers(self) -> list[int]:
        """The finished releases whose stored answers cannot be read, other than those that a recovery listed."""
        lost, account = [], self.account()
        for release in sorted(account.labels.keys() - account.recovered("releases")):
            try:
                self.records.answers.load(account.charges[release - 1])
            except InputError:
                lost.append(release)
        return lost

    def standing(self, plan: Plan, *, fresh: bool = False) -> Standing:
        """If the plan was charged before, this may take a pass over its tables."""
        return self.records.standing(self._request(plan), self.account(), fresh)

    def claim(self, plan: Plan) -> Claim:
        spec, days = self.warehouse.spec, self.warehouse.days
        if plan.is_free:
            return Claim(plan.cost)
        require_graph_plan(spec, plan.reads)
        if spec.unit.period and not days:
            raise InputError(
                f"The budget is for each {spec.unit.period}, so a release must name its time, as in --during 2026-03."
            )
        if self.each and not spec.unit.period:
            raise InputError("--each is for a unit with a period. Here, group by the time column instead.")
        if self.each and days and spec.unit.period and len(days.numbers(spec.unit.period)) > MAX_RUNS:
            raise InputError(f"--each measures at most {MAX_RUNS:,} periods at a time. Name a shorter time.")
        if days and not any(map(spec.is_timed, plan.reads)):
            raise InputError('--during needs a time column. Name one in dither.toml, as time = "COLUMN".')
        return Claim(plan.cost, days, self.each, self.occurrence, tuple(plan.invariants), self.analyst)

    def admit(self, claim: Claim) -> None:
        """Raise whatever would refuse the charge now."""
        account = self.account()
        account.require(claim)
        if claim.invariants and self.policy is not no_policy:
            raise BudgetError(
                "An exact total has no limit on its loss, so no policy allows one. Nothing was spent."
            )
        self.policy(account, account.person_cost(claim))

    def preview(self, plan: Plan, *, paid: bool) -> Label:
        to_pay = not (paid or plan.is_free)
        return planned_label(plan, self.warehouse.spec, self.account(), self.claim(plan), to_pay)

    def label(self, release: int | None = None) -> Label:
        account = self.account()
        if not account.labels and release is None:
            raise InputError("Nothing has been released yet. Run `dither query` or `dither synth` first.")
        release = max(account.labels) if release is None else release
        if release not in account.labels:
            known = 0 < release <= len(account.charges)
            problem = "was charged but did not finish, so it has no label" if known else "does not exist"
            advice = "Repeat its request to finish it" if known else "`dither ledger` lists the releases"
            raise InputError(f"Release {release} {problem}. {advice}.")
        return up_to_date(read_label(account.labels[release]), account)

    def recall(self, release: int | None = None) -> Release:
        found = self._stored(release)
        _require_accepted(found.label)
        return found

    def _stored(self, release: int | None) -> Release:
        label = self.label(release)
        answers, model = self.records.answers.load(self._charge_of(label))
        return Release(answers, label, True, model)

    def _charge_of(self, label: Label) -> Charge:
        assert label.release is not None
        return self.ledger.account().charges[label.release - 1]

    def delivered(self, release: Release) -> None:
        """Its answer has been handed over, so the same request with --fresh is a new one from now on."""
        if release._stored:
            self.records.tickets.remove(self._charge_of(release.label).ticket)

    def release(self, plan: Plan, **options: Any) -> Release:
        with self.releasing(plan, **options) as release:
            return release

    @contextmanager
    def releasing(
        self,
        plan: Plan,
        *,
        fresh: bool = False,
        seed: int | None = None,
        notify: Notify = log_diagnostic,
        progress: Progress | None = None,
    ) -> Iterator[Release]:
        """The release counts as delivered if the block ends without an error. Until then it can be had again."""
        if plan.is_free:
            outcome = plan.without_private_data()
            label = self.preview(plan, paid=True).model_copy(
                update={"status": "released", "notes": outcome.notes}
            )
            yield Release(outcome.answers, label, False, _stored=False)
            return
        request = self._request(plan, seeded=seed is not None)
        run = _Run(request, fresh, seed, notify, progress or (lambda *_: None))
        deadline = time.monotonic() + _TWIN_SECONDS
        while True:
            with ExitStack() as held:
                try:
                    release, charge = self._obtain(run, held, deadline)
                except _Overtaken:
                    continue
                if release.label.status != "withheld":
                    yield release
                if release._stored:
                    self.records.tickets.remove(charge.ticket)
            return _require_accepted(release.label)

    def _obtain(self, run: _Run, held: ExitStack, deadline: float) -> tuple[Release, Charge]:
        request, records = run.request, self.records

        def look() -> tuple[Account, Standing]:
            account = self.account()
            return account, Standing() if run.seed is not None else records.standing(
                request, account, run.fresh
            )

        account, standing = look()
        if request.fingerprint and not (run.fresh or standing.answered):
            # Identical requests queue here, so that the later ones find the first one's answer.
            with writing_in(self.state):
                held.enter_context(take_turn(self.state, "locks", f"{request.fingerprint:.3}.lock"))
            account, standing = look()
            if not standing.paid and time.monotonic() < deadline and self._runs_elsewhere(request, account):
                time.sleep(0.1)
                raise _Overtaken
        if standing.outdated:
            raise StaleError(standing.obstacle)
        if (charge := standing.unfinished) and charge.ticket:
            with writing_in(self.state):
                held.enter_context(records.tickets.holding(charge.ticket))
            if not records.tickets.read(charge.ticket) or charge not in request.earlier(self.account()):
                raise _Overtaken
        if (charge := standing.paid) and records.answers.label(charge):
            stored = relabelled(self._stored(charge.release), request.plan, self.warehouse.spec)
            return stored if stored.label.status == "withheld" else request.plan.reuse(stored), charge
        if not charge:
            self.admit(request.claim)
        return self._run(run, charge, len(account.charges), held)

    def _runs_elsewhere(self, request: Request, account: Account) -> bool:
        newest = next(iter(request.earlier(account)), None)
        if (
            self.ledger.store.kind == "file"
            or not (newest and newest.ticket)
            or newest.release in account.labels
        ):
            return False
        return not self.records.tickets.read(newest.ticket)

    def _run(self, run: _Run, paid: Charge | None, seen: int, held: ExitStack) -> tuple[Release, Charge]:
        plan, spec = run.request.plan, self.warehouse.spec
        with ExitStack() as storing:
            scratch = storing.enter_context(scratch_folder(self.warehouse.work))
            with writing_in(self.state):
                private_folder(self.records.answers.folder)
                reserve(scratch / "reserve", _RESERVE)
                require_room(scratch, plan.size)
            with ExitStack() as lent, self._cache.checking(plan.reads) as checked:
                contents = checked.contents if plan.measures else {}
                if paid:
                    account, charge, ticket = self.account(), paid, self._ticket_of(paid, contents)
                else:
                    ticket = Ticket.new(contents, repeats=bool(run.request.fingerprint) and not plan.resumes)
                    account = self._charge(run, checked, ticket, seen, held)
                    charge = account.charges[-1]
                checkpoint = self._checkpoint(run.request, charge, is_new=not paid)
                lent.enter_context(self.measuring(charge))
                source = ticket.source() if run.seed is None else SeededSource(run.seed)
                can_finish = bool(self.records.tickets.read(ticket.name))
                outcome, meter = measure(
                    plan, checked, charge, spec.unit.period, source, run.progress, checkpoint, can_finish
                )
                storing.enter_context(uninterrupted())
            if ticket.shown and ticket.shown != outcome_digest(outcome):
                self.records.tickets.remove(ticket.name)
                raise ReleaseError(
                    f"Release {charge.release} did not come out as it did before, and a charge gives one answer. "
                    "Use the copy that was written or printed then, or pay for a new one with --fresh."
                )
            with suppress(OSError):
                (scratch / "reserve").unlink()
            try:
                account = self.ledger.account()
            except OldCopyError:
                if (plan.restarts or plan.resumes) and not ticket.secret:
                    raise  # a copy of the project may have finished it too, with other noise
            except LedgerError:
                pass  # a paid answer is not lost for want of the latest total
            label = released_label(plan, spec, account, charge, meter, outcome)
            if checkpoint:  # before any output, so that no crash can leave both
                checkpoint.unlink(missing_ok=True)
            stored = self._store(charge, ticket, label, outcome, scratch)
            return Release(outcome.answers, label, False, outcome.model, stored, bool(paid)), charge

    def _charge(self, run: _Run, checked: Checked, ticket: Ticket, seen: int, held: ExitStack) -> Account:
        """`seen` is how many charges there were when the request was found to be new."""
        request, tickets, plan = run.request, self.records.tickets, run.request.plan
        if not self.analyst:
            tell_steward(plan, checked, run.notify)

        def require_first(account: Account) -> None:
            twins = [] if run.fresh or not request.fingerprint else request.earlier(account)
            if twins and twins[0].release > seen:
                raise _Overtaken

        if run.seed is None and (request.fingerprint or plan.restarts):
            with writing_in(self.state):
                held.enter_context(tickets.holding(ticket.name))
            tickets.write(ticket)
        try:
            return self.ledger.charge(
                request.claim,
                self.warehouse.spec.relation,
                plan.kind,
                plan.request,
                request.fingerprint,
                run.seed is not None,
                self.policy,
                ticket.name,
                self.warehouse.file_marks(plan.reads),
                require_first,
            )
        except (BudgetError, _Overtaken):  # after any other error the charge may stand
            tickets.remove(ticket.name)
            raise

    def _ticket_of(self, charge: Charge, contents: dict[str, str]) -> Ticket:
        ticket = self.records.tickets.read(charge.ticket) or Ticket.new(contents, repeats=False)
        if changed := difference(ticket.contents, contents):
            raise StaleError(f"Release {charge.release} cannot be finished, as {changed}. Nothing was spent.")
        return ticket

    def _checkpoint(self, request: Request, charge: Charge, is_new: bool) -> Path | None:
        if not (request.plan.resumes and request.fingerprint) or self.each:
            return None
        file = self.records.checkpoint(charge)
        private_folder(file.parent)
        if is_new:
            file.unlink(missing_ok=True)
        elif file.exists():
            read_checkpoint(file)
        return file

    def _store(self, charge: Charge, ticket: Ticket, label: Label, outcome: Outcome, scratch: Path) -> bool:
        stored = True
        try:
            self.records.answers.save(charge, label.to_dict(), outcome, ticket.contents, scratch)
        except (InputError, OSError, MemoryError, duckdb.Error):
            stored = False
            shutil.rmtree(scratch / "answer", ignore_errors=True)
            again = (
                " With room, the same request makes it again for free." if self._kept(ticket, outcome) else ""
            )
            _log.warning(
                "There is no room to store release %d, so keep this copy of it.%s", charge.release, again
            )
        self._publish(charge, label.to_dict())
        return stored

    def _kept(self, ticket: Ticket, outcome: Outcome) -> bool:
        """Before an answer leaves unstored: tie its ticket to that very answer, or else give the ticket up."""
        with suppress(InputError, OSError, MemoryError):
            if ticket.secret:
                self.records.tickets.write(ticket.model_copy(update={"shown": outcome_digest(outcome)}))
                return True
        self.records.tickets.remove(ticket.name)
        return False

    def _request(self, plan: Plan, seeded: bool = False) -> Request:
        """Its fingerprint names it by its meaning and declarations, and never by what is in a file."""
        spec, days, fingerprint = self.warehouse.spec, self.warehouse.days, None
        if plan.reusable and not seeded:
            tables = declarations(spec, plan.reads, without={"path"})
            fingerprint = digest(
                [plan.kind, plan.identity, tables, days and str(days), self.each, spec.unit.timezone]
            )
        contents = cache(lambda: self.contents(plan.reads if plan.measures else {}))
        return Request(plan, self.claim(plan), fingerprint, contents)
