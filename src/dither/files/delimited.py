"""CSV and its relatives: finding the dialect once, and reading strictly by it afterwards."""

import codecs
import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import duckdb

from dither.errors import InputError
from dither.files.cells import trimmed
from dither.files.database import Connection, file_literal, literal
from dither.spec import CsvDialect

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 200
_MAX_LINE = 2_000_000  # bytes


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding) as text:
            yield text
    except UnicodeError:
        raise InputError(
            f"{path.name} is not {encoding} text. Save it as UTF-8, or name its encoding: "
            "--encoding cp1252 when adding it, or csv.encoding in dither.toml."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path.name} is not a whole gzip file. Export or copy it again.") from None


def _head(text: TextIO) -> list[str]:
    return list(islice(iter(lambda: text.readline(_MAX_LINE), ""), _SAMPLE_LINES))


def _records(lines: list[str], delimiter: str, path: Path) -> list[tuple[int, list[str]]]:
    """Each record that is not blank, with the number of lines before it."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    found, before = [], 0
    try:
        for fields in reader:
            if any(field.strip() for field in fields):
                found.append((before, [field.strip() for field in fields]))
            before = reader.line_num
    except csv.Error as error:
        if not found:
            raise InputError(f"{path.name} does not look like a CSV file: {error}.") from None
    return found


def detect_dialect(path: Path, encoding: str | None) -> CsvDialect:
    """The delimiter that gives most lines the same number of fields, and the first such line as header."""
    if encoding is None:
        with _opened(path, "latin-1") as text:
            marked = text.read(2).encode("latin-1") in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        encoding = "utf-16" if marked else "utf-8"
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding. Try utf-8, cp1252 or latin-1.") from None
    with _opened(path, encoding) as text:
        lines = _head(text)
    if any("\0" in line for line in lines[:1]):
        raise InputError(f"{path.name} is not UTF-8 text. Save it as CSV or Parquet, or give --encoding.")
    options = []
    for delimiter in _DELIMITERS:
        records = _records(lines, delimiter, path)
        if not records:
            continue
        width, agreeing = Counter(len(fields) for _, fields in records).most_common(1)[0]
        filled = [(before, sum(map(bool, fields))) for before, fields in records]
        fullest = max(count for _, count in filled)
        # A title, alone or padded with delimiters, fills few of the fields; a header fills most.
        skip = next(before for before, count in filled if 2 * count > min(fullest, width))
        options.append(
            ((width > 1, agreeing, width), CsvDialect(delimiter=delimiter, encoding=encoding, skip=skip))
        )
    if not options:
        raise InputError(f"{path.name} is empty. It needs at least a header line with the column names.")
    return max(options, key=lambda option: option[0])[1]


def load_text(
    connection: Connection, path: Path, dialect: CsvDialect, scratch: Path, name: str
) -> dict[str, str]:
    """Create the table `name` of trimmed text cells, and map each header to its SQL column.

    Nothing is guessed and no row is skipped: with `ignore_errors`, one person's stray quote makes DuckDB drop
    other people's rows, so a malformed file is refused instead.
    """
    copy = scratch / f"{name}.csv"
    with _opened(path, dialect.encoding) as text, copy.open("w", encoding="utf-8", newline="") as plain:
        plain.writelines("\n" if line.isspace() else line for line in text)  # one encoding and line ending
    with copy.open(encoding="utf-8") as text:
        records = _records(_head(text)[dialect.skip :], dialect.delimiter, path)
    if not records:
        raise InputError(
            f"{path.name} has no header on line {dialect.skip + 1}. Check csv.skip in dither.toml."
        )
    blank_lines, header = records[0]
    fields = [f"f{i}" for i in range(len(header))]
    # A cell with a line break keeps its ends, as the tabs there may be the delimiters of swallowed rows.
    cells = [f"if(contains({f}, chr(10)), {f}, nullif({trimmed(f)}, ''))" for f in fields]
    try:
        connection.execute(
            f"""
            CREATE TABLE {name} AS
            SELECT * FROM (
                SELECT {", ".join(f"{cell} AS {field}" for cell, field in zip(cells, fields, strict=True))}
                FROM read_csv({file_literal(copy)}, auto_detect = false, header = true, strict_mode = true,
                    delim = {literal(dialect.delimiter)}, quote = '"', escape = '"', new_line = '\\n',
                    skip = {dialect.skip + blank_lines}, max_line_size = {_MAX_LINE},
                    hive_partitioning = false, columns = {dict.fromkeys(fields, "VARCHAR")})
            ) WHERE coalesce({", ".join(fields)}) IS NOT NULL
            """
        )
    except (duckdb.InvalidInputException, duckdb.NotImplementedException) as error:
        raise InputError(f"{path.name} is malformed: {_malformed(str(error))}. Correct the file.") from None
    _refuse_swallowed_rows(connection, name, fields, dialect, copy, path)
    copy.unlink()
    return _named(connection, name, header, fields, path)


def _malformed(message: str) -> str:
    found = re.search(r"CSV Error on Line: (\d+)", message)
    line = f"line {found[1]}" if found else "a line"
    if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        amount = "more" if int(counts[2]) > int(counts[1]) else "fewer"
        return f"{line} has {amount} fields than the {counts[1]} of the header"
    if "Maximum line size" in message:
        return f"{line} is longer than {_MAX_LINE:,} bytes, or opens a quote that is never closed"
    return f"{line} has a quote that is not closed, or text after a closing quote"


def _refuse_swallowed_rows(
    connection: Connection, name: str, fields: list[str], dialect: CsvDialect, copy: Path, path: Path
) -> None:
    """Two stray quotes make one cell of the lines between them, and so let one unit remove others' rows.

    Such a cell holds the end of one row and the start of another: a line break, and a row's worth of
    delimiters. Honest multi-line text with that many is refused too.
    """
    tests = (
        f"CASE WHEN contains({field}, chr(10)) AND length({field}) - "
        f"length(replace({field}, {literal(dialect.delimiter)}, '')) >= {len(fields) - 1} THEN {field} END"
        for field in fields
    )
    found = connection.execute(
        f"SELECT cell FROM (SELECT coalesce({', '.join(tests)}) AS cell FROM {name}) WHERE cell NOTNULL LIMIT 1"
    ).fetchone()
    if found:
        start = found[0].split("\n")[0].replace('"', '""')
        with copy.open(encoding="utf-8") as text:
            opens = (n for n, line in enumerate(text, 1) if line.count('"') % 2 and start in line)
            line = next(opens, "unknown")
        raise InputError(
            f"{path.name} is malformed: a quote opened on line {line} runs over what look like other rows. "
            "Close or remove that quote. If the text is meant that way, export the table as Parquet."
        )


def _named(
    connection: Connection, name: str, header: list[str], fields: list[str], path: Path
) -> dict[str, str]:
    """Columns by header. One with no header is dropped if it is empty, and otherwise named by position."""
    columns: dict[str, str] = {}
    for place, (title, field) in enumerate(zip(header, fields, strict=True), start=1):
        if not title and not connection.execute(f"FROM {name} WHERE {field} NOTNULL LIMIT 1").fetchone():
            continue
        title = title or f"column_{place}"
        if title.casefold() in map(str.casefold, columns):
            raise InputError(f"{path.name} has two columns named {title!r}. Rename one in its header line.")
        columns[title] = field
    return columns
