"""What `dither.toml` may say about the project as a whole."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from dither._internal.spec.calendar import Days, Period
from dither._internal.spec.columns import NUMERIC
from dither._internal.spec.database import Database
from dither._internal.spec.engine import EngineSpec
from dither._internal.spec.ledger import LedgerSpec
from dither._internal.spec.loss import Loss
from dither._internal.spec.releases import ReleaseSpec
from dither._internal.spec.section import Section
from dither._internal.spec.tables import GraphSpec, TableSpec

FORMAT = 1

UnitKind = Literal["person", "household", "organization", "device", "event"]


class UnitSpec(Section):
    name: str = Field(min_length=1)
    kind: UnitKind | None = None
    population: int | None = Field(default=None, gt=0)
    period: Period | None = None  # a unit is then one of them in one such period
    timezone: str | None = None
    split: dict[str, Annotated[float, Field(ge=1e-12, le=1e18)]] = Field(default_factory=dict)  # thresholds

    @field_validator("timezone")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (LookupError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone. Write one such as Europe/Berlin or UTC") from None

    @property
    def title(self) -> str:
        return f"{self.name}-{self.period}" if self.period else self.name

    @property
    def terms(self) -> dict[str, Any]:
        """What defines the unit besides its name. The ledger keeps this, so that it cannot be edited afterwards."""
        if self.period:
            return {"period": self.period, "timezone": self.timezone or "UTC"}
        return {"split": self.split} if self.split else {}


class BudgetSpec(Section):
    epsilon: Decimal | None = Field(default=None, allow_inf_nan=True)
    rho: Decimal | None = Field(default=None, allow_inf_nan=True)
    delta: Decimal | None = Field(default=None, allow_inf_nan=True)
    reason: str | None = None  # why this much, in the steward's words
    policy: str | None = Field(default=None, min_length=1)  # a file of further limits
    lifetime: Decimal | None = Field(default=None, allow_inf_nan=True)  # for a whole person, over all periods
    lifetime_delta: Decimal | None = Field(default=None, allow_inf_nan=True)

    @property
    def loss(self) -> Loss:
        return Loss.parse(self.epsilon, self.rho, self.delta)

    @property
    def cap(self) -> Loss | None:
        return None if self.lifetime is None else self.loss.scaled_to(self.lifetime, self.lifetime_delta)

    def policy_file(self, folder: Path) -> Path | None:
        return None if self.policy is None else folder / Path(self.policy).expanduser()


class SharingSpec(Section):
    """Who sends what about whom to whom, under which terms. Labels quote it."""

    sender: str | None = None
    information: str | None = None
    subjects: str | None = None
    recipients: str | None = None
    terms: str | None = None
    purpose: str | None = None
    region: str | None = None
    interactive: bool = False  # the recipients ask questions of their own
    invariants: tuple[str, ...] = ()  # figures from this data that are published exactly, outside Dither


class ProjectSpec(Section):
    format: Literal[1]
    unit: UnitSpec
    budget: BudgetSpec
    sharing: SharingSpec = SharingSpec()
    ledger: LedgerSpec = LedgerSpec()
    engine: EngineSpec = EngineSpec()
    tables: dict[str, TableSpec]
    releases: dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], ReleaseSpec] = Field(default_factory=dict)

    @field_validator("releases")
    @classmethod
    def _distinct(cls, releases: dict[str, ReleaseSpec]) -> dict[str, ReleaseSpec]:
        """The ledger knows a release by its name in lower case."""
        named = {name.casefold(): release for name, release in releases.items()}
        if len({(release.output, release.every) for release in named.values()}) < len(releases):
            raise ValueError("two releases have the same name, or the same output")
        return named

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        private = [table for table in self.tables.values() if not table.public]
        if not private:
            raise ValueError("a project needs a private table")
        if len(private) > 1 and any(table.row_unit for table in private):
            raise ValueError("with one unit per row there can be only one private table")
        for name in self.tables:
            self.lineage(name)
        Database(self.tables).check()
        return self

    @model_validator(mode="after")
    def _one_graph(self) -> Self:
        if not (graph := self.graph):
            return self
        edges, *others = (table for table in self.tables.values() if not table.public)
        if others:
            raise ValueError("a graph is its project's only private table")
        if self.unit.period or self.unit.split or self.engine.name == "spark":
            raise ValueError("a graph is protected for all time, with no period or split, and not on Spark")
        if graph.unit == "edge" and self.unit.kind != "event":
            raise ValueError('an edge is not a whole person, so its [unit] needs kind = "event"')
        nodes = self.tables.get(graph.nodes)
        if not (nodes and nodes.public and graph.id in nodes.columns):
            raise ValueError("graph.nodes and graph.id must name a public table and one of its columns")
        kinds = {nodes.columns[graph.id].type, *(edges.columns[end].type for end in graph.ends)}
        if not kinds <= {"integer", "text"}:
            raise ValueError("a graph's ends and its nodes' id must be integer or text")
        return self

    @model_validator(mode="after")
    def _kind_of_unit(self) -> Self:
        unit, private = self.unit, {name: table for name, table in self.tables.items() if not table.public}
        if unit.period and (self.row_unit or unit.split):
            raise ValueError(
                "a period needs a unit column, to follow each person from one to the next, and no split"
            )
        if unit.period and (untimed := [name for name in private if not self.is_timed(name)]):
            raise ValueError(
                f"each row must lie in one {unit.period}, so {untimed[0]} needs a time column (--time)"
            )
        if self.budget.lifetime is not None and not unit.period:
            raise ValueError(
                "a lifetime cap is for a unit with a period; without one, the budget is that cap"
            )
        if unit.split and self.budget.rho is None:
            raise ValueError("splitting is accounted in zCDP, so give the budget as rho")
        numbers = {
            title for table in private.values() for title, c in table.columns.items() if c.type in NUMERIC
        }
        if other := set(unit.split) - numbers:
            raise ValueError(
                f"split names {other.pop()!r}, which is not a column of numbers in a private table"
            )
        return self

    def is_timed(self, name: str) -> bool:
        return self.tables[self.lineage(name)[-1]].time is not None

    def ownership(self, name: str) -> str:
        """Who owns a table's rows. The ledger keeps this, so that it cannot be edited afterwards."""
        table = self.tables[name]
        if not (self.unit.period and table.time):
            return table.ownership
        written = table.columns[table.time].format  # another format could put the same row in another period
        if first_year := table.columns[table.time].first_year:
            written = f"{written} from {first_year}"
        return f"{table.ownership} at {table.time}" + (f" as {written}" if written else "")

    def during(self, days: Days) -> "ProjectSpec":
        return self.model_copy(
            update={"tables": {name: table.during(days) for name, table in self.tables.items()}}
        )

    def lineage(self, name: str) -> list[str]:
        """The table, then each table that its foreign keys pass through on the way to the unit."""
        chain = [name]
        while link := self.tables[chain[-1]].via:
            parent = self.tables.get(link.table)
            if parent is None or parent.public or link.table in chain or link.key not in parent.columns:
                raise ValueError(f"via of {chain[-1]} must name a column of another private table")
            chain.append(link.table)
        return chain

    @property
    def row_unit(self) -> bool:
        return any(table.row_unit for table in self.tables.values())

    @property
    def graph(self) -> GraphSpec | None:
        return next((table.graph for table in self.tables.values() if table.graph), None)

    @property
    def relation(self) -> str:
        if graph := self.graph:
            return "add-remove-edge" if graph.unit == "edge" else "add-remove-node-edges"
        if self.unit.split:
            return "per-record"
        if self.unit.period:
            return "add-remove-unit-period"
        return "add-remove-row" if self.row_unit else "add-remove-unit"
