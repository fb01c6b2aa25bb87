"""A release that `dither.toml` declares, with its plans, its claims on the budget and its approval."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from dither._internal.core.gate.fingerprints import declarations, digest
from dither._internal.core.ledger import Account, Approval, Claim
from dither._internal.errors import InputError
from dither._internal.project import planners
from dither._internal.project.bound_plan import Plan
from dither._internal.project.workspace import Workspace
from dither._internal.spec import Amount, Days, Occurrence, ReleaseSpec, find_name


@dataclass(frozen=True)
class Declared:
    project: Workspace
    name: str
    spec: ReleaseSpec

    @classmethod
    def find(cls, project: Workspace, names: list[str]) -> list["Declared"]:
        """Those named, or all."""
        releases = project._gate().warehouse.spec.releases
        if not releases:
            raise InputError(
                "dither.toml declares no release. Add a [releases.NAME] table, as in docs/time.md."
            )
        wanted = dict.fromkeys(find_name(name, releases, "declared release") for name in names) or releases
        return [cls(project, name, releases[name]) for name in wanted]

    @cached_property
    def occurrences(self) -> list[Occurrence]:
        return self.spec.occurrences(self.name)

    def plan(self, occurrence: Occurrence) -> Plan:
        """No period may take more delta than the typical one, as that is what was forecast and approved."""
        return self._planned(occurrence.covers if self._timed else None, self.typical.cost.delta)._as(
            occurrence.key
        )

    def output(self, occurrence: Occurrence) -> Path:
        return self.project.folder / Path(occurrence.fill(self.spec.output)).expanduser()

    def claim(self, occurrence: Occurrence) -> Claim:
        return replace(self._claim, days=self._claim.days and occurrence.covers, occurrence=occurrence.key)

    @cached_property
    def _claim(self) -> Claim:
        return self.typical._gate.claim(self.typical._plan)

    @cached_property
    def typical(self) -> Plan:
        ends = [self.occurrences[-1].covers, self.occurrences[0].covers] if self._timed else [None]
        return max(map(self._planned, ends), key=lambda plan: plan.cost.delta)

    @cached_property
    def _timed(self) -> bool:
        """A table with no time column is read whole each time, as a snapshot."""
        plan = self._planned(self.occurrences[-1].covers)
        return any(map(plan._spec.is_timed, plan._plan.reads))

    def _planned(self, days: Days | None, delta: Amount | None = None) -> Plan:
        spec, during = self.spec, str(days) if days else None
        delta = spec.delta if delta is None else delta
        try:
            if spec.sql is None:
                options: dict[str, Any] = {"weight": spec.weight} if spec.weight else {}
                return planners.synth(
                    self.project,
                    str(spec.synth),
                    epsilon=spec.epsilon,
                    rho=spec.rho,
                    delta=delta,
                    during=during,
                    **options,
                )
            return planners.query(
                self.project,
                spec.sql,
                epsilon=spec.epsilon,
                rho=spec.rho,
                delta=delta,
                during=during,
                each=spec.each,
                dialect=spec.dialect or "duckdb",
                weight=spec.weight,
            )
        except InputError as error:
            raise InputError(f"In the declared release {self.name}: {error}") from None

    @cached_property
    def digest(self) -> str:
        """Names what an approval covers: the request, its cost and schedule, and what its tables declare.

        Where files are, how they are laid out and which version they have may change from one day to the next.
        """
        plan, project = self.typical._plan, self.typical._spec
        tables = declarations(project, plan.reads, without={"path", "layout", "version"})
        schedule = self.spec.model_dump(mode="json", include={"every", "start", "end", "window", "each"})
        content = [plan.kind, plan.identity, str(plan.cost.amount), schedule, tables, project.unit.timezone]
        return digest(content)

    def obstacle(self, account: Account) -> str | None:
        """Why it may not run. Once it has been approved, it needs approval for good."""
        approval = account.approvals.get(self.name)
        if approval is None:
            problem = "It needs approval." if self.spec.approval else None
        elif approval.digest is None:
            problem = "Its approval was withdrawn."
        elif approval.digest != self.digest or not approval.claims[0].cost.covers(self.typical.cost):
            problem = "Its plan has changed since it was approved."
        else:
            problem = (
                f"Its approval expired after {approval.until}." if account.today > approval.until else None
            )
        return problem and f"{problem} See `dither approve {self.name} --dry-run`."

    def approval(self, account: Account, by: str, reason: str, until: date) -> Approval:
        """It reserves every period that is not yet released and will be due by `until`."""
        if until < account.today:
            raise InputError(f"An approval cannot expire in the past, and {until} is before {account.today}.")
        done = account.occurrences
        claims = tuple(
            self.claim(each) for each in self.occurrences if each.due <= until and each.key not in done
        )
        if not claims:
            raise InputError(
                f"No period of {self.name} is left to release by {until}. Check --until and its end."
            )
        return Approval(self.name, self.digest, by, reason, until, claims)
