"""Reading and writing tables. What is learned about a file here is for the steward's eyes only."""

from dither._internal.files.cells import normalised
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
    same_keys,
)
from dither._internal.files.frames import frame
from dither._internal.files.geojson import GEOJSON
from dither._internal.files.identifiers import identity
from dither._internal.files.inference import Proposal, propose_schema
from dither._internal.files.locating import Address, Files, Frame, Origin, content_digest, readable
from dither._internal.files.raw import Note
from dither._internal.files.reading import load_table
from dither._internal.files.scratch import (
    private_folder,
    require_room,
    reserve,
    scratch_folder,
    sweep,
    take_turn,
    writing_in,
)
from dither._internal.files.table import Column, Table, column_of
from dither._internal.files.writing import (
    TABLE_SUFFIXES,
    check_writable,
    for_terminals,
    print_csv,
    printable,
    read_stored,
    replacing,
    sync_folder,
    unguarded,
    write_table,
    write_text,
)

__all__ = [
    "GEOJSON",
    "SQL_TYPES",
    "TABLE_SUFFIXES",
    "Address",
    "Column",
    "Connection",
    "Files",
    "Frame",
    "Note",
    "Origin",
    "Proposal",
    "Table",
    "check_writable",
    "column_of",
    "column_type",
    "connect",
    "content_digest",
    "for_terminals",
    "frame",
    "identity",
    "literal",
    "load_table",
    "normalised",
    "notepad",
    "on_days",
    "parquet_rows",
    "print_csv",
    "printable",
    "private_folder",
    "propose_schema",
    "quote",
    "read_stored",
    "readable",
    "replacing",
    "require_room",
    "reserve",
    "same_keys",
    "scratch_folder",
    "sweep",
    "sync_folder",
    "take_turn",
    "unguarded",
    "write_table",
    "write_text",
    "writing_in",
]
