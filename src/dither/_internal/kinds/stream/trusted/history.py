"""The batches of a stream so far, with limits on each unit that hold across all of them.

Privacy. A unit's rows count until it reaches a limit. Which of them count is decided by its own rows, in this batch
and earlier ones, and by public settings; never by other units, or by which keys are shown. So adding a unit adds
its own amounts to the cells, within the limits, and changes nothing else.

How many rows a unit has lost to the limits follows from its own rows too, and never falls. A band holds the part of
that number which lies between two public ends. So over all steps a unit adds at most the band's width to it, in
amounts that are never negative.

Units are remembered by 128 bits of a keyed SHA-256. Among a billion units, the chance that any two collide is 2e-21.
The hash is of the id, so a unit must have no period: such an owner's number would differ from one batch to the next.
"""

import math
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.bounding import clamped
from dither._internal.core.mechanisms.continual import Increments, Limits, Numbers
from dither._internal.core.ownership import PrivateData, raw
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.files import SQL_TYPES, Table, literal, parquet_rows, same_keys
from dither._internal.spec import ColumnSpec

KEYS, USAGE, LOST, CELLS = "keys.parquet", "usage.parquet", "lost.parquet", "cells.parquet"
"""What a step saves. Later steps need the `CELLS` of all steps, and the others of the latest."""

NO_KEY = ColumnSpec(type="boolean", values=(True,))
"""Stands in for the key where there is just one total."""

_BITS = 20  # of the grid, in the largest value of a row


def ends(column: ColumnSpec) -> tuple[float, float]:
    """The bounds of a summed column."""
    assert column.bounds
    return float(column.bounds[0]), float(column.bounds[1])


def grid(column: ColumnSpec) -> tuple[float, int]:
    """What a grid point of a summed column is worth, and the most points that one row can be."""
    magnitude = max(*map(abs, ends(column)), 1e-200)
    worth = 2.0 ** (math.frexp(magnitude)[1] - _BITS)
    return worth, math.ceil(magnitude / worth)


def declared_values(column: ColumnSpec) -> Table:
    return Table.single("value", column.values or (), column.type)


@dataclass(frozen=True)
class Tally:
    """What a stream adds up: the rows of a table and the sums of some columns, for each key."""

    table: str
    keys: Mapping[str, ColumnSpec]
    sums: Mapping[str, ColumnSpec]
    limits: Limits  # in rows
    bands: Sequence[int]  # where each band of a unit's dropped rows ends; none if they are not measured
    keeps_others: bool  # whether an undeclared value of a key counts as a missing one, or its row is left out

    @property
    def band_limits(self) -> list[Limits]:
        return [Limits(1, end - start, end - start) for start, end in pairwise([0, *self.bands])]


