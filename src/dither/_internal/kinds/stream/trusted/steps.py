"""Resuming under a charge that a stream reserved when it opened.

A step is measured in a scratch folder, moved whole into the stream's folder, marked in the ledger, and only
then shown. A step that is lost before the move was never seen, so its noise may be drawn afresh. One that was moved
but not marked is marked on the next use. Steps and marks that disagree in any other way mean that one of them is an
old copy, from which the stream would repeat a step with new noise, so it is refused.
"""

import secrets
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol, Self

import duckdb
import numpy as np
from pydantic import Field

from dither._internal.atomic import move, sync_file, sync_folder, write_text
from dither._internal.core.gate.gate import Gate
from dither._internal.core.ledger import Charge
from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.continual import Counters
from dither._internal.core.noise import SeededSource, Source
from dither._internal.core.ownership.census import is_empty
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.release import Facts
from dither._internal.errors import BudgetError, InputError, LedgerError, require_format
from dither._internal.files import Table, on_days, private_folder, take_turn, writing_in
from dither._internal.files.read import Files, Frame, Origin, content_digest
from dither._internal.files.write import read_stored, write_table
from dither._internal.kinds.stream.trusted.history import CELLS, KEYS, LOST, USAGE, History, Tally
from dither._internal.kinds.stream.trusted.overlap import SAMPLE, BatchRows
from dither._internal.notes import Note, Notify, tell
from dither._internal.spec import Days

FORMAT = 1
_RECORD, _ANSWER, _NOISE, _CLOSED = "step.json", "answer.parquet", "noise.npz", "closed"


@dataclass(frozen=True)
class Batch:
    name: str
    origin: Origin | Days | None  # days of the table itself, or None for a batch with no rows
    named: bool  # by the steward, and not after its path

    def digests(self) -> list[str]:
        """Of each file. They stay among the stream's secrets."""
        try:
            return list(map(content_digest, self.origin.found)) if isinstance(self.origin, Files) else []
        except OSError:  # reading the batch says why
            return []


class Versioned(Facts):
    """A stored part of a stream. The default of its `format` is the latest that can be read."""

    format: int = FORMAT

    @classmethod
    def read(cls, text: str | bytes) -> Self:
        latest = cls.model_fields["format"].default
        require_format("This stream", Versioned.model_validate_json(text).format, latest)
        return cls.model_validate_json(text)


class Record(Versioned):
    """A step that was taken. Its digests and its secret, which keys the hashes of units, must not be shown."""

    step: int
    batch: str
    date: str
    mark: str  # random, and so says nothing about the batch
    digests: list[str]
    contents: str | None = None  # of its rows, however they were saved
    days: str | None = None  # of the stream's own table, if those were the batch
    secret: str
    saved: dict[str, str] = Field(default_factory=dict)  # the digest of each file that it left


class Stepper(Protocol):
    """The public part of a stream: what it adds up, how often, and how it makes an answer of that."""

    @property
    def steps(self) -> int: ...

    @property
    def finds_keys(self) -> bool: ...

    @property
    def tally(self) -> Tally: ...

    def measure(self, history: History, counters: Counters, step: int, before: Table | None) -> Table: ...


