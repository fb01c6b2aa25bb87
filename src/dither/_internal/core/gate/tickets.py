"""What lets a release that was paid for be finished under the same charge.

A ticket is written before its charge, and removed once the answer has been handed over.

Privacy. All of a release's noise comes from its ticket's secret, so measuring the same rows again gives the same
answer. That is never relied on alone. Until a release is stored nothing of it has left the process, and so another
try shows nothing twice. If it leaves without being stored, the ticket first gets its hash, and no other answer is
given under that charge. On other rows the same noise would show exactly what changed, so those are refused.
"""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from pydantic import Field

from dither._internal.atomic import write_text
from dither._internal.core.noise import Source
from dither._internal.core.noise.keyed import SECRET_BYTES, KeyedSource
from dither._internal.core.release import Facts, Outcome
from dither._internal.files import private_folder

VERSION: str = import_module("dither").__version__


class Ticket(Facts):
    name: str = Field(default_factory=lambda: secrets.token_hex(16))  # which its charge has
    version: str = VERSION
    contents: dict[str, str]
    secret: str | None = Field(
        repr=False
    )  # None where a second try may take other steps, and needs new noise
    shown: str | None = None  # the hash of an answer that may have been seen

    @classmethod
    def new(cls, contents: dict[str, str], repeats: bool) -> "Ticket":
        return cls(contents=contents, secret=Source().read(SECRET_BYTES).hex() if repeats else None)

    def source(self) -> Source:
        return KeyedSource(bytes.fromhex(self.secret), 0) if self.secret else Source()


@dataclass(frozen=True)
class Tickets:
    folder: Path

    def read(self, name: str | None) -> Ticket | None:
        with suppress(OSError, ValueError):
            return Ticket.model_validate_json((self.folder / f"{name}.json").read_bytes())
        return None

    def names(self) -> set[str]:
        return {file.stem for file in self.folder.glob("*.json")}

    def write(self, ticket: Ticket) -> None:
        write_text(private_folder(self.folder) / f"{ticket.name}.json", ticket.to_json(), private=True)

    def remove(self, name: str | None) -> None:
        for suffix in ("json", "lock"):
            with suppress(OSError):
                (self.folder / f"{name}.{suffix}").unlink()

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """Held by the process that is making the release. Whoever has waited for it must look at the ticket again."""
        with FileLock(private_folder(self.folder) / f"{name}.lock", mode=0o600):
            yield

    def is_held(self, name: str) -> bool:
        try:
            with FileLock(self.folder / f"{name}.lock", mode=0o600, timeout=0):
                return False
        except OSError as error:
            return isinstance(error, Timeout)


def outcome_digest(outcome: Outcome) -> str:
    whole = hashlib.sha256(repr((outcome.accuracy, outcome.notes, outcome.model)).encode())
    for answer in outcome.answers.values():
        for column in answer.with_intervals.columns:
            values = column.compressed()
            whole.update(np.ma.getmaskarray(column).tobytes())
            whole.update(repr(values.tolist()).encode() if values.dtype == object else values.tobytes())
    return whole.hexdigest()
