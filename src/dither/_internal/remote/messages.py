"""What the service is asked and what it answers. The OpenAPI document is made from these."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    Tag,
    field_validator,
)

from dither._internal.core.release import Answer, Facts, Guarantee, Label, Release
from dither._internal.files import Table, column_of, json_cells, printable
from dither._internal.kinds.query.stored.menu import OfferedTable
from dither._internal.remote.forecasts import Expected
from dither._internal.remote.placed_notes import PlacedNote, placed_notes
from dither._internal.report import preview
from dither._internal.spec import ColumnType, Currency, Loss

Cell = StrictBool | StrictInt | StrictFloat | StrictStr | None
Written = Annotated[StrictStr, Field(max_length=60)]
Amount = StrictInt | StrictFloat | Written | None


def _limits(max_cost: Any) -> list[Fraction]:
    """On the amount and then on delta, as far as they are given."""
    parts = [] if max_cost is None else map(str, max_cost if isinstance(max_cost, tuple) else [max_cost])
    limits = []
    for part in parts:
        if not re.fullmatch(r"\d+/[1-9]\d*|(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", part):
            raise ValueError(part)
        limits.append(Fraction(part))
    return limits


class _Request(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    epsilon: Amount = Field(default=None, description="A number, or a decimal as text.", examples=[0.1])
    rho: Amount = Field(default=None, description="Instead of epsilon, where the budget is in rho.")
    delta: Amount = Field(
        default=None, description="By default, the same share of the budget as epsilon or rho."
    )
    during: Written | None = Field(default=None, description="Such as 2026-03 or 2026-01..2026-06.")
    fresh: StrictBool = Field(default=False, description="Pay for a new answer even if one is stored.")
    max_cost: Amount | tuple[Written, Written] = Field(
        default=None,
        description="The most that it may be charged: an amount, or a plan's `max_cost`, which limits delta too. "
        "With 0, it gets only an answer that is free.",
    )

    method: ClassVar[str]  # of a project, which plans it

    @field_validator("max_cost")
    @classmethod
    def _amounts(cls, given: Any) -> Any:
        _limits(given)
        return given

    def allows(self, cost: Loss) -> bool:
        amounts = cost.amount, cost.delta
        return all(amount <= most for amount, most in zip(amounts, _limits(self.max_cost), strict=False))

    def arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude={"kind", "fresh", "max_cost"}, exclude_none=True)


class Query(_Request):
    """One or several SELECT statements with aggregates."""

    method = "query"
    kind: Literal["query"] = "query"
    sql: StrictStr = Field(examples=["SELECT country, COUNT(*) AS n FROM orders GROUP BY country"])
    margin: StrictFloat | None = Field(
        default=None, description="Instead of a cost: the least that reaches ± this."
    )
    min_audience: StrictInt | None = Field(
        default=None, description="Hold back groups that may have fewer units."
    )
    each: StrictBool = Field(default=False, description="Measure each day, week or month apart.")
    dialect: Written = Field(default="duckdb", description="Or postgres, bigquery, snowflake or spark.")
    weight: StrictStr | None = Field(default=None, description="The column of survey weights.")
    from_release: StrictInt | None = Field(
        default=None,
        description="Instead of a cost: answer for free from what this release of yours measured.",
    )


class Attribution(_Request):
    """The conversions that each group of impressions earned. docs/attribution.md explains the fields."""

    method = "attribute"
    kind: Literal["attribution"]
    impressions: StrictStr
    conversions: StrictStr
    by: StrictStr | list[StrictStr] | None = None
    model: StrictStr | None = Field(default=None, description="By default, last-touch.")
    lookback: StrictStr | None = Field(default=None, description="By default, 7d.")
    measures: StrictStr | list[StrictStr] | None = None
    value: StrictStr | None = None
    click: StrictStr | None = None
    view_lookback: StrictStr | None = None
    half_life: StrictStr | None = None
    impression_time: StrictStr | None = None
    conversion_time: StrictStr | None = None


class Match(_Request):
    """How many of a table's units are on a list of ids."""

    method = "match"
    kind: Literal["match"]
    table: StrictStr
    ids: list[StrictStr | StrictInt] = Field(fail_fast=True)
    column: StrictStr | None = Field(default=None, description="By default, the unit's.")


