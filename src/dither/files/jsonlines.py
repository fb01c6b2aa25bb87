"""JSON Lines, and JSON arrays of objects. Keys are columns; the keys of nested objects are joined by dots."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import duckdb

from dither.errors import InputError
from dither.files.database import Connection, file_literal, literal
from dither.files.decoding import lines
from dither.files.delimited import MAX_COLUMNS, require_few_columns
from dither.files.layout import title
from dither.spec.section import folded

_MAX_DEPTH = 4


def load_objects(
    connection: Connection, files: Sequence[Path], encoding: str, scratch: Path, name: str
) -> None:
    """Create the table `name`, with one object in the column `json` of each row."""
    connection.execute(f"CREATE TABLE {name} (json JSON)")
    copy = scratch / f"{name}.json"
    for file in files:
        text = lines(file, encoding)
        with copy.open("w", encoding="utf-8") as plain:
            first = ""
            for first in text:
                plain.write(first)
                if not first.isspace():
                    break
            plain.writelines(text)
        is_array = first.lstrip().startswith("[") and ".json" in map(str.lower, file.suffixes)
        form = "array" if is_array else "newline_delimited"
        try:
            connection.execute(
                f"INSERT INTO {name} FROM read_json_objects({file_literal(copy)}, format = '{form}')"
            )
        except duckdb.InvalidInputException as error:
            found = re.search(r"in (line|record/value) (\d+)", str(error))
            place = f"{'record' if is_array else 'line'} {found[2]}" if found else "it"
            raise InputError(
                f"Cannot read {file.name}: {place} is not valid JSON. Each line must be one whole object."
            ) from None
        if connection.execute(
            f"FROM {name} WHERE NOT starts_with(ltrim(json::VARCHAR), '{{') LIMIT 1"
        ).fetchone():
            raise InputError(f'Cannot read {file.name}: each row must be an object, as in {{"age": 31}}.')
    copy.unlink()


def keys(connection: Connection, name: str, source: str) -> tuple[dict[str, list[str]], Counter[str]]:
    """Each column's JSON pointers, as its key may be spelled in several ways, and how many rows have it."""
    pointers: dict[str, list[str]] = {}
    titles: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for path, count in _leaves(connection, name, (), source):
        written = title(".".join(path)) or "column"
        column = titles.setdefault(folded(written), written)
        pointers.setdefault(column, []).append(_pointer(path))
        counts[column] += count
        require_few_columns(len(pointers), source)
    if not pointers:
        raise InputError(f"{source} is empty. It needs at least one row with a key.")
    return pointers, counts


def _pointer(path: tuple[str, ...]) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)


def _leaves(
    connection: Connection, name: str, path: tuple[str, ...], source: str
) -> Iterator[tuple[tuple[str, ...], int]]:
    inner = f"json_extract(json, {literal(_pointer(path))})" if path else "json"
    found = connection.execute(
        f"""
        SELECT key, count(*), count(*) FILTER (kind = 'OBJECT') > count(*) FILTER (kind NOT IN ('OBJECT', 'NULL'))
        FROM (
            SELECT row, unnest(names) AS key, unnest(range(len(names))) AS place,
                unnest(json_type(object, '$.*')) AS kind
            FROM (SELECT rowid AS row, {inner} AS object, json_keys(object) AS names FROM {name})
        )
        GROUP BY key ORDER BY min((row, place)) LIMIT {MAX_COLUMNS + 1}
        """
    ).fetchall()
    require_few_columns(len(found), source)
    return chain.from_iterable(
        _leaves(connection, name, (*path, key), source)
        if nested and len(path) < _MAX_DEPTH
        else [((*path, key), count)]
        for key, count, nested in found
    )
