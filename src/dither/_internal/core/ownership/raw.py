"""The one way from a lent handle to raw values. Only trusted code and the steward's tools may import this.

Whoever calls these must keep the values from every result: they become a bounded input of a mechanism, or a note.
"""

from pathlib import Path

from dither._internal.core.ownership.private_data import PrivateData
from dither._internal.files import Connection


def connection(data: PrivateData) -> Connection:
    """The engine, which has each table's rows under the name that `table_sql` gives."""
    return data._connection


def scratch(data: PrivateData) -> Path:
    """A private folder, which lasts as long as the data."""
    return data._scratch
