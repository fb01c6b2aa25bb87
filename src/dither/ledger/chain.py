"""The hash chain: each entry's hash covers the one before, so an edit or a removal breaks it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from dither.ledger.entries import Entry


@dataclass(frozen=True)
class Chain:
    entries: list[Entry]
    hashes: list[str]
    problems: list[str]

    @classmethod
    def of(cls, rows: Iterable[tuple[Any, ...]], issued: int) -> "Chain":
        """Each row is a number, an entry's fields and a hash. `issued` is the last number ever given out."""
        chain, expected = cls([], [], []), 1
        for row in rows:
            number, (entry, intact) = row[0], _link(chain.hashes[-1] if chain.hashes else "", row)
            if number > expected:
                chain.problems.append(_removed(expected, number - 1))
            elif not intact:
                chain.problems.append(f"entry {number} was changed, or one before it was replaced or removed")
            chain.entries.append(entry)
            chain.hashes.append(str(row[-1]))
            expected = number + 1
        if expected <= max(issued, 1):
            chain.problems.append(_removed(expected, max(issued, 1)))
        return chain


@lru_cache(maxsize=50_000)  # the ledger is read many times over, and mostly it is as it was
def _link(previous: str, row: tuple[Any, ...]) -> tuple[Entry, bool]:
    fields: list[Any] = [str(value) if isinstance(value, bytes) else value for value in row[1:-1]]
    entry = Entry(*fields)
    return entry, entry.digest(previous) == row[-1]


def _removed(first: int, last: int) -> str:
    return f"entry {first} was removed" if first == last else f"entries {first} to {last} were removed"
