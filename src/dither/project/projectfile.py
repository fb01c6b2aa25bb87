"""Reading and editing `dither.toml`, in step with the ledger even if the process is killed between the two."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from dither.accounting import Loss
from dither.errors import InputError
from dither.files import private_folder, write_text, writing_in
from dither.ledger import Ledger
from dither.spec import PROJECT_FILE, ProjectSpec, parse_project, with_budget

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
        if self._raising.exists():
            with self.editing():
                pass
        return parse_project(self.text())

    def write(self, text: str) -> None:
        write_text(self.folder / PROJECT_FILE, text)

    @contextmanager
    def editing(self) -> Iterator[None]:
        """One process at a time. Whoever comes next finishes a raise that was cut short."""
        with writing_in(self.folder):
            turn = FileLock(private_folder(self.state) / "edit.lock", mode=0o600).acquire()
        with turn:
            self._catch_up()
            yield

    def raise_budget(self, budget: Loss, reason: str) -> None:
        """Call this while `editing`."""
        with writing_in(self.folder):
            self._raising.touch(0o600)
        try:
            only_the_file_is_behind = (
                parse_project(self.text()).budget.loss != budget == self.ledger.account().budget
            )
            if not only_the_file_is_behind:
                self.ledger.raise_budget(budget, reason)
        finally:
            self._catch_up()

    def _catch_up(self) -> None:
        if self._raising.exists():
            text, budget = self.text(), self.ledger.account().budget
            if parse_project(text).budget.loss != budget:
                self.write(with_budget(text, budget))
            with writing_in(self.folder):
                self._raising.unlink()
