"""A project's streams: open one, add batches to it, and read its steps back."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from typing import Any
from zoneinfo import ZoneInfo

from dither._internal.core.ledger import Account, Charge
from dither._internal.core.release import Answer, Label, Release
from dither._internal.errors import InputError, suggest
from dither._internal.files import Table, take_turn, writing_in
from dither._internal.files.read import Files, database_at
from dither._internal.files.read.foreign import origin_of
from dither._internal.kinds.stream.design import Design
from dither._internal.kinds.stream.plan import StreamPlan, plan_stream, stream_name
from dither._internal.kinds.stream.request import StreamOptions
from dither._internal.kinds.stream.trusted.steps import Batch, Record, Reservation
from dither._internal.notes import Note, Notify, answering, log_diagnostic, tell
from dither._internal.project.bound_plan import Plan
from dither._internal.project.planners import method_of
from dither._internal.project.workspace import Workspace
from dither._internal.report.preview import Planned
from dither._internal.spec import Days, During, ProjectSpec, TableSource

_TABLE = "totals"
_MAX_BATCH_NAME = 4096  # characters


@dataclass(frozen=True, repr=False, kw_only=True)
class Step(Release):
    """The running totals after a batch. Its label is the stream's, and it is `reused` if it was taken before."""

    number: int
    batch: str
    date: str

    @property
    def _heading(self) -> str:
        return f"Step {self.number} ({self.batch}) of release {self.label.release}"


