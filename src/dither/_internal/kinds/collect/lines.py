"""From files that anybody may have written to ids and payloads. A bad line is counted, and never an error."""

import binascii
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dither._internal.encodings import detect_encoding, open_file
from dither._internal.errors import InputError
from dither._internal.kinds.collect import wire
from dither._internal.kinds.collect.collection import Collection
from dither._internal.kinds.collect.trusted.payloads import Rows

MAX_LINE = 400_000  # characters; the longest share has fewer
_BLOCK = 1 << 20
_HEAD = re.compile(rb"dither:(\d{1,9}):([a-z-]{1,20}):([0-9a-f]{16}):")


class Reader:
    """Reads lines of one kind, whose payloads have `width` bytes."""

    def __init__(self, collection: Collection, kind: wire.Kind, width: int, rejected: Counter[str]) -> None:
        self._id, self._kind, self._prefix = collection.id, kind, wire.prefix(collection, kind)
        self._used, self._body = wire.ID + width, wire.body_width(width)
        self._length = len(self._prefix) + self._body // 3 * 4
        self._rejected = rejected

    def records(self, path: Path) -> Iterator[Rows]:
        """Blocks of rows, each an id and then a payload."""
        for block in self._blocks(path):
            bodies = self._all_at_once(block) or b"".join(map(self._one, block.split(b"\n")))
            rows = np.frombuffer(bodies, np.uint8).reshape(-1, self._body)
            if (filled := rows[:, self._used :].any(axis=1)).any():
                self._rejected["malformed"] += int(filled.sum())
                rows = rows[~filled]
            yield rows[:, : self._used]

    def _blocks(self, path: Path) -> Iterator[bytes]:
        """Whole lines, with whatever line ends and Unicode encoding they were saved."""
        try:
            with open_file(
                path, "utf-16" if detect_encoding(path) == "utf-16" else "utf-8", "replace"
            ) as text:
                while block := text.read(_BLOCK):
                    rest = text.readline(MAX_LINE + 1)
                    yield (
                        (block + rest).replace("\ufeff", "").encode()
                    )  # files that were joined have marks within
                    while rest and not rest.endswith("\n"):  # what is left of a line that is too long
                        rest = text.readline(_BLOCK)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None

    def _all_at_once(self, block: bytes) -> bytes:
        """Nothing, unless every line is spelled as a client spells it."""
        if len(block) % (self._length + 1):
            return b""
        text, start = np.frombuffer(block, np.uint8).reshape(-1, self._length + 1), len(self._prefix)
        if text[:, :start].tobytes() != self._prefix * len(text) or np.any(text[:, -1] != ord("\n")):
            return b""
        return _decoded(text[:, start:-1].tobytes())

    def _one(self, raw: bytes) -> bytes:
        line = raw.strip()
        fits = len(raw) <= MAX_LINE and len(line) == self._length and line.startswith(self._prefix)
        if fits and (body := _decoded(line[len(self._prefix) :])):
            return body
        if line:
            self._rejected["too long" if len(raw) > MAX_LINE else self._fault(line)] += 1
        return b""

    def _fault(self, line: bytes) -> str:
        if not (head := _HEAD.match(line)):
            return "malformed"
        version, kind, collection = (part.decode() for part in head.groups())
        if version != str(wire.VERSION):
            return "of another version"
        if collection != self._id:
            return "of another collection"
        return "malformed" if kind == self._kind else "of another kind"


def _decoded(text: bytes) -> bytes:
    try:
        return b"" if b"=" in text else binascii.a2b_base64(text, strict_mode=True)
    except binascii.Error:
        return b""
