"""Each test of fit has a false-alarm rate of 1e-4, is seeded, and is shown to reject a scale 10% off."""

import math
import os
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from dither._internal.core.noise import SeededSource, Source, bernoulli, exponential_choice, samplers, single
from dither._internal.core.noise.samplers import discrete_gaussian, discrete_laplace
from dither._internal.core.noise.single import one_gaussian, one_laplace


def fits(observed, probabilities):
    expected = np.asarray(probabilities) / np.sum(probabilities) * np.sum(observed)
    common = expected >= 5
    observed, expected = (np.append(a[common], a[~common].sum()) for a in (np.asarray(observed), expected))
    if expected[-1] < 1e-3:
        return (
            observed[-1] == 0 and stats.chisquare(observed[:-1], expected[:-1], sum_check=False).pvalue > 1e-4
        )
    return stats.chisquare(observed, expected).pvalue > 1e-4


def fits_weights(draws, log_weight):
    support = np.arange(-2000, 2001)
    return fits(np.bincount(draws + 2000, minlength=support.size), np.exp(log_weight(support)))


@pytest.mark.parametrize(
    "scale", [Fraction(1, 3), Fraction(1), Fraction(7, 2), Fraction(40), Fraction(3 * 2**70 + 1, 2**70)]
)
def test_discrete_laplace(scale):
    draws = discrete_laplace(SeededSource(1), scale, 60_000)
    for factor in (0.9, 1, 1.1):
        assert fits_weights(draws, lambda x, f=factor: -np.abs(x) / (f * float(scale))) == (factor == 1)


@pytest.mark.parametrize(
    "variance", [Fraction(1, 5), Fraction(1), Fraction(13, 2), Fraction(900), Fraction(9 * 2**64 + 1, 2**64)]
)
def test_discrete_gaussian(variance):
    draws = discrete_gaussian(SeededSource(2), variance, 60_000)
    for factor in (0.9, 1, 1.1):
        assert fits_weights(draws, lambda x, f=factor: -(x**2) / (2 * f**2 * float(variance))) == (
            factor == 1
        )


@pytest.mark.slow
@pytest.mark.parametrize("bits", [29, 31, 58, 61, 62, 64, 200])
def test_large_scales_neither_overflow_nor_lose_low_bits(bits):
    scale = 2**bits - 1
    laplace = discrete_laplace(SeededSource(3), Fraction(scale), 30_000)
    gaussian = discrete_gaussian(SeededSource(4), Fraction(scale**2), 30_000)
    for draws, law in ((laplace, "laplace"), (gaussian, "norm")):
        for factor in (0.9, 1, 1.1):
            assert (stats.kstest(draws.astype(float) / scale / factor, law).pvalue > 1e-4) == (factor == 1)
        assert fits(np.bincount((draws % 8).astype(int)), np.ones(8))


def test_tiny_scales_give_zero():
    assert not discrete_laplace(SeededSource(0), Fraction(1, 10**30), 1000).any()
    assert not discrete_gaussian(SeededSource(0), Fraction(1, 10**30), 1000).any()


@pytest.mark.parametrize("bound", [3, 15, 17, 4000, 5000, 3 * 2**60, 3 * 2**70])
def test_uniform_integers_have_no_modulo_bias(bound):
    thirds = np.array([3 * int(draw) // bound for draw in SeededSource(5).below(bound, 90_000)])
    exact = np.diff([-(-bound * i // 3) for i in range(4)]) / bound
    assert fits(np.bincount(thirds), exact.astype(float))
    assert not fits(np.bincount(thirds), exact.astype(float) * [1.1, 1, 1])


def test_integers_cut_from_one_pool_are_exactly_uniform_and_independent():
    """Every pool below 100 is tried. Those that need no refill give each pair equally often."""
    pairs = []
    for pool in range(100):
        dice = single._Dice(source := SeededSource(0))
        dice._pool, dice._span = pool, 100
        pair = 7 * dice.below(3) + dice.below(7)
        pairs += [pair] * (source._reads == 0)
    assert np.bincount(pairs).tolist() == [4] * 21


@pytest.mark.slow
@pytest.mark.parametrize("scale", [Fraction(2, 3), Fraction(3 * 2**300 + 1, 2**300)])
def test_single_draws(scale):
    source = SeededSource(9)
    laplace = np.array([one_laplace(source, scale) for _ in range(10_000)])
    gaussian = np.array([one_gaussian(source, scale) for _ in range(5000)])
    for factor in (0.9, 1, 1.1):
        assert fits_weights(laplace, lambda x, f=factor: -np.abs(x) / (f * float(scale))) == (factor == 1)
        assert fits_weights(gaussian, lambda x, f=factor: -(x**2) / (2 * f**2 * float(scale))) == (
            factor == 1
        )


def test_bernoulli():
    heads = np.bincount(bernoulli(SeededSource(6), Fraction(3, 10), 50_000))
    assert fits(heads, [0.7, 0.3])
    assert not fits(heads, [0.67, 0.33])
    assert bernoulli(SeededSource(6), Fraction(1), 99).all()
    assert not bernoulli(SeededSource(6), Fraction(0), 99).any()


def test_the_table_for_one_over_e_equals_its_series():
    settled = Fraction(int(samplers._FIRST_FAILURE_IS_ODD[1:].sum()), 720)
    assert settled == sum(Fraction((-1) ** k, math.factorial(k)) for k in range(6))
    heads = np.bincount(samplers._bernoulli_inverse_e(SeededSource(7), 8_000_000))
    assert fits(heads, [1 - 1 / math.e, 1 / math.e])
    assert not fits(heads, [1 - float(settled), float(settled)])


@pytest.mark.slow
def test_exponential_choice():
    source, scores = SeededSource(8), np.array([0, 3, 6, 6, -5])
    counts = np.bincount(
        [exponential_choice(source, scores, Fraction(2, 5)) for _ in range(20_000)], minlength=5
    )
    for factor in (0.9, 1, 1.1):
        assert fits(counts, np.exp(0.4 * factor * scores)) == (factor == 1)


def test_selection_neither_underflows_nor_overflows():
    scores = np.array([-(2**63) + 1, 2**63 - 1, 2**63 - 1, 0])
    assert {exponential_choice(SeededSource(seed), scores, Fraction(2**40)) for seed in range(30)} == {1, 2}


def test_bad_parameters_are_refused():
    for call in (discrete_laplace, discrete_gaussian, bernoulli):
        with pytest.raises(ValueError):
            call(Source(), Fraction(-1), 1)
    with pytest.raises(ValueError):
        exponential_choice(Source(), np.array([0.5]), Fraction(1))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_draws_different_noise():
    source = Source()
    source.read(8)
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.write(writer, discrete_laplace(source, Fraction(10**9), 4).tobytes())
        os._exit(0)
    os.waitpid(child, 0)
    assert os.read(reader, 32) != discrete_laplace(source, Fraction(10**9), 4).tobytes()
    os.close(reader)
    os.close(writer)
