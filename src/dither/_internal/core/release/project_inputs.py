"""Keeping a folder of synthetic tables off the real ones, whose names they have."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from dither._internal.errors import InputError
from dither._internal.files.read import Address, Files
from dither._internal.spec import PROJECT_FILE, parse_project


def require_no_project_input(files: Collection[Path]) -> None:
    """A release or a saved model has no project at hand, so this looks at those here and around the files."""
    folders = {Path.cwd(), *(folder for file in files for folder in file.resolve().parents)}
    for table in (table for folder in folders for table in _inputs(folder)):
        for file in filter(table.would_read, files):
            raise InputError(f"{file} is among a project's own files. Write somewhere else.")


def _inputs(folder: Path) -> Iterator[Files]:
    with suppress(OSError, UnicodeError, InputError):  # most folders are no project
        for table in parse_project((folder / PROJECT_FILE).read_text("utf-8-sig")).tables.values():
            if table.path and not Address.parse(table.path):
                yield Files(folder / Path(table.path).expanduser())
