"""Survey weights in records, and the choice of their cap."""

from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import pytest

from dither._internal.binning.weights import choose_weight_cap
from dither._internal.core.bounding import ROW, Cells, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.postprocess.magnitudes import MAGNITUDES
from dither._internal.spec import ColumnSpec, Loss

VALUES = [("x", Cells(np.arange(3.0)))]


def records_of(weights, owners=None, x=0.0):
    frame = pd.DataFrame(
        {"owner": np.arange(len(weights)) if owners is None else owners, "x": x, "w": weights}
    )
    with duckdb.connect() as connection:
        connection.register("t", frame)
        return Records.load(connection, "t", {"x": "x"}, owners is None, "w")


def counts(records):
    marginal = records.coded(VALUES).marginal((0,))
    return (marginal._values * marginal.step * records.weight_cap)[:3]


def test_a_row_counts_for_its_weight_up_to_the_cap():
    weights = [2, 3, 100, 0, -5, np.nan, np.inf, 1e300]
    records = records_of(weights, x=[0.0, 0, 1, 2, 2, 2, 2, 1])
    assert counts(records.weighted(8)).tolist() == [5, 16, 0]
    assert records.candidates("x", np.zeros(0), 1, 1)._gathered()[0].tolist() == [0, 1]


def test_a_unit_of_many_rows_is_weighted_down_as_a_whole():
    records = records_of([8, 4, 8, 4, 2], owners=[0, 0, 0, 0, 1], x=[0.0, 1, 0, 1, 2])
    assert counts(records.weighted(8).capped(2)).tolist() == [8, 4, 2]


@pytest.mark.parametrize("rows", [1, 2, 3, 7, 5000])
def test_one_unit_moves_nothing_past_its_sensitivity(rows):
    generator = np.random.default_rng(rows)
    owners = np.append(generator.integers(0, 50, 200), np.full(rows, 50))
    weights = np.append(generator.lognormal(0, 1, 200), generator.choice([1e300, 1.6999, 3], rows))
    x = generator.integers(0, 3, owners.size).astype(float)

    def statistics(end):
        records = records_of(weights[:end], owners[:end], x[:end]).weighted(1.7).capped(3)
        return [
            records.coded(VALUES).marginal((0,)),
            records.capped_sizes().bounded(3, 1),
            records.size_histogram(np.array([1.0, 2, 4])),
            records.weight_histogram(MAGNITUDES),
            records.total_weights().by_size(np.ones(1), 2.0 ** np.arange(5), 1, signed=False),
        ]

    moved = [
        one._moved(one._values, other._values)
        for one, other in zip(statistics(200), statistics(None), strict=True)
    ]
    assert min(moved) > 0.3 and max(moved) <= 1


def chosen(weights, rho=0.02, **declared):
    meter = Meter(Loss("rho", Fraction(rho)), SeededSource(0))
    return choose_weight_cap(records_of(weights), meter, ColumnSpec(type="number", **declared), 10).cap


@pytest.mark.parametrize("scale", [1e-7, 1, 100, 1e6])
def test_the_cap_follows_the_scale_of_the_weights_and_the_budget(scale):
    weights = scale * np.random.default_rng(0).lognormal(0, 0.7, 20_000)
    assert np.quantile(weights, 0.5) < chosen(weights) < chosen(weights, rho=100) < 2 * weights.max()


def test_equal_weights_cost_no_accuracy():
    weights = np.full(5000, 100.0)
    assert set(records_of(weights).weighted(chosen(weights))._weights) == {ROW}


def test_bounds_that_are_far_too_wide_do_no_harm():
    weights = np.random.default_rng(0).lognormal(4, 0.7, 20_000)
    assert chosen(weights, bounds=(0, 1e6)) == chosen(weights)


def test_rows_count_alike_if_noise_hides_their_weights():
    assert chosen(np.arange(1.0, 11)) < 1
