"""How many units stand behind something that a new table's schema would say.

Privacy. A schema is public and gets no noise. So a name, type, format or shape is taken from the cells only where many
units have it, and one unit's cells change nothing unless nearly that many others already agree with them.
"""

from dataclasses import dataclass
from typing import Literal

from dither._internal.files.database import Connection
from dither._internal.files.read.cells import canonical_id
from dither._internal.files.read.identifiers import identity
from dither._internal.files.table import Table

MANY = 20


def units_needed(units: int) -> int:
    """A table too small to release anything from must still be readable, so there a fifth of the units will do."""
    return max(1, min(MANY, units // 5))


@dataclass(frozen=True)
class Owners:
    """Whose the rows of a private table are."""

    kind: Literal["row", "id", "key", "edge"]  # each row, the unit's id, a foreign key, or a graph's edges
    by_key: Table | None = None  # for a foreign key, if known: the `identity` of each key, and its owner
    public_labels: bool = False  # the steward's word that the files' labels tell nothing of anyone

    def numbered(self, connection: Connection, rows: str, id_cell: str | None) -> str:
        """`rows` with a column `unit`. Rows that have no unit count as one."""
        if id_cell is None:
            return f"(SELECT *, row_number() OVER () AS unit FROM {rows})"
        tidy = f"SELECT written, {canonical_id('written')} AS tidy FROM ids"
        connection.execute(
            f"""
            CREATE OR REPLACE TABLE ids AS SELECT DISTINCT CAST({id_cell} AS VARCHAR) AS written FROM {rows};
            CREATE OR REPLACE TABLE ids AS SELECT written, {identity("tidy")} AS key FROM ({tidy})
            """
        )
        owner = "hash(key)"
        if self.by_key is not None:
            with self.by_key.renamed(["key", "owner"]).as_sql(connection) as parents:
                connection.execute(
                    f"""
                    CREATE OR REPLACE TABLE ids AS
                    SELECT written, min(owner) AS owner FROM ids LEFT JOIN {parents} USING (key) GROUP BY written
                    """
                )
            owner = "hash(owner)"
        same = f"CAST({id_cell} AS VARCHAR) IS NOT DISTINCT FROM ids.written"
        return f"(SELECT t.*, {owner} AS unit FROM {rows} t JOIN ids ON {same})"
