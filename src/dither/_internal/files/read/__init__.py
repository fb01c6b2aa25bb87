"""Reading tables. This sees private values, and so is trusted."""

from dither._internal.files.read.databases.addresses import DatabaseFile, DatabaseTable, database_at
from dither._internal.files.read.frames import frame
from dither._internal.files.read.identifiers import identity
from dither._internal.files.read.origins import Address, Files, Frame, Origin, content_digest, readable
from dither._internal.files.read.raw_columns import RawColumn, file_notes, lines, part_of, reading
from dither._internal.files.read.schema import propose_schema
from dither._internal.files.read.support import Owners
from dither._internal.files.read.typed_columns import (
    FIRST_MISFIT,
    ROW_DIGEST,
    ColumnStats,
    cell_notes,
    load_table,
    misfit_note,
    require_columns,
    type_table,
)
