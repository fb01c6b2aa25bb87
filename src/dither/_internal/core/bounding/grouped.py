"""Private rows, reduced to one cell for each unit and group.

Privacy. A cell follows from its own unit's rows: their number or weight, and a sum that is exact whatever their order.
Groups are numbered by the rank of their key among all keys in the data. That number is private, and only
orders a unit's own entries; a plan names groups by their public keys. `vectors` bounds every statistic here.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Indices, run_starts, totals
from dither._internal.core.bounding.blocks import Arrays, Store, sorted_partitions
from dither._internal.core.bounding.exact_sums import LARGEST, exact_sums
from dither._internal.core.bounding.series import Entries, Series
from dither._internal.core.bounding.vectors import GRID, Block, Vectors, weigh_keys
from dither._internal.core.mechanisms import Bounded, Candidates, Norm
from dither._internal.files import Connection, Table, same_keys
from dither._internal.files.database import salt

HEAD_START = 1 << 30
"""The weight, in units, that a listed key has before any unit adds to it. It is far above any useful threshold."""

_numbers = itertools.count()


@dataclass(frozen=True)
class Ask:
    """An expression whose non-NULL values a plan will measure, and how much detail it needs of them."""

    sql: str
    detail: Literal["count", "mean", "each", "distinct", "pairs"]
    magnitude: float | None = None  # a public bound on its size, which sets the fixed-point grid
    partner: "Ask | None" = None  # for pairs: the other ask, whose value on the same row goes with this one
    weight: "Ask | None" = None  # the other ask whose value, which is not negative, each row counts for


def _reduce(rows: Arrays, asks: Sequence[Ask]) -> Arrays:
    """One cell for each unit and group, and for asks that need them, one entry for each value in a cell."""
    new_cell = run_starts(rows["owner"], rows["gid"])
    starts = np.flatnonzero(new_cell)
    unit, gid = np.cumsum(run_starts(rows["owner"][starts]), dtype=np.int32) - 1, rows["gid"][starts]
    cells = {"unit": unit, "gid": gid, "rows": np.diff(starts, append=new_cell.size).astype(np.float64)}
    for i, ask in enumerate(asks):
        values = rows[f"v{i}"]
        present = values if ask.detail == "count" else ~np.isnan(values)
        weights = np.nan_to_num(rows[f"v{asks.index(ask.weight)}"]) if ask.weight else None
        if ask.detail in ("count", "mean") and weights is not None:
            cells[f"weight{i}"] = counted = exact_sums(weights * present, starts, None)
            if ask.detail == "mean":
                products = np.clip(weights * np.where(present, values, 0), -LARGEST, LARGEST)
                cells[f"value{i}"] = exact_sums(products, starts, None) / np.where(counted > 0, counted, 1)
        elif ask.detail in ("count", "mean"):
            cells[f"weight{i}"] = (
                cells["rows"] if present.all() else np.add.reduceat(present, starts, dtype=np.float64)
            )
            if ask.detail == "mean":
                sums = exact_sums(np.where(present, values, 0), starts, ask.magnitude)
                cells[f"value{i}"] = sums / np.maximum(cells[f"weight{i}"], 1)
        else:
            columns = {f"value{i}": values}
            if ask.partner:
                columns[f"partner{i}"] = rows[f"v{asks.index(ask.partner)}"]
                present = present & ~np.isnan(columns[f"partner{i}"])
            cell = (np.cumsum(new_cell) - 1)[present]
            columns = {name: column[present] for name, column in columns.items()}
            order = np.lexsort((*columns.values(), cell))
            columns = {name: column[order] for name, column in columns.items()}
            firsts = np.flatnonzero(run_starts(cell, *columns.values()))
            cells[f"unit{i}"], cells[f"gid{i}"] = unit[cell[firsts]], gid[cell[firsts]]
            cells[f"weight{i}"] = (
                np.diff(firsts, append=cell.size).astype(np.float64)
                if weights is None
                else exact_sums(weights[present][order], firsts, None)
            )
            cells |= {name: column[firsts] for name, column in columns.items()}
    return cells


def numbered(
    connection: Connection,
    rows: str,
    keys: Sequence[str],
    private: int,
    asks: Sequence[Ask],
    salted: bool = False,
) -> tuple[str, str]:
    """Make a table of the groups. Returns its name, and the rows as `owner`, `gid` and v0, v1, ... for the asks."""
    names, groups = _names(len(keys)), f"groups_{next(_numbers)}"
    selected = [f"{key} AS {name}" for key, name in zip(keys, names, strict=True)]
    selected += [f"{ask.sql} AS v{i}" for i, ask in enumerate(asks)]
    rows = f"(SELECT {', '.join(['owner', *selected])} FROM ({rows}))"
    if not keys:
        connection.execute(f"CREATE TABLE {groups} AS SELECT 0 AS gid, 0 AS part")
        return groups, f"(SELECT *, 0 AS gid FROM {rows})"
    if salted:
        rows, by = f"(SELECT *, {salt(names)} AS salt FROM {rows})", [*names, "salt"]
    else:
        by = names
    # `part` numbers the private part of the key in the same way as `gid` numbers the whole.
    part = f"dense_rank() OVER (ORDER BY {', '.join(names[:private])}) - 1" if private else "0"
    connection.execute(
        f"""
        CREATE TABLE {groups} AS
        SELECT *, (row_number() OVER (ORDER BY {", ".join(names)}) - 1)::INTEGER AS gid, ({part})::INTEGER AS part
        FROM (SELECT DISTINCT {", ".join(by)} FROM {rows}) ORDER BY gid
        """
    )
    return groups, f"{rows} a JOIN {groups} b ON {same_keys(by)}"


def reduced(
    connection: Connection, folder: Path, groups: str, rows: str, asks: Sequence[Ask]
) -> Iterator[Arrays]:
    """The cells of `numbered` rows, in blocks of whole units."""
    forms = {
        "count": "v{0} NOTNULL",
        "mean": "coalesce(v{0}, 'NaN')",
        "each": "coalesce(v{0}, 'NaN')",
        "pairs": "coalesce(v{0}, 'NaN')",
        "distinct": "CASE WHEN v{0} ISNULL THEN 'NaN'::DOUBLE ELSE dense_rank() OVER (ORDER BY gid, v{0}) END",
    }
    values = [f"{forms[ask.detail].format(i)} AS v{i}" for i, ask in enumerate(asks)]
    table = f"{groups}_rows"
    connection.execute(f"CREATE TABLE {table} AS SELECT {', '.join(['owner', 'gid', *values])} FROM {rows}")
    (count,) = connection.execute(f"SELECT count(*) FROM {groups}").fetchall()[0]
    return (_reduce(partition, asks) for partition in sorted_partitions(connection, table, folder, count))


def head_starts(listed: Table) -> NDArray[np.int64]:
    return np.full(len(listed), HEAD_START * GRID)


def _names(count: int) -> list[str]:
    return [f"k{i}" for i in range(count)]


class Grouped:
    """An opaque handle on rows grouped by keys, of which the first `private` must be selected privately."""

    def __init__(
        self,
        connection: Connection,
        groups: str,
        keys: int,
        private: int,
        asks: Sequence[Ask],
        read: Callable[..., Iterable[list[NDArray[Any]]]],
        salted: bool = False,
    ) -> None:
        """`groups` is from `numbered`, and `read` gives the named arrays of each `reduced` block."""
        self._connection, self._groups, self._asks, self._read = connection, groups, list(asks), read
        self._salted = salted
        self._names, self._private = _names(keys), _names(private)
        self._part = self._column(f"SELECT part FROM {groups} ORDER BY gid")
        self._parts = f"(SELECT DISTINCT part, {', '.join(self._private)} FROM {groups})"
        self._placed: tuple[Table, list[str], Indices] | None = None  # the last answer of `_places`
        self._coded: dict[int, tuple[Table, Indices]] = {}  # and that of `_codes`, for each key

    @staticmethod
    def load(
        connection: Connection,
        folder: Path,
        rows: str,
        keys: Sequence[str],
        private: int,
        asks: Sequence[Ask],
        salted: bool = False,
    ) -> "Grouped":
        groups, rows = numbered(connection, rows, keys, private, asks, salted)
        (folder / groups).mkdir()
        cells = Store(folder / groups)
        for block in reduced(connection, folder / groups, groups, rows, asks):
            cells.append(block)
        return Grouped(connection, groups, len(keys), private, asks, cells.read, salted)

    def spreads(self, edges: NDArray[np.float64]) -> Bounded:
        """How widely units spread their rows over the groups in the data."""
        blocks = lambda: (Block(*columns) for columns in self._read("unit", "gid", "rows"))  # noqa: E731
        return Vectors(blocks, 0).spreads(edges)

    def candidates(
        self, known: Table | None, cap: int, norm: Norm, listed: Table | None = None
    ) -> Candidates[Table]:
        """Weights on the private keys that are not yet `known`, and on `listed` keys, which are public.

        Privacy. A listed key starts from the same weight whatever the data. So it is one of the keys that were there
        before any unit was added, and needs no delta. What each unit adds is unchanged.
        """
        names, parts = ", ".join(self._private), self._parts
        unknown = self._places(known, self._private) < 0

        def keys_at(chosen: NDArray[np.intp]) -> Table:
            with Table.single("part", chosen, "integer").as_sql(self._connection) as wanted:
                sql = f"SELECT {names} FROM {parts} SEMI JOIN {wanted} USING (part) ORDER BY part"
                return Table.from_sql(self._connection, sql)

        blocks = (
            Block(unit, self._part.take(gid), rows).where(unknown.take(gid))
            for unit, gid, rows in self._read("unit", "gid", "rows")
        )
        found = weigh_keys(blocks, self._hashes, keys_at, cap, norm)
        return found if listed is None else self._with_listed(found, listed)

    def _with_listed(self, found: Candidates[Table], listed: Table) -> Candidates[Table]:
        keys, weights = found._gathered()
        weights = np.append(weights, head_starts(listed))
        both = keys.above(listed).beside(Table.single("weight", weights, "integer"))
        names = ", ".join(self._private)
        by = f"{names}, {salt(self._private)}" if self._salted else names
        with both.as_sql(self._connection) as rows:
            sql = f"SELECT {names}, sum(weight)::BIGINT AS weight FROM {rows} GROUP BY {by} ORDER BY {names}"
            added = Table.from_sql(self._connection, sql)
        return Candidates(added["weight"].data, added.select(self._private).take, found.shares, found.norm)

    @cached_property
    def _hashes(self) -> NDArray[np.uint64]:
        return self._column(f"SELECT hash({', '.join(self._private)}) FROM {self._parts} ORDER BY part")

    def coverage(self, known: Table) -> Bounded:
        """Each unit splits a weight of 1 between its rows outside the `known` private keys, and inside."""
        inside = self._places(known, self._private) >= 0

        def split() -> Iterator[Block]:
            for unit, gid, rows in self._read("unit", "gid", "rows"):
                both = totals(2 * unit.astype(np.intp) + inside.take(gid), rows)
                yield Block(np.arange(both.size) // 2, np.arange(both.size) % 2, both)

        return Vectors(split, 2).bounded(1, 1)

    def incomplete(self, ask: Ask) -> Bounded:
        """The number of units that have a row on which the expression is NULL."""
        columns = ("unit", "gid", "rows", f"weight{self._asks.index(ask)}")
        gaps = lambda: (Block(u, g, rows - filled) for u, g, rows, filled in self._read(*columns))  # noqa: E731
        return Vectors(gaps, 0).pooled().bounded(1, 1)

    def series(self, ask: Ask | None, keys: Table | None) -> Series:
        """The values asked for (or else all rows) in these public groups. Rows of other groups are left out."""
        if keys is None:
            return self._series(ask, np.zeros(1, np.int32), 1)
        return self._series(ask, self._places(keys, self._names), len(keys))

    def outside(self, ask: Ask | None, known: Table) -> Series:
        """The same, as one group, for all rows whose private keys are not among those `known`."""
        return self._series(ask, np.where(self._places(known, self._private) < 0, 0, -1), 1)

    def marginals(self, ask: Ask | None, values: Sequence[Table], tables: Sequence[Sequence[int]]) -> Series:
        """The same, in every cell of several tables, one table after another. Each table names some of the keys.

        Key i has a cell for each of its public `values[i]`, and a last one for all others.
        """
        codes = {key: self._codes(key, values[key]) for key in {key for table in tables for key in table}}
        places, size = [], 0
        for table in tables:
            cell = np.zeros(self._part.size, np.intp)
            for key in table:
                cell = cell * (len(values[key]) + 1) + codes[key]
            places.append(size + cell)
            size += math.prod(len(values[key]) + 1 for key in table)
        return self._series(ask, np.arange(self._part.size), 0).regrouped(places, size)

    def _codes(self, key: int, values: Table) -> Indices:
        if key not in self._coded or self._coded[key][0] is not values:
            places = self._places(values, [self._names[key]])
            self._coded[key] = values, np.where(places < 0, len(values), places)
        return self._coded[key][1]

    def _series(self, ask: Ask | None, places: Indices, size: int) -> Series:
        columns = ["unit", "gid", "rows", "rows"]
        if ask:
            i = self._asks.index(ask)
            columns[2:] = f"weight{i}", f"weight{i}" if ask.detail == "count" else f"value{i}"
            if ask.detail in ("each", "distinct", "pairs"):
                columns[:2] = f"unit{i}", f"gid{i}"
            if ask.partner:
                columns.append(f"partner{i}")

        def entries() -> Iterator[Entries]:
            for unit, gid, weight, *values in self._read(*columns):
                group = places.take(gid)
                kept = np.flatnonzero((group >= 0) & (weight > 0))
                unit, group = unit.take(kept).astype(np.intp), group.take(kept).astype(np.intp)
                yield Entries(unit, group, *(column.take(kept) for column in (weight, *values)))

        return Series(entries, size)

    def _places(self, keys: Table | None, names: list[str]) -> Indices:
        """For each group in the data, the row of `keys` that has its key, or -1."""
        if self._placed and self._placed[0] is keys and self._placed[1] == names:
            return self._placed[2]
        places = np.full(self._part.size, -1, np.int32)
        if keys is not None:
            with keys.renamed(names).as_sql(self._connection, position="place") as public:
                same = same_keys(names)
                if self._salted and names:
                    same += (
                        f" AND {salt(f'a.{name}' for name in names)} = {salt(f'b.{name}' for name in names)}"
                    )
                sql = f"SELECT gid, min(place) FROM {public} a JOIN {self._groups} b ON {same} GROUP BY gid"
                gid, place = self._connection.execute(sql).fetchnumpy().values()
            places[gid] = place
            self._placed = keys, names, places
        return places

    def _column(self, sql: str) -> NDArray[Any]:
        (column,) = self._connection.execute(sql).fetchnumpy().values()
        return np.asarray(column)
