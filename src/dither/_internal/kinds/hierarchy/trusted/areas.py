"""Rows placed in the areas of a public geography, and their counts.

Privacy. A row's area follows from its own cells and the public keys, which are distinct, so no row is repeated. A
unit's row weights sum to at most `cap` rows (see `Records`), and each row falls in at most one cell of a table.
With survey weights, a unit's weights by cell are one vector, which `Vectors.by_size` bounds.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, tally
from dither._internal.core.bounding import Block, Cells, Coded, Records, Vectors
from dither._internal.core.mechanisms import Bounded
from dither._internal.core.ownership import PrivateData, raw
from dither._internal.core.ownership.weight_checks import check_weights
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.files import Table
from dither._internal.notes import Note

_ALARMING = 0.1  # a share of rows outside the geography that suggests codes which do not match
_LEAF = "\0leaf"  # no real column can have this name


@dataclass(frozen=True)
class AreaLookup:
    """How the rows of a table find their leaf, the smallest area that they lie in."""

    table: str
    keys: Table  # a row for each leaf
    forms: Mapping[str, Callable[[str], str]]  # for each key: its SQL, given the table's column of that name
    weight: str | None = None  # the column of survey weights

    def records(self, data: PrivateData, columns: Sequence[str]) -> Records:
        """Rows outside the geography are left out."""
        expressions = {_LEAF: "leaf"} | {name: self._field(data, name) for name in columns}
        with self._joined(data) as rows:
            inside = f"(FROM {rows} WHERE leaf NOTNULL)"
            weight = self._field(data, self.weight) if self.weight else None
            return Records.load(raw.connection(data), inside, expressions, data.spec.row_unit, weight)

    def check(self, geography: str, invariants: Sequence[str], data: PrivateData) -> Iterator[Note]:
        """For the steward only."""
        with self._joined(data) as joined:
            sql = f"SELECT count(*) - count(leaf), count(*) FROM {joined}"
            outside, rows = raw.connection(data).execute(sql).fetchall()[0]
        if outside == rows > 0:
            first = zip(self.keys.names, self.keys.take(slice(1)).rows()[0], strict=True)
            example = ", ".join(f"{name} = {value!r}" for name, value in first)
            cause = f"no row of {self.table} matches an area of {geography}, such as {example}"
            yield Note(
                "Write the codes in the geography as the table has them, with any prefix.", True, stops=cause
            )
        elif outside:
            keys = ", ".join(self.keys.names)
            text = f"{outside:,} of {rows:,} rows match no area of {geography} by {keys}, and are left out."
            alarming = outside > _ALARMING * rows
            yield Note(f"{text} Do both files use the same codes?" if alarming else text, alarming)
        if self.weight:
            yield from check_weights(self.table, self.weight, data)
        for item in invariants:
            yield Note(f"This publishes {item} exactly, which no budget protects.", serious=True)

    def _field(self, data: PrivateData, name: str) -> str:
        return column_sql(data.spec.tables[self.table], name)

    @contextmanager
    def _joined(self, data: PrivateData) -> Iterator[str]:
        keys = self.keys.renamed([f"k{i}" for i in range(len(self.forms))])
        tests = (
            f"{key} = {self.forms[name](self._field(data, name))}"
            for key, name in zip(keys.names, self.keys.names, strict=True)
        )
        with keys.as_sql(raw.connection(data), position="leaf") as leaves:
            yield f"(FROM {table_sql(self.table)} LEFT JOIN {leaves} ON {' AND '.join(tests)})"


def _coded(records: Records, areas: Indices, columns: Mapping[str, NDArray[np.generic]]) -> Coded:
    variables = [(_LEAF, Cells(np.arange(areas.size), merged=np.append(areas, [0, 0])))]
    for name, listed in columns.items():
        variables.append((name, Cells(listed, merged=np.minimum(np.arange(listed.size + 2), listed.size))))
    return records.coded(variables)


def _table(coded: Coded, shape: Sequence[int]) -> tuple[tuple[int, ...], NDArray[np.bool_]]:
    """The table's shape with its areas, and which rows have a cell in it."""
    sizes = (coded.sizes[0], *shape)
    return sizes, np.all([codes < size for codes, size in zip(coded._codes, sizes, strict=True)], axis=0)


def area_counts(
    records: Records, areas: Indices, columns: Mapping[str, NDArray[np.generic]], shape: Sequence[int]
) -> Bounded:
    """Rows by area and listed values, flattened. `areas` gives the area of each leaf.

    Missing and unlisted values share one more cell of their column, if `shape` has room for it.
    """
    coded = _coded(records, areas, columns)
    sizes, kept = _table(coded, shape)
    weights = None if coded._weights is None else coded._weights[kept]
    counts = tally([codes[kept] for codes in coded._codes], sizes, weights)
    return Bounded(counts.astype(np.int64), coded.row * coded.cap, 1, 1 / coded.row)


def area_weights(
    records: Records,
    areas: Indices,
    columns: Mapping[str, NDArray[np.generic]],
    shape: Sequence[int],
    classes: Floats,
) -> Bounded:
    """Survey weights in the cells of `area_counts`, with a layer for each of these sizes of a unit's whole weight."""
    coded = _coded(records, areas, columns)
    sizes, kept = _table(coded, shape)
    cell = np.ravel_multi_index([codes[kept] for codes in coded._codes], sizes)
    unit, weights = records._unit[kept], records._survey()[kept]
    order = np.lexsort((weights, cell, unit))  # so that a unit's sums do not depend on the order of the rows
    block, cells = Block(unit[order], cell[order], weights[order]), math.prod(sizes)
    return Vectors(lambda: [block], cells).by_size(np.ones(cells), classes, 1, signed=False)


def unprotected_totals(records: Records, areas: Indices) -> NDArray[np.int64]:
    """The exact rows of each area. This goes round the meter, so a plan must name it among its invariants."""
    coded = _coded(records, areas, {})
    return tally(coded._codes, coded.sizes).astype(np.int64)
