"""Folders that only the steward can read, for working copies of private data."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dither._internal.errors import InputError
from dither._internal.owner_only import private_folder


def take_turn(state: Path, *within: str) -> AbstractContextManager[object]:
    """Wait for the lock at this path in the steward's folder, and hold it until the result's block ends."""
    folder = private_folder(state)
    for name in within[:-1]:
        folder = private_folder(folder / name)
    return FileLock(folder / within[-1], mode=0o600).acquire()


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Nothing was spent. Free some space, or make it writable."
        ) from None


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A new folder, locked while in use so that `sweep` can tell it from one that a killed process left."""
    with ExitStack() as cleanup:
        with writing_in(parent.parent):
            private_folder(private_folder(parent.parent) / parent.name)
            sweep(parent)
            with FileLock(parent / "sweep.lock", mode=0o600):
                folder = Path(tempfile.mkdtemp(prefix="work-", dir=parent)).resolve()
                cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
                cleanup.enter_context(FileLock(folder / "in-use.lock", mode=0o600))
        yield folder


def sweep(parent: Path) -> None:
    """Remove the scratch folders that no process is using."""
    if not any(parent.glob("work-*")):
        return
    with suppress(OSError), FileLock(parent / "sweep.lock", mode=0o600):
        for stale in parent.glob("work-*"):
            with suppress(Timeout, FileNotFoundError):
                with FileLock(stale / "in-use.lock", timeout=0):
                    pass
                shutil.rmtree(stale, ignore_errors=True)


def require_room(folder: Path, size: int) -> None:
    if size and (free := shutil.disk_usage(folder).free) < size:
        raise InputError(
            f"The disk of {folder} has {free / 1e6:,.0f} MB free, and the answer needs at least {size / 1e6:,.0f} MB. "
            "Nothing was spent. Free some space, or ask for fewer rows."
        )


def reserve(file: Path, size: int) -> None:
    """Take up disk space, to be given back by removing the file. Random bytes, as zeros may be compressed."""
    with file.open("wb") as ballast:
        ballast.write(os.urandom(size))
