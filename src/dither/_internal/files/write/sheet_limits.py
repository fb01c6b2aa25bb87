"""What fits on a sheet of a workbook. A table that does not is refused, and never cut short."""

from pathlib import Path

from dither._internal.errors import InputError
from dither._internal.files.table import Table
from dither._internal.files.write.names import utf16_length

MAX_ROWS = 1_048_575  # below the header
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767  # of a cell


def require_rows_fit(path: Path, name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise _too_large(path, f"{name} needs {rows:,} rows, and a sheet holds {MAX_ROWS:,}")


def require_fit(path: Path, name: str, table: Table) -> None:
    require_rows_fit(path, name, len(table))
    if len(table.names) > MAX_COLUMNS:
        raise _too_large(
            path, f"{name} needs {len(table.names):,} columns, and a sheet holds {MAX_COLUMNS:,}"
        )
    for title, kind, column in zip(table.names, table.types, table.columns, strict=True):
        texts = {title, *(column.compressed().tolist() if kind == "text" else ())}
        if (longest := max(map(utf16_length, texts))) > MAX_CHARACTERS:
            raise _too_large(
                path,
                f"the column {title[:60]} of {name} has a text of {longest:,} characters, and a cell holds "
                f"{MAX_CHARACTERS:,}",
            )


def _too_large(path: Path, reason: str) -> InputError:
    return InputError(f"Cannot write {path}: {reason}. Write .zip, .csv or .parquet instead.")
