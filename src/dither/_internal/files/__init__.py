"""Reading and writing tables. What is learned about a file here is for the steward's eyes only."""

from dither._internal.files.database import (
    SQL_TYPES,
    Connection,
    column_type,
    connect,
    literal,
    notepad,
    on_days,
    parquet_rows,
    quote,
    salt,
    same_keys,
    start_ahead,
)
from dither._internal.files.escaping import for_terminals, printable, unguarded
from dither._internal.files.scratch import (
    private_folder,
    require_room,
    reserve,
    scratch_folder,
    sweep,
    take_turn,
    writing_in,
)
from dither._internal.files.table import Column, Table, column_of, json_cells, unused_name
