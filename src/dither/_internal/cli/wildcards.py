"""Patterns among a command's files. The shells of Windows leave those for the program to expand."""

import glob
import os
from pathlib import Path


def expand_wildcards(paths: list[Path]) -> list[Path]:
    """A name that exists is never a pattern, and one that matches nothing is kept, to be reported as missing."""
    files: list[Path] = []
    for path in map(Path.expanduser, paths):
        matches = [] if os.path.exists(path) else sorted(glob.glob(str(path)))  # noqa: PTH110, PTH207
        files += [Path(match) for match in matches] or [path]
    return files