def _kind(request: Any) -> Any:
    return request.get("kind", "query") if isinstance(request, dict) else getattr(request, "kind", "query")


_KINDS = ("query", "attribution", "match")
Request = Annotated[
    Annotated[Query, Tag("query")]
    | Annotated[Attribution, Tag("attribution")]
    | Annotated[Match, Tag("match")],
    Discriminator(_kind),
]


_AMOUNTS = dict.fromkeys(("epsilon", "rho", "delta"), "Give a number, or a short decimal as text") | {
    "max_cost": "Give a number of 0 or more, or the pair that the plan gave"
}


def problems(errors: Sequence[Any]) -> str:
    """Pydantic's complaints about a request's fields, one for each. It has one for every type that was tried."""
    found: dict[str, str] = {}
    for error in errors:
        if error["type"] == "union_tag_invalid":
            found["kind"] = f"Give one of {', '.join(_KINDS)}"
        if error["type"] != "json_invalid" and (place := [p for p in error["loc"][1:] if p not in _KINDS]):
            name = str(place[0])[:40]
            found.setdefault(name, _AMOUNTS.get(name, error["msg"]))
    return " ".join(f"{name}: {message}." for name, message in list(found.items())[:5])


class Planned(preview.Planned):
    max_cost: tuple[str, str] = Field(
        description="What it would be charged now, as fractions. Send it with the release, to be held to that."
    )
    covers: str | None = Field(description="The days that it would read, if not all of them.")
    needs_fresh: bool = Field(
        description="It was answered before, and that answer cannot be given as current."
    )
    free_from: int | None = Field(description="A release that can answer it for free, as `from_release`.")
    can_try: bool = Field(description="Whether a synthetic copy of yours has all that it reads.")
    expected: Expected | None = Field(
        description="At this cost, from public facts. Null if it is free, is not SQL, or can be tried on a copy."
    )
    cautions: list[str] = Field(
        default_factory=list,
        description="Signs that it asks for rows that are not there, such as a misspelt value.",
    )

    def text(self) -> str:
        return "\n".join([super().text(), *(f"Warning: {printable(each)}" for each in self.cautions)])


class Column(Facts):
    name: str
    type: ColumnType
    interval: bool = Field(description="Whether each row also has NAME_low and NAME_high, a 95% interval.")


class Rows(Facts):
    name: str
    columns: list[Column]
    rows: list[dict[str, Cell]] = Field(description="Dates and timestamps are in ISO 8601.")

    @classmethod
    def of(cls, name: str, answer: Answer) -> "Rows":
        table = answer.with_intervals
        return cls.model_construct(
            name=name,
            columns=[
                Column(name=title, type=kind, interval=title in answer.estimated)
                for title, kind in zip(table.names, table.types, strict=True)
                if title in answer.asked
            ],
            rows=[
                dict(zip(table.names, row, strict=True))
                for row in zip(*map(json_cells, table.columns), strict=True)
            ],
        )

    def answer(self) -> Answer:
        kinds = {
            column.name + end: column.type
            for column in self.columns
            for end in (("", "_low", "_high") if column.interval else ("",))
        }
        columns = []
        for title, kind in kinds.items():
            cells, filler = [row[title] for row in self.rows], "" if kind == "text" else 0
            missing = np.array([cell is None for cell in cells], bool)
            columns.append(column_of([filler if cell is None else cell for cell in cells], kind, missing))
        table = Table(tuple(kinds), tuple(kinds.values()), tuple(columns))
        return Answer(table, tuple(column.name for column in self.columns))


@dataclass(frozen=True, repr=False)
class TrialRelease(Release):
    """An answer from a synthetic copy, which is in no ledger."""

    @property
    def _heading(self) -> str:
        return "A trial on synthetic rows, and not real figures. A real answer would cost"


