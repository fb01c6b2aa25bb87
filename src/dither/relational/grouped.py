"""Private rows, reduced by DuckDB to one cell for each unit and group and kept on disk in blocks.

Groups are numbered by the rank of their key among all keys in the data. That number is private, and only
orders a unit's own entries; a plan names groups by their public keys.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dither.files import Connection, Table
from dither.mechanisms import Bounded, Candidates, Norm
from dither.relational.exact import exact_sum
from dither.relational.series import Entries, Series
from dither.relational.vectors import Block, Indices, Vectors, totals, weigh_keys

BLOCK_CELLS = 1 << 20
_numbers = itertools.count()


@dataclass(frozen=True)
class Ask:
    """An expression whose non-NULL values a plan will measure, and how much detail it needs of them."""

    sql: str
    detail: Literal["count", "mean", "each", "distinct"]
    magnitude: float | None = None  # a public bound on its size, which sets the fixed-point grid


class _Store:
    """Columns of a query's cells, sorted by owner and cut into blocks between owners."""

    def __init__(self, connection: Connection, folder: Path, cells: str, order: str) -> None:
        name = f"cells_{next(_numbers)}"
        self._folder = folder / name
        self._folder.mkdir()
        self._blocks = 0
        connection.execute(f"CREATE TABLE {name} AS FROM ({cells}) ORDER BY owner, {order}")
        (count,) = connection.execute(f"SELECT count(*) FROM {name}").fetchall()[0]
        start, span = 0, BLOCK_CELLS
        while start < count:
            columns = connection.execute(
                f"""
                SELECT owner IS DISTINCT FROM lag(owner) OVER () AS first, * EXCLUDE (owner)
                FROM {name} WHERE rowid >= {start} AND rowid < {start + span}
                """
            ).fetchnumpy()
            first = np.asarray(columns.pop("first"))
            end = first.size if start + span >= count else int(np.flatnonzero(first)[-1])
            if end == 0:  # one owner fills the block
                span *= 2
                continue
            columns["unit"] = np.cumsum(first, dtype=np.int32) - 1
            for column, values in columns.items():
                np.save(self._folder / f"{self._blocks}-{column}.npy", np.asarray(values[:end]))
            self._blocks += 1
            start, span = start + end, BLOCK_CELLS
        connection.execute(f"DROP TABLE {name}")

    def read(self, *columns: str) -> Iterator[list[NDArray[Any]]]:
        for block in range(self._blocks):
            yield [np.load(self._folder / f"{block}-{column}.npy") for column in columns]


