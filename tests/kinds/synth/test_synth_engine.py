"""The junction-tree engine, against brute-force enumeration."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dither._internal.graphical.junction import JunctionTree
from dither._internal.graphical.least_squares import Measurement, fit
from dither._internal.graphical.model import Layout, Model

SIZES = (2, 3, 1, 4, 2, 3)
sets = st.lists(
    st.sets(st.integers(0, 5), min_size=1, max_size=3).map(lambda s: tuple(sorted(s))),
    max_size=8,
    unique=True,
)


def random_model(cliques, strength=1.0):
    rng = np.random.default_rng(0)
    tree = JunctionTree.covering(SIZES, cliques)
    return Model(Layout(tree, cliques), {c: strength * rng.normal(size=tree.shape(c)) for c in cliques})


def enumerated(model):
    logs = np.zeros(SIZES)
    for cell in itertools.product(*map(range, SIZES)):
        logs[cell] = sum(
            table[tuple(cell[c] for c in columns)] for columns, table in model.potentials.items()
        )
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def summed(joint, columns):
    return joint.sum(axis=tuple(set(range(len(SIZES))) - set(columns)))


@given(sets, st.sampled_from([1, 15]))
def test_marginals(cliques, strength):
    model = random_model(cliques, strength)
    joint = enumerated(model)
    for columns in cliques:
        assert model.marginal(columns) == pytest.approx(summed(joint, columns), abs=1e-9)


@given(sets)
def test_rows_match_the_model_on_unmeasured_pairs_too(cliques):
    model, rows = random_model(cliques), 20_000
    joint, codes = enumerated(model), model.sample(rows, np.random.default_rng(1))
    seen = np.bincount(np.ravel_multi_index(codes, SIZES), minlength=joint.size).reshape(SIZES) / rows
    for pair in itertools.combinations(range(len(SIZES)), 2):
        assert np.abs(summed(seen, pair) - summed(joint, pair)).sum() / 2 < 0.015


def test_fitting_recovers_consistent_marginals_around_a_cycle():
    cliques = [(0, 1), (1, 3), (3, 5), (0, 5), (2,), (4,)]
    joint = enumerated(random_model(cliques))
    measurements = {c: Measurement(1000 * summed(joint, c), 1.0) for c in cliques}
    model = fit(JunctionTree.covering(SIZES, cliques), measurements, None, 1000)
    assert np.abs(enumerated(model) - joint).sum() < 0.01


def test_fitting_trusts_the_sharper_of_two_measurements():
    measurements = {
        (0,): Measurement(np.array([80.0, 20]), 1),
        (0, 1): Measurement(np.full((2, 3), 100 / 6), 20),
    }
    model = fit(JunctionTree.covering(SIZES, measurements), measurements, None, 200)
    assert model.marginal((0,))[0] == pytest.approx(0.8, abs=0.002)
