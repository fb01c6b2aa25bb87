"""A small typed table in memory: released keys, answers and synthetic rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.files.database import SQL_TYPES, Connection, column_type, quote
from dither._internal.spec import ColumnType

Column = np.ma.MaskedArray[Any, Any]

_DTYPES: dict[ColumnType, str] = {
    "text": "object",
    "integer": "int64",
    "number": "float64",
    "boolean": "bool",
    "date": "datetime64[D]",
    "timestamp": "datetime64[us]",
}


def column_of(values: Sequence[Any] | NDArray[Any], kind: ColumnType, missing: Any = False) -> Column:
    data = np.asarray(np.ma.getdata(values) if isinstance(values, np.ndarray) else values, _DTYPES[kind])
    return np.ma.MaskedArray(data, np.broadcast_to(missing, data.shape).copy())


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    """For a column that is added to others: with as many `_` after it as set it apart in any letter case."""
    names = set(map(str.casefold, taken))
    while wanted.casefold() in names:
        wanted += "_"
    return wanted


def json_cells(column: Column) -> list[Any]:
    """Plain values, with dates and timestamps in ISO 8601."""
    values = column.tolist()
    if column.dtype.kind != "M":
        return list(values)
    # Python has no year beyond 9999, which NumPy can still write.
    return [
        value.isoformat() if isinstance(value, date) else value if value is None else str(raw)
        for value, raw in zip(values, column.data, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class Table:
    names: tuple[str, ...]
    types: tuple[ColumnType, ...]
    columns: tuple[Column, ...]

    @classmethod
    def single(
        cls, name: str, values: Sequence[Any] | NDArray[Any], kind: ColumnType, missing: Any = False
    ) -> "Table":
        """A table of one column."""
        return cls((name,), (kind,), (column_of(values, kind, missing),))

    @classmethod
    def from_sql(cls, connection: Connection, sql: str) -> "Table":
        result = connection.execute(sql)
        types = tuple(column_type(entry[1]) or "text" for entry in result.description)
        arrays = result.fetchnumpy()
        columns = (
            column_of(array, kind, np.ma.getmaskarray(array))
            for array, kind in zip(arrays.values(), types, strict=True)
        )
        return cls(tuple(arrays), types, tuple(columns))

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.names.index(name)]

    def take(self, positions: NDArray[Any] | slice) -> "Table":
        return Table(self.names, self.types, tuple(column[positions] for column in self.columns))

    def beside(self, other: "Table") -> "Table":
        return Table(self.names + other.names, self.types + other.types, self.columns + other.columns)

    def above(self, other: "Table") -> "Table":
        columns = (
            column_of(np.concatenate([a.data, b.data]), kind, np.concatenate([a.mask, b.mask]))
            for a, b, kind in zip(self.columns, other.columns, self.types, strict=True)
        )
        return Table(self.names, self.types, tuple(columns))

    def renamed(self, names: Sequence[str]) -> "Table":
        return Table(tuple(names), self.types, self.columns)

    def select(self, names: Sequence[str]) -> "Table":
        types = tuple(self.types[self.names.index(name)] for name in names)
        return Table(tuple(names), types, tuple(self[name] for name in names))

    def rows(self) -> list[tuple[Any, ...]]:
        """Plain Python values, with None for missing."""
        return list(zip(*(column.tolist() for column in self.columns), strict=True))

    @contextmanager
    def as_sql(self, connection: Connection, *, position: str | None = None) -> Iterator[str]:
        """A subquery that gives these rows, and their place as the column `position` if that is named."""
        arrays: dict[str, NDArray[Any]] = {"place": np.arange(len(self))}
        selected = [f"place AS {position}"] if position else []
        for i, (name, kind, column) in enumerate(zip(self.names, self.types, self.columns, strict=True)):
            missing = arrays[f"m{i}"] = np.ascontiguousarray(np.ma.getmaskarray(column))
            data = np.where(missing, "", column.data) if kind == "text" else column.data
            arrays[f"v{i}"] = np.ascontiguousarray(data, _DTYPES["timestamp" if kind == "date" else kind])
            selected.append(
                f"CASE WHEN NOT m{i} THEN TRY_CAST(v{i} AS {SQL_TYPES[kind]}) END AS {quote(name)}"
            )
        view = f"arrays_{id(arrays)}"
        connection.register(view, arrays)
        try:
            yield f"(SELECT {', '.join(selected)} FROM {view})"
        finally:
            connection.unregister(view)
