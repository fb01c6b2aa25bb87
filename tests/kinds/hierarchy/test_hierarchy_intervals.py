"""A hierarchy's intervals hold the true counts at every level, however many rows its units have."""

import math

import numpy as np
import pandas as pd
import pytest
from support import assert_neighbours, hierarchy, project_of

from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.hierarchy import discovery, estimates, intervals
from dither._internal.kinds.hierarchy.estimates import Measurement
from dither._internal.kinds.hierarchy.intervals import Removed
from dither._internal.kinds.hierarchy.tree import Families

AREAS = pd.DataFrame({"state": [0] * 7 + [1] * 2 + [2], "county": np.arange(10)})
AGES = 12


def planned(folder, sizes, **options):
    """Areas and ages are uneven, and the last of each are empty. Also gives the true counts, level by level."""
    rng, units = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    county = np.minimum(rng.geometric(0.3, len(sizes)) - 1, 8)[units]
    rows = AREAS.iloc[county].assign(age=np.minimum(rng.geometric(0.4, units.size) - 1, 8), u=units)
    project = project_of(
        folder, rows, {"age": {"bounds": [0, AGES - 1]}}, unit="u" if max(sizes) > 1 else None
    )
    leaves = np.zeros((10, AGES))
    np.add.at(leaves, (county, rows.age), 1)
    truth = [leaves.sum(axis=0), np.add.reduceat(leaves, [0, 7, 9]).ravel(), leaves.ravel()]
    return hierarchy(
        project, "t", levels="state,county", by="age", geography=AREAS, epsilon=1, **options
    ), truth


def levels(plan, runs=12):
    """For each level, its counts and their ends by run and cell. And the first run's accuracy."""
    with plan._gate.warehouse.check(plan._plan.reads) as checked:
        meters = (Meter(plan.cost, SeededSource(seed)) for seed in range(runs))
        outcomes = [plan._plan.run(checked.data, meter, lambda *_: None) for meter in meters]
    tables = [outcome.answers["counts"].with_intervals for outcome in outcomes]
    found = [[table[name].astype(float).filled(np.inf) for table in tables] for name in tables[0].names[-3:]]
    return np.split(np.array(found), [AGES, 4 * AGES], axis=2), outcomes[0].accuracy


def held(found, truth):
    return [
        ((low <= true) & (true <= high)).mean() for (_, low, high), true in zip(found, truth, strict=True)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("invariant", [None, "state"])
@pytest.mark.parametrize("rows", [1, 3])
def test_where_nothing_is_removed_they_are_those_of_the_noise(tmp_path, monkeypatch, rows, invariant):
    plan, truth = planned(tmp_path, [rows] * 3000, invariant=invariant)
    found, accuracy = levels(plan)
    assert min(held(found, truth)) >= 0.93
    for level, (count, low, high) in enumerate(found):
        assert ((low >= 0) & (low <= count) & (count <= high)).all()
        assert np.quantile((high[0] - low[0]) / 2, 0.9) <= 1.05 * accuracy[level].margin
    noise = plan._plan.design.errors[:, 2] * math.sqrt(2) * 2.12 * rows * (2 if invariant else 1)
    widths = [
        np.median((high - low)[:, true > 100]) / 2 for (_, low, high), true in zip(found, truth, strict=True)
    ]
    alone = noise / (0.92 if rows > 1 else 1)  # had nothing been spent on the removed rows
    assert (widths < 1.25 * alone)[[0, 2]].all()  # the states are too uneven for the design's figure
    monkeypatch.setitem(intervals.DEVIATIONS, 1, 1.0)
    assert min(held(levels(plan, 4)[0], truth)) < 0.9


@pytest.mark.slow
@pytest.mark.parametrize("invariant", [None, "total"])
def test_rows_that_the_limit_removes_are_put_back_and_allowed_for(tmp_path, monkeypatch, invariant):
    sizes = np.ceil(np.random.default_rng(1).lognormal(1, 1.2, 8000)).astype(int)
    monkeypatch.setattr(discovery, "find_limit", lambda *_: (8, False))
    plan, truth = planned(tmp_path, sizes, invariant=invariant)
    found, accuracy = levels(plan)
    assert min(held(found, truth)) >= 0.93
    assert np.median(found[0][0].sum(axis=1)) == pytest.approx(sizes.sum(), rel=0.08)
    assert np.median(found[0][2][:, 0]) < 2.5 * truth[0][0]
    assert accuracy[0].clipped == pytest.approx(np.maximum(sizes - 8, 0).sum() / sizes.sum(), abs=0.1)
    monkeypatch.setattr(discovery, "find_removed", lambda *_: Removed())
    assert invariant or held(levels(plan, 3)[0], truth)[0] < 0.6


@pytest.mark.slow
def test_a_tail_with_no_end_in_sight_leaves_the_upper_end_open(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "find_removed", lambda *_: Removed(100, 10, math.inf))
    release = planned(tmp_path, [2] * 500)[0].release(seed=0, yes=True)
    assert {(row["count_low"] is None, row["count_high"]) for row in release.to_dicts(intervals=True)} == {
        (False, None)
    }
    assert [entry.margin for entry in release.label.accuracy] == [None] * 3


@pytest.mark.slow
def test_a_huge_unit_moves_the_size_classes_by_one(tmp_path):
    plan, _ = planned(tmp_path, [2] * 2000)
    rows = pd.read_parquet(tmp_path / "t.parquet")
    hostile = pd.concat([rows, rows[:3000].assign(u=-1)])
    assert 0.99 < assert_neighbours(plan, lambda: hostile.to_parquet(tmp_path / "t.parquet")) <= 1
    assert "see how many rows the limit removes" in plan.release().label.to_json()


def test_estimates_and_deviations_are_those_of_plain_least_squares():
    rng, tree = np.random.default_rng(0), [Families(np.array(p)) for p in ([0], [0, 0], [0, 0, 0, 1])]
    areas = [np.ones((1, 4)), np.array([[1, 1, 1, 0], [0, 0, 0, 1]]), np.eye(4)]
    asked = [(0, (0,), 2.0), (1, (0,), 1.0), (1, (), 0.5), (2, (0,), 3.0)]
    noisy = [Measurement(i, c, rng.normal(9, 3, (len(areas[i]), 3 if c else 1)), d) for i, c, d in asked]
    design = np.vstack([np.kron(areas[i], np.eye(3) if c else np.ones(3)) / d for i, c, d in asked])
    covariance = np.linalg.inv(design.T @ design)
    best = covariance @ design.T @ np.concatenate([one.values.ravel() / one.deviation for one in noisy])
    found = estimates.unbiased(tree, estimates.upwards(tree, (3,), noisy), [])
    for own, (values, deviations) in zip(areas, found, strict=True):
        sums = np.kron(own, np.vstack([np.eye(3), np.ones(3)]))
        assert values.ravel() == pytest.approx(sums @ best)
        assert deviations.ravel() ** 2 == pytest.approx(np.diag(sums @ covariance @ sums.T))
