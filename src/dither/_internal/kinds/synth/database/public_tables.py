"""The public tables that synthetic rows refer to, as a saved model holds them."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from dither._internal.core.bounding.linked import Public
from dither._internal.files import SQL_TYPES, Column, Table, column_of, connect, json_cells
from dither._internal.kinds.synth.numbers import as_doubles
from dither._internal.postprocess.saved_model import Stored, require
from dither._internal.spec import ColumnType

_BLANKS: dict[ColumnType, Any] = {"text": "", "date": "1970-01-01", "timestamp": "1970-01-01"}


class PublicTable(Stored):
    names: list[str] = Field(min_length=1)
    types: list[ColumnType]
    columns: list[list[str | bool | int | float | None]]

    @classmethod
    def of(cls, table: Table) -> "PublicTable":
        return cls(
            names=list(table.names), types=list(table.types), columns=list(map(json_cells, table.columns))
        )

    @model_validator(mode="after")
    def _whole(self) -> Self:
        shape = len(self.types), len(self.columns), len({len(column) for column in self.columns})
        require(shape == (len(self.names), len(self.names), 1), "a public table is ragged")
        return self

    def table(self) -> Table:
        columns = (
            column_of(
                [_BLANKS.get(kind, 0) if cell is None else cell for cell in cells],
                kind,
                [c is None for c in cells],
            )
            for kind, cells in zip(self.types, self.columns, strict=True)
        )
        return Table(tuple(self.names), tuple(self.types), tuple(columns))


def coded(column: Column) -> Public:
    """With values in the form that `Records` holds them."""
    missing = np.ma.getmaskarray(column)
    data = column.data if column.dtype.kind in "Ob" else as_doubles(column)
    values, places = np.unique(data[~missing], return_inverse=True)
    codes = np.full(column.size, values.size)
    codes[~missing] = places
    return values, codes


def converted(table: Table, name: str, kind: ColumnType) -> Column:
    """A key in the type of the column that refers to it."""
    if table.types[table.names.index(name)] == kind:
        return table[name]
    with (
        connect() as connection,
        table.select([name]).renamed(["v"]).as_sql(connection, position="p") as rows,
    ):
        return Table.from_sql(
            connection, f"SELECT TRY_CAST(v AS {SQL_TYPES[kind]}) FROM {rows} ORDER BY p"
        ).columns[0]