@dataclass(frozen=True)
class Reservation:
    """The charge of a stream, and the steps taken under it."""

    gate: Gate
    charge: Charge

    @property
    def closed(self) -> bool:
        """It may also have gone on in another copy of the project."""
        return (self._home / _CLOSED).exists() or self.charge.release in self.gate.ledger.account().recovered(
            "ended"
        )

    def records(self) -> list[Record]:
        """The steps that the ledger has marked, which are the only ones that may be shown."""
        marks = self.gate.ledger.account().steps.get(self.charge.release, [])
        records = [self._record(step) for step in range(1, len(marks) + 1)]
        if [(record.step, record.mark) for record in records] != list(enumerate(marks, 1)):
            raise self._damaged("its steps are not those that the ledger has")
        return records

    def answer(self, step: int) -> Table:
        """The stored answer of one of the `records`."""
        try:
            return read_stored(self._folder(step) / _ANSWER)
        except (OSError, duckdb.Error):
            raise self._damaged(f"the answer of step {step} cannot be read") from None

    def take(self, stepper: Stepper, batch: Batch, seed: int | None, notify: Notify) -> tuple[Record, bool]:
        """The step that has this batch, and whether it had been taken before."""
        if seed is not None and not self.charge.seeded:
            raise InputError("Only a stream that was opened with a seed takes one, as its label must say so.")
        with self._locked() as records:
            record = Record(
                step=len(records) + 1,
                batch=batch.name,
                date=datetime.now(UTC).isoformat(timespec="seconds"),
                mark=secrets.token_hex(16),
                digests=batch.digests(),
                days=str(batch.origin) if isinstance(batch.origin, Days) else None,
                secret=records[0].secret if records else secrets.token_hex(16),
            )
            earlier = self._same_batch(stepper.tally, batch, record, records)
            if not earlier:
                if len(records) >= stepper.steps or self.closed:
                    raise BudgetError(
                        f"The stream has ended, after {len(records):,} of its {stepper.steps:,} steps. Nothing was "
                        "spent. Open another stream for later batches, which is a new charge."
                    )
                if isinstance(batch.origin, Days):
                    _require_new_days(batch.origin, records)
                _doubt_mixed_batches(batch, records, notify)
                source = Source() if seed is None else SeededSource(seed * stepper.steps + record.step)
                self._advance(stepper, batch, record, records, source, notify)
                records.append(record)
            self._forget(len(records), ended=len(records) >= stepper.steps)
            return earlier or record, earlier is not None

    def _same_batch(
        self, tally: Tally, batch: Batch, record: Record, records: Sequence[Record]
    ) -> Record | None:
        """The step that took this batch before. New rows at an old path are a new batch."""
        namesakes = [other for other in reversed(records) if other.batch == batch.name]
        if not namesakes or not (record.digests or isinstance(batch.origin, Frame | Days)):
            return namesakes[0] if namesakes else None  # there are no rows, or the file has been cleared away
        if not batch.named:  # one path may hold the same rows again on a later day, as when it has none
            latest = namesakes[0]
            is_later_day = is_empty(latest.contents or "") and latest.date[:10] != record.date[:10]
            namesakes = [] if is_later_day else [latest]
        if same := [other for other in namesakes if record.digests and other.digests == record.digests]:
            return same[0]
        contents = _with_batch(self.gate.warehouse, tally.table, batch.origin).contents(_reads(tally))[
            tally.table
        ]
        if same := [other for other in namesakes if other.contents == contents]:
            return same[0]
        if batch.named:
            raise InputError(
                f"Step {namesakes[0].step} took a batch named {batch.name}, and these may be other rows. No step was "
                "taken. Give new rows a name of their own, or get that step with `dither stream export`."
            )
        return None

    def close(self) -> None:
        """This works on damaged state too, as its secrets should not be left behind."""
        with self._turn():
            write_text(self._home / _CLOSED, "")
            (self._home / _CLOSED).chmod(0o600)
            self._forget(0, ended=True)

    @property
    def _home(self) -> Path:
        return self.gate.state / "streams" / str(self.charge.release)

    def _folder(self, step: int) -> Path:
        return self._home / str(step)

    def _turn(self) -> AbstractContextManager[object]:
        with writing_in(self.gate.state):
            return take_turn(self.gate.state, "streams", str(self.charge.release), "turn.lock")

    @contextmanager
    def _locked(self) -> Iterator[list[Record]]:
        """All the steps so far. No other process can add one meanwhile."""
        with self._turn():
            records = self.records()
            if self._folder(len(records) + 2).exists():
                raise LedgerError(
                    f"The stream of release {self.charge.release} has more steps than the {len(records):,} that "
                    "the ledger has: the ledger is an old copy. Restore the latest one."
                )
            if self._folder(len(records) + 1).exists():
                records.append(self._record(len(records) + 1))
                self._mark(records[-1])
            yield records

    def _record(self, step: int) -> Record:
        try:
            return Record.read((self._folder(step) / _RECORD).read_bytes())
        except (OSError, ValueError):
            raise self._damaged(f"step {step} is missing or cannot be read") from None

    def _mark(self, record: Record) -> None:
        self.gate.ledger.record_step(self.charge, record.step, record.mark, record.date)

    def _advance(
        self,
        stepper: Stepper,
        batch: Batch,
        record: Record,
        records: Sequence[Record],
        source: Source,
        notify: Notify,
    ) -> None:
        tally, step = stepper.tally, record.step
        reads = _reads(tally) if batch.origin else {}
        with _with_batch(self.gate.warehouse, tally.table, batch.origin).check(reads) as checked:
            if tally.table in checked.ownerless:
                raise InputError(
                    f"No row of {batch.name} has a unit, so no step was taken. Check its ids, and that the rows "
                    "it refers to have arrived. For a step with no rows, give --empty."
                )
            is_quiet = not batch.origin or is_empty(
                checked.contents[tally.table]
            )  # which is a step like any other
            tell([note._replace(stops="") if is_quiet else note for note in checked.notes], notify)
            with self._attempt(step):
                self._require_intact(records)
                history = History(checked.data, tally, [self._folder(earlier.step) for earlier in records])
                meter = Meter(self.charge.cost, source)
                meter.concentrate(keep_delta=stepper.finds_keys)
                counters = Counters(meter, self._folder(step - 1) / _NOISE if records else None)
                past, rows = history.add_batch(record.secret) if batch.origin else (0, 0)
                seen = None
                if rows:
                    declared = self.gate.warehouse.spec.tables[tally.table]
                    marked = checked.marked[tally.table]
                    if isinstance(batch.origin, Days):
                        marked = f"(FROM {marked} WHERE {on_days('day', batch.origin)})"
                    seen = BatchRows.of(checked.connection, marked, declared)
                    self._require_new(seen, record, records, batch.named, notify)
                if past:
                    notify(
                        f"{past:,} of {rows:,} rows are past their unit's limits, and are left out.", False
                    )
                answer = stepper.measure(history, counters, step, self.answer(step - 1) if records else None)
                draft = private_folder(checked.scratch / "step")
                write_table(answer, draft / _ANSWER)
                if step < stepper.steps:
                    history.save(draft)
                    counters.save(draft / _NOISE)
                    if seen:
                        seen.save(draft)
                self._commit(record.model_copy(update={"contents": checked.contents.get(tally.table)}), draft)

    def _require_new(
        self, rows: BatchRows, record: Record, records: Sequence[Record], named: bool, notify: Notify
    ) -> None:
        """An exact copy of a batch is counted again if it has a name of its own."""
        counted = {digest: earlier for earlier in records for digest in earlier.digests}
        repeated = [counted[digest] for digest in record.digests if digest in counted]
        if repeated and len(repeated) == len(record.digests):
            if named:
                return
            raise InputError(
                f"{record.batch} is a copy of {repeated[0].batch}, which step {repeated[0].step} counted. If its rows "
                "really happened again, give it a name with --batch."
            )
        repeated += [earlier for earlier in records if rows.repeats(self._folder(earlier.step))]
        if repeated:
            cause = f"{record.batch} has rows that step {repeated[0].step} counted"
            advice = "They would count twice. If it is a cumulative export, add only the new rows."
            tell([Note(f"{cause}. {advice}", serious=True, stops=cause)], notify)

    def _require_intact(self, records: Sequence[Record]) -> None:
        """One flipped bit could give a unit its limits anew."""
        for record in records:
            for name, digest in record.saved.items():
                needed = name in (CELLS, SAMPLE) or record is records[-1]
                if needed and content_digest(self._folder(record.step) / name) != digest:
                    raise self._damaged(f"{name} of step {record.step} has changed")

    @contextmanager
    def _attempt(self, step: int) -> Iterator[None]:
        """Neither a warning nor the engine's own message is passed on, as they can show a private value."""
        try:
            with np.errstate(all="ignore"):
                yield
        except (FileNotFoundError, zipfile.BadZipFile, duckdb.InvalidInputException):
            raise self._damaged("a file in it is missing or cannot be read") from None
        except (duckdb.Error, MemoryError, OSError) as error:
            raise InputError(
                f"Step {step} failed ({type(error).__name__}), and was not taken. Free some disk space, "
                "or allow more memory with DITHER_MEMORY=8GB, and add the batch again."
            ) from None

    def _commit(self, record: Record, draft: Path) -> None:
        saved = {path.name: content_digest(path) for path in draft.iterdir()}
        (draft / _RECORD).write_text(record.model_copy(update={"saved": saved}).to_json(), encoding="utf-8")
        for path in draft.iterdir():
            path.chmod(0o600)
            sync_file(path)
        sync_folder(draft)
        move(draft, self._folder(record.step))
        for folder in (self._home, self._home.parent, self.gate.state):
            sync_folder(folder)
        self._mark(record)

    def _forget(self, taken: int, ended: bool) -> None:
        """Remove the secrets that no later step needs."""
        for path in self._home.glob("*/*"):
            outdated = ended or path.parent.name != str(taken)
            if (outdated and path.name in (KEYS, USAGE, LOST, _NOISE)) or (
                ended and path.name in (CELLS, SAMPLE)
            ):
                with suppress(OSError):
                    path.unlink()

    def _damaged(self, reason: str) -> LedgerError:
        return LedgerError(
            f"The stream's state in {self._home} is damaged or an old copy: {reason}. Restore the latest copy, or pay "
            "for a new stream with --fresh. Dither never takes a step twice, as the noise could be averaged away."
        )


