"""Deployments from files, in our format or OpenDP's."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from dither._internal.advice.deployment import Deployment
from dither._internal.advice.documents import SUFFIXES, read_document, validated
from dither._internal.advice.opendp import from_opendp, is_opendp
from dither._internal.advice.registry import Record, records_in, shipped
from dither._internal.errors import InputError

_MAX_FILES = 2000


def read_deployment(path: Path) -> Deployment:
    content = read_document(path)
    if is_opendp(content):
        return from_opendp(content, path)
    return validated(Deployment, content, f"{path} is not a valid deployment:")


def read_records(paths: Sequence[Path]) -> list[Record]:
    """From files and folders of files. With none, the records that ship with Dither."""
    if not paths:
        return shipped()
    records = [record for path in paths for file in files_in(path) for record in _records(file)]
    id, count = Counter(record.id.casefold() for record in records).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} records have the id {id!r}. Give each its own, or leave one out.")
    return records


def files_in(path: Path) -> list[Path]:
    path = path.expanduser()
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in SUFFIXES)
    if not 0 < len(files) <= _MAX_FILES:
        raise InputError(
            f"{path} has {len(files):,} TOML or YAML files. Name a folder with 1 to {_MAX_FILES:,}."
        )
    return files


def _records(path: Path) -> list[Record]:
    content = read_document(path)
    if is_opendp(content):
        return [from_opendp(content, path)]
    several = all(isinstance(value, dict) for value in content.values())
    id = "".join(letter if letter.isalnum() else "-" for letter in path.stem).strip("-")
    return records_in(content if several else {id: content}, path)