class History:
    """An opaque handle on the batches so far, which begins with what `earlier` steps saved in their folders.

    `keys` numbers every key seen, and counts its units. `usage` has how many rows have counted for each unit and
    key, and `lost` how many of a unit's rows have not. `cells` has what each step added to each key, and to each band
    of dropped rows. Keys are numbered from 1 up, and bands from -1 down.
    """

    def __init__(self, data: PrivateData, tally: Tally, earlier: Sequence[Path]) -> None:
        self._data, self._tally, self._earlier, self._sql = data, tally, earlier, raw.connection(data).execute
        self._keys = {f"k{i}": column for i, column in enumerate(tally.keys.values() or [NO_KEY])}
        self._names, self._sums = ", ".join(self._keys), [f"s{i}" for i in range(len(tally.sums))]
        self._same = same_keys(self._keys)
        typed = ", ".join(f"{name} {SQL_TYPES[column.type]}" for name, column in self._keys.items())
        amounts = ", ".join(f"{name} BIGINT" for name in ("key", "step", "units", "n", *self._sums))
        self._sql(
            f"""
            CREATE TABLE keys (key BIGINT, {typed}, units BIGINT);
            CREATE TABLE new_usage (unit UUID, key BIGINT, used BIGINT);
            CREATE TABLE cells ({amounts});
            CREATE TABLE new_lost (unit UUID, n BIGINT);
            CREATE VIEW old_lost AS FROM new_lost WHERE false {self._saved(LOST, earlier[-1:] if tally.bands else [])};
            CREATE VIEW lost AS FROM old_lost ANTI JOIN new_lost USING (unit) UNION ALL FROM new_lost;
            CREATE VIEW old_usage AS FROM new_usage WHERE false {self._saved(USAGE, earlier[-1:])};
            CREATE VIEW usage AS FROM old_usage ANTI JOIN new_usage USING (unit, key) UNION ALL FROM new_usage;
            CREATE VIEW all_cells AS FROM cells {self._saved(CELLS, earlier)};
            INSERT INTO keys FROM keys {self._saved(KEYS, earlier[-1:])}
            """
        )

    def add_batch(self, secret: str) -> tuple[int, int]:
        """Count the table's rows, within the limits. Returns how many were past them and how many there were.

        Those two figures are exact, and for the steward only.
        """
        sums = "".join(f", sum({name}) AS {name}" for name in self._sums)
        self._sql(f"CREATE TABLE batch AS {self._rows()}")
        self._number("batch")
        self._sql(f"CREATE VIEW numbered AS SELECT a.*, key FROM batch a JOIN keys b ON {self._same}")
        if self._data.spec.row_unit:
            self._sql("CREATE VIEW kept AS SELECT *, 1 AS units, 1 AS n FROM numbered")
        else:
            self._sql(
                f"CREATE TABLE pairs AS SELECT owner, key, count(*) AS n {sums} FROM numbered GROUP BY ALL"
            )
            self._limit(secret)
        self._sql(
            f"""
            INSERT INTO cells SELECT key, {len(self._earlier)}, sum(units), sum(n) {sums} FROM kept GROUP BY key;
            UPDATE keys SET units = keys.units + cells.units FROM cells WHERE keys.key = cells.key
            """
        )
        counted = self._sql("SELECT (SELECT count(*) FROM batch), (SELECT sum(n) FROM cells)")
        rows, kept = counted.fetchall()[0]
        if self._tally.bands:
            self._count_dropped()
        return rows - (kept or 0), rows

    def audiences(self, floor: int, shown: Table) -> Increments[Table]:
        """The units that each step brought to each key, for the keys not yet `shown` that have at least `floor`."""
        with self._public(shown) as public:
            self._cover(f"(FROM keys WHERE units >= {floor}) a ANTI JOIN {public} b ON {self._same}")
        return self._increments({"units": Limits(self._tally.limits.keys, 1, 1)})[0]

    def totals(self, shown: Table) -> tuple[Table, list[Increments[Table]]]:
        """These public keys in order, with their rows and then each of their sums in grid points."""
        with self._public(shown) as public:
            self._number(public)
            self._cover(f"keys a SEMI JOIN {public} b ON {self._same}")
        limits, columns = self._tally.limits, zip(self._sums, self._tally.sums.values(), strict=True)
        sums = {name: limits.times(grid(column)[1]) for name, column in columns}
        return self._keys_at(np.arange(len(shown))), self._increments({"n": limits} | sums)

    def dropped(self) -> list[Increments[Table]]:
        """For each band, the rows that each step dropped within it, as the amounts of a single key."""
        bands, only = [], Table.single("key", [True], "boolean")
        for band, limits in enumerate(self._tally.band_limits, 1):
            steps, rows = self._columns(f"SELECT step, n FROM all_cells WHERE key = {-band}")
            bands.append(
                Increments(np.zeros(1, np.int64), np.zeros_like(steps), steps, rows, only.take, limits)
            )
        return bands

    def save(self, folder: Path) -> None:
        for file in (KEYS, USAGE, CELLS, *([LOST] if self._tally.bands else [])):
            self._sql(f"COPY {Path(file).stem} TO {literal(folder / file)} (FORMAT parquet)")

    def _public(self, keys: Table) -> AbstractContextManager[str]:
        return keys.renamed(list(self._keys)).as_sql(raw.connection(self._data))

    def _saved(self, file: str, folders: Sequence[Path]) -> str:
        """SQL that appends the rows of these files. They are linked into the one folder that the engine can read."""
        links = [raw.scratch(self._data) / f"{i}-{file}" for i in range(len(folders))]
        for folder, link in zip(folders, links, strict=True):
            try:
                link.hardlink_to(folder / file)
            except OSError:
                shutil.copyfile(folder / file, link)
        return f"UNION ALL FROM {parquet_rows(*links)}" if links else ""

    def _rows(self) -> str:
        """The batch's rows, with their keys and values. A missing value adds 0 to a sum."""
        tally = self._tally
        table = self._data.spec.tables[tally.table]
        keys = [column_sql(table, title) for title in tally.keys] or ["true"]
        selected, tests = ["owner"], ["true"]
        for value, (name, column) in zip(keys, self._keys.items(), strict=True):
            if column.values:
                with declared_values(column).as_sql(raw.connection(self._data)) as values:
                    self._sql(f"CREATE TABLE declared_{name} AS FROM {values}")
                declared = f"{value} IN (FROM declared_{name})"
                if not tally.keeps_others:
                    tests.append(declared)
                selected.append(f"CASE WHEN {declared} THEN {value} END AS {name}")
            else:
                selected.append(f"{value} AS {name}")
        for name, (title, column) in zip(self._sums, tally.sums.items(), strict=True):
            worth, most = grid(column)
            value = clamped(f"{column_sql(table, title)}::DOUBLE", *ends(column))
            points = f"coalesce(round({value} / {literal(worth)}::DOUBLE)::BIGINT, 0)"
            selected.append(f"greatest({-most}, least({most}, {points})) AS {name}")
        return f"SELECT {', '.join(selected)} FROM {table_sql(tally.table)} WHERE {' AND '.join(tests)}"

    def _number(self, rows: str) -> None:
        self._sql(
            f"""
            INSERT INTO keys SELECT (SELECT count(*) FROM keys) + row_number() OVER (), *, 0
            FROM (SELECT DISTINCT {self._names} FROM {rows}) a ANTI JOIN keys b ON {self._same}
            """
        )

    def _limit(self, secret: str) -> None:
        """Make `kept`: for each unit and key, the rows that count, and that share of their sums.

        A unit with more new keys than it has room for keeps those with most rows, and then goes by a hash of its id
        and the key. A share of a sum is cut towards zero, so it is no larger than so many rows could be.
        """
        limits = self._tally.limits
        order = f"least(n, {limits.at_once}) DESC, hash(mixer, {self._names}), {self._names}"
        shares = "".join(f", {name} * counted // n AS {name}" for name in self._sums)
        self._sql(
            f"""
            CREATE TABLE units AS
            SELECT owner, wanted, offered, sha256({literal(secret)} || id)[:32]::UUID AS unit, hash(id) AS mixer
            FROM (
                SELECT owner, wanted, offered, coalesce(plain, owner::VARCHAR) AS id  -- integer ids are not numbered
                FROM (SELECT owner, count(*) AS wanted, sum(n)::BIGINT AS offered FROM pairs GROUP BY owner)
                LEFT JOIN owners ON number = owner
            );
            CREATE TABLE spent AS SELECT owner, key, used FROM old_usage JOIN units USING (unit);
            CREATE TABLE crowded AS
            SELECT owner, mixer, {limits.keys} - coalesce(held, 0) AS room
            FROM units LEFT JOIN (SELECT owner, count(*) AS held FROM spent GROUP BY owner) USING (owner)
            WHERE wanted > room;
            CREATE TABLE kept AS
            WITH wishes AS (FROM pairs JOIN crowded USING (owner) ANTI JOIN spent USING (owner, key)),
            refused AS (
                SELECT owner, key FROM wishes WHERE room <= 0
                UNION ALL
                SELECT owner, key FROM wishes JOIN keys USING (key) WHERE room > 0
                QUALIFY row_number() OVER (PARTITION BY owner ORDER BY {order}) > room
            ),
            allowed AS (
                SELECT *, least(n, {limits.at_once}, {limits.in_all} - coalesce(used, 0)) AS counted
                FROM pairs ANTI JOIN refused USING (owner, key) LEFT JOIN spent USING (owner, key)
            )
            SELECT unit, key, (used ISNULL)::BIGINT AS units, counted AS n, coalesce(used, 0) AS used {shares}
            FROM allowed JOIN units USING (owner) WHERE counted > 0;
            INSERT INTO new_usage SELECT unit, key, used + n FROM kept
            """
        )

    def _count_dropped(self) -> None:
        """Add the rows that this batch lost to each unit's number, and what that adds to each band to the cells."""
        ends = self._tally.bands
        self._sql(
            f"""
            CREATE TABLE losses AS
            SELECT unit, coalesce(old_lost.n, 0) AS earlier, earlier + offered - coalesce(counted, 0) AS later
            FROM units LEFT JOIN (SELECT unit, sum(n)::BIGINT AS counted FROM kept GROUP BY unit) USING (unit)
            LEFT JOIN old_lost USING (unit)
            WHERE offered > coalesce(counted, 0);
            INSERT INTO new_lost SELECT unit, least(later, {ends[-1]}) FROM losses
            """
        )
        for band, (start, end) in enumerate(pairwise([0, *ends]), 1):
            added = f"coalesce(sum(greatest(least(later, {end}) - greatest(earlier, {start}), 0)), 0)"
            self._sql(
                f"INSERT INTO cells (key, step, n) SELECT {-band}, {len(self._earlier)}, {added} FROM losses"
            )

    def _cover(self, keys: str) -> None:
        """Choose the keys that the next increments are about, and put them in key order."""
        self._sql(
            f"""
            CREATE OR REPLACE TABLE covered AS
            SELECT row_number() OVER (ORDER BY {self._names}) - 1 AS place, key, {self._names} FROM {keys}
            """
        )

    def _increments(self, limits: Mapping[str, Limits]) -> list[Increments[Table]]:
        """Of these columns of the cells."""
        (keys,) = self._columns("SELECT key FROM covered ORDER BY place")
        places, steps, *amounts = self._columns(
            f"SELECT place, step, {', '.join(limits)} FROM all_cells JOIN covered USING (key)"
        )
        return [
            Increments(keys, places, steps, column, self._keys_at, limit)
            for column, limit in zip(amounts, limits.values(), strict=True)
        ]

    def _keys_at(self, places: NDArray[np.intp]) -> Table:
        connection = raw.connection(self._data)
        with Table.single("place", places, "integer").as_sql(connection) as wanted:
            sql = f"SELECT {self._names} FROM covered SEMI JOIN {wanted} USING (place) ORDER BY place"
            return Table.from_sql(connection, sql)

    def _columns(self, sql: str) -> list[Numbers]:
        return [np.asarray(column, np.int64) for column in self._sql(sql).fetchnumpy().values()]
