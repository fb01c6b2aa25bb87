"""Files that appear whole or not at all."""

import errno
import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from dither._internal.errors import InputError, is_disk_full
from dither._internal.owner_only import private_file

if sys.platform == "win32":
    from dither._internal import windows
else:
    import fcntl

# Seconds between tries, while a virus scanner or another reader has a file open on Windows.
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\0-\x1f]|[. ]$|^(con|prn|aux|nul|com[1-9]|lpt[1-9]) *(\.|$)', re.IGNORECASE
)


def check_writable(path: Path, suffixes: Collection[str]) -> None:
    """Refuse now what would fail later, when the answer has been paid for."""
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"Cannot tell what format {path.name} should have. End it in {' or '.join(filter(None, suffixes))}"
            f"{', or in nothing for a folder' if '' in suffixes else ''}."
        )
    _check_on_windows(path)
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it, or write somewhere else.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Make it writable, or write somewhere else.")
    if not path.suffix and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already. Name a new folder.")
    if path.suffix and path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    try:
        with tempfile.TemporaryFile(dir=path.parent, buffering=0) as probe:
            probe.write(b"\n")  # a full disk still takes an empty file
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent}: {error.strerror}. Write somewhere else.") from None


def _check_on_windows(path: Path) -> None:
    if sys.platform == "win32":
        if path.name != ".." and _NOT_ON_WINDOWS.search(path.name):
            raise InputError(
                f'Windows does not allow a file named {path.name!r}. Choose a name without < > : " | ? or *, '
                "and not that of a device, such as CON or NUL."
            )
        for pause in _PAUSES:
            if not (path.is_file() and windows.is_open(path)):
                return
            time.sleep(pause)
        raise InputError(f"{path} is open in another program. Close it there, or write somewhere else.")


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """A hidden draft beside `path`, which takes its place once it is whole and on disk.

    A lock is held on the draft's name, so that the next write can remove one that a killed process left.
    A `private` file can be read by its owner only, from its first byte.
    """
    target = path.resolve()
    draft = target.with_name(f".dither-{secrets.token_hex(6)}.draft")
    try:
        _sweep_drafts(target.parent)
        with FileLock(draft.with_suffix(".lock")):
            if private:
                private_file(draft)
            yield draft
            sync_file(draft)
            if target.exists() and not private:
                shutil.copymode(target, draft)
            move(draft, target)
        sync_folder(target.parent)
    except MemoryError:
        raise InputError(
            f"Cannot write {path} in the memory there is. Allow more with DITHER_MEMORY=8GB."
        ) from None
    except OSError as error:
        reason = "the disk is full" if is_disk_full(error) else error.strerror
        in_use = sys.platform == "win32" and isinstance(error, PermissionError)
        remedy = "Close any program that has it open" if in_use else "Free some space"
        raise InputError(f"Cannot write {path}: {reason}. {remedy}, or write somewhere else.") from None
    finally:
        _remove_draft(draft)


def _sweep_drafts(folder: Path) -> None:
    for lock in folder.glob(".dither-*.lock"):
        with suppress(OSError), FileLock(lock, timeout=0):
            _remove_draft(lock.with_suffix(".draft"))


def _remove_draft(draft: Path) -> None:
    for file in (draft, draft.with_suffix(".lock")):
        with suppress(OSError):
            file.unlink()


def move(source: Path, target: Path) -> None:
    """Rename a file or folder. Windows refuses while either is open, or anything in it, which is seldom for long."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:  # Windows flushes only what is open for writing
        _sync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Put a rename or a removal on disk, where the file system allows that."""
    if sys.platform == "win32":
        with suppress(OSError):
            windows.flush_folder(folder)
    else:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                _sync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
                raise


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where that reaches only the drive's cache
        with suppress(OSError):  # not every file system can do more
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    with replacing(path, private=private) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
