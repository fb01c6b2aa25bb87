"""The stored answers, which let a release be handed out again for free."""

import json
import os
import re
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from dither._internal.atomic import move, replacing, sync_folder, write_text
from dither._internal.core.ledger import Charge
from dither._internal.core.ledger.store import Store
from dither._internal.core.release import Answer, Outcome
from dither._internal.errors import InputError, require_format
from dither._internal.files import private_folder
from dither._internal.files.write import read_stored, write_table

_FORMAT = 1
_UNREADABLE = (OSError, ValueError, KeyError, TypeError)
_MOST_SHARED = 100_000_000  # bytes; a larger answer stays on the machine that made it


@dataclass(frozen=True)
class AnswerStore:
    """A folder for each release: its tables as Parquet, its model, and an index with its label.

    The index names its charge by the ticket, as a number can be given out again in a copy of the ledger.
    """

    folder: Path
    shared: Store  # the ledger's, through which other machines get a copy

    def newest(self) -> int:
        try:
            names = os.listdir(self.folder)  # noqa: PTH208  (several times quicker)
        except OSError:
            return 0
        return max(map(int, filter(str.isdecimal, names)), default=0)

    def share(self, charge: Charge) -> None:
        release = charge.release
        if self.shared.kind != "file" and self.label(charge):
            with suppress(OSError):
                files = list((self.folder / str(release)).iterdir())
                if sum(file.stat().st_size for file in files) <= _MOST_SHARED:
                    self.shared.keep_answer(release, {file.name: file.read_bytes() for file in files})

    def fetch(self, charge: Charge) -> None:
        """Copy an answer that another machine made, if it is not here yet."""
        if self.label(charge) or not (files := self.shared.fetch_answer(charge.release)):
            return
        private_folder(self.folder.parent)
        # If another process is quicker, the rename fails.
        with suppress(OSError), tempfile.TemporaryDirectory(dir=private_folder(self.folder)) as scratch:
            draft = private_folder(Path(scratch) / "answer")
            for name in filter(re.compile(r"\w+\.\w+").fullmatch, files):
                with replacing(draft / name, private=True) as file:
                    file.write_bytes(files[name])
            self._put(draft, charge)

    def save(
        self,
        charge: Charge,
        label: dict[str, Any],
        outcome: Outcome,
        contents: Mapping[str, str],
        scratch: Path,
    ) -> None:
        """The folder is made in `scratch` and then moved, so it appears whole or not at all."""
        draft = private_folder(scratch / "answer")
        for i, answer in enumerate(outcome.answers.values()):
            write_table(answer.with_intervals, draft / f"{i}.parquet")
        if outcome.model:
            write_text(draft / "model.json", outcome.model)
        tables = [{"name": name, "asked": answer.asked} for name, answer in outcome.answers.items()]
        index = {
            "format": _FORMAT,
            "ticket": charge.ticket,
            "contents": contents,
            "tables": tables,
            "label": label,
        }
        write_text(draft / "index.json", json.dumps(index))
        for file in draft.iterdir():
            file.chmod(0o600)
        self._put(draft, charge)
        sync_folder(self.folder)

    def label(self, charge: Charge) -> dict[str, Any] | None:
        """The label that was stored with the answer, if there is one."""
        return self._part(charge, "label")

    def contents(self, charge: Charge) -> dict[str, str] | None:
        """Of the rows that it read. Format 1 began without them."""
        self.fetch(charge)
        return self._part(charge, "contents")

    def load(self, charge: Charge) -> tuple[dict[str, Answer], str | None]:
        home = self.folder / str(charge.release)
        try:
            self.fetch(charge)
            answers = {
                entry["name"]: Answer(read_stored(home / f"{i}.parquet"), tuple(entry["asked"]))
                for i, entry in enumerate(self._index(charge)["tables"])
            }
        except (*_UNREADABLE, duckdb.Error):
            raise self._lost(charge) from None
        return answers, self.model(charge)

    def model(self, charge: Charge) -> str | None:
        file = self.folder / str(charge.release) / "model.json"
        try:
            self.fetch(charge)
            self._index(charge)
            return file.read_text(encoding="utf-8") if file.exists() else None
        except _UNREADABLE:
            raise self._lost(charge) from None

    def _lost(self, charge: Charge) -> InputError:
        return InputError(
            f"Release {charge.release} was paid for, but its stored answer in {self.folder / str(charge.release)} "
            "cannot be read. Restore it from a backup, or pay for a new one with --fresh."
        )

    def _put(self, draft: Path, charge: Charge) -> None:
        """Whatever has its number is damaged, or answers a charge of another copy of the ledger. That is kept."""
        home = private_folder(self.folder) / str(charge.release)
        if home.exists() and not self.label(charge):
            move(home, home.with_name(f"{home.name}-superseded-{secrets.token_hex(4)}"))
        move(draft, home)

    def _part(self, charge: Charge, name: str) -> dict[str, Any] | None:
        with suppress(*_UNREADABLE):
            return dict(self._index(charge)[name])
        return None

    def _index(self, charge: Charge) -> dict[str, Any]:
        text = (self.folder / str(charge.release) / "index.json").read_text(encoding="utf-8")
        index: dict[str, Any] = json.loads(text)
        require_format(f"The answer of release {charge.release}", index["format"], _FORMAT)
        if index.get("ticket") != charge.ticket:
            raise ValueError("the answer is of another charge")
        return index
