"""Opening a text file, compressed or not, in the encoding that it has."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dither._internal.compression import open_bytes

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "iso8859-1")
_NOT_IN_CP1252 = re.compile(b"[\x81\x8d\x8f\x90\x9d]")
_BLOCK, _ENOUGH = 1 << 16, 1 << 20  # bytes


@contextmanager
def open_file(path: Path, encoding: str | None = None, errors: str | None = None) -> Iterator[Any]:
    """As text, or with no `encoding` as bytes."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    with open_bytes(path) as file, io.TextIOWrapper(file, codec, errors) if codec else file as opened:
        yield opened


def detect_encoding(path: Path) -> str:
    """One of the encodings that spreadsheets save. The sample leaves out later blocks that are plain ASCII."""
    import chardet

    with open_file(path) as file:
        sample = file.read(_BLOCK)
        while (len(sample) < _ENOUGH or not sample[-1:].isascii()) and (block := file.read(_BLOCK)):
            sample += b"" if block.isascii() else block
    found = chardet.detect(
        sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    name = found["encoding"] or "utf-8"
    if name == "iso8859-1" and not _NOT_IN_CP1252.search(sample):
        return "cp1252"  # the same letters, and it also has the quotes and the euro sign that later rows may bring
    return "utf-8" if name in ("ascii", "utf-8-sig") else name
