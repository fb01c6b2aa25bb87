"""The ledger: what may be entered in it, whichever store keeps it.

Every write holds the store's lock from before it reads the balance until its entry is durable, so two processes
cannot both spend the last of a budget. It holds the lock of the ledger's `witness` too, so two copies cannot either.
"""

import secrets
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dither._internal.core.ledger import moves
from dither._internal.core.ledger.account import Account, Approval, Charge, Policy, no_policy
from dither._internal.core.ledger.analysts import Analyst
from dither._internal.core.ledger.audit_guard import is_disposable, note_created, require_spendable
from dither._internal.core.ledger.balance import Claim
from dither._internal.core.ledger.chain import Chain
from dither._internal.core.ledger.entries import Entry, Kind
from dither._internal.core.ledger.recovery import recovered
from dither._internal.core.ledger.sqlite import FileStore
from dither._internal.core.ledger.store import RECOVER, RESTORE, Store, Transaction
from dither._internal.core.ledger.witness import Head, Witness
from dither._internal.errors import BudgetError, InputError, LedgerError, OldCopyError, needing
from dither._internal.spec import LedgerSpec, Loss, ProjectSpec

LEDGER_FILE = "dither.ledger"


@dataclass
class _EntryWriter:
    """Writes the one entry of a transaction."""

    transaction: Transaction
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
        self.chain = self.chain.plus(entry)
        self.transaction.append(self.chain.rows(len(self.chain.hashes) - 1)[0])
        return after


