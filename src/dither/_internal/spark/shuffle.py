"""Bringing each unit's rows, of all tables, into one partition.

Privacy. A row with a unit id is dealt by a hash of that id's identity. A row with a foreign key takes the hash of
the row that it refers to, and a key whose rows have two hashes has two owners, and is refused. So no unit is in
two partitions. Where each row is a unit there is no shuffle: a chunk is a partition, and owners are numbered within it.
"""

from collections.abc import Mapping, Sequence
from functools import partial, reduce

from dither._internal.core.ownership.loader import two_owners
from dither._internal.files import Connection
from dither._internal.files.read import identity
from dither._internal.spark.chunks import Wanted
from dither._internal.spark.partitions import Partitions
from dither._internal.spark.worker_database import dealt, packed, unpack, workbench

Parcel = tuple[str, bytes]
"""Rows of the table of this name."""


def whole_units(
    tables: Sequence[Wanted], chunks: Mapping[str, Partitions[bytes]]
) -> Partitions[list[Parcel]]:
    """`tables` has parents before their children."""
    if tables[0].table.row_unit:
        name, rows = tables[0].name, chunks[tables[0].name]
        return rows.map(lambda chunk: [(name, chunk)])
    by_name, placed = {wanted.name: wanted for wanted in tables}, dict(chunks)
    for wanted in tables:
        if link := wanted.table.via:
            placed[wanted.name] = _following(
                wanted, placed[wanted.name], by_name[link.table], placed[link.table]
            )
    return _exchanged(*(_addressed(name, rows, "*", "deal") for name, rows in placed.items()))


def receive(connection: Connection, table: str, parcels: Sequence[Parcel], name: str, nothing: str) -> None:
    """Make a table of the parcels of this name, or else from the SQL `nothing`."""
    if parts := [rows for label, rows in parcels if label == name]:
        unpack(connection, table, parts)
    else:
        connection.execute(f"CREATE TABLE {table} AS {nothing}")


def _addressed(
    name: str, chunks: Partitions[bytes], selected: str, by: str
) -> Partitions[list[tuple[int, Parcel]]]:
    width = chunks.cluster.width

    def address(chunk: bytes) -> list[tuple[int, Parcel]]:
        with workbench() as (connection, _):
            unpack(connection, "chunk", [chunk])
            parts = dealt(connection, f"SELECT {selected} FROM chunk", by, width)
        return [(number, (name, rows)) for number, rows in parts]

    return chunks.map(address)


def _exchanged(*sent: Partitions[list[tuple[int, Parcel]]]) -> Partitions[list[Parcel]]:
    return reduce(Partitions.beside, sent).exchanged().map(lambda partition: partition[1])


def _following(
    child: Wanted, rows: Partitions[bytes], parent: Wanted, parents: Partitions[bytes]
) -> Partitions[bytes]:
    """The child's rows that have a parent, with its `deal`."""
    link = child.table.via
    assert link is not None
    keys = f"DISTINCT {identity(parent.column(link.key))} AS key, deal"
    return _exchanged(
        _addressed("keys", parents, keys, "CASE WHEN key ISNULL THEN deal ELSE hash(key) END"),
        _addressed("rows", rows, "*", f"hash({identity(child.column(link.column))})"),
    ).map(partial(_matched, child))


def _matched(child: Wanted, parcels: list[Parcel]) -> bytes:
    link = child.table.via
    assert link is not None
    with workbench() as (connection, _):
        receive(connection, "keys", parcels, "keys", "SELECT '' AS key, 0::UBIGINT AS deal WHERE false")
        receive(connection, "children", parcels, "rows", child.nothing)
        if shared := connection.execute(
            "SELECT key FROM keys WHERE key NOTNULL GROUP BY key HAVING min(deal) < max(deal)"
        ).fetchone():
            raise two_owners(child.spec, link, shared[0])
        return packed(
            connection,
            f"""
            SELECT children.* REPLACE (parent.deal AS deal) FROM children
            JOIN (SELECT DISTINCT key, deal FROM keys) parent ON parent.key = {identity(child.column(link.column))}
            """,
        )
