"""Files and folders that only their owner can read: by their mode, or on Windows by an access control list."""

import logging
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

if sys.platform == "win32":
    from dither._internal import windows


def private_file(path: Path) -> None:
    """Create it empty, unless it exists."""
    if sys.platform == "win32":
        windows.create_private_file(path)
    else:
        path.touch(0o600)
        _drop_access_list(path)


def private_folder(folder: Path) -> Path:
    """Create it, or close it again if a copy or a restore left it open to others."""
    if sys.platform == "win32":
        with suppress(FileExistsError):
            if not folder.is_dir():
                windows.create_private_folder(folder)
        try:
            if not windows.is_private_folder(folder):
                windows.make_folder_private(folder)
        except OSError as error:  # as on a share whose permissions only its administrator may change
            _warn_open(str(error.strerror))
    elif not folder.is_dir() or folder.stat().st_mode & 0o077:
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
        _drop_access_list(folder)
    return folder


def _drop_access_list(path: Path) -> None:
    """On macOS, a list that is inherited from a shared folder overrides the mode. A disk with no lists refuses this."""
    if sys.platform == "darwin":
        subprocess.run(["/bin/chmod", "-N", path.absolute()], check=False, capture_output=True)


@cache
def _warn_open(reason: str) -> None:
    logging.getLogger("dither").warning(
        "Cannot keep other users out of the project's .dither folder (%s), which holds working copies of the data. "
        "Keep the project where only those who may see the data can read it.",
        reason,
    )
