"""False positives, power and coverage of comparisons, on seeded figures that skip the SQL."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from dither._internal.core.bounding import Entries, Series
from dither._internal.core.mechanisms import Meter, StepBudget
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.compare import inference
from dither._internal.kinds.compare.figures import Span
from dither._internal.kinds.compare.groups import Crowd
from dither._internal.kinds.compare.means import measure_correlations, measure_means, measure_ratios
from dither._internal.kinds.compare.trusted.unit_figures import on_knots
from dither._internal.spec import Loss

pytestmark = pytest.mark.slow


def series(unit, group, *values):
    return Series(lambda: [Entries(unit, group, np.ones(unit.size), *values)], 2)


def measured(draw, units, seed, paired=False):
    """`draw` gives the figures, or the numerators and denominators, of units in these groups."""
    rng, meter = np.random.default_rng(seed), Meter(Loss("epsilon", Fraction(1)), SeededSource(seed))
    group = np.arange(units * (1 + paired)) % 2
    unit, values = np.arange(group.size) // (1 + paired), np.atleast_2d(draw(rng, group)).astype(float)
    crowd, budget = Crowd(units, group.size / 2, 1 + paired), StepBudget(meter, meter.share(0.85))
    if len(values) == 2:
        both = series(unit, group, *values), series(unit, group, values[1])
        return measure_ratios(*both, (Span(), Span()), crowd, budget)[0], np.zeros(2)
    means = measure_means(series(unit, group, *values), Span(), crowd, budget)
    return means, measure_correlations(means, 0, crowd, meter, meter.left.amount) if paired else np.zeros(2)


def differences(runs, change=lambda means: means):
    found = [vars(inference.differences(change(means), 0, correlations)) for means, correlations in runs]
    return pd.DataFrame([{name: values[1] for name, values in each.items()} for each in found])


def trials(draw, units, count, **options):
    return [measured(draw, units, seed, **options) for seed in range(count)]


def covered(found, truth):
    return ((found.low <= truth) & (truth <= found.high)).mean()


def test_knots_keep_each_groups_count_and_capped_sum():
    rng, knots = np.random.default_rng(0), np.array([-4.0, -2, 0.5, 1, 8])
    group, values = rng.integers(2, size=500), np.append(rng.standard_cauchy(495), knots)
    bounded = on_knots(series(np.arange(500), group, values), knots, (-20, 30), 1, 1)
    cells = (bounded._values * bounded.step).reshape(2, -1)
    assert cells.sum(axis=1) == pytest.approx(np.bincount(group), abs=1e-3)
    assert cells @ np.pad(knots, 2, "edge") == pytest.approx(np.bincount(group, values.clip(-4, 8)), abs=1e-2)
    beyond = [values < -20, (values >= -20) & (values < -4), (values > 8) & (values <= 30), values > 30]
    assert cells.sum(axis=0)[[0, 1, -2, -1]] == pytest.approx(np.sum(beyond, axis=1))


def test_equal_groups_differ_one_time_in_twenty():
    """A right test falls outside these limits about one time in a hundred."""
    runs = trials(lambda rng, group: rng.lognormal(3, 1.5, group.size) - 30, 1500, 300)
    found = differences(runs)
    assert 0.02 <= (found.p_value < 0.05).mean() <= 0.085
    assert ((found.p_value < 0.05) == ((found.low > 0) | (found.high < 0)))[
        np.isfinite(found.high - found.low)
    ].all()
    without_noise = differences(
        runs, lambda means: replace(means, noise=0 * means.noise, doubt=0 * means.doubt)
    )
    assert (without_noise.p_value < 0.05).mean() > 0.1


@pytest.mark.parametrize("centre", [0, 100, -1.7e9])
def test_light_tails_lose_little_wherever_they_lie(centre):
    found = differences(
        trials(lambda rng, group: rng.normal(centre, 1, group.size) + 0.04 * group, 20_000, 15)
    )
    assert found.error.max() < 1.12 * np.sqrt(4 / 20_000)
    assert found.value.mean() == pytest.approx(0.04, abs=0.012)


def test_an_effect_in_proportion_on_a_long_tail_is_covered():
    runs = trials(lambda rng, group: rng.pareto(1.6, group.size) * (1 + group), 4000, 80)
    assert covered(differences(runs), 1 / 0.6) >= 0.88
    assert covered(differences(runs, lambda means: replace(means, stretch=1, tails=())), 1 / 0.6) < 0.8


@pytest.mark.parametrize(("whales", "is_open"), [(25, True), (200, False)])
def test_an_effect_beyond_the_usual_range_is_measured_or_opens_an_end(whales, is_open):
    def draw(rng, group):
        return rng.exponential(10, group.size) + 1e5 * group * (np.arange(group.size) < 2 * whales)

    found = differences(trials(draw, 10_000, 12))
    assert covered(found, 1e5 * whales / 5000) > 0.9
    assert (np.isinf(found.high) == is_open).all() and np.isfinite(found.low).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_units_in_both_groups_narrow_or_widen_the_interval(sign):
    def draw(rng, group):
        return 3 * np.repeat(rng.normal(size=group.size // 2), 2) * np.where(group, sign, 1) + rng.normal(
            size=group.size
        )

    runs = trials(draw, 8000, 50, paired=True)
    found, apart = differences(runs), differences([(means, np.zeros(2)) for means, _ in runs])
    assert covered(found, 0) >= 0.88
    assert sign * np.log(apart.error.mean() / found.error.mean()) > 0.15


def test_a_ratio_allows_for_units_with_many_rows():
    def draw(rng, group):
        rows = rng.geometric(0.1, group.size)
        return rows * (rng.normal(5, 2, group.size) + 0.3 * group), rows

    found = differences(trials(draw, 6000, 200))
    assert covered(found, 0.3) >= 0.88 > covered(found, 0.6)
    assert 0.7 < found.value.std() / found.error.mean() < 1.25
