"""JSON Lines, and JSON arrays of objects. Keys are columns; the keys of nested objects are joined by dots."""

import json
from bisect import bisect, insort
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import duckdb

from dither._internal.errors import InputError
from dither._internal.files.database import Connection, file_literal, literal
from dither._internal.files.read.delimited import MAX_COLUMNS, require_few_columns
from dither._internal.files.read.layout import title
from dither._internal.files.read.text_lines import lines
from dither._internal.spec import folded

_MAX_DEPTH = 4
_NAMED = 10  # rare keys that are followed down, so as to name them in full

Keys = tuple[str, ...]


def load_objects(
    connection: Connection, files: Sequence[Path], encoding: str, scratch: Path, name: str
) -> None:
    """Create the table `name`, with one object in the column `json` of each row."""
    connection.execute(f"CREATE TABLE {name} (json JSON)")
    copy = scratch / f"{name}.json"
    ends: list[int] = []  # the number of rows, up to the end of each file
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
            ((added,),) = connection.execute(
                f"INSERT INTO {name} FROM read_json_objects({file_literal(copy)}, format = '{form}')"
            ).fetchall()
        except duckdb.InvalidInputException:
            raise InputError(
                f"Cannot read {file.name}: {_first_invalid(copy, is_array)} is not valid JSON. "
                "It should hold one whole object on each line, or one array of objects."
            ) from None
        ends.append(added + (ends[-1] if ends else 0))
    copy.unlink()
    if odd := connection.execute(
        f"SELECT rowid FROM {name} WHERE NOT starts_with(ltrim(json::VARCHAR), '{{') LIMIT 1"
    ).fetchone():
        file = files[bisect(ends, odd[0])]
        raise InputError(f'Cannot read {file.name}: each row must be an object, as in {{"age": 31}}.')


def _first_invalid(copy: Path, is_array: bool) -> str:
    with copy.open(encoding="utf-8") as text:
        for number, line in enumerate(() if is_array else text, 1):
            try:
                json.loads(line.strip() or "0")
            except (ValueError, RecursionError):
                return f"line {number:,}"
    return "it"


def declared_keys(connection: Connection, name: str, declared: Collection[str]) -> dict[str, list[str]]:
    """The JSON pointers of each of these columns that some row has.

    A name can be reached by several paths, such as `a.b` and `A: {b}`. They are tried in a fixed order, so
    that one row's spelling cannot change what is read from another.
    """
    wanted = set(map(folded, declared))

    def paths(parent: Keys) -> Iterator[Keys]:
        for (key,) in connection.execute(
            f"SELECT DISTINCT unnest(json_keys({_at(parent)})) FROM {name}"
        ).fetchall():
            column = folded(_name((*parent, key)))
            if column in wanted:
                yield (*parent, key)
            if any(each.startswith(column + ".") for each in wanted):
                yield from paths((*parent, key))

    return _by_column(sorted(paths(())))


def common_keys(
    connection: Connection, rows: str, needed: int, source: str
) -> tuple[dict[str, list[str]], list[str]]:
    """For a new table: the pointers of the keys that so many units have, and the names of some others.

    `rows` has the columns `json` and `unit`. A key that mostly holds objects gives their keys in its place.
    """
    rare: list[str] = []

    def paths(parent: Keys) -> Iterator[Keys]:
        found = connection.execute(
            f"""
            SELECT key, count(*) >= {needed} AS common,
                count_if(has_object) > count_if(has_value) AND (count_if(has_object) >= {needed} OR NOT common),
                first(median(place)) OVER (PARTITION BY lower(key) ORDER BY count(*) DESC, key) AS usual
            FROM (
                SELECT key, min(place) AS place, bool_or(kind = 'OBJECT') AS has_object,
                    bool_or(kind NOT IN ('OBJECT', 'NULL')) AS has_value
                FROM (
                    SELECT unit, unnest(names) AS key, unnest(range(len(names))) AS place,
                        unnest(json_type(object, '$.*')) AS kind
                    FROM (SELECT unit, {_at(parent)} AS object, json_keys(object) AS names FROM {rows})
                ) GROUP BY key, unit
            ) GROUP BY key ORDER BY common DESC, usual, lower(key), count(*) DESC, key LIMIT {MAX_COLUMNS + 1}
            """
        ).fetchall()
        for key, common, nested, _ in found:
            path = (*parent, key)
            if nested and len(path) < _MAX_DEPTH and (common or len(rare) < _NAMED):
                yield from paths(path)
            elif common:
                yield path
            else:
                rare.append(_name(path))

    kept = list(islice(paths(()), MAX_COLUMNS + 1))
    require_few_columns(len(kept), source)
    columns = _by_column(kept)
    return columns, [name for name in rare if folded(name) not in map(folded, columns)]


def _by_column(paths: Iterable[Keys]) -> dict[str, list[str]]:
    pointers: dict[str, list[str]] = {}
    titles: dict[str, str] = {}
    for path in paths:
        column = titles.setdefault(folded(_name(path)), _name(path))
        insort(pointers.setdefault(column, []), _pointer(path))
    return pointers


def cell(pointers: Sequence[str]) -> str:
    """SQL for a column's text."""
    return f"coalesce({', '.join(f'json_extract_string(json, {literal(pointer)})' for pointer in pointers)})"


def refuse_single_document(connection: Connection, name: str, source: str) -> None:
    """In one object of objects or arrays, the keys are as likely to be people as columns."""
    kinds = connection.execute(f"SELECT json_type(json, '$.*') FROM {name} LIMIT 2").fetchall()
    if len(kinds) == 1 and {"OBJECT", "ARRAY"} & set(kinds[0][0]):
        raise InputError(
            f"{source} is one nested object, not rows. Save one object on each line, as pandas does with "
            "to_json(orient='records', lines=True)."
        )


def _name(path: Keys) -> str:
    return title(".".join(path)) or "column"


def _pointer(path: Keys) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)


def _at(path: Keys) -> str:
    return f"json_extract(json, {literal(_pointer(path))})" if path else "json"
