"""Where a table's rows are: in a file, in a folder or pattern of like files, or in memory."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

from dither._internal.compression import content_name, is_compressed, plain_name
from dither._internal.errors import InputError
from dither._internal.files.read.databases.addresses import DatabaseTable

Format = Literal[
    "text", "json", "workbook", "parquet", "arrow", "dta", "sav", "sas7bdat", "xpt", "arrays", "pictures"
]
MAX_FILES = 100_000
_MARKED_BYTES = 1 << 20

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".asc", ".data"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".ipc", ".feather"), "arrow"),
    ".dta": "dta",
    **dict.fromkeys((".sav", ".zsav"), "sav"),
    ".sas7bdat": "sas7bdat",
    ".xpt": "xpt",
    ".npz": "arrays",
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), "pictures"),
}
IMAGES = ("arrays", "pictures")
STATISTICAL = ("dta", "sav", "sas7bdat", "xpt")
_READABLE = (
    "Dither reads .csv, .tsv, .txt, .jsonl, .json, .dta, .sav, .sas7bdat and .xpt, each also as .gz, .zip, .bz2, .xz "
    "or .zst. It reads .parquet, .arrow, .feather, .xlsx, .xls and .ods only as they are. "
    "Images are an .npz file, or a folder of class folders."
)
_HIDDEN = (".", "_", "~$")
_SIDE = (".txt", ".json")  # notes and metadata often lie beside the data
_VAGUE = (".dat", ".asc", ".data", ".zip")  # and these may be anything, even a copy of it
_CLUTTER = re.compile(
    r"\.|~\$|_[^.]*$|(readme|licen[cs]e|thumbs\.db|desktop\.ini|dither\.(toml|ledger))\b", re.IGNORECASE
)
_NOT_TEXT = re.compile(rb"\xd0\xcf|PK\x03|\t[\0-\x08]|[\s\0\xef\xbb\xbf\xfe\xff]*<")  # workbooks and markup
_CATALOG = "catalog:"
_ADDRESS = re.compile(rf"{_CATALOG}.|[a-z][a-z0-9+.-]+://.")
_WILDCARD = re.compile(r"[*?]|\[.+\]")


def _suffix(file: Path) -> str:
    """That of its contents if it is compressed. A zip archive need not show it."""
    if not is_compressed(file):
        return file.suffix.lower()
    inner = Path(plain_name(file).lower()).suffix
    return ".zip" if file.suffix.lower() == ".zip" and inner not in _FORMATS else inner


def _format(file: Path) -> Format | None:
    """By its name alone."""
    if not is_compressed(file):
        return _FORMATS.get(file.suffix.lower())
    found = "text" if _suffix(file) == ".zip" else _FORMATS.get(_suffix(file))
    return found if found in ("text", "json", *STATISTICAL) else None


def _true_format(file: Path) -> Format | None:
    if file.suffix.lower() == ".xls" and _is_tabbed(file):
        return "text"
    return _format(Path(content_name(file) + ".gz") if _suffix(file) == ".zip" else file)


def _is_tabbed(file: Path) -> bool:
    """Many systems export "for Excel" by giving the suffix .xls to text with tabs."""
    try:
        with file.open("rb") as content:
            start = content.read(4096)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    return b"\t" in start and not _NOT_TEXT.match(start)


def _is_table(relative: Path) -> bool:
    """Hidden files, Spark's markers and the lock files of spreadsheets are not part of a table."""
    return bool(_format(relative)) and not any(part.startswith(_HIDDEN) for part in relative.parts)


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    if not parts or not pattern:
        return parts == pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _matching(root: Path, pattern: Path) -> Iterator[Path]:
    """The files that match, and the folders that might hold more but are not entered.

    Unlike a glob, this does not pass over a folder that it cannot open.
    """

    def fail(error: OSError) -> None:
        raise error

    for folder, subfolders, names in os.walk(root, onerror=fail):
        within = Path(folder).relative_to(root)
        if {"_delta_log", ".hoodie"} & set(subfolders):
            raise InputError(
                f"{folder} keeps old versions of its rows beside the current ones. Export a snapshot."
            )
        deeper = "**" in pattern.parts or len(within.parts) + 1 < len(pattern.parts)
        linked = [name for name in subfolders if deeper and Path(folder, name).is_symlink()]
        entered = [name for name in subfolders if deeper and not name.startswith(_HIDDEN)]
        for name in subfolders:
            is_skipped = deeper and (name in linked or name not in entered)
            if is_skipped and _may_hold(within / name, pattern) and not name.startswith((".", "_temporary")):
                yield root / within / name
        subfolders[:] = entered
        here, steps = root / within, within.parts
        yield from (here / name for name in names if _matches((*steps, name), pattern.parts))


