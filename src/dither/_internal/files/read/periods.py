"""Periods, such as months, in a Parquet or Arrow file that pandas wrote. Each is a count of them since 1970."""

import json
from pathlib import Path

from dither._internal.files.database import Connection, file_literal
from dither._internal.spec import ColumnType

Periods = dict[str, tuple[str, ColumnType]]
"""For each such column: SQL for its values, with `{0}` for the count, and their type."""

_EPOCH = "DATE '1970-01-01'"
# Each as pandas prints it, which is how a DataFrame's periods are read.
_PERIODS: Periods = {
    "period[D]": (f"{_EPOCH} + {{0}}::INTEGER", "date"),
    "period[M]": (f"strftime({_EPOCH} + to_months({{0}}::INTEGER), '%Y-%m')", "text"),
    "period[Q-DEC]": ("(1970 + ({0} >> 2)) || 'Q' || (({0} & 3) + 1)", "text"),
    "period[W-SUN]": (
        f"({_EPOCH} + (7 * {{0}} - 10)::INTEGER) || '/' || ({_EPOCH} + (7 * {{0}} - 4)::INTEGER)",
        "text",
    ),
    "period[Y-DEC]": ("1970 + {0}", "integer"),
    "period[A-DEC]": ("1970 + {0}", "integer"),
    "period[h]": (f"{_EPOCH} + to_hours({{0}})", "timestamp"),
}


def parquet_periods(connection: Connection, file: Path) -> Periods:
    sql = f"SELECT value FROM parquet_kv_metadata({file_literal(file)}) WHERE key = 'pandas'::BLOB"
    found = connection.execute(sql).fetchone()
    return periods_in(found[0]) if found else {}


def periods_in(metadata: bytes) -> Periods:
    """From what pandas keeps under its own key in a file."""
    try:
        kinds = {each["field_name"]: each["numpy_type"] for each in json.loads(metadata)["columns"]}
        return {name: _PERIODS[kind] for name, kind in kinds.items() if kind in _PERIODS}
    except (ValueError, KeyError, TypeError):  # not as pandas writes it
        return {}
