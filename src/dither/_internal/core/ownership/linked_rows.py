"""Loading a table so that its rows can be set beside their parents, their siblings and the rows of public tables.

Privacy. An address is the row's owner followed by one of its own cells, so equal addresses have one owner. A unit's
rows are ordered by their own values: by time, then by a hash of the whole row, and then by the row itself. So neither
another unit nor the order of the file breaks a tie. A public table is made unique before it is joined, so no row is
repeated. Where a unit is to have one row, its others are left out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dither._internal.core.bounding import Records
from dither._internal.core.bounding.linked import GROUP, PLACE
from dither._internal.core.ownership.measurable import measurable
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.files import Connection, Table, quote
from dither._internal.files.read import identity
from dither._internal.spec import ProjectSpec, TableSpec


def _address(table: TableSpec, column: str | None) -> str:
    cell = f"coalesce({identity(column_sql(table, column))}, '')" if column else "''"
    return f"concat(owner, ' ', {cell})"


@dataclass(frozen=True)
class LinkedRows:
    """Each mapping is from the name that a column of the result is to have."""

    table: str
    columns: Mapping[str, str]
    group: str | None  # the column that gives `GROUP`. With None, that is the unit alone
    single: bool  # whether each unit has one row
    order: str | None = None
    addresses: Mapping[str, str] = field(default_factory=dict)
    # Columns, and the public keys that they refer to. The result is the key's row, or one past the last if it has none.
    items: Mapping[str, tuple[Sequence[str], Table]] = field(default_factory=dict)

    def load(self, connection: Connection, spec: ProjectSpec) -> Records:
        table = spec.tables[self.table]
        expressions = {
            name: measurable(column_sql(table, title), table.columns[title])
            for name, title in self.columns.items()
        }
        expressions |= {name: _address(table, title) for name, title in self.addresses.items()}
        expressions |= {GROUP: _address(table, self.group), PLACE: "CAST(place AS DOUBLE)"}
        rows = self._placed(table)
        for i, (name, (titles, keys)) in enumerate(self.items.items()):
            public = ", ".join(f"{identity(quote(key))} AS k{j}" for j, key in enumerate(keys.names))
            with keys.as_sql(connection, position="public_row") as listed:
                connection.execute(
                    f"CREATE OR REPLACE TABLE items_{i} AS "
                    f"SELECT {public}, min(public_row) AS item FROM {listed} GROUP BY ALL"
                )
            cells = [column_sql(table, title) for title in titles]
            rows += f" LEFT JOIN items_{i} ON " + " AND ".join(
                f"items_{i}.k{j} = {identity(cell)}" for j, cell in enumerate(cells)
            )
            filled = " AND ".join(f"{cell} NOTNULL" for cell in cells)
            expressions[name] = (
                f"CASE WHEN {filled} THEN CAST(coalesce(items_{i}.item, {len(keys)}) AS DOUBLE) END"
            )
        return Records.load(connection, rows, expressions, self.single)

    def _placed(self, table: TableSpec) -> str:
        """The rows, with the `place` of each in its unit. Columns that were not read are empty, and decide nothing."""
        cells = ", ".join(f"f{i}" for i in range(len(table.columns)))
        time = f"{column_sql(table, self.order)} NULLS LAST, " if self.order else ""
        return f"""(
            SELECT *, row_number() OVER (PARTITION BY owner ORDER BY {time}hash({cells}, twin), {cells}, twin) AS place
            FROM (SELECT *, row_number() OVER (PARTITION BY owner, {cells}) AS twin FROM {table_sql(self.table)})
            QUALIFY {"place = 1" if self.single else "place > 0"}
        )"""


@dataclass(frozen=True)
class Parents:
    """A row for each `GROUP` that some tables have, where those have no table of parents."""

    groups: Mapping[str, str | None]  # for each table, as in `LinkedRows`

    def load(self, connection: Connection, spec: ProjectSpec) -> Records:
        each = (
            f"SELECT owner, {_address(spec.tables[name], column)} AS address FROM {table_sql(name)}"
            for name, column in self.groups.items()
        )
        rows = f"(SELECT DISTINCT owner, address FROM ({' UNION ALL '.join(each)}))"
        expressions = {GROUP: "address", PLACE: "CAST(1 AS DOUBLE)"}
        return Records.load(connection, rows, expressions, self.single)

    @property
    def single(self) -> bool:
        return not any(self.groups.values())
