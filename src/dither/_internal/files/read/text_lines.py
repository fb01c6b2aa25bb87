"""From the bytes of a text file, compressed or not, to its lines."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from dither._internal.encodings import detect_encoding, open_file
from dither._internal.errors import InputError

MAX_LINE = 2_000_000  # characters

_WESTERN = ("cp1252", "iso8859-1")
_BLOCK = 1 << 16  # characters
_MISREAD = re.compile("[\xc2\xc3][\x80-\xbf]|\xe2\u20ac")  # how UTF-8's accents and quotes look in those


def lines(path: Path, encoding: str) -> Iterator[str]:
    """Each line, ending in one line feed. Text in another encoding is refused, and never garbled."""
    return chain.from_iterable(_blocks(path, encoding))


def _blocks(path: Path, encoding: str) -> Iterator[list[str]]:
    number = 0
    try:
        with open_file(path, encoding) as text:
            while start := text.read(_BLOCK):
                block = io.StringIO(start + text.readline(MAX_LINE + 1)).readlines()
                if encoding in _WESTERN and not start.isascii() and _is_misread(start):
                    if detect_encoding(path) == "utf-8":
                        raise _wrong_encoding(path, encoding, "it")
                    where = _first_undecodable(path, "utf-8")
                    raise InputError(
                        f"Cannot read {path.name}: {where} is not utf-8 text like the rest. Correct it."
                    )
                number, last = number + len(block), block[-1].removesuffix("\n")
                if len(last) > MAX_LINE:  # the others lie within the block
                    raise InputError(
                        f"{path.name}: line {number:,} is longer than the limit of {MAX_LINE:,} characters. "
                        "Check that the file is a table, with one row on each line."
                    )
                yield [*block[:-1], last + "\n"]
    except UnicodeError:
        raise _wrong_encoding(path, encoding, _first_undecodable(path, encoding)) from None


def _is_misread(text: str) -> bool:
    """Whether most of its accents are UTF-8 that was read as Western. An id that is garbled would be another unit."""
    return 3 * len(_MISREAD.findall(text)) >= len(text) - len(text.encode("ascii", "ignore"))


def _first_undecodable(path: Path, encoding: str) -> str:
    try:
        with open_file(path, encoding, "replace") as text:
            pieces = enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1)
            return next((f"line {number:,}" for number, line in pieces if "\ufffd" in line), "it")
    except UnicodeError:  # UTF-16 without its mark
        return "it"


def _wrong_encoding(path: Path, encoding: str, where: str) -> InputError:
    likely = detect_encoding(path)
    remedy = (
        "Correct that line"
        if likely == encoding
        else f'It looks like "{likely}". Save it as {encoding} again'
    )
    return InputError(
        f"Cannot read {path.name}: {where} is not {encoding} text. {remedy}, or name its encoding: "
        "layout.encoding in dither.toml, or --encoding for a new table."
    )
