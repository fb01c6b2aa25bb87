"""Rows of the real table in the copy.

Rows match by chance too, and most do where there are few columns. So only real rows that one unit holds alone count.
A fresh sample would hit those as often as a real unit's row is held by exactly one other unit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Indices
from dither._internal.evaluate.column_values import FEW_VALUES, ColumnValues, holders
from dither._internal.evaluate.findings import CARE, CHANCE, NOT_FIT, Finding, of_rows
from dither._internal.evaluate.reading import Side
from dither._internal.evaluate.shared_cells import Pair

Hashes = NDArray[np.uint64]

_RAREST = (1, 0.25, 0.05)  # shares of the real rows
_LEAST_NEAR = 0.005  # of the rows, for near copies to count


@dataclass(frozen=True)
class Copies:
    any_row: float  # the share of synthetic rows that equal a real row
    unique_row: float  # and that equal a real row which occurs once
    among_real: float  # the share of real rows that equal another, as a guide to chance


def hashed(codes: Indices, column: int) -> Hashes:
    """By SplitMix64's mixing. A row's hash is the sum of its cells', so a column can be taken out again."""
    mixed = (codes.astype(np.uint64) + np.uint64((column + 1) << 40)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


@dataclass(frozen=True)
class _Matches:
    rows: int  # of the copy, that equal a row which one real unit holds alone
    hits: int  # the different real rows among those
    shared: int  # real rows that exactly two units hold

    @classmethod
    def of(cls, real: Hashes, owners: Indices, made: Hashes) -> "_Matches":
        rows, codes = np.unique(real, return_inverse=True)
        held = holders(codes, owners, rows.size)
        made = np.sort(made)
        nearest = np.searchsorted(rows, made).clip(max=rows.size - 1)
        hit = nearest[(rows[nearest] == made) & (held[nearest] == 1)]
        return cls(hit.size, np.unique(hit).size, int(np.count_nonzero(held == 2)))

    def beyond_chance(self, size: float, margin: float, chance: float, least: float = 0) -> bool:
        """For a copy `size` times as large as the real table, and chance of at `least` so many hits."""
        from scipy.special import bdtrc

        ratio = 2 * size * margin  # of hits to shared rows, in a fresh sample
        shared = max(self.shared, round(least / (2 * size)))
        return self.hits > 0 and bool(bdtrc(self.hits - 1, self.hits + shared, ratio / (1 + ratio)) < chance)


def are_copied(real: Hashes, owners: Indices, other: Hashes) -> bool:
    """Whether over a twentieth of the other rows are real ones, beyond chance."""
    found = _Matches.of(real, owners, other)
    return found.rows > 0.05 * other.size and found.beyond_chance(other.size / real.size, 1.25, CHANCE)


class RowHashes:
    """A hash of every row of both tables, built up one column at a time."""

    def __init__(self, real: Side, made: Side) -> None:
        self.real, self.made, self.columns = real, made, 0
        self._halves = np.zeros((2, real.rows), np.uint64)  # of the real rows, over every other column
        self._made = np.zeros(made.rows, np.uint64)
        self._shuffled = np.zeros(made.rows, np.uint64)  # of the copy, with its columns shuffled apart
        self._commonness = np.zeros(real.rows)  # of each real row's values, as a logarithm
        self._generator = np.random.default_rng(0)

    def add(self, column: ColumnValues) -> None:
        theirs = hashed(column.made_codes, self.columns)
        self._halves[self.columns % 2] += hashed(column.real_codes, self.columns)
        self._made += theirs
        self._shuffled += self._generator.permutation(theirs)
        # Both tables are counted, so that a row held twice is as common in whichever table its twin is.
        counts = np.bincount(np.concatenate([column.real_codes, column.made_codes]))
        self._commonness += np.log(counts[column.real_codes])
        self.columns += 1

    def copies(self) -> Copies:
        if not self.columns:
            return Copies(0.0, 0.0, 0.0)
        _, codes = np.unique(np.concatenate([self._halves.sum(axis=0), self._made]), return_inverse=True)
        real, made = np.split(codes, [self.real.rows])
        counts = np.bincount(real, minlength=made.max() + 1)
        return Copies(
            *(float(np.mean(hits)) for hits in (counts[made] > 0, counts[made] == 1, counts[real] > 1))
        )

    def findings(self) -> Iterator[Finding]:
        real, rows = self._halves.sum(axis=0), self.made.rows
        if np.array_equal(np.sort(real), np.sort(self._made)):
            level = NOT_FIT if np.unique(real).size > FEW_VALUES else CARE
            message = "The copy is the real table: every real row is copied, as often as it occurs. Do not publish it."
            yield Finding(level, "copied_rows", [], 1.0, message)
            return
        # Where even half the columns tell all real rows apart, no row matches by chance.
        distinctive = all(np.unique(half).size == half.size for half in self._halves)
        # Unusual rows seldom match by chance, so a few copies show among them that would not among all.
        for part in _RAREST:
            some = self._commonness <= np.quantile(self._commonness, part)
            found, shuffled = (
                _Matches.of(real[some], self.real.owners[some], each) for each in (self._made, self._shuffled)
            )
            size, certain = (
                rows / self.real.rows,
                distinctive and found.hits and not shuffled.hits and part == 1,
            )
            if certain or found.beyond_chance(size, 1.25, CHANCE / len(_RAREST), shuffled.hits):
                expected = round(max(2 * found.shared * size, shuffled.hits))
                message = (
                    f"Real rows are copied: in {of_rows(found.rows, rows)}, the copy equals "
                    f"{'a' if part == 1 else 'an unusual'} real row that belongs to one unit alone. "
                    f"Chance would give {f'about {expected:,}' if expected else 'none'}. Do not publish this file."
                )
                yield Finding(NOT_FIT, "copied_rows", [], found.rows / rows, message)
                return


def near_copies(pairs: Sequence[Pair], real: Side) -> Iterator[Finding]:
    """Real rows with one column changed, or with their numbers moved a little."""
    if len(pairs) < 4:
        return
    owners, rows = real.owners[real.sample], pairs[0].made.size
    generator = np.random.default_rng(0)

    def sides(pair: Pair, i: int, exact: bool) -> list[Hashes]:
        """Of the real rows, the copy's, and the copy's shuffled."""
        ours, theirs = pair.exact if exact else (pair.real, pair.made)
        made = hashed(theirs, i)
        return [hashed(ours, i), made, np.roll(made[order], i * rows // len(pairs))]

    def summed(exact: bool) -> list[Hashes]:
        sums = sides(pairs[0], 0, exact)
        for i, pair in enumerate(pairs[1:], 1):
            sums = [total + more for total, more in zip(sums, sides(pair, i, exact), strict=True)]
        return sums

    def copied(ours: Hashes, theirs: Hashes, shuffled: Hashes) -> int:
        found = _Matches.of(ours, owners, theirs)
        if found.rows < _LEAST_NEAR * rows:
            return 0
        least = _Matches.of(ours, owners, shuffled).hits
        return found.rows * found.beyond_chance(rows / ours.size, 2, CHANCE / len(pairs), least)

    order = generator.permutation(rows)
    whole = summed(exact=True)
    counts = [
        copied(*(total - own for total, own in zip(whole, sides(pair, i, True), strict=True)))
        for i, pair in enumerate(pairs)
    ]
    count, how = max(counts), f"in every column but {pairs[int(np.argmax(counts))].name}"
    if not count and any(pair.ranges for pair in pairs):
        count, how = copied(*summed(exact=False)), "but for small changes to numbers"
    if count:
        message = (
            f"Real rows are nearly copied: in {of_rows(count, rows)}, the copy equals one unit's real row {how}. "
            "That is far more than chance would give. Do not publish this file."
        )
        yield Finding(NOT_FIT, "copied_rows", [], count / rows, message)
