"""Moving a ledger between its file and a database, so that at no moment are there two that can be charged.

A `move` entry names the kind of store that holds the ledger from then on, and a store of the other kind refuses
all use. So a copy is inert until it has the entry, and it gets the entry only once the source has it for good. A
move that is cut short is finished by running it again. That needs the copy that the first step made, so a
database that was emptied later cannot be filled again from the old file. The entry also names the one place that
may take it, so another machine's copy of the file cannot.
"""

from collections.abc import Callable, Sequence

from dither._internal.core.ledger.chain import Chain
from dither._internal.core.ledger.entries import Entry
from dither._internal.core.ledger.store import RESTORE, Store, Transaction
from dither._internal.errors import InputError, LedgerError

_ELSEWHERE = "Use the machine that has that file, or move it to a database again from there."


def last_move(entries: Sequence[Entry]) -> dict[str, str]:
    return next((entry.facts for entry in reversed(entries) if entry.kind == "move"), {"to": "file"})


def require_home(store: Store, move: dict[str, str]) -> None:
    if move["to"] == store.kind:
        return
    if store.kind == "file":
        raise LedgerError(
            f"The ledger has moved to {move['place']}, but dither.toml does not say so. Run `dither ledger move` "
            "with that URL again, or put it under [ledger] as url."
        )
    raise LedgerError(
        f"{store.name} holds only a copy: the ledger is in a file. If a `dither ledger move` on this machine "
        "was cut short, run it again."
    )


def move(source: Store, target: Store, require_latest: Callable[[Chain, Transaction], None]) -> None:
    target.prepare()
    with source.transaction(write=True) as transaction:
        chain = _whole(source, transaction)
        if (last := last_move(chain.entries))["to"] == source.kind:
            require_latest(chain, transaction)
            instance = _copy(chain, target, least=0)
            opening = chain.entries[0]
            details = {"to": target.kind, "place": target.place(anew=True), "instance": instance}
            chain = chain.plus(Entry.new("move", opening.relation, opening.loss - opening.loss, details))
            transaction.append(chain.rows(len(chain.hashes) - 1)[0])
        elif last.get("place") != target.place():
            raise InputError(
                f"The ledger cannot move from {source.name}, as it is in {last.get('place', 'its file')}. "
                + ("First run `dither ledger move --back`." if source.kind == "file" else _ELSEWHERE)
            )
    _copy(chain, target, least=len(chain.hashes) - 1)


def _whole(store: Store, transaction: Transaction) -> Chain:
    chain = Chain().continued(transaction)
    if chain.problems:
        raise store.damaged(chain.problems[0])
    return chain


def _copy(chain: Chain, target: Store, least: int) -> str | None:
    """Give the target what it lacks of the chain, of which it must have `least` entries. Returns its instance."""
    with target.transaction(write=True) as transaction:
        rows, issued = transaction.read(0)
        held = _whole(target, transaction).hashes if rows or issued else []
        if held[: len(chain.hashes)] != chain.hashes[: len(held)] or (
            not least and len(held) > len(chain.hashes)
        ):
            raise InputError(
                f"{target.name} holds another ledger, or a later one than this. Nothing was moved. "
                "For another project, give another --schema."
            )
        if len(held) < least:
            raise LedgerError(f"The ledger moved to {target.name}, and is no longer there. {RESTORE}")
        for row in chain.rows(len(held)):
            transaction.append(row)
        return transaction.instance()
