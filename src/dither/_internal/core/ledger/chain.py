"""The hash chain: each entry's hash covers the one before, so an edit or a removal breaks it."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from functools import lru_cache
from typing import Any

from dither._internal.core.ledger.entries import Entry
from dither._internal.core.ledger.store import Row, Transaction


@dataclass(frozen=True)
class Chain:
    entries: list[Entry] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def continued(self, transaction: Transaction) -> "Chain":
        """With the entries that follow. Of those that it has, only the last is read again."""
        rows, issued = transaction.read(len(self.hashes))
        if self.hashes and not (rows and rows[0][-1] == self.hashes[-1]):
            return Chain(
                problems=[f"entry {len(self.hashes)} was there a moment ago, and is gone or changed"]
            )
        chain = self.with_rows(rows[bool(self.hashes) :])
        last = rows[-1][0] if rows else 0
        if last < max(issued, 1):
            chain.problems.append(_removed(last + 1, max(issued, 1)))
        return chain

    def with_rows(self, rows: Iterable[Row]) -> "Chain":
        chain, expected = Chain([*self.entries], [*self.hashes]), len(self.hashes) + 1
        for row in rows:
            number, (entry, intact) = row[0], _link(chain.head, row)
            if number > expected:
                chain.problems.append(_removed(expected, number - 1))
            elif not intact:
                chain.problems.append(f"entry {number} was changed, or one before it was replaced or removed")
            chain.entries.append(entry)
            chain.hashes.append(str(row[-1]))
            expected = number + 1
        return chain

    def plus(self, *entries: Entry) -> "Chain":
        hashes = [*self.hashes]
        for entry in entries:
            hashes.append(entry.digest(hashes[-1] if hashes else ""))
        return Chain([*self.entries, *entries], hashes)

    def rows(self, after: int = 0) -> list[Row]:
        return [(i + 1, *astuple(self.entries[i]), self.hashes[i]) for i in range(after, len(self.hashes))]

    @property
    def name(self) -> str:
        """The same for every copy of a ledger, however long ago it was taken."""
        return self.hashes[0][:32]

    def accounts_for(self, count: int, head: str) -> bool:
        """Whether it has all of the chain that ends so, or has made up for what it lacks of that."""
        return self.hashes[count - 1 : count] == [head] or any(
            head in entry.facts["replaces"] for entry in self.entries if entry.kind == "recover"
        )

    @property
    def head(self) -> str:
        return self.hashes[-1] if self.hashes else ""


@lru_cache(maxsize=50_000)  # the ledger is read many times over, and mostly it is as it was
def _link(previous: str, row: Row) -> tuple[Entry, bool]:
    fields: list[Any] = [str(value) if isinstance(value, bytes) else value for value in row[1:-1]]
    entry = Entry(*fields)
    return entry, entry.digest(previous) == row[-1]


def _removed(first: int, last: int) -> str:
    return f"entry {first} was removed" if first == last else f"entries {first} to {last} were removed"
