"""A simple undirected graph as plain arrays. It is no handle: one that holds real edges must stay inside one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Places = NDArray[np.int64]

_PATHS = 4_000_000  # of two steps, held at once while triangles are counted


def distinct(keys: Places) -> Places:
    """Sorted, and each once. This is many times quicker than `np.unique`, which hashes."""
    keys = np.sort(keys)
    return np.compress(np.diff(keys, prepend=-1) != 0, keys)


@dataclass(frozen=True, eq=False)
class Adjacency:
    size: int  # nodes
    keys: Places  # low * size + high for each edge, sorted

    @classmethod
    def of(cls, size: int, a: Places, b: Places) -> "Adjacency":
        """Without loops, repeats, or pairs that have a negative end."""
        low, high = np.minimum(a, b), np.maximum(a, b)
        return cls(size, distinct((low * size + high)[(low >= 0) & (low != high)]))

    @classmethod
    def empty(cls, size: int) -> "Adjacency":
        return cls(size, np.zeros(0, np.int64))

    def __len__(self) -> int:
        return self.keys.size

    @cached_property
    def ends(self) -> tuple[Places, Places]:
        return np.divmod(self.keys, self.size)

    @cached_property
    def degrees(self) -> Places:
        return np.bincount(np.concatenate(self.ends), minlength=self.size)

    @cached_property
    def matrix(self) -> Any:
        """Symmetric, in compressed rows."""
        upper = _sparse(self.size, *self.ends)
        return upper + upper.T

    def where(self, kept: NDArray[np.bool_]) -> "Adjacency":
        return Adjacency(self.size, self.keys[kept])

    def has(self, keys: Places) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = np.append(self.keys, -1)[np.searchsorted(self.keys, keys)] == keys
        return found

    def joined(self, other: "Adjacency") -> "Adjacency":
        return Adjacency(self.size, distinct(np.concatenate([self.keys, other.keys])))

    def mixing(self, labels: Places, count: int) -> Places:
        """The edges between each two labels, in the upper triangle."""
        a, b = (labels[end] for end in self.ends)
        cells = np.minimum(a, b) * count + np.maximum(a, b)
        return np.bincount(cells, minlength=count * count).reshape(count, count)

    def triangles(self) -> int:
        return int(_closed(self._upward, self._upward)[0].sum())

    @cached_property
    def triangles_at(self) -> Places:
        """Of each node."""
        lowest, highest = _closed(self._upward, self._upward)
        at: Places = lowest + highest + _closed(self._upward.T.tocsr(), self._upward)[0]
        return at

    def clustering(self) -> NDArray[np.float64]:
        """Of each node: the share of its pairs of neighbours that are linked, or 0 if it has no pair."""
        return np.divide(self.triangles_at, np.maximum(self.degrees * (self.degrees - 1) / 2, 1))

    def assortativity(self) -> float:
        """The correlation between the degrees at an edge's two ends, or 0 where they do not vary."""
        a, b = (self.degrees[end].astype(float) for end in self.ends)
        middle = (a.sum() + b.sum()) / max(2 * len(self), 1)
        a, b = a - middle, b - middle
        return float(2 * (a @ b) / (a @ a + b @ b or 1))

    @cached_property
    def _upward(self) -> Any:
        """Each edge points to its end of larger degree, so no node has over sqrt(2 edges) that leave it."""
        a, b = self.ends
        flip = self.degrees[a] > self.degrees[b]
        return _sparse(self.size, np.where(flip, b, a), np.where(flip, a, b))


def _sparse(size: int, rows: Places, columns: Places) -> Any:
    from scipy.sparse import csr_array

    return csr_array((np.ones(rows.size, np.int32), (rows, columns)), shape=(size, size))


def _closed(first: Any, upward: Any) -> tuple[Places, Places]:
    """By their start and by their end, the paths along `first` and then `upward` that an upward edge cuts short."""
    size = upward.shape[0]
    paths = np.cumsum(first @ np.diff(upward.indptr).astype(np.int64))
    cuts = distinct(np.append(np.searchsorted(paths, np.arange(0, paths[-1], _PATHS)), [0, size]))
    starts, ends = np.zeros(size, np.int64), np.zeros(size, np.int64)
    for rows in map(slice, cuts, cuts[1:]):
        closed = (first[rows] @ upward).multiply(upward[rows])
        starts[rows] = closed.sum(axis=1)
        ends += closed.sum(axis=0)
    return starts, ends
