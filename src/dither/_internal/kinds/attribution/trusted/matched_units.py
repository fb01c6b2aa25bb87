"""Counting the units whose id is on a list.

Privacy. What is counted is owners, and whether an owner counts follows from its own rows and the list. So one unit
moves the count by at most 1, however often or in however many spellings the list or the table names it.
"""

from collections.abc import Sequence

import numpy as np

from dither._internal.core.mechanisms import Bounded
from dither._internal.core.ownership import PrivateData, raw
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.files import Table, connect
from dither._internal.files.read import cells, identity


def _identities(rows: str, kept: str = "") -> str:
    """`rows` with their column `id` read as a table's ids are. Each step is a SELECT, so that none is repeated."""
    tidy = f"SELECT {kept}{cells.canonical_id('CAST(id AS VARCHAR)')} AS tidy FROM {rows}"
    return f"(SELECT {kept}{identity('tidy')} AS id FROM ({tidy}))"


def distinct_ids(written: Sequence[str]) -> Table:
    """One spelling of each id, in sorted order. Blanks are left out."""
    with (
        connect() as connection,
        Table.single("id", written, "text").as_sql(connection) as rows,
    ):
        return Table.from_sql(
            connection, f"SELECT DISTINCT id FROM {_identities(rows)} WHERE id NOTNULL ORDER BY id"
        )


def matched_units(data: PrivateData, table: str, column: str, ids: Table) -> Bounded:
    """The number of units that have a row whose `column` is among these `distinct_ids`."""
    field = column_sql(data.spec.tables[table], column)
    ours = _identities(f"(SELECT DISTINCT owner, {field} AS id FROM {table_sql(table)})", "owner, ")
    with ids.as_sql(raw.connection(data)) as listed:
        sql = f"SELECT count(DISTINCT owner) FROM {ours} SEMI JOIN {listed} USING (id)"
        return Bounded(np.array(raw.connection(data).execute(sql).fetchall()[0], np.int64), 1, 1)
