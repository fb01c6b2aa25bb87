"""A DuckDB database.

DuckDB cannot add a foreign key to a table later, and checks each one against the rows of earlier statements. So tables
and rows go in after those that they refer to, and a key that closes a circle is left undeclared.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np

from dither._internal.files.database import SQL_TYPES, connect, literal, quote
from dither._internal.files.table import Table
from dither._internal.files.write.constraints import MARK, ForeignKey, Keyed

_MOST_LAYERS = 1000
# The oldest format, which every release since 1.0 can open. A draft needs no log, as it is thrown away if it fails.
_OPTIONS = "TYPE duckdb, STORAGE_VERSION 'v1.0.0', RECOVERY_MODE no_wal_writes"


def write(tables: Mapping[str, Keyed], draft: Path) -> None:
    with connect(readable=_with_logs(draft), threads=1) as connection:
        try:
            connection.execute(f"ATTACH {literal(draft)} AS draft ({_OPTIONS}); USE draft")
            for name, table in _referred_first(tables).items():
                layers = _layers(table.rows, [each for each in table.references if each.table == name])
                others = tuple(each for each in table.references if each.table != name)
                connection.execute(
                    (table if layers else replace(table, references=others)).create(name, SQL_TYPES)
                )
                connection.execute(f"COMMENT ON TABLE {quote(name)} IS {literal(MARK)}")
                for layer in layers or [table.rows]:
                    with layer.as_sql(connection) as rows:
                        connection.execute(f"INSERT INTO {quote(name)} FROM {rows}")
            connection.execute("CHECKPOINT draft; USE memory; DETACH draft")
        except duckdb.OutOfMemoryException:
            raise MemoryError from None
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
            raise OSError(0, str(error).rpartition(": ")[2]) from None


def is_ours(path: Path) -> bool:
    """Whether Dither wrote every table and view of this database."""
    sql = """
        SELECT comment FROM duckdb_tables() WHERE database_name = 'found'
        UNION SELECT comment FROM duckdb_views() WHERE database_name = 'found' AND NOT internal
    """
    with connect(readable=_with_logs(path), threads=1) as connection:
        try:
            connection.execute(f"ATTACH {literal(path)} AS found (TYPE duckdb, READ_ONLY)")
            return connection.execute(sql).fetchall() == [(MARK,)]
        except duckdb.Error:
            return False


def _with_logs(path: Path) -> list[Path]:
    """DuckDB looks for these beside any database that it opens."""
    return [path.with_name(path.name + ending) for ending in ("", ".wal", ".wal.checkpoint", ".wal.recovery")]


def _referred_first(tables: Mapping[str, Keyed]) -> dict[str, Keyed]:
    """In a circle, the table that was given first goes first, and so a child keeps its key to its parent."""
    waiting, ordered = dict(tables), dict[str, Keyed]()
    while waiting:
        needs = {
            name: {each.table for each in waiting[name].references} - {name, *ordered} for name in waiting
        }
        ready = (name for name in waiting if not needs[name])
        name = next(ready, None) or next(name for name in waiting if _is_in_circle(name, needs))
        table = waiting.pop(name)
        kept = tuple(each for each in table.references if each.table not in needs[name])
        ordered[name] = replace(table, references=kept)
    return ordered


def _is_in_circle(name: str, needs: Mapping[str, set[str]]) -> bool:
    reached = set(needs[name])
    for _ in needs:
        reached = reached.union(*(needs[other] for other in reached))
    return name in reached


def _layers(rows: Table, references: list[ForeignKey]) -> list[Table] | None:
    """The rows in batches, each of which refers only to earlier ones. None if they cannot be put so."""
    if not references or not len(rows):
        return [rows]
    targets = []
    for each in references:
        places = {key: place for place, key in enumerate(rows.select(each.key).rows()) if None not in key}
        targets.append(np.array([places.get(key, -1) for key in rows.select(each.columns).rows()]))
    placed, layers = np.append(np.zeros(len(rows), np.bool_), True), list[Table]()  # the last is for no row
    while not placed.all():
        ready = np.flatnonzero(~placed[:-1] & np.logical_and.reduce([placed[each] for each in targets]))
        if not ready.size or len(layers) == _MOST_LAYERS:
            return None
        placed[ready] = True
        layers.append(rows.take(ready))
    return layers
