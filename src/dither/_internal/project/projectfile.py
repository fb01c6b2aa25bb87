"""Reading and editing `dither.toml`, in step with the ledger even if the process is killed between the two."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dither._internal.atomic import write_text
from dither._internal.core.gate.answer_store import AnswerStore
from dither._internal.core.ledger import Ledger
from dither._internal.errors import InputError
from dither._internal.files import scratch_folder, take_turn, writing_in
from dither._internal.spec import PROJECT_FILE, Loss, ProjectSpec, parse_project, with_budget

STATE_FOLDER = ".dither"
_MAX_LENGTH = 20_000_000  # characters


@dataclass(frozen=True)
class ProjectFile:
    folder: Path
    ledger: Ledger

    @property
    def state(self) -> Path:
        return self.folder / STATE_FOLDER

    @property
    def work(self) -> Path:
        return self.state / "work"

    @property
    def answers(self) -> AnswerStore:
        """Where the ledger is now."""
        return AnswerStore(self.state / "answers", self.ledger.store)

    @property
    def _raising(self) -> Path:
        """Exists while the ledger may have a budget that the file does not."""
        return self.state / "raising"

    def text(self) -> str:
        path = self.folder / PROJECT_FILE
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(_MAX_LENGTH + 1)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                f"There is no {PROJECT_FILE} in {self.folder}. Run `dither init` there, or give --project DIR."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except UnicodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        if len(text) > _MAX_LENGTH:
            raise InputError(
                f"{path} is longer than the limit of {_MAX_LENGTH:,} characters. Declare fewer values."
            )
        return text

    def spec(self) -> ProjectSpec:
        if not os.path.exists(self._raising):  # noqa: PTH110  (false, too, in another user's project)
            return self._stated()
        with suppress(InputError), self.editing():  # in a read-only folder, the file stays behind
            pass
        return parse_project(self._caught_up())

    def _stated(self) -> ProjectSpec:
        spec = parse_project(self.text())
        self.ledger.use(spec.ledger)
        return spec

    def write(self, text: str) -> None:
        write_text(self.folder / PROJECT_FILE, text)

    @contextmanager
    def editing(self) -> Iterator[None]:
        """One process at a time. Whoever comes next finishes a raise that was cut short."""
        with writing_in(self.folder):
            turn = take_turn(self.state, "edit.lock")
        with turn:
            self._catch_up()
            yield

    def raise_budget(self, budget: Loss, lifetime: Loss | None, reason: str) -> None:
        """Call this while `editing`."""
        raised = parse_project(with_budget(self.text(), budget, lifetime)).budget  # as the file will round it
        with writing_in(self.folder):
            self._raising.touch(0o600)
        try:
            recorded, stated = (parse_project(text).budget for text in (self._caught_up(), self.text()))
            if not stated != raised == recorded:  # otherwise the ledger has it, and only the file is behind
                self.ledger.raise_budget(raised.loss, raised.cap, reason)
        finally:
            self._catch_up()

    def recover(self, reason: str) -> None:
        """Call this while `editing`. The entries that come back may raise the budget."""
        with scratch_folder(self.work) as scratch:
            self.ledger.recover(reason, scratch)
        with writing_in(self.folder):
            self._raising.touch(0o600)
        self._catch_up()

    def _caught_up(self) -> str:
        self._stated()
        account = self.ledger.account()
        return with_budget(self.text(), account.budget, account.lifetime)

    def _catch_up(self) -> None:
        if self._raising.exists():
            if parse_project(text := self._caught_up()) != parse_project(self.text()):
                self.write(text)
            with writing_in(self.folder):
                self._raising.unlink()
