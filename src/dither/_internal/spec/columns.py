"""What `dither.toml` may say about a column, and about how columns go together."""

import math
import operator
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from dither._internal.spec.row_expressions import named_columns
from dither._internal.spec.section import Section

MAX_SIDE = 64  # of an image, in pixels
_MAX_ROLLUP = 64
_MAX_INTEGERS = 1000  # a wider declared range is a limit on size, not a list of groups

ColumnType = Literal["text", "integer", "number", "boolean", "date", "timestamp"]
NUMERIC = ("integer", "number")
TEMPORAL = ("date", "timestamp")
SERIAL = "serial"  # the format of dates that a spreadsheet wrote as numbers of days
Value = str | bool | int | float | datetime | date


def _as_type(value: Any, kind: ColumnType) -> Any:
    if kind in TEMPORAL and isinstance(value, str):
        value = datetime.fromisoformat(value)
    match kind, value:
        case ("text", str()) | ("boolean", bool()):
            return value
        case _, bool():
            pass
        case "text", int():
            return str(value)
        case _, int() if abs(value) > 10**308:
            pass
        case "integer", int() | float() | Decimal() if math.isfinite(value) and value == int(value):
            if abs(int(value)) < 2**63:
                return int(value)
        case "number", int() | float() | Decimal() if math.isfinite(value):
            return float(value) + 0.0
        case "date", datetime():
            return value.date()
        case "date", date():
            return value
        case "timestamp", datetime():
            return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        case "timestamp", date():
            return datetime.combine(value, time())
    raise ValueError(f"{value} does not fit the type {kind}")


def as_number(value: Any) -> Any:
    """Dates are days, and timestamps are seconds, since 1970."""
    if isinstance(value, datetime):
        return (value - datetime(1970, 1, 1)).total_seconds() // 1
    return (value - date(1970, 1, 1)).days if isinstance(value, date) else value


def code_text(code: Any) -> str:
    """A value as a key of a column's `labels`, where 1 and 1.0 are one code."""
    return str(int(code)) if isinstance(code, float) and code.is_integer() else str(code)


def image_size(shape: Sequence[int]) -> tuple[int, int, int]:
    """Height, width and channels, of an image that is flat and square, or grey, or has channels last or first."""
    match shape:
        case [flat] if flat > 0 and math.isqrt(flat) ** 2 == flat:
            size = math.isqrt(flat), math.isqrt(flat), 1
        case [height, width]:
            size = height, width, 1
        case [height, width, 1 | 3 as channels] | [1 | 3 as channels, height, width]:
            size = height, width, channels
        case _:
            size = 0, 0, 0
    if not 0 < min(size) <= max(size) <= MAX_SIDE:
        raise ValueError(f"an image has 1 or 3 channels, and at most {MAX_SIDE} pixels a side")
    return size


