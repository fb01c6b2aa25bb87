"""The parts of a book, each against an obvious version of itself."""

import math
from functools import reduce
from itertools import combinations

import numpy as np
import pytest

from dither._internal.core.bounding import residual
from dither._internal.core.mechanisms import Bounded
from dither._internal.kinds.query.book import design
from dither._internal.kinds.query.book.agreement import Cells, agreeing
from dither._internal.kinds.query.book.basis import Basis, closure, summed
from dither._internal.kinds.query.book.rounding import rounded


def marginal_matrix(sizes, axes):
    return reduce(np.kron, [np.eye(n) if axis in axes else np.ones((1, n)) for axis, n in enumerate(sizes)])


def test_the_optimal_residuals_have_the_published_variances():
    sizes, tables = (2, 3, 4), [(0, 1), (1, 2)]
    shares = design._for_residuals(dict.fromkeys(tables, 1), sizes)
    found = design.Design(sizes, 2, {axes: s / sum(shares.values()) for axes, s in shares.items()}, True)
    assert [found.deviation(table) ** 2 for table in tables] == pytest.approx([1.9737, 1.3742], abs=1e-4)


def test_small_tables_are_read_from_one_and_large_ones_are_measured_apart():
    assert list(design._for_tables({(): 1, (0,): 1, (1,): 1}, (2, 2), 1)) == [(0, 1)]
    assert set(design._for_tables({(0,): 1, (1,): 1}, (100, 100), 1)) == {(0,), (1,)}


def test_combining_tables_is_least_squares():
    sizes, rng = (2, 3, 4), np.random.default_rng(0)
    deviations = {(0, 1): 1.0, (1, 2): 2.0, (2,): 0.5}
    noisy = {axes: rng.normal(10, 3, [sizes[a] for a in axes]) for axes in deviations}
    rows = np.vstack([marginal_matrix(sizes, axes) / deviations[axes] for axes in noisy])
    inverse = np.linalg.pinv(rows)
    joint = inverse @ np.concatenate([noisy[axes].ravel() / deviations[axes] for axes in noisy])
    basis = Basis(sizes, noisy)
    coefficients, variances = basis.combined(noisy, {axes: d**-2 for axes, d in deviations.items()})
    planned = design.Design(sizes, 2, {axes: d**-2 for axes, d in deviations.items()}, False)
    for axes in basis.tables:
        matrix = marginal_matrix(sizes, axes)
        assert basis.table(coefficients, axes).ravel() == pytest.approx(matrix @ joint)
        assert np.linalg.norm(matrix @ inverse, axis=1) == pytest.approx(basis.deviation(variances, axes))
        assert planned.deviation(axes) == pytest.approx(basis.deviation(variances, axes))


@pytest.mark.parametrize("shape", [(), (2,), (3, 5), (2, 2, 7)])
def test_one_row_moves_a_residual_by_its_sensitivity_and_no_more(shape):
    before = np.random.default_rng(1).integers(0, 2**61, 2 * math.prod(shape))
    first = residual(Bounded(before, 1, 1), shape)
    for cell in range(before.size):
        second = residual(Bounded(before + (np.arange(before.size) == cell), 1, 1), shape)
        assert 0.99999 < first._moved(first._reading(), second._reading()) <= 1
    twice = residual(Bounded(before + 2 * (np.arange(before.size) == 0), 1, 1), shape)
    assert first._moved(first._reading(), twice._reading()) > 1.9


def noisy_book(seed, sizes, tables, rows, noise):
    rng = np.random.default_rng(seed)
    everything = tuple(range(len(sizes)))
    joint = rng.multinomial(rows, rng.dirichlet(np.full(math.prod(sizes), 0.05))).reshape(sizes)
    truth = {axes: summed(joint * 1.0, everything, axes) for axes in closure(tables)}
    ones = {axes: np.ones(each.shape) for axes, each in truth.items()}
    return truth, {
        axes: Cells(
            each + noise * rng.normal(size=each.shape), noise * ones[axes], 0 * each, np.inf * ones[axes]
        )
        for axes, each in truth.items()
    }


@pytest.mark.parametrize(
    ("sizes", "order", "rows"), [((3, 9, 4, 20), 2, 2000), ((2, 3, 4, 3), 3, 300), ((4, 4, 3, 2, 3), 3, 40)]
)
def test_tables_come_out_whole_and_agreeing_and_nearer_the_truth(sizes, order, rows):
    tables = list(combinations(range(len(sizes)), order))
    truth, known = noisy_book(0, sizes, tables, rows, noise=5)
    fitted = agreeing(Basis(sizes, tables), known)
    whole = rounded(fitted, known, is_positive=True)
    for table in tables:
        assert whole[table].min() >= 0 and (whole[table] == np.rint(whole[table])).all()
        assert all((summed(whole[table], table, axes) == whole[axes]).all() for axes in closure([table]))
        assert np.sqrt(np.mean((whole[table] - fitted[table]) ** 2)) < 0.8
    errors = [
        sum(((each[t] - truth[t]) ** 2).sum() for t in tables)
        for each in (whole, {t: known[t].values for t in tables})
    ]
    assert errors[0] < 0.7 * errors[1]


def test_margins_that_no_data_could_have_are_mended():
    """Two pairs always agree and the third never does, so no table of all three has these margins."""
    same, ones = np.eye(2) * 5, np.ones((2, 2, 2))
    tables = {(0, 1, 2): 1.25 * ones, (0, 1, 3): same[:, :, None] * ones / 2}
    tables |= {(0, 2, 3): same[:, :, None] * ones / 2, (1, 2, 3): (5 - same)[:, :, None] * ones / 2}
    tables |= {axes: summed(tables[t], t, axes) for t in list(tables) for axes in closure([t])}
    known = {axes: Cells(each, 1 + 0 * each, 0 * each, np.inf + each) for axes, each in tables.items()}
    whole = rounded(tables, known, is_positive=True)
    for table in (table for table in tables if len(table) == 3):
        assert whole[table].min() >= 0
        assert all((summed(whole[table], table, axes) == whole[axes]).all() for axes in closure([table]))
