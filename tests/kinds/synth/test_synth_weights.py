"""`dither synth --weight`: a copy that stands for the weighted population."""

import numpy as np
import pandas as pd
import pytest
from support import assert_neighbours, cli, project_of, spent

import dither
from dither import InputError
from dither._internal.kinds.synth.methods import METHODS
from dither.experimental import audit_replay

DECLARED = {"group": {"values": ["a", "b"]}, "score": {"bounds": [0, 20]}}


def survey(count=4000, scale=10):
    """Group b is a fifth of the sample, and about two thirds of the population."""
    rng = np.random.default_rng(0)
    rare = rng.random(count) < 0.2
    return pd.DataFrame(
        {
            "group": np.where(rare, "b", "a"),
            "w": scale * np.where(rare, 8, 1) * rng.integers(8, 13, count),
            "score": rng.integers(0, 10, count) + 10 * rare,
        }
    )


def released(project, epsilon=5, **options):
    return project.synth("t", weight="w", epsilon=epsilon, **options).release(seed=0, yes=True)


def assert_stands_for(copy, real):
    assert (copy.group == "b").mean() == pytest.approx(
        np.average(real.group == "b", weights=real.w), abs=0.05
    )
    assert copy.score.mean() == pytest.approx(np.average(real.score, weights=real.w), abs=0.6)
    assert copy.w.sum() == pytest.approx(real.w.sum(), rel=0.06)
    assert len(copy) == pytest.approx(len(real), rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_plain_figures_of_the_copy_are_the_weighted_ones(tmp_path, method):
    real = survey()
    copy = released(project_of(tmp_path, real, DECLARED), method=method).to_pandas()
    assert list(copy) == list(real) and copy.w.dtype == np.int64 and copy.w.max() - copy.w.min() <= 1
    assert_stands_for(copy, real)
    with pytest.raises(AssertionError):
        assert_stands_for(real, real)


@pytest.mark.parametrize("scale", [1e-7, 0.1, 1e5])
def test_weights_may_be_of_any_scale_and_some_may_be_missing(tmp_path, scale):
    real = survey(scale=scale)
    unweighted = pd.DataFrame({"group": "a", "w": [0, -scale, np.nan] * 400, "score": 0})
    project = project_of(tmp_path, pd.concat([real, unweighted]), DECLARED)
    told = []
    plan = project.synth("t", weight="w", epsilon=5, method="mst")
    assert_stands_for(plan.release(seed=0, notify=lambda text, _: told.append(text)).to_pandas(), real)
    assert "1,200 of 5,200 rows have no positive w, and are left out." in told


def test_units_of_many_rows_have_the_sizes_of_the_weighted_ones(tmp_path):
    units = survey(3000).rename_axis("home").reset_index()
    real = units.loc[units.index.repeat(np.where(units.group == "b", 3, 1))]
    copy = released(project_of(tmp_path, real, DECLARED, unit="home"), epsilon=20, method="mst").to_pandas()
    assert_stands_for(copy, real)
    sizes = copy.groupby("home").w.transform("size")
    assert (sizes == 3).mean() == pytest.approx(np.average(real.group == "b", weights=real.w), abs=0.05)


@pytest.mark.slow
def test_any_number_of_rows_adds_up_to_the_total_and_can_be_scored(tmp_path):
    real = survey(scale=1)
    project = project_of(tmp_path, real, DECLARED)
    arguments = [
        "--weight",
        "W",
        "--epsilon",
        5,
        "--method",
        "mst",
        "-o",
        "copy.csv",
        "--save-model",
        "m.json",
    ]
    assert cli("synth", "t", *arguments, cwd=tmp_path).returncode == 0
    total = pd.read_csv(tmp_path / "copy.csv").w.sum()
    few, many = (dither.sample(tmp_path / "m.json", rows=rows).to_pandas() for rows in (7, 110_000))
    assert few.w.sum() == total and many.w.sum() == pytest.approx(total, abs=0.5) and many.w.min() > 0
    again = project.synth("t", weight="w", epsilon=5, method="mst", rows=50).release()
    assert again.to_pandas().w.sum() == total and spent(project) == 5
    notes = " ".join(again.label.notes)
    assert "sampling error" in notes and "stands for a population" in notes

    scores = project.evaluate("t", many, weight="w")
    assert scores["weights"] == {
        "column": "w",
        "real": real.w.sum(),
        "synthetic": pytest.approx(total, abs=0.5),
    }
    assert (
        scores["distances"]["one_way"]
        < 0.1
        < project.evaluate("t", many.drop(columns="w"))["distances"]["one_way"]
    )


def test_scoring_by_weight_is_scoring_repeated_rows(tmp_path):
    real = survey(300, scale=1).assign(w=lambda rows: rows.w // 8 - 1)
    project = project_of(tmp_path, real)
    for copy in (real, real.loc[real.index.repeat(real.w)].drop(columns="w")):
        scores = project.evaluate("t", copy, weight="w", output=tmp_path / "scores.html")
        assert scores["distances"]["two_way"] == pytest.approx(0, abs=1e-9)
        assert scores["real_rows"] == (real.w > 0).sum()
    assert "count for their weight in w" in (tmp_path / "scores.html").read_text("utf-8")


def test_an_error_limit_sees_what_the_cap_changed(tmp_path, monkeypatch):
    project = project_of(tmp_path, survey(), DECLARED)
    assert "meets the limit" in " ".join(released(project, max_1way=0.1).label.notes)
    monkeypatch.setattr("dither._internal.binning.weights._SHOWING", 0)  # the cap evens out all weights
    with pytest.raises(dither.WithheldError):
        released(project, max_1way=0.11)


def test_the_weights_are_empty_if_noise_hides_them(tmp_path):
    release = released(project_of(tmp_path, survey(20), DECLARED), epsilon=0.1, rows=5)
    assert release.to_pandas().w.isna().all() and "Noise hid the weights" in " ".join(release.label.notes)


def test_bad_requests_cost_nothing(tmp_path):
    project = project_of(tmp_path, survey(scale=0), DECLARED)
    for options, message in [
        ({"weight": "group"}, "A weight is a number"),
        ({"weight": ""}, "column"),
        ({"weight": "w", "columns": "w"}, "and the weight"),
        ({"weight": "w", "target": "w"}, "synthesised column"),
        ({"weight": "w", "kind": "trajectory"}, "no option 'weight'"),
        ({"weight": "w"}, "no row of t has a positive w"),
    ]:
        with pytest.raises(InputError, match=message):
            project.synth("t", epsilon=1, **options).release()
    assert spent(project) == 0


@pytest.mark.slow
@pytest.mark.parametrize("unit", [None, "home"])
def test_a_neighbour_moves_no_input_past_its_sensitivity(tmp_path, unit):
    real = survey(1500, scale=1.0).assign(**({unit: np.arange(1500) // 2} if unit else {}))
    plan = project_of(tmp_path, real, unit=unit).synth(
        "t", weight="w", epsilon=10, method="mst", max_1way=0.5
    )
    assert unit or not audit_replay(plan, seed=0).violated
    heavy = pd.concat([real[:1]] * (40 if unit else 1)).assign(w=1e200, **({unit: -1} if unit else {}))
    assert assert_neighbours(plan, lambda: pd.concat([real, heavy]).to_parquet(tmp_path / "t.parquet")) > 0.99
