"""Distinct values are counted well whether units share all of them, some or none."""

import numpy as np
import pandas as pd
import pytest
from support import ExactMeter, project_of, repeat, run

from dither._internal.core.bounding import Entries, Series
from dither._internal.kinds.query import distinct

GROUPED = "SELECT g, COUNT(DISTINCT x) AS v FROM t GROUP BY g"


def holdings(units, shared, pool=300):
    """Units with about 45 rows each. That share of the rows has a value from the pool, and the others their own."""
    rng = np.random.default_rng(0)
    u = np.arange(units).repeat(np.ceil(rng.lognormal(3.4, 0.9, units)).astype(int))
    x = np.where(rng.random(u.size) < shared, -1 - rng.integers(0, pool, u.size), np.arange(u.size))
    return pd.DataFrame({"u": u, "g": np.array(["a", "b", "c"])[u % 3], "x": x})


def scored(tmp_path, frame):
    plan = project_of(tmp_path, frame, unit="u").query(GROUPED, epsilon=1, delta="1e-7")
    runs = pd.DataFrame([row for rows in repeat(plan, 20) for row in rows])
    true, high = runs.g.map(frame.groupby("g").x.nunique()), runs.v_high.astype(float).fillna(np.inf)
    return runs.assign(error=(runs.v / true - 1).abs(), held=true.between(runs.v_low, high), high=high / true)


@pytest.mark.parametrize(
    ("units", "shared", "pool", "error"),
    [
        (800, 0, 1, 0.1),
        (1000, 0.5, 300, 0.2),
        (2000, 1, 20_000, 0.2),
        (4000, 1, 300, 0.05),
        (4000, 1, 7, 0.05),
    ],
    ids=["own", "half", "thinly shared", "days", "weekdays"],
)
def test_few_units_with_many_values(tmp_path, units, shared, pool, error):
    runs = scored(tmp_path, holdings(units, shared, pool))
    assert runs.error.median() < error and runs.held.mean() > 0.88 and runs.high.median() < 2.5


def test_a_ladder_that_stops_short_leaves_the_upper_end_open(tmp_path, monkeypatch):
    monkeypatch.setattr(distinct, "_WIDELY", 1)
    runs = scored(tmp_path, holdings(800, 0.7))
    assert runs.held.mean() > 0.88 and np.isinf(runs.high).mean() > 0.5


@pytest.mark.parametrize("shared", [0, 0.01, 0.5, 1])
def test_without_noise_the_count_is_exact_even_beside_a_giant(tmp_path, shared):
    small = holdings(300, shared).groupby("u").head(1)
    frame = pd.concat([small, pd.DataFrame({"u": -1, "g": "a", "x": np.arange(-5, 20_000)})])
    plan = project_of(tmp_path, frame, unit="u").query(GROUPED, epsilon=1)
    rows = run(plan, ExactMeter(plan.cost)).answers["result"].table(False).rows()
    assert dict(rows) == frame.groupby("g").x.nunique().to_dict()


def series_of(units):
    """Each unit is a list of values, and a value's group is its remainder."""
    unit = np.arange(len(units)).repeat([len(values) for values in units])
    value = np.concatenate([sorted(values, key=lambda each: each % 2) for values in units])
    return Series(lambda: [Entries(unit, value % 2, np.ones(unit.size), value.astype(float))], 2)


def test_a_value_lies_in_the_class_of_its_shortest_holder():
    series = series_of([[0], [0, 1, 2, 3], [3, 5]])
    layers, repeats = series.distinct_by_size(np.ones(2), np.array([1.0, 2, 4]), 1), series.repeats()
    assert (layers._values * layers.step).tolist() == [1, 0, 0, 2 / 2, 1 / 4, 1 / 4]
    assert (repeats._values * repeats.step).tolist() == [2.5, 0.5]


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("scales", [(1.0, 1.0), (1.0, 1.7)])
def test_one_more_unit_can_use_the_sensitivity_but_not_pass_it(norm, scales):
    rng, used = np.random.default_rng(0), []
    for _ in range(400):
        units = [rng.choice(12, rng.integers(1, 12), replace=False) for _ in range(rng.integers(2, 5))]
        before, after = (
            (each.repeats(), each.distinct_by_size(np.array(scales), np.array([1.0, 2, 4, 8]), norm))
            for each in (series_of(units[1:]), series_of(units))
        )
        moves = zip(before, after, strict=True)
        used.append([np.linalg.norm(b._values - a._values, a.norm) / a.sensitivity for a, b in moves])
    assert (np.max(used, axis=0) <= 1).all() and (np.max(used, axis=0) > 0.99).all()
