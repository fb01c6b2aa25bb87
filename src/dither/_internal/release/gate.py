"""The gate, through which every plan runs: check the files, charge the ledger, and only then lend the data."""

import logging
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from dither._internal.errors import BudgetError, InputError, LedgerError, WithheldError
from dither._internal.files import private_folder, reserve, scratch_folder, take_turn, writing_in
from dither._internal.ledger import Account, Charge, Claim, Ledger, Policy, no_policy
from dither._internal.noise import SeededSource, Source
from dither._internal.relational import Warehouse
from dither._internal.relational.ownership import require_graph_plan
from dither._internal.release.agreement import require_agreement
from dither._internal.release.label import Label, read_label
from dither._internal.release.labelling import planned_label, released_label, up_to_date
from dither._internal.release.measuring import measure, uninterrupted
from dither._internal.release.naming import declarations, digest
from dither._internal.release.periods import MAX_RUNS
from dither._internal.release.plan import Outcome, Plan, Progress
from dither._internal.release.result import Release
from dither._internal.release.resuming import Checkpoints, holding, read_checkpoint
from dither._internal.release.steward import Notify, log_diagnostic, tell_steward
from dither._internal.release.store import AnswerStore

_RESERVE = 2_000_000  # bytes of disk that are held for the answer while it is measured
_log = logging.getLogger("dither")


