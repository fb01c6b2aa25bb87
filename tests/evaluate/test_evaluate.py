import json

import numpy as np
import pandas as pd
import pytest
from support import cli, project_of, spent

from dither import InputError


def people(n=4000, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, n)
    return pd.DataFrame(
        {
            "age": age,
            "gain": np.where(rng.random(n) < 0.7, 0, rng.lognormal(5, 1, n)),
            "job": rng.choice(["cook", "<script>", "pilot"], n, p=[0.6, 0.38, 0.02]),
            "retired": age > 60,
        }
    )


def score(folder, real, made, **options):
    project = project_of(folder, real)
    made.to_csv(folder / "made.csv", index=False)
    return project.evaluate("t", folder / "made.csv", **options)


def test_a_copy_is_perfect_and_is_seen_to_be_a_copy(tmp_path):
    scores = score(tmp_path, people(), people())
    assert [scores["distances"][key] for key in ("one_way", "two_way", "three_way")] == [0, 0, 0]
    assert scores["copies"]["any_row"] == 1
    assert scores["copies"]["unique_row"] == pytest.approx((~people().duplicated(keep=False)).mean())
    assert scores["prediction"]["from_synthetic"] > 0.95 > 0.75 > scores["prediction"]["baseline"]
    assert scores["histograms"][1]["labels"][0] == "0"


def test_shuffled_columns_keep_their_shapes_and_lose_their_links(tmp_path):
    real = people()
    made = real.assign(
        retired=np.random.default_rng(1).permutation(real.retired), job=real.job.replace("pilot", "cook")
    )
    scores = score(tmp_path, real, made)
    assert [h["distance"] for h in scores["histograms"]] == [
        0,
        0,
        pytest.approx((real.job == "pilot").mean()),
        0,
    ]
    (link,) = (link for link in scores["links"] if link["columns"] == ("age", "retired"))
    assert link["real"] > 0.9 > 0.15 > link["synthetic"]
    (link,) = (link for link in scores["links"] if link["columns"] == ("job", "retired"))
    tables = (pd.crosstab(f.job, f.retired, normalize=True) for f in (real, made))
    assert link["distance"] == pytest.approx(
        next(tables).sub(next(tables), fill_value=0).abs().sum().sum() / 2
    )
    assert scores["prediction"]["from_synthetic"] < 0.75
    assert (scores["subgroups"][0]["value"], scores["subgroups"][0]["distance"]) == ("pilot", None)


def test_small_subgroups_are_values_however_they_are_spelled_and_never_bins(tmp_path):
    real = pd.DataFrame({"blood": ["O+"] * 970 + ["AB+"] * 30, "weight": np.arange(1000.0)})
    subgroups = score(tmp_path, real, real[:970])["subgroups"]
    assert [(each["value"], each["distance"]) for each in subgroups] == [("AB+", None)]


def test_anonymity_scores(tmp_path):
    real = pd.DataFrame({"zip": list("aaabbbb"), "ill": list("xxyxyzz")})
    made = pd.DataFrame({"zip": list("aaab"), "ill": list("xxxy")})
    ours, theirs = score(tmp_path, real, made, quasi="zip", sensitive="ill")["anonymity"]
    assert ours == {"table": "real", "k": 3, "alone": 0, "diversity": 2, "closeness": pytest.approx(2 / 7)}
    assert theirs == {"table": "synthetic", "k": 1, "alone": 0.25, "diversity": 1, "closeness": 0.75}


def test_the_report_warns_spends_nothing_and_keeps_text_as_text(tmp_path):
    project = project_of(tmp_path, people())
    people(seed=1).to_parquet(tmp_path / "made.parquet")
    result = cli(
        "evaluate", "t", "made.parquet", "--quasi", "age", "--sensitive", "job", "--json", cwd=tmp_path
    )
    assert 0 < json.loads(result.stdout)["distances"]["one_way"] < 0.05
    page = (tmp_path / "evaluation.html").read_text(encoding="utf-8")
    assert "prove nothing about privacy" in page and "not covered by the guarantee" in page
    assert "<svg" in page and "<script>" not in page
    assert spent(project) == 0


@pytest.mark.parametrize("made", [pd.DataFrame({"other": [1]}), people()[:0]])
def test_a_file_with_nothing_to_compare_is_refused(tmp_path, made):
    with pytest.raises(InputError):
        score(tmp_path, people(), made)
