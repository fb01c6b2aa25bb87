"""The quick steps that make tables add up, against dense least squares and HiGHS."""

import math
from functools import reduce

import numpy as np
import pytest
from scipy.optimize import linprog

from dither._internal.kinds.hierarchy import estimates as estimating
from dither._internal.kinds.hierarchy import rounding
from dither._internal.kinds.hierarchy.design import Design
from dither._internal.kinds.hierarchy.estimates import Estimate, Measurement, downwards, upwards
from dither._internal.kinds.hierarchy.tree import Families

SHAPE, CELLS = (2, 3), 6
UNEVEN = [Families(np.array(parent)) for parent in ([0], [0, 0, 0], [0, 1, 1, 1, 1, 2, 2])]


def summing(tree, level, columns, shape=SHAPE):
    """The matrix that takes the leaves' cells to one table of a level."""
    areas = np.arange(tree[-1].parent.size)
    for families in tree[:level:-1]:
        areas = families.parent[areas]
    factors = [np.eye(size) if i in columns else np.ones((1, size)) for i, size in enumerate(shape)]
    return reduce(np.kron, factors, np.eye(areas.max() + 1)[areas].T)


def measured(tree, truth, rng, scale=1):
    result = []
    for level in range(len(tree)):
        for columns in [(0, 1), (), (0,), (1,)]:
            exact, deviation = summing(tree, level, columns) @ truth, scale * rng.uniform(1, 4)
            axes = [size if i in columns else 1 for i, size in enumerate(SHAPE)]
            values = (exact + rng.normal(0, deviation, exact.size)).reshape(-1, *axes)
            result.append(Measurement(level, columns, values, deviation))
    return result


def margins(families, cells):
    """The matrix of each child's total, then each parent's cells."""
    children = families.parent.size
    siblings = np.eye(families.starts.size)[families.parent].T
    return np.vstack([np.kron(np.eye(children), np.ones(cells)), np.kron(siblings, np.eye(cells))])


def assert_sums(counts, families, totals, above):
    assert counts.min() >= 0
    assert np.array_equal(counts.sum(axis=1), totals)
    assert np.array_equal(families.sums(counts), above)


def test_large_counts_are_the_weighted_least_squares_estimate_from_every_level():
    rng = np.random.default_rng(0)
    measurements = measured(UNEVEN, rng.integers(10**4, 10**5, 7 * CELLS), rng, scale=100)
    matrix = np.vstack([summing(UNEVEN, m.level, m.columns) / m.deviation for m in measurements])
    best = np.linalg.lstsq(matrix, np.concatenate([m.values.ravel() / m.deviation for m in measurements]))[0]
    for level, counts in enumerate(downwards(UNEVEN, upwards(UNEVEN, SHAPE, measurements), [], rng)):
        assert np.abs(counts.ravel() - summing(UNEVEN, level, (0, 1)) @ best).max() < 2


def sparse_problem(seed):
    rng, families = np.random.default_rng(seed), UNEVEN[2]
    truth = rng.poisson(rng.exponential(4, (7, CELLS)) * (rng.random((7, CELLS)) < 0.6))
    estimate = upwards(UNEVEN, SHAPE, measured(UNEVEN, truth.ravel(), rng))[2]
    return estimate, families, truth.sum(axis=1), families.sums(truth)


@pytest.mark.parametrize("seed", range(8))
def test_highs_finds_no_direction_that_improves_the_non_negative_fit(seed):
    """A convex problem is solved where no feasible point lies downhill, which is a linear program."""
    estimate, families, totals, above = sparse_problem(seed)
    matrix, sums = margins(families, CELLS), np.append(totals, above)

    def downhill(tables):
        misfit = (estimating._transform(tables, SHAPE) - estimate.values) / estimate.variance
        slope = estimating._transform(misfit, SHAPE, back=True).ravel()
        return slope @ tables.ravel() - linprog(slope, A_eq=matrix, b_eq=sums).fun

    tables = estimating.nearest_tables(estimate, families, totals, above)
    assert tables.min() == 0
    assert np.abs(matrix @ tables.ravel() - sums).max() < 0.02
    assert downhill(tables) < 0.1
    assert downhill(totals[:, None] * (above / above.sum(axis=1, keepdims=True))[families.parent]) > 1


