"""The rows of one table, for plans that measure marginals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices, run_starts, totals
from dither._internal.core.bounding.cells import Cells
from dither._internal.core.bounding.coded import Coded
from dither._internal.core.bounding.formulas import Formula
from dither._internal.core.bounding.vectors import Block, Vectors, weigh_keys
from dither._internal.core.mechanisms import Bounded, Candidates, Norm
from dither._internal.files import Connection, Table, quote

ROW = 1 << 12  # grid points in the weight of a whole row, where rows can be weighted down
_DIGITS = 4  # in which a joint key gives its column
_HEAVIEST = 2.0**67  # a survey weight counts for this at most, so that no sum of them overflows


def _distinct_pairs(unit: Indices, code: Indices) -> tuple[Indices, Indices]:
    """Sorted by unit, and then by code."""
    base = int(code.max(initial=0)) + 1
    pairs = np.sort(unit * base + code)
    return np.divmod(pairs[run_starts(pairs)], base)


def heaviest_by_key(
    keys: NDArray[np.uint64], weights: NDArray[Any]
) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """The distinct keys, and the largest weight of each."""
    distinct, place = np.unique(keys, return_inverse=True)
    heaviest = np.zeros(distinct.size, np.int64)
    np.maximum.at(heaviest, place, weights.astype(np.int64))
    return distinct, heaviest


def _one_cell(amounts: Floats) -> Vectors:
    return Vectors(lambda: [Block(np.arange(amounts.size), np.zeros(amounts.size, np.intp), amounts)], 1)


@dataclass(frozen=True, eq=False)
class _Column:
    values: NDArray[Any]  # distinct and sorted
    hashes: NDArray[np.uint64]
    codes: Indices  # for each row, an index into the values, or one past the end for missing

    @classmethod
    def of_numbers(cls, numbers: Floats) -> "_Column":
        values = np.unique(numbers[~np.isnan(numbers)])
        bits = values.view(np.uint64)
        return cls(values, bits ^ (bits >> np.uint64(32)), np.searchsorted(values, numbers))

    def numbers(self, formula: Formula | None = None) -> Floats:
        """Each row's value, or NaN if it is missing. Text is as the formula reads it, or else 0."""
        values = self.values
        if values.dtype == object:
            values = formula.read(values) if formula else np.zeros(values.size)
        return np.append(values, np.nan)[self.codes]


