import math
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dither import InputError
from dither._internal.core.accounting import (
    Gaussian,
    Laplace,
    epsilon_for_rho,
    laplace_is_better,
    rho_for_epsilon,
)
from dither._internal.spec import Loss, parse_amount, round_down, round_up, show, sqrt_down

SUPPORT = np.arange(-3000, 3001)
positive = st.fractions(Fraction(1, 10**20), 10**20)


def mass(distribution):
    if isinstance(distribution, Laplace):
        weights = np.exp(-np.abs(SUPPORT) / float(distribution.scale))
    else:
        weights = np.exp(-(SUPPORT**2) / (2 * float(distribution.variance)))
    return weights / weights.sum()


def true_delta(distribution, epsilon):
    p = mass(distribution)
    return np.maximum(p[1:] - math.exp(epsilon) * p[:-1], 0).sum()


@pytest.mark.slow
@given(st.floats(-9, 5), st.floats(-60, -3))
def test_conversion_rounds_against_us(log_rho, log_delta):
    rho, delta = 10**log_rho, 10**log_delta
    with mpmath.workdps(40):
        slope = lambda x: rho * mpmath.exp(2 * x) + mpmath.log(delta) + mpmath.log1p(mpmath.exp(x))  # noqa: E731
        a = 1 + mpmath.exp(mpmath.findroot(slope, (-20, 30), solver="bisect", maxsteps=200))
        best = max(0, a * rho + mpmath.log(1 - 1 / a) - (mpmath.log(delta) + mpmath.log(a)) / (a - 1))
    assert best <= epsilon_for_rho(rho, delta) <= best * (1 + 1e-8) + 1e-12


@pytest.mark.parametrize("epsilon", ["0.000001", "0.1", "1", "10", "1000000"])
@pytest.mark.parametrize("delta", ["1e-100", "1e-9", "0.5"])
def test_rho_for_epsilon_is_the_largest_that_fits(epsilon, delta):
    epsilon, delta = Fraction(epsilon), Fraction(delta)
    rho = rho_for_epsilon(epsilon, delta)
    assert epsilon_for_rho(rho, delta) <= epsilon < epsilon_for_rho(float(rho) * 1.00001, delta)


@pytest.mark.parametrize("epsilon", [Fraction(1, 10), Fraction(1), Fraction(4), Fraction(10)])
def test_calibration_holds_for_the_discrete_distributions(epsilon):
    delta = Fraction(1, 10**6)
    gaussian = Gaussian.calibrate(1, rho_for_epsilon(epsilon, delta))
    assert true_delta(gaussian, epsilon) <= delta
    assert true_delta(Gaussian(gaussian.variance / 2), epsilon) > delta
    laplace = Laplace.calibrate(1, epsilon)
    assert true_delta(laplace, epsilon) < 1e-12
    assert true_delta(Laplace(laplace.scale * Fraction(9, 10)), epsilon) > 1e-3


@pytest.mark.parametrize("size", [Fraction(1, 4), Fraction(1), Fraction(5, 2), Fraction(60)])
@pytest.mark.parametrize("probability", [0.2, 0.025, 1e-9])
def test_tails_are_valid_and_at_most_one_too_long(size, probability):
    for distribution in (Laplace(size), Gaussian(size**2)):
        k, p = distribution.tail(probability), mass(distribution)
        assert p[k < SUPPORT].sum() <= probability < p[k - 2 < SUPPORT].sum()
        assert distribution.deviation >= math.sqrt(p @ SUPPORT**2) * (1 - 1e-9)


@given(positive)
def test_directed_rounding(value):
    assert value * (1 - Fraction(1, 10**6)) < round_down(value) <= value <= round_up(value)
    assert round_up(value) < value * (1 + Fraction(1, 10**6))
    assert value * (1 - Fraction(1, 10**6)) < sqrt_down(value) ** 2 <= value
    assert Fraction(show(value, down=True)) <= value <= Fraction(show(value))


def test_amounts_are_the_decimals_that_were_written():
    for written in (0.1, "0.1", " 1e-1", Decimal("0.1"), Fraction(1, 10), np.float64(0.1)):
        assert parse_amount("epsilon", written) == Fraction(1, 10)


@pytest.mark.parametrize(
    "odd", [0, -1, "nan", float("nan"), float("inf"), "", "one", "1,5", True, "1e999999999"]
)
def test_odd_amounts_are_refused(odd):
    with pytest.raises(InputError, match="epsilon must be"):
        Loss.parse(odd, None, None)


def test_a_request_takes_its_share_of_delta_in_the_budgets_currency():
    budget = Loss.parse(3, None, "1e-7")
    assert budget.portion(1, None, None).delta == Fraction(1, 3 * 10**7)
    assert budget.portion(1, None, 0).delta == 0
    with pytest.raises(InputError, match="--epsilon instead of --rho"):
        budget.portion(None, 1, None)


def test_laplace_suits_few_measurements_and_gaussian_many():
    loss = Loss.parse(1, None, "1e-7")
    assert laplace_is_better(loss, 2)
    assert not laplace_is_better(loss, 30)
    assert not laplace_is_better(loss, 2, spread=20)
    assert laplace_is_better(loss.without_delta(), 30)