class ColumnSpec(Section):
    type: ColumnType
    values: tuple[Any, ...] | None = Field(default=None, min_length=1)
    bounds: tuple[Any, Any] | None = None
    format: str | None = None  # how a text file writes a date or timestamp, as for strptime
    first_year: int | None = Field(default=None, ge=1, le=9900)  # of the hundred that %y can stand for
    decimal: Literal[".", ","] = "."
    symbol: str | None = Field(default=None, min_length=1)  # a currency or unit written beside each number
    missing: tuple[str, ...] = ()  # cells that stand for no value
    category: bool = False  # numbers that are codes, so that nothing between two of them is made up
    rollup: dict[str, tuple[Any, ...]] | None = None  # public coarser groups of the values
    shape: tuple[int, ...] | None = None  # of the image that each cell holds
    # Whether the codes that a statistical file marks as missing are values.
    keep_missing: bool = Field(default=False, exclude_if=operator.not_)
    decode: bool = Field(default=False, exclude_if=operator.not_)  # read such a file's labels, not its codes
    # Words for the column and its codes. They are no part of a dump, nor of a request, but for `labelled_codes`.
    label: str | None = Field(default=None, exclude=True)
    labels: dict[str, str] | None = Field(default=None, exclude=True)

    @property
    def listed(self) -> tuple[Any, ...] | None:
        """The values that are public: those declared, or both of a boolean."""
        return self.values or ((False, True) if self.type == "boolean" else None)

    @property
    def labelled_codes(self) -> list[float]:
        """Those of a category that has no list of values. They are public, but others may occur too."""
        if not self.category or self.values:
            return []
        return sorted(
            float(code) for code in self.labels or () if code not in self.missing and abs(float(code)) < 2**53
        )

    @property
    def spanned(self) -> range | None:
        """The whole numbers within the bounds, if they are few enough to be groups."""
        if self.type == "integer" and self.bounds and self.bounds[1] - self.bounds[0] < _MAX_INTEGERS:
            return range(self.bounds[0], self.bounds[1] + 1)
        return None

    @field_validator("shape")
    @classmethod
    def _pictured(cls, shape: tuple[int, ...] | None, info: ValidationInfo) -> tuple[int, ...] | None:
        if shape is not None:
            image_size(shape)  # refuses a shape that is no image's
            if info.data.get("type") != "text":
                raise ValueError("a column of images has the type text")
        return shape

    @field_validator("missing", mode="before")
    @classmethod
    def _spelled(cls, marks: Any) -> Any:
        return [str(mark) for mark in marks] if isinstance(marks, list) else marks

    @field_validator("values", "bounds")
    @classmethod
    def _typed(cls, items: tuple[Any, ...] | None, info: ValidationInfo) -> tuple[Value, ...] | None:
        if items is None or "type" not in info.data:
            return items
        typed = tuple(_as_type(item, info.data["type"]) for item in items)
        return tuple(dict.fromkeys(typed)) if info.field_name == "values" else typed

    @field_validator("rollup")
    @classmethod
    def _grouped(cls, groups: dict[str, tuple[Any, ...]] | None, info: ValidationInfo) -> Any:
        if groups is None or "type" not in info.data:
            return groups
        typed = {
            name: tuple(_as_type(v, info.data["type"]) for v in values) for name, values in groups.items()
        }
        if len(typed) > _MAX_ROLLUP:
            raise ValueError(f"a rollup can have at most {_MAX_ROLLUP} groups")
        members = [value for values in typed.values() for value in values]
        if len(set(members)) < len(members):
            raise ValueError("a value can be in only one group of a rollup")
        return typed

    @field_validator("labels")
    @classmethod
    def _coded(cls, labels: dict[str, str] | None, info: ValidationInfo) -> dict[str, str] | None:
        kind = info.data.get("type", "text")
        if not labels or kind == "text":
            return labels or None
        if kind not in NUMERIC:
            raise ValueError("labels are for text, integer and number columns")
        try:
            return {code_text(_as_type(Decimal(code), kind)): label for code, label in labels.items()}
        except InvalidOperation:
            raise ValueError(
                'labels give each code its words, as in { 1 = "Yes", "1.5" = "Partly" }'
            ) from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.bounds and self.type not in NUMERIC + TEMPORAL:
            raise ValueError(f"a {self.type} column takes values, not bounds")
        if self.bounds and not self.bounds[0] < self.bounds[1]:
            raise ValueError("bounds are written [low, high], with low below high")
        if self.bounds and self.type in NUMERIC and max(map(abs, self.bounds)) > 1e50:
            raise ValueError("bounds must lie within 1e50 of zero")
        if self.bounds and any(not self.bounds[0] <= value <= self.bounds[1] for value in self.values or ()):
            raise ValueError("the values must lie within the bounds")
        if self.category and (self.type not in NUMERIC or self.bounds):
            raise ValueError("category is for integer and number columns without bounds")
        if self.rollup and not (self.type == "text" or self.category or self.values):
            raise ValueError("a rollup is for text, or for a column with values or category = true")
        if self.decode and self.type != "text":
            raise ValueError("decode reads a code as its label, so the type is text")
        if self.format and self.type not in TEMPORAL:
            raise ValueError("only dates and timestamps take a format")
        if self.first_year and "%y" not in (self.format or ""):
            raise ValueError("first_year goes with a format that has a two-digit year, %y")
        if self.symbol and self.type not in NUMERIC:
            raise ValueError("only integers and numbers take a symbol")
        if self.format and "%Z" in self.format:
            raise ValueError("zone names (%Z) are not read; use an offset (%z)")
        return self


class Rule(Section):
    """Something that holds in every synthetic row. Exactly one kind is given."""

    order: tuple[str, str] | None = None  # the first is at most the second
    # Never all of these at once.
    forbid: dict[str, tuple[Any, ...]] | None = Field(default=None, min_length=1)
    fixes: tuple[str, str] | None = None  # rows that agree on the first agree on the second
    unique: tuple[str, ...] | None = Field(default=None, min_length=1)  # no two rows agree on all of these
    column: str | None = None  # is given by the SQL expression in `equals`
    equals: str | None = None

    @field_validator("unique", mode="before")
    @classmethod
    def _one_or_more(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @property
    def columns(self) -> tuple[str, ...]:
        if self.column and self.equals:
            return self.column, *named_columns(self.equals)
        return tuple(self.order or self.forbid or self.fixes or self.unique or ())

    def checked(self, columns: Mapping[str, ColumnSpec]) -> "Rule":
        """The rule with its values in their columns' types."""
        kinds = sum(
            kind is not None for kind in (self.order, self.forbid, self.fixes, self.unique, self.column)
        )
        if self.column in self.columns[1:]:
            raise ValueError(
                f"the rule for {self.column} names {self.column} itself, but equals works a column out from "
                "others. Remove the rule, and change that column in the copy afterwards"
            )
        if kinds != 1 and not (self.equals and not kinds):
            raise ValueError("a rule has exactly one of order, forbid, fixes, unique and column")
        if twice := [name for name in self.columns if self.columns.count(name) > 1]:
            raise ValueError(f"a rule names {twice[0]} twice. Name each column once")
        if (self.column, self.equals) != (None, None) and (not self.column or len(self.columns) < 2):
            raise ValueError(
                'a column is given by others, as in { column = "total", equals = "price * quantity" }'
            )
        if unknown := set(self.columns) - set(columns):
            raise ValueError(f"a rule names {unknown.pop()!r}, which is not among the columns")
        types = {columns[name].type for name in self.columns}
        if self.order and not (types <= set(NUMERIC) or types <= set(TEMPORAL)):
            raise ValueError("order compares two numbers, or two dates or timestamps")
        if not self.forbid:
            return self
        typed = {
            name: tuple(_as_type(v, columns[name].type) for v in values)
            for name, values in self.forbid.items()
        }
        return Rule(forbid=typed)