def _may_hold(folder: Path, pattern: Path) -> bool:
    return any(_matches(folder.parts, pattern.parts[:end]) for end in range(len(pattern.parts))) or (
        "**" in pattern.parts and _matches((*folder.parts, pattern.name), pattern.parts)
    )


def _file_id(file: Path) -> object:
    status = file.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else file.resolve()


def content_digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@dataclass(frozen=True)
class Files:
    path: Path  # absolute
    copied: bool = False  # into the engine, as all other formats are, even if it is Parquet
    on_spark: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def table_name(self) -> str:
        """The name without suffixes or wildcards, in lower case, with `_` for other characters.

        SQL needs quotes round a name that starts with a digit, so such a pattern takes the name of its folder.
        """
        stem = self.path.name.lstrip(".").split(".")[0]
        if self._search and not self.path.is_dir():
            stem = _WILDCARD.split(stem)[0].strip("_- ") or self._search[0].name
            if stem[:1].isdigit():
                stem = self._search[0].name
        name = re.sub(r"\W", "_", stem.lower())
        return f"table_{name}" if name[:1].isdigit() else name

    @property
    def in_place(self) -> bool:
        """Parquet is read where it lies. Everything else is parsed once and kept."""
        return self.format == "parquet" and not self.copied

    @cached_property
    def _search(self) -> tuple[Path, Path] | None:
        """A folder and a pattern within it. A name that exists is never a pattern."""
        if os.path.isdir(self.path):  # noqa: PTH112  (unlike Path, these do not raise where access is denied)
            return self.path, Path("**/*")
        root = next(filter(os.path.exists, (self.path, *self.path.parents)))
        pattern = self.path.relative_to(root)
        if not _WILDCARD.search(str(pattern)):
            return None
        return root, pattern / "*" if pattern.name == "**" else pattern

    @cached_property
    def _matched(self) -> list[Path]:
        try:
            if not self._search:
                return [self.path] if self.path.is_file() else []
            # Spark leaves a hidden checksum beside each file.
            shown = (file for file in _matching(*self._search) if not file.name.startswith("."))
            files = sorted(islice(shown, MAX_FILES + 1))
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
        if len(files) > MAX_FILES:
            raise InputError(f"{self.path} holds over {MAX_FILES:,} files, which is the limit. Merge some.")
        return files

    @cached_property
    def _listed(self) -> list[Path]:
        if not self._search:
            return self._matched
        files = [file for file in self._matched if _format(file) and not file.name.startswith(_HIDDEN)]
        files = list(filter(Path.is_file, files))
        files = [file for file in files if _suffix(file) not in _VAGUE] or files
        if self.path.is_dir():
            tables = [file for file in files if _suffix(file) not in _SIDE and _format(file) not in IMAGES]
            classed = [file for file in files if _format(file) in IMAGES and file.parent != self.path]
            several = len({file.parent for file in classed}) > 1
            files = (
                tables
                or (classed if several else [file for file in files if _suffix(file) in _SIDE])
                or files
            )
        else:  # plots often lie beside the data too
            files = [file for file in files if _format(file) not in IMAGES] or files
        return sorted({_file_id(file): file for file in reversed(files)}.values())

    @property
    def passed_over(self) -> list[Path]:
        """What lies among the table's files and is not read, though it could hold rows."""
        read = set(self._listed)
        others = (file for file in self._matched if file not in read and not _CLUTTER.match(file.name))
        skipped = (file for file in self._matched if file.name.startswith("_") and file.is_dir())
        files = (file for file in others if _format(file) not in IMAGES)
        ids = self.ids
        return sorted({*skipped, *(file for file in files if not file.exists() or _file_id(file) not in ids)})

    @cached_property
    def empty(self) -> list[Path]:
        """Parts with no bytes, such as Spark leaves."""
        return [file for file in self._listed if self._search and not file.stat().st_size]

    @cached_property
    def found(self) -> list[Path]:
        """The files that are there now, each once, however many links lead to it."""
        empty = set(self.empty)
        return [file for file in self._listed if file not in empty]

    @property
    def ids(self) -> dict[object, Path]:
        """What tells the files apart from all others. Those out of reach are for reading to report."""
        try:
            return {_file_id(file): file for file in self.found}
        except InputError:
            return {}

    def marks(self) -> list[str]:
        """Hashes, of which one stays the same if the table grows, and another if it is copied or moved."""
        marks = [hashlib.sha256(os.fsencode(self.path.resolve())).hexdigest()]
        for file in {*self.found[:3], *self.found[-3:]}:
            with suppress(OSError), file.open("rb") as content:
                start = f"{file.stat().st_size} ".encode() + content.read(_MARKED_BYTES)
                marks.append(hashlib.sha256(start).hexdigest())
        return marks

    @cached_property
    def format(self) -> Format:
        """The one format of the files. Refuses a table that has none, or several."""
        if not self.found:
            problem = (
                f"has no table files. {_READABLE}" if self._search else "does not exist. Check the path."
            )
            raise InputError(f"{self.path} {problem}")
        first = self.found[0]
        if not (found := _true_format(first)):
            raise InputError(f"Cannot read {first.name}. {_READABLE}")
        if other := next((file for file in self.found if _true_format(file) != found), None):
            raise InputError(
                f"{self.path} holds files of different kinds, such as {first.name} and {other.name}. "
                f"Give a pattern in quotes, such as '{self.name}/*{first.suffix}'."
            )
        return found

    @property
    def is_workbook(self) -> bool:
        return _format(self.path) == "workbook"

    @property
    def root(self) -> Path | None:
        """The folder that is searched, unless this is one file."""
        return self._search[0] if self._search else None

    @cached_property
    def partitioned(self) -> bool:
        """Whether folders such as `year=2025` stand for columns."""
        return bool(self._search and "=" in str(self.found[0].parent.relative_to(self._search[0])))

    @cached_property
    def _resolved(self) -> set[Path]:
        return {self.path.resolve(), *map(Path.resolve, self.ids.values())}

    def would_read(self, file: Path) -> bool:
        """Whether a file written there would be, or would replace, a part of this table."""
        file = file.resolve()
        if file in self._resolved:
            return True
        if not self._search or not file.is_relative_to(root := self._search[0].resolve()):
            return False
        if self.found and _format(self.found[0]) in IMAGES:
            return not file.suffix or _format(file) in IMAGES
        return (
            _format(file) not in IMAGES
            and (_suffix(file) not in _VAGUE or all(_suffix(own) in _VAGUE for own in self.found[:1]))
            and _is_table(file.relative_to(root))
            and _matches(file.relative_to(root).parts, self._search[1].parts)
        )


