"""The distinct cells of a new table's columns, and how many units have those that pass a test.

A query takes milliseconds however little it reads, and a table can have thousands of columns. Columns that look alike
are put the same questions, so each question is answered for a whole batch of them, and remembered.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dither._internal.files.database import Connection
from dither._internal.files.read import cells
from dither._internal.files.read.layout import form
from dither._internal.spec import ColumnSpec

SAMPLE = 500  # distinct values on which every type is tried

_ENOUGH = 1000  # distinct cells that are looked at before the rows are
_BATCH_CELLS, _BATCH_COLUMNS = 500_000, 250


def batches(connection: Connection, rows: str, titles: Sequence[str]) -> Iterator[Sequence[str]]:
    """As many columns of the relation `rows` at a time as fit in little memory."""
    if titles:
        ((count,),) = connection.execute(f"SELECT count(*) FROM {rows}").fetchall()
        size = max(1, min(_BATCH_COLUMNS, _BATCH_CELLS // max(count, 1)))
        yield from (titles[start : start + size] for start in range(0, len(titles), size))


def stacked(texts: Sequence[str]) -> str:
    """A select list that gives each of these cells a row of its own: its `place` among them, and the `cell`."""
    if len(texts) == 1:
        return f"0 AS place, {texts[0]} AS cell"
    return f"unnest(range({len(texts)})) AS place, unnest([{', '.join(texts)}]) AS cell"


def fits(kind: ColumnSpec) -> str:
    return f"({cells.parsed('cell', kind)} NOTNULL)"


@dataclass
class _Batch:
    """The table `seen`: for the column at each `place`, each distinct `cell`, its rows `n` and its `weight`.

    A unit has a weight of 1 in all, so that one with many rows does not decide what is usual.
    """

    connection: Connection
    size: int
    _answers: dict[str, dict[int, Sequence[Any]]] = field(default_factory=dict)

    @classmethod
    def of(cls, connection: Connection, texts: Sequence[str], missing: Sequence[str]) -> "_Batch":
        gap = f"CASE WHEN cell[-1] BETWEEN '0' AND '9' THEN false ELSE {cells.looks_missing('cell', missing)} END"
        connection.execute(
            f"""
            CREATE OR REPLACE VIEW holders AS SELECT {stacked(texts)}, unit, weight FROM weighed;
            CREATE OR REPLACE TABLE seen AS SELECT *, {gap} AS gap FROM (
                SELECT place, cell, count(*) AS n, sum(weight) AS weight FROM holders WHERE cell NOTNULL GROUP BY ALL
            )
            """
        )
        return cls(connection, len(texts))

    @cached_property
    def sample(self) -> str:
        """A table like `seen`. The more units have a cell, the likelier it is to be there."""
        rank = "row_number() OVER (PARTITION BY place ORDER BY gap DESC, hash(cell) / weight)"
        self.connection.execute(f"CREATE OR REPLACE TABLE sampled AS FROM seen QUALIFY {rank} <= {SAMPLE}")
        return "sampled"

    def answers(self, figures: str, rows: str) -> Mapping[int, Sequence[Any]]:
        """These aggregates for each place that has any such rows."""
        sql = f"SELECT place, {figures} FROM {rows} GROUP BY place"
        if sql not in self._answers:
            self._answers[sql] = {row[0]: row[1:] for row in self.connection.execute(sql).fetchall()}
        return self._answers[sql]


@dataclass(frozen=True)
class Cells:
    """One column's. A test is SQL over `cell`, and a gap is a cell that looks like a mark for no value."""

    _batch: _Batch
    _place: int
    _needed: int  # units that must agree on anything

    def _ask(self, figures: str, rows: str, otherwise: Sequence[Any]) -> Sequence[Any]:
        return self._batch.answers(figures, rows).get(self._place, otherwise)

    def _passing(self, test: str, gaps: bool = False) -> Sequence[Any]:
        """The rows and the weight of the cells that pass. A column that is alone may be large, so few will do."""
        limit = f"LIMIT {_ENOUGH}" if self._batch.size == 1 else ""
        return self._ask("sum(n), sum(weight)", f"({_where(test, gaps)} {limit})", (0, 0))

    def any(self, test: str) -> bool:
        return bool(self._passing(test)[0])

    def many(self, test: str, gaps: bool = False) -> bool:
        """Whether enough units have a filled cell that passes the test."""
        rows, weight = self._passing(test, gaps)
        if rows < self._needed:
            return False
        if weight >= self._needed:  # weights can only undercount the units, and need no pass over the rows
            return True
        holders = f"holders SEMI JOIN ({_where(test, gaps)}) USING (place, cell)"
        return bool(self._ask("count(DISTINCT unit)", holders, (0,))[0] >= self._needed)

    @cached_property
    def sample(self) -> list[tuple[str, float, bool]]:
        """Some cells, each with its weight and whether it is a gap."""
        found = self._ask("list(left(cell, 100)), list(weight), list(gap)", self._batch.sample, ((), (), ()))
        return list(zip(*found, strict=True))

    @cached_property
    def filled(self) -> dict[str, float]:
        """The weight of each cell of the sample that is no gap."""
        return {cell: weight for cell, weight, gap in self.sample if not gap}

    def fit(self, kinds: Collection[ColumnSpec], sampled: bool = False) -> dict[ColumnSpec, float]:
        """The share of filled cells that each type can read."""
        if not kinds:
            return {}
        shares = ", ".join(f"sum(weight) FILTER ({fits(kind)}) / sum(weight)" for kind in kinds)
        rows = f"{self._batch.sample if sampled else 'seen'} WHERE NOT gap"
        found = self._ask(shares, rows, [0] * len(kinds))
        return {kind: round(share or 0.0, 12) for kind, share in zip(kinds, found, strict=True)}

    def misfits(self, kind: ColumnSpec) -> tuple[int, int]:
        """How many rows this type reads as missing, and how many are filled."""
        odd, total = self._ask(
            f"sum(n) FILTER (NOT {fits(kind)}), sum(n)", f"seen WHERE NOT gap OR {fits(kind)}", (0, 0)
        )
        return odd or 0, total


def _where(test: str, gaps: bool) -> str:
    return f"FROM seen WHERE {'true' if gaps else 'NOT gap'} AND ({test})"


def distinct_cells(
    connection: Connection, texts: Mapping[str, str], needed: int, id_column: str | None
) -> Iterator[tuple[str, Cells]]:
    """Each column of the relation `weighed`, from the SQL of its text. Finish with one before taking the next."""
    if not texts:
        return
    examples = ", ".join(f"max({text})" for text in texts.values())
    first = connection.execute(f"SELECT {examples} FROM (FROM gathered LIMIT {SAMPLE})").fetchall()[0]
    alike = defaultdict(list)
    for title, example in zip(texts, first, strict=True):
        alike[title == id_column, form((example or "")[:20].lower())[:3]].append(title)
    for (is_id, _), titles in alike.items():
        for some in batches(connection, "gathered", titles):
            missing = cells.MISSING if is_id else cells.MISSING_NUMBER
            batch = _Batch.of(connection, [texts[title] for title in some], missing)
            yield from ((title, Cells(batch, place, needed)) for place, title in enumerate(some))
