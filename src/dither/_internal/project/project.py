"""A project: a folder with `dither.toml` and its ledger."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dither._internal.core.release import Progress
from dither._internal.core.sql.dialects import translate
from dither._internal.files import sweep
from dither._internal.kinds.attribution.match_plan import MatchOptions
from dither._internal.kinds.fit.request import FitOptions
from dither._internal.kinds.hierarchy.request import HierarchyOptions
from dither._internal.kinds.query.profile_plan import ProfileOptions
from dither._internal.kinds.train.request import TrainOptions
from dither._internal.notes import Notify, answering, log_diagnostic
from dither._internal.project import comparisons, edits, evaluation, ledger_moves, planners, tokens
from dither._internal.project.labels import LABEL_FORMS, save_label
from dither._internal.project.profiles import Profiles
from dither._internal.project.verification import verification
from dither._internal.project.workspace import Workspace
from dither._internal.report.display import project_html
from dither._internal.report.ledger import LedgerFacts, ledger_facts
from dither._internal.spec import Amount, During, PathLike, TableSource, listed

if TYPE_CHECKING:  # a release has no need of these, so they are imported when they are used
    from dither._internal.advice.forecast import Forecast, Step
    from dither._internal.advice.review import Review
    from dither._internal.advice.tradeoff import TradeOff
    from dither._internal.project.streams import Stream


def open(project: PathLike = ".", *, tables: Mapping[str, TableSource] | None = None) -> "Project":
    """The project in this folder, once its file and ledger are seen to agree.

    `tables` gives the rows of the tables that came from memory, as Dither keeps no copy of them.
    """
    opened = Project(Path(project).expanduser().absolute(), tables)
    opened._gate()
    sweep(opened._file.work)
    return opened


class Project(Workspace):
    """Sensitive tables under one budget. Get one from `dither.init` or `dither.open`.

    Each call reads `dither.toml` and the ledger again, so edits and other processes are always seen.
    """

    query = planners.query
    profile = planners.planner(ProfileOptions)
    compare = comparisons.compare
    synth = planners.synth
    fit = planners.planner(FitOptions)
    train = planners.planner(TrainOptions)
    hierarchy = planners.planner(HierarchyOptions)
    attribute = planners.attribute
    match = planners.planner(MatchOptions)

    def tradeoff(
        self,
        sql: str,
        *,
        epsilon: Sequence[Amount] = (),
        rho: Sequence[Amount] = (),
        release: int | None = None,
        during: During = None,
        dialect: str = "duckdb",
        progress: Progress | None = None,
    ) -> "TradeOff":
        """A query's error at several costs, from public facts, a profile or a synthetic `release`. It is free."""
        from dither._internal.advice.tradeoff import offers_for, trade_off

        gate = self._gate(during)
        sql = translate(sql, dialect, gate.warehouse.spec)
        offers = offers_for(gate.account(), listed(epsilon), listed(rho))
        return trade_off(gate, Profiles(gate), sql, offers, release, progress or (lambda *_: None))

    def check(self, *, ignore: Sequence[str] = (), data: bool = True) -> "Review":
        """Review what this project promises. With `data`, the raw files are read, and the review is not private."""
        from dither._internal.advice.review import review_project

        return review_project(self._gate(), data, listed(ignore))

    evaluate = evaluation.evaluate

    def stream(self, name: str | int) -> "Stream":
        """The stream of this name, to open with `plan` or to `add` batches to."""
        from dither._internal.project.streams import Stream

        return Stream(self, name)

    add = edits.add
    raise_budget = edits.raise_budget

    def run(
        self,
        *names: str,
        retry: bool = False,
        during: During = None,
        yes: bool = False,
        notify: Notify = log_diagnostic,
        progress: Progress | None = None,
    ) -> list["Step"]:
        """Make the declared releases that are due, and say how every period of them stands."""
        from dither._internal.project.schedules import run

        return run(self, list(names), retry, during, answering(notify, yes), progress or (lambda *_: None))

    def forecast(self, *names: str) -> "Forecast":
        """What the declared releases will have cost by their horizon. It is free."""
        from dither._internal.project.schedules import look_ahead

        return look_ahead(self, list(names))

    def approve(
        self, name: str, *, reason: str, until: str | date | None = None, by: str = "", revoke: bool = False
    ) -> None:
        """Sign off a declared release as it is planned now, and reserve its budget up to the day `until`."""
        from dither._internal.project.schedules import approve

        approve(self, name, reason, until, by, revoke)

    def ledger(self) -> dict[str, Any]:
        """The budget, what is spent and left, and every charge, as `dither ledger --json` prints them."""
        return LedgerFacts(ledger_facts(self._gate().account()))

    move_ledger = ledger_moves.move_ledger
    recover_ledger = ledger_moves.recover_ledger

    add_token = tokens.add_token
    change_token = tokens.change_token
    revoke_token = tokens.revoke_token

    def verify(self, head: str | None = None) -> dict[str, Any]:
        """Look for edited or removed ledger entries. `head` is from an earlier call, and must still be there."""
        self._file.spec()
        return verification(self._ledger, self._gate, head)

    def write_label(self, path: PathLike, release: int | None = None) -> None:
        """Write a label as a self-contained .html page, as .json, or as .yaml for the OpenDP registry."""
        target = self._output(path, LABEL_FORMS)
        save_label(self.label(release), target)

    @property
    def schema(self) -> dict[str, dict[str, str]]:
        """Each table's columns and their types."""
        tables = self._gate().warehouse.spec.tables
        return {name: {title: c.type for title, c in table.columns.items()} for name, table in tables.items()}

    def __repr__(self) -> str:
        return f"<Project {self.folder}: {self._gate().account().left.describe(down=True)} left>"

    def _repr_html_(self) -> str:
        return project_html(self.schema, self.ledger())