class Stream:
    """A name for a stream, which may be yet to open. A release number names a stream too."""

    def __init__(self, project: Workspace, name: str | int) -> None:
        self._project, self.name = project, str(name).lower()
        if not re.fullmatch(r"\w[\w.-]{0,63}", self.name):
            raise InputError(
                f"{self.name[:80]!r} cannot name a stream. Use up to 64 letters, digits, dots and dashes."
            )

    def _plan(self, options: StreamOptions) -> Plan:
        if self.name.isdecimal():
            raise InputError(f"{self.name} would be taken for a release's number. Put a letter in the name.")
        spec = self._project._gate().warehouse.spec
        design, cost = options.design(spec)
        return _Opening(plan_stream(spec, self.name, design, cost), spec, self)

    plan = method_of(StreamOptions, _plan)

    def add(
        self,
        rows: TableSource | None = None,
        *,
        during: During = None,
        batch: str | None = None,
        yes: bool = False,
        seed: int | None = None,
        notify: Notify = log_diagnostic,
    ) -> Step:
        """Take the next step with these rows, or with None. A batch that was added before gives its step again.

        In place of `rows`, `during` takes the rows that the stream's own table has for those days.
        A file is named after its path unless `batch` is given. `yes` counts rows that look like an earlier batch's.
        A `seed` is for tests.
        """
        if database_at(rows):
            raise InputError(
                "A batch from a database is the table's rows on some days. Give --during in its place."
            )
        if rows is not None and during is not None:
            raise InputError("Give the batch's rows or --during, and not both.")
        days = None if during is None else Days.parse(during)
        origin = days if rows is None else origin_of(rows, batch)
        name = str(days) if batch is None and days else batch
        if name is None and isinstance(origin, Files):
            path, folder = origin.path.parent.resolve() / origin.name, self._project.folder.resolve()
            name = (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
        if not isinstance(name, str) or not name.strip() or len(name) > _MAX_BATCH_NAME:
            raise InputError(
                "This batch needs a short name, so that it is never counted twice. "
                "Give one, such as its date, with --batch."
            )
        name = name.encode(errors="backslashreplace").decode()  # a path need not be UTF-8
        reservation, design = self._opened()
        design.require_fit(reservation.gate.warehouse.spec)
        if days:
            _require_ended(days, reservation.gate.warehouse.spec, design.table, answering(notify, yes))
        added = Batch(name, origin, batch is not None or days is not None)
        record, reused = reservation.take(design, added, seed, answering(notify, yes))
        return self._step(reservation, design, record, reused)

    def close(self) -> None:
        """End the stream early, and delete what it remembers of units. Its steps stay, and so does its charge."""
        self._opened()[0].close()

    def step(self, number: int | None = None) -> Step:
        """An earlier step (by default the latest), for free."""
        reservation, design = self._opened()
        records = self._taken(reservation)
        if number is not None and not 0 < number <= len(records):
            raise InputError(
                f"The stream {self.name} has steps 1 to {len(records):,} so far, and no step {number}."
            )
        return self._step(reservation, design, records[(number or 0) - 1], reused=True)

    def all_steps(self) -> Release:
        """Every step so far, as one table."""
        reservation, design = self._opened()
        tables = [reservation.answer(record.step) for record in self._taken(reservation)]
        while len(tables) > 1:  # in pairs, so that no row is copied often
            tables = [reduce(Table.above, tables[i : i + 2]) for i in range(0, len(tables), 2)]
        return Release({_TABLE: _answer(reservation, design, tables[0])}, self.label, True)

    def status(self) -> dict[str, Any]:
        """How far the stream has come, as `dither stream status --json` prints it. It shows no private value."""
        reservation, design = self._opened()
        charge, records = reservation.charge, reservation.records()
        return {
            "name": stream_name(charge),
            "release": charge.release,
            "request": charge.request,
            "cost": str(charge.cost),
            "private": not charge.seeded,
            "steps": design.steps,
            "taken": len(records),
            "ended": reservation.closed or len(records) >= design.steps,
            "keys": len(reservation.answer(len(records))) if records else 0,
            "margins": {
                name: float(each[max(len(records) - 1, 0)]) for name, each in design.margins().items()
            },
            "batches": [
                {"step": record.step, "batch": record.batch, "date": record.date} for record in records
            ],
        }

    @property
    def label(self) -> Label:
        """The one label of all the steps."""
        return self._project.label(self._opened()[0].charge.release)

    def __repr__(self) -> str:
        return f"<Stream {self.name} of {self._project.folder}>"

    def _charge(self, account: Account) -> Charge | None:
        named = (
            charge
            for charge in reversed(_openings(account))
            if self.name in (stream_name(charge), str(charge.release))
        )
        return next(named, None)

    def _opened(self) -> tuple[Reservation, Design]:
        gate = self._project._gate()
        account = gate.account()
        if not (charge := self._charge(account)):
            names = list(map(stream_name, _openings(account)))
            advice = suggest(self.name, names) if names else "Open one with `dither stream open`."
            raise InputError(f"There is no stream {self.name!r}. {advice}")
        try:
            return Reservation(gate, charge), Design.read(gate.recall(charge.release)._model or "")
        except ValueError:
            raise InputError(
                f"The settings of the stream, which are stored with release {charge.release}, cannot be read. "
                "Restore them from a backup, or pay for a new stream with --fresh."
            ) from None

    def _step(self, reservation: Reservation, design: Design, record: Record, reused: bool) -> Step:
        answers = {_TABLE: _answer(reservation, design, reservation.answer(record.step))}
        label = self._project.label(reservation.charge.release)
        return Step(answers, label, reused, number=record.step, batch=record.batch, date=record.date)

    def _taken(self, reservation: Reservation) -> list[Record]:
        if not (records := reservation.records()):
            raise InputError(
                f"The stream {self.name} has no steps yet. Add a batch with `dither stream add`."
            )
        return records


def _require_ended(days: Days, spec: ProjectSpec, table: str, notify: Notify) -> None:
    if not spec.is_timed(table):
        raise InputError('--during needs a time column. Name one in dither.toml, as time = "COLUMN".')
    if days.last >= datetime.now(ZoneInfo(spec.unit.timezone or "UTC")).date():
        cause = f"{days} has not ended"
        tell([Note(f"{cause}, and rows that arrive later will never be counted.", True, cause)], notify)


def _answer(reservation: Reservation, design: Design, stored: Table) -> Answer:
    return Answer(design.as_shown(stored, reservation.gate.warehouse.spec.row_unit), design.columns)


def streams(project: Workspace) -> list[Stream]:
    """Every stream that was opened, by its release number."""
    return [Stream(project, charge.release) for charge in _openings(project._gate().account())]


class _Opening(Plan):
    """A name is opened once: the same request again is free, and any other needs `fresh`."""

    _plan: StreamPlan

    def __init__(self, plan: StreamPlan, spec: ProjectSpec, stream: Stream) -> None:
        super().__init__(plan, spec, stream._project._gate)
        self._stream = stream

    @contextmanager
    def _releasing(self, **options: Any) -> Iterator[Release]:
        gate = self._gate
        with writing_in(gate.state):
            turn = take_turn(gate.state, "streams", "opening.lock")
        with turn:
            if not options["fresh"] and (earlier := self._earlier(seeded=options.get("seed") is not None)):
                yield (release := gate.recall(earlier.release))
                gate.delivered(release)
            else:
                with super()._releasing(**options | {"fresh": True}) as release:
                    yield release

    def _preview(self, fresh: bool) -> Planned:
        return super()._preview(fresh or not self._earlier(seeded=False))

    def _earlier(self, seeded: bool) -> Charge | None:
        """The charge that opened this very stream. The share of delta that it took by default may have changed."""
        gate, plan = self._gate, self._plan
        if not (charge := self._stream._charge(gate.account())):
            return None
        design = self._stream._opened()[1]
        usual = (charge.budget.share(charge.cost.amount), gate.account().budget.share(charge.cost.amount))
        same_cost = charge.cost == plan.cost or (charge.cost, plan.cost) == usual
        if not design.answers(plan.design) or not same_cost or charge.seeded != seeded:
            raise InputError(
                f"The stream {self._stream.name} is open already, as release {charge.release}, with other settings. "
                "Nothing was spent. Choose another name, or pay for a new stream of this name with --fresh."
            )
        return charge


def _openings(account: Account) -> list[Charge]:
    return [
        charge
        for charge in account.charges
        if charge.kind == StreamPlan.kind and charge.release in account.labels
    ]
