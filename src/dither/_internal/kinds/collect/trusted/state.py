"""What clients have spent and what they remember, in one private file that is replaced whole."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from dither._internal.atomic import write_text
from dither._internal.errors import InputError, LedgerError, require_format
from dither._internal.kinds.collect.collection import Collection
from dither._internal.kinds.collect.trusted.witness import Witness

FORMAT = 1

Holder = Literal["client", "unit", "row"]
_HOLDERS = {"client": "one client", "unit": "a file's units (--unit)", "row": "a file's rows (--row-unit)"}


@dataclass
class Account:
    """One client. Bytes are in hexadecimal."""

    sent: int = 0
    day: str = ""  # the latest on which it sent, in UTC
    sent_that_day: int = 0
    setup: str = ""
    answers: dict[str, str] = field(default_factory=dict)  # by a digest of the rounded value
    latest: str = ""  # the digest that it last answered for


def read(path: Path, collection: Collection, holder: Holder | None = None) -> dict[str, Account]:
    """No file is a client that has sent nothing. A file that is not as it was last written is refused."""
    return _latest(path, collection, holder)[1]


def _latest(path: Path, collection: Collection, holder: Holder | None) -> tuple[str, dict[str, Account]]:
    state_id, accounts = _parse(path, collection, holder)
    Witness(path, collection._digest, state_id).require(_sent(accounts), "would spend that budget again")
    return state_id, accounts


def _sent(accounts: dict[str, Account]) -> int:
    return sum(account.sent for account in accounts.values())


def _parse(path: Path, collection: Collection, holder: Holder | None) -> tuple[str, dict[str, Account]]:
    """The state's id, if it has one yet, and its accounts."""
    try:
        stored = json.loads(path.read_bytes())
        if type(version := stored["format"]) is int:
            require_format(path, version, FORMAT, LedgerError)
        if stored.pop("check") != _check(stored):
            raise ValueError
        accounts = {name: Account(**account) for name, account in stored["clients"].items()}
        digest, name, held = stored["collection"], stored["name"], _HOLDERS[stored["holder"]]
    except FileNotFoundError:
        if path.is_symlink():
            raise LedgerError(f"{path} is a link to a state that is missing. Put that back.") from None
        return "", {}
    except OSError as error:
        raise LedgerError(f"Cannot read the state {path}: {error.strerror}. Nothing was sent.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise LedgerError(
            f"{path} is damaged, or is not a client's state, so what has been spent is unknown. Nothing was sent. "
            "Starting a new state would spend the whole budget again."
        ) from None
    if digest != collection._digest:
        raise LedgerError(
            f"{path} belongs to the collection {name!r} ({digest[:16]}), and this is {collection.name!r} "
            f"({collection.id}). Nothing was sent. Use the collection as it was: under a changed one, with a new "
            "state, a client would spend a second budget."
        )
    if holder and held != _HOLDERS[holder]:
        raise LedgerError(
            f"{path} keeps the budget of {held}, so it cannot tell what {_HOLDERS[holder]} spent. "
            "Nothing was sent. Encode in the same way as before."
        )
    return stored.get("id", ""), accounts


def files_of(path: Path) -> tuple[Path, Path]:
    """The state itself, and its lock."""
    target = Path(os.path.realpath(path.expanduser()))
    return target, Path(f"{target}.lock")


@contextmanager
def changing(path: Path, collection: Collection, holder: Holder) -> Iterator[dict[str, Account]]:
    """The accounts, with other processes kept out. Once the block ends without an error, they are on disk."""
    target, lock = files_of(path)
    try:
        if target.is_dir():
            raise InputError(f"{path} is a folder. Name a file for the state.")
        if not target.parent.is_dir():
            raise InputError(
                f"The folder {target.parent} does not exist. Create it, or keep the state elsewhere."
            )
        with FileLock(lock, mode=0o600):
            state_id, accounts = _latest(path, collection, holder)
            state_id = state_id or secrets.token_hex(16)
            yield accounts
            stored = {
                "format": FORMAT,
                "id": state_id,
                "collection": collection._digest,
                "name": collection.name,
                "holder": holder,
            }
            stored["clients"] = {name: vars(account) for name, account in accounts.items()}
            write_text(target, json.dumps(stored | {"check": _check(stored)}) + "\n", private=True)
            Witness(path, collection._digest, state_id).keep(_sent(accounts))
    except OSError as error:
        raise InputError(
            f"Cannot write the state {path}: {error.strerror}. Nothing was sent. "
            "Free some space, or make its folder writable."
        ) from None


def _check(stored: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(stored, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
