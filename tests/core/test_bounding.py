"""The vectorised bounding code, against obvious code."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dither._internal.core.bounding import GRID, Block, Entries, Series, Vectors, weigh_keys
from dither._internal.core.bounding.exact_sums import exact_sums

amounts = st.floats(-1e18, 1e18) | st.integers(-5, 5).map(float)
units = st.lists(st.dictionaries(st.integers(0, 3), amounts, min_size=1), max_size=6)


def vectors_of(rows):
    entries = [
        (unit, index, amount) for unit, row in enumerate(rows) for index, amount in sorted(row.items())
    ]
    unit, index, amount = np.array(entries).reshape(-1, 3).T
    return Vectors(lambda: [Block(unit.astype(int), index.astype(int), amount)], 4)


@given(units, st.sampled_from([1, 2]))
def test_bounded_sums_scale_each_unit_to_the_norm(rows, norm):
    expected = np.zeros(4)
    for row in rows:
        dense = np.array([row.get(i, 0) for i in range(4)])
        expected += dense / max(1, np.linalg.norm(dense / 3, norm))
    bounded = vectors_of(rows).bounded(3, norm)
    assert np.all(np.abs(bounded._values * bounded.step - expected) <= 1.01 * len(rows) * 3 / GRID)
    alone = [vectors_of([row]).bounded(3, norm)._values for row in rows]
    assert np.array_equal(sum(alone, np.zeros(4, int)), bounded._values)
    assert all(sum(abs(int(v)) ** norm for v in values) <= GRID**norm for values in alone)


@given(units, st.sampled_from([1, 2]), st.booleans())
def test_size_classes_add_up_to_each_unit_at_one_sensitivity(rows, norm, signed):
    scales, sizes = np.array([0.5, 2, 3, 1000]), np.array([1, 2, 4, 8, 11.0])
    worth = np.concatenate([sizes, -sizes[1:]] if signed else [sizes])
    alone = [vectors_of([row]).by_size(scales, sizes, norm, signed)._values for row in rows]
    for row, points in zip(rows, alone, strict=True):
        dense = np.array([row.get(i, 0) for i in range(4)]) / scales
        expected = dense / max(1, np.linalg.norm(dense, norm) / sizes[-1])
        assert worth @ points.reshape(-1, 4) / GRID == pytest.approx(expected, abs=30 / GRID)
        assert sum(abs(int(v)) ** norm for v in points) <= GRID**norm
    together = vectors_of(rows).by_size(scales, sizes, norm, signed)
    assert np.array_equal(sum(alone, np.zeros(4 * worth.size, int)), together._values)
    assert (together.sensitivity, together.norm) == (GRID, norm)


@pytest.mark.parametrize("norm", [1, 2])
def test_a_unit_supports_exactly_as_many_keys_as_the_cap(norm):
    hashes = np.random.default_rng(0).integers(0, 2**64, 4000, dtype=np.uint64)
    block = Block(np.repeat(np.arange(1000), 4), np.arange(4000), np.ones(4000))
    candidates = weigh_keys([block], hashes, lambda passed: passed, 2, norm)
    kept = candidates._keys_at(np.arange(candidates._values.size))
    assert np.array_equal(np.bincount(kept // 4), np.full(1000, 2))
    assert set(candidates._values) == {GRID // 2 if norm == 1 else math.isqrt(GRID**2 // 2)}
    assert np.bincount(kept % 4).min() > 420  # and no key is favoured for its place in the order


@given(st.lists(amounts, min_size=1, max_size=20), st.randoms(use_true_random=False))
def test_exact_sums_ignore_order(values, random):
    shuffled = random.sample(values, len(values))
    one, other = (exact_sums(np.array(v), np.array([0]), None)[0] for v in (values, shuffled))
    assert one == other == pytest.approx(float(sum(map(Fraction, values))), rel=1e-6, abs=1e-12)


def test_exact_sums_keep_small_terms_beside_a_large_one():
    assert exact_sums(np.array([2.0**53] + [1.0] * 1000), np.array([0]), None)[0] == 2**53 + 1000


@given(
    st.lists(st.integers(-5, 5), min_size=1, max_size=9),
    st.lists(st.integers(-6, 6), min_size=1, max_size=12),
)
def test_bins_and_ranks(edges, values):
    edges, values = np.sort(edges).astype(float), np.sort(values).astype(float)
    group = np.ones(values.size, int)
    series = Series(lambda: [Entries(0 * group, group, np.ones(values.size), values)], 2)
    both = np.stack([edges + 100, edges])
    bins = series.binned(both).bounded(GRID, 1)._values[edges.size + 1 :]
    assert np.array_equal(bins, np.bincount(np.searchsorted(edges, values), minlength=edges.size + 1))
    ranks = series.ranks(both, np.full(edges.size, 0.25)).bounded(GRID / 4, 1)._values[edges.size :]
    assert ranks.tolist() == [4 * (values <= edge).sum() - values.size for edge in edges]
