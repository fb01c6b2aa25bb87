"""Intervals for a query over released tables, by running it on other tables. Nothing here sees private data."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices
from dither._internal.core.release import Accuracy
from dither._internal.core.sql.context import EXTREME, Facts
from dither._internal.files import Connection, Table
from dither._internal.kinds.query import scenarios
from dither._internal.kinds.query.estimates import MISS
from dither._internal.kinds.query.label_notes import describe
from dither._internal.kinds.query.released import as_floats
from dither._internal.kinds.query.statement import Composed
from dither._internal.kinds.query.subtotals import OTHER, Subtotals
from dither._internal.spec import NUMERIC, TEMPORAL

# Primes. The fewer are for large tables, and for a query whose figures have intervals of their own.
_DRAWS, _FEW_DRAWS, _LARGE = 199, 41, 30_000
_SKEWED = (
    0.5  # deviations between the draws' median and the figure, past which the draws alone are not trusted
)
_OPEN = 1e3  # times a figure's size, past which an end comes from an open one
_UNSHOWN = "Groups that were held back could change it, so its interval allows for those."


class Simulation:
    """Runs the query on other tables, and finds the rows that are shown in each result by their exact columns."""

    def __init__(
        self, connection: Connection, query: Composed, parts: Sequence[Facts], measured: Subtotals
    ) -> None:
        self._connection, self._query, self._parts, self._tables = connection, query, parts, measured.tables
        self._exact = [f"out{i}" for i, part in enumerate(parts) if not part.figures]
        self.estimated = [
            i for i, part in enumerate(parts) if part.figures and part.type in NUMERIC + TEMPORAL
        ]
        self.shown = self._run({name: table.table() for name, table in self._tables.items()}, query.sql)
        self._places = {key: place for place, key in enumerate(self._identities(self.shown))}
        self._others: set[Any] = set()  # rows that are not shown, and that noise could have brought in
        self._derived = [i for i in self.estimated if not parts[i].plain]
        is_chosen = any(figure.table in self._tables for figure in query.deciding)
        size = sum(map(len, self._tables.values())) + sum(map(len, query.public.values())) + len(self.shown)
        count = _DRAWS if self._derived and size < _LARGE else _FEW_DRAWS
        if not (self._derived or (is_chosen and self.estimated)) or not len(self.shown):
            count = 0
        self._draws, present = self._values(scenarios.draws(measured, count) if count else [])
        self._doubtful = ~present.all(axis=0)
        # Those that are kept tend to be those whose noise was lucky (Benjamini and Yekutieli, 2005).
        kept = np.count_nonzero(self._doubtful)
        self._miss = MISS * kept / (kept + len(self._others)) if kept else MISS
        self._is_chosen = is_chosen
        is_needed = bool(self._derived and count)
        self._extremes = self._values(scenarios.extremes(self._tables) if is_needed and is_chosen else [])[0]
        self._unshown = self._values(scenarios.with_unshown(self._tables) if is_needed else [])[0]
        self._other_groups = self._values(self._with_other_groups() if is_needed else [])[0]
        self._moved_by_unshown: set[int] = set()

    def _with_other_groups(self) -> Iterator[scenarios.Tables]:
        if fewer := scenarios.without_empty(self._tables):
            yield fewer
        tables = {name: table.table() for name, table in self._tables.items()}
        for name, sql in self._query.sought:
            if self._tables[name].found:
                yield scenarios.with_sought(self._tables, name, self._run(tables, sql))
        for name, table in self._tables.items():
            if table.doubt and (keys := scenarios.combinations(table, self._query.texts)):
                yield scenarios.with_sought(self._tables, name, keys)

    def _run(self, tables: scenarios.Tables, sql: str) -> Table:
        with ExitStack() as stack:
            named = [
                f"{name} AS {stack.enter_context(table.as_sql(self._connection))}"
                for name, table in tables.items()
            ]
            prefix = f"WITH {', '.join(named)} " if named else ""
            return Table.from_sql(self._connection, f"{prefix}FROM ({sql})")

    def _identities(self, result: Table) -> list[Any]:
        """Rows with the same exact columns are told apart by their order."""
        seen, identities = Counter[Any](), []
        for key in result.select(self._exact).rows() if self._exact else [()] * len(result):
            identities.append((key, seen[key]))
            seen[key] += 1
        return identities

    def _values(self, cases: Iterable[scenarios.Tables]) -> tuple[Floats, NDArray[np.bool_]]:
        """By case, derived column and row shown; and whether each such row was there."""
        wanted = ", ".join(["true AS found", *self._exact, *(f"out{i}" for i in self._derived)])
        values, present = [], []
        for tables in cases:
            try:
                result = self._run(tables, f"SELECT {wanted} FROM ({self._query.sql})")
            except duckdb.Error:  # at a far end, so that this case says nothing
                result = self.shown.take(slice(0))
            identities = self._identities(result)
            places: Indices = np.array([self._places.get(key, -1) for key in identities], np.intp)
            self._others.update(key for key in identities if key not in self._places)
            values.append(np.full((len(self._derived), len(self.shown)), np.nan))
            for row, i in zip(values[-1], self._derived, strict=True):
                row[places[places >= 0]] = as_floats(result, f"out{i}")[places >= 0]
            present.append(np.isin(np.arange(len(self.shown)), places))
        shape = len(values), len(self._derived), len(self.shown)
        return np.array(values, float).reshape(shape), np.array(present, bool).reshape(shape[::2])

    def ends(self, i: int) -> list[Floats]:
        value = as_floats(self.shown, f"out{i}")
        if self._parts[i].plain:
            ends = self._own_ends(i, value, MISS)
            return list(np.where(self._doubtful, self._own_ends(i, value, self._miss), ends))
        column = self._derived.index(i)
        if not len(self._draws):
            return [value, value]
        below, above = self._simulated_reach(value, column, EXTREME in self._parts[i].figures)
        for case in self._other_groups[:, column] - value:
            below, above = below + np.fmax(-case, 0), above + np.fmax(case, 0)
        if len(self._unshown):
            fewer, more = np.nan_to_num(self._unshown[:, column] - value)
            down, up = np.maximum(np.maximum(-fewer, -more), 0), np.maximum(np.maximum(fewer, more), 0)
            matters = down + up > np.minimum(below, above) / 5 + 1e-9 * np.abs(value)
            is_unknown = matters & (np.abs(fewer - more) > (down + up) / 4)
            below, above = (
                np.where(is_unknown & (move > 0), np.inf, own + move)
                for own, move in ((below, down), (above, up))
            )
            if matters.any():
                self._moved_by_unshown.add(i)
        size = np.abs(value) + np.minimum(np.minimum(below, above), np.abs(value) + 1)
        below, above = (np.where(reach > _OPEN * size, np.inf, reach) for reach in (below, above))
        return [np.clip(end, *self._parts[i].span) for end in (value - below, value + above)]

    def _simulated_reach(self, value: Floats, column: int, is_extreme: bool) -> tuple[Floats, Floats]:
        draws, extremes = self._draws[:, column], self._extremes[:, column]
        # What is missing is sorted last.
        errors: Floats = np.sort(np.vstack([draws - value, np.zeros_like(value)]), axis=0)
        known = np.isfinite(errors).sum(axis=0)

        def quantile(share: float) -> Floats:
            places: Indices = np.rint(share * (known - 1)).astype(np.intp)
            return errors[places, np.arange(value.size)]

        below, above = np.maximum(-quantile(MISS / 2), 0), np.maximum(quantile(1 - MISS / 2), 0)
        deviation = (quantile(0.84) - quantile(0.16)) / 2
        is_skewed = np.abs(quantile(0.5)) > _SKEWED * deviation + 1e-9 * np.abs(value)
        for case in np.where(is_skewed | is_extreme, extremes - value, 0):
            below, above = np.fmax(below, -case), np.fmax(above, case)
        # The draws in which a row is kept are its lucky ones, so it may be as far off the other way.
        luck = NormalDist().inv_cdf(self._miss / 2) / NormalDist().inv_cdf(MISS / 2)
        below, above = (
            np.where(self._doubtful, luck * np.maximum(below, above), reach) for reach in (below, above)
        )
        # A figure that is often missing has been divided by what may be zero, and may be any size.
        is_lost = ~self._doubtful & (known < (1 - MISS / 2) * len(errors))
        is_positive = value + errors[0] >= 0
        below = np.where(is_lost, np.where(is_positive, -errors[0], np.inf), below)
        return below, np.where(is_lost, np.inf, above)

    def _own_ends(self, i: int, value: Floats, miss: float) -> Floats:
        """A figure that is shown unchanged is found by its value. If several have it, the interval holds all theirs."""
        values, lows, highs = [np.zeros(0)], [np.zeros(0)], [np.zeros(0)]
        for figure in self._parts[i].figures:
            table = self._tables[figure.table]
            low, high = table.estimates[figure.column].interval(miss)
            values.append(as_floats(table.table(), figure.column))
            lows.append(low)
            highs.append(high)
        found, group = np.unique(np.concatenate(values), return_inverse=True)
        ends = np.array([np.full(found.size + 1, np.inf), np.full(found.size + 1, -np.inf)])
        np.fmin.at(ends[0], group, np.concatenate(lows))
        np.fmax.at(ends[1], group, np.concatenate(highs))
        result: Floats = np.where(np.isnan(value), np.nan, ends[:, np.searchsorted(found, value)])
        return result

    def describe(self, name: str, own: Sequence[int], pieces: Sequence[Table]) -> Accuracy:
        if self._parts[own[0]].type in TEMPORAL:
            return Accuracy(column=name, margin=None, description="Its interval is beside it (95%).")
        value, low, high = (np.concatenate([as_floats(p, p.names[k]) for p in pieces]) for k in range(3))
        figures = sorted({figure for i in own for figure in self._parts[i].figures if figure.column})
        used = [self._tables[figure.table].estimates[figure.column] for figure in figures]
        if not self._parts[
            own[0]
        ].plain:  # what large units hold of a total says nothing of a rank or a ratio
            used = [replace(estimate, unseen=None) for estimate in used]
        is_plain = len(figures) == 1 and self._parts[own[0]].plain
        outside = self._tables[figures[0].table].held_back.get(figures[0].column) if is_plain else None
        given = (
            ~np.isnan(value) | np.isnan(value).all()
        )  # a figure that plain SQL leaves empty says nothing of accuracy
        accuracy = describe(name, (value - low)[given], (high - value)[given], used, outside)
        if self._moved_by_unshown.intersection(own):
            return accuracy.model_copy(update={"description": f"{accuracy.description} {_UNSHOWN}"})
        return accuracy

    def notes(self) -> list[str]:
        notes = []
        if self._doubtful.any():
            notes.append(f"Noise may have chosen {self._doubtful.sum():,} of the {len(self.shown):,} rows.")
        elif self._is_chosen and not len(self._draws):
            notes.append("Noisy figures decide which rows are shown, so the true answer may have others.")
        if any(
            kind == "text" and (self.shown[name].data == OTHER).any()
            for name, kind in zip(self.shown.names, self.shown.types, strict=True)
        ):
            notes.append(f"{OTHER} stands for the groups that were too small to show.")
        return notes
