"""A table's rows as the inputs and targets of a neural network.

Privacy. An example follows from one row and the declarations. A unit's examples are sorted by their values, so the
order of the file plays no part.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.ownership import PrivateData, measurable, raw
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.dpsgd.trusted.examples import Examples
from dither._internal.errors import InputError
from dither._internal.files import SQL_TYPES, Table, column_of, literal
from dither._internal.files.pixels import as_pixels
from dither._internal.spec import ColumnSpec, TableSpec, as_number

Field = tuple[str, ColumnSpec]  # its SQL, and its declaration


@dataclass(frozen=True)
class Inputs:
    table: str
    features: list[Field]
    target: Field

    @classmethod
    def of(cls, name: str, table: TableSpec, features: list[str], target: str) -> "Inputs":
        used = {title: table.columns[title] for title in (*features, target)}
        if unlisted := [
            title
            for title, column in used.items()
            if column.type == "text" and not (column.values or column.shape)
        ]:
            raise InputError(
                f"A network's size cannot depend on the data, so declare the values of {', '.join(unlisted)} in "
                'dither.toml, as values = ["a", "b"], or leave them out with drop.'
            )
        if used[target].shape or (len(features) > 1 and any(column.shape for column in used.values())):
            raise InputError("An image must be a model's only feature.")
        fields = {title: (column_sql(table, title), column) for title, column in used.items()}
        return cls(name, [fields[title] for title in features], fields[target])

    def examples(self, data: PrivateData) -> Examples:
        values = [f"{_value(*each)} AS v{i}" for i, each in enumerate((*self.features, self.target))]
        sql = f"""FROM (SELECT owner, {", ".join(values)} FROM {table_sql(self.table)})
            WHERE v{len(self.features)} NOTNULL ORDER BY {"owner" if data.spec.row_unit else "ALL"}"""
        owner, *columns = Table.from_sql(raw.connection(data), sql).columns
        return Examples.of(self._arrays(columns), owner.data)

    def blanks(self) -> list[NDArray[Any]]:
        """One example with nothing in it."""
        return self._arrays([column_of([0], "number", True)] * (len(self.features) + 1))

    def _arrays(self, columns: list[Any]) -> list[NDArray[Any]]:
        *features, target = columns
        kind = self.target[1]
        y = target.filled(0).astype(
            np.int64 if kind.values or kind.type in ("integer", "boolean") else np.float32
        )
        if shape := self.features[0][1].shape:
            pixels = as_pixels(features[0].tolist(), shape)
            return [np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)), y]
        parts = [
            _encoded(values, column) for values, (_, column) in zip(features, self.features, strict=True)
        ]
        return [np.column_stack(parts).astype(np.float32), y]


def _value(field: str, column: ColumnSpec) -> str:
    if column.values:
        listed = ", ".join(f"CAST({literal(value)} AS {SQL_TYPES[column.type]})" for value in column.values)
        return f"nullif(list_position([{listed}], {field}), 0) - 1"
    return field if column.shape else f"CAST({measurable(field, column)} AS DOUBLE)"


def _encoded(values: Any, column: ColumnSpec) -> NDArray[Any]:
    """One-hot for declared values, and from -1 to 1 within declared bounds. What is missing is 0."""
    if column.values:
        return np.asarray(values.filled(-1)[:, None] == np.arange(len(column.values)))
    if column.bounds:
        low, high = (float(as_number(end)) for end in column.bounds)
        values = (2 * values - low - high) / (high - low or 1)
    return np.asarray(values.filled(0).clip(-1e30, 1e30))
