"""Whose the rows of a new table are, so that its schema rests on many units and not on many rows of one."""

from collections.abc import Callable
from dataclasses import replace

from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.files import Table
from dither._internal.files.read import Owners, identity
from dither._internal.project.tables import NewTable
from dither._internal.spec import Link


def owners_of(new: NewTable, earlier: Callable[[], Warehouse], public_labels: bool = False) -> Owners | None:
    """`earlier` gives the tables that come before it."""
    if new.via:
        return Owners("key", None if new.is_typed else _key_owners(earlier(), new.via), public_labels)
    return Owners("row" if new.row_unit else "id", None, public_labels) if new.is_private else None


def _key_owners(warehouse: Warehouse, link: Link) -> Table | None:
    """The owner of each key, where the parent table is at hand. Otherwise each key has to pass for a unit."""
    lineage = warehouse.spec.lineage(link.table)
    if warehouse.on_spark or not all(warehouse.stored(name) or name in warehouse.frames for name in lineage):
        return None
    key = identity(column_sql(warehouse.spec.tables[link.table], link.key))
    # A person is one unit here, however many periods they have rows in.
    whole = warehouse.spec.model_copy(
        update={"unit": warehouse.spec.unit.model_copy(update={"period": None})}
    )
    with replace(warehouse, spec=whole).check({link.table: [link.key]}) as checked:
        return Table.from_sql(
            checked.connection, f"SELECT DISTINCT {key} AS key, owner FROM {table_sql(link.table)}"
        )
