"""The hash chain: each entry's hash covers the one before, so an edit or a removal breaks it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dither.ledger.entries import Entry


@dataclass(frozen=True)
class Chain:
    entries: list[Entry]
    hashes: list[str]
    problems: list[str]

    @classmethod
    def of(cls, rows: Iterable[Sequence[Any]], issued: int) -> "Chain":
        """Each row is a number, an entry's fields and a hash. `issued` is the last number ever given out."""
        chain, expected = cls([], [], []), 1
        for number, *values, digest in rows:
            fields: list[Any] = [str(value) if isinstance(value, bytes) else value for value in values]
            entry = Entry(*fields)
            if number > expected:
                chain.problems.append(_removed(expected, number - 1))
            elif entry.digest(chain.hashes[-1] if chain.hashes else "") != digest:
                chain.problems.append(f"entry {number} was changed, or one before it was replaced or removed")
            chain.entries.append(entry)
            chain.hashes.append(str(digest))
            expected = number + 1
        if expected <= max(issued, 1):
            chain.problems.append(_removed(expected, max(issued, 1)))
        return chain


def _removed(first: int, last: int) -> str:
    return f"entry {first} was removed" if first == last else f"entries {first} to {last} were removed"
