"""What `dither.toml` may say about a table: where it is, how to read it, and who owns its rows."""

import codecs
from datetime import datetime
from datetime import time as clock
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from dither._internal.spec.calendar import Days
from dither._internal.spec.columns import TEMPORAL, ColumnSpec, Rule
from dither._internal.spec.section import Section, folded


class Layout(Section):
    """How a table lies in its files."""

    delimiter: str = ","
    encoding: str = "utf-8"
    sheet: str | None = None
    table: str | None = None  # of a database
    namespace: str | None = Field(default=None, alias="schema")  # unless it is the connection's own
    skip: int = Field(default=0, ge=0, le=1_000_000)  # lines above the header
    subnames: bool = False  # the row below the header holds the rest of each name
    units: int = Field(default=0, ge=0, le=100)  # rows below the header that describe the columns
    backslashes: bool = False  # a quote within quotes is written \\"
    totals: bool | None = None  # whether rows called Total are left out; unset, a last one is refused
    multiline: bool = False  # quotes are trusted even where they run over what look like rows
    width: int | None = Field(default=None, gt=0)  # how many named columns the files have

    @field_validator("delimiter")
    @classmethod
    def _mark(cls, mark: str) -> str:
        if mark in ("tab", "\\t"):
            return "\t"
        if mark in ("space", " "):
            return " "
        if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\n\r\0':
            raise ValueError("a delimiter is one punctuation mark, tab or space")
        return mark

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            "".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is not an encoding. Try utf-8, cp1252 or shift-jis") from None
        return codecs.lookup(name).name


class Link(Section):
    """A foreign key: each row belongs to the owner of the `table` row whose `key` equals its `column`."""

    column: str
    table: str
    key: str


def _one_or_more(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


Columns = Annotated[tuple[str, ...], BeforeValidator(_one_or_more)]


class Reference(Section):
    """A foreign key that has no say in who owns a row. It can have several columns if `table` is public."""

    column: Columns = Field(min_length=1)
    table: str
    key: Columns = Field(min_length=1)
    optional: bool = False  # some rows refer to nothing, so `table` is not their parent


class GraphSpec(Section):
    """Each row is an undirected edge between two `ends`, which are values of `id` in the public table `nodes`."""

    unit: Literal["edge", "node"]  # what is protected: one pair's rows, or all rows that name one node
    ends: tuple[str, str]
    nodes: str
    id: str


class TableSpec(Section):
    path: str | None = None  # None for a table that Python code holds in memory
    unit: str | None = None
    row_unit: bool = False
    via: Link | None = None
    graph: GraphSpec | None = None
    public: bool = False
    time: str | None = None  # the column that says when each row happened
    key: Columns | None = (
        None  # no two rows agree on all of these; () if there are none, and None if not known
    )
    references: tuple[Reference, ...] = ()
    version: str | int | None = None
    layout: Layout = Layout()
    columns: dict[str, ColumnSpec] = Field(min_length=1)
    rules: tuple[Rule, ...] = ()

    @field_validator("rules")
    @classmethod
    def _known(cls, rules: tuple[Rule, ...], info: ValidationInfo) -> tuple[Rule, ...]:
        return (
            tuple(rule.checked(info.data["columns"]) for rule in rules) if "columns" in info.data else rules
        )

    @model_validator(mode="after")
    def _owned(self) -> Self:
        if sum(map(bool, (self.unit is not None, self.row_unit, self.via, self.graph, self.public))) != 1:
            raise ValueError("a table needs exactly one of unit, row_unit, via, graph and public")
        if self.graph and len(set(self.graph.ends) & set(self.columns)) != 2:
            raise ValueError("graph.ends must name two of its columns")
        if len(set(map(folded, self.columns))) < len(self.columns):
            raise ValueError("two column names differ only in letter case")
        if self.id_column is not None and self.id_column not in self.columns:
            raise ValueError(f"{self.id_column!r} is not among its columns")
        if self.id_column is not None and self.columns[self.id_column].type not in ("integer", "text"):
            raise ValueError(f"{self.id_column!r} is an id, so its type must be integer or text")
        if self.time is not None and (self.public or self.via or self.graph):
            raise ValueError("time is for a table with unit or row_unit; one with via takes its parent's")
        if self.time is not None and (
            self.time not in self.columns or self.columns[self.time].type not in TEMPORAL
        ):
            raise ValueError(f"time must name a date or timestamp column, and {self.time!r} is not one")
        return self

    @model_validator(mode="after")
    def _keyed(self) -> Self:
        for names in (self.key or (), *(each.column for each in self.references)):
            if len(set(names) & set(self.columns)) < len(names):
                raise ValueError(f"{', '.join(names)} must be among its columns, and each be named once")
        if any(len(each.column) != len(each.key) for each in self.references):
            raise ValueError("a reference needs as many columns as its key has")
        return self

    @property
    def id_column(self) -> str | None:
        """The column that leads to a row's owner."""
        return self.via.column if self.via else self.unit

    def during(self, days: Days) -> "TableSpec":
        """The table with what is public about its time column once only these days are read."""
        column = self.columns[self.time] if self.time else None
        if not self.time or not column or column.values:
            return self
        low, high = days.first, days.last
        if column.type == "timestamp":
            low, high = datetime.combine(low, clock.min), datetime.combine(high, clock(23, 59, 59))
        known = {"bounds": (low, high)} if low < high else {"bounds": None, "values": (low,)}
        return self.model_copy(
            update={"columns": self.columns | {self.time: column.model_copy(update=known)}}
        )

    @property
    def ownership(self) -> str:
        if graph := self.graph:
            return f"{graph.unit} level, from {' to '.join(graph.ends)} over {graph.nodes}.{graph.id}"
        if self.via:
            return f"via {self.via.column} = {self.via.table}.{self.via.key}"
        return "public" if self.public else "one unit per row" if self.row_unit else f"unit {self.unit}"
