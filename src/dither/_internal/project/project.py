"""A project: a folder with `dither.toml` and its ledger."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dither._internal import release as spine
from dither._internal.accounting import Amount, Loss, parse_amount
from dither._internal.errors import InputError
from dither._internal.files import GEOJSON, TABLE_SUFFIXES, Frame, check_writable, frame, sweep
from dither._internal.files.pictures import IMAGE_SUFFIXES
from dither._internal.ledger import LEDGER_FILE, Ledger, Policy, no_policy
from dither._internal.project import (
    attributing,
    editing,
    hierarchies,
    learning,
    relocating,
    synthetic,
    tokens,
)
from dither._internal.project.arguments import During, Names, PathLike, Source, column_names, listed
from dither._internal.project.labels import LABEL_FORMS, save_label
from dither._internal.project.planned import Plan
from dither._internal.project.profiles import Profiles
from dither._internal.project.projectfile import ProjectFile
from dither._internal.project.verifying import verification
from dither._internal.query import plan_for_margin, plan_profile, plan_query
from dither._internal.relational import Warehouse
from dither._internal.release import Gate, Label, Notify, Progress, Release, completed, log_diagnostic
from dither._internal.report import LedgerFacts, ledger_facts
from dither._internal.report.showing import project_html
from dither._internal.spec import Days, ProjectSpec, find_name

if TYPE_CHECKING:  # a release has no need of these, so they are imported when they are used
    from dither._internal.advice.forecast import Forecast, Step
    from dither._internal.advice.reviewing import Review
    from dither._internal.advice.tradeoff import TradeOff
    from dither._internal.project.streams import Stream

_STORED_SUFFIXES = {"trajectory": (*TABLE_SUFFIXES, GEOJSON), "image": IMAGE_SUFFIXES}  # by a label's kind


def open(project: PathLike = ".", *, tables: Mapping[str, Source] | None = None) -> "Project":
    """The project in this folder, once its file and ledger are seen to agree.

    `tables` gives the rows of the tables that came from memory, as Dither keeps no copy of them.
    """
    opened = Project(Path(project).expanduser().absolute(), tables)
    opened._gate()
    sweep(opened._file.work)
    return opened


class Project:
    """Sensitive tables under one budget. Get one from `dither.init` or `dither.open`.

    Each call reads `dither.toml` and the ledger again, so edits and other processes are always seen.
    """

    def __init__(self, folder: Path, tables: Mapping[str, Source] | None = None) -> None:
        self.folder = folder
        self._ledger = Ledger(folder / LEDGER_FILE)
        self._file = ProjectFile(folder, self._ledger)
        self._frames: dict[str, Frame] = {}
        for name, rows in (tables or {}).items():
            in_memory = [key for key, table in self._file.spec().tables.items() if table.path is None]
            name = find_name(name, in_memory, "table without a path called")
            self._frames[name] = frame(name, rows)

    def query(
        self,
        sql: str,
        *,
        epsilon: Amount | None = None,
        rho: Amount | None = None,
        delta: Amount | None = None,
        margin: float | None = None,
        min_audience: int | None = None,
        during: During = None,
        each: bool = False,
    ) -> Plan:
        """Plan one or several SELECT statements, at a given cost or at the least cost that reaches `margin`."""
        gates = partial(self._gate, during, each)
        warehouse, profiles = (gate := gates()).warehouse, Profiles(gate)
        if margin is None:
            offered = warehouse.spec.budget.loss.portion(epsilon, rho, delta)
            plan = plan_query(sql, warehouse, offered, profiles, min_audience)
            return Plan(plan, warehouse.spec, gates, profiles)
        if epsilon is not None or rho is not None:
            raise InputError("A margin decides the cost, so give it instead of epsilon or rho.")
        slack = None if delta is None else parse_amount("delta", delta)
        plan = plan_for_margin(sql, warehouse, margin, slack, profiles, min_audience)
        return Plan(plan, warehouse.spec, gates, profiles)

    def tradeoff(
        self,
        sql: str,
        *,
        epsilon: Sequence[Amount] = (),
        rho: Sequence[Amount] = (),
        release: int | None = None,
        during: During = None,
        progress: Progress | None = None,
    ) -> "TradeOff":
        """A query's error at several costs, from public facts, a profile or a synthetic `release`. It is free."""
        from dither._internal.advice.tradeoff import offers_for, trade_off

        gate = self._gate(during)
        offers = offers_for(gate.account(), listed(epsilon), listed(rho))
        return trade_off(gate, Profiles(gate), sql, offers, release, progress or (lambda *_: None))

    def check(self, *, ignore: Sequence[str] = (), data: bool = True) -> "Review":
        """Review what this project promises. With `data`, the raw files are read, and the review is not private."""
        from dither._internal.advice.reviewing import review_project

        return review_project(self._gate(), data, listed(ignore))

    synth = synthetic.synth
    evaluate = synthetic.evaluate
    fit = learning.fit
    train = learning.train
    hierarchy = hierarchies.hierarchy
    attribute = attributing.attribute
    match = attributing.match

    def stream(self, name: str | int) -> "Stream":
        """The stream of this name, to open with `plan` or to `add` batches to."""
        from dither._internal.project.streams import Stream

        return Stream(self, name)

    def profile(
        self,
        table: str,
        *,
        epsilon: Amount | None = None,
        rho: Amount | None = None,
        delta: Amount | None = None,
        columns: Names = (),
        during: During = None,
    ) -> Plan:
        """Plan to buy a table's rough size, keys and ranges, which later queries then reuse for free."""

        def plan(warehouse: Warehouse, offered: Loss) -> spine.Plan:
            return plan_profile(warehouse.spec, table, column_names(columns, warehouse.spec), offered)

        return self._bind(plan, epsilon, rho, delta, during)

    add = editing.add
    raise_budget = editing.raise_budget

    def run(
        self,
        *names: str,
        retry: bool = False,
        yes: bool = False,
        notify: Notify = log_diagnostic,
        progress: Progress | None = None,
    ) -> list["Step"]:
        """Make the declared releases that are due, and say how every period of them stands."""
        from dither._internal.project.scheduling import run

        return run(self, list(names), retry, spine.answering(notify, yes), progress or (lambda *_: None))

    def forecast(self, *names: str) -> "Forecast":
        """What the declared releases will have cost by their horizon. It is free."""
        from dither._internal.project.scheduling import look_ahead

        return look_ahead(self, list(names))

    def approve(
        self, name: str, *, reason: str, until: str | date | None = None, by: str = "", revoke: bool = False
    ) -> None:
        """Sign off a declared release as it is planned now, and reserve its budget up to the day `until`."""
        from dither._internal.project.scheduling import approve

        approve(self, name, reason, until, by, revoke)

    def ledger(self) -> dict[str, Any]:
        """The budget, what is spent and left, and every charge, as `dither ledger --json` prints them."""
        return LedgerFacts(ledger_facts(self._gate().account()))

    move_ledger = relocating.move_ledger
    recover_ledger = relocating.recover_ledger

    add_token = tokens.add_token
    change_token = tokens.change_token
    revoke_token = tokens.revoke_token

    def verify(self, head: str | None = None) -> dict[str, Any]:
        """Look for edited or removed ledger entries. `head` is from an earlier call, and must still be there."""
        self._file.spec()
        return verification(self._ledger, self._gate, head)

    def label(self, release: int | None = None) -> Label:
        """A release's label (by default the latest), with the project's total as it stands today."""
        gate = self._gate()
        return completed(gate.label(release), gate.warehouse.spec)

    def write_label(self, path: PathLike, release: int | None = None) -> None:
        """Write a label as a self-contained .html page, as .json, or as .yaml for the OpenDP registry."""
        target = self._output(path, LABEL_FORMS)
        save_label(self.label(release), target)

    def recall(self, release: int | None = None) -> Release:
        """An earlier release (by default the latest), for free."""
        return self._gate().recall(release)

    @property
    def schema(self) -> dict[str, dict[str, str]]:
        """Each table's columns and their types."""
        tables = self._gate().warehouse.spec.tables
        return {name: {title: c.type for title, c in table.columns.items()} for name, table in tables.items()}

    def __repr__(self) -> str:
        return f"<Project {self.folder}: {self._gate().account().left.describe(down=True)} left>"

    def _repr_html_(self) -> str:
        return project_html(self.schema, self.ledger())

    def _bind(
        self,
        make: Callable[[Warehouse, Loss], spine.Plan],
        epsilon: Amount | None,
        rho: Amount | None,
        delta: Amount | None,
        during: During,
    ) -> Plan:
        """Make a plan from the tables of those days and the part of the budget that is offered."""
        warehouse = self._gate(during).warehouse
        plan = make(warehouse, warehouse.spec.budget.loss.portion(epsilon, rho, delta))
        return Plan(plan, warehouse.spec, partial(self._gate, during))

    def _output(self, path: PathLike, suffixes: Collection[str]) -> Path:
        """Refuse a path that cannot be written, or that is one of the project's own files."""
        target, warehouse = Path(path).expanduser(), self._gate().warehouse
        check_writable(target, suffixes)
        inputs = filter(None, map(warehouse.files, warehouse.spec.tables))
        kept = filter(None, (self._file.state, warehouse.spec.budget.policy_file(self.folder)))
        if any(files.would_read(target) for files in inputs) or any(
            target.resolve().is_relative_to(own.resolve()) for own in kept
        ):
            raise InputError(f"{target} is among the project's own files. Write somewhere else.")
        return target

    def _outputs(self, output: Path | None, source: Plan | Release) -> dict[str, Path]:
        """Where each table goes: with several, `report.csv` becomes `report_NAME.csv`."""
        if output is None:
            return {}
        names = source.names
        if isinstance(source, Plan):
            suffixes = source._plan.suffixes
        else:
            suffixes = _STORED_SUFFIXES.get(source.label.kind, TABLE_SUFFIXES)
        paths = {
            name: output.with_stem(f"{output.stem}_{name}") if len(names) > 1 else output for name in names
        }
        return {name: self._output(path, suffixes) for name, path in paths.items()}

    def _gate(self, during: During = None, each: bool = False) -> Gate:
        spec, days = self._file.spec(), None if during is None else Days.parse(during)
        spec = spec.during(days) if days and not each else spec
        warehouse = Warehouse(spec, self.folder, self._file.work, self._frames, days)
        gate = Gate(warehouse, self._ledger, self._file.state, policy_of(spec, self.folder), each)
        gate.account()
        return gate


def policy_of(spec: ProjectSpec, folder: Path) -> Policy:
    path = spec.budget.policy_file(folder)
    if path is None:
        return no_policy
    from dither._internal.advice.policy import enforcing

    return enforcing(path, spec.unit.kind)