def test_totals_are_the_nearest_that_are_not_negative():
    rng, families = np.random.default_rng(0), Families(np.repeat(np.arange(30), 6))
    values, variance, sums = rng.normal(1, 5, 180), rng.uniform(1, 9, 180), np.arange(30)
    fitted = estimating.nearest_totals(values, variance, families, sums)
    slope = (fitted - values) / variance
    assert fitted.min() == 0
    assert families.sums(fitted) == pytest.approx(sums)
    assert slope @ fitted == pytest.approx(linprog(slope, A_eq=margins(families, 1)[180:], b_eq=sums).fun)


def test_halving_rounds_nearly_as_closely_as_highs():
    rng, families, shape = np.random.default_rng(0), Families(np.repeat(np.arange(3), [1, 9, 50])), (20,)
    truth = rng.poisson(rng.exponential(3, (60, 20)))
    noisy = estimating._transform(truth + rng.normal(0, 2, truth.shape), shape)
    sums = families, truth.sum(axis=1), families.sums(truth)
    tables = estimating.nearest_tables(Estimate(shape, noisy, np.ones(truth.shape)), *sums)
    solved, halved = (way(tables, *sums, rng) for way in (rounding.by_solver, rounding.by_halving))
    assert_sums(solved, *sums)
    assert_sums(halved, *sums)
    assert np.abs(solved - tables).max() < 1
    assert (
        np.abs(solved - tables).sum() <= np.abs(halved - tables).sum() < 1.3 * np.abs(solved - tables).sum()
    )
    assert np.array_equal(rounding.by_halving(truth.astype(float), *sums, rng), truth)


@pytest.mark.parametrize("size", [0, 1, 10**9])
def test_rounding_meets_the_sums_from_any_start(size):
    rng, families = np.random.default_rng(1), UNEVEN[2]
    truth = rng.integers(0, 10**6, (7, CELLS)) * (rng.random((7, CELLS)) < 0.5)
    sums = families, truth.sum(axis=1), families.sums(truth)
    assert_sums(rounding.round_tables(rng.random(truth.shape) * size, *sums, rng), *sums)


def test_ties_favour_no_place():
    rng, families = np.random.default_rng(0), Families(np.repeat(np.arange(2000), 2))
    counts = rounding.apportion(np.ones(4000), families, np.ones(2000, np.int64), rng)
    assert 900 < counts[::2].sum() < 1100


@pytest.mark.parametrize("scale", [1, 10**6])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_invariants_hold_however_far_off_the_measurements_are(depth, scale):
    rng = np.random.default_rng(depth)
    leaves = np.array([0, 0, 10**7, 1, 0, 3, 0])
    exact = [(summing(UNEVEN, level, (), (1,)) @ leaves).astype(np.int64) for level in range(depth)]
    estimates = upwards(UNEVEN, SHAPE, measured(UNEVEN, np.full(7 * CELLS, -50), rng, scale))
    counts = list(downwards(UNEVEN, estimates, exact, rng))
    for level, totals in enumerate(exact):
        assert np.array_equal(counts[level].sum(axis=1), totals)
    for level in (1, 2):
        assert_sums(counts[level], UNEVEN[level], counts[level].sum(axis=1), counts[level - 1])


@pytest.mark.parametrize("norm", [1, 2])
def test_expected_errors_are_those_of_least_squares(norm):
    tree, shape = [Families(np.arange(count) // 3) for count in (1, 3, 9)], (4, 5)
    design = Design([1, 3, 9], shape, norm)
    shares = [design._divided(np.array([0.2, 0.3, 0.5]), 0.2, 0.3), design.shares]
    for each in shares:
        assert math.fsum(share for tables in each for share in tables.values()) == pytest.approx(1)
        rows = [
            summing(tree, level, columns, shape) * share ** (1 / norm)
            for level, tables in enumerate(each)
            for columns, share in tables.items()
        ]
        covariance = np.linalg.inv(np.vstack(rows).T @ np.vstack(rows))
        for level, expected in enumerate(design._variances(each)):
            tables = (summing(tree, level, columns, shape) for columns in [(), (0,), (1,), (0, 1)])
            total, one, other, cell = (np.diag(table @ covariance @ table.T).mean() for table in tables)
            assert expected == pytest.approx([total, (one + other) / 2, cell])


def test_totals_and_marginals_are_measured_only_where_they_help():
    def tables(shape, norm):
        return set(Design([1, 10, 100], shape, norm).shares[-1])

    assert tables((2, 2), 1) == {(0, 1)}
    assert tables((30, 30), 2) == {(0, 1), (), (0,), (1,)}
