"""An answer as a file. Each says which days it is for, in its name and within."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dither._internal.core.release import Release, write_book
from dither._internal.errors import InputError
from dither._internal.files import Table, scratch_folder, unused_name
from dither._internal.files.write import print_csv
from dither._internal.server.refusals import Refusal
from dither._internal.server.wording import for_analyst

Suffix = Literal["csv", "xlsx", "zip"]
MEDIA_TYPES: dict[Suffix, str] = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "zip": "application/zip",
}


@dataclass(frozen=True)
class Download:
    name: str  # made of digits and the project's own words, so it is safe in a header
    content: bytes


def download(release: Release, suffix: Suffix, table: str | None, work: Path, stem: str) -> Download:
    covers = release.label.covers
    name = f"{stem}{'-' + covers.replace('..', '-to-') if covers else ''}.{suffix}"
    try:
        if suffix == "csv":
            print_csv(_with_days(release._shown(table).with_intervals, covers), text := io.StringIO())
            return Download(name, text.getvalue().encode())
        with scratch_folder(work) as folder:
            write_book(release, release.names, folder / name, False)
            return Download(name, (folder / name).read_bytes())
    except InputError as error:
        if str(work) in str(error):  # a fault of the disk, and none of the request
            raise
        raise Refusal("input", for_analyst(str(error))) from None


def _with_days(table: Table, covers: str | None) -> Table:
    """The column goes last, where it moves no other."""
    if not covers:
        return table
    title = unused_name("days_covered", table.names)
    return table.beside(Table.single(title, [covers] * len(table), "text"))
