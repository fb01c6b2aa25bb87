"""Reading and writing tables. What is learned about a file here is for the steward's eyes only."""

from dither.files.cells import normalised
from dither.files.database import SQL_TYPES, Connection, column_type, connect, literal, notepad, quote
from dither.files.frames import frame
from dither.files.geojson import GEOJSON
from dither.files.identifiers import identity
from dither.files.inference import Proposal, propose_schema
from dither.files.locating import Address, Files, Frame, Origin, readable
from dither.files.raw import Note
from dither.files.reading import load_table
from dither.files.scratch import private_folder, reserve, scratch_folder, sweep, take_turn, writing_in
from dither.files.table import Column, Table, column_of
from dither.files.writing import (
    TABLE_SUFFIXES,
    check_writable,
    print_csv,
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
    "frame",
    "identity",
    "literal",
    "load_table",
    "normalised",
    "notepad",
    "print_csv",
    "private_folder",
    "propose_schema",
    "quote",
    "read_stored",
    "readable",
    "replacing",
    "reserve",
    "scratch_folder",
    "sweep",
    "sync_folder",
    "take_turn",
    "unguarded",
    "write_table",
    "write_text",
    "writing_in",
]
