"""The schedule of sampled Gaussian steps, its accounts and its examples. Nothing here needs PyTorch."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy.stats import binom

from dither._internal.audit.replay import _Recorder, _Replayer
from dither._internal.core.accounting.training import SMOOTHING, likely_most, noise_multiplier
from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.sampled_sums import RADIUS, SampledSteps, Sampling, Summands
from dither._internal.core.noise import SeededSource
from dither._internal.dpsgd.trusted.examples import Examples
from dither._internal.errors import MeterError
from dither._internal.spec import Loss

DELTA = Fraction(1, 10**5)
PLENTY = Loss("rho", Fraction(10**6))


def steps_of(sampling, cost=PLENTY, **options):
    return SampledSteps(Meter(cost, SeededSource(0)), sampling, "train", **options)


def means_of(examples, per_unit=1, change=lambda x: x):
    """Each unit's mean example, clipped to a length of 1."""

    def total(units, seed):
        rows = change(examples._arrays[0][examples._draws(units, per_unit, seed)]).mean(axis=1)
        rows = rows[:, None] if rows.ndim == 1 else rows
        return (
            (rows * RADIUS / np.linalg.norm(rows, axis=1, keepdims=True).clip(1)).astype(np.int64).sum(axis=0)
        )

    return Summands(examples._units, total, 1)


@pytest.mark.slow
def test_the_noise_is_what_another_accountant_asks_for():
    accounting = pytest.importorskip("dp_accounting.pld.privacy_loss_distribution")
    multiplier = noise_multiplier(Loss("epsilon", Fraction(3), DELTA), Fraction(1, 64), 1000)
    one = accounting.from_gaussian_mechanism(
        multiplier, sampling_prob=1 / 64, value_discretization_interval=1e-3
    )
    assert 2.97 < one.self_compose(1000).get_epsilon_for_delta(1e-5) < 3.001


@pytest.mark.slow
def test_a_rho_buys_the_less_noisy_of_two_sound_routes():
    rate, half = Fraction(1, 64), Fraction(1, 2)
    assert noise_multiplier(Loss("rho", half), rate, 100) == pytest.approx(10)
    assert noise_multiplier(Loss("rho", half), rate, 100, limit=4) == pytest.approx(2)
    through_epsilon = noise_multiplier(Loss("rho", Fraction(9, 2), DELTA), rate, 1000)
    assert through_epsilon == noise_multiplier(Loss("epsilon", Fraction(3), DELTA), rate, 1000)
    most = likely_most(half, 100, DELTA)
    assert binom.sf(most, 100, 0.5) <= 1e-5 < binom.sf(most - 1, 100, 0.5)
    assert noise_multiplier(Loss("rho", half, DELTA), half, 100) == pytest.approx(math.sqrt(most))


def test_discrete_noise_is_continuous_noise_rounded_at_random():
    """The normaliser of the rounding must not depend on where the continuous value fell."""

    def wobble(r):
        with mpmath.workdps(560):
            sums = [
                mpmath.fsum(mpmath.exp(-((k - mpmath.mpf(y)) ** 2) / (2 * r**2)) for k in range(-450, 451))
                for y in (0, 0.5)
            ]
            return float(mpmath.log10(abs(sums[0] / sums[1] - 1)))

    assert wobble(SMOOTHING) < -547 < wobble(SMOOTHING - 1)


def test_a_schedule_is_paid_once_and_stops_at_its_end():
    meter, summands = Meter(PLENTY, SeededSource(0)), means_of(Examples.of([np.ones((5, 2))]))
    steps = SampledSteps(meter, Sampling(5, 5, 3), "train", taken=1)
    assert not meter.left.amount
    for _ in range(2):
        assert steps.mean(summands) == pytest.approx([0.5**0.5] * 2, abs=0.01)
    assert (steps.taken, len(meter.steps)) == (3, 1)
    with pytest.raises(MeterError, match="3 steps"):
        steps.mean(summands)
    with pytest.raises(MeterError, match="delta"):
        steps_of(Sampling(5, 5, 3), Loss("epsilon", Fraction(1)))


def test_the_noise_has_the_scale_that_was_paid_for():
    steps = steps_of(Sampling(100, 100, 4), Loss("rho", Fraction(1, 2)))
    noisy = steps.mean(Summands(0, lambda *_: np.zeros(50_000, np.int64), 3))
    assert noisy.std() == pytest.approx(2 * 3 / 100, rel=0.015)


def samples(sampling, units):
    drawn, steps = [], steps_of(sampling)
    for _ in range(sampling.steps):
        steps.mean(Summands(units, lambda chosen, _: drawn.append(chosen) or np.zeros(1, np.int64), 1))
    return drawn


def test_samples_are_poisson_at_the_declared_rate():
    drawn = samples(Sampling(1000, 100, 400), 2000)  # the true count has no say in the rate
    sizes, joined = [each.size for each in drawn], np.bincount(np.concatenate(drawn))
    assert np.mean(sizes) == pytest.approx(200, rel=0.02)
    assert np.var(sizes) == pytest.approx(180, rel=0.25)  # 0 for shuffled batches
    assert np.var(joined) == pytest.approx(36, rel=0.15)


def test_no_unit_joins_more_steps_than_the_limit():
    joined = np.bincount(np.concatenate(samples(Sampling(100, 50, 20, limit=8), 100)))
    assert joined.max() == 8 > joined.min()


def test_a_unit_is_drawn_from_evenly_and_counts_once():
    examples = Examples.of([np.array([1, 10, 2, 3, 4, 20.0])], owners=list("abaaab"))
    assert examples.count()._values.tolist() == [2]
    (drawn,) = examples._chunk(examples._draws(np.arange(2), 4, seed=1), np.array([0, 2]), 3)
    assert drawn.tolist() == [[1, 2, 3, 4], [0] * 4, [10, 10, 20, 20]]
    assert "10" not in repr(examples)


@pytest.mark.parametrize("mixes", [False, True])
def test_a_replay_sees_every_step(mixes):
    def run(meter, values, owners):
        steps, examples = SampledSteps(meter, Sampling(50, 10, 3), "train"), Examples.of([values], owners)
        for step in range(3):
            steps.mean(means_of(examples, 2, lambda x, step=step: x - x.mean() * mixes * (step == 2)))

    values = np.append(np.random.default_rng(0).normal(size=50), [1e9] * 5)
    owners, recorder = np.minimum(np.arange(55), 50), _Recorder(PLENTY, 0)
    run(recorder, values[:50], owners[:50])
    replayer = _Replayer(PLENTY, 0, recorder.tape)
    run(replayer, values, owners)
    assert replayer.moved > 0.999
    assert [finding.message[:6] for finding in replayer.findings] == ["Step 3"] * mixes
