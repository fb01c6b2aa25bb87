"""The ids that a shuffler or an aggregator has put in a batch.

Two batches that overlap would give away the reports in which they differ, so no id is ever used twice. The file is
a line that names its format and collection, the ids, and the SHA-256 of both.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
from filelock import FileLock

from dither._internal.atomic import replacing
from dither._internal.errors import InputError, LedgerError
from dither._internal.kinds.collect import wire
from dither._internal.kinds.collect.collection import Collection
from dither._internal.kinds.collect.trusted.payloads import Rows
from dither._internal.kinds.collect.trusted.witness import Witness

FORMAT = 1
_CHECK = 32  # bytes
_BLOCK = 1 << 20


class Used:
    def __init__(self, path: Path, collection: Collection, kind: wire.Kind) -> None:
        self._path, self._digest = path, collection._digest
        self._head = f"dither-used format={FORMAT} {kind} {collection._digest}\n".encode()

    def ids(self) -> Iterator[Rows]:
        """Raises at the end, at the latest, if the file is not as it was last written."""
        yield from self._read()
        witness, count = self._witness()
        witness.require(count, "could put a report in two batches")

    def _witness(self) -> tuple[Witness, int]:
        """With the number of ids. The first id names the state, since ids are random and only ever added."""
        if not self._path.exists():
            return Witness(self._path, self._digest, ""), 0
        with self._path.open("rb") as file:
            first = file.read(len(self._head) + wire.ID)
        count = (self._path.stat().st_size - len(self._head) - _CHECK) // wire.ID
        return Witness(self._path, self._digest, first.hex()), count

    def _read(self) -> Iterator[Rows]:
        if not os.path.lexists(self._path):
            return
        damaged = LedgerError(
            f"{self._path} is damaged, or is not a record of batches, so a report could be used twice. "
            "Nothing was written. Restore it, or start a new one with only reports that have come since."
        )
        try:
            with self._path.open("rb") as file:
                head = file.readline(200)
                if head != self._head:
                    raise self._foreign(head) or damaged
                left, check = self._path.stat().st_size - len(head) - _CHECK, hashlib.sha256(head)
                while left > 0 and not left % wire.ID and (block := file.read(min(left, _BLOCK))):
                    check.update(block)
                    left -= len(block)
                    yield np.frombuffer(block, np.uint8).reshape(-1, wire.ID)
                if left or file.read() != check.digest():
                    raise damaged
        except OSError as error:
            raise LedgerError(f"Cannot read {self._path}: {error.strerror}. Nothing was written.") from None

    def _foreign(self, head: bytes) -> LedgerError | None:
        match head.decode(errors="replace").replace("=", " ").split():
            case ["dither-used", "format", version, *_] if version.isdecimal() and int(version) > FORMAT:
                return LedgerError(f"{self._path} has format {version}, newer than {FORMAT}. Upgrade Dither.")
            case ["dither-used", "format", _, kind, digest]:
                return LedgerError(
                    f"{self._path} records lines of the kind {kind[:20]} for the collection {digest[:16]}. "
                    "Give each collection, and each aggregator, a state of its own."
                )
        return None

    def add(self, ids: Iterable[Rows]) -> None:
        check = hashlib.sha256()
        with replacing(self._path, private=True) as draft, draft.open("wb") as file:
            for block in chain([self._head], (rows.tobytes() for rows in chain(self.ids(), ids))):
                check.update(block)
                file.write(block)
            file.write(check.digest())
        witness, count = self._witness()
        witness.keep(count)


@contextmanager
def holding(path: Path, collection: Collection, kind: wire.Kind) -> Iterator[Used]:
    """With other processes kept out."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InputError(
            f"The folder {target.parent} does not exist. Create it, or keep the state elsewhere."
        )
    with FileLock(target.with_name(f"{target.name}.lock"), mode=0o600):
        yield Used(path, collection, kind)
