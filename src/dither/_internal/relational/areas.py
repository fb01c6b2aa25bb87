"""Rows placed in the areas of a public geography, and their counts.

Privacy. A row's area follows from its own cells and the public keys, which are distinct, so no row is repeated. A
unit's row weights sum to at most `cap` rows (see `Records`), and each row falls in at most one cell of a table.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dither._internal.files import Table
from dither._internal.mechanisms import Bounded
from dither._internal.relational.coded import Coded, tally
from dither._internal.relational.private import PrivateData, column_sql, table_sql
from dither._internal.relational.records import Cells, Records
from dither._internal.relational.vectors import Indices

_LEAF = "\0leaf"  # no real column can have this name


@dataclass(frozen=True)
class Placing:
    """How the rows of a table find their leaf, the smallest area that they lie in."""

    table: str
    keys: Table  # a row for each leaf
    forms: Mapping[str, Callable[[str], str]]  # for each key: its SQL, given the table's column of that name

    def records(self, data: PrivateData, columns: Sequence[str]) -> Records:
        """Rows outside the geography are left out."""
        expressions = {_LEAF: "leaf"} | {name: self._field(data, name) for name in columns}
        with self._joined(data) as rows:
            inside = f"(FROM {rows} WHERE leaf NOTNULL)"
            return Records.load(data._connection, inside, expressions, data._spec.row_unit)

    def outside(self, data: PrivateData) -> tuple[int, int]:
        """How many rows lie outside the geography, and how many there are. This is for the steward only."""
        with self._joined(data) as rows:
            sql = f"SELECT count(*) - count(leaf), count(*) FROM {rows}"
            outside, total = data._connection.execute(sql).fetchall()[0]
        return outside, total

    def _field(self, data: PrivateData, name: str) -> str:
        return column_sql(data._spec.tables[self.table], name)

    @contextmanager
    def _joined(self, data: PrivateData) -> Iterator[str]:
        keys = self.keys.renamed([f"k{i}" for i in range(len(self.forms))])
        tests = (
            f"{key} = {self.forms[name](self._field(data, name))}"
            for key, name in zip(keys.names, self.keys.names, strict=True)
        )
        with keys.as_sql(data._connection, position="leaf") as leaves:
            yield f"(FROM {table_sql(self.table)} LEFT JOIN {leaves} ON {' AND '.join(tests)})"


def _coded(records: Records, areas: Indices, columns: Mapping[str, NDArray[np.generic]]) -> Coded:
    variables = [(_LEAF, Cells(np.arange(areas.size), merged=np.append(areas, [0, 0])))]
    for name, listed in columns.items():
        variables.append((name, Cells(listed, merged=np.minimum(np.arange(listed.size + 2), listed.size))))
    return records.coded(variables)


def area_counts(
    records: Records, areas: Indices, columns: Mapping[str, NDArray[np.generic]], shape: Sequence[int]
) -> Bounded:
    """Rows by area and listed values, flattened. `areas` gives the area of each leaf.

    Missing and unlisted values share one more cell of their column, if `shape` has room for it.
    """
    coded = _coded(records, areas, columns)
    sizes = (coded.sizes[0], *shape)
    kept = np.all([codes < size for codes, size in zip(coded._codes, sizes, strict=True)], axis=0)
    weights = None if coded._weights is None else coded._weights[kept]
    counts = tally([codes[kept] for codes in coded._codes], sizes, weights)
    return Bounded(counts.astype(np.int64), coded.row * coded.cap, 1, 1 / coded.row)


def unprotected_totals(records: Records, areas: Indices) -> NDArray[np.int64]:
    """The exact rows of each area. This goes round the meter, so a plan must name it among its invariants."""
    coded = _coded(records, areas, {})
    return tally(coded._codes, coded.sizes).astype(np.int64)