class Grouped:
    """An opaque handle on rows grouped by keys, of which the first `private` must be selected privately."""

    def __init__(
        self,
        connection: Connection,
        folder: Path,
        rows: str,
        keys: Sequence[str],
        private: int,
        asks: Sequence[Ask],
    ) -> None:
        self._connection = connection
        self._names = [f"k{i}" for i in range(len(keys))]
        self._private = self._names[:private]
        self._groups = f"groups_{next(_numbers)}"
        selected = [f"{key} AS {name}" for key, name in zip(keys, self._names, strict=True)]
        selected += [f"{ask.sql} AS v{i}" for i, ask in enumerate(asks)]
        rows = f"(SELECT {', '.join(['owner', *selected])} FROM ({rows}))"
        if keys:
            # `part` numbers the private part of the key in the same way as `gid` numbers the whole.
            part = f"dense_rank() OVER (ORDER BY {', '.join(self._private)}) - 1" if private else "0"
            connection.execute(
                f"""
                CREATE TABLE {self._groups} AS
                SELECT *, (row_number() OVER (ORDER BY {", ".join(self._names)}) - 1)::INTEGER AS gid,
                    ({part})::INTEGER AS part
                FROM (SELECT DISTINCT {", ".join(self._names)} FROM {rows}) ORDER BY gid
                """
            )
            rows = f"{rows} a JOIN {self._groups} b ON {_same(self._names)}"
        else:
            connection.execute(f"CREATE TABLE {self._groups} AS SELECT 0 AS gid, 0 AS part")
            rows = f"(SELECT *, 0 AS gid FROM {rows})"
        self._part = self._column(f"SELECT part FROM {self._groups} ORDER BY gid")

        summaries = ["count(*)::DOUBLE AS rows"]
        self._stores: dict[Ask, tuple[_Store | None, str, str]] = {}
        for i, ask in enumerate(asks):
            if ask.detail in ("count", "mean"):
                summaries.append(f"count(v{i})::DOUBLE AS w{i}")
                if ask.detail == "mean":
                    summaries.append(
                        f"coalesce({exact_sum(f'v{i}', ask.magnitude)} / count(v{i}), 0) AS m{i}"
                    )
                self._stores[ask] = (None, f"w{i}", f"m{i}" if ask.detail == "mean" else f"w{i}")
                continue
            value = f"v{i}" if ask.detail == "each" else f"dense_rank() OVER (ORDER BY gid, v{i})"
            cells = f"""
                SELECT owner, gid, count(*)::DOUBLE AS weight, ({value})::DOUBLE AS value
                FROM {rows} WHERE v{i} NOTNULL GROUP BY owner, gid, v{i}
            """
            self._stores[ask] = (_Store(connection, folder, cells, "gid, value"), "weight", "value")
        cells = f"SELECT owner, gid, {', '.join(summaries)} FROM {rows} GROUP BY owner, gid"
        self._cells = _Store(connection, folder, cells, "gid")

    def spreads(self, edges: NDArray[np.float64]) -> Bounded:
        """How widely units spread their rows over the groups in the data."""
        blocks = lambda: (Block(*columns) for columns in self._cells.read("unit", "gid", "rows"))  # noqa: E731
        return Vectors(blocks, 0).spreads(edges)

    def candidates(self, known: Table | None, cap: int, norm: Norm) -> Candidates[Table]:
        """Weights on the private keys that are not yet `known`."""
        names = ", ".join(self._private)
        parts = f"(SELECT DISTINCT part, {names} FROM {self._groups})"
        unknown = self._places(known, self._private) < 0

        def keys_at(chosen: NDArray[np.intp]) -> Table:
            with Table(("part",), ("integer",), (np.ma.MaskedArray(chosen),)).as_sql(
                self._connection
            ) as wanted:
                sql = f"SELECT {names} FROM {parts} SEMI JOIN {wanted} USING (part) ORDER BY part"
                return Table.from_sql(self._connection, sql)

        blocks = (
            Block(unit, self._part[gid], rows).where(unknown[gid])
            for unit, gid, rows in self._cells.read("unit", "gid", "rows")
        )
        hashes = self._column(f"SELECT hash({names}) FROM {parts} ORDER BY part")
        return weigh_keys(blocks, hashes, keys_at, cap, norm)

    def coverage(self, known: Table) -> Bounded:
        """Each unit splits a weight of 1 between its rows outside the `known` private keys, and inside."""
        inside = self._places(known, self._private) >= 0

        def split() -> Iterator[Block]:
            for unit, gid, rows in self._cells.read("unit", "gid", "rows"):
                both = np.column_stack([totals(unit, rows * ~inside[gid]), totals(unit, rows * inside[gid])])
                yield Block(np.arange(both.size) // 2, np.arange(both.size) % 2, both.ravel())

        return Vectors(split, 2).bounded(1, 1)

    def incomplete(self, ask: Ask) -> Bounded:
        """The number of units that have a row on which the expression is NULL."""
        columns = ("unit", "gid", "rows", self._stores[ask][1])
        gaps = lambda: (Block(u, g, rows - filled) for u, g, rows, filled in self._cells.read(*columns))  # noqa: E731
        return Vectors(gaps, 0).pooled().bounded(1, 1)

    def series(self, ask: Ask | None, keys: Table | None) -> Series:
        """The values asked for (or else all rows) in these public groups. Rows of other groups are left out."""
        places = self._places(keys, self._names) if keys is not None else np.zeros(1, np.int32)
        store, weight_column, value_column = self._stores[ask] if ask else (None, "rows", "rows")

        def entries() -> Iterator[Entries]:
            for unit, gid, weight, value in (store or self._cells).read(
                "unit", "gid", weight_column, value_column
            ):
                group = places[gid]
                kept = np.flatnonzero((group >= 0) & (weight > 0))
                yield Entries(
                    unit[kept].astype(np.intp), group[kept].astype(np.intp), weight[kept], value[kept]
                )

        return Series(entries, 1 if keys is None else len(keys))

    def _places(self, keys: Table | None, names: list[str]) -> Indices:
        """For each group in the data, the row of `keys` that has its key, or -1."""
        places = np.full(self._part.size, -1, np.int32)
        if keys is not None:
            with keys.renamed(names).as_sql(self._connection, position="place") as public:
                sql = f"SELECT gid, min(place) FROM {public} a JOIN {self._groups} b ON {_same(names)} GROUP BY gid"
                gid, place = self._connection.execute(sql).fetchnumpy().values()
            places[gid] = place
        return places

    def _column(self, sql: str) -> NDArray[Any]:
        (column,) = self._connection.execute(sql).fetchnumpy().values()
        return np.asarray(column)


def _same(names: Sequence[str]) -> str:
    return " AND ".join(f"a.{name} IS NOT DISTINCT FROM b.{name}" for name in names)
