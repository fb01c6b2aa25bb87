"""Exact figures about the rows of a table that a release reads. They are for the steward only."""

import json
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dither._internal.files import notepad


@dataclass(frozen=True)
class Contents:
    """Tells one set of rows from another, in whatever order and files they lie. It is the steward's secret."""

    rows: int = 0
    digest: int = 0  # the sum of the rows' hashes

    def __add__(self, other: "Contents") -> "Contents":
        return Contents(self.rows + other.rows, self.digest + other.digest)

    def __str__(self) -> str:
        return f"{_hash_function()} {self.rows} {self.digest % 2**64:016x}"


def comparable(written: str) -> bool:
    """Whether these `Contents` were hashed as this DuckDB would hash them."""
    return written.startswith(f"{_hash_function()} ")


def of_columns(written: str, titles: Sequence[str]) -> str:
    """Mark these `Contents` as those of some columns only, as a database gives no more than a request needs."""
    return written if is_empty(written) else f"{written} {json.dumps(titles)}"


def digested_columns(written: str) -> list[str] | None:
    """None if they are of all the columns."""
    _, bracket, titles = written.partition("[")
    return list(json.loads(bracket + titles)) if bracket else None


def is_empty(written: str) -> bool:
    return written == str(Contents())


@cache
def _hash_function() -> str:
    values = "-1::BIGINT, 0.5::DOUBLE, 'a', repeat('abc', 9), true, DATE '2001-02-03', TIMESTAMP '2001-02-03', NULL"
    with notepad() as connection:
        return f"{connection.execute(f'SELECT hash({values})').fetchall()[0][0]:016x}"


@dataclass(frozen=True)
class Census:
    """Of a private table. Each figure adds up over sets of whole units."""

    rows: int
    owned: int
    shown: Contents  # on the days that are read
    units: int
    alike: int  # ids that differ from another only in letter case or accents
    # If only some days are read: for each wanted column, their cells that do not fit, those that gave a value,
    # and those of all days that did.
    cells: NDArray[np.int64] = field(compare=False)

    def __add__(self, other: "Census") -> "Census":
        return Census(*map(operator.add, vars(self).values(), vars(other).values()))
