"""The factorisation, its sensitivity, and the noise that a stream draws."""

import itertools
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy.linalg import toeplitz

from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.continual import Counter, Counters, Increments, Limits, Selector
from dither._internal.core.mechanisms.factorisation import Factorisation, best_factorisation
from dither._internal.core.noise import SeededSource
from dither._internal.errors import MeterError
from dither._internal.kinds.stream.accuracy import running_error
from dither._internal.kinds.stream.dropped import SHARES
from dither._internal.kinds.stream.measures import Measure
from dither._internal.spec import Loss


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
    cost = Loss("rho", Fraction(1, 2) / (1 - sum(SHARES)))
    assert running_error(1, cost) == pytest.approx(1)
    assert math.sqrt(365) / running_error(365, cost) > 6.8
    assert running_error(365, Loss("epsilon", Fraction(1))) == math.inf


def increments(amounts, keys, limits):
    """From a row for each step and a column for each key."""
    steps, places = np.nonzero(amounts[:, keys])
    return Increments(keys, places, steps, amounts[:, keys][steps, places], keys.__getitem__, limits)


def counter_of(steps, rho=Fraction(1, 2)):
    return Counter("c", best_factorisation(steps, 1, 1), Limits(1, 1, 1), rho)


def test_noise_is_drawn_once_whenever_a_key_arrives(tmp_path):
    """The errors of 4,000 keys, half of them late and all reordered, have the covariance of one draw for each step."""
    counter, rng, saved = counter_of(6), np.random.default_rng(0), None
    amounts, errors = rng.integers(-50, 50, (6, 4000)), np.full((6, 4000), np.nan)
    for step in range(1, 7):
        meter, keys = (
            Counters(Meter(Loss("rho", Fraction(10**30), Fraction(1, 2)), SeededSource(step)), saved),
            rng.permutation(2000 if step < 4 else 4000),
        )
        sums = meter.running_sums(counter, step, increments(amounts[:step], keys, counter.limits))
        errors[step - 1, keys] = sums - amounts[:step, keys].sum(axis=0)
        meter.save(saved := tmp_path / f"{step}.npz")
    decoder = matrix(counter.factors.decoder) * counter.noise.deviation
    expected = decoder @ decoder.T

    def fits(scale):  # 15% is over four standard errors for every entry
        early, late = errors[:, :2000], errors[3:, 2000:]
        return np.allclose(early @ early.T / 2000, scale * expected, rtol=0.15, atol=0.1) and np.allclose(
            late @ late.T / 2000, scale * expected[3:, 3:], rtol=0.15
        )

    assert fits(1) and not fits(0.7) and not fits(1.4)


def test_error_over_365_steps_and_the_cover_of_intervals():
    counter, meter, keys = (
        counter_of(365),
        Counters(Meter(Loss("rho", Fraction(10**30), Fraction(1, 2)), SeededSource(0))),
        np.arange(300),
    )
    nothing = increments(np.zeros((1, 300), np.int64), keys, counter.limits)
    errors = np.array([meter.running_sums(counter, step, nothing) for step in range(1, 366)])
    error = math.sqrt(np.mean(errors**2))
    assert error == pytest.approx(running_error(365, Loss("rho", counter.rho / (1 - sum(SHARES)))), rel=0.05)
    assert math.sqrt(365) / error > 6.5

    def covers(scale):
        pairs = zip(errors, counter.deviations * scale, strict=True)
        tables = [Measure("x", whole=False, low=-1).columns(*pair, None, *pair) for pair in pairs]
        return (
            abs(np.mean([(table["x_low"] <= 0) & (table["x_high"] >= 0) for table in tables]) - 0.95) < 0.015
        )

    assert covers(1) and not covers(0.8) and not covers(1.25)


def test_keys_at_the_floor_pass_within_delta():
    def rate(selector):
        meter, waiting = (
            Counters(Meter(Loss("rho", Fraction(10**30), Fraction(1, 2)), SeededSource(0))),
            np.arange(20_000),
        )
        amounts = np.full((1, waiting.size), selector.floor)
        for step in range(1, 5):
            passed = meter.select_keys(selector, step, increments(amounts, waiting, selector.counter.limits))
            waiting = np.setdiff1d(waiting, passed)
        return 1 - waiting.size / 20_000

    class Halved(Selector):
        @property
        def thresholds(self):
            return (super().thresholds + self.floor) / 2

    settings = counter_of(4), 3, Fraction(1, 20)
    assert 0 < rate(Selector(*settings)) < 0.05 < rate(Halved(*settings))


def test_huge_amounts_do_not_wrap():
    counter = counter_of(2)
    huge = increments(np.full((2, 1), 2**61), np.arange(1), counter.limits)
    meter = Counters(Meter(Loss("rho", Fraction(10**30), Fraction(1, 2)), SeededSource(0)))
    meter.running_sums(counter, 1, increments(np.zeros((1, 1), np.int64), np.arange(0), counter.limits))
    assert meter.running_sums(counter, 2, huge) == pytest.approx(2.0**62)


def test_the_meter_refuses_what_was_not_reserved():
    counter, meter = (
        counter_of(2),
        Counters(Meter(Loss("rho", Fraction(10**30), Fraction(1, 2)), SeededSource(0))),
    )
    one = increments(np.ones((1, 1), np.int64), np.arange(1), counter.limits)
    meter.running_sums(counter, 1, one)
    for step, given in ((1, one), (3, one), (2, replace(one, limits=Limits(1, 2, 2)))):
        with pytest.raises(MeterError):
            meter.running_sums(counter, step, given)
