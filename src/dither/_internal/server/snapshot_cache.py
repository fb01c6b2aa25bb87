"""The project as it is being served: its declarations, its ledger, and a snapshot of its tables.

Tables are loaded at the start and whenever they change, on a clock of their own. No request ever sets off a load
or learns what the steward was told about one.
"""

import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dither._internal.core.gate.agreement import require_agreement
from dither._internal.core.gate.answer_store import AnswerStore
from dither._internal.core.ledger import LEDGER_FILE, Account, Ledger
from dither._internal.core.ownership.snapshot import take_snapshot
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.errors import DitherError, InputError
from dither._internal.files.read import DatabaseFile
from dither._internal.pages.text import steward_note
from dither._internal.project.projectfile import ProjectFile
from dither._internal.server.refusals import Refusal, log_failure, stewards_business
from dither._internal.spark.cluster import SPARK
from dither._internal.spec import ProjectSpec

_LOOK_SECONDS = 1
_SERVER_SECONDS = 3600  # a database server does not say when its rows change


@dataclass(frozen=True, eq=False)
class Loaded:
    folder: Path
    spec: ProjectSpec


def _tables(spec: ProjectSpec) -> object:
    """All that decides what a snapshot holds. Keys do not."""
    tables = {name: t.model_copy(update={"key": None, "references": ()}) for name, t in spec.tables.items()}
    return tables, spec.unit.terms, spec.unit.timezone, spec.engine.name


class SnapshotCache:
    def __init__(self, folder: Path, scratch: Path, unit_rows: int, say: Callable[[str], None]) -> None:
        self._unit_rows = unit_rows
        self.ledger = Ledger(folder / LEDGER_FILE)
        self._file, self._scratch, self._say = ProjectFile(folder, self.ledger), scratch, say
        self._stated = self._file.text(), self._file.spec()
        self._reading, self._lending = threading.Lock(), threading.Lock()
        self._readers: Counter[Path] = Counter()  # of each snapshot on disk
        self.last_account = self.ledger.account()
        self._tried = self._marks()
        self._loaded = self._load()

    def spec(self) -> ProjectSpec:
        with self._reading:
            if (text := self._file.text()) != self._stated[0]:
                self._stated = text, self._file.spec()
            return self._stated[1]

    @property
    def answers(self) -> AnswerStore:
        return AnswerStore(self._file.state / "answers", self.ledger.store)

    def account(self) -> Account:
        with stewards_business(retry=2):
            self.spec()
            self.last_account = self.ledger.account()
        return self.last_account

    @contextmanager
    def lent(self) -> Iterator[Loaded]:
        """The latest snapshot, which stays on disk until the block ends."""
        with self._lending:
            loaded = self._loaded
            self._readers[loaded.folder] += 1
        try:
            yield loaded
        finally:
            with self._lending:
                self._readers[loaded.folder] -= 1

    def spec_for(self, loaded: Loaded) -> ProjectSpec:
        """The declarations as they stand, if this snapshot fits them."""
        with stewards_business():
            spec = self.spec()
        if _tables(spec) != _tables(loaded.spec):
            raise Refusal(
                "unavailable", "The steward has changed the tables, and they are not loaded yet.", 1
            )
        return spec

    def watch(self, done: threading.Event) -> None:
        """Load again once a change has stood still for a moment. If that fails, the last snapshot stays."""
        seen, complaint = self._tried, ""
        while not done.wait(_LOOK_SECONDS):
            try:
                self.last_account = self.ledger.account()  # so that a new token is known by sight
                before, seen = seen, self._marks()
                if before == seen != self._tried:
                    self._tried = seen
                    self._loaded = self._load()
                complaint = ""
            except (DitherError, OSError) as error:
                if str(error) != complaint:  # a lasting fault is told once
                    self._say(steward_note(str(error), serious=True))
                complaint = str(error)
            except Exception as error:
                log_failure(error)
            self._remove_unused()

    def _remove_unused(self) -> None:
        """Snapshots hold raw rows, so none is kept once it is replaced, or has failed to load."""
        with self._lending:
            kept = {self._loaded.folder, *(folder for folder, count in self._readers.items() if count)}
            unused = self._readers.keys() - kept
            for folder in unused:
                del self._readers[folder]
        for folder in unused:
            shutil.rmtree(folder, ignore_errors=True)

    def _marks(self) -> object:
        warehouse = Warehouse(self.spec(), self._file.folder, self._file.work)
        files = [
            path for name in warehouse.spec.tables if (f := warehouse.files(name)) for path in f.ids.values()
        ]
        databases = [each.database for each in map(warehouse.in_database, warehouse.spec.tables) if each]
        files += [path for each in databases if isinstance(each, DatabaseFile) for path in each.files]
        stats = [(path, path.stat()) for path in files if path.exists()]
        on_server = not all(isinstance(each, DatabaseFile) for each in databases)
        return (
            _tables(warehouse.spec),
            [(path, stat.st_mtime_ns, stat.st_size) for path, stat in stats if stat.st_size],
            on_server and time.time() // _SERVER_SECONDS,
        )

    def _load(self) -> Loaded:
        spec = self.spec()
        require_agreement(spec, self.ledger.account())
        if held := [name for name, table in spec.tables.items() if table.path is None]:
            raise InputError(f"The table {held[0]} came from memory. To serve it, save it and set its path.")
        loaded = Loaded(Path(tempfile.mkdtemp(prefix="tables-", dir=self._scratch)), spec)
        with self._lending:
            self._readers[loaded.folder] = 0
        warehouse = Warehouse(
            spec, self._file.folder, self._file.work, unit_rows=self._unit_rows, cluster=SPARK
        )
        for note in take_snapshot(warehouse, loaded.folder):
            self._say(steward_note(note.text, note.serious))
        self._say(f"Loaded {', '.join(spec.tables)}.")
        return loaded
