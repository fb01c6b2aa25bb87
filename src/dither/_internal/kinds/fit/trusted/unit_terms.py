"""Sums over units of dense vectors, and of their products, in which each unit's part is held to a limit.

Privacy. A unit's terms are scaled by a factor that follows from them alone, and are put on a grid. Their size is then
checked again on the grid, and a unit that is still too large adds nothing. Sums are of whole numbers below 2^53, so
they are exact in any order. In a histogram, each unit has one vote.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import GRID
from dither._internal.core.mechanisms import Bounded, Norm

_ROOT_GRID = 1 << 15  # grid points in the square root of a limit on products
_ROUGH_GRID = 1 << 10  # in a unit's largest entry, while the size of its products is found
_LARGEST = 1e70  # a unit with a larger entry, or one that is no number, adds nothing
_ROOM = 0.99  # of a limit on products; the rest is for rounding


@dataclass(frozen=True, eq=False)
class UnitTerms:
    """An opaque handle on arrays by unit, term and cell. None of them has over 2^22 units."""

    _source: Callable[[], Iterable[Floats]] = field(repr=False)
    width: int

    def _blocks(self) -> Iterable[Floats]:
        for terms in self._source():
            if not -_LARGEST < terms.min() <= terms.max() < _LARGEST:  # the quick test, for the whole block
                terms[~(np.abs(terms).max(axis=(1, 2)) < _LARGEST)] = 0
            yield terms

    def lengths(self, edges: Floats, norm: Norm) -> Bounded:
        """Units by the square root of the size of their products, which for one term is its length.

        Bin i ends at edges[i].
        """
        counts = np.zeros(edges.size, np.int64)
        for terms in self._blocks():
            places = np.searchsorted(edges[:-1], np.sqrt(_rough_sizes(terms, norm)))
            counts += np.bincount(places, minlength=edges.size)
        return Bounded(counts, 1, 1)

    def total(self, limit: float, norm: Norm) -> Bounded:
        """The sum of each unit's terms, cut to a length of `limit`."""
        total = np.zeros(self.width, np.int64)
        for terms in self._blocks():
            vectors = terms.sum(axis=1)
            lengths = np.maximum(_powers(vectors, norm) ** (1 / norm) * (1 + 1e-9), limit)
            points = np.trunc(vectors * (GRID / lengths)[:, None])
            points[_powers(points, norm) > GRID**norm] = 0
            total += points.sum(axis=0).astype(np.int64)
        return Bounded(total, GRID, norm, limit / GRID)

    def products(self, limit: float, norm: Norm) -> Bounded:
        """The sum of t t' over all terms t, flattened. Each unit's part is cut to a size of `limit` squared."""
        total = np.zeros((self.width, self.width), np.int64)
        for terms in self._blocks():
            lengths = np.maximum(np.sqrt(_rough_sizes(terms, norm)) / _ROOM, limit)
            points = np.rint(terms * (_ROOT_GRID / lengths)[:, None, None])
            points[_sizes(points, norm) > _ROOT_GRID**2 * (1 - 1e-9)] = 0
            rows = points.reshape(-1, self.width)
            total += (rows.T @ rows).astype(np.int64)
        return Bounded(total.ravel(), _ROOT_GRID**2, norm, (limit / _ROOT_GRID) ** 2)


def _powers(vectors: Floats, norm: Norm) -> Floats:
    return np.asarray((np.abs(vectors) if norm == 1 else vectors * vectors).sum(axis=-1))


def _sizes(points: Floats, norm: Norm) -> Floats:
    """For each unit, the norm of the entries of the sum of t t'. With several terms, they are whole numbers."""
    if points.shape[1] == 1:
        return np.asarray(_powers(points[:, 0], norm) ** (2 / norm))
    turned = points.transpose(0, 2, 1)
    # T T' and T' T have the same L2 norm, so the smaller will do.
    products = points @ turned if norm == 2 and points.shape[1] < points.shape[2] else turned @ points
    return np.asarray(_powers(products.reshape(len(points), -1), norm) ** (1 / norm))


def _rough_sizes(terms: Floats, norm: Norm) -> Floats:
    """`_sizes` of real numbers. They go on a grid first, since a matrix product may round by its place in memory."""
    if terms.shape[1] == 1:
        return _sizes(terms, norm)
    steps = np.maximum(np.abs(terms).max(axis=(1, 2)), 1e-70) / _ROUGH_GRID
    return np.asarray(_sizes(np.rint(terms / steps[:, None, None]), norm) * steps**2)
