"""Charging clients for their reports, and then making them.

Privacy. Whether a report is sent depends only on how many its client has sent, and when. A client that remembers
draws at most `remember` answers. After that it does not fall silent on a new value, which would show that the
value is new, but repeats its latest answer.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dither._internal.core.noise import BulkSource, Source
from dither._internal.errors import BudgetError, InputError
from dither._internal.kinds.collect import wire
from dither._internal.kinds.collect.collection import Collection
from dither._internal.kinds.collect.trusted import shares, state
from dither._internal.kinds.collect.trusted.methods.method import Codes, block_rows
from dither._internal.kinds.collect.trusted.payloads import Rows, uniform_rows
from dither._internal.kinds.collect.trusted.state import Account, Holder
from dither._internal.spec import calendar


@dataclass(frozen=True)
class Sent:
    """The counts are for the sender alone."""

    blocks: Iterator[tuple[bytes, ...]]  # lines for the server, or for each of two aggregators
    count: int
    stale: int  # reports that repeat an earlier answer, in place of a value that is new


def send(
    collection: Collection,
    path: Path,
    source: Source | None,
    holder: Holder,
    values: Sequence[object],
    names: Sequence[str] | None = None,
) -> Sent:
    """One report for each value whose client, in `names`, has one left. The charge is on disk when this returns.

    Without names there is one account: that of one client, or one that stands for every row of a file. With no
    `source`, as everywhere but in tests, the secure one is used.
    """
    method, source = collection._method, source or (Source() if holder == "client" else BulkSource())
    if holder == "row" and collection.remember:
        raise InputError("This collection remembers each client's answers, so it needs --unit to tell whose.")
    codes, stale = method.codes(values), 0
    today = calendar.today(None).isoformat()
    with state.changing(path, collection, holder) as accounts:
        owners = [accounts.setdefault(name, Account()) for name in names or [""]]
        refusals = [_charge(collection, account, today) for account in owners]
        if all(refusals):
            who = {"client": "This client has", "unit": "Every unit has", "row": "These rows have"}[holder]
            raise BudgetError(f"{who} {refusals[0]} Nothing was sent.")
        paid = np.flatnonzero([not refusal for refusal in refusals]) if names else np.arange(len(codes))
        if collection.remember:
            answers, stale = _remembered(collection, source, [owners[row] for row in paid], codes[paid])
    # In the order of the rows, a report would point to its own.
    order = np.argsort(source.below(1 << 62, paid.size))
    payloads: Iterable[Rows]
    if collection.remember:
        payloads = (method.refresh(source, block) for block in _blocks(answers[order], method.width))
    else:
        payloads = method.fresh(source, codes[paid[order]])
    return Sent(_lines(collection, source, payloads), paid.size, stale)


def _charge(collection: Collection, account: Account, today: str) -> str | None:
    """Count one more report, or else say why not. A clock that is set back starts no new day."""
    that_day = account.sent_that_day if today <= account.day else 0
    if account.sent >= collection.reports:
        return f"reached the cap of {collection.reports:,} report(s) for {collection.name!r}, which never renews."
    if collection.per_day and that_day >= collection.per_day:
        return (
            f"reached the cap of {collection.per_day:,} report(s) a day. Try again after {account.day} (UTC)."
        )
    account.sent, account.day, account.sent_that_day = account.sent + 1, max(today, account.day), that_day + 1
    return None


def _remembered(
    collection: Collection, source: Source, owners: list[Account], codes: Codes
) -> tuple[Rows, int]:
    """Each row's lasting answer. A spare is drawn for all, so that the work does not depend on the values."""
    method, stale = collection._method, 0
    for account, setup in zip(owners, method.setup(source, len(owners)), strict=True):
        account.setup = account.setup or setup.tobytes().hex()
    setups = _rows([account.setup for account in owners])
    rounded = method.rounded(codes, setups)
    answers = []
    for account, code, spare in zip(
        owners,
        rounded.astype(">u8").reshape(len(owners), -1),
        method.answer(source, rounded, setups),
        strict=True,
    ):
        digest = hashlib.sha256(code.tobytes()).hexdigest()[:32]
        if len(account.answers) < (collection.remember or 0):
            account.answers.setdefault(digest, spare.tobytes().hex())
        if digest in account.answers:
            account.latest = digest
        stale += account.latest != digest
        answers.append(account.answers[account.latest])
    return _rows(answers), stale


def _rows(spelled: list[str]) -> Rows:
    return np.frombuffer(bytes.fromhex("".join(spelled)), np.uint8).reshape(
        len(spelled), len(spelled[0]) // 2
    )


def _blocks(rows: Rows, width: int) -> Iterator[Rows]:
    step = block_rows(width)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def _lines(collection: Collection, source: Source, payloads: Iterable[Rows]) -> Iterator[tuple[bytes, ...]]:
    method = collection._method
    for block in payloads:
        if collection.trust != "two-aggregator":
            yield (wire.lines(collection, "report", uniform_rows(source, len(block), wire.ID), block),)
            continue
        for part in _blocks(block, 8 * method.cells):
            ids = uniform_rows(source, len(part), wire.ID)
            first, second = shares.split(source, method, part)
            yield (
                wire.lines(collection, "share-a", ids, first),
                wire.lines(collection, "share-b", ids, second),
            )
