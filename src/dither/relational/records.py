"""The rows of one table, for plans that measure marginals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither.files import Connection, Table, quote
from dither.mechanisms import Bounded, Candidates, Norm, Scores
from dither.relational.vectors import Block, Floats, Indices, Vectors, totals, weigh_keys

_ROW = 1 << 12  # grid points in the weight of a whole row, where rows can be weighted down


@dataclass(frozen=True)
class Cells:
    """A public partition of a column: listed values, then intervals, then the rest, then missing.

    Interval i holds the unlisted values in (edges[i], edges[i + 1]], and the outer ones all beyond.
    If `merged` is given, it maps each of these cells to a coarser one.
    """

    listed: NDArray[Any]
    edges: Floats = field(default_factory=lambda: np.zeros(1))
    merged: Indices | None = None

    @property
    def rest(self) -> int:
        return self.listed.size + self.edges.size - 1

    @property
    def size(self) -> int:
        return self.rest + 2 if self.merged is None else int(self.merged.max()) + 1

    def place(self, values: NDArray[Any]) -> Indices:
        """The cell of each value, and last the cell of a missing one."""
        places = np.full(values.size + 1, self.rest + 1)
        places[:-1] = self.rest
        if self.edges.size > 1:
            places[:-1] = self.listed.size + np.searchsorted(self.edges[1:-1], values)
        if self.listed.size:
            order = np.argsort(self.listed)
            nearest = order[np.minimum(np.searchsorted(self.listed[order], values), order.size - 1)]
            found = self.listed[nearest] == values
            places[:-1][found] = nearest[found]
        return places if self.merged is None else self.merged[places]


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

    def capped(self, cap: int) -> "Records":
        rows = np.bincount(self._unit)
        weights = np.minimum(_ROW, _ROW * cap // np.maximum(rows, 1))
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
        base = column.values.size + 1
        unit, code = np.divmod(np.unique(self._unit[unknown] * base + column.codes[unknown]), base)
        block = Block(unit, code, np.ones(unit.size))
        return weigh_keys([block], column.hashes, column.values.__getitem__, cap, norm)

    def coded(self, cells: Mapping[str, Cells]) -> "Coded":
        codes = {}
        for name, partition in cells.items():
            column = self._columns[name]
            codes[name] = partition.place(column.values).astype(np.min_scalar_type(partition.size))[
                column.codes
            ]
        row = 1 if self._weights is None else _ROW
        return Coded(codes, self._weights, {name: c.size for name, c in cells.items()}, row, self.cap)


@dataclass(frozen=True, eq=False)
class Coded:
    """An opaque handle on records whose columns have public, finite domains."""

    _codes: Mapping[str, Indices] = field(repr=False)
    _weights: Floats | None = field(repr=False)
    sizes: Mapping[str, int]
    row: int  # grid points in a whole row
    cap: int
    _known: dict[tuple[str, ...], NDArray[np.int64]] = field(default_factory=dict, repr=False)

    def _counts(self, names: tuple[str, ...]) -> NDArray[np.int64]:
        if names not in self._known:
            shape = [self.sizes[name] for name in names]
            cell = np.ravel_multi_index([self._codes[name] for name in names], shape)
            self._known[names] = totals(cell, self._weights, math.prod(shape)).astype(np.int64)
        return self._known[names]

    def marginal(self, names: tuple[str, ...]) -> Bounded:
        """Counts of rows by these columns, flattened."""
        return Bounded(self._counts(names), self.row * self.cap, 1, 1 / self.row)

    def errors(self, guesses: Sequence[tuple[tuple[str, ...], Floats, float]]) -> Scores:
        """For each public (columns, guessed counts, discount): the guess's L1 error, less the discount.

        Privacy. The guess and the discount are rounded to the grid before they meet the data. By the triangle
        inequality, one unit moves the error by no more than it moves the marginal.
        """
        scores = []
        for names, guess, discount in guesses:
            points = np.rint(np.clip(guess.ravel() * self.row, 0, 2**62 / (2 * guess.size))).astype(np.int64)
            scores.append(
                int(np.abs(self._counts(names) - points).sum()) - min(round(discount * self.row), 2**61)
            )
        return Scores(np.array(scores, np.int64), self.row * self.cap)
