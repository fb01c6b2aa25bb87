"""The stored answers, which let a release be handed out again for free."""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from dither._internal.errors import InputError, require_format
from dither._internal.files import private_folder, read_stored, sync_folder, write_table, write_text
from dither._internal.files.writing import replacing
from dither._internal.ledger.store import Store
from dither._internal.release.result import Answer

_FORMAT = 1
_MOST_SHARED = 100_000_000  # bytes; a larger answer stays on the machine that made it


@dataclass(frozen=True)
class AnswerStore:
    """A folder for each release: its tables as Parquet, its model, and an index with its label."""

    folder: Path
    shared: Store  # the ledger's, through which other machines get a copy

    def newest(self) -> int:
        try:
            names = os.listdir(self.folder)  # noqa: PTH208  (several times quicker)
        except OSError:
            return 0
        return max(map(int, filter(str.isdecimal, names)), default=0)

    def share(self, release: int) -> None:
        if self.shared.kind != "file":
            with suppress(OSError):
                files = list((self.folder / str(release)).iterdir())
                if sum(file.stat().st_size for file in files) <= _MOST_SHARED:
                    self.shared.keep_answer(release, {file.name: file.read_bytes() for file in files})

    def fetch(self, release: int) -> None:
        """Copy an answer that another machine made, if it is not here yet."""
        home = self.folder / str(release)
        if home.exists() or not (files := self.shared.fetch_answer(release)):
            return
        private_folder(self.folder.parent)
        # If another process is quicker, the rename fails.
        with suppress(OSError), tempfile.TemporaryDirectory(dir=private_folder(self.folder)) as scratch:
            draft = private_folder(Path(scratch) / "answer")
            for name in filter(re.compile(r"\w+\.\w+").fullmatch, files):
                with replacing(draft / name) as file:
                    file.touch(0o600)
                    file.write_bytes(files[name])
            draft.rename(home)

    def save(
        self, label: dict[str, Any], answers: Mapping[str, Answer], model: str | None, scratch: Path
    ) -> None:
        """The folder is made in `scratch` and then moved, so it appears whole or not at all."""
        draft = private_folder(scratch / "answer")
        for i, answer in enumerate(answers.values()):
            write_table(answer.with_intervals, draft / f"{i}.parquet")
        if model:
            write_text(draft / "model.json", model)
        tables = [{"name": name, "asked": answer.asked} for name, answer in answers.items()]
        write_text(draft / "index.json", json.dumps({"format": _FORMAT, "tables": tables, "label": label}))
        for file in draft.iterdir():
            file.chmod(0o600)
        draft.rename(private_folder(self.folder) / str(label["release"]))
        sync_folder(self.folder)

    def label(self, release: int) -> dict[str, Any] | None:
        """The label that was stored with the answer, if there is one."""
        try:
            label: dict[str, Any] = self._index(release)["label"]
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return label

    def load(self, release: int) -> tuple[dict[str, Answer], str | None]:
        home = self.folder / str(release)
        try:
            self.fetch(release)
            answers = {
                entry["name"]: Answer(read_stored(home / f"{i}.parquet"), tuple(entry["asked"]))
                for i, entry in enumerate(self._index(release)["tables"])
            }
            model = home / "model.json"
            return answers, model.read_text(encoding="utf-8") if model.exists() else None
        except (OSError, ValueError, KeyError, TypeError, duckdb.Error):
            raise InputError(
                f"Release {release} was paid for, but its stored answer in {home} cannot be read. "
                "Restore it from a backup, or pay for a new one with --fresh."
            ) from None

    def _index(self, release: int) -> dict[str, Any]:
        text = (self.folder / str(release) / "index.json").read_text(encoding="utf-8")
        index: dict[str, Any] = json.loads(text)
        require_format(f"The answer of release {release}", index["format"], _FORMAT)
        return index
