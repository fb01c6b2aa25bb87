"""Keeping text as text in terminals and spreadsheets."""

import re

from dither._internal.files.database import literal
from dither._internal.files.table import Table, column_of

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# A spreadsheet runs a cell that starts like this as a formula, unless the cell is a plain number.
_FORMULA = "(?s)\\s*[-=+@\uff0d\uff1d\uff0b\uff20].+"

_GUARDED = f"'(?:{_FORMULA})"
_NUMBER = r"\s*[-+][\d.,]+"


def unguarded(text: str) -> str:
    """SQL for the text that was meant, where a .csv file has it behind a guarding apostrophe."""
    return f"CASE WHEN regexp_full_match({text}, {literal(_GUARDED)}) THEN {text}[2:] ELSE {text} END"


def inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    risky = f"regexp_full_match({text}, '{_FORMULA}') AND NOT regexp_full_match({text}, '{_NUMBER}')"
    return f"CASE WHEN {risky} THEN '''' || {text} ELSE {text} END"


def printable(text: str, keep: str = "\n") -> str:
    """Text from files, with control characters shown rather than obeyed."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else repr(found[0])[1:-1], text)


def for_terminals(table: Table) -> Table:
    """A .csv file is often printed. Tabs and line breaks within a cell are kept."""

    def shown(text: str) -> str:
        return printable(text.replace("\r\n", "\n"), keep="\t\n")

    columns = []
    for column, kind in zip(table.columns, table.types, strict=True):
        texts = set(column.compressed().tolist()) if kind == "text" else set()
        if changed := {text: shown(text) for text in filter(_CONTROL.search, texts)}:
            column = column_of([changed.get(text, text) for text in column.data], kind, column.mask)
        columns.append(column)
    return Table(tuple(map(shown, table.names)), table.types, tuple(columns))
