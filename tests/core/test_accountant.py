"""Conversions, composition and amplification, against reference values and against obvious code."""

import functools
import itertools
import json
import math
from dataclasses import asdict

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, norm

from dither._internal.core.accounting import Attack, composition, conversions, gaussian, risk, shuffling
from dither._internal.core.accounting.composition import compose_optimally, compose_sampled_gaussian
from dither._internal.core.accounting.definitions import Approximate, Concentrated, GaussianDP, Renyi

KINDS = {
    "zcdp_to_epsilon_bun_steinke": conversions.bun_steinke,
    "zcdp_to_epsilon_cks": lambda rho, delta: Concentrated(rho).epsilon_at(delta),
    "zcdp_to_epsilon_exact_gaussian": lambda rho, delta: GaussianDP(math.sqrt(2 * rho)).epsilon_at(delta),
    "rdp_to_epsilon_mironov": conversions.mironov,
    "rdp_to_epsilon_cks": lambda alpha, epsilon, delta: Renyi(alpha, epsilon).epsilon_at(delta),
    "gdp_to_epsilon": gaussian.epsilon_for_mu,
    "gdp_to_delta": gaussian.delta_for_mu,
    "analytic_gaussian_sigma": lambda epsilon, delta, l2: l2 * gaussian.sigma_for_epsilon(epsilon, delta),
    "optimal_composition_pure": lambda epsilon, k, delta: compose_optimally(epsilon, 0, k).epsilon(delta),
    "dpsgd_epsilon_pld": lambda q, sigma, k, delta: compose_sampled_gaussian(1 / sigma, q, k).epsilon(delta),
    "shuffle_fmt_closed_form": shuffling.shuffled_closed_form,
    "krr_epsilon": lambda k, truth: risk.epsilon_for_truth(truth, k),
    "krr_p_truth": lambda k, epsilon: risk.truth_for_epsilon(epsilon, k),
    "max_advantage_approx_dp": lambda *pair: Attack([pair]).advantage,
    "max_tpr_approx_dp": lambda epsilon, delta, fpr: Attack([(epsilon, delta)]).true_positive_rate(fpr),
    "max_advantage_gdp": lambda mu: Attack([], mu).advantage,
    "max_tpr_gdp": lambda mu, fpr: Attack([], mu).true_positive_rate(fpr),
    "group_pure": lambda epsilon, size: Approximate(epsilon).for_group(size).epsilon,
    "group_approx": lambda epsilon, delta, size: asdict(Approximate(epsilon, delta).for_group(size)),
    "group_zcdp": lambda rho, size: Concentrated(rho).for_group(size).rho,
    "group_gdp": lambda mu, size: GaussianDP(mu).for_group(size).mu,
    "bounded_range_composition": lambda epsilon, k, delta: conversions.bun_steinke(k * epsilon**2 / 8, delta),
    "subsampling_amplification": lambda epsilon, q: Approximate(epsilon).sampled(q).epsilon,
    "rappor_permanent_epsilon": risk.rappor_limit,
}


@pytest.mark.slow
def test_every_reference_vector(shared):
    vectors = json.loads((shared / "reference" / "accounting-vectors.json").read_text())["vectors"]
    assert len(vectors) == 68
    for vector in vectors:
        got = KINDS[vector["kind"]](*vector["inputs"].values())
        expected, tolerance = vector["expected"], vector["tolerance"]
        if expected is None:
            assert got is None, vector["name"]
        elif "rel" in tolerance:
            assert got == pytest.approx(expected, **tolerance), vector["name"]
        else:
            assert -tolerance["abs_below"] <= got - expected <= tolerance["abs_above"], vector["name"]
        if isinstance(expected, float):  # the references have 15 digits
            side = 1 if vector["conservative_direction"] == "up" else -1
            assert side * (got - expected) >= -1e-14 * expected, vector["name"]


@given(st.floats(-5, 2.5), st.floats(-80, -2))
def test_gaussian_dp_converts_on_the_safe_side(log_mu, log_delta):
    mu, delta = 10**log_mu, 10**log_delta
    epsilon = gaussian.epsilon_for_mu(mu, delta)

    def exact(at):
        with mpmath.workdps(60):
            at, m = mpmath.mpf(at), mpmath.mpf(mu)
            return mpmath.ncdf(m / 2 - at / m) - mpmath.exp(at) * mpmath.ncdf(-m / 2 - at / m)

    assert exact(epsilon) <= delta
    assert epsilon == 0 or exact(epsilon * (1 - 1e-5)) > delta


def hockey_stick(p, q, epsilon):
    return max(np.maximum(a - math.exp(epsilon) * b, 0).sum() for a, b in ((p, q), (q, p)))


@pytest.mark.parametrize(("epsilon", "delta"), [(0.3, 0), (1.5, 0), (0.5, 1e-4)])
def test_optimal_composition_is_that_of_the_worst_mechanism(epsilon, delta):
    truth = risk.truth_for_epsilon(epsilon)
    one = np.array([delta, (1 - delta) * truth, (1 - delta) * (1 - truth), 0])
    p, q = (np.prod(list(itertools.product(side, repeat=7)), axis=1) for side in (one, one[::-1]))
    total = compose_optimally(epsilon, delta, 7).epsilon(0.02)
    assert hockey_stick(p, q, total) <= 0.02 < hockey_stick(p, q, total - 0.005)