def _require_new_days(days: Days, records: Sequence[Record]) -> None:
    """A row that is its own unit would be measured twice under one charge."""
    for record in records:
        if record.days and (taken := Days.parse(record.days)).first <= days.last and days.first <= taken.last:
            raise InputError(
                f"Step {record.step} counted {taken}, so rows of {days} would count twice. No step was taken. "
                "Give days that no step has had."
            )


def _doubt_mixed_batches(batch: Batch, records: Sequence[Record], notify: Notify) -> None:
    """Nothing tells whether a few rows of a file are also among the table's own rows for some days."""
    by_days = isinstance(batch.origin, Days)
    others = [each for each in records if each.contents and (each.days is None) == by_days]
    if batch.origin and others:
        cause = f"step {others[0].step} took {'a batch of its own' if by_days else 'days of the table'}"
        text = f"{batch.name} may share rows with earlier steps, as {cause}. Those would count twice."
        tell([Note(text, serious=True, stops=cause)], notify)


def _reads(tally: Tally) -> dict[str, list[str]]:
    return {tally.table: [*tally.keys, *tally.sums]}


def _with_batch(warehouse: Warehouse, table: str, origin: Origin | Days | None) -> Warehouse:
    """The project's tables, with the batch in the place of one."""
    if isinstance(origin, Days):
        return replace(warehouse, days=origin)
    spec, path = warehouse.spec, str(origin.path) if isinstance(origin, Files) else None
    tables = spec.tables | {table: spec.tables[table].model_copy(update={"path": path})}
    frames = {**warehouse.frames, table: origin} if isinstance(origin, Frame) else warehouse.frames
    replaced = replace(warehouse, spec=spec.model_copy(update={"tables": tables}), frames=frames)
    replaced.require_one_role_for_each_file()
    return replaced