class Released(Facts):
    release: int | None = Field(
        description="Its number in the ledger; null for a trial, or if it read only public tables."
    )
    copy_release: int | None = Field(description="In a trial, the synthetic copy that the figures are from.")
    reused: bool = Field(description="True if this is a stored answer, which cost nothing this time.")
    tables: list[Rows] = Field(description="One for each statement.")
    covers: str | None = Field(description="The days that it is for, if not all of them.")
    notes: list[PlacedNote] = Field(description="The label's notes and accuracy, with what each is about.")
    label: Label

    @classmethod
    def of(cls, release: Release, copy: int | None = None) -> "Released":
        """The first note of a trial's label says what it is."""
        notes = placed_notes(release._answers, release.label)
        if copy:
            mark = PlacedNote(text=release.label.notes[0], kind="trial")
            notes = [mark, *(note for note in notes if note.text != mark.text)]
        return cls(
            release=release.label.release,
            reused=release.reused,
            tables=[Rows.of(name, answer) for name, answer in release._answers.items()],
            covers=release.label.covers,
            notes=notes,
            copy_release=copy,
            label=release.label,
        )

    def to_release(self) -> Release:
        kind = TrialRelease if self.copy_release else Release
        return kind({rows.name: rows.answer() for rows in self.tables}, self.label, self.reused)


class Declared(Facts):
    name: str
    type: ColumnType
    values: list[Cell] | None = Field(description="The declared values, which save budget as group keys.")
    bounds: list[Cell] | None
    found: list[str] | None = Field(description="Its common values, from a profile that you were given.")


class DeclaredTable(Facts):
    name: str
    public: bool
    unit: str | None = Field(description="The column that says whose each row is.")
    time: str | None
    units: int | None = Field(description="About how many it has, from a profile that you were given.")
    columns: list[Declared]


class Copy(Facts):
    release: int
    date: str
    covers: str | None
    tables: list[str]


class Schema(Facts):
    unit: str = Field(description="Who is protected.")
    noun: str = Field(description="The same in an everyday word, such as patient for patient_id.")
    currency: Currency
    period: str | None = Field(
        description="If set, budgets are for each such period, and requests need `during`."
    )
    tables: list[DeclaredTable]
    copies: list[Copy] = Field(description="The synthetic copies that you can try queries on.")


class Left(Facts):
    """What may still be spent, rounded down."""

    currency: Currency
    exact: tuple[str, str]
    epsilon: float | None = None
    rho: float | None = None
    delta: float


class Standing(Facts):
    name: str
    until: str | None = Field(description="The token's last day.")
    allowance: Guarantee
    renews: str | None = Field(description="The day on which the allowance starts again.")
    spent: Guarantee
    left: Left
    stops: int = Field(description="Releases that went past a limit of the service.")


class Budget(Facts):
    """The project's, which all analysts share, and the caller's allowance inside it. With periods, the fullest."""

    unit: str
    period: str | None
    budget: Guarantee
    spent: Guarantee
    left: Left
    person: Guarantee = Field(description="What one whole person has lost, over all periods.")
    analyst: Standing
    min_cost: str = Field(description="The least epsilon or rho that a query may ask for.")


class Past(Facts):
    release: int
    date: str
    kind: str
    request: str
    cost: Guarantee
    covers: str | None = Field(description="The days that it is for, if not all of them.")
    each: bool = Field(description="Whether each period of those was measured apart.")
    paid: bool = Field(description="False if the caller was given a stored answer.")
    finished: bool
    stopped: bool


class History(Facts):
    releases: list[Past] = Field(description="The newest first.")
    more: bool = Field(description="Whether there are earlier ones.")


class Book(Facts):
    release: int
    date: str
    covers: str | None
    weight: str | None
    tables: list[OfferedTable]


class Books(Facts):
    books: list[Book] = Field(description="The newest first.")


class Place(Facts):
    """In the request's SQL, counted in Unicode code points."""

    start: int = Field(description="From 0.")
    end: int = Field(description="The first that is not part of it.")
    line: int = Field(description="From 1.")
    column: int = Field(description="From 1.")


Trouble = Literal["input", "token", "budget", "missing", "cost", "size", "rate", "stopped", "unavailable"]


class Failure(Facts):
    kind: Trouble
    error: str = Field(description="What went wrong, whether anything was spent, and what to do next.")
    at: Place | None = None
    suggestion: str | None = Field(
        default=None, description="SQL that runs, and is near to what was refused."
    )
