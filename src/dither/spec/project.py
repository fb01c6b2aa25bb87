"""What `dither.toml` may say about the project as a whole."""

from decimal import Decimal
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from dither.accounting import Loss
from dither.spec.section import Section
from dither.spec.tables import TableSpec

FORMAT = 1

UnitKind = Literal["person", "household", "organization", "device", "event"]


class UnitSpec(Section):
    name: str = Field(min_length=1)
    kind: UnitKind | None = None
    population: int | None = Field(default=None, gt=0)


class BudgetSpec(Section):
    epsilon: Decimal | None = Field(default=None, allow_inf_nan=True)
    rho: Decimal | None = Field(default=None, allow_inf_nan=True)
    delta: Decimal | None = Field(default=None, allow_inf_nan=True)
    reason: str | None = None  # why this much, in the steward's words
    policy: str | None = Field(
        default=None, min_length=1
    )  # a file of further limits, from the project's folder

    @property
    def loss(self) -> Loss:
        return Loss.parse(self.epsilon, self.rho, self.delta)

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
    tables: dict[str, TableSpec]

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        private = [table for table in self.tables.values() if not table.public]
        if not private:
            raise ValueError("a project needs a private table")
        if len(private) > 1 and any(table.row_unit for table in private):
            raise ValueError("with one unit per row there can be only one private table")
        for name in self.tables:
            self.lineage(name)
        return self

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
    def relation(self) -> str:
        return "add-remove-row" if self.row_unit else "add-remove-unit"
