"""The private tables as a plan sees them."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.bounding import Ask, Grouped, Records, Units
from dither._internal.core.ownership.linked_rows import LinkedRows, Parents
from dither._internal.core.ownership.measurable import measurable
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.files import Connection, Table
from dither._internal.spec import ProjectSpec


class PrivateData:
    """What the gate lends to a plan once it is charged. No public method returns a private value."""

    def __init__(
        self, connection: Connection, scratch: Path, spec: ProjectSpec, served: bool = False
    ) -> None:
        self._served = served  # to analysts, who may time it
        self._connection, self._scratch, self.spec = connection, scratch, spec
        self._public = connection  # has the public tables, on any engine

    def grouped(self, rows: str, keys: Sequence[str], private: int, asks: Sequence[Ask]) -> Grouped:
        """`rows` must come from `core.sql`, which gives each row one owner. The first `private` keys are not public."""
        return Grouped.load(self._connection, self._scratch, rows, keys, private, asks, self._served)

    def records(self, table: str, columns: Collection[str], weight: str | None = None) -> Records:
        """Numbers come as doubles, dates as days and timestamps as whole seconds since 1970, all within bounds.

        `weight` names a column of survey weights, which take effect once `binning.weights` has capped them.
        """
        declared = self.spec.tables[table]
        expressions = {
            name: measurable(column_sql(declared, name), column)
            for name, column in declared.columns.items()
            if name in columns
        }
        weights = column_sql(declared, weight) if weight else None
        return Records.load(self._connection, table_sql(table), expressions, self.spec.row_unit, weights)

    def linked(self, rows: LinkedRows | Parents) -> Records:
        """As `records`, with the addresses by which `core.bounding.linked` joins tables."""
        return rows.load(self._connection, self.spec)

    def units(self, table: str, columns: Sequence[str]) -> Units:
        """The rows as Python values, for a custom plan."""
        owners, rows = self._owned_rows(table)
        return Units.of(owners.tolist(), rows.select(columns))

    def _owned_rows(self, table: str, share: float = 1) -> tuple[NDArray[np.int64], Table]:
        """The owner of each row, and the rows, for that share of the units."""
        declared = self.spec.tables[table]
        owner, kept = ("0", "true") if declared.public else ("owner", f"hash(owner) / 2 ** 64 <= {share}")
        fields = [f"f{i}" for i in range(len(declared.columns))]
        sql = f"SELECT {owner} AS unit, {', '.join(fields)} FROM {table_sql(table)} WHERE {kept}"
        found = Table.from_sql(self._connection, sql)
        return found["unit"].data, found.select(fields).renamed(list(declared.columns))
