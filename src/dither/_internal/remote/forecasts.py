"""What the service expects of a query at each cost, before anything is spent."""

from typing import Literal

from pydantic import Field

from dither._internal.core.release import Facts
from dither._internal.files import printable
from dither._internal.spec import Currency

Basis = Literal["copy", "profile", "declared", "nothing"]


class ExpectedColumn(Facts):
    table: str
    name: str
    margin: float | None = Field(description="Half the width of a typical 95% interval, where that is known.")
    relative: float | None = Field(description="The same as a share of the figure; known only from a copy.")
    text: str


class ExpectedRows(Facts):
    table: str
    expected: int | None = Field(description="How many groups should appear, where that is known.")
    threshold: float | None = Field(description="The units that a group needs, if its keys are not public.")
    text: str


class Expected(Facts):
    cost: str = Field(description="The epsilon or rho.")
    columns: list[ExpectedColumn]
    groups: list[ExpectedRows] = Field(description="For each table that has groups.")
    warnings: list[str]

    def lines(self) -> list[str]:
        several = len({each.table for each in self.columns} | {each.table for each in self.groups}) > 1
        return [
            *(f"{each.table + '.' if several else ''}{each.name}: {each.text}" for each in self.columns),
            *(f"{each.table}: {each.text}" if several else each.text for each in self.groups),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]


class LeastCost(Facts):
    margin: float
    cost: str | None = Field(description="Null if no cost that you can afford is known to reach it.")
    text: str


class ExpectedAccuracy(Facts):
    currency: Currency
    basis: Basis
    source: str = Field(description="What the figures rest on, in a sentence.")
    points: list[Expected] = Field(description="By rising cost.")
    least: LeastCost | None = Field(description="For the margin that was asked for.")
    notes: list[str]

    def __repr__(self) -> str:
        lines = [self.source]
        for point in self.points:
            lines += [f"At {self.currency} {point.cost}:", *(f"  {line}" for line in point.lines())]
        return "\n".join(map(printable, [*lines, *([self.least.text] if self.least else []), *self.notes]))

    __str__ = __repr__
