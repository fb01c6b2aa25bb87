"""From the bytes of a text file, compressed or not, to its lines."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

from dither._internal.errors import InputError

MAX_LINE = 2_000_000  # characters

_WESTERN = ("cp1252", "iso8859-1")
_UNDECODED = re.compile("[\udc80-\udcff]")
_BLOCK = 1 << 16  # characters


@contextmanager
def _opened(path: Path, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(
            path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding, errors=errors
        ) as text:
            yield text
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path.name} is not a whole gzip file. Export or copy it again.") from None


def _as_utf8(path: Path, enough: int = _BLOCK) -> tuple[int, bytes]:
    """How many characters beyond ASCII it has when read as UTF-8, and about `enough` of the bytes that are not."""
    wide, odd = 0, bytearray()
    with _opened(path, "utf-8", "surrogateescape") as text:
        while (block := text.read(_BLOCK)) and len(odd) < enough:
            if not block.isascii():
                undecoded = "".join(_UNDECODED.findall(block)).encode(errors="surrogateescape")
                wide += len(block) - len(block.encode("ascii", "ignore")) - len(undecoded)
                odd += undecoded
    return wide, bytes(odd)


def detect_encoding(path: Path) -> str:
    """UTF-8 or UTF-16 if it is one of them, and otherwise the Western encoding that Windows saves."""
    with _opened(path, "latin-1") as text:
        start = text.read(4).encode("latin-1")
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "utf-16"
    if re.fullmatch(b"[^\0]\0[^\0]\0|\0[^\0]\0[^\0]", start):
        return "utf-16-le" if start[0] else "utf-16-be"
    wide, odd = _as_utf8(path)
    if wide >= len(odd):  # UTF-8 with a few damaged bytes is refused by `lines`, and not garbled
        return "utf-8"
    return "iso8859-1" if "\ufffd" in odd.decode("cp1252", "replace") else "cp1252"


def lines(path: Path, encoding: str) -> Iterator[str]:
    """Each line, ending in one line feed. Text in another encoding is refused, and never garbled."""
    return chain.from_iterable(_blocks(path, encoding))


def _blocks(path: Path, encoding: str) -> Iterator[list[str]]:
    if encoding in _WESTERN and (survey := _as_utf8(path, 1))[0] and not survey[1]:
        raise _wrong_encoding(path, encoding, "it")
    number = 0
    try:
        with _opened(path, encoding) as text:
            while start := text.read(_BLOCK):
                block = io.StringIO(start + text.readline(MAX_LINE + 1)).readlines()
                number, last = number + len(block), block[-1].removesuffix("\n")
                if len(last) > MAX_LINE:  # the others lie within the block
                    raise InputError(
                        f"{path.name}: line {number:,} is longer than the limit of {MAX_LINE:,} characters. "
                        "Check that the file is a table, with one row on each line."
                    )
                yield [*block[:-1], last + "\n"]
    except UnicodeError:
        raise _wrong_encoding(path, encoding, _first_undecodable(path, encoding)) from None


def _first_undecodable(path: Path, encoding: str) -> str:
    try:
        with _opened(path, encoding, "replace") as text:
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
