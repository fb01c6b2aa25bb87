"""The type of a column whose database declares one and does not enforce it, as SQLite does."""

from dither._internal.files.database import Connection
from dither._internal.files.read import cells
from dither._internal.files.read.column_types import TEXT, Readings, readings
from dither._internal.spec import TEMPORAL, ColumnSpec, ColumnType


def expected_readings(
    connection: Connection, title: str, values: str, needed: int, kind: ColumnType
) -> Readings:
    """The declared type stands unless `needed` units have cells that do not fit it. `values` is as for `readings`."""
    if kind == "text":  # which is also how SQLite keeps dates
        found = readings(connection, title, values, needed, is_id=False)
        return found if found.kinds[0].type in TEMPORAL else Readings([TEXT])
    declared = ColumnSpec(type=kind)
    misfits = f"{cells.parsed('cell', declared)} ISNULL AND NOT {cells.looks_missing('cell')}"
    ((units,),) = connection.execute(
        f"SELECT count(DISTINCT unit) FROM ({values}) WHERE {misfits}"
    ).fetchall()
    return (
        Readings([declared]) if units < needed else readings(connection, title, values, needed, is_id=False)
    )
