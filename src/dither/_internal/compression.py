"""The bytes of a file that may be compressed, or be the one table in a zip archive."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from dither._internal.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Tables shrink some 3 to 50 times. A file that does far better could fill the disk.
MAX_RATIO, ANY_RATIO = 500, 100_000_000  # the second is the bytes that any file may unpack to

_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)
_PAPERWORK = re.compile(
    r"\..*|(read[ _]?me|licen[cs]e|codebook)(\.txt)?|thumbs\.db|desktop\.ini|.*\.(pdf|docx?|rtf|html?|md|do|sps|sas|r)",
    re.IGNORECASE,
)


def _only_member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    """Folders, documents, programs and the hidden files that systems add do not count."""
    members = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or _PAPERWORK.fullmatch(PurePosixPath(member.filename).name))
    ]
    if len(members) != 1:
        examples = (
            f", such as {members[0].filename[:80]!r} and {members[1].filename[:80]!r}" if members else ""
        )
        raise InputError(
            f"{name} holds {len(members):,} files{examples}. A .zip must hold one table, and beside it only documents. "
            "Unpack it, and give the file or its folder."
        )
    return members[0]


def _open_zip(file: BinaryIO) -> Any:
    archive, name = zipfile.ZipFile(file), Path(file.name).name
    try:
        return archive.open(_only_member(archive, name))
    except RuntimeError:
        raise InputError(f"{name} has a password, or is packed in an unusual way. Unpack it first.") from None


def _open_zstd(file: BinaryIO) -> Any:
    """With the window of `zstd --long=31`, in which large dumps are often packed."""
    return zstd.open(file, options={zstd.DecompressionParameter.window_log_max: 31})


_OPENERS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
    ".zip": _open_zip,
}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _OPENERS


def plain_name(path: Path) -> str:
    """The file's name without the suffix of its compression."""
    return path.stem if is_compressed(path) else path.name


def content_name(path: Path) -> str:
    """The name of what the file holds, which a zip archive's own name need not show."""
    if path.suffix.lower() != ".zip":
        return plain_name(path)
    with path.open("rb") as file, _refusing_damage(path), zipfile.ZipFile(file) as archive:
        return PurePosixPath(_only_member(archive, path.name).filename).name


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise InputError(f"{path.name} is not a whole {path.suffix} file. Export or copy it again.") from None


class _Unpacked(io.RawIOBase):
    """A stream that stops once it has given far more than it took from the `packed` file."""

    def __init__(self, path: Path, packed: BinaryIO, stream: Any) -> None:
        self._path, self._packed, self._stream = path, packed, stream
        self._given = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _refusing_damage(self._path):
            size: int = self._stream.readinto(buffer)
        self._given += size
        if self._given > ANY_RATIO and self._given > MAX_RATIO * self._packed.tell():
            raise InputError(
                f"{self._path.name} unpacks to over {MAX_RATIO} times its size, which is the limit. "
                "If it really is a table, unpack it first."
            )
        return size


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as file:
        if not is_compressed(path):
            if file.peek().startswith(b"\x1f\x8b\x08"):
                raise InputError(f"{path.name} is compressed with gzip. Rename it {path.name}.gz.")
            yield file
            return
        with _refusing_damage(path):
            stream = _OPENERS[path.suffix.lower()](file)
        with stream:
            yield io.BufferedReader(_Unpacked(path, file, stream), 1 << 16)


@contextmanager
def unpacked(path: Path, scratch: Path) -> Iterator[Path]:
    """For readers that must seek: the file itself, or if it is compressed a passing copy in `scratch`."""
    if not is_compressed(path):
        yield path
        return
    with TemporaryDirectory(dir=scratch) as folder:
        copy = Path(folder, "unpacked")
        with open_bytes(path) as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        yield copy
