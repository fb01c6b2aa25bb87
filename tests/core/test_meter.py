import math
from fractions import Fraction

import numpy as np
import pytest

from dither._internal.core.accounting import epsilon_for_rho
from dither._internal.core.bounding import key_shares
from dither._internal.core.gate.checkpoints import ResumingMeter
from dither._internal.core.mechanisms import Bounded, Candidates, Meter, Scores
from dither._internal.core.mechanisms.additive import Geometric
from dither._internal.core.mechanisms.banded_sums import BandedSteps, Cohorts
from dither._internal.core.mechanisms.sampled_sums import Summands
from dither._internal.core.noise import SeededSource
from dither._internal.errors import MeterError
from dither._internal.spec import Loss

ONE, DELTA = Fraction(1), Fraction(1, 10**6)


def meter(currency="epsilon", amount=ONE, delta=DELTA, seed=0):
    return Meter(Loss(currency, Fraction(amount), delta), SeededSource(seed))


def zeros(size=1, sensitivity=1, norm=1):
    return Bounded(np.zeros(size, np.int64), sensitivity, norm)


def test_it_raises_before_passing_the_charge():
    m = meter()
    for _ in range(10):
        m.add_noise(zeros(), Fraction(1, 10), "count")
    for amount in (Fraction(1, 10**30), Fraction(0), Fraction(-1)):
        with pytest.raises(MeterError):
            m.add_noise(zeros(), amount, "count")
    assert len(m.steps) == 10


def test_it_converts_once_what_is_left():
    m = meter()
    m.add_noise(zeros(), Fraction(1, 4), "count")
    m.concentrate(keep_delta=True)
    left = m.left
    m.concentrate(keep_delta=True)
    assert m.left == left
    assert left.delta == DELTA / 2
    assert 0.7499 < epsilon_for_rho(left.amount, DELTA / 2) <= 0.75
    with pytest.raises(MeterError):
        meter(delta=Fraction(0)).concentrate(keep_delta=False)


def test_laplace_noise_refuses_an_l2_bound():
    with pytest.raises(MeterError, match="L1"):
        meter().add_noise(zeros(norm=2), ONE, "count")


@pytest.mark.parametrize(("currency", "deviation"), [("epsilon", math.sqrt(2) * 200), ("rho", 100)])
def test_noise_has_the_scale_that_was_paid_for(currency, deviation):
    noisy = meter(currency).add_noise(zeros(50_000, sensitivity=100), Fraction(1, 2), "count")
    assert noisy.values.std() == pytest.approx(deviation, rel=0.02)
    assert np.mean(np.abs(noisy.values) > noisy.margin(0.05)) == pytest.approx(0.05, abs=0.004)


@pytest.mark.parametrize("currency", ["epsilon", "rho"])
@pytest.mark.parametrize("held", [1, 5])
def test_keys_of_one_unit_pass_at_a_rate_within_delta(currency, held):
    units, delta = 100_000 // held, Fraction(1, 20)
    m = meter(currency, delta=delta)
    shares = key_shares(held, m.norm)
    candidates = Candidates(np.full(units * held, shares[-1]), lambda passed: passed, shares, m.norm)
    passed, _ = m.select_keys(candidates, ONE, delta, "keys")
    rate = np.unique(passed // held).size / units
    assert 0.7 * delta < rate < 1.07 * delta  # a threshold that is off by one unit falls far outside
    with pytest.raises(MeterError):
        m.select_keys(candidates, ONE, delta, "keys")


@pytest.mark.parametrize(("currency", "amount"), [("epsilon", 2), ("rho", Fraction(1, 2))])
def test_selection_pays_the_full_factor_of_two(currency, amount):
    m = meter(currency, 10**6)
    picks = [m.exponential(Scores(np.array([0, 3]), 3), Fraction(amount), "pick") for _ in range(4000)]
    assert np.mean(picks) == pytest.approx(math.e / (1 + math.e), abs=0.025)  # 0.88 if taken as monotonic


def test_handles_do_not_print_their_values():
    assert "12345" not in repr(Bounded(np.array([12345]), 1, 1)) + repr(Scores(np.array([12345]), 1))


def test_correlated_noise_is_not_sold_as_pure():
    with pytest.raises(MeterError, match="delta"):
        BandedSteps(meter(delta=Fraction(0)), Cohorts(10, 5, 4), "training")


def test_a_run_that_resumes_refuses_draws_that_its_checkpoint_would_lose(tmp_path):
    def resuming():
        return ResumingMeter(Loss("rho", ONE), SeededSource(0), tmp_path / "1.npz")

    with pytest.raises(MeterError, match="resumes"):
        resuming().run(Geometric(1), zeros(), "count")
    with pytest.raises(MeterError, match="resumes"):
        summands = Summands(10, lambda *_: np.zeros(1, np.int64), 1.0)
        BandedSteps(resuming(), Cohorts(10, 5, 4), "training").mean(summands)
    allowed = resuming()
    assert allowed.once(lambda: str(allowed.run(Geometric(1), zeros(), "count")))
