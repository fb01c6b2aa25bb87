"""One Stata, SPSS or SAS file, through ReadStat: its dictionary of variables, and its rows in chunks.

Privacy. A cell is handed on as the double or the text that the file holds, whatever the other cells of its chunk are.
Text is decoded cell by cell, in a way that the project or the file's header fixes.
"""

import mmap
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dither._internal.compression import content_name
from dither._internal.errors import InputError, needing
from dither._internal.files.read.delimited import require_few_columns
from dither._internal.files.read.package_times import Package, Scale, scale_of
from dither._internal.files.table import Column, Table, column_of
from dither._internal.notes import Note
from dither._internal.spec import ColumnType

Code = float | str

CHUNK_CELLS = 5_000_000

_READERS: dict[str, tuple[Package, str]] = {
    ".dta": ("stata", "read_dta"),
    ".sav": ("spss", "read_sav"),
    ".zsav": ("spss", "read_sav"),
    ".sas7bdat": ("sas", "read_sas7bdat"),
    ".xpt": ("sas", "read_xport"),
}
_NAMES: dict[Package, str] = {"stata": "Stata", "spss": "SPSS", "sas": "SAS"}
_UNICODE_STATA = re.compile(rb"<stata_dta><header><release>(?!117)")
# Display formats with a fixed number of decimals, other than the one that SPSS gives to any new variable.
_DECIMALS = re.compile(r"%-?\d+[.,][1-9]\d*fc?|(?!F8\.2$)(F|COMMA|DOLLAR|DOT|PCT|PERCENT)?\d+\.[1-9]\d*")
_BYTES = "iso8859-1"  # gives each byte as one character
_WESTERN = {byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(0x80, 0xA0)}
_RECORD = 80  # bytes, of a transport file


@dataclass(frozen=True)
class Variable:
    name: str
    is_text: bool
    is_single: bool  # a float of four bytes
    exact: int  # up to which it holds every whole number
    shows_decimals: bool
    scale: Scale | None
    label: str
    labels: tuple[tuple[Code, str], ...]
    missing: tuple[tuple[Code, Code], ...]  # the ends of each of SPSS's user-defined ranges or values


