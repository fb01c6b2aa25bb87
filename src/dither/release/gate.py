"""The gate, through which every plan runs: check the files, charge the ledger, and only then lend the data."""

import hashlib
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
from filelock import FileLock

from dither.errors import InputError, LedgerError, ReleaseError, WithheldError
from dither.ledger import Account, Charge, Ledger, Policy, no_policy
from dither.mechanisms import Meter
from dither.noise import SeededSource, Source
from dither.relational import Warehouse
from dither.relational.warehouse import Checked
from dither.release.label import Label
from dither.release.labelling import planned_label, released_label, up_to_date
from dither.release.plan import Plan, Progress
from dither.release.result import AnswerStore, Release

Notify = Callable[[str, bool], None]
"""Told a steward-only diagnostic before the charge, and whether it is serious. It may raise to stop."""

_log = logging.getLogger("dither")


def log_diagnostic(message: str, serious: bool) -> None:
    _log.warning("%s (steward only; not private)", message)


def _tell_steward(plan: Plan, checked: Checked, notify: Notify) -> None:
    for note in checked.notes:
        notify(note, False)
    if checked.units < plan.units_needed:
        notify(
            f"The data has about {checked.units:,} units, and this release needs about "
            f"{plan.units_needed:,} to be more than noise. {plan.remedy}",
            True,
        )
    elif any(map(checked.mostly_held_back, plan.audiences)):
        notify(f"Nearly all rows are in groups too small to be released. {plan.remedy}", True)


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

    @property
    def _answers(self) -> AnswerStore:
        return AnswerStore(self.state / "answers")

    def account(self) -> Account:
        """The ledger's account, once it is seen to agree with the project file."""
        newest = self._answers.newest()
        account, spec = self.ledger.account(), self.warehouse.spec
        if newest > len(account.charges):
            raise LedgerError(
                f"Release {newest} exists, but the ledger ends at {len(account.charges)}: it is an old copy. "
                "Restore the latest one."
            )
        if spec.budget.loss != account.budget:
            raise LedgerError(
                f"dither.toml says {spec.budget.loss}, but the ledger's budget is {account.budget}. Put it back. "
                "To raise the budget, use `dither budget`, which records a reason."
            )
        if spec.unit.name != account.unit:
            raise LedgerError(
                f"The ledger protects the unit {account.unit!r}. Put that name back in dither.toml."
            )
        for name, table in spec.tables.items():
            if name not in account.tables:
                raise LedgerError(
                    f"The ledger has no table {name!r}. Remove it from dither.toml; use `dither add`."
                )
            if table.ownership != account.tables[name]:
                raise LedgerError(
                    f"dither.toml has {name} as {table.ownership!r}, but the ledger has {account.tables[name]!r}. "
                    "Put it back: the promise made so far is about that unit."
                )
        self.warehouse.require_one_role_for_each_file()
        return account

    def stored(self, plan: Plan) -> Charge | None:
        """The earlier release that answers this plan for free, if there is one."""
        return self.account().answered(self._fingerprint(plan), plan.cost)

    def preview(self, plan: Plan, *, fresh: bool = False) -> Label:
        account = self.account()
        free = not fresh and self.stored(plan)
        return planned_label(
            plan, self.warehouse.spec, account, account.spent if free else account.spent + plan.cost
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
        return up_to_date(Label.read(account.labels[release]), account)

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
        fingerprint = self._fingerprint(plan)
        try:
            for folder in (self.state, self.state / "locks"):
                folder.mkdir(mode=0o700, exist_ok=True)
            # Identical requests queue here, so that the later ones find the first one's answer.
            turn = FileLock(self.state / "locks" / f"{fingerprint[:2]}.lock").acquire()
        except OSError as error:
            raise InputError(f"Cannot write in {self.state}: {error.strerror}. Nothing was spent.") from None
        with turn:
            account = self.account()
            if not fresh and seed is None and (earlier := account.answered(fingerprint, plan.cost)):
                return plan.reuse(self.recall(earlier.release))
            account.require(plan.cost)
            self.policy(account, plan.cost)
            return self._run(plan, fingerprint, seed, notify, progress or (lambda *_: None))

    def _run(
        self, plan: Plan, fingerprint: str, seed: int | None, notify: Notify, progress: Progress
    ) -> Release:
        spec, seeded = self.warehouse.spec, seed is not None
        with self.warehouse.check(plan.reads) as checked:
            _tell_steward(plan, checked, notify)
            account = self.ledger.charge(
                plan.cost,
                spec.relation,
                plan.kind,
                plan.request,
                None if seeded else fingerprint,
                seeded,
                self.policy,
            )
            charge = account.charges[-1]
            meter = Meter(plan.cost, Source() if seed is None else SeededSource(seed))
            try:
                # A warning that one unit's values set off would reveal the unit.
                with np.errstate(all="ignore"):
                    outcome = plan.run(checked.data, meter, progress)
            except (duckdb.Error, MemoryError, OSError) as error:
                # The engine's own message can quote a private value.
                raise ReleaseError(
                    f"Release {charge.release} failed while measuring ({type(error).__name__}), and its charge "
                    "stays. Free some disk space, or allow more memory with DITHER_MEMORY=8GB."
                ) from None
        label = released_label(plan, spec, self.ledger.account(), charge, meter, outcome)
        try:
            self._answers.save(charge.release, outcome.answers, outcome.model)
            self.ledger.record_label(charge, label.to_dict())
        except (InputError, LedgerError, OSError) as error:
            _log.warning(
                "Release %d is charged but could not be stored; keep this answer. %s", charge.release, error
            )
        _require_accepted(label)
        return Release(outcome.answers, label, False, outcome.model)

    def _fingerprint(self, plan: Plan) -> str:
        """Names a request by its meaning and declarations, and never by what is in a file."""
        spec = self.warehouse.spec
        tables = {
            table: spec.tables[table].model_dump(mode="json", exclude={"path"}, exclude_defaults=True)
            for name in plan.reads
            for table in spec.lineage(name)
        }
        content = [plan.kind, plan.identity, tables]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