def test_optimal_composition_of_very_many_steps_nears_the_gaussian():
    total = compose_optimally(1e-3, 0, 10**7).epsilon(1e-9)
    assert total == pytest.approx(gaussian.epsilon_for_mu(1e-3 * 10**3.5, 1e-9), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("mu", "rate"), [(1, 0.3), (3, 0.01), (0.5, 0.99)])
def test_two_sampled_gaussian_steps_against_integration(mu, rate):
    edges = np.linspace(-9, 12, 1500)
    q = np.diff(norm.cdf(edges))
    p = (1 - rate) * q + rate * np.diff(norm.cdf(edges - mu))
    total = compose_sampled_gaussian(mu, rate, 2).epsilon(1e-4)
    p, q = np.outer(p, p), np.outer(q, q)
    assert hockey_stick(p, q, total) <= 1e-4 < hockey_stick(p, q, total * 0.995)


@pytest.mark.parametrize(("count", "delta"), [(1, 1e-20), (300, 1e-15), (10**6, 1e-9), (10**6, 1e-18)])
def test_a_sample_of_almost_everybody_is_the_gaussian_however_small_delta_is(count, delta):
    exact = gaussian.epsilon_for_mu(2, delta)
    total = compose_sampled_gaussian(2 / math.sqrt(count), 1 - 1e-12, count).epsilon(delta)
    assert exact * (1 - 1e-6) <= total <= exact * 1.01


@pytest.mark.parametrize(
    ("mu", "rate", "delta"), [(0.01, 1e-8, 1e-12), (0.01, 1e-8, 1e-20), (1e-4, 1e-8, 1e-20)]
)
def test_one_step_at_a_very_low_rate_is_bounded(mu, rate, delta):
    odds = math.expm1(compose_sampled_gaussian(mu, rate, 1).epsilon(delta)) / rate
    assert rate * gaussian.delta_for_mu(mu, math.log1p(odds)) <= delta


@pytest.mark.parametrize(("mu", "rate"), [(1, 0.01), (2, 1e-4), (0.3, 0.5)])
def test_transformed_sums_bound_direct_sums_closely_far_into_the_tail(mu, rate):
    """Direct convolution adds only positive terms, so it is accurate where the chances are tiny."""
    low, high = (math.log1p(rate * math.expm1(mu * x - mu**2 / 2)) for x in (-12, mu + 12))
    step = (high - low) / 400
    one = composition._sampled_step(mu, rate, low, high, step)[0]
    masses = functools.reduce(np.convolve, [one.masses] * 16)
    direct = composition.LossDistribution(16 * one.losses[0] + step * np.arange(masses.size), masses, 0)
    fast = composition._repeated(one, step, 16)
    for delta in (1e-5, 1e-9, 1e-13):
        exact, bound = (composition.Composed((each,)).epsilon(delta) for each in (direct, fast))
        assert exact <= bound <= exact * 1.001


@pytest.mark.parametrize(("epsilon0", "reports"), [(1, 300), (3, 400), (0.2, 2), (6, 50)])
def test_shuffling_against_enumeration(epsilon0, reports):
    clones, ones = np.ogrid[:reports, : reports + 1]
    weight, truth = binom.pmf(clones, reports - 1, math.exp(-epsilon0)), risk.truth_for_epsilon(epsilon0)
    moved, still = weight * binom.pmf(ones - 1, clones, 0.5), weight * binom.pmf(ones, clones, 0.5)
    p, q = truth * moved + (1 - truth) * still, (1 - truth) * moved + truth * still
    epsilon = shuffling.shuffled_epsilon(epsilon0, reports, 1e-5)
    assert hockey_stick(p, q, epsilon) <= 1e-5 < hockey_stick(p, q, epsilon * 0.999)


def test_shuffling_meets_the_published_test_point():
    assert 0.169 < shuffling.shuffled_epsilon(4, 10**5, 1e-6) < 0.176


def test_truncation_costs_something_only_below_the_best_order():
    whole = Concentrated(0.25).epsilon_at(1e-10)
    assert Concentrated(0.25, 50).epsilon_at(1e-10) == whole
    assert Concentrated(0.25, 4).epsilon_at(1e-10) == Renyi(4, 1).epsilon_at(1e-10) > whole


@pytest.mark.parametrize("size", [2, 3, 8])
def test_group_rules_cover_the_gaussian_mechanism(size):
    """Its divergence at order a is a mu^2 / 2, and a group multiplies mu by its size."""
    for one in (Renyi(32, 32 * 0.02), Concentrated(0.02, 32), Concentrated(0.02)):
        assert one.for_group(size).epsilon_at(1e-6) > gaussian.epsilon_for_mu(0.2 * size, 1e-6)


@pytest.mark.parametrize("mu", [0.2, 1, 3])
def test_bounds_from_zcdp_cover_the_real_attack_on_gaussian_noise(mu):
    real, bound = Attack([], mu), Attack.along(Concentrated(mu**2 / 2).epsilon_at)
    assert real.advantage < bound.advantage < 1.6 * real.advantage
    assert all(real.true_positive_rate(rate) < bound.true_positive_rate(rate) for rate in (1e-4, 0.01, 0.5))
    belief, exception = bound.belief(0.1)
    loss = math.log(belief / (1 - belief) * 9)
    assert exception / 100 < norm.sf(loss, mu**2 / 2, mu) <= exception
