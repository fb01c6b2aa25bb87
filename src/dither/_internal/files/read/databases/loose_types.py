"""The type of a column whose database declares one and does not enforce it, as SQLite does."""

from dither._internal.files.read.column_types import TEXT, Readings, readings
from dither._internal.files.read.distinct_cells import Cells, fits
from dither._internal.spec import TEMPORAL, ColumnSpec, ColumnType


def expected_readings(seen: Cells, title: str, kind: ColumnType) -> Readings:
    """The declared type stands unless many units have cells that do not fit it."""
    if kind == "text":  # which is also how SQLite keeps dates
        found = readings(seen, title, is_id=False)
        return found if found.kinds[0].type in TEMPORAL else Readings([TEXT])
    declared = ColumnSpec(type=kind)
    return readings(seen, title, is_id=False) if seen.many(f"NOT {fits(declared)}") else Readings([declared])
