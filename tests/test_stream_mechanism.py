"""The factorisation, its sensitivity, and the noise that a stream draws."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.linalg import toeplitz

from dither.accounting import Loss
from dither.mechanisms.factorisation import Factorisation, best_factorisation
from dither.stream import running_error


def matrix(column):
    return np.tril(toeplitz(column))


@pytest.mark.parametrize("exponent", [0, 7, 16])
def test_the_factors_multiply_to_the_running_sum(exponent):
    factors = Factorisation(400, exponent)
    assert np.abs(matrix(factors.decoder) @ matrix(factors.encoder) - np.tri(400)).max() < 1e-12
    assert np.all(np.diff(factors.encoder) <= 0) and factors.encoder[-1] >= 0
    assert factors.gains == pytest.approx(np.linalg.norm(matrix(factors.decoder), axis=1))


@pytest.mark.parametrize("exponent", [0, 9, 16])
@pytest.mark.parametrize(("in_all", "at_once"), [(1, 1), (2, 2), (3, 1), (4, 2), (3, 2), (9, 1)])
def test_sensitivity_against_every_way_to_take_part(exponent, in_all, at_once):
    factors = Factorisation(6, exponent)
    ways = np.array(list(itertools.product(range(-at_once, at_once + 1), repeat=6)))
    ways = ways[np.abs(ways).sum(axis=1) <= in_all]
    worst = ((ways @ matrix(factors.encoder).T) ** 2).sum(axis=1).max()
    bound = factors.squared_sensitivity(in_all, at_once)
    assert worst <= bound
    assert worst == bound or in_all % at_once


def test_the_factorisation_follows_the_limits():
    assert best_factorisation(365, 1, 1).exponent in (15, 16)
    assert best_factorisation(365, 365, 1).exponent < 8


def test_running_error_beside_cumulative_releases():
    cost = Loss("rho", Fraction(1, 2))
    assert running_error(1, cost) == pytest.approx(1)
    assert math.sqrt(365) / running_error(365, cost) > 6.8
    assert running_error(365, Loss("epsilon", Fraction(1))) == math.inf
