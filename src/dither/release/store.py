"""The stored answers, which let a release be handed out again for free."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from dither.errors import InputError
from dither.files import private_folder, read_stored, sync_folder, write_table, write_text
from dither.release.result import Answer

_FORMAT = 1


@dataclass(frozen=True)
class AnswerStore:
    """A folder for each release: its tables as Parquet, its model, and an index with its label."""

    folder: Path

    def newest(self) -> int:
        return max((int(path.name) for path in self.folder.glob("*") if path.name.isdecimal()), default=0)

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
        index: dict[str, Any] = json.loads(
            (self.folder / str(release) / "index.json").read_text(encoding="utf-8")
        )
        if index["format"] > _FORMAT:
            raise InputError(
                f"The answer of release {release} has format {index['format']}, and this Dither reads up to "
                f"{_FORMAT}. Upgrade Dither."
            )
        return index
