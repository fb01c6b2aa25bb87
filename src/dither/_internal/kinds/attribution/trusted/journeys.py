"""Each unit's touches joined to its own conversions, as further private tables.

Privacy. Every join and grouping here is on the owner, and `credit` works within one owner. So the rows that a unit
owns in the new tables are a function of its own rows in the two logs, which is all that `core.sql` asks of a
table. Groups are numbered by the rank of their key, which only ever orders a unit's own entries.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from dither._internal.arrays import run_starts, totals
from dither._internal.core.bounding import LARGEST, clamped
from dither._internal.core.bounding.blocks import Arrays, sorted_partitions
from dither._internal.core.ownership import Audience, PrivateData, raw
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.files import literal, on_days, same_keys
from dither._internal.kinds.attribution.trusted.credit import Model, Touches
from dither._internal.notes import Note
from dither._internal.spec import Days, ProjectSpec

SECOND = 1_000_000  # times and durations are in microseconds
DAY = 86_400 * SECOND
CREDIT = ("conversions", "value", "unattributed")
EXPOSURE = ("impressions", "clicks")
_VIEW, _CLICK, _CONVERSION = range(3)
_GROUPS = 2**31  # more than a table can have


@dataclass(frozen=True)
class Log:
    """A private table of events, and the column that says when each happened."""

    table: str
    time: str


@dataclass(frozen=True)
class Click:
    """Rows where `column` is `mark` are clicks. With no mark, it flags the impressions that were clicked."""

    column: str
    mark: str | None


@dataclass(frozen=True)
class Journeys:
    """Public rules for two tables, each of the `by` columns and then some amounts, which may be NULL.

    One has the amounts in `CREDIT`. The other has those in `EXPOSURE`, in one row for each unit and group.
    """

    touches: Log
    conversions: Log
    by: Sequence[str]
    model: Model
    lookback: int
    view_lookback: int | None  # None if only clicks earn credit
    half_life: int | None
    click: Click | None
    value: str | None
    days: Days | None  # of the conversions, impressions and clicks that are counted

    def derive(self, data: PrivateData, credit: str, exposure: str | None) -> None:
        """From now on, `data` has tables of these names too."""
        self._copy_logs(data)
        connection, spec = raw.connection(data), data.spec
        keys = [f"k{i}" for i in range(len(self.by))]
        ranked = ", ".join(["everyone", *keys])
        connection.execute(
            f"""
            CREATE TABLE journey_groups AS SELECT *, row_number() OVER (ORDER BY {ranked}) - 1 AS gid
            FROM (SELECT DISTINCT {ranked} FROM (SELECT *, true AS everyone FROM journey_log WHERE moment NOTNULL));
            CREATE VIEW journey_touches AS SELECT a.*, gid FROM journey_log a
            JOIN journey_groups b ON {same_keys(keys)} WHERE moment NOTNULL;
            CREATE VIEW journey_conversions AS FROM journey_sales WHERE moment NOTNULL AND {self._counted};
            CREATE TABLE journey_events AS
            SELECT owner, gid, kind, moment, 0::DOUBLE AS amount
            FROM journey_touches SEMI JOIN journey_conversions USING (owner)
            UNION ALL SELECT owner, 0, {_CONVERSION}, moment, amount FROM journey_conversions;
            CREATE TABLE journey_credit (owner BIGINT, gid BIGINT, {" DOUBLE, ".join(CREDIT)} DOUBLE)
            """
        )
        dated = any(_is_dated(spec, log) for log in (self.touches, self.conversions))
        for pile in sorted_partitions(
            connection, "journey_events", Path(mkdtemp(dir=raw.scratch(data))), _GROUPS
        ):
            for rows in self._credited(pile, dated, _is_dated(spec, self.conversions)):
                connection.register("journey_pile", rows)
                connection.execute("INSERT INTO journey_credit BY NAME FROM journey_pile")
                connection.unregister("journey_pile")
        if keys:
            # Far more units see a campaign than convert on it. So each unit also names the group of one touch, and
            # groups with few conversions are found cheaply. The draw is a hash of its own rows, with its id, or
            # everybody who got the same mailings would name the same one.
            drawn = f"(hash(who, moment, {', '.join(keys)}) >> 33)::BIGINT * {_GROUPS} + gid"
            connection.execute(
                f"""
                INSERT INTO journey_credit BY NAME
                FROM (SELECT owner, min({drawn}) % {_GROUPS} AS gid FROM journey_touches GROUP BY owner)
                ANTI JOIN journey_credit USING (owner, gid)
                """
            )
        tables: list[tuple[str, str, Sequence[str]]] = [(credit, "journey_credit", CREDIT)]
        if exposure:
            shown = f"kind = {_VIEW}" if self.click and self.click.mark is not None else "true"
            connection.execute(
                f"""
                CREATE TABLE journey_exposure AS
                SELECT owner, gid, nullif(count(*) FILTER ({shown}), 0) AS impressions,
                    count(*) FILTER (kind = {_CLICK}) AS clicks
                FROM journey_touches WHERE {self._counted} GROUP BY owner, gid
                """
            )
            tables.append((exposure, "journey_exposure", EXPOSURE))
        for name, source, amounts in tables:
            fields = ", ".join(f"{column} AS f{i}" for i, column in enumerate([*keys, *amounts]))
            joined = f"{source} JOIN journey_groups USING (gid)" if keys else source
            connection.execute(f"CREATE VIEW {table_sql(name)} AS SELECT owner, {fields} FROM {joined}")

    def audience(self, spec: ProjectSpec, columns: Sequence[str], threshold: float) -> Audience:
        keys = [_field(spec, self.touches, column) for column in columns]
        return Audience(f"FROM {table_sql(self.touches.table)}", keys, threshold)

    def check(self, data: PrivateData, *, credit_only: bool) -> list[Note]:
        """For the steward only: the usual reasons for a report of nothing but noise."""
        spec, (ours, theirs) = data.spec, (self.touches.table, self.conversions.table)
        sql = f"""
            SELECT (SELECT count(*) - count(moment) FROM journey_log),
                (SELECT count(*) - count(moment) FROM journey_sales),
                EXISTS (FROM journey_log SEMI JOIN journey_sales USING (owner)),
                EXISTS (FROM journey_log WHERE kind = {_CLICK})
        """
        self._copy_logs(data)
        *untimed, shared, clicked = raw.connection(data).execute(sql).fetchall()[0]
        notes = [
            Note(f"{log.table}: {count:,} rows have no {log.time} and are left out.")
            for log, count in zip((self.touches, self.conversions), untimed, strict=True)
            if count
        ]
        if not shared:
            text = f"No {spec.unit.title} is in both {ours} and {theirs}. Are the ids hashed in only one of them?"
            stops = f"{ours} and {theirs} cannot be matched" if credit_only else ""
            notes.append(Note(text, serious=True, stops=stops))
        if self.click and not clicked:
            notes.append(Note(f"No row of {ours} is a click. Check --click.", serious=True))
        return notes

    def _copy_logs(self, data: PrivateData) -> None:
        """Once, as each scan of a file has to read every id again."""
        raw.connection(data).execute(
            f"""
            CREATE TABLE IF NOT EXISTS journey_log AS {self._touch_rows(data.spec)};
            CREATE TABLE IF NOT EXISTS journey_sales AS {self._conversion_rows(data.spec)}
            """
        )

    def _touch_rows(self, spec: ProjectSpec) -> str:
        log, clicked = self.touches, "false"
        if self.click:
            field = _field(spec, log, self.click.column)
            clicked = f"CAST({field} AS BOOLEAN)"
            if self.click.mark is not None:
                clicked = f"lower(trim(CAST({field} AS VARCHAR))) = lower({literal(self.click.mark)})"
        keys = "".join(f", {_field(spec, log, column)} AS k{i}" for i, column in enumerate(self.by))
        kind = f"(CASE WHEN {clicked} THEN {_CLICK} ELSE {_VIEW} END)::TINYINT"
        who = _field(spec, log, spec.tables[log.table].id_column or log.time)
        return f"""
            SELECT owner, hash({who}) AS who, {_moment(spec, log)} AS moment, {kind} AS kind{keys}
            FROM {table_sql(log.table)}
        """

    def _conversion_rows(self, spec: ProjectSpec) -> str:
        log, amount = self.conversions, "NULL"
        if self.value:
            bounds = spec.tables[log.table].columns[self.value].bounds or (-LARGEST, LARGEST)
            amount = clamped(f"CAST({_field(spec, log, self.value)} AS DOUBLE)", *map(float, bounds))
        return f"""
            SELECT owner, {_moment(spec, log)} AS moment, coalesce({amount}, 0::DOUBLE) AS amount
            FROM {table_sql(log.table)}
        """

    @property
    def _counted(self) -> str:
        return on_days("make_timestamp(moment)", self.days) if self.days else "true"

    def _credited(self, pile: Arrays, dated: bool, until_midnight: bool) -> list[Arrays]:
        """Rows of credit by owner and group, for a pile that is sorted by those."""
        new_cell = run_starts(pile["owner"], pile["gid"])
        cell, unit = np.cumsum(new_cell) - 1, np.cumsum(run_starts(pile["owner"])) - 1
        kind, moment = pile["kind"], pile["moment"]
        order = np.lexsort((pile["amount"], moment, kind, unit))
        touched, converted = order[kind[order] != _CONVERSION], order[kind[order] == _CONVERSION]
        touches = Touches(2 * unit[touched] + kind[touched], moment[touched])

        when, lanes = moment[converted], 2 * unit[converted]
        since, until = when // DAY * DAY if dated else when, when + (DAY - 1) * until_midnight
        start, stop = touches.between(lanes + _CLICK, since - self.lookback, until)
        if self.view_lookback is not None:
            views = touches.between(lanes + _VIEW, since - self.view_lookback, until)
            start, stop = np.where(stop > start, (start, stop), views)
        found = stop > start
        amounts = [np.ones(int(found.sum())), pile["amount"][converted[found]]][: 1 + bool(self.value)]
        runs = touches.winners(start[found], stop[found], self.model)
        shares = touches.share(*runs, amounts, self.half_life or math.inf)

        sums = [totals(cell[touched], share, int(cell[-1]) + 1) for share in shares]
        credited = np.flatnonzero(sums[0])
        rows = {name: pile[name][new_cell][credited] for name in ("owner", "gid")}
        rows |= {name: each[credited] for name, each in zip(("conversions", "value"), sums, strict=False)}
        if self.by:
            return [rows]
        owners, missed = np.unique(pile["owner"][converted[~found]], return_counts=True)
        return [rows, {"owner": owners, "unattributed": missed}]


def _field(spec: ProjectSpec, log: Log, column: str) -> str:
    return column_sql(spec.tables[log.table], column)


def _moment(spec: ProjectSpec, log: Log) -> str:
    return f"epoch_us(CAST({_field(spec, log, log.time)} AS TIMESTAMP))"


def _is_dated(spec: ProjectSpec, log: Log) -> bool:
    return spec.tables[log.table].columns[log.time].type == "date"