def _require_accepted(label: Label) -> None:
    if label.status == "withheld":
        raise WithheldError(
            f"Release {label.release} is withheld, and its charge stays. {' '.join(label.notes)} "
            "Another try is a new charge: spend more on it, leave columns out, or relax the limit."
        )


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
    def _answers(self) -> AnswerStore:
        return AnswerStore(self.state / "answers", self.ledger.store)

    @property
    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(self.state / "checkpoints")

    def account(self) -> Account:
        """The ledger's account, once it is seen to agree with the project file."""
        newest = self._answers.newest()
        account, spec = self.ledger.account(), self.warehouse.spec
        if newest > len(account.charges):
            raise LedgerError(
                f"Release {newest} exists, but the ledger ends at {len(account.charges)}: it is an old copy. "
                "Restore the latest one."
            )
        require_agreement(spec, account)
        self.warehouse.require_one_role_for_each_file()
        for charge in account.charges:  # a process may have died between storing an answer and saying so
            if charge.release not in account.labels and (label := self._answers.label(charge.release)):
                account.labels[charge.release] = label
                self._publish(charge, label)
        return account

    def _publish(self, charge: Charge, label: dict[str, Any]) -> None:
        with suppress(LedgerError):  # `account` takes the label from the store, and tries again
            self._answers.share(charge.release)
            self.ledger.record_label(charge, label)

    def lost_answers(self) -> list[int]:
        """The finished releases whose stored answers cannot be read."""
        lost = []
        for release in self.account().labels:
            try:
                self._answers.load(release)
            except InputError:
                lost.append(release)
        return lost

    def stored(self, plan: Plan) -> Charge | None:
        """The earlier release that answers this plan for free, if there is one."""
        fingerprint = self._fingerprint(plan)
        return self.account().answered(fingerprint, plan.cost) if fingerprint else None

    def paused(self, plan: Plan) -> Charge | None:
        """The unfinished release of this plan that has a checkpoint to go on from, if there is one."""
        fingerprint = self._fingerprint(plan) if plan.resumes else None
        return self._checkpoints.unfinished(self.account(), fingerprint, plan.cost) if fingerprint else None

    def claim(self, plan: Plan) -> Claim:
        spec, days = self.warehouse.spec, self.warehouse.days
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

    def preview(self, plan: Plan, *, fresh: bool = False) -> Label:
        return planned_label(
            plan,
            self.warehouse.spec,
            self.account(),
            self.claim(plan),
            fresh or not (self.stored(plan) or self.paused(plan)),
        )

    def label(self, release: int | None = None) -> Label:
        account = self.account()
        if not account.labels and release is None:
            raise InputError("Nothing has been released yet. Run `dither query` or `dither synth` first.")
        release = max(account.labels) if release is None else release
        if release not in account.labels:
            known = 0 < release <= len(account.charges)
            problem = "was charged but did not finish, so it has no label" if known else "does not exist"
            raise InputError(f"Release {release} {problem}. `dither ledger` lists the releases.")
        return up_to_date(read_label(account.labels[release]), account)

    def recall(self, release: int | None = None) -> Release:
        label = self.label(release)
        assert label.release is not None
        _require_accepted(label)
        answers, model = self._answers.load(label.release)
        return Release(answers, label, True, model)

    def release(
        self,
        plan: Plan,
        *,
        fresh: bool = False,
        seed: int | None = None,
        notify: Notify = log_diagnostic,
        progress: Progress | None = None,
    ) -> Release:
        claim, fingerprint = self.claim(plan), None if seed is not None else self._fingerprint(plan)
        reuse = fingerprint and not fresh
        with ExitStack() as turn:
            if reuse and not self.stored(plan):
                # Identical requests queue here, so that the later ones find the first one's answer.
                with writing_in(self.state):
                    turn.enter_context(take_turn(self.state, "locks", f"{fingerprint!s:.3}.lock"))
                turn.enter_context(self.ledger.store.turn(str(fingerprint)))
            if reuse and (earlier := self.stored(plan)):
                return plan.reuse(self.recall(earlier.release))
            if paused := self.paused(plan) if reuse else None:
                turn.enter_context(holding(self._checkpoints.file(paused)))
                if self.paused(plan) != paused:  # the process that held it has just finished
                    return plan.reuse(self.recall(paused.release))
                read_checkpoint(self._checkpoints.file(paused))
            else:
                self.admit(claim)
            release = self._run(plan, claim, fingerprint, seed, notify, progress or (lambda *_: None), paused)
        _require_accepted(release.label)
        return release

    def _run(
        self,
        plan: Plan,
        claim: Claim,
        fingerprint: str | None,
        seed: int | None,
        notify: Notify,
        progress: Progress,
        paused: Charge | None,
    ) -> Release:
        spec = self.warehouse.spec
        with ExitStack() as storing:
            scratch = storing.enter_context(scratch_folder(self.warehouse.work))
            with writing_in(self.state):
                private_folder(self._answers.folder)
                reserve(scratch / "reserve", _RESERVE)
            with ExitStack() as lent, self.warehouse.check(plan.reads) as checked:
                if not self.analyst:
                    tell_steward(plan, checked, notify)
                if paused:
                    account = self.account()
                else:
                    seeded = seed is not None
                    account = self.ledger.charge(
                        claim, spec.relation, plan.kind, plan.request, fingerprint, seeded, self.policy
                    )
                charge = paused or account.charges[-1]
                resumes = plan.resumes and fingerprint and not claim.each
                checkpoint = self._checkpoints.file(charge) if resumes else None
                if checkpoint and not paused:
                    storing.enter_context(holding(checkpoint))
                    checkpoint.unlink(missing_ok=True)
                lent.enter_context(self.measuring(charge))
                source = Source() if seed is None else SeededSource(seed)
                outcome, meter = measure(
                    plan, checked, charge, spec.unit.period, source, progress, checkpoint
                )
                storing.enter_context(uninterrupted())
            with suppress(OSError):
                (scratch / "reserve").unlink()
            with suppress(LedgerError):  # a paid answer is not lost for want of the latest total
                account = self.ledger.account()
            label = released_label(plan, spec, account, charge, meter, outcome)
            if checkpoint:  # before any output, so that no crash can leave both
                checkpoint.unlink(missing_ok=True)
            stored = self._store(charge, label, outcome, scratch)
            return Release(outcome.answers, label, False, outcome.model, stored)

    def _store(self, charge: Charge, label: Label, outcome: Outcome, scratch: Path) -> bool:
        try:
            self._answers.save(label.to_dict(), outcome.answers, outcome.model, scratch)
            stored = True
        except (InputError, OSError, MemoryError, duckdb.OutOfMemoryException):
            _log.warning("There is no room to store release %d, so keep this copy of it.", charge.release)
            stored = False
            shutil.rmtree(scratch / "answer", ignore_errors=True)
        self._publish(charge, label.to_dict())
        return stored

    def _fingerprint(self, plan: Plan) -> str | None:
        """Names a request by its meaning and declarations, and never by what is in a file.

        Code and tables in memory have no name that says whether they have changed, so they get none.
        """
        if not plan.reusable or self.warehouse.in_memory(plan.reads):
            return None
        spec, days = self.warehouse.spec, self.warehouse.days
        tables = declarations(spec, plan.reads, without={"path"})
        return digest([plan.kind, plan.identity, tables, days and str(days), self.each, spec.unit.timezone])
