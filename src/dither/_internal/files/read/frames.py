"""Tables in memory: pandas, Polars, Arrow, and whatever else offers an Arrow stream."""

import sys
from types import SimpleNamespace
from typing import Any

from dither._internal.errors import InputError
from dither._internal.files.database import Connection
from dither._internal.files.read.delimited import require_few_columns
from dither._internal.files.read.networks import tabular
from dither._internal.files.read.origins import Frame
from dither._internal.spec import ColumnType


def _is_pandas(table: Any) -> bool:
    return "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame)


def frame(name: str, table: Any) -> Frame:
    table = tabular(table)
    found = Frame(name, table)
    if not (
        found.on_spark
        or _is_pandas(table)
        or (hasattr(table, "__arrow_c_stream__") and hasattr(table, "columns"))
    ):
        raise InputError(
            "A table is a path, a database's URL, a pandas, Polars or Spark DataFrame, or an Arrow Table, "
            f"not a {type(table).__name__}."
        )
    return found


def _holds_spans(dtype: Any) -> bool:
    """Periods, and intervals such as `pandas.cut` makes, which are read as pandas prints them."""
    kind = dtype.categories.dtype if dtype == "category" else dtype
    return str(kind).startswith(("period", "interval"))


def _is_unusual_number(kind: object) -> bool:
    """Whether DuckDB cannot take this type of NumPy's, Arrow's or Polars'."""
    return str(kind).lower().startswith(("float16", "halffloat", "decimal256", "int128", "uint128"))


def plain_numbers(table: Any) -> tuple[Any, dict[int, ColumnType | None]]:
    """An Arrow or Polars table with its unusual fractions as doubles, and its long integers as text of an open type."""
    written: dict[int, ColumnType | None] = {}
    is_polars = type(table).__module__.startswith("polars")
    kinds = table.dtypes if is_polars else getattr(getattr(table, "schema", None), "types", ())
    for i, kind in enumerate(kinds):
        if not _is_unusual_number(kind):
            continue
        is_float = "float" in str(kind).lower() or getattr(kind, "scale", 0) > 0
        if is_polars:
            table = table.with_columns(table.to_series(i).cast(float if is_float else str))
        else:
            table = table.set_column(i, f"f{i}", table.column(i).cast("double" if is_float else "string"))
        if not is_float:
            written[i] = None
    return table, written


def load_frame(
    connection: Connection, origin: Frame, name: str
) -> tuple[list[str], dict[int, ColumnType | None]]:
    """Copy it to the table `name`. Returns its column names, and which were copied as written.

    One row can turn a pandas column of strings into one of objects, and DuckDB would pick an object column's
    type from a sample. So both are copied as text, cell by cell. Their type is text, or None if it is open.
    """
    table = origin.rows.toArrow() if origin.on_spark else origin.rows
    written: dict[int, ColumnType | None] = {}
    if _is_pandas(table):
        if levels := [
            level for level in table.index.names if level is not None and level not in table.columns
        ]:
            table = table.reset_index(levels)
        table = table.reset_index(drop=True)  # or Arrow would make a column of it
        titles = [".".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in table.columns]
        table = table.set_axis([f"f{i}" for i in range(len(titles))], axis=1)
        for i, (column, dtype) in enumerate(table.dtypes.items()):
            if _is_unusual_number(getattr(dtype, "pyarrow_dtype", dtype)):
                table[column] = table[column].astype(object if "decimal" in str(dtype) else "Float32")
                dtype = table[column].dtype
            if dtype == "object" or _holds_spans(dtype):
                written[i] = (
                    "text" if all(isinstance(value, str) for value in table[column].dropna()) else None
                )
                table[column] = table[column].astype(object).map(str, na_action="ignore").astype("string")
            elif isinstance(dtype, sys.modules["pandas"].StringDtype):
                written[i] = "text"
    else:
        titles = list(getattr(table, "column_names", table.columns))
        table, written = plain_numbers(table)
        # Given only the stream, DuckDB reads Polars without PyArrow.
        table = SimpleNamespace(__arrow_c_stream__=table.__arrow_c_stream__)
    if not titles:
        raise InputError(f"The table {origin.name} has no columns.")
    require_few_columns(len(titles), origin.name)
    connection.register(f"{name}_frame", table)
    connection.execute(f"CREATE TABLE {name} AS FROM {name}_frame")
    connection.unregister(f"{name}_frame")
    return titles, written
