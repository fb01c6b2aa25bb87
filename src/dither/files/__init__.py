"""Reading and writing tables. What is learned about a file here is for the steward's eyes only."""

from dither.files.cells import normalised, parsed
from dither.files.database import SQL_TYPES, Connection, column_type, connect, literal, quote, scratch_folder
from dither.files.inference import Proposal, propose_schema, table_name
from dither.files.reading import load_table
from dither.files.table import Column, Table, column_of
from dither.files.writing import (
    TABLE_SUFFIXES,
    check_writable,
    csv_text,
    read_stored,
    replacing,
    write_table,
    write_text,
)

__all__ = [
    "SQL_TYPES",
    "TABLE_SUFFIXES",
    "Column",
    "Connection",
    "Proposal",
    "Table",
    "check_writable",
    "column_of",
    "column_type",
    "connect",
    "csv_text",
    "literal",
    "load_table",
    "normalised",
    "parsed",
    "propose_schema",
    "quote",
    "read_stored",
    "replacing",
    "scratch_folder",
    "table_name",
    "write_table",
    "write_text",
]