@dataclass(frozen=True, eq=False, repr=False)
class Frame:
    """A pandas, Polars, Arrow or Spark table."""

    name: str
    rows: Any

    @property
    def on_spark(self) -> bool:
        return any(
            kind.__name__ == "DataFrame" and kind.__module__.startswith("pyspark.sql")
            for kind in type(self.rows).__mro__
        )


@dataclass(frozen=True)
class Address:
    """Where Spark finds a table: `catalog:sales.orders`, or a URI of Parquet files."""

    text: str
    on_spark: ClassVar[bool] = True

    @classmethod
    def parse(cls, text: object) -> "Address | None":
        if not (isinstance(text, str) and _ADDRESS.match(text)):
            return None
        if re.match(r"[^/]*//[^/]*:[^/]*@", text):
            raise InputError(
                "A table's address is public, so it cannot hold a password. Give that to Spark instead."
            )
        return cls(text)

    @property
    def table(self) -> str | None:
        return self.text.removeprefix(_CATALOG) if self.text.startswith(_CATALOG) else None

    @property
    def name(self) -> str:
        return self.table or self.text

    @property
    def table_name(self) -> str:
        if self.table:
            return re.sub(r"\W", "_", self.table.rpartition(".")[2].strip("`").lower())
        steps = [_WILDCARD.split(step)[0].split(".")[0].strip("_- ") for step in self.text.split("/")]
        return re.sub(r"\W", "_", next(filter(None, reversed(steps))).lower())

    @property
    def files(self) -> Files | None:
        """The same files by their path, if they are on this machine."""
        return Files(Path(urlsplit(self.text).path)) if self.text.startswith("file://") else None


Origin = Files | Frame | DatabaseTable


def readable(*origins: Origin) -> list[Path]:
    """What a connection must be allowed to open in order to load these. Other formats are copied for it."""
    files = (file for origin in origins if isinstance(origin, Files) for file in origin.found)
    return [file.resolve() for file in files if _format(file) == "parquet"]
