"""Opening an SQLite file in the same way on every system."""

import os
from pathlib import Path
from urllib.parse import quote

DURABLE = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON;"
"""Puts each commit on disk. Without `fullfsync`, macOS leaves it in the drive's cache."""


def sqlite_uri(path: Path, options: str) -> str:
    """For `sqlite3.connect(..., uri=True)`, with options such as `mode=ro`.

    `Path.as_uri` names the server of a network path as the URI's authority, which SQLite refuses. With every
    separator escaped there is no authority, and SQLite gets back the path as the system writes it.
    """
    return f"file:{quote(os.fsencode(path), safe='')}?{options}"
