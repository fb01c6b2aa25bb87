"""Arrow IPC files and streams, and Feather files, batch by batch. Like Parquet, they keep their own types."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from dither._internal.errors import InputError, needing
from dither._internal.files.database import Connection
from dither._internal.files.read.delimited import require_few_columns
from dither._internal.files.read.frames import plain_numbers
from dither._internal.files.read.layout import title
from dither._internal.files.read.periods import Periods, periods_in
from dither._internal.spec import folded

CHUNK_BYTES = 64_000_000

_FURTHEST = 10**12  # seconds from 1970, which is past the year 9999
_TICKS = {"s": 1, "ms": 1000}  # in a second, of the units whose counts can overflow the engine's microseconds
_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}


class ArrowPart(NamedTuple):
    """The files of a table that have the same schema."""

    file: str  # the name of the first
    relation: str
    titles: list[str]
    periods: Periods


def load_arrow(
    connection: Connection, files: list[Path], name: str, declared: Collection[str] | None
) -> list[ArrowPart]:
    """Copy the files to a table for each schema. A column that is not `declared` is left empty, if any are."""
    with needing("arrow", f"Reading {files[0].name}"):
        import pyarrow
    wanted = {folded(column) for column in declared or ()}
    parts: dict[object, ArrowPart] = {}
    for file in files:
        try:
            with file.open("rb") as source:
                for chunk in _chunks(source):
                    titles = chunk.column_names
                    periods = periods_in((chunk.schema.metadata or {}).get(b"pandas", b""))
                    schema = tuple(zip(titles, chunk.schema.types, map(periods.get, titles), strict=True))
                    if not titles:
                        raise InputError(f"{file.name} has no columns.")
                    require_few_columns(len(titles), file.name)
                    is_read = (declared is None or _may_be_wanted(written, wanted) for written in titles)
                    columns = {
                        f"f{i}": column if read else pyarrow.nulls(len(chunk), pyarrow.bool_())
                        for i, (column, read) in enumerate(zip(chunk.columns, is_read, strict=True))
                    }
                    rows = pyarrow.table(columns)
                    rows.validate(full=True)  # the engine trusts the offsets that it is given
                    connection.register(f"{name}_chunk", _plain(rows, chunk.schema))
                    if schema in parts:
                        connection.execute(f"INSERT INTO {parts[schema].relation} FROM {name}_chunk")
                    else:
                        relation = f"{name}_{len(parts)}" if parts else name
                        parts[schema] = ArrowPart(file.name, relation, titles, periods)
                        connection.execute(f"CREATE OR REPLACE TABLE {relation} AS FROM {name}_chunk")
                    connection.unregister(f"{name}_chunk")
        except TypeError:  # raised by pandas, which then cannot read the file either
            raise InputError(
                f"pandas keeps Arrow from opening {file.name}, as it does where a file has the bins of pandas.cut. "
                "Use the `dither` command, or save the table as Parquet."
            ) from None
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            if isinstance(error, OSError) and error.errno:  # Arrow's own have no number
                raise
            raise InputError(
                f"{file.name} is damaged, is cut short, or is not an Arrow or Feather file. Copy or save it again."
            ) from None
    return list(parts.values())


def _plain(rows: Any, fields: Any) -> Any:
    """The rows in types that the engine takes, with no cell that it would fail on."""
    import pyarrow

    columns = {
        name: _plain_column(rows[name], field) for name, field in zip(rows.column_names, fields, strict=True)
    }
    return plain_numbers(pyarrow.table(columns))[0]


def _plain_column(column: Any, field: Any) -> Any:
    import pyarrow
    from pyarrow import compute, types

    kind = column.type
    if types.is_dictionary(kind) and types.is_nested(kind.value_type):
        return pyarrow.chunked_array(
            [_spelled(chunk.dictionary, field).take(chunk.indices) for chunk in column.chunks],
            pyarrow.string(),
        )
    unit = "ms" if types.is_date64(kind) else getattr(kind, "unit", None)
    if unit in _TICKS and kind.bit_width == 64:
        ticks, limit = column.cast("int64"), _FURTHEST * _TICKS[unit]
        is_near = compute.and_(compute.greater(ticks, -limit), compute.less(ticks, limit))
        harmless = compute.if_else(
            is_near.fill_null(False), ticks, 0
        )  # the engine converts what lies under a null too
        return compute.if_else(is_near, harmless, None).cast(kind)
    return column


def _spelled(categories: Any, field: Any) -> Any:
    """Categories that have parts, as text. The intervals of `pandas.cut` are written as pandas prints them."""
    import pyarrow

    stated = re.search(rb'"closed": "(\w+)"', (field.metadata or {}).get(b"ARROW:extension:metadata", b""))
    brackets = stated and _BRACKETS.get(stated[1].decode())

    def text(value: Any) -> str:
        if brackets and isinstance(value, dict) and value.keys() == {"left", "right"}:
            return f"{brackets[0]}{value['left']}, {value['right']}{brackets[1]}"
        return str(value)

    values = categories.to_pylist()
    return pyarrow.array([None if value is None else text(value) for value in values], pyarrow.string())


def _may_be_wanted(written: str, wanted: Collection[str]) -> bool:
    """A column whose name is blank or repeated is given another later."""
    key = folded(title(written))
    return key in wanted or not key or any(column.startswith(f"{key}_") for column in wanted)


def _chunks(source: Any) -> Iterator[Any]:
    """Tables of whole batches. There is one even if the file has no rows."""
    import pyarrow
    from pyarrow import feather, ipc

    mark = source.read(6)
    source.seek(0)
    if mark.startswith(b"FEA1"):  # the first Feather format has no batches
        yield feather.read_table(source)
        return
    if mark == b"ARROW1":
        reader = ipc.open_file(source)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        reader = batches = ipc.open_stream(source)
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.get_total_buffer_size()
        if size >= CHUNK_BYTES:
            yield pyarrow.Table.from_batches(held)
            held, size = [], 0
    yield pyarrow.Table.from_batches(held, reader.schema)
