"""Images as points, and the sums that synthesis takes of them. Every image is a unit of its own.

Privacy. A point and its group follow from one image and from public arrays. Those are rounded to whole numbers first,
and every product and sum stays below 2^53, so it is exact in any order. An image's point is therefore the same
whichever others are there. It is cut to a length of at most `radius` before it is added to its one group.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices
from dither._internal.core.bounding import Block, weigh_keys
from dither._internal.core.mechanisms import Bounded, Candidates, Norm
from dither._internal.core.mechanisms.waves import WAVE, WAVES
from dither._internal.core.ownership import PrivateData, raw
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.dpsgd.trusted.examples import Examples
from dither._internal.files import Table
from dither._internal.files.pixels import as_pixels
from dither._internal.spec import image_size

_LEVELS = 255  # grid points from black to white
_FINE = 1 << 12  # grid points to 1, in a matrix
_LARGEST = 1 << 16  # grid points, of a coordinate or a radius
_CHUNK = 4096
_DIAGONAL, _OFF_DIAGONAL = 5, 7  # their ratio is just under the square root of 2


def _whole(values: Floats, scale: float, largest: int) -> Floats:
    return np.asarray(np.rint(np.clip(np.nan_to_num(values * scale), -largest, largest)), np.float64)


@dataclass(frozen=True, eq=False)
class Pictures:
    """An opaque handle on images and their labels."""

    _pixels: NDArray[np.uint8] = field(repr=False)  # a row for each
    _labels: NDArray[Any] = field(repr=False)  # as text

    def classes(self, norm: Norm) -> Candidates[NDArray[Any]]:
        names, code = np.unique(self._labels, return_inverse=True)
        hashes = np.array([zlib.crc32(name.encode()) for name in names], np.uint64)
        return weigh_keys(
            [Block(np.arange(code.size), code, np.ones(code.size))], hashes, names.__getitem__, 1, norm
        )

    def points(self, classes: Sequence[str]) -> "Points":
        """Pixels from 0 to 1, grouped by class. Images of other classes are left out."""
        places = {name: place for place, name in enumerate(classes)}
        group = np.array([places.get(name, -1) for name in self._labels], np.intp)
        return Points(self._pixels[group >= 0], group[group >= 0], len(classes))


@dataclass(frozen=True, eq=False)
class Points:
    """An opaque handle. Arguments are in units where white is 1."""

    _values: NDArray[Any] = field(repr=False)  # whole numbers of grid points
    _group: Indices = field(repr=False)
    groups: int

    def _chunks(self) -> Iterator[tuple[int, Indices, Floats]]:
        """Each has a group, some places in it, and their points."""
        order = np.argsort(self._group, kind="stable")
        for group, rows in enumerate(
            np.split(order, np.cumsum(np.bincount(self._group, minlength=self.groups)))
        ):
            for start in range(0, rows.size, _CHUNK):
                part = rows[start : start + _CHUNK]
                yield group, part, self._values[part].astype(np.float64)

    def pooled(self) -> "Points":
        return Points(self._values, np.zeros_like(self._group), 1)

    def mapped(self, origins: Floats, matrices: Floats) -> "Points":
        """(point - origin) @ matrix. Each may be one for all groups, or one for each."""
        origins = np.broadcast_to(_whole(origins, _LEVELS, _LARGEST), (self.groups, self._values.shape[1]))
        matrices = np.broadcast_to(_whole(matrices, _FINE, 16 * _FINE), (self.groups, *matrices.shape[-2:]))
        values = np.empty((self._group.size, matrices.shape[2]), np.float32)
        for group, rows, points in self._chunks():
            values[rows] = _whole((points - origins[group]) @ matrices[group], 1 / _FINE, _LARGEST)
        return replace(self, _values=values)

    def nearest(self, centres: Floats) -> "Points":
        """Each group is split between its own centres, which lie in the first few coordinates."""
        centres, split = _whole(centres, _LEVELS, _LARGEST), np.zeros_like(self._group)
        for group, rows, points in self._chunks():
            gaps = (centres[group] ** 2).sum(axis=1) - 2 * points[:, : centres.shape[2]] @ centres[group].T
            split[rows] = group * centres.shape[1] + gaps.argmin(axis=1)
        return Points(self._values, split, self.groups * centres.shape[1])

    def first(self, width: int) -> "Points":
        return replace(self, _values=self._values[:, :width])

    def counts(self) -> Bounded:
        return Bounded(np.bincount(self._group, minlength=self.groups).astype(np.int64), 1, 1)

    def lengths(self, edges: Floats) -> Bounded:
        """A histogram over all groups. Bin i ends at edges[i], and the last takes in the rest."""
        counts = np.zeros(edges.size, np.int64)
        for _, _, points in self._chunks():
            counts += np.bincount(
                np.searchsorted(edges[:-1] * _LEVELS, _lengths(points)), minlength=edges.size
            )
        return Bounded(counts, 1, 1)

    def sums(self, radius: float) -> Bounded:
        """By group and coordinate."""
        reach, total = _reach(radius), np.zeros((self.groups, self._values.shape[1]), np.int64)
        for group, _, points in self._chunks():
            total[group] += _cut(points, reach).sum(axis=0).astype(np.int64)
        return Bounded(total.ravel(), reach, 2, 1 / _LEVELS)

    def scatters(self, radius: float) -> Bounded:
        """By group, the upper triangle of the sum of p p'. The whole matrix has norm |p|^2, with the rest twice."""
        reach, (rows, columns) = _reach(radius), np.triu_indices(self._values.shape[1])
        total, weights = (
            np.zeros((self.groups, rows.size), np.int64),
            np.where(rows == columns, _DIAGONAL, _OFF_DIAGONAL),
        )
        for group, _, points in self._chunks():
            cut = _cut(points, reach)
            total[group] += (cut.T @ cut)[rows, columns].astype(np.int64) * weights
        return Bounded(
            total.ravel(), _DIAGONAL * reach**2, 2, np.tile(1 / (weights * _LEVELS**2), self.groups)
        )

    def shades(self, bins: int) -> Bounded:
        """For pixels: their histogram. An image's counts add up to its number of pixels."""
        total, width = np.zeros(bins, np.int64), self._values.shape[1]
        for _, _, points in self._chunks():
            total += np.bincount(points.ravel().astype(np.intp) * bins >> 8, minlength=bins)
        return Bounded(total, width, 1, 1 / width)

    def waves(self, frequencies: Floats) -> Bounded:
        """By group, the sums of cos and sin of point @ frequencies. Each pair has length at most WAVE."""
        turns, count = (
            _whole(frequencies / (2 * math.pi), len(WAVES) * _FINE / _LEVELS, 1 << 20),
            frequencies.shape[1],
        )
        total, offsets = np.zeros((self.groups, count, 2), np.int64), np.arange(count) * len(WAVES)
        for group, _, points in self._chunks():
            phases = np.rint(points @ turns / _FINE).astype(np.int64) % len(WAVES) + offsets
            total[group] += (
                np.bincount(phases.ravel(), minlength=count * len(WAVES)).reshape(count, -1) @ WAVES
            )
        return Bounded(total.ravel(), WAVE * (math.isqrt(count - 1) + 1), 2, 1 / WAVE)

    def examples(self) -> Examples:
        """Each point, and its group."""
        return Examples.of([self._values / np.float32(_LEVELS), self._group.astype(np.int64)])


def _reach(radius: float) -> int:
    return int(np.clip(np.nan_to_num(radius * _LEVELS), 1, _LARGEST))


def _lengths(points: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", points, points)))


def _cut(points: Floats, reach: int) -> Floats:
    """Rounding towards zero only shortens a point, and the margin covers the rounding of its length."""
    lengths = _lengths(points)[:, None]
    return np.where(lengths < reach, points, np.trunc(points * (reach * (1 - 1e-9) / np.maximum(lengths, 1))))


def pictures_of(data: PrivateData, table: str, image: str, label: str) -> Pictures:
    """For a table in which each row is a unit."""
    declared = data.spec.tables[table]
    x, y = column_sql(declared, image), column_sql(declared, label)
    sql = f"SELECT {x} AS x, CAST({y} AS VARCHAR) AS y FROM {table_sql(table)} WHERE {y} NOTNULL"
    rows, shape = Table.from_sql(raw.connection(data), sql), declared.columns[image].shape or ()
    return Pictures(
        as_pixels(rows["x"].tolist(), shape).reshape(len(rows), np.prod(image_size(shape))), rows["y"].data
    )
