"""Columns of a table file, outside any project."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dither._internal.compression import plain_name
from dither._internal.encodings import detect_encoding
from dither._internal.errors import InputError
from dither._internal.files import Table, connect, quote
from dither._internal.files.read import Files, load_table, propose_schema, readable
from dither._internal.files.read.text_lines import lines
from dither._internal.kinds.collect.collection import MAX_VALUES
from dither._internal.notes import Notify
from dither._internal.spec import NUMERIC, ColumnSpec, Layout, TableSpec, find_name

# Advice on what to set in a project's file, of which there is none here.
_SETTING = re.compile(r"(?<=\.) (If [^.]*, set |In dither\.toml).*")


def read_columns(
    path: Path,
    names: Sequence[str],
    layout: Layout,
    notify: Notify,
    *,
    numbers: Sequence[str] = (),
    spelled: bool = False,
    unit: str | None = None,
) -> Table:
    """The named columns, or else the first. Those in `numbers` must be numeric.

    A text file's dates and truths stay as they are written, and so do its numbers if they are to be `spelled`.
    """
    origin = Files(path.expanduser().absolute())
    with tempfile.TemporaryDirectory(prefix="dither-") as folder:
        scratch = Path(folder).resolve()
        proposal = propose_schema(origin, scratch, layout, unit)
        kinds = dict(proposal.columns)
        titles = [find_name(name, kinds, "column", origin.name) for name in names] or list(kinds)[:1]
        ids = [find_name(unit, kinds, "column", origin.name)] if unit else []
        numeric = [find_name(name, kinds, "column", origin.name) for name in numbers]
        for title in titles:
            if title in numeric and kinds[title].type not in NUMERIC:
                raise InputError(f"{title!r} in {origin.name} does not hold numbers. Choose another column.")
            written = (
                title not in numeric
                and origin.format != "parquet"
                and (spelled or kinds[title].type not in NUMERIC)
            )
            if written or title in ids:
                kinds[title] = ColumnSpec(type="text")
        table = TableSpec(row_unit=True, layout=proposal.layout, columns=kinds)
        with connect(scratch, readable(origin)) as connection:
            notes = load_table(connection, origin, table, dict.fromkeys(titles), ids, scratch, "t")
            selected = ", ".join(f"{quote(title)} AS c{i}" for i, title in enumerate(titles))
            found = Table.from_sql(connection, f"SELECT {selected} FROM t").renamed(titles)
    for note in dict.fromkeys([*proposal.notes, *notes]):
        if not any(repr(title) in note.text for title in kinds.keys() - titles):
            notify(_SETTING.sub("", note.text), note.serious)
    return found


def read_list(path: Path, notify: Notify) -> list[str]:
    """Each line of a .txt file, or the first column of a table."""
    file = path.expanduser()
    if not plain_name(file).lower().endswith(".txt"):
        texts = iter(read_columns(file, [], Layout(), notify, spelled=True).columns[0].compressed().tolist())
    elif file.is_file():
        texts = map(str.strip, lines(file, detect_encoding(file)))
    else:
        raise InputError(f"There is no file {file}. Check the path.")
    found: dict[str, None] = {}  # a set that keeps its order
    for text in texts:
        found[text] = None
        if len(found) > MAX_VALUES + 1:
            raise InputError(f"{file} lists over {MAX_VALUES:,} values, which is the limit. List fewer.")
    return [text for text in found if text != ""]
