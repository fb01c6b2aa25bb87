"""JSON Lines, and JSON arrays of objects. Keys are columns; the keys of nested objects are joined by dots."""

import json
from bisect import insort
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import duckdb

from dither._internal.errors import InputError
from dither._internal.files.database import Connection, file_literal, literal
from dither._internal.files.decoding import lines
from dither._internal.files.delimited import MAX_COLUMNS, require_few_columns
from dither._internal.files.layout import title
from dither._internal.spec import folded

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
        is_array = first.lstrip().startswith("[")
        form = "array" if is_array else "newline_delimited"
        try:
            connection.execute(
                f"INSERT INTO {name} FROM read_json_objects({file_literal(copy)}, format = '{form}')"
            )
        except duckdb.InvalidInputException:
            raise InputError(
                f"Cannot read {file.name}: {_first_invalid(copy, is_array)} is not valid JSON. "
                "It should hold one whole object on each line, or one array of objects."
            ) from None
        if connection.execute(
            f"FROM {name} WHERE NOT starts_with(ltrim(json::VARCHAR), '{{') LIMIT 1"
        ).fetchone():
            raise InputError(f'Cannot read {file.name}: each row must be an object, as in {{"age": 31}}.')
    copy.unlink()


def _first_invalid(copy: Path, is_array: bool) -> str:
    with copy.open(encoding="utf-8") as text:
        for number, line in enumerate(() if is_array else text, 1):
            try:
                json.loads(line.strip() or "0")
            except (ValueError, RecursionError):
                return f"line {number:,}"
    return "it"


def keys(
    connection: Connection, name: str, source: str, declared: Collection[str] | None
) -> tuple[dict[str, list[str]], Counter[str]]:
    """Each column's JSON pointers, and how many rows have it.

    A name can be reached by several paths, such as `a.b` and `A: {b}`. They are tried in a fixed order, so
    that one row's spelling cannot change what is read from another.
    """
    wanted = None if declared is None else set(map(folded, declared))
    pointers: dict[str, list[str]] = {}
    titles: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for path, count in _paths(connection, name, (), source, wanted):
        column = titles.setdefault(folded(_name(path)), _name(path))
        insort(pointers.setdefault(column, []), _pointer(path))
        counts[column] += count
        require_few_columns(len(pointers), source)
    if not connection.execute(f"FROM {name} LIMIT 1").fetchone() or (not pointers and not wanted):
        raise InputError(f"{source} is empty. It needs at least one row with a key.")
    return pointers, counts


def refuse_single_document(connection: Connection, name: str, source: str) -> None:
    """In one object of objects or arrays, the keys are as likely to be people as columns."""
    kinds = connection.execute(f"SELECT json_type(json, '$.*') FROM {name} LIMIT 2").fetchall()
    if len(kinds) == 1 and {"OBJECT", "ARRAY"} & set(kinds[0][0]):
        raise InputError(
            f"{source} is one nested object, not rows. Save one object on each line, as pandas does with "
            "to_json(orient='records', lines=True)."
        )


def _name(path: tuple[str, ...]) -> str:
    return title(".".join(path)) or "column"


def _pointer(path: tuple[str, ...]) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)


def _paths(
    connection: Connection, name: str, parent: tuple[str, ...], source: str, wanted: set[str] | None
) -> Iterator[tuple[tuple[str, ...], int]]:
    """Those that lead to a `wanted` name; or for a new table, to anything that is not mostly an object."""
    inner = f"json_extract(json, {literal(_pointer(parent))})" if parent else "json"
    found = connection.execute(
        f"""
        SELECT key, count(*), count_if(kind = 'OBJECT') > count_if(kind NOT IN ('OBJECT', 'NULL'))
        FROM (
            SELECT row, unnest(names) AS key, unnest(range(len(names))) AS place,
                unnest(json_type(object, '$.*')) AS kind
            FROM (SELECT rowid AS row, {inner} AS object, json_keys(object) AS names FROM {name})
        )
        GROUP BY key ORDER BY min((row, place)) {"" if wanted else f"LIMIT {MAX_COLUMNS + 1}"}
        """
    ).fetchall()
    for key, count, nested in found:
        path = (*parent, key)
        descend = nested and len(path) < _MAX_DEPTH
        keep = not descend
        if wanted:
            keep, descend = (
                folded(_name(path)) in wanted,
                any(w.startswith(folded(_name(path)) + ".") for w in wanted),
            )
        if keep:
            yield path, count
        if descend:
            yield from _paths(connection, name, path, source, wanted)
