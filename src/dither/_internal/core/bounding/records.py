"""The rows of one table, for plans that measure marginals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, run_starts, totals
from dither._internal.core.bounding.cells import Cells
from dither._internal.core.bounding.coded import Coded
from dither._internal.core.bounding.vectors import Block, Vectors, weigh_keys
from dither._internal.core.mechanisms import Bounded, Candidates, Norm
from dither._internal.files import Connection, Table, quote

ROW = 1 << 12  # grid points in the weight of a whole row, where rows can be weighted down


def _distinct_pairs(unit: Indices, code: Indices) -> tuple[Indices, Indices]:
    """Sorted by unit, and then by code."""
    base = int(code.max(initial=0)) + 1
    pairs = np.sort(unit * base + code)
    return np.divmod(pairs[run_starts(pairs)], base)


@dataclass(frozen=True, eq=False)
class _Column:
    values: NDArray[Any]  # distinct and sorted
    hashes: NDArray[np.uint64]
    codes: Indices  # for each row, an index into the values, or one past the end for missing


@dataclass(frozen=True, eq=False)
class Records:
    """An opaque handle. Every unit weighs at most `cap` rows: a larger one has all its rows weighted down.

    Privacy. A unit's row weights are integers that depend on its own number of rows alone and sum to at most
    `cap` whole rows. Each row falls in one cell of a marginal, so that sum bounds the L1 and L2 change.
    """

    _unit: Indices = field(repr=False)
    _columns: Mapping[str, _Column] = field(repr=False)
    _weights: Floats | None = field(repr=False)  # None if every unit is one row
    cap: int = 1

    @classmethod
    def load(
        cls, connection: Connection, table: str, expressions: Mapping[str, str], row_unit: bool
    ) -> "Records":
        """`expressions` gives the SQL for each column's values."""
        selected = [f"{sql} AS {quote(f'v{i}')}" for i, sql in enumerate(expressions.values())]
        connection.execute(
            f"""
            CREATE OR REPLACE TABLE records AS
            SELECT dense_rank() OVER (ORDER BY owner) - 1 AS unit, {", ".join(selected)} FROM {table}
            """
        )
        unit = np.asarray(connection.execute("SELECT unit FROM records").fetchnumpy()["unit"])
        columns = {}
        for i, name in enumerate(expressions):
            connection.execute(
                f"""
                CREATE OR REPLACE TABLE seen AS SELECT v, row_number() OVER (ORDER BY v) - 1 AS code
                FROM (SELECT DISTINCT v{i} AS v FROM records WHERE v{i} NOTNULL) ORDER BY v
                """
            )
            seen = Table.from_sql(connection, "SELECT v FROM seen")["v"].data
            hashes = np.asarray(connection.execute("SELECT hash(v) AS h FROM seen").fetchnumpy()["h"])
            found = connection.execute(
                f"SELECT records.rowid AS place, code FROM records JOIN seen ON v{i} = v"
            ).fetchnumpy()
            codes = np.full(unit.size, seen.size, np.int32)
            codes[found["place"]] = found["code"]
            columns[name] = _Column(seen, hashes, codes)
        records = cls(unit, columns, None)
        return records if row_unit else records.capped(1)

    @property
    def single(self) -> bool:
        """Whether every unit is one row."""
        return self._weights is None

    def capped(self, cap: int) -> "Records":
        rows = np.bincount(self._unit)
        weights = np.minimum(ROW, ROW * cap // np.maximum(rows, 1))
        return replace(self, _weights=weights[self._unit].astype(np.float64), cap=cap)

    def sizes(self) -> Vectors:
        """Each unit's number of rows, as a single cell."""
        rows = totals(self._unit, None)
        return Vectors(lambda: [Block(np.arange(rows.size), np.zeros(rows.size, np.intp), rows)], 1)

    def candidates(self, name: str, known: NDArray[Any], cap: int, norm: Norm) -> Candidates[NDArray[Any]]:
        """Weights on the values of a column that are not yet `known`."""
        column = self._columns[name]
        cells = Cells(known)
        unknown = (cells.place(column.values) == cells.rest)[column.codes]
        unit, code = _distinct_pairs(self._unit[unknown], column.codes[unknown])
        block = Block(unit, code, np.ones(unit.size))
        return weigh_keys([block], column.hashes, column.values.__getitem__, cap, norm)

    def with_sizes(self, name: str) -> "Records":
        """One more column, which holds the number of rows that each row's unit has."""
        sizes, codes = np.unique(totals(self._unit, None)[self._unit], return_inverse=True)
        return replace(self, _columns={**self._columns, name: _Column(sizes, sizes.astype(np.uint64), codes)})

    def varying(self, name: str) -> Bounded:
        """Of the units with several rows: how many have one value in this column, and how many have more."""
        rows = np.bincount(self._unit)
        values = np.bincount(_distinct_pairs(self._unit, self._columns[name].codes)[0])
        return Bounded(np.bincount(values[rows > 1] > 1, minlength=2).astype(np.int64), 1, 1)

    def multiples(self, name: str, steps: Sequence[float]) -> Bounded:
        """Rows by the first of these steps that their value is a multiple of, and last those of none."""
        column = self._columns[name]
        first = np.full(column.values.size + 1, len(steps))
        for i, step in reversed(list(enumerate(steps))):
            ratio = column.values / step
            first[:-1][np.abs(ratio - np.rint(ratio)) <= 1e-6 * np.minimum(np.abs(ratio), 1)] = i
        first[-1] = len(steps) + 1  # missing
        marginal = self._coded([first[column.codes]], [len(steps) + 2]).marginal((0,))
        return replace(marginal, _values=marginal._values[:-1])

    def coded(self, variables: Sequence[tuple[str, Cells]]) -> Coded:
        """Each variable is a column under a public partition."""
        codes = []
        for name, cells in variables:
            column = self._columns[name]
            codes.append(cells.place(column.values).astype(np.min_scalar_type(cells.size))[column.codes])
        return self._coded(codes, [cells.size for _, cells in variables])

    def _coded(self, codes: Sequence[Indices], sizes: Sequence[int]) -> Coded:
        return Coded(codes, self._weights, tuple(sizes), 1 if self._weights is None else ROW, self.cap)
