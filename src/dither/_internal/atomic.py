"""Files that appear whole or not at all."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from dither._internal.errors import InputError, is_disk_full


def check_writable(path: Path, suffixes: Collection[str]) -> None:
    """Refuse now what would fail later, when the answer has been paid for."""
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"Cannot tell what format {path.name} should have. End it in {' or '.join(filter(None, suffixes))}"
            f"{', or in nothing for a folder' if '' in suffixes else ''}."
        )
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
                draft.touch(0o600)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists() and not private:
                shutil.copymode(target, draft)
            draft.replace(target)
        sync_folder(target.parent)
    except MemoryError:
        raise InputError(
            f"Cannot write {path} in the memory there is. Allow more with DITHER_MEMORY=8GB."
        ) from None
    except OSError as error:
        reason = "the disk is full" if is_disk_full(error) else error.strerror
        raise InputError(
            f"Cannot write {path}: {reason}. Free some space, or write somewhere else."
        ) from None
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


def sync_folder(folder: Path) -> None:
    """Put a rename on disk, where the system allows that."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):  # Windows cannot open a folder
            raise


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    with replacing(path, private=private) as draft:
        draft.write_text(text, encoding="utf-8")