class Ledger:
    """It remembers the entries that it has checked, and reads only later ones, until it is told to `use` a place."""

    def __init__(self, path: Path, *, witnessed: bool = True) -> None:
        self.path, self._witnessed = path, witnessed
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
            from dither._internal.core.ledger.postgres import PostgresStore
        return PostgresStore(where)

    def create(self, spec: ProjectSpec, scratch: Path) -> None:
        budget = spec.budget.loss
        opening = {"unit": spec.unit.name, "terms": spec.unit.terms, "lifetime": _exact(spec.budget.cap)}
        opening["id"] = secrets.token_hex(16)  # so that two ledgers never begin alike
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

        def require_latest(chain: Chain, transaction: Transaction) -> None:
            self._require_instance(Account.of(chain.entries), transaction)
            self._require_witnessed(chain, Witness(chain.name).head())

        moves.move(source, target, require_latest)
        self.store, self._where, self._known = target, to, None
        self.account()  # which tells the witness

    def recover(self, reason: str, scratch: Path) -> Account:
        """Enter all that the witness has and this copy lacks, and make this copy the one that counts."""
        require_spendable(self.path)
        if not reason.strip():
            raise InputError("The ledger keeps the reason for a recovery. Give one, with --reason.")
        was_missing = self.store is self._file and not self.path.exists()
        if was_missing and (seen := next((w for w in Witness.every() if w.has_any([self._place])), None)):
            self._file.create(seen.chain().rows()[:1], scratch)
        with self._in_use, ExitStack() as afterwards:
            self._known = None
            with self.store.transaction(write=True) as transaction:
                ours = Chain().continued(transaction)
                if ours.problems:
                    raise self.store.damaged(ours.problems[0])
                moves.require_home(self.store, moves.last_move(ours.entries))
                witness = Witness(ours.name)
                copy = afterwards.enter_context(witness.locked())
                whole, facts = recovered(ours, witness.chain())
                writer = _EntryWriter(transaction, whole, Account.of(whole.entries))
                is_copy = writer.account.instance not in (None, transaction.instance())
                if whole is ours and not (is_copy or was_missing):
                    raise InputError(
                        "The ledger lacks nothing that this machine has seen, so it needs no recovery."
                    )
                for row in whole.rows(len(ours.hashes)):
                    transaction.append(row)
                if moves.last_move(whole.entries)["to"] == self.store.kind:
                    writer.enter(
                        "recover", facts | {"reason": reason.strip(), "instance": transaction.instance()}
                    )
            if copy:
                copy.keep(writer.chain)
                copy.note(self._folder, [self._place])
        return self.account()

    def chain(self) -> Chain:
        """The entries as they are, with whatever is wrong with them."""
        with self.store.transaction(write=False) as transaction:
            return Chain().continued(transaction)

    def account(self) -> Account:
        with self._in_use:
            chain, account = self._read()
            if witness := self._witness(chain):
                head = witness.head()
                if head and not chain.accounts_for(*head):  # another process may have written since
                    chain, account = self._read()
                    self._require_witnessed(chain, head)
                is_behind = head != (len(chain.hashes), chain.head)
                if _has_history(chain) and (is_behind or not witness.has_any([self._place])):
                    with witness.locked() as copy:
                        if copy and copy.head == head:
                            copy.keep(chain)
                            copy.note(self._folder, [self._place])
            return account.after(())

    def charge(
        self,
        claim: Claim,
        relation: str,
        kind: str,
        request: str,
        fingerprint: str | None,
        seeded: bool = False,
        policy: Policy = no_policy,
        ticket: str | None = None,
        sources: Collection[str] = (),
        first: Callable[[Account], None] = lambda account: None,
    ) -> Account:
        """Record the charge on disk, or refuse it. The new charge is the last of the account returned.

        `sources` are marks of the files that it reads, which only the witness gets. `first` is called under the
        lock before any other check, and may raise.
        """
        require_spendable(self.path)
        cost = claim.cost
        if cost.amount <= 0 or cost.delta < 0:
            raise ValueError("a charge must be positive")
        with self._transaction(sources) as writer:
            account = writer.account
            if (relation, cost.currency) != (account.relation, account.budget.currency):
                raise LedgerError(
                    f"This ledger adds {account.budget.currency} for {account.relation} neighbours, and "
                    f"cannot take {cost.currency} for {relation}. Use a project of its own."
                )
            first(account)
            account.require(claim)
            person = account.person_cost(claim)
            policy(account, person)
            details: dict[str, Any] = {
                "kind": kind,
                "request": request,
                "fingerprint": fingerprint,
                "seeded": seeded,
                "ticket": ticket,
            }
            if not account.instance and (instance := writer.transaction.instance()):
                details["instance"] = instance
            details |= {"each": claim.each, "person": _exact(person)} if account.period else {}
            details |= {"invariants": claim.invariants} if claim.invariants else {}
            periods = str(claim.days) if claim.days else None
            return writer.enter(
                "charge", details, cost, periods=periods, analyst=claim.analyst, reservation=claim.occurrence
            )

    def record_label(self, charge: Charge, label: Mapping[str, Any]) -> None:
        """The entry takes the time of its charge: how long a release ran depends on the data."""
        with self._transaction() as writer:
            if charge.release not in writer.account.labels:
                writer.enter("label", label, time=charge.time)

    def record_step(self, charge: Charge, step: int, mark: str, time: str) -> None:
        """A step of the stream that `charge` paid for. Each is marked once, in order."""
        with self._transaction() as writer:
            if len(writer.account.steps.get(charge.release, ())) != step - 1:
                raise LedgerError(f"Step {step} is not the next of release {charge.release}. {RESTORE}")
            writer.enter("step", {"release": charge.release, "mark": mark}, time=time)

    def record_table(self, name: str, ownership: str) -> None:
        with self._transaction() as writer:
            if (known := writer.account.tables.get(name, ownership)) != ownership:
                raise InputError(
                    f"The ledger already knows a table {name!r}, as {known}. Give another --name."
                )
            writer.enter("table", {"name": name, "ownership": ownership})

    def record_analyst(self, terms: Callable[[Account], Analyst]) -> Analyst:
        """`terms` is called under the lock, so that a revoked token cannot come back with an older allowance."""
        with self._transaction() as writer:
            analyst = terms(writer.account)
            writer.enter("analyst", analyst.facts(), analyst.allowance, analyst=analyst.name)
            return analyst

    def record_share(self, analyst: str, release: int) -> None:
        """The analyst was given a stored answer, and may see it again."""
        with self._transaction() as writer:
            if writer.account.charges[release - 1] not in writer.account.releases_of(analyst):
                writer.enter("share", {"release": release}, analyst=analyst)

    def record_stop(self, release: int) -> None:
        with self._transaction() as writer:
            charge = writer.account.charges[release - 1]
            writer.enter("stop", {"release": release}, time=charge.time, analyst=charge.claim.analyst)

    def raise_budget(self, budget: Loss, lifetime: Loss | None, reason: str) -> None:
        if not reason.strip():
            raise InputError("Raising a budget weakens the promise, so it needs a reason for the record.")
        with self._transaction() as writer:
            old, cap = writer.account.budget, writer.account.lifetime
            if budget.currency != old.currency or (budget, lifetime) == (old, cap) or not budget.covers(old):
                raise InputError(f"The budget is {old} and can only be raised. {budget} does not raise it.")
            if lifetime != cap and not (cap and lifetime and lifetime.covers(cap)):
                raise InputError(f"The lifetime cap is {cap or 'unlimited'} and can only be raised.")
            writer.enter("raise", {"reason": reason.strip(), "lifetime": _exact(lifetime)}, budget)

    def approve(self, approval: Approval, cost: Loss) -> None:
        """Reserve its claims, each of this cost, in place of any that the release held before."""
        with self._transaction() as writer:
            account = writer.account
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
            writer.enter("approval", approval.facts(), cost, reservation=approval.name)

    @contextmanager
    def _transaction(self, sources: Collection[str] = ()) -> Iterator[_EntryWriter]:
        with self._in_use, ExitStack() as afterwards:
            with self.store.transaction(write=True) as transaction:
                chain, account = self._checked(transaction)
                copy = None
                if witness := self._witness(chain):
                    copy = afterwards.enter_context(witness.locked())
                    self._require_witnessed(chain, copy.head if copy else witness.head())
                yield (writer := _EntryWriter(transaction, chain, account.after(())))
            if copy:
                copy.keep(writer.chain)
                copy.note(self._folder, [self._place, *sources])

    def _read(self) -> tuple[Chain, Account]:
        with self.store.transaction(write=False) as transaction:
            return self._checked(transaction)

    def _checked(self, transaction: Transaction) -> tuple[Chain, Account]:
        known, account = self._known or (Chain(), None)
        chain = known.continued(transaction)
        if chain.problems:
            raise self.store.damaged(chain.problems[0])
        new = chain.entries[len(known.entries) :]
        if not account or any(entry.kind == "move" for entry in new):
            moves.require_home(self.store, moves.last_move(chain.entries))
        account = account.after(new) if account else Account.of(new)
        self._require_instance(account, transaction)
        self._known = chain, account
        return chain, account

    @property
    def _folder(self) -> Path:
        return self.path.parent.resolve()

    @property
    def _place(self) -> str:
        """A mark by which the witness is found, should the ledger be lost from this folder."""
        return f"folder {self._folder!a}"

    def _witness(self, chain: Chain) -> Witness | None:
        return Witness(chain.name) if self._witnessed and not is_disposable(self.path) else None

    def _require_witnessed(self, chain: Chain, head: Head | None) -> None:
        if head and not chain.accounts_for(*head):
            last = Witness(chain.name).folder()
            where = f", in {last}" if last and last != self._folder else ""
            raise OldCopyError(
                f"The ledger {self.store.name} is an old copy: it lacks entries that were made since{where}. A "
                "checkout, a backup or a copied folder does not give budget back. Nothing was spent. Use the latest "
                f"copy or, to go on with this one and count all that was spent, {RECOVER}."
            )

    def _require_instance(self, account: Account, transaction: Transaction) -> None:
        if account.instance not in (None, transaction.instance()):
            raise LedgerError(
                f"{self.store.name} holds a copy of the ledger, as from a dump, which may lack later charges. "
                f"Nothing was spent. Use the original or, if that is gone for good, {RECOVER} on each machine that "
                "used it."
            )


def _has_history(chain: Chain) -> bool:
    return any(entry.kind not in ("open", "table") for entry in chain.entries)


def _exact(loss: Loss | None) -> list[str] | None:
    return [str(loss.amount), str(loss.delta)] if loss else None