@dataclass(frozen=True, eq=False)
class Records:
    """An opaque handle. Every unit weighs at most `cap` rows: a larger one has all its rows weighted down.

    With survey weights, a whole row is one that weighs `weight_cap` or more, and a lighter one is that part of a row.

    Privacy. A unit's row weights are integers that depend on its own rows alone. Each is at most a whole row, and they
    sum to at most `cap` whole rows. Each row falls in one cell of a marginal, so that sum bounds the L1 and L2 change.
    """

    _unit: Indices = field(repr=False)
    _columns: Mapping[str, _Column] = field(repr=False)
    _survey_weights: Floats | None = field(repr=False)  # all positive
    single: bool  # whether every unit is one row
    cap: int = 1
    weight_cap: float | None = None  # until this is set, survey weights have no effect on marginals

    @classmethod
    def load(
        cls,
        connection: Connection,
        table: str,
        expressions: Mapping[str, str],
        row_unit: bool,
        weight: str | None = None,
    ) -> "Records":
        """`expressions` and `weight` are SQL. Rows whose survey weight is not a positive number are left out."""
        selected = [f"{sql} AS {quote(f'v{i}')}" for i, sql in enumerate(expressions.values())]
        if weight:
            selected.append(f"least(CAST({weight} AS DOUBLE), {_HEAVIEST}) AS weight")
            table = f"{table} WHERE {weight} > 0 AND isfinite(CAST({weight} AS DOUBLE))"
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
        if not weight:
            return cls(unit, columns, None, row_unit)
        weights = connection.execute("SELECT weight FROM records").fetchnumpy()["weight"]
        return cls(unit, columns, np.asarray(weights), row_unit)

    def _changed(self, change: Callable[..., "Records"], *others: "Records") -> "Records":
        """`change` takes this and the others. An engine may run it on parts of each that hold the same whole units."""
        return change(self, *others)

    def capped(self, cap: int) -> "Records":
        return replace(self, cap=cap)

    def weighted(self, weight_cap: float) -> "Records":
        """Rows count for their survey weight, up to this much."""
        return replace(self, weight_cap=weight_cap)

    @property
    def row(self) -> int:
        """Grid points in a whole row."""
        return 1 if self.single and self.weight_cap is None else ROW

    def _survey(self) -> Floats:
        return np.ones(self._unit.size) if self._survey_weights is None else self._survey_weights

    def _points(self) -> Floats:
        """Each row's weight on the grid, before its unit is held to the cap on rows."""
        if self.weight_cap is None:
            return np.full(self._unit.size, float(ROW))
        return np.asarray(np.rint(np.minimum(self._survey() / self.weight_cap, 1) * ROW))

    @cached_property
    def _weights(self) -> Floats | None:
        """None if every row is whole."""
        if self.row == 1:
            return None
        rows = np.bincount(self._unit)[self._unit]
        return (self._points().astype(np.int64) * np.minimum(rows, self.cap) // rows).astype(np.float64)

    def _mean_parts(self) -> Floats:
        """For each unit, the part of a whole row that its rows are on average. It is 1 without survey weights."""
        return totals(self._unit, self._points()) / (ROW * totals(self._unit, None))

    def sizes(self) -> Vectors:
        """Each unit's number of rows, as a single cell."""
        return _one_cell(totals(self._unit, None))

    def capped_sizes(self) -> Vectors:
        """The whole rows that each unit adds to a marginal, as a single cell."""
        return _one_cell(self._mean_parts() * np.minimum(totals(self._unit, None), self.cap))

    def total_weights(self) -> Vectors:
        """Each unit's sum of survey weights, with no cap, as a single cell. Without any, a row weighs 1."""
        order = np.argsort(self._survey())  # so that a sum does not depend on the order of the rows
        return _one_cell(totals(self._unit[order], self._survey()[order]))

    def size_histogram(self, edges: Floats) -> Bounded:
        """Units by their number of rows; bin i ends at edges[i]. Each counts as much as its mean row, so 1 at most."""
        bins = np.searchsorted(edges[:-1], totals(self._unit, None))
        block = Block(np.arange(bins.size), bins, self._mean_parts())
        return Vectors(lambda: [block], edges.size).bounded(1, 1)

    def weight_histogram(self, edges: Floats) -> Bounded:
        """Units by survey weight; bin i ends at edges[i]. A unit's one vote is shared between its rows."""
        pairs = np.sort(self._unit * edges.size + np.searchsorted(edges[:-1], self._survey()))
        unit, bins = np.divmod(pairs, edges.size)
        return Vectors(lambda: [Block(unit, bins, np.ones(unit.size))], edges.size).bounded(1, 1)

    def candidates(self, name: str, known: NDArray[Any], cap: int, norm: Norm) -> Candidates[NDArray[Any]]:
        """Weights on the values of a column that are not yet `known`."""
        column = self._columns[name]
        cells = Cells(known)
        unknown = (cells.place(column.values) == cells.rest)[column.codes]
        unit, code = _distinct_pairs(self._unit[unknown], column.codes[unknown])
        block = Block(unit, code, np.ones(unit.size))
        return weigh_keys([block], column.hashes, column.values.__getitem__, cap, norm)

    def joint_candidates(
        self, known: Mapping[str, NDArray[Any]], cap: int, norm: Norm
    ) -> Candidates[NDArray[Any]]:
        """As `candidates`, for several text columns at once. Each key starts with its column's place in `known`."""
        units, codes, hashes, starts = [], [], [], [0]
        for i, (name, listed) in enumerate(known.items()):
            column, cells = self._columns[name], Cells(listed)
            unknown = (cells.place(column.values) == cells.rest)[column.codes]
            units.append(self._unit[unknown])
            codes.append(column.codes[unknown].astype(np.int64) + starts[-1])
            hashes.append(column.hashes + np.uint64(i))
            starts.append(starts[-1] + column.values.size)
        values = np.concatenate([self._columns[name].values for name in known])

        def keys_at(places: NDArray[np.intp]) -> NDArray[Any]:
            columns = np.searchsorted(starts, places, "right") - 1
            return np.array(
                [f"{i:0{_DIGITS}}{value}" for i, value in zip(columns, values[places], strict=True)], object
            )

        unit, code = _distinct_pairs(np.concatenate(units), np.concatenate(codes))
        return weigh_keys([Block(unit, code, np.ones(unit.size))], np.concatenate(hashes), keys_at, cap, norm)

    @staticmethod
    def by_column(keys: NDArray[Any], columns: int) -> list[NDArray[Any]]:
        """Each column's values among released keys of `joint_candidates`."""
        return [
            np.array([key[_DIGITS:] for key in keys if int(key[:_DIGITS]) == i], object)
            for i in range(columns)
        ]

    def with_sizes(self, name: str) -> "Records":
        """One more column, which holds the number of rows that each row's unit has."""
        sizes, codes = np.unique(totals(self._unit, None)[self._unit], return_inverse=True)
        return replace(self, _columns={**self._columns, name: _Column(sizes, sizes.astype(np.uint64), codes)})

    def derived(self, name: str, formula: Formula) -> "Records":
        """With the formula's results as a column, in place of any that has this name."""
        results = formula.of(*(self._columns[source].numbers(formula) for source in formula.sources))
        return replace(self, _columns={**self._columns, name: _Column.of_numbers(results)})

    def repeats(self, name: str) -> Bounded:
        """The weight of the rows that are the heaviest with their value, of the others with a value, and of the rest.

        Privacy. An added unit lowers none of the three, and raises their sum by its own weight.
        """
        _, heaviest, totals = self._heaviest(name)
        return self._repeats(int(heaviest.sum()), totals)

    def _heaviest(self, name: str) -> tuple[NDArray[np.uint64], NDArray[np.int64], NDArray[np.int64]]:
        """Each value's hash and heaviest row, and then the weights of all rows with a value and without."""
        column = self._columns[name]
        weights = np.ones(self._unit.size) if self._weights is None else self._weights
        present = column.codes < column.values.size
        hashes, heaviest = heaviest_by_key(column.hashes[column.codes[present]], weights[present])
        return hashes, heaviest, np.array([weights[present].sum(), weights[~present].sum()], np.int64)

    def _repeats(self, firsts: int, totals: NDArray[np.int64]) -> Bounded:
        counts = np.array([firsts, totals[0] - firsts, totals[1]], np.int64)
        return Bounded(counts, self.row * self.cap, 1, 1 / self.row)

    def varying(self, name: str) -> Bounded:
        """Of the units with several rows: how many have one value in this column, and how many have more."""
        rows = np.bincount(self._unit)
        values = np.bincount(_distinct_pairs(self._unit, self._columns[name].codes)[0])
        return Bounded(np.bincount(values[rows > 1] > 1, minlength=2).astype(np.int64), 1, 1)

    def repeating(self, name: str) -> Bounded:
        """How many units have some value of this column in several rows.

        Privacy. Whether a unit counts follows from its own rows, so it moves the count by 1 at most.
        """
        column = self._columns[name]
        present = column.codes < column.values.size
        unit = self._unit[present]
        values = np.bincount(_distinct_pairs(unit, column.codes[present])[0])
        return Bounded(np.array([np.count_nonzero(values < np.bincount(unit))], np.int64), 1, 1)

    def coded(self, variables: Sequence[tuple[str, Cells]]) -> Coded:
        """Each variable is a column under a public partition."""
        codes = []
        for name, cells in variables:
            column = self._columns[name]
            codes.append(cells.place(column.values).astype(np.min_scalar_type(cells.size))[column.codes])
        return self._coded(codes, [cells.size for _, cells in variables])

    def _coded(self, codes: Sequence[Indices], sizes: Sequence[int]) -> Coded:
        return Coded(codes, self._weights, tuple(sizes), self.row, self.cap, self._unit)
