"""What `dither.toml` may say about a release that recurs."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal, Self

from pydantic import Field, model_validator

from dither._internal.spec.calendar import Days, Period
from dither._internal.spec.section import Section

_MAX_OCCURRENCES = 10_000
_PLACEHOLDER = "{period}"


@dataclass(frozen=True)
class Occurrence:
    """One period of a schedule."""

    release: str
    period: Days
    covers: Days  # the period, and the earlier ones of its window

    @property
    def key(self) -> str:
        return f"{self.release}/{self.period}"

    @property
    def due(self) -> date:
        return self.period.last + timedelta(1)

    def fill(self, template: str) -> str:
        return template.replace(_PLACEHOLDER, str(self.period))


class ReleaseSpec(Section):
    sql: str | None = None
    dialect: str | None = None  # of the SQL, if not DuckDB's
    synth: str | None = None  # a table
    weight: str | None = None  # the column of survey weights
    epsilon: Decimal | None = Field(default=None, allow_inf_nan=True)
    rho: Decimal | None = Field(default=None, allow_inf_nan=True)
    delta: Decimal | None = Field(default=None, allow_inf_nan=True)
    every: Period
    start: date = Field(ge=date(1900, 1, 1))
    end: date = Field(lt=date(9000, 1, 1))  # the horizon, without which no total could be stated
    window: int = Field(default=1, ge=1, le=1000)  # how many periods each release looks back over
    each: bool = False
    intervals: bool = False
    output: str
    ready: str | Literal[False] = "ready/{period}"
    approval: bool = False  # it may not run until it is approved

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.sql is None) == (self.synth is None):
            raise ValueError("a release has exactly one of sql and synth")
        if self.synth and (self.each or self.intervals or self.dialect):
            raise ValueError("dialect, each and intervals are for sql")
        if self.end < self.start or len(Days(self.start, self.end).numbers(self.every)) > _MAX_OCCURRENCES:
            raise ValueError(f"from start to end there must be 1 to {_MAX_OCCURRENCES:,} periods")
        if any(path is not False and _PLACEHOLDER not in path for path in (self.output, self.ready)):
            raise ValueError(f"output and ready need {_PLACEHOLDER} in them, so that each period has its own")
        return self

    def occurrences(self, name: str) -> list[Occurrence]:
        """The whole periods from the one that holds `start` to the one that holds `end`."""
        periods = (
            (Days.of(i - self.window + 1, self.every), Days.of(i, self.every))
            for i in Days(self.start, self.end).numbers(self.every)
        )
        return [Occurrence(name, own, Days(earliest.first, own.last)) for earliest, own in periods]
