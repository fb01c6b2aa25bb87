"""The ledger: what may be entered in it, whichever store keeps it.

Every write holds the store's lock from before it reads the balance until its entry is durable, so two processes
cannot both spend the last of a budget.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dither._internal.accounting import Loss
from dither._internal.errors import BudgetError, InputError, LedgerError, needing
from dither._internal.ledger import moving
from dither._internal.ledger.account import Account, Approval, Charge, Policy, no_policy
from dither._internal.ledger.analysts import Analyst
from dither._internal.ledger.balance import Claim
from dither._internal.ledger.chain import Chain
from dither._internal.ledger.entries import Entry, Kind
from dither._internal.ledger.sparing import note_created, require_spendable
from dither._internal.ledger.sqlite import FileStore
from dither._internal.ledger.store import RESTORE, Pages, Store
from dither._internal.spec import LedgerSpec, ProjectSpec

LEDGER_FILE = "dither.ledger"


@dataclass(frozen=True)
class _Pen:
    """Writes the one entry of a transaction."""

    pages: Pages
    chain: Chain
    account: Account

    def enter(
        self,
        kind: Kind,
        details: Mapping[str, Any],
        loss: Loss | None = None,
        time: str | None = None,
        **columns: Any,
    ) -> Account:
        """The account with the entry. That is made first, as an entry that cannot be read can never be removed."""
        nothing = self.account.budget - self.account.budget
        entry = Entry.new(kind, self.account.relation, loss or nothing, details, time, **columns)
        after = self.account.after([entry])
        self.pages.append(self.chain.plus(entry).rows(len(self.chain.hashes))[0])
        return after


class Ledger:
    """It remembers the entries that it has checked, and reads only later ones, until it is told to `use` a place."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._where, self._file = LedgerSpec(), FileStore(path)
        self.store: Store = self._file
        self._known: tuple[Chain, Account] | None = None
        self._in_use = threading.RLock()

    def use(self, where: LedgerSpec) -> None:
        """From now on the ledger is there, and the next read checks all of it."""
        with self._in_use:
            if where != self._where:
                self.store, self._where = self._store_at(where), where
            self._known = None

    def _store_at(self, where: LedgerSpec) -> Store:
        if where.url is None:
            return self._file
        with needing("server", "A ledger on PostgreSQL"):
            from dither._internal.ledger.postgres import PostgresStore
        return PostgresStore(where)

    def create(self, spec: ProjectSpec, scratch: Path) -> None:
        budget = spec.budget.loss
        opening = {"unit": spec.unit.name, "terms": spec.unit.terms, "lifetime": _exact(spec.budget.cap)}
        tables = ({"name": name, "ownership": spec.ownership(name)} for name in spec.tables)
        chain = Chain().plus(
            Entry.new("open", spec.relation, budget, opening),
            *(Entry.new("table", spec.relation, budget - budget, details) for details in tables),
        )
        self._file.create(chain.rows(), scratch)
        note_created(self.path)

    def move(self, to: LedgerSpec) -> None:
        """From the file to a database, or from the database in use back to the file."""
        require_spendable(self.path)
        source, target = self._file if to.url else self.store, self._store_at(to)
        if source is target:
            raise InputError(f"The ledger is in {self.path} already.")
        moving.move(source, target)
        self.store, self._where, self._known = target, to, None

    def chain(self) -> Chain:
        """The entries as they are, with whatever is wrong with them."""
        with self.store.transaction(write=False) as pages:
            return Chain().continued(pages)

    def account(self) -> Account:
        with self._transaction(write=False) as pen:
            return pen.account

    def charge(
        self,
        claim: Claim,
        relation: str,
        kind: str,
        request: str,
        fingerprint: str | None,
        seeded: bool = False,
        policy: Policy = no_policy,
    ) -> Account:
        """Record the charge on disk, or refuse it. The new charge is the last of the account returned."""
        require_spendable(self.path)
        cost = claim.cost
        if cost.amount <= 0 or cost.delta < 0:
            raise ValueError("a charge must be positive")
        with self._transaction(write=True) as pen:
            account = pen.account
            if (relation, cost.currency) != (account.relation, account.budget.currency):
                raise LedgerError(
                    f"This ledger adds {account.budget.currency} for {account.relation} neighbours, and "
                    f"cannot take {cost.currency} for {relation}. Use a project of its own."
                )
            account.require(claim)
            person = account.person_cost(claim)
            policy(account, person)
            details: dict[str, Any] = {
                "kind": kind,
                "request": request,
                "fingerprint": fingerprint,
                "seeded": seeded,
            }
            details |= {"each": claim.each, "person": _exact(person)} if account.period else {}
            details |= {"invariants": claim.invariants} if claim.invariants else {}
            periods = str(claim.days) if claim.days else None
            return pen.enter(
                "charge", details, cost, periods=periods, analyst=claim.analyst, reservation=claim.occurrence
            )

    def record_label(self, charge: Charge, label: Mapping[str, Any]) -> None:
        """The entry takes the time of its charge: how long a release ran depends on the data."""
        with self._transaction(write=True) as pen:
            if charge.release not in pen.account.labels:
                pen.enter("label", label, time=charge.time)

    def record_step(self, charge: Charge, step: int, mark: str, time: str) -> None:
        """A step of the stream that `charge` paid for. Each is marked once, in order."""
        with self._transaction(write=True) as pen:
            if len(pen.account.steps.get(charge.release, ())) != step - 1:
                raise LedgerError(f"Step {step} is not the next of release {charge.release}. {RESTORE}")
            pen.enter("step", {"release": charge.release, "mark": mark}, time=time)

    def record_table(self, name: str, ownership: str) -> None:
        with self._transaction(write=True) as pen:
            if (known := pen.account.tables.get(name, ownership)) != ownership:
                raise InputError(
                    f"The ledger already knows a table {name!r}, as {known}. Give another --name."
                )
            pen.enter("table", {"name": name, "ownership": ownership})

    def record_analyst(self, terms: Callable[[Account], Analyst]) -> Analyst:
        """`terms` is called under the lock, so that a revoked token cannot come back with an older allowance."""
        with self._transaction(write=True) as pen:
            analyst = terms(pen.account)
            pen.enter("analyst", analyst.facts(), analyst.allowance, analyst=analyst.name)
            return analyst

    def record_share(self, analyst: str, release: int) -> None:
        """The analyst was given a stored answer, and may see it again."""
        with self._transaction(write=True) as pen:
            if pen.account.charges[release - 1] not in pen.account.releases_of(analyst):
                pen.enter("share", {"release": release}, analyst=analyst)

    def record_stop(self, release: int) -> None:
        with self._transaction(write=True) as pen:
            charge = pen.account.charges[release - 1]
            pen.enter("stop", {"release": release}, time=charge.time, analyst=charge.claim.analyst)

    def raise_budget(self, budget: Loss, lifetime: Loss | None, reason: str) -> None:
        if not reason.strip():
            raise InputError("Raising a budget weakens the promise, so it needs a reason for the record.")
        with self._transaction(write=True) as pen:
            old, cap = pen.account.budget, pen.account.lifetime
            if budget.currency != old.currency or (budget, lifetime) == (old, cap) or not budget.covers(old):
                raise InputError(f"The budget is {old} and can only be raised. {budget} does not raise it.")
            if lifetime != cap and not (cap and lifetime and lifetime.covers(cap)):
                raise InputError(f"The lifetime cap is {cap or 'unlimited'} and can only be raised.")
            pen.enter("raise", {"reason": reason.strip(), "lifetime": _exact(lifetime)}, budget)

    def approve(self, approval: Approval, cost: Loss) -> None:
        """Reserve its claims, each of this cost, in place of any that the release held before."""
        with self._transaction(write=True) as pen:
            account = pen.account
            held = [
                claim
                for name, claims in account.reserved().items()
                if name != approval.name
                for claim in claims
            ]
            balance = account.balance(*held)
            for claim in approval.claims:
                if shortfall := balance.shortfall(claim, account.unit):
                    raise BudgetError(
                        f"There is no budget to reserve for {claim.occurrence}. {shortfall} Nothing was approved. "
                        "Give an earlier --until, or lower the cost."
                    )
                balance.add(claim)
            pen.enter("approval", approval.facts(), cost, reservation=approval.name)

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[_Pen]:
        with self._in_use, self.store.transaction(write=write) as pages:
            known, account = self._known or (Chain(), None)
            chain = known.continued(pages)
            if chain.problems:
                raise self.store.damaged(chain.problems[0])
            new = chain.entries[len(known.entries) :]
            if not account or any(entry.kind == "move" for entry in new):
                moving.require_home(self.store, moving.last_move(chain.entries))
            account = account.after(new) if account else Account.of(new)
            self._known = chain, account
            yield _Pen(pages, chain, account.after(()))


def _exact(loss: Loss | None) -> list[str] | None:
    return [str(loss.amount), str(loss.delta)] if loss else None
