"""Linked tables as a folder of CSV files, or as one DuckDB or SQLite database."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dither._internal.atomic import check_writable, replacing
from dither._internal.errors import InputError
from dither._internal.files.table import Table, column_of
from dither._internal.files.write import duckdb_file, sqlite_file
from dither._internal.files.write.constraints import Keyed, constrained
from dither._internal.files.write.names import member_names
from dither._internal.files.write.statistical_files import STATISTICAL_SUFFIXES
from dither._internal.files.write.tables import TABLE_SUFFIXES, write_table

_ENGINES = {".duckdb": duckdb_file, ".sqlite": sqlite_file}
_LOGS = (".wal", "-wal", "-journal")  # what these engines keep beside a database that is being changed

DATABASE_SUFFIXES = (
    *TABLE_SUFFIXES,
    *STATISTICAL_SUFFIXES,
    *_ENGINES,
    "",
)  # a name with no suffix is a folder


def is_database(path: Path) -> bool:
    """Whether this names a database or a folder, either of which takes all of a release's tables."""
    return path.suffix.lower() in _ENGINES or is_folder(path)


def is_folder(path: Path) -> bool:
    return not path.suffix or (path.suffix.lower() not in DATABASE_SUFFIXES and path.is_dir())


def database_places(path: Path, names: Sequence[str], saved: Mapping[str, Any]) -> dict[Path, dict[str, str]]:
    """Each database or folder to write, with the name there of each of its tables.

    Copies from a saved model are named 1/students, 2/students and so on, and go to PATH_1, PATH_2 and so on.
    """
    places: dict[Path, dict[str, str]] = {}
    keys = saved.get("keys", {})
    for name in names:
        copy = re.fullmatch(r"(\d+)/(.+)", name, re.DOTALL)
        if copy and name not in keys and copy[2] in keys:
            places.setdefault(_numbered(path, copy[1]), {})[name] = copy[2]
        else:
            places.setdefault(path, {})[name] = name
    return places


def _numbered(path: Path, number: str) -> Path:
    if path.name in ("", "..") or (path.suffix and is_folder(path)):
        return path / f"copy_{number}"
    return path.with_stem(f"{path.stem}_{number}")


def table_files(path: Path, names: Sequence[str]) -> dict[str, Path]:
    """The file that holds each table of this folder or database."""
    if not is_folder(path):
        return dict.fromkeys(names, path)
    return {name: path / f"{stem}.csv" for name, stem in zip(names, member_names(names), strict=True)}


def check_database(path: Path, names: Sequence[str]) -> None:
    """Refuse now what would fail later, or would replace a database that may be the real one."""
    if is_folder(path) and path.is_dir():
        for file in table_files(path, names).values():
            check_writable(file, (".csv",))
        return
    if is_folder(path) and (path.exists() or path.is_symlink()):
        raise InputError(f"{path} is not a folder. Name one, or a file that ends in .duckdb or .sqlite.")
    check_writable(path, DATABASE_SUFFIXES)
    if is_folder(path):
        return
    target = path.resolve()
    for log in (target.with_name(target.name + ending) for ending in _LOGS):
        if log.exists():
            raise InputError(
                f"{path} has {log.name} beside it, so a program is changing it or was cut short. "
                "Close that program, or write somewhere else."
            )
    if target.exists() and not (target.is_file() and _is_replaceable(target, path.suffix.lower())):
        raise InputError(
            f"{path} is in use, or holds what Dither did not write, which may be real data. "
            "Close or remove it, or write somewhere else."
        )


def _is_replaceable(file: Path, suffix: str) -> bool:
    return not file.stat().st_size or bool(_ENGINES[suffix].is_ours(file))


def write_database(tables: Mapping[str, Table], path: Path, saved: Mapping[str, Any]) -> None:
    """A database also gets the `keys` of the `saved` model, and the `public` tables that these tables refer to."""
    check_database(path, list(tables))
    if is_folder(path):
        try:
            path.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make {path}: {error.strerror}. Write somewhere else.") from None
        for name, file in table_files(path, list(tables)).items():
            write_table(tables[name], file)
        return
    keys = saved.get("keys", {})
    keyed = {name: Keyed.of(rows, keys.get(name, {})) for name, rows in tables.items()}
    referred = {each.table for table in keyed.values() for each in table.references}
    public = {
        name: Keyed.of(_public_rows(content), keys.get(name, {}))
        for name, content in saved.get("public", {}).items()
        if name in referred
    }
    with replacing(path) as draft:
        _ENGINES[path.suffix.lower()].write(constrained(public | keyed), draft)


def _public_rows(content: Mapping[str, Any]) -> Table:
    columns = []
    for cells, kind in zip(content["columns"], content["types"], strict=True):
        filled = [cell or 0 for cell in cells] if kind == "integer" else cells  # the other types take None
        columns.append(column_of(filled, kind, [cell is None for cell in cells]))
    return Table(tuple(content["names"]), tuple(content["types"]), tuple(columns))
