"""What `dither.toml` may say about a table: where it is, how to read it, and who owns its rows."""

import codecs
from typing import Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from dither.spec.columns import ColumnSpec, Rule
from dither.spec.section import Section


class CsvDialect(Section):
    delimiter: str = Field(default=",", min_length=1, max_length=1)
    encoding: str = "utf-8"
    skip: int = Field(default=0, ge=0)  # lines above the header

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding that Python knows") from None


class Link(Section):
    """A foreign key: each row belongs to the owner of the `table` row whose `key` equals its `column`."""

    column: str
    table: str
    key: str


class TableSpec(Section):
    path: str
    unit: str | None = None
    row_unit: bool = False
    via: Link | None = None
    public: bool = False
    version: str | int | None = None
    csv: CsvDialect = CsvDialect()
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
        if [self.unit is not None, self.row_unit, self.via is not None, self.public].count(True) != 1:
            raise ValueError("a table needs exactly one of unit, row_unit, via and public")
        if len({name.casefold() for name in self.columns}) < len(self.columns):
            raise ValueError("two column names differ only in letter case")
        if self.id_column is not None and self.id_column not in self.columns:
            raise ValueError(f"{self.id_column!r} is not among its columns")
        if self.id_column is not None and self.columns[self.id_column].type not in ("integer", "text"):
            raise ValueError(f"{self.id_column!r} is an id, so its type must be integer or text")
        return self

    @property
    def id_column(self) -> str | None:
        """The column that leads to a row's owner."""
        return self.via.column if self.via else self.unit

    @property
    def ownership(self) -> str:
        """Who owns each row. The ledger keeps this, so that it cannot be edited afterwards."""
        if self.via:
            return f"via {self.via.column} = {self.via.table}.{self.via.key}"
        return "public" if self.public else "one unit per row" if self.row_unit else f"unit {self.unit}"