class StatisticalFile:
    def __init__(self, path: Path, encoding: str | None, unpacked: Path | None = None) -> None:
        """If the file at `path` is compressed, its `unpacked` copy is read."""
        self._path, self._content = path, unpacked or path
        self._suffix = Path(content_name(path)).suffix.lower()
        if self._suffix not in _READERS:
            raise InputError(
                f"{path.name} holds {content_name(path)!r}, which is not what its own name says. Rename it."
            )
        self.package, self._reader = _READERS[self._suffix]
        self.notes: list[Note] = []
        self.is_western = False  # whether some text was not UTF-8, in a file that does not say what it is
        self._by_cell = encoding is None and self._lacks_encoding()
        self._encoding = _BYTES if self._by_cell else encoding
        self._state = _state(path)
        with warnings.catch_warnings(action="error", category=UserWarning):  # of two variables with one name
            _, self._header = self._read(metadataonly=True)
        if not self._header.column_names or not all(self._header.column_names):
            raise self._damaged("it has no variables, or one with no name")
        require_few_columns(len(self._header.column_names), path.name)
        if self._suffix == ".xpt":
            self._require_one_whole_table()
        formats = self._catalog() if self.package == "sas" else {}
        self.variables = tuple(self._variable(name, formats) for name in self._header.column_names)

    def chunks(self, places: Sequence[int]) -> Iterator[Table]:
        """The variables at these places, named f0, f1 and so on by their place. The last chunk can be empty."""
        names = [self._header.column_names[i] for i in places]
        types: tuple[ColumnType, ...] = tuple(
            "text" if self.variables[i].is_text else "number" for i in places
        )
        done, size = 0, max(CHUNK_CELLS // sum(map(self._weight, names)), 1)
        while True:
            cells, _ = self._read(usecols=names, row_offset=done, row_limit=size)
            columns = (self._column(cells.pop(name), kind) for name, kind in zip(names, types, strict=True))
            chunk = Table(tuple(f"f{i}" for i in places), types, tuple(columns))
            yield chunk
            done += len(chunk)
            if len(chunk) < size or done == self._header.number_rows:
                break
        if _state(self._path) != self._state:  # each chunk opens it again, so a row could have come twice
            raise InputError(f"{self._path.name} was changed while it was read. Try again.")
        if done < (self._header.number_rows or 0):
            raise self._damaged(f"it has {done:,} of its {self._header.number_rows:,} rows")

    def _weight(self, name: str) -> int:
        """The memory that one cell can take, where a number takes 1."""
        return 1 + int(self._header.variable_storage_width[name]) // 32

    def _column(self, cells: list[Any], kind: ColumnType) -> Column:
        if kind == "text":
            return column_of([self._text(cell or "") for cell in cells], kind)
        numbers = np.array(cells, np.float64)  # None, for any of the package's own missing values, is NaN
        return column_of(numbers, kind, np.isnan(numbers))

    def _read(self, **options: Any) -> tuple[Any, Any]:
        if self.package == "spss":  # so that the dictionary has its missing values
            options["user_missing"] = True
        try:
            return self._call(self._reader, self._content, disable_datetime_conversion=True, **options)
        except _Unreadable as error:
            if not re.search("codec|encoding|character set", str(error)):
                raise self._damaged(str(error)) from None
            raise InputError(
                f"{self._path.name} has text that cannot be read as {self._encoding or 'the file says'}, or is "
                "damaged. Give the right --encoding, such as cp1252 (in dither.toml, layout.encoding)."
            ) from None

    def _call(self, reader: str, path: Path, **options: Any) -> tuple[Any, Any]:
        with needing("stats", f"Reading {self._path.name}"):
            import pyreadstat
        path.open("rb").close()  # ReadStat would not say why it cannot open a file
        encoding = self._encoding and self._encoding.upper().replace("_", "-")  # as iconv spells it
        try:
            read = getattr(pyreadstat, reader)
            found: tuple[Any, Any] = read(path, encoding=encoding, output_format="dict", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, *_PARSING_ERRORS) as error:
            raise _Unreadable(str(error)) from None
        return found

    def _damaged(self, reason: str) -> InputError:
        return InputError(
            f"{self._path.name} is damaged, is cut short, has a password, or is not a file of {_NAMES[self.package]} "
            f"({reason.rstrip('.')}). Copy or save it again."
        )

    def _lacks_encoding(self) -> bool:
        """Transport files, and those of Stata before version 14, do not say how their text is encoded."""
        with self._content.open("rb") as file:
            return self._suffix == ".xpt" or (
                self._suffix == ".dta" and not _UNICODE_STATA.match(file.read(40))
            )

    def _text(self, written: str) -> str:
        if written.isascii() or not self._by_cell:
            return written
        try:
            return written.encode(_BYTES).decode()
        except UnicodeEncodeError:  # ReadStat takes Stata's longest strings as UTF-8 already
            return written
        except UnicodeDecodeError:
            self.is_western = True
            return written.translate(_WESTERN)

    def _variable(self, name: str, formats: Mapping[str, Mapping[Any, str]]) -> Variable:
        header = self._header
        stored, display = header.readstat_variable_types[name], header.original_variable_types[name]
        is_text = stored == "string"
        labels = header.variable_value_labels.get(name) or formats.get(_format_name(display or ""), {})

        def code(value: Any) -> Code:
            return self._text(value) if is_text else float(value)

        return Variable(
            self._text(name),
            is_text,
            stored == "float",
            2 ** self._bits(name),
            bool(_DECIMALS.fullmatch(display or "")),
            None if is_text else scale_of(self.package, display),
            self._text(header.column_names_to_labels[name] or "").strip(),
            # Among numbers, a letter is one of Stata's or SAS's missing values, which are read as no value.
            tuple(
                (code(value), self._text(label).strip())
                for value, label in labels.items()
                if isinstance(value, str) == is_text and value == value and label.strip()
            ),
            tuple((code(ends["lo"]), code(ends["hi"])) for ends in header.missing_ranges.get(name, ())),
        )

    def _bits(self, name: str) -> int:
        """Of precision. SAS can leave out the last bytes of a double."""
        if self._header.readstat_variable_types[name] == "float":
            return 24
        is_cut = self.package == "sas" and self._header.readstat_variable_types[name] != "string"
        return 53 - 8 * (8 - min(self._header.variable_storage_width[name], 8)) if is_cut else 53

    def _catalog(self) -> dict[str, Mapping[Any, str]]:
        """SAS keeps value labels apart: in a catalog of the same name, one called formats, or the only one."""
        beside = {
            file.stem.lower(): file for file in self._path.parent.glob("*.[sS][aA][sS]7[bB][cC][aA][tT]")
        }
        only = next(iter(beside.values())) if len(beside) == 1 else None
        if not (
            file := beside.get(Path(content_name(self._path)).stem.lower()) or beside.get("formats") or only
        ):
            return {}
        try:
            _, catalog = self._call("read_sas7bcat", file)
        except _Unreadable as error:
            self.notes.append(
                Note(f"{file.name} cannot be read ({error}), so its value labels are not used.")
            )
            return {}
        return {_format_name(name): labels for name, labels in catalog.value_labels.items()}

    def _require_one_whole_table(self) -> None:
        """A transport file has no count of rows. ReadStat would take a second table for more rows of the first."""
        with (
            self._content.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            start = content.find(b"HEADER RECORD*******OBS") + _RECORD
            if content.find(b"HEADER RECORD*******MEMB", start) >= 0:
                raise InputError(f"{self._path.name} holds several tables. Export each to a file of its own.")
            row = sum(self._header.variable_storage_width.values()) or 1
            padding = content[len(content) - (len(content) - start) % row :]
            if len(content) % _RECORD or padding.strip(b" \0"):
                raise self._damaged("it ends within a row")


class _Unreadable(Exception):
    """ReadStat's reason."""


# What pyreadstat lets out when a file's own figures make no sense.
_PARSING_ERRORS = (UserWarning, ValueError, LookupError, OverflowError, TypeError)


def _state(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _format_name(display: str) -> str:
    """Of a SAS format, without its width."""
    return re.sub(r"\d*\.?\d*$", "", display).upper()
