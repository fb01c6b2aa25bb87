"""Names for the sheets of a workbook, the members and columns of a data package, and the tables of a database."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import count

from dither._internal.files.variable_names import SPSS_LENGTH, STATA_LENGTH, spss_name, stata_name

_SHEET_LENGTH = 31  # in UTF-16 units
_MEMBER_LENGTH = 60  # so that a name in any script is within a file system's 255 bytes
_FOLDER_LENGTH = 100
_FIELD_LENGTH = 200  # only of a name that has to be numbered
# Spreadsheets would also read _x0041_ in a name as the letter A.
_NOT_IN_SHEETS = re.compile(r"[\[\]:*?/\\\0-\x1f\x7f-\x9f\ufffe\uffff]|^'|'$|(?<=_)x(?=[0-9A-Fa-f]{4})")
_DEVICES = ["con", "prn", "aux", "nul", *(f"{port}{n}" for port in ("com", "lpt") for n in range(10))]


def sheet_names(wanted: Sequence[str]) -> list[str]:
    """Each name as it is if Excel allows that, and otherwise one like it. Excel keeps History for itself."""
    allowed = [_NOT_IN_SHEETS.sub("_", _cut(name, _SHEET_LENGTH)) or "_" for name in wanted]
    return _distinct(wanted, allowed, _SHEET_LENGTH, reserved=["history"])


def member_names(wanted: Sequence[str]) -> list[str]:
    """Stems of files that can be unpacked side by side on any system. Windows keeps its devices' names."""
    allowed = [re.sub(r"[^\w-]", "_", _cut(name, _MEMBER_LENGTH)) or "_" for name in wanted]
    return _distinct(wanted, allowed, _MEMBER_LENGTH, reserved=_DEVICES)


def folder_names(wanted: Sequence[str]) -> list[str]:
    """Of folders that stay apart on any system, and are not hidden. Windows drops a dot or space at the end."""
    unfit = r'^[._~]|[\0-\x1f/\\:*?"<>|]|[. ]$'
    allowed = [re.sub(unfit, "-", name[:_FOLDER_LENGTH]) or "-" for name in wanted]
    allowed = [name.replace(".", "-") if name.split(".")[0].lower() in _DEVICES else name for name in allowed]
    return _distinct(wanted, allowed, _FOLDER_LENGTH, reserved=_DEVICES)


def resource_names(wanted: Sequence[str]) -> list[str]:
    """In the few characters that a data package allows."""
    allowed = [re.sub(r"[^a-z0-9_-]", "_", name.lower()[:_MEMBER_LENGTH]) or "_" for name in wanted]
    return _distinct(wanted, allowed, _MEMBER_LENGTH, reserved=[])


def field_names(wanted: Sequence[str]) -> list[str]:
    """Of a CSV file's columns, as its readers take them: with no space or byte-order mark at either end."""
    allowed = [name.replace("\ufeff", "").strip() or "_" for name in wanted]
    return _distinct(wanted, allowed, _FIELD_LENGTH, reserved=[])


def sql_names(wanted: Sequence[str], tables: bool = False) -> list[str]:
    """Of columns or tables. Quotes allow all but an empty name or a NUL, and SQLite keeps sqlite_ tables for itself."""
    allowed = [name.replace("\0", "_") or "_" for name in wanted]
    allowed = [f"_{name}" if tables and name.lower().startswith("sqlite_") else name for name in allowed]
    return _distinct(wanted, allowed, _FIELD_LENGTH, reserved=[])


def stata_names(wanted: Sequence[str]) -> list[str]:
    return _distinct(wanted, list(map(stata_name, wanted)), STATA_LENGTH, reserved=[])


def spss_names(wanted: Sequence[str]) -> list[str]:
    """A name that has to be numbered is cut to what fits in any script."""
    return _distinct(wanted, list(map(spss_name, wanted)), SPSS_LENGTH // 3, reserved=[])


def utf16_length(text: str) -> int:
    """Excel counts an emoji as two characters."""
    return len(text.encode("utf-16-le")) // 2


def _cut(text: str, length: int) -> str:
    return text.encode("utf-16-le")[: 2 * length].decode("utf-16-le", errors="ignore")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.upper().casefold())


def _distinct(
    wanted: Sequence[str], allowed: Sequence[str], length: int, reserved: Collection[str]
) -> list[str]:
    """Names that clash get a number. Those that needed no change are served first, so that they stay so."""
    names, taken = list(allowed), set(reserved)
    clashing = []
    for i in sorted(range(len(names)), key=lambda i: names[i] != wanted[i]):
        if _folded(names[i]) in taken:
            clashing.append(i)
        taken.add(_folded(names[i]))
    for i in clashing:
        numbered = (_cut(names[i], length - len(f"_{n}")) + f"_{n}" for n in count(2))
        names[i] = next(name for name in numbered if _folded(name) not in taken)
        taken.add(_folded(names[i]))
    return names
