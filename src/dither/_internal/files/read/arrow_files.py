"""Arrow IPC files and streams, and Feather files, batch by batch. Like Parquet, they keep their own types."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from dither._internal.errors import InputError, needing
from dither._internal.files.database import Connection
from dither._internal.files.read.delimited import require_few_columns
from dither._internal.files.read.frames import plain_numbers
from dither._internal.files.read.layout import title
from dither._internal.spec import folded

CHUNK_BYTES = 64_000_000


def load_arrow(
    connection: Connection, files: list[Path], name: str, declared: Collection[str] | None
) -> list[tuple[str, str, list[str]]]:
    """Copy the files to a table for each schema. Gives each one's first file, its name and its column names.

    A column that is not `declared` is left empty, if any are.
    """
    with needing("arrow", f"Reading {files[0].name}"):
        import pyarrow
    wanted = {folded(column) for column in declared or ()}
    parts: dict[object, tuple[str, str, list[str]]] = {}
    for file in files:
        try:
            with file.open("rb") as source:
                for chunk in _chunks(source):
                    titles, schema = (
                        chunk.column_names,
                        tuple(zip(chunk.column_names, chunk.schema.types, strict=True)),
                    )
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
                    connection.register(f"{name}_chunk", plain_numbers(rows)[0])
                    if schema in parts:
                        connection.execute(f"INSERT INTO {parts[schema][1]} FROM {name}_chunk")
                    else:
                        parts[schema] = file.name, f"{name}_{len(parts)}" if parts else name, titles
                        connection.execute(f"CREATE OR REPLACE TABLE {parts[schema][1]} AS FROM {name}_chunk")
                    connection.unregister(f"{name}_chunk")
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            if isinstance(error, OSError) and error.errno:  # Arrow's own have no number
                raise
            raise InputError(
                f"{file.name} is damaged, is cut short, or is not an Arrow or Feather file. Copy or save it again."
            ) from None
    return list(parts.values())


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
