"""The ledger file: SQLite, append-only, safe between processes.

Every write takes SQLite's write lock before it reads the balance, so two processes cannot both spend the last
of a budget. The rollback journal with `synchronous = EXTRA` puts a commit on disk before it returns.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import astuple, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dither.accounting import Loss
from dither.errors import BudgetError, InputError, LedgerError
from dither.ledger.account import Account, Approval, Charge, Policy, no_policy
from dither.ledger.balance import Claim
from dither.ledger.chain import Chain
from dither.ledger.entries import Entry, Kind
from dither.ledger.sparing import note_created, require_spendable
from dither.spec import ProjectSpec

LEDGER_FILE = "dither.ledger"
_FORMAT = 1
_WAIT_SECONDS = 60
_COLUMNS = [column.name for column in fields(Entry)]
_SCHEMA = f"""
    PRAGMA user_version = {_FORMAT};
    CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT, {" TEXT, ".join(_COLUMNS)} TEXT, hash TEXT NOT NULL);
    CREATE TRIGGER no_update BEFORE UPDATE ON entries BEGIN SELECT RAISE(ABORT, 'append-only'); END;
    CREATE TRIGGER no_delete BEFORE DELETE ON entries BEGIN SELECT RAISE(ABORT, 'append-only'); END;
"""
_RESTORE = "Restore the latest copy from a backup. Dither never starts a spent budget again."


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self, spec: ProjectSpec, scratch: Path) -> None:
        """It is written in `scratch`, on the same disk, and takes its place once it is whole."""
        draft = scratch / self.path.name
        draft.touch(0o600)
        try:
            with closing(sqlite3.connect(draft, isolation_level=None)) as database:
                database.executescript(f"PRAGMA synchronous = EXTRA; BEGIN; {_SCHEMA}")
                budget = spec.budget.loss
                opening = {
                    "unit": spec.unit.name,
                    "terms": spec.unit.terms,
                    "lifetime": _exact(spec.budget.cap),
                }
                _append(database, "open", spec.relation, budget, opening)
                for name in spec.tables:
                    details = {"name": name, "ownership": spec.ownership(name)}
                    _append(database, "table", spec.relation, budget - budget, details)
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise LedgerError(f"Cannot create {self.path}: {error}. Free some space, and retry.") from None
        draft.replace(self.path)
        note_created(self.path)

    def chain(self) -> Chain:
        """The entries as they are, with whatever is wrong with them."""
        with self._connected(write=False) as database:
            return _chain(database)

    def account(self) -> Account:
        with self._transaction(write=False) as (_, account):
            return account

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
        with self._transaction(write=True) as (database, account):
            if (relation, cost.currency) != (account.relation, account.budget.currency):
                raise LedgerError(
                    f"This ledger adds {account.budget.currency} for {account.relation} neighbours, and "
                    f"cannot take {cost.currency} for {relation}. Use a project of its own."
                )
            account.require(claim)
            person = account.person_cost(claim)
            policy(account, person)
            details = {"kind": kind, "request": request, "fingerprint": fingerprint, "seeded": seeded}
            more: dict[str, Any] = {"each": claim.each, "person": _exact(person)} if account.period else {}
            more |= {"invariants": claim.invariants} if claim.invariants else {}
            periods = str(claim.days) if claim.days else None
            _append(
                database,
                "charge",
                relation,
                cost,
                details | more,
                periods=periods,
                reservation=claim.occurrence,
            )
            return self._read(database)

    def record_label(self, charge: Charge, label: Mapping[str, Any]) -> None:
        """The entry takes the time of its charge: how long a release ran depends on the data."""
        with self._transaction(write=True) as (database, account):
            if charge.release not in account.labels:
                _append(database, "label", account.relation, charge.cost - charge.cost, label, charge.time)

    def record_step(self, charge: Charge, step: int, mark: str, time: str) -> None:
        """A step of the stream that `charge` paid for. Each is marked once, in order."""
        with self._transaction(write=True) as (database, account):
            if len(account.steps.get(charge.release, ())) != step - 1:
                raise LedgerError(f"Step {step} is not the next of release {charge.release}. {_RESTORE}")
            details = {"release": charge.release, "mark": mark}
            _append(database, "step", account.relation, charge.cost - charge.cost, details, time)

    def record_table(self, name: str, ownership: str) -> None:
        with self._transaction(write=True) as (database, account):
            if account.tables.get(name, ownership) != ownership:
                raise InputError(
                    f"The ledger already knows a table {name!r}, as {account.tables[name]}. Give another --name."
                )
            details = {"name": name, "ownership": ownership}
            _append(database, "table", account.relation, account.budget - account.budget, details)

    def raise_budget(self, budget: Loss, lifetime: Loss | None, reason: str) -> None:
        if not reason.strip():
            raise InputError("Raising a budget weakens the promise, so it needs a reason for the record.")
        with self._transaction(write=True) as (database, account):
            old, cap = account.budget, account.lifetime
            if budget.currency != old.currency or (budget, lifetime) == (old, cap) or not budget.covers(old):
                raise InputError(f"The budget is {old} and can only be raised. {budget} does not raise it.")
            if lifetime != cap and not (cap and lifetime and lifetime.covers(cap)):
                raise InputError(f"The lifetime cap is {cap or 'unlimited'} and can only be raised.")
            details = {"reason": reason.strip(), "lifetime": _exact(lifetime)}
            _append(database, "raise", account.relation, budget, details)

    def approve(self, approval: Approval, cost: Loss) -> None:
        """Reserve its claims, each of this cost, in place of any that the release held before."""
        with self._transaction(write=True) as (database, account):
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
            _append(database, "approval", account.relation, cost, approval.facts(), reservation=approval.name)

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[tuple[sqlite3.Connection, Account]]:
        with self._connected(write=write) as database:
            yield database, self._read(database)

    @contextmanager
    def _connected(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise LedgerError(f"The ledger {self.path} is missing, so what was spent is unknown. {_RESTORE}")
        try:
            uri = f"{self.path.resolve().as_uri()}?mode=rw"
            with closing(
                sqlite3.connect(uri, uri=True, timeout=_WAIT_SECONDS, isolation_level=None)
            ) as database:
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            passing = ("BUSY", "LOCKED", "FULL", "READONLY", "CANTOPEN", "IOERR", "PERM")
            if any(word in getattr(error, "sqlite_errorname", "") for word in passing):
                raise LedgerError(
                    f"Cannot use the ledger {self.path}: {error}. Nothing was changed. "
                    "Check that its disk has room and its folder can be written, and retry."
                ) from None
            raise self._damaged(str(error)) from None

    def _read(self, database: sqlite3.Connection) -> Account:
        chain = _chain(database)
        if chain.problems:
            raise self._damaged(chain.problems[0])
        return Account.of(chain.entries)

    def _damaged(self, reason: str) -> LedgerError:
        return LedgerError(f"The ledger {self.path} is damaged: {reason}. {_RESTORE}")


def _chain(database: sqlite3.Connection) -> Chain:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > _FORMAT:
        raise LedgerError(
            f"The ledger has format {version}; this Dither reads up to {_FORMAT}. Upgrade Dither."
        )
    database.text_factory = lambda raw: raw.decode(errors="replace")
    rows = database.execute(f"SELECT id, {', '.join(_COLUMNS)}, hash FROM entries ORDER BY id").fetchall()
    issued = database.execute("SELECT max(seq) FROM sqlite_sequence").fetchone()[0]
    return Chain.of(rows, issued if isinstance(issued, int) else 0)


def _exact(loss: Loss | None) -> list[str] | None:
    return [str(loss.amount), str(loss.delta)] if loss else None


def _append(
    database: sqlite3.Connection,
    kind: Kind,
    relation: str,
    loss: Loss,
    details: Mapping[str, Any],
    time: str | None = None,
    **columns: Any,
) -> None:
    time = time or datetime.now(UTC).isoformat(timespec="seconds")
    entry = Entry(
        time,
        kind,
        relation,
        loss.currency,
        str(loss.amount),
        str(loss.delta),
        details=json.dumps(details),
        **columns,
    )
    last = database.execute("SELECT hash FROM entries ORDER BY id DESC LIMIT 1").fetchone()
    values = (*astuple(entry), entry.digest(last[0] if last else ""))
    database.execute(
        f"INSERT INTO entries ({', '.join(_COLUMNS)}, hash) VALUES ({', '.join('?' * len(values))})", values
    )
