"""`dither hierarchy --weight`: sums of weights that add up, and their intervals."""

import numpy as np
import pandas as pd
import pytest
from support import assert_neighbours, project_of, run, spent

from dither import InputError
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither.experimental import audit_replay
from kinds.hierarchy.test_hierarchy import DECLARED, KEYS, assert_adds_up, leaves, people, planned, released


def survey(scale=50.0, count=6000):
    """One county was sampled twenty times as thinly as the others."""
    rows = people(count)
    spread = np.random.default_rng(1).lognormal(0, 0.5, count)
    return rows.assign(w=scale * spread * np.where(rows.county == "005", 20, 1))


def beside_truth(counts, rows):
    """The smallest areas' counts, with their true sums of weights as `w`."""
    return leaves(counts).merge(rows.groupby(KEYS).w.sum().reset_index(), how="left").fillna({"w": 0})


def holding(cells, truth):
    return (cells.count_low <= truth) & ~(cells.count_high.astype(float) < truth)


@pytest.mark.parametrize("scale", [0.003, 1, 5000])
def test_with_little_noise_counts_are_the_rounded_sums(tmp_path, scale):
    rows = survey(scale)
    none = people(90).assign(w=[0, -scale, np.nan] * 30)
    project = project_of(tmp_path, pd.concat([rows, none]), DECLARED, epsilon=10**6)
    release, told = released(project, weight="w", epsilon=10**5)
    assert_adds_up(release.to_pandas())
    cells = beside_truth(release.to_pandas(intervals=True), rows)
    assert cells["count"].to_numpy() == pytest.approx(cells.w, abs=1.5 + 0.1 * scale, rel=1e-4)
    assert holding(cells, cells.w).mean() > 0.9
    assert ("90 of 6,090 rows have no positive w, and are left out.", False) in told
    assert any("well below 1" in note for note in release.label.notes) == (scale < 1)


@pytest.mark.slow
@pytest.mark.parametrize(("unit", "cost"), [(None, {"epsilon": 1}), ("home", {"epsilon": 3})])
def test_intervals_hold_the_weighted_truth(tmp_path, unit, cost):
    rows = survey().sort_values(["state", "county"])
    rows = rows.assign(home=np.arange(len(rows)) // 3) if unit else rows
    plan = planned(project_of(tmp_path, rows, DECLARED, unit=unit), weight="w", **cost)
    tables = (
        run(plan, Meter(plan.cost, SeededSource(seed))).answers["counts"].with_intervals for seed in range(8)
    )
    cells = beside_truth(pd.concat(pd.DataFrame(table.rows(), columns=table.names) for table in tables), rows)
    heavy, light = cells[cells.county == "005"], cells[cells.state + cells.county == "01001"]
    assert holding(cells, cells.w).mean() > 0.93 and holding(heavy, heavy.w).mean() > 0.88
    assert holding(heavy, 0.6 * heavy.w).mean() < 0.3
    assert (light["count"] - light.w).std() < (heavy["count"] - heavy.w).std() / 2


def test_weights_past_the_last_class_leave_the_upper_end_open(tmp_path):
    rows = survey(1e15)
    release, _ = released(project_of(tmp_path, rows, DECLARED), weight="w")
    counts = release.to_pandas(intervals=True)
    assert_adds_up(counts)
    assert counts.count_high.isna().all() and "far higher" in " ".join(release.label.notes)


def test_stored_measurements_and_microdata_are_weighted_and_free(tmp_path):
    rows = survey(2)
    project = project_of(tmp_path, rows, {"sex": DECLARED["sex"]})
    first = planned(project, weight="w", epsilon=5).release()
    again = planned(project, weight="W", epsilon=5, microdata=True, measurements=True).release()
    assert spent(project) == 5 and "sampling error" in " ".join(again.label.notes)
    assert len(again.to_pandas("microdata")) == leaves(first.to_pandas())["count"].sum()
    measured = leaves(again.to_pandas("measurements")).query("measured == 'sex,age'")
    assert measured["count"].sum() == pytest.approx(rows.w.sum(), rel=0.2)
    planned(project, epsilon=5).release()
    assert spent(project) == 10


def test_bad_requests_cost_nothing(tmp_path):
    project = project_of(tmp_path, survey(0), DECLARED)
    for options, message in [
        ({"weight": "sex"}, "A weight is a number"),
        ({"weight": "w", "invariant": "state"}, "cannot be used with --weight"),
        ({"weight": "w"}, "no row of t has a positive w"),
    ]:
        with pytest.raises(InputError, match=message):
            planned(project, **options).release()
    assert spent(project) == 0


@pytest.mark.slow
@pytest.mark.parametrize("unit", [None, "home"])
def test_a_neighbour_moves_no_input_past_its_sensitivity(tmp_path, unit):
    rows = survey(count=1500).assign(**({unit: np.arange(1500) // 2} if unit else {}))
    plan = planned(project_of(tmp_path, rows, unit=unit), weight="w", epsilon=5)
    assert not (unit and audit_replay(plan, seed=0).violated)
    heavy = rows[: 40 if unit else 1].assign(w=1e200, **({unit: -1} if unit else {}))
    assert assert_neighbours(plan, lambda: pd.concat([rows, heavy]).to_parquet(tmp_path / "t.parquet")) > 0.99
