"""Reading a file of ids: one on each line, or a column of any table that Dither reads."""

import re
from itertools import islice
from pathlib import Path

from dither._internal.errors import InputError
from dither._internal.files import connect, quote, scratch_folder
from dither._internal.files.read import (
    Files,
    lines,
    load_table,
    propose_schema,
    readable,
    reading,
    text_lines,
)
from dither._internal.kinds.attribution.match_plan import MAX_IDS
from dither._internal.spec import ColumnSpec, Layout, TableSpec, find_name, folded

_SEPARATED = re.compile(r"[,;|\t]")
_HEAD = 20  # lines


def read_ids(origin: Files, column: str | None, usual: str, work: Path) -> list[str]:
    """The ids in `column`, or else in the only one, or else in the one called `usual`."""
    ids = _lines(origin, usual) if column is None and origin.format in ("text", "workbook") else None
    if ids is None:
        ids = _column(origin, column, usual, work)
    if len(ids) > MAX_IDS:
        raise InputError(f"{origin.name} has over {MAX_IDS:,} ids, which is the limit. Count it in parts.")
    return ids


def _lines(origin: Files, header: str) -> list[str] | None:
    """None if the file has several columns. Such a list often has no header, so no line is taken for one unseen."""
    if len(origin.found) > 1:
        return None
    (path,) = origin.found
    with reading(origin):
        layout = Layout(encoding=text_lines.detect_encoding(path)) if origin.format == "text" else Layout()
        bare = (line.strip().removeprefix('"').removesuffix('"') for line in lines(path, origin, layout))
        ids = list(islice(filter(None, bare), MAX_IDS + _HEAD + 1))
    start = next((i + 1 for i, line in enumerate(ids[:_HEAD]) if folded(line) == folded(header)), 0)
    return None if any(map(_SEPARATED.search, ids[start:])) else ids[start:]


def _column(origin: Files, column: str | None, usual: str, work: Path) -> list[str]:
    with scratch_folder(work) as scratch, connect(scratch, readable(origin)) as connection:
        proposal = propose_schema(origin, scratch, id_column=column or usual)
        names = list(proposal.columns)
        if column is None and len(names) > 1 and folded(usual) not in map(folded, names):
            raise InputError(
                f"{origin.name} has several columns, and none is called {usual!r}. Name the one that holds the ids "
                "with --list-column, or save the file with one id on each line."
            )
        name = (
            names[0]
            if column is None and len(names) == 1
            else find_name(column or usual, names, "column", origin.name)
        )
        spec = TableSpec(
            public=True, layout=proposal.layout, columns=dict.fromkeys(names, ColumnSpec(type="text"))
        )
        load_table(connection, origin, spec, [name], [name], scratch, "listed")
        sql = f"SELECT {quote(name)} FROM listed WHERE {quote(name)} NOTNULL LIMIT {MAX_IDS + 1}"
        return [found for (found,) in connection.execute(sql).fetchall()]
